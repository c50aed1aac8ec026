/* Asks the bundle server for news, through the fetcher, one request at a time. */
#ifndef PROXY_ENGINE_POLICY_POLLER_H
#define PROXY_ENGINE_POLICY_POLLER_H

#include "privsep/link.h"

void poller_review(void);
int poller_handle_answer(struct link *link, struct message *message);
/* Asks again at once. After a reload the keys may differ, so the bundle is fetched whole. */
void poller_restart(void);
void poller_forget_fetcher(void);

#endif
