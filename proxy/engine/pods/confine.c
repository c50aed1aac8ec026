#include <stdlib.h>
#include <unistd.h>

#include "privsep/control.h"
#include "privsep/file.h"
#include "privsep/launch.h"
#include "privsep/log.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/confine.h"
#include "proxy/engine/pods/pod.h"

static struct message storage = { .fd = -1 };
static struct catalog catalog;
static int sealed_catalog = -1;

static int
seal(const char *name, struct slice bytes)
{
	const int fd = file_seal(name, bytes);

	engine_require(fd < 0 ? fd : 0);
	return fd;
}

void
confine_follow_ruleset(void)
{
	catalog_free(&catalog);
	message_free(&storage);
	if (engine.ruleset->config.profiles.enabled) {
		storage = (struct message){ .fd = -1 };
		engine_require(buffer_append_slice(&storage.bytes, engine.ruleset->profiles));
	} else {
		message_start(&storage, PEER_CATALOG);
		engine_require(message_finish(&storage));
	}
	if (sealed_catalog >= 0)
		close(sealed_catalog);
	sealed_catalog = seal("nova-catalog", buffer_slice(&storage.bytes));
	engine_require(message_open(&storage));
	engine_require(catalog_get(&storage, &catalog));
}

const struct catalog *
confine_catalog(void)
{
	return &catalog;
}

int
confine_sealed_catalog(void)
{
	return sealed_catalog;
}

/* Starts and finishes the message. */
static void
compile(const struct catalog_entry *entry, struct message *message, char digest[SIGN_DIGEST_SIZE])
{
	struct profile profile = { 0 };
	struct report report = { 0 };
	struct syscall_plan plan;

	engine_require(profile_read(&profile, entry->file, entry->text, &report));
	profile_compile(&profile, &plan);
	message_start(message, LAUNCH_PLAN);
	syscall_plan_put(message, &plan);
	engine_require(message_finish(message));
	sign_digest(buffer_slice(&message->bytes), digest);
	report_free(&report);
	profile_free(&profile);
}

/* A damaged file that is about no workload of the policy may have been any one's. */
static const struct catalog_entry *
find_stray(void)
{
	for (size_t i = 0; i < catalog.count; i++) {
		const struct catalog_entry *entry = &catalog.entries[i];
		const struct policy_workload *each;
		bool stray = entry->damaged;

		for (size_t j = 0;
		     stray && (each = policy_workload(engine.ruleset->policy, j)) != NULL; j++)
			stray = !catalog_blames(
			    entry, (struct catalog_key){ each->tenant, each->name, NULL });
		if (stray)
			return entry;
	}
	return NULL;
}

static bool
may_take_baseline(struct buffer *why)
{
	const struct config_profiles *config = &engine.ruleset->config.profiles;
	const struct catalog_entry *stray;

	if (config->require && engine.ruleset->config.bundle.source == SOURCE_DIRECTOR)
		buffer_printf(
		    why, "; this node requires one, from its director; see nova-approval(7)");
	else if (config->require)
		buffer_printf(
		    why, "; this node requires one, in %s; see nova-syscalls(7)", config->dir);
	else if ((stray = find_stray()) != NULL)
		buffer_printf(
		    why, ", but the damaged file %s may be its own: %s", stray->file, stray->fault);
	else
		return true;
	return false;
}

static bool
choose(struct catalog_key key, struct confine *confine, int *plan, struct buffer *why)
{
	const bool required = engine.ruleset->config.profiles.require;
	const struct catalog_entry *entry;
	struct message message;

	if (confine->kind == CONFINEMENT_RECORDING) {
		buffer_printf(why,
		    "this node requires profiles, and a recording runs without one; record on a "
		    "node that does not");
		return !required;
	}
	const int error = catalog_choose(&catalog, key, &entry, why);
	if (error == -ENOENT && may_take_baseline(why))
		return true;
	if (error != 0 && strcmp(key.image, PROFILE_FOLDER) == 0)
		buffer_printf(why, "; a root folder can have no profile, but a tar file of it can");
	if (error != 0)
		return false;
	compile(entry, &message, confine->plan);
	*plan = seal("nova-plan", buffer_slice(&message.bytes));
	confine->kind = CONFINEMENT_PROFILE;
	message_free(&message);
	return true;
}

bool
confine_settle(
    const struct policy_workload *workload, struct confine *confine, int *plan, struct buffer *why)
{
	const struct catalog_key key = { workload->tenant, workload->name, confine->image };
	struct buffer cause = { 0 };

	*plan = -1;
	/* Such a holder names no image either, so no profile is for it. */
	const bool takes_plan = confine->kind != CONFINEMENT_NONE;
	const bool starts = choose(key, confine, plan, &cause);
	if (!starts) {
		const char *text = takes_plan ? buffer_slice(&cause).data
		                              : "it needs a profile, and this novactl knows none";

		engine_require(cause.failed ? -ENOMEM : 0);
		engine_require(
		    buffer_printf(why, "%s.%s cannot start: %s", key.workload, key.tenant, text));
		log_warn("%s", buffer_slice(why).data);
	}
	buffer_free(&cause);
	return starts;
}

