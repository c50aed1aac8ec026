#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/bundle/bundle.h"
#include "conf/policy/read.h"
#include "privsep/clock.h"
#include "privsep/control.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "proxy/child/backoff.h"
#include "proxy/child/peers.h"
#include "proxy/child/stored.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/policy/kept.h"

struct archive {
	struct buffer bytes;
	struct bundle_stamp stamp;
};

static struct bundle_stamp newest; /* that has ever been in force */
static struct archive offered;     /* good, but its ruleset may yet fail */
static struct archive unsaved;     /* in force; the bytes go once they are on disk */
static uint64_t save_due, save_backoff;

static uint64_t counts[BUNDLE_RESULTS];
static char refusal[BUNDLE_WHY_SIZE], fetch_failure[FETCH_FAILURE_SIZE];

static bool
takes_bundles(void)
{
	return engine.ruleset->config.bundle.source != SOURCE_POLICY;
}

static bool
is_same(const struct bundle_stamp *one, const struct bundle_stamp *other)
{
	return strcmp(one->digest, other->digest) == 0 && strcmp(one->signer, other->signer) == 0;
}

/* The file, or the URL less its query, which may hold a key. Valid until the next call. */
static const char *
name_source(const struct config *config)
{
	static char name[CONFIG_BUNDLE_URL_SIZE];
	const char *url = config->bundle.url;

	if (config->bundle.source == SOURCE_BUNDLE_FILE)
		return config->policy;
	if (config->bundle.source == SOURCE_DIRECTOR)
		return "the director";
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(url, "?"), url);
	return name;
}

/* They were found sound when they were read. A director's node starts with none. */
static void
get_keys(const struct ruleset *ruleset, struct sign_keys *keys)
{
	const struct slice pem = buffer_slice(&ruleset->bundle.keys);
	const char *fault = pem.length > 0 ? sign_read_public(pem, keys) : NULL;

	if (fault != NULL)
		log_fatal("the bundles' keys: %s", fault);
}

static bool
has_listed_signer(const struct ruleset *ruleset)
{
	struct sign_keys keys = { 0 };
	bool listed = ruleset->bundle.stamp.revision == 0;

	get_keys(ruleset, &keys);
	for (size_t i = 0; i < keys.count; i++)
		listed |= strcmp(keys.items[i].id, ruleset->bundle.stamp.signer) == 0;
	sign_keys_free(&keys);
	return listed;
}

static enum bundle_result
judge(const struct ruleset *ruleset, struct slice archive, struct bundle *bundle)
{
	const struct config *config = &ruleset->config;
	struct sign_keys keys = { 0 };
	struct bundle_demand demand = { &keys, config->node[0] != '\0' ? config->node : engine.host,
		config->trust_domain, &newest };
	char name[HOST_SIZE];

	if (config->bundle.source == SOURCE_DIRECTOR)
		demand.node = config_fleet_name(config, engine.host, name);
	get_keys(ruleset, &keys);
	const enum bundle_result result = bundle_read(archive, &demand, bundle);

	sign_keys_free(&keys);
	return result;
}

/* The same for what the source offers. Returns whether it is good. */
static bool
judge_offer(const struct ruleset *ruleset, struct slice archive, struct bundle *bundle)
{
	const enum bundle_result result = judge(ruleset, archive, bundle);

	memcpy(refusal, bundle->why, sizeof(refusal));
	if (result != BUNDLE_GOOD) {
		counts[result]++;
		return false;
	}
	buffer_free(&offered.bytes);
	engine_require(buffer_append_slice(&offered.bytes, archive));
	offered.stamp = bundle->stamp;
	return true;
}

static void
take(struct ruleset *ruleset, const struct bundle *bundle)
{
	policy_free(ruleset->policy);
	ruleset->policy = bundle->policy;
	ruleset->bundle.stamp = bundle->stamp;
}

static const char *
describe_read(int error)
{
	if (error == -EFBIG)
		return "it is larger than a bundle may be";
	return error == -EBADFD ? "it is not a regular file" : strerror(-error);
}

/* A node that is starting does without. Otherwise nothing changes, and the operator is told. */
static int
report_refusal(struct report *report, const char *path, const char *why)
{
	const bool starting = engine.ruleset == NULL && getenv(CHILD_ENV_CHECK) == NULL;

	(starting ? report_warning : report_error)(
	    report, (struct place){ path, 0, 0 }, "bundle refused: %s", why);
	return starting ? 0 : -EINVAL;
}

