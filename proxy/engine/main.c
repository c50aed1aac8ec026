#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>
#include <openssl/crypto.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "proxy/engine/control/acceptor.h"
#include "proxy/engine/control/client.h"
#include "proxy/engine/control/exporter.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/fleet/director_node.h"
#include "proxy/engine/fleet/director_policy.h"
#include "proxy/engine/jail.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/store.h"
#include "proxy/engine/pods/stream.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/policy/load.h"
#include "proxy/engine/policy/poller.h"
#include "proxy/engine/policy/push.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/download.h"
#include "proxy/engine/runtime/draft.h"
#include "proxy/engine/runtime/evaluation.h"
#include "proxy/engine/runtime/kernel.h"
#include "proxy/engine/upgrade.h"
#include "proxy/engine/vpc/metadata.h"
#include "proxy/engine/vpc/overlay.h"

#define SETTLE_MS 2000

struct engine engine = { .sealed = -1 };

static struct event *review_event;
static uint64_t review_due = UINT64_MAX;
static uint64_t settle_end; /* or 0 */
static bool resumed;        /* from an earlier engine */
static bool reload_wanted;

void
engine_require(int error)
{
	if (error != 0)
		log_fatal("%s", strerror(-error));
}

void *
engine_allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (memory == NULL)
		log_fatal("out of memory");
	return memory;
}

struct event *
engine_event(int fd, short events, event_callback_fn callback, void *argument)
{
	struct event *event = event_new(child.base, fd, events, callback, argument);

	if (event == NULL)
		log_fatal("out of memory");
	return event;
}

void
engine_review_soon(void)
{
	review_due = 0;
	child_timer_set(review_event, 0);
}

bool
engine_reached(uint64_t deadline)
{
	const uint64_t now = clock_ms();

	if (deadline > now && deadline < review_due) {
		review_due = deadline;
		child_timer_set(review_event, deadline - now);
	}
	return deadline <= now;
}

const char *
engine_not_serving(void)
{
	return engine.stop != 0 ? "it is stopping" : publish_laggard(PUBLISH_FIRST, PEERS_CORE);
}

const char *
engine_unready(void)
{
	const char *cause = engine_not_serving();

	if (cause == NULL)
		cause = bundles_lack();
	if (cause == NULL && evaluation_is_starting())
		cause = "a runtime policy is waiting for http.get";
	return cause != NULL ? cause : network_fault();
}

/*
 * An engine that takes over a running node has yet to hear from its children and the switch. Until
 * it has, it would tell health checks and agents that a sound node and its pods are not ready.
 */
static bool
has_settled(void)
{
	if (engine.stop != 0 || (engine_not_serving() == NULL && network_has_finished(1)) ||
	    engine_reached(settle_end))
		settle_end = 0;
	return settle_end == 0;
}

static void
tell_monitor(enum request type)
{
	struct message request;

	message_start(&request, type);
	child_call(&request, NULL);
}

/* A reload may have to ask the keeper, which can start later than we do, or be starting again. */
static void
reload_if_wanted(void)
{
	struct report report = { 0 };

	if (!reload_wanted || !link_is_open(publish_link(ROLE_KEEPER, 0)))
		return;
	reload_wanted = false;
	engine_reload(&report);
	report_free(&report);
}

static void
review(evutil_socket_t fd, short events, void *argument)
{
	static bool told_ready, told_drained;

	review_due = UINT64_MAX;
	reload_if_wanted();
	director_review();
	overlays_review();
	metadata_review();
	evaluation_review();
	publish_review();
	store_review();
	if (!told_ready && engine_not_serving() == NULL) {
		told_ready = true;
		if (!resumed)
			push_check_or_exit();
		tell_monitor(REQUEST_READY);
	}
	const bool drained = pods_review();
	network_review();
	cgroup_review();
	plans_review();
	clients_review();
	if (has_settled()) {
		acceptors_set(!child.retiring);
		stream_review();
	}
	poller_review();
	download_review();
	bundles_review();
	director_review_answers();
	exporter_review();
	upgrade_review();
	if (engine.stop != 0 && !told_drained && (drained || engine_reached(engine.stop)) &&
	    network_withdraw() && (kernel_has_pruned() || engine_reached(engine.stop))) {
		if (!drained)
			log_warn("the drain timed out: closing the connections that remain");
		told_drained = true;
		store_save();
		tell_monitor(REQUEST_DRAINED);
	}
}