/* "plans" has the digest of each entry's plan, once that is known. */
static void
review_pod(const struct pod *pod, char (*plans)[SIGN_DIGEST_SIZE], struct report *report)
{
	const struct endpoint *endpoint = &pod->endpoint;
	const struct catalog_key key = { endpoint->tenant, endpoint->workload, pod->confine.image };
	const struct place nowhere = { 0 };
	const struct catalog_entry *entry;
	struct buffer why = { 0 };
	struct message message;
	const int error = catalog_choose(&catalog, key, &entry, &why);

	if (pod->confine.kind != CONFINEMENT_PROFILE) {
		/* The store may not have kept its image, so a profile for any is worth a word. */
		if (error != -ENOENT || engine.ruleset->config.profiles.require)
			report_warning(report, nowhere,
			    "pod %s started without a profile, and has none until it is restarted",
			    endpoint->pod);
	} else if (error != 0) {
		report_warning(report, nowhere, "pod %s is now refused every notified call: %.*s",
		    endpoint->pod, (int)buffer_length(&why), buffer_slice(&why).data);
	} else {
		char *plan = plans[entry - catalog.entries];

		if (plan[0] == '\0') {
			compile(entry, &message, plan);
			message_free(&message);
		}
		if (strcmp(plan, pod->confine.plan) != 0)
			report_warning(report, nowhere,
			    "pod %s has the notify rules of %s, revision %u, but needs a restart "
			    "for the changes to its tiers or paths",
			    endpoint->pod, entry->file, entry->revision);
	}
	buffer_free(&why);
}

void
confine_review_pods(struct report *report)
{
	char(*plans)[SIGN_DIGEST_SIZE] = engine_allocate((catalog.count + 1) * sizeof(*plans));
	const struct catalog_entry *stray = find_stray();
	const struct pod *pod;

	if (stray != NULL && !engine.ruleset->config.profiles.require)
		report_warning(report, (struct place){ 0 },
		    "%s may be any workload's, so no pod starts under the baseline until it is "
		    "mended or removed",
		    stray->file);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.origin == ORIGIN_RUN && !pod->endpoint.leaving)
			review_pod(pod, plans, report);
	}
	free(plans);
}

static size_t
count_refused(void)
{
	size_t count = 0;

	for (size_t i = 0; i < catalog.count; i++)
		count += catalog.entries[i].fault[0] != '\0';
	return count;
}

void
confine_send_status(struct link *client)
{
	const struct config_profiles *config = &engine.ruleset->config.profiles;
	struct message reply;

	if (!config->enabled)
		return;
	message_start(&reply, CONTROL_PROFILES);
	message_put_number(&reply, config->require);
	message_put_number(&reply, catalog.count - count_refused());
	message_put_number(&reply, count_refused());
	link_send(client, &reply);
}

void
confine_render_metrics(struct buffer *text)
{
	if (!engine.ruleset->config.profiles.enabled)
		return;
	metrics_render_head(text, "nova_profiles", "gauge", "Syscall profiles, by state.");
	buffer_printf(
	    text, "nova_profiles{state=\"approved\"} %zu\n", catalog.count - count_refused());
	buffer_printf(text, "nova_profiles{state=\"refused\"} %zu\n", count_refused());
}

int
confine_seal_roster(void)
{
	const struct pod *pod;
	struct message roster;

	message_start(&roster, PEER_ROSTER);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.origin != ORIGIN_RUN)
			continue;
		message_put_number(&roster, pod->endpoint.id);
		message_put_number(&roster, pod->endpoint.cid);
		message_put_string(&roster, pod->endpoint.pod);
		message_put_string(&roster, pod->endpoint.tenant);
		message_put_string(&roster, pod->endpoint.workload);
		message_put_string(&roster, pod->confine.image);
		message_put_number(&roster, pod->confine.kind);
	}
	engine_require(message_finish(&roster));
	const int fd = seal("nova-roster", buffer_slice(&roster.bytes));
	message_free(&roster);
	return fd;
}

void
confine_put(struct message *message, const struct confine *confine)
{
	message_put_number(message, confine->kind);
	message_put_string(message, confine->image);
	message_put_string(message, confine->plan);
}

void
confine_get(struct message *message, struct confine *confine)
{
	uint32_t kind;

	message_get_u32(message, &kind);
	message->failed |= kind >= CONFINEMENTS;
	confine->kind = message->failed ? CONFINEMENT_NONE : kind;
	message_get_string(message, confine->image, sizeof(confine->image));
	message_get_string(message, confine->plan, sizeof(confine->plan));
}