static int
load_file(struct ruleset *next, struct report *report)
{
	struct buffer archive = { 0 };
	struct bundle bundle;
	const int error = child_read(SLOT_POLICY, NULL, BUNDLE_FILE_MAX, &archive);
	const bool good = error == 0 && judge_offer(next, buffer_slice(&archive), &bundle);

	buffer_free(&archive);
	if (error != 0)
		snprintf(refusal, sizeof(refusal), "cannot read it: %s", describe_read(error));
	if (!good)
		return report_refusal(report, next->config.policy, refusal);
	take(next, &bundle);
	return 0;
}

struct trial {
	const struct ruleset *ruleset;
	struct bundle bundle;
};

static int
judge_kept(struct slice archive, void *context)
{
	struct trial *trial = context;

	return judge(trial->ruleset, archive, &trial->bundle) == BUNDLE_GOOD ? 0 : -EBADMSG;
}

static int
load_kept(struct ruleset *next, struct report *report)
{
	static const struct stored_file file = { SLOT_BUNDLE, KEPT_BUNDLE, BUNDLE_FILE_MAX,
		.take = judge_kept };
	char path[CONFIG_PATH_SIZE + sizeof(KEPT_BUNDLE)];
	struct trial kept = { .ruleset = next };
	const int error = stored_load(&file, next->config.state_dir, &kept);

	if (error == 0) {
		take(next, &kept.bundle);
		newest = kept.bundle.stamp;
	}
	if (error == 0 || (error == -ENOENT && newest.revision == 0))
		return 0;
	snprintf(path, sizeof(path), "%s/" KEPT_BUNDLE, next->config.state_dir);
	return report_refusal(
	    report, path, error == -EBADMSG ? kept.bundle.why : describe_read(error));
}

/* Dropping a key leaves no gap: what it signed serves until the next bundle comes. */
static int
carry_over(struct ruleset *next, struct report *report)
{
	struct ruleset *copy;
	const int error = ruleset_load(engine.sealed, &copy);

	if (error != 0)
		return error;
	next->policy = copy->policy;
	next->bundle.stamp = copy->bundle.stamp;
	copy->policy = NULL;
	ruleset_free(copy);
	if (!has_listed_signer(next))
		report_warning(report, (struct place){ 0 },
		    "the bundle in force was signed by key %s, which is no longer listed; it "
		    "serves "
		    "until the next comes, but would not after a restart",
		    next->bundle.stamp.signer);
	return 0;
}

int
bundles_load(struct ruleset *next, struct report *report)
{
	const bool from_file = next->config.bundle.source == SOURCE_BUNDLE_FILE;
	const char *check = getenv(CHILD_ENV_CHECK);
	int error = 0;

	if (engine.ruleset != NULL)
		return from_file ? load_file(next, report) : carry_over(next, report);
	/* "novad -n" has no state_dir. An upgrade from a good file needs no kept bundle. */
	if (check == NULL || strcmp(check, CHILD_CHECK_UPGRADE) == 0) {
		kept_read_record(next->config.state_dir, &newest);
		if (check == NULL || !from_file)
			error = load_kept(next, report);
	}
	if (error == 0 && from_file)
		error = load_file(next, report);
	if (error != 0 || next->policy != NULL)
		return error;
	if (check == NULL)
		report_warning(report, (struct place){ 0 },
		    "until it has a bundle, the node starts no pod and denies every call");
	return policy_read(&(struct policy_source){ 0 }, &next->policy, report);
}

static void
save(void)
{
	const int error = kept_write(buffer_slice(&unsaved.bytes), &unsaved.stamp);

	if (error == 0) {
		buffer_free(&unsaved.bytes);
		save_backoff = 0;
		return;
	}
	if (save_backoff == 0)
		log_warn(
		    "cannot keep the bundle in %s: %s; it is in force, but a restart needs its "
		    "source",
		    engine.ruleset->config.state_dir, strerror(-error));
	save_due = clock_ms() + backoff_next(&save_backoff);
}

static void
announce(const struct bundle_stamp *stamp, const struct policy *policy)
{
	const struct policy_workload *workload;

	log_info("bundle revision %" PRIu64 " is in force: %zu rules, signed by key %s",
	    stamp->revision, policy_rule_count(policy), stamp->signer);
	for (size_t i = 0; (workload = policy_workload(policy, i)) != NULL; i++) {
		if (workload->learn)
			log_warn("%s.%s is learning, so its calls pass with no rule",
			    workload->name, workload->tenant);
	}
}

