/* From the store's policy to each node's bundle and profiles. It runs in the active controller. */
#ifndef CONF_DIRECTOR_PUBLISH_PUBLISH_H
#define CONF_DIRECTOR_PUBLISH_PUBLISH_H

#include "conf/director/controller/controller.h"
#include "conf/director/model/kind.h"

/* After placement, and before the tasks. */
int publish_reconcile(struct controller_turn *turn);
/* The hook "delivered" of every kind that bears on policy. */
int publish_delivered(
    struct store *store, const struct task_step *step, struct task_progress *progress);

#endif
