/* nova-director-controller: waits to be elected, and then gives each reconciler its turns. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include <openssl/crypto.h>

#include "conf/director/child/child.h"
#include "conf/director/controller/controller.h"
#include "conf/director/store/process.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define ELECTION_MS 200
#define RETRY_FIRST_MS 50
#define RETRY_LAST_MS 5000

/* The gate forks for a long comparison, and that process limits itself. */
static const struct jail_call calls[] = {
	JAIL_ALLOW_IF(clone, 0, CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | SIGCHLD),
	JAIL_ALLOW(set_robust_list),
	JAIL_ALLOW(wait4),
	JAIL_ALLOW(close_range),
	JAIL_ALLOW_IF(prctl, 0, PR_SET_PDEATHSIG),
	JAIL_ALLOW_IF(setpriority, 1, 0),
	JAIL_ALLOW_IF(prlimit64, 0, 0),
};

/* Of one reconciler. */
struct progress {
	int64_t revision;  /* that it has seen, or -1 */
	uint64_t pause_ms; /* since its last turn, if that failed */
	uint64_t not_before;
};

static struct progress *progress;
static struct event *timer;
static int64_t elected;

static int
take_turn(const struct reconciler *reconciler, int64_t *revision, uint64_t *again_ms)
{
	struct store_changes changes;
	int error = store_changes(director.store, *revision, &changes);
	struct controller_turn turn = { .store = director.store,
		.now = store_now(director.store),
		.elected = elected,
		.everything = error == -ESTALE,
		.changes = changes.items,
		.change_count = changes.count,
		.again_ms = *again_ms };

	if (error == 0 || error == -ESTALE)
		error = turn.now > 0 ? reconciler->reconcile(&turn) : -ENOTCONN;
	*revision = error >= 0 ? changes.revision : -1;
	*again_ms = turn.again_ms;
	store_changes_free(&changes);
	return error;
}

/* Returns how soon it wants another. One that fails waits, and holds up none of the others. */
static uint64_t
attend(const struct reconciler *reconciler, struct progress *state)
{
	const uint64_t now = clock_ms();
	uint64_t again_ms = director.config.timeouts_reconcile;

	if (now < state->not_before)
		return state->not_before - now;

	const int error = take_turn(reconciler, &state->revision, &again_ms);
	if (error >= 0) {
		state->pause_ms = 0;
		return again_ms;
	}
	if (!store_is_lost(director.store))
		log_warn("%s: %s; it will start afresh", reconciler->name, strerror(-error));
	state->pause_ms = state->pause_ms == 0 ? RETRY_FIRST_MS : state->pause_ms * 2;
	if (state->pause_ms > RETRY_LAST_MS)
		state->pause_ms = RETRY_LAST_MS;
	state->not_before = clock_ms() + state->pause_ms;
	return state->pause_ms;
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	uint64_t wait_ms = director.config.timeouts_reconcile;

	if (store_is_lost(director.store))
		return;
	if (elected == 0 && store_elect(director.store) == 1 &&
	    (elected = store_now(director.store)) > 0)
		log_info("elected");
	if (elected == 0) {
		director_timer_set(timer, ELECTION_MS);
		return;
	}
	for (size_t i = 0; controller_reconcilers[i].name != NULL; i++) {
		const uint64_t again_ms = attend(&controller_reconcilers[i], &progress[i]);

		if (again_ms < wait_ms)
			wait_ms = again_ms;
	}
	director_timer_set(timer, wait_ms);
}

static void
on_work(void *argument, struct slice payload)
{
	if (elected != 0)
		director_timer_set(timer, 0);
}

static void
on_reloaded(void)
{
	director_timer_set(timer, 0);
}

int
main(int argc, char **argv)
{
	size_t count = 0;

	director_init(DIRECTOR_CONTROLLER, argc, argv);
	/* It would open its config at the first use. */
	if (OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL) != 1)
		log_fatal("cannot start OpenSSL");
	director_lock(calls, COUNT(calls));

	while (controller_reconcilers[count].name != NULL)
		count++;
	if ((progress = calloc(count + 1, sizeof(*progress))) == NULL)
		log_fatal("out of memory");
	for (size_t i = 0; i < count; i++)
		progress[i].revision = -1;
	timer = director_timer(on_timer, NULL);
	director_timer_set(timer, 0);
	director.reloaded = on_reloaded;
	store_listen(director.store, STORE_CHANGED, on_work, NULL);
	store_listen(director.store, CONTROLLER_TOPIC, on_work, NULL);
	director_run();
}
