/* Keeps each host's directives equal to what its VPCs compile to, and shows how they stand. */
#ifndef CONF_DIRECTOR_COMPILE_COMPILE_H
#define CONF_DIRECTOR_COMPILE_COMPILE_H

struct controller_turn;
struct store;
struct task_progress;
struct task_step;

int compile_reconcile(struct controller_turn *turn);
/* The "progress" of any kind that VPCs depend on: have their connected hosts applied the step? */
int compile_progress(
    struct store *store, const struct task_step *step, struct task_progress *progress);

#endif
