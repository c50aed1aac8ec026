/*
 * The client of SupervisorControl.SyncEndpoints, at endpoint_stream. Pods do not depend on the
 * connection: they stay as they are while it is down, until the next snapshot says otherwise.
 */
#ifndef PROXY_ENGINE_PODS_STREAM_H
#define PROXY_ENGINE_PODS_STREAM_H

#include "conf/yaml/arena.h"

struct pod;

void stream_start(void);
/* Sends the answers that are in force by now, and the news of pods. */
void stream_review(void);
/* Has the agent sent anything on a call that is still open? */
bool stream_is_up(void);
/* A copy that is valid in a protobuf string, whatever bytes it had. */
char *stream_text(struct arena *arena, struct slice text);
/* Empty for a pod that has none. */
char *stream_address(struct arena *arena, const struct pod *pod);

#endif
