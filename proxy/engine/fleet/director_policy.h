/*
 * From the director's trust, profiles and bundle to the ruleset in force. The liaison that carried
 * them is not believed: each is checked here, by way of the CA that the operator gave the node.
 */
#ifndef PROXY_ENGINE_FLEET_DIRECTOR_POLICY_H
#define PROXY_ENGINE_FLEET_DIRECTOR_POLICY_H

#include "conf/ruleset/ruleset.h"
#include "proxy/engine/fleet/directives.h"

/*
 * Gives a ruleset that has its config the director's CA, and the keys and roots that it vouches
 * for.
 */
int director_policy_load(struct ruleset *next, struct report *report);
/* Once there is a ruleset in force, which an earlier engine may have loaded. */
void director_policy_start(void);

/* Is it one of the three? */
bool director_policy_has(const struct session_directive *news);
void director_policy_take(struct directive *directive, struct slice body);
void director_policy_end_snapshot(void);
/* Stores what was taken, and puts it in force. */
void director_policy_apply(void);
/* Answers once every child enforces it, and reports on the runtime policies. */
void director_policy_answer(void);
/* As director_trust_verify(), by the trust that the node holds. */
const char *director_policy_verify(const char *start, struct slice statement, struct buffer *body);
/* Why the director's last trust was refused, or NULL. */
const char *director_policy_fault(void);

#endif
