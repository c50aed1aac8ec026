/*
 * Evaluates the runtime policies: when they are loaded, at each one's interval, and again after a
 * fetch has failed. A set that differs from the last is published in a new ruleset.
 */
#ifndef PROXY_ENGINE_RUNTIME_EVALUATION_H
#define PROXY_ENGINE_RUNTIME_EVALUATION_H

#include "conf/ruleset/ruleset.h"
#include "conf/runtime/evaluate.h"

/*
 * Compiles the ruleset's policies and gives it their set, as far as that is known without
 * http.get. What cannot be enforced is a warning. The program is NULL if there is no policy.
 */
int evaluation_prepare(
    struct ruleset *ruleset, struct runtime_program **program, struct report *report);
/* Once that ruleset is in force. Takes the program, and from the ruleset the policy behind it. */
void evaluation_begin(struct ruleset *ruleset, struct runtime_program *program);
void evaluation_review(void);

/* These number the policies as engine.ruleset->runtime does. NULL if it could not be compiled. */
const struct runtime_facts *evaluation_facts(size_t index);
/* When an evaluation of it last had all its replies, in seconds since 1970; or 0. */
uint64_t evaluation_time(size_t index);
/*
 * For up to 10 s after a load, a policy that has yet to hear from http.get keeps what it had
 * before, and no new pod may start under it. Is there any such policy, or one among these that
 * enforces?
 */
bool evaluation_is_awaited(void);
bool evaluation_delays(const struct runtime_rules *rules);
/* The same at the node's start, where it had nothing before, and is as strict as it could be. */
bool evaluation_is_starting(void);
/* Of the last publication that had some policy's first replies; or 0. */
uint64_t evaluation_serial(void);
/* Warns of what evaluation_prepare() could not know. */
void evaluation_report_fetches(struct report *report);
void evaluation_render_metrics(struct buffer *text);

#endif
