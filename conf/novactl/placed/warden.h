/*
 * What the parts of a warden share.
 *
 *   warrant.c  checking the directive       tenure.c  one run of the pod, in a holder
 *   warden.c   the loop: the engine's word, the lease, and restarts
 */
#ifndef CONF_NOVACTL_PLACED_WARDEN_H
#define CONF_NOVACTL_PLACED_WARDEN_H

#include <sys/types.h>

#include "conf/novactl/placed/placed.h"
#include "conf/novactl/run/run.h"
#include "conf/placed/state.h"

/* Reads what nova-place has passed. Returns NULL, or why the pod must not run. */
const char *warrant_obtain(const char *pod, struct warrant *warrant);

/* A holder, with all that it has started. */
struct tenure {
	pid_t holder;                 /* until it is reaped; then 0 */
	bool lasts;                   /* some process of it is left */
	int status;                   /* the holder's, from waitpid(2) */
	int errors;                   /* what it says until its command has started; or -1 */
	char words[PLACE_WORDS_SIZE]; /* how that begins */
};

int tenure_begin(struct tenure *tenure, const struct warrant *warrant);
/* Reads and reaps. Returns true when nothing of it is left, once. */
bool tenure_follow(struct tenure *tenure);
/* Asks the holder to drain the pod, and then end it. */
void tenure_stop(struct tenure *tenure);
/* Asks nothing of the holder or of the sandbox. */
void tenure_kill(struct tenure *tenure);
/* Once it is over: sets the reason and the exit status. */
void tenure_explain(
    const struct tenure *tenure, const struct warrant *warrant, struct placed_state *state);

#endif
