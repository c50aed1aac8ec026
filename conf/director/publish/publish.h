/* From the store's policy to each node's bundle and profiles. It runs in the active controller. */
#ifndef CONF_DIRECTOR_PUBLISH_PUBLISH_H
#define CONF_DIRECTOR_PUBLISH_PUBLISH_H

#include "conf/director/model/kind.h"

/*
 * Outside a transaction, after placement and before the tasks. It works for a short while, and
 * returns the milliseconds until it next has work even if nothing changes, or a negative errno.
 */
int publish_reconcile(struct store *store);
/* Frees all that it knows, as when another controller takes over. It then starts afresh. */
void publish_forget(void);
/* The hook "delivered" of every kind that bears on policy. */
int publish_delivered(
    struct store *store, const struct task_step *step, struct task_progress *progress);

#endif
