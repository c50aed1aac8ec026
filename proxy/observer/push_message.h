/* A finding as proxy/rpc/finding.proto has it. */
#ifndef PROXY_OBSERVER_PUSH_MESSAGE_H
#define PROXY_OBSERVER_PUSH_MESSAGE_H

#include "conf/findings/finding.h"
#include "proxy/rpc/rpc.h"

int push_message_send(struct rpc_call *call, const struct finding *finding, const char *id);

#endif
