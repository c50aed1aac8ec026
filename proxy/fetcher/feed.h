/* Downloads what runtime policies ask for with http.get, and passes it to the engine unread. */
#ifndef PROXY_FETCHER_FEED_H
#define PROXY_FETCHER_FEED_H

#include "privsep/link.h"

int feed_handle_download(struct link *link, struct message *request);
int feed_handle_cancel(struct link *link, struct message *request);
/* A new engine has come, whose tags start afresh. */
void feed_drop_all(void);

#endif
