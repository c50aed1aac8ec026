/*
 * Long comparisons. Each runs in a process of its own, forked from the controller at the moment
 * when the gate has both policies in hand, so that it holds up nobody's revocation.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/director/child/child.h"
#include "conf/director/policy/change.h"
#include "privsep/log.h"

#define SCALES 4 /* at once; an organisation has one */
#define NICENESS 10
#define POLL_MS 20
#define ATTEMPTS_MAX 5 /* each is spoilt by a change of the same policy meanwhile */
#define PRUNE_EVERY_MS 600000
#define RULING_SIZE ((size_t)1 << 20)
#define MEMORY_MAX ((rlim_t)4 << 30)

static struct scale {
	pid_t pid; /* 0 if it is free */
	char id[STORE_NAME_SIZE], namespace[STORE_NAMESPACE_SIZE];
	char digest[SIGN_DIGEST_SIZE];
	char *ruling; /* shared with the process */
} scales[SCALES];

static int64_t pruned;
static bool backlog; /* some Change may be Weighing, and on no scale */

static _Noreturn void
run_scale(const struct scale *scale, change_weigher *weigher, void *context)
{
	const rlim_t seconds = director.config.gate_cpu_time / 1000;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ seconds, seconds });
	close_range(STDERR_FILENO + 1, ~0U, 0);
	setpriority(PRIO_PROCESS, 0, NICENESS);
#ifndef __SANITIZE_ADDRESS__
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_MAX, MEMORY_MAX });
#endif
	const size_t length = json_dumpb(weigher(context), scale->ruling, RULING_SIZE - 1, 0);

	_exit(length == 0 || length >= RULING_SIZE);
}