/* Puts a ruleset in force here, and leaves it with the monitor for the engine's next life. */
static int
install(const struct ruleset *ruleset)
{
	const uint64_t drain = ruleset->config.timeouts.drain;
	const uint64_t upgrade = ruleset->config.timeouts.upgrade;
	const int sealed = ruleset_seal(ruleset);
	struct message request;
	struct ruleset *published = NULL;
	/* The engine too goes by what it publishes, and so keeps no copy of the roots. */
	int error = sealed >= 0 ? ruleset_load(sealed, &published) : sealed;

	if (error == 0) {
		message_start(&request, REQUEST_KEEP);
		message_put_number(&request, drain < UINT32_MAX ? drain : UINT32_MAX);
		message_put_number(&request, upgrade < UINT32_MAX ? upgrade : UINT32_MAX);
		message_put_fd(&request, sealed);
		error = child_call(&request, NULL);
	}
	if (error != 0) {
		close(sealed);
		ruleset_free(published);
		return error;
	}
	drafts_forget();
	ruleset_free(engine.ruleset);
	close(engine.sealed);
	engine.ruleset = published;
	engine.sealed = sealed;
	return 0;
}

/* Takes a ruleset whose runtime policies have yet to be evaluated. */
static int
adopt(struct ruleset *ruleset, struct report *report)
{
	struct runtime_program *program = NULL;
	int error = evaluation_prepare(ruleset, &program, report);
	const uint64_t now = clock_ms(), last = engine.ruleset != NULL ? engine.ruleset->load : 0;

	ruleset->load = now > last ? now : last + 1;
	if (error == 0 && (error = install(ruleset)) != 0)
		report_error(
		    report, (struct place){ 0 }, "cannot publish the policy: %s", strerror(-error));
	if (error == 0)
		evaluation_begin(ruleset, program);
	else
		runtime_program_free(program);
	ruleset_free(ruleset);
	child_shed_memory();
	return error;
}

int
engine_enforce_runtime(struct runtime_set *set)
{
	struct ruleset next = *engine.ruleset;

	next.runtime = set;
	const int error = install(&next);

	if (error == 0)
		publish_ruleset();
	return error;
}

int
engine_enforce(struct ruleset *ruleset, struct report *report)
{
	const int error = adopt(ruleset, report);

	if (error != 0)
		return error;
	bundles_follow_ruleset();
	pods_follow_policy(report);
	publish_ruleset();
	return 0;
}

int
engine_reload(struct report *report)
{
	struct ruleset *ruleset;
	int error = load_ruleset(&engine.ruleset->config, &ruleset, report);

	if (error == 0)
		error = engine_enforce(ruleset, report);
	if (error == 0)
		confine_review_pods(report);
	file_write(STDERR_FILENO, buffer_slice(&report->lines));
	if (error == 0) {
		engine.reloads++;
		poller_restart();
		log_info("reloaded: %zu rules", policy_rule_count(engine.ruleset->policy));
	} else {
		engine.reloads_refused++;
		log_warn("reload refused: the config and policy in force are unchanged");
	}
	return error;
}

static int
handle_reload(struct link *link, struct message *notice)
{
	reload_wanted = true;
	engine_review_soon();
	return message_end(notice);
}

static int
handle_stop(struct link *link, struct message *notice)
{
	engine.stop = clock_ms() + engine.ruleset->config.timeouts.drain;
	publish_table();
	return message_end(notice);
}

