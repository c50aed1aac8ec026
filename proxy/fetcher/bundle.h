/* Fetches a policy bundle for the engine, and passes it on unread. */
#ifndef PROXY_FETCHER_BUNDLE_H
#define PROXY_FETCHER_BUNDLE_H

#include "privsep/link.h"

/* From the engine. A request takes the place of any before it. */
int bundle_handle_fetch(struct link *link, struct message *request);
/* From the keeper. */
int bundle_handle_token(struct link *link, struct message *answer);
void bundle_forget_keeper(void);

#endif
