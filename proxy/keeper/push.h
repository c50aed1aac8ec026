/* The node's identity towards the collector of findings, from its files in secrets_dir. */
#ifndef PROXY_KEEPER_PUSH_H
#define PROXY_KEEPER_PUSH_H

#include "privsep/link.h"

/* Takes the channel on which the observer asks for certificates and signatures. */
int push_attach_observer(int fd);
/* The engine's PEER_CHECK_PUSH. It changes nothing. */
int push_handle_check(struct link *link, struct message *request);
/* For "novad -n": reports on the files that the ruleset at CHILD_FD_CHECKED names, and exits. */
_Noreturn void push_check_and_exit(void);

#endif
