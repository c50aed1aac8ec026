/* What microVMs tell of their opens and execs. A guest is hostile: the channel says who it is. */
#ifndef PROXY_OBSERVER_GUEST_H
#define PROXY_OBSERVER_GUEST_H

/* Call it on each change of the view: it listens for each pod that may have something to tell. */
void guests_follow(void);
/* Takes what they have sent by now. */
void guests_drain(void);
/* The same, and hangs up for good. Each then calls the next observer. */
void guests_close(void);

#endif
