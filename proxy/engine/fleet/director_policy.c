#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/session/trust.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/fleet/director_policy.h"
#include "proxy/engine/fleet/placed.h"
#include "proxy/engine/pods/confine.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/policy/profiles.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/conditions.h"
#include "proxy/engine/runtime/plans.h"
#include "proxy/reader/settings.h"

#define TRUST_NAME "trust"
#define BUNDLE_NAME "bundle"
#define CA_FILE_MAX ((size_t)32 << 10)
#define CONDITIONS_MS 250 /* between looks at them */
#define TIMES_MS 30000
#define TRY_AGAIN_MS 1000

static char trust_fault[SESSION_TEXT_SIZE];
static bool ruleset_stale;    /* the trust or a profile has changed */
static struct buffer offered; /* a bundle that is yet to be put in force */
static uint64_t retry;        /* after the engine itself has failed at either */
static bool answers_owed;
static uint64_t serial; /* of the publication that they wait for */

static struct slice
kept_trust(void)
{
	const struct directive *directive = directives_find(DIRECTIVE_TRUST, TRUST_NAME);

	return directive != NULL ? buffer_slice(&directive->body) : SLICE("");
}

/* Returns NULL, or what is wrong, until the next call. Free the trust, whatever the result. */
static const char *
read_trust(const struct ruleset *ruleset, struct slice text, struct director_trust *trust)
{
	static char mismatch[2 * HOST_SIZE + 80];
	const char *fault = director_trust_read(buffer_slice(&ruleset->bundle.roots), text, trust);

	if (fault != NULL || strcmp(trust->domain, ruleset->config.trust_domain) == 0)
		return fault;
	snprintf(mismatch, sizeof(mismatch),
	    "the director's trust domain is %s, and trust_domain is %s", trust->domain,
	    ruleset->config.trust_domain);
	return mismatch;
}

/* With a fault, the ruleset trusts nobody. */
static const char *
follow_trust(struct ruleset *ruleset)
{
	struct director_trust trust = { 0 };
	const char *fault =
	    kept_trust().length > 0 ? read_trust(ruleset, kept_trust(), &trust) : NULL;

	buffer_free(&ruleset->bundle.keys);
	buffer_free(&ruleset->workload_roots);
	for (size_t i = 0; fault == NULL && i < trust.keys.count; i++)
		engine_require(sign_write_public(&trust.keys.items[i], &ruleset->bundle.keys));
	if (fault == NULL)
		engine_require(
		    buffer_append_slice(&ruleset->workload_roots, buffer_slice(&trust.roots)));
	director_trust_free(&trust);
	return fault;
}

int
director_policy_load(struct ruleset *next, struct report *report)
{
	const struct place place = { next->config.director.ca, 0, 0 };
	const char *check = getenv(CHILD_ENV_CHECK);
	const int error = child_read(SLOT_DIRECTOR_CA, NULL, CA_FILE_MAX, &next->bundle.roots);
	const struct slice text = buffer_slice(&next->bundle.roots);

	if (error != 0)
		return settings_unreadable(report, place.file, "the director's ca", error);
	if (memmem(text.data, text.length, "PRIVATE KEY", strlen("PRIVATE KEY")) != NULL ||
	    memmem(text.data, text.length, "CERTIFICATE-----", strlen("CERTIFICATE-----")) ==
	        NULL) {
		report_error(report, place,
		    "director.ca must be certificates in PEM: a copy of the director's ca.crt");
		return -EINVAL;
	}
	/* "novad -n" has no state_dir. */
	if (check == NULL || strcmp(check, CHILD_CHECK_UPGRADE) == 0)
		directives_load(next->config.state_dir);
	const char *fault = follow_trust(next);

	if (fault == NULL)
		return 0;
	if (engine.ruleset == NULL ? check == NULL
	                           : buffer_length(&engine.ruleset->bundle.keys) == 0) {
		report_warning(
		    report, place, "what the node had from its director is set aside: %s", fault);
		return 0;
	}
	report_error(report, place, "%s; to move the node to another fleet, restart it", fault);
	return -EINVAL;
}

void
director_policy_start(void)
{
	if (!director_is_configured())
		return;
	directives_load(engine.ruleset->config.state_dir);
	placed_take_trust(kept_trust());
	/* The last engine may have died between storing them and putting them in force. */
	ruleset_stale = true;
}

bool
director_policy_has(const struct session_directive *news)
{
	return news->kind == DIRECTIVE_PROFILE ||
	    (news->kind == DIRECTIVE_TRUST && strcmp(news->name, TRUST_NAME) == 0) ||
	    (news->kind == DIRECTIVE_BUNDLE && strcmp(news->name, BUNDLE_NAME) == 0);
}

static void
take_trust(struct directive *directive, struct slice body)
{
	struct director_trust trust;
	const char *fault = read_trust(engine.ruleset, body, &trust);

	director_trust_free(&trust);
	if (fault != NULL) {
		if (strcmp(fault, trust_fault) != 0)
			log_warn("the director's keys are refused: %s", fault);
		snprintf(trust_fault, sizeof(trust_fault), "%s", fault);
		return;
	}
	trust_fault[0] = '\0';
	ruleset_stale |= directive_keep(directive, body) > 0;
	placed_take_trust(body);
}