static int
handle_restarts(struct link *link, struct message *notice)
{
	/* A novad that has yet to be upgraded may know of fewer roles. */
	for (size_t role = ROLE_ENGINE; role < ROLE_COUNT && notice->fields > 1; role++)
		message_get_u64(notice, &engine.deaths[role]);
	message_get_u64(notice, &engine.upgrades);
	return message_end(notice);
}

static const struct link_handler notices[] = {
	{ NOTICE_PEER, publish_handle_peer },
	{ NOTICE_ELDER, publish_handle_elder },
	{ NOTICE_UPGRADE_REFUSED, upgrade_handle_refused },
	{ NOTICE_CONTROL, clients_handle_listener },
	{ NOTICE_METRICS, exporter_handle_listener },
	{ NOTICE_RESTARTS, handle_restarts },
	{ NOTICE_RELOAD, handle_reload },
	{ NOTICE_STOP, handle_stop },
};

/* Exits if the files are invalid. After an upgrade, they are read as by a reload. */
static struct ruleset *
load_or_exit(bool upgraded)
{
	struct report report = { 0 };
	struct ruleset *ruleset;
	const int error =
	    upgraded ? load_upgraded(&ruleset, &report) : load_ruleset(NULL, &ruleset, &report);

	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	if (error != 0)
		_exit(1);
	report_free(&report);
	return ruleset;
}

/*
 * Takes up the ruleset of an engine that died, so that a crash is never a reload. One that another
 * version wrote gives way to the files. Returns whether there was an earlier engine.
 */
static bool
load_first(void)
{
	struct report report = { 0 };
	const int error = child_open(SLOT_KEPT, NULL, &engine.sealed);

	engine_require(error == -ENOENT ? 0 : error);
	const int kept = error == 0 ? ruleset_load(engine.sealed, &engine.ruleset) : -EBADMSG;
	struct ruleset *ruleset = NULL;

	engine_require(kept == -EBADMSG ? 0 : kept);
	if (engine.ruleset == NULL)
		ruleset = load_or_exit(error == 0);
	else if (engine.ruleset->runtime != NULL)
		engine_require(ruleset_load(engine.sealed, &ruleset));
	/* A kept policy that this version cannot compile keeps the values that it had. */
	const bool failed = ruleset != NULL && adopt(ruleset, &report) != 0;

	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	if (failed && engine.ruleset == NULL)
		_exit(1);
	return error == 0;
}

static _Noreturn void
check(bool upgrade)
{
	struct runtime_program *program;
	struct report report = { 0 };
	struct ruleset *ruleset = load_or_exit(upgrade);
	const int error = evaluation_prepare(ruleset, &program, &report);

	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	if (error != 0)
		_exit(1);
	/* Only the keeper may read the push's files, and nova-setup passes it what is kept. */
	if (ruleset->config.runtime.push.port != 0)
		engine_require(install(ruleset));
	engine.ruleset = ruleset;
	if (upgrade)
		store_load();
	_exit(0);
}

int
main(int argc, char **argv)
{
	child_init(ROLE_ENGINE, argc, argv);
	gethostname(engine.host, sizeof(engine.host) - 1);
	if (OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) != 1)
		log_fatal("cannot start OpenSSL");
	/* Left to its first use, this would open /dev/urandom. */
	json_object_seed(0);
	director_node_init();
	jail_lock(&engine_jail);

	review_event = child_timer(review, NULL);
	child.retire = upgrade_retire;
	const char *what = getenv(CHILD_ENV_CHECK);
	if (what != NULL)
		check(strcmp(what, CHILD_CHECK_UPGRADE) == 0);
	resumed = load_first();
	bundles_follow_ruleset();
	publish_init();
	store_load();
	pods_resume(resumed);
	network_prune();
	director_policy_start();
	overlays_start();
	stream_start();
	settle_end = resumed ? clock_ms() + SETTLE_MS : 0;
	child_run(notices, COUNT(notices));
	_exit(0);
}