void
bundles_follow_ruleset(void)
{
	static struct bundle_stamp announced;
	const struct bundle_stamp *stamp = &engine.ruleset->bundle.stamp;

	if (!takes_bundles())
		return;
	/* An engine that takes over a ruleset has loaded nothing. */
	if (newest.revision == 0)
		kept_read_record(engine.ruleset->config.state_dir, &newest);
	if (stamp->revision > newest.revision)
		newest = *stamp;
	if (stamp->revision != 0 && !is_same(stamp, &announced)) {
		announced = *stamp;
		counts[BUNDLE_GOOD]++;
		announce(stamp, engine.ruleset->policy);
	}
	if (is_same(&offered.stamp, stamp) && !is_same(&unsaved.stamp, stamp)) {
		buffer_free(&unsaved.bytes);
		unsaved = offered;
		offered.bytes = (struct buffer){ 0 };
		save();
	}
	buffer_free(&offered.bytes);
	offered = (struct archive){ 0 };
}

int
bundles_offer(struct slice archive)
{
	char before[BUNDLE_WHY_SIZE];
	struct report report = { 0 };
	struct ruleset *next = NULL;
	struct bundle bundle;

	memcpy(before, refusal, sizeof(before));
	if (!judge_offer(engine.ruleset, archive, &bundle)) {
		if (strcmp(before, refusal) != 0)
			log_warn("%s: bundle refused: %s", name_source(&engine.ruleset->config),
			    refusal);
		return 0;
	}
	if (is_same(&bundle.stamp, &engine.ruleset->bundle.stamp)) {
		policy_free(bundle.policy);
		bundles_follow_ruleset();
		return 0;
	}
	/* The rest of the ruleset stays as it is: a new bundle is not a reload. */
	engine_require(ruleset_load(engine.sealed, &next));
	take(next, &bundle);
	const int error = engine_enforce(next, &report);

	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	return error != 0 ? error : 1;
}

const char *
bundles_refusal(void)
{
	return refusal;
}

void
bundles_note_fetch(const char *failure)
{
	const char *source = name_source(&engine.ruleset->config);

	if (strcmp(failure, fetch_failure) == 0)
		return;
	if (failure[0] != '\0')
		log_warn("%s: cannot fetch the bundle: %s", source, failure);
	else
		log_info("%s: the server answers again", source);
	snprintf(fetch_failure, sizeof(fetch_failure), "%s", failure);
}

void
bundles_review(void)
{
	if (buffer_length(&unsaved.bytes) == 0 || child.retiring)
		return;
	if (engine_reached(save_due)) {
		save();
		engine_review_soon();
	}
}

const char *
bundles_lack(void)
{
	if (!takes_bundles() || engine.ruleset->bundle.stamp.revision != 0)
		return NULL;
	if (refusal[0] != '\0')
		return "it has no policy, since its bundle was refused";
	return "it has no policy, since no bundle has come yet";
}

void
bundles_send_status(struct link *link)
{
	const struct bundle_stamp *stamp = &engine.ruleset->bundle.stamp;
	struct message reply;

	if (!takes_bundles())
		return;
	message_start(&reply, CONTROL_BUNDLE);
	message_put_string(&reply, name_source(&engine.ruleset->config));
	message_put_number(&reply, stamp->revision);
	message_put_string(&reply, stamp->digest);
	message_put_string(&reply, stamp->signer);
	message_put_number(&reply, has_listed_signer(engine.ruleset));
	message_put_number(&reply, buffer_length(&unsaved.bytes) == 0);
	message_put_string(&reply, refusal);
	message_put_string(&reply, fetch_failure);
	link_send(link, &reply);
}

void
bundles_render_metrics(struct buffer *text)
{
	static const char *const results[BUNDLE_RESULTS] = { [BUNDLE_GOOD] = "applied",
		[BUNDLE_MALFORMED] = "malformed",
		[BUNDLE_FORGED] = "bad_signature",
		[BUNDLE_MISPLACED] = "other_node",
		[BUNDLE_OLDER] = "older",
		[BUNDLE_CONFLICTING] = "conflicting",
		[BUNDLE_INVALID] = "invalid" };

	if (!takes_bundles())
		return;
	metrics_render_head(text, "nova_bundles_total", "counter", "Bundles judged, by result.");
	for (size_t i = 0; i < COUNT(results); i++)
		buffer_printf(
		    text, "nova_bundles_total{result=\"%s\"} %" PRIu64 "\n", results[i], counts[i]);
	metrics_render_head(text, "nova_bundle_revision", "gauge", "The revision in force, or 0.");
	buffer_printf(
	    text, "nova_bundle_revision %" PRIu64 "\n", engine.ruleset->bundle.stamp.revision);
	metrics_render_head(text, "nova_bundle_current", "gauge",
	    "Whether the source's bundle was in force when it was last asked.");
	buffer_printf(text, "nova_bundle_current %d\n",
	    bundles_lack() == NULL && refusal[0] == '\0' && fetch_failure[0] == '\0');
}
