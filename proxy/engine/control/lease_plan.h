/* What a pod's holder and the engine tell each other of the pod's runtime plan; see plans.h. */
#ifndef PROXY_ENGINE_CONTROL_LEASE_PLAN_H
#define PROXY_ENGINE_CONTROL_LEASE_PLAN_H

#include "proxy/engine/control/client.h"

/* To a client that has just come to hold a pod. */
void lease_plan_greet(struct client *client);
int lease_plan_take_route(struct client *client, struct message *notice);
int lease_plan_take_answer(struct client *client, struct message *notice);
/* Tells a holder of any change in whether its pod may start a command. */
void lease_plan_review(struct client *client);

#endif
