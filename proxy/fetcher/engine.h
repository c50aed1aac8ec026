/* The fetcher's channel to the engine, which publishes the view and keeps the metrics. */
#ifndef PROXY_FETCHER_ENGINE_H
#define PROXY_FETCHER_ENGINE_H

#include "privsep/base.h"
#include "privsep/message.h"
#include "proxy/child/peers.h"

int engine_attach(int fd);
void engine_send(struct message *message);
void engine_send_applied(void);
void engine_count(enum fetch_kind kind, bool succeeded);

#endif
