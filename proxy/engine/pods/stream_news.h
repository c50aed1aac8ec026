/* What the agent has been told of each of its pods, so that it hears of every change once. */
#ifndef PROXY_ENGINE_PODS_STREAM_NEWS_H
#define PROXY_ENGINE_PODS_STREAM_NEWS_H

#include "proxy/rpc/rpc.h"

int stream_news_send(struct rpc_call *call);
/* The call has ended, and the next one is told everything. */
void stream_news_forget(void);
/* An answer from the keeper that no client waits for. */
void stream_news_take_authority(uint64_t question, struct slice certificate);

#endif