static void
start_scale(void *owner, const char *digest, change_weigher *weigher, void *context)
{
	struct scale *scale = owner;

	scale->ruling =
	    mmap(NULL, RULING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (scale->ruling == MAP_FAILED)
		log_fatal("out of memory");
	snprintf(scale->digest, sizeof(scale->digest), "%s", digest);
	if ((scale->pid = fork()) == 0)
		run_scale(scale, weigher, context);
	if (scale->pid < 0) {
		log_warn("cannot start a comparison: %s", strerror(errno));
		munmap(scale->ruling, RULING_SIZE);
		scale->pid = 0;
	}
}

/* A comparison that did not end settles nothing, so only an operator may let the change through. */
static json_t *
read_scale(struct scale *scale, int status)
{
	json_t *ruling = status == 0 ? json_loads(scale->ruling, 0, NULL) : NULL;

	if (ruling == NULL) {
		struct ruling undecided = { 0 };

		ruling_add(&undecided, APPROVER_OPERATOR,
		    "the gate ran out of time or memory; apply it in smaller steps (undecided)");
		ruling = ruling_finish(&undecided);
	}
	json_object_set_new(ruling, "weighed", document_built(json_string(scale->digest)));
	munmap(scale->ruling, RULING_SIZE);
	scale->pid = 0;
	return ruling;
}

static json_t *
advance(struct model_call *call, struct resumption resumption)
{
	struct store_object *change = resumption.change;
	const json_int_t attempts = json_integer_value(json_object_get(change->status, "attempts"));
	struct buffer why = { 0 };

	if (attempts >= ATTEMPTS_MAX && resumption.ruling == NULL)
		return change_end(call, change, "Failed",
		    "the policy kept changing while the gate compared it; apply it again");
	if (resumption.offer != NULL)
		json_object_set_new(change->status, "attempts", json_integer(attempts + 1));
	json_t *task = change_resume(call, resumption);

	if (task != NULL || call->refusal >= REFUSAL_UNAVAILABLE)
		return task;
	buffer_printf(&why, "%s", buffer_slice(&call->message).data);
	model_call_end(call);
	task = change_end(call, change, "Failed", buffer_slice(&why).data);
	buffer_free(&why);
	return task;
}

/* With a ruling it finishes the Change on this scale, and with none it starts it. */
static int
take_up(struct store *store, struct scale *scale, const json_t *ruling)
{
	struct model_call call = { .store = store, .caller = &caller_system };
	struct store_object change;
	int error = store_begin(store);

	if (error != 0)
		return error;
	error = store_get(store, kind_change.name, scale->namespace, scale->id, &change);
	if (error == 0 && change_is(&change, "Weighing")) {
		json_t *task = advance(&call,
		    (struct resumption){ .change = &change,
		        .ruling = ruling,
		        .offer = ruling == NULL ? start_scale : NULL,
		        .owner = scale });

		error = task != NULL ? 0 : -EIO;
		json_decref(task);
	}
	model_call_end(&call);
	store_object_free(&change);
	return store_end(store, error == -ENOENT ? 0 : error);
}

static int
poll_scale(struct controller_turn *turn, struct scale *scale)
{
	int status = 1;

	if (waitpid(scale->pid, &status, WNOHANG) == 0)
		return 0;
	json_t *ruling = read_scale(scale, status);
	const int error = take_up(turn->store, scale, ruling);

	json_decref(ruling);
	backlog = true;
	return error;
}

/* NULL if all are in use, or the organisation has one. */
static struct scale *
find_scale(const char *namespace)
{
	char organization[NAMESPACE_SIZE], other[NAMESPACE_SIZE];
	struct scale *idle = NULL;

	namespace_organization(namespace, organization);
	for (struct scale *scale = scales; scale < scales + SCALES; scale++) {
		if (scale->pid == 0)
			idle = scale;
		else if (strcmp(namespace_organization(scale->namespace, other), organization) == 0)
			return NULL;
	}
	return idle;
}

/* It starts one in a turn, the one that has waited longest. */
static int
start_next(struct controller_turn *turn)
{
	struct store_rows rows;
	int error = store_query(turn->store, &rows,
	    "SELECT namespace, name FROM objects WHERE kind = ? AND owner = ? ORDER BY revision",
	    STORE_TEXT(kind_change.name), STORE_TEXT("Change/Weighing"));

	backlog = false;
	for (size_t i = 0; error == 0 && i < rows.count && !backlog; i++) {
		struct scale *scale = find_scale(store_rows_text(&rows, i, 0));

		if (scale == NULL)
			continue;
		snprintf(
		    scale->namespace, sizeof(scale->namespace), "%s", store_rows_text(&rows, i, 0));
		snprintf(scale->id, sizeof(scale->id), "%s", store_rows_text(&rows, i, 1));
		error = take_up(turn->store, scale, NULL);
		backlog = true;
	}
	store_rows_free(&rows);
	return error;
}

static int
prune_one(struct store *store, const char *namespace, const char *id)
{
	struct model_call call = { .store = store, .caller = &caller_system };
	struct store_object change;
	int error = store_get(store, kind_change.name, namespace, id, &change);

	if (error == 0 && change_is(&change, "Waiting"))
		json_decref(change_end(&call, &change, "Failed", "nobody approved it in time"));
	else if (error == 0)
		error = store_delete(store, kind_change.name, namespace, id);
	model_call_end(&call);
	store_object_free(&change);
	return error;
}

static int
prune(struct controller_turn *turn)
{
	struct store_rows rows;
	int error = store_begin(turn->store);

	if (error != 0)
		return error;
	error = store_query(turn->store, &rows,
	    "SELECT namespace, name FROM objects WHERE kind = ? AND updated < ? LIMIT 100",
	    STORE_TEXT(kind_change.name),
	    STORE_NUMBER(turn->now - (int64_t)director.config.gate_keep));
	for (size_t i = 0; error == 0 && i < rows.count; i++)
		error = prune_one(
		    turn->store, store_rows_text(&rows, i, 0), store_rows_text(&rows, i, 1));
	if (rows.count == 0)
		pruned = turn->now;
	store_rows_free(&rows);
	return store_end(turn->store, error);
}

int
change_reconcile(struct controller_turn *turn)
{
	int error = 0;

	backlog |= turn->everything;
	for (size_t i = 0; i < turn->change_count; i++)
		backlog |= strcmp(turn->changes[i].kind, kind_change.name) == 0;
	for (size_t i = 0; i < SCALES && error == 0; i++)
		error = scales[i].pid != 0 ? poll_scale(turn, &scales[i]) : 0;
	if (error == 0 && backlog)
		error = start_next(turn);
	for (size_t i = 0; i < SCALES; i++) {
		if (scales[i].pid != 0 || backlog)
			turn->again_ms = MIN(turn->again_ms, POLL_MS);
	}
	if (error == 0 &&
	    turn->now - pruned >= (int64_t)MIN(director.config.gate_keep, PRUNE_EVERY_MS))
		error = prune(turn);
	return error;
}