/* A trust or a bundle is only ever replaced: until then, the node serves from what it has. */
void
director_policy_take(struct directive *directive, struct slice body)
{
	answers_owed = true;
	if (directive->kind == DIRECTIVE_PROFILE) {
		const int changed = directive_keep(directive, body);

		if (changed < 0) {
			directive_keep(directive, SLICE(""));
			directive_answer(
			    directive, OUTCOME_FAILED, "the node has too many profiles");
		}
		ruleset_stale |= changed != 0;
	} else if (directive->withdrawn) {
		directive_answer(directive, OUTCOME_REMOVED, NULL);
	} else if (directive->kind == DIRECTIVE_TRUST) {
		take_trust(directive, body);
	} else {
		buffer_free(&offered);
		engine_require(buffer_append_slice(&offered, body));
	}
}

void
director_policy_end_snapshot(void)
{
	ruleset_stale |= directives_end_snapshot();
}

/* The rest of the ruleset stays as it is: news from the director is not a reload. */
static int
renew_ruleset(void)
{
	const struct ruleset *present = engine.ruleset;
	struct report report = { 0 };
	struct ruleset *next;
	int error = 0;

	engine_require(ruleset_load(engine.sealed, &next));
	follow_trust(next);
	profiles_load(next, &report);
	if (slice_equal(next->profiles, present->profiles) &&
	    slice_equal(buffer_slice(&next->bundle.keys), buffer_slice(&present->bundle.keys)) &&
	    slice_equal(
	        buffer_slice(&next->workload_roots), buffer_slice(&present->workload_roots))) {
		ruleset_free(next);
	} else {
		if ((error = engine_enforce(next, &report)) == 0)
			confine_review_pods(&report);
		file_write(STDERR_FILENO, buffer_slice(&report.lines));
	}
	report_free(&report);
	return error;
}

static int
offer_bundle(void)
{
	struct directive *directive = directives_find(DIRECTIVE_BUNDLE, BUNDLE_NAME);
	const int result = bundles_offer(buffer_slice(&offered));
	const char *refusal = trust_fault[0] != '\0' ? trust_fault : bundles_refusal();

	if (directive != NULL && result < 0)
		directive_answer(
		    directive, OUTCOME_FAILED, "the node cannot put it in force; see its log");
	else if (directive != NULL && bundles_refusal()[0] != '\0')
		directive_answer(directive, OUTCOME_FAILED, refusal);
	if (result >= 0)
		buffer_free(&offered);
	return result < 0 ? result : 0;
}

void
director_policy_apply(void)
{
	directives_save();
	if ((!ruleset_stale && buffer_length(&offered) == 0) || !engine_reached(retry))
		return;
	if (ruleset_stale)
		ruleset_stale = renew_ruleset() != 0;
	/* A revocation does not wait for that. */
	const bool failed = (buffer_length(&offered) > 0 && offer_bundle() != 0) || ruleset_stale;

	retry = failed ? clock_ms() + TRY_AGAIN_MS : 0;
	engine_reached(retry);
	serial = publish_latest();
}

/* The catalog has an entry for each profile that has a body, in the same order. */
static void
answer_for_profiles(void)
{
	const struct catalog *catalog = confine_catalog();
	struct directive *each = NULL;

	for (size_t i = 0; (each = directives_next(DIRECTIVE_PROFILE, each)) != NULL;) {
		if (each->withdrawn) {
			directive_answer(each, OUTCOME_REMOVED, NULL);
		} else if (buffer_length(&each->body) > 0 && i < catalog->count) {
			const char *fault = catalog->entries[i++].fault;

			directive_answer(
			    each, fault[0] == '\0' ? OUTCOME_APPLIED : OUTCOME_FAILED, fault);
		}
	}
}

/* Evaluations may come several times a second, and their times alone are seldom worth a report. */
static void
report_conditions(struct directive *bundle, bool at_once)
{
	static uint64_t due, times_due;
	static json_t *last;

	if (!at_once && (engine.ruleset->runtime == NULL || !engine_reached(due)))
		return;
	due = clock_ms() + CONDITIONS_MS;
	json_t *conditions = conditions_report(false);

	if (at_once || !json_equal(conditions, last) || engine_reached(times_due)) {
		times_due = clock_ms() + TIMES_MS;
		directive_report(bundle, conditions_report(true));
	}
	json_decref(last);
	last = conditions;
}

void
director_policy_answer(void)
{
	struct directive *bundle = directives_find(DIRECTIVE_BUNDLE, BUNDLE_NAME);
	const bool has_bundle = bundle != NULL && !bundle->withdrawn;
	const bool settled = answers_owed && !ruleset_stale && buffer_length(&offered) == 0 &&
	    publish_laggard(serial, PEERS_RESPONSIVE) == NULL && plans_laggard() == NULL;

	if (has_bundle)
		report_conditions(bundle, settled);
	if (!settled)
		return;
	answers_owed = false;
	answer_for_profiles();
	if (has_bundle && bundles_refusal()[0] == '\0')
		directive_answer(bundle, OUTCOME_APPLIED, NULL);
}

const char *
director_policy_verify(const char *start, struct slice statement, struct buffer *body)
{
	struct director_trust trust = { 0 };
	const char *fault = kept_trust().length > 0
	    ? read_trust(engine.ruleset, kept_trust(), &trust)
	    : "the node does not have the director's keys";

	if (fault == NULL)
		fault = director_trust_verify(&trust, start, statement, body);
	director_trust_free(&trust);
	return fault;
}

const char *
director_policy_fault(void)
{
	return trust_fault[0] != '\0' ? trust_fault : NULL;
}
