#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/samples.h"
#include "proxy/child/view.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/blame.h"
#include "proxy/observer/filters.h"
#include "proxy/observer/roster.h"
#include "proxy/observer/sink.h"
#include "proxy/observer/tally.h"

#define FORMER_MS 10000
#define FORMERS_MAX 4 /* one reload publishes again as each http.get is answered */
#define WAIT_MS 2000
#define WAITING_MAX 4096 /* past it, the oldest is settled early */

struct sighting {
	struct record record;
	enum event_source source;
	uint32_t worker;
	uint64_t time_ms; /* since the epoch */
};

struct waiter {
	TAILQ_ENTRY(waiter) entry;
	uint64_t deadline;
	struct sighting sighting;
	char texts[];
};

static TAILQ_HEAD(, waiter) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static size_t waiting_count;
static struct former {
	struct ruleset *ruleset; /* or NULL */
	struct event *timer;
} formers[FORMERS_MAX];
static size_t newest_former;
static struct event *wait_timer;
static char host[HOST_SIZE];

static void
drop(const struct sighting *sighting, enum drop reason)
{
	tally_drops(sighting->source, reason, sighting->record.observation.count);
}

/* It is of no policy yet. */
static struct finding *
make_finding(
    const struct runtime_event *event, const struct record *record, const struct endpoint *pod)
{
	struct finding_draft draft = { .secret = slice_of(pod->token) };
	struct record_texts texts;

	record_draft(record, &texts, &draft);
	draft.facts.first_ms = draft.facts.last_ms = event->time_ms;
	draft.texts[FINDING_NODE] = slice_of(event->node);
	draft.texts[FINDING_TENANT] = slice_of(pod->tenant);
	draft.texts[FINDING_WORKLOAD] = slice_of(pod->workload);
	draft.texts[FINDING_POD] = slice_of(event->pod);
	draft.texts[FINDING_UID] = slice_of(event->uid);
	struct finding *finding = finding_make(&draft);

	if (finding == NULL)
		log_fatal("out of memory");
	return finding;
}

static void
offer(const struct finding *act, const struct endpoint *pod, const char *policy, bool enforced)
{
	const struct finding_facts *facts = finding_facts(act);

	sinks_offer(finding_for_policy(act, slice_of(policy), enforced));
	samples_add(METRIC_FINDINGS, pod->tenant, pod->workload,
	    runtime_behavior_name(facts->behavior), policy, facts->count);
}

/* The act is redacted once, however many policies object to it. */
static void
report(const struct sighting *sighting, const struct endpoint *pod, const struct ruleset *ruleset,
    bool unexplained)
{
	const struct record *record = &sighting->record;
	char uid[16];
	const struct runtime_event event = { .observation = &record->observation,
		.target = record->target,
		.detail = record->detail,
		.time_ms = sighting->time_ms,
		.workload = policy_find_workload(ruleset->policy, pod->tenant, pod->workload),
		.pod = pod->pod,
		.uid = uid,
		.node = ruleset->config.node[0] != '\0' ? ruleset->config.node : host };
	struct finding *act = NULL;
	struct blame blame;

	snprintf(uid, sizeof(uid), "%u", pod->id);
	if (unexplained)
		offer(act = make_finding(&event, record, pod), pod, "", true);
	blame_start(&blame, roster_rules(ruleset, pod), record);
	for (const struct runtime_policy *policy; (policy = blame_next(&blame)) != NULL;) {
		if (policy->filter_count > 0 && !filters_pass(policy, &event))
			continue;
		if (act == NULL)
			act = make_finding(&event, record, pod);
		offer(act, pod, policy->name, policy->enforce);
	}
	finding_free(act);
}

/* The one in force has the age 0. NULL if it is forgotten. */
static const struct ruleset *
ruleset_of_age(size_t age)
{
	return age == 0 ? view.ruleset
	                : formers[(newest_former + FORMERS_MAX + 1 - age) % FORMERS_MAX].ruleset;
}

static const struct ruleset *
find_explanation(const struct endpoint *pod, const struct record *record)
{
	for (size_t age = 0; age <= FORMERS_MAX; age++) {
		if (blame_explains(roster_rules(ruleset_of_age(age), pod), record))
			return ruleset_of_age(age);
	}
	return NULL;
}

static bool
has_behavior(const struct endpoint *pod, enum behavior behavior)
{
	for (size_t age = 0; age <= FORMERS_MAX; age++) {
		const struct runtime_rules *rules = roster_rules(ruleset_of_age(age), pod);

		if (rules != NULL && (rules->plan.behaviors & 1U << behavior) != 0)
			return true;
	}
	return false;
}

/* No policy that we know explains it. A denial is a finding even so. */
static void
report_unexplained(const struct sighting *sighting, const struct endpoint *pod)
{
	const struct observation *seen = &sighting->record.observation;

	if (sighting->source == SOURCE_GUESTS && !has_behavior(pod, seen->behavior)) {
		drop(sighting, DROP_FORBIDDEN);
	} else if ((seen->flags & OBSERVATION_DENIED) == 0) {
		drop(sighting, DROP_UNATTRIBUTED);
	} else {
		drop(sighting, DROP_UNEXPLAINED);
		report(sighting, pod, view.ruleset, true);
	}
}

static bool
may_speak(const struct sighting *sighting, const struct endpoint *pod)
{
	return sighting->source != SOURCE_SUPERVISOR ||
	    (!endpoint_is_cgroup(pod) && view_worker_serves(sighting->worker, pod) &&
	        (BEHAVIORS_WIRE & 1U << sighting->record.observation.behavior) != 0);
}

/* Returns false if a table or a ruleset that is still on its way might explain it. */
static bool
settle(const struct sighting *sighting, bool final)
{
	const struct record *record = &sighting->record;
	const struct endpoint *pod = roster_find(record->observation.pod);
	const struct ruleset *ruleset;

	if (pod == NULL && !final && !view_has_lost(record->observation.pod))
		return false;
	if (pod == NULL)
		drop(sighting, DROP_UNATTRIBUTED);
	else if (!may_speak(sighting, pod))
		drop(sighting, DROP_FORBIDDEN);
	else if ((ruleset = find_explanation(pod, record)) != NULL)
		report(sighting, pod, ruleset, false);
	else if (final)
		report_unexplained(sighting, pod);
	else
		return false;
	return true;
}

static void
retry(struct waiter *waiter, bool final)
{
	if (!settle(&waiter->sighting, final))
		return;
	TAILQ_REMOVE(&waiting, waiter, entry);
	waiting_count--;
	free(waiter);
}

void
attribute_review(bool final)
{
	const uint64_t now = clock_ms();

	for (struct waiter *waiter = TAILQ_FIRST(&waiting), *next; waiter != NULL; waiter = next) {
		next = TAILQ_NEXT(waiter, entry);
		retry(waiter, final || now >= waiter->deadline);
	}
}

static void
on_waited(evutil_socket_t fd, short events, void *argument)
{
	attribute_review(false);
	if (waiting_count > 0)
		child_timer_set(wait_timer, WAIT_MS / 2);
}

/* Returns the room that is left. */
static char *
move_text(struct slice *text, char *room)
{
	if (text->length > 0)
		memcpy(room, text->data, text->length);
	text->data = room;
	return room + text->length;
}

static void
hold(const struct sighting *sighting)
{
	const struct record *given = &sighting->record;
	struct waiter *waiter = malloc(
	    sizeof(*waiter) + given->target.length + given->detail.length + given->aliases.length);

	if (waiter == NULL)
		log_fatal("out of memory");
	if (waiting_count == WAITING_MAX)
		retry(TAILQ_FIRST(&waiting), true);
	waiter->deadline = clock_ms() + WAIT_MS;
	waiter->sighting = *sighting;
	struct record *kept = &waiter->sighting.record;

	move_text(
	    &kept->aliases, move_text(&kept->detail, move_text(&kept->target, waiter->texts)));
	TAILQ_INSERT_TAIL(&waiting, waiter, entry);
	if (waiting_count++ == 0)
		child_timer_set(wait_timer, WAIT_MS);
}

void
attribute_record(enum event_source source, uint32_t worker, const struct record *record)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	const struct sighting sighting = { *record, source, worker,
		(uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 };

	tally_events(source, record->observation.count);
	if (!settle(&sighting, false))
		hold(&sighting);
}

static void
forget_former(evutil_socket_t fd, short events, void *argument)
{
	struct former *former = argument;

	filters_forget();
	ruleset_free(former->ruleset);
	former->ruleset = NULL;
}

void
attribute_keep_former(struct ruleset *ruleset)
{
	newest_former = (newest_former + 1) % FORMERS_MAX;
	struct former *former = &formers[newest_former];

	forget_former(-1, 0, former);
	former->ruleset = ruleset;
	child_timer_set(former->timer, FORMER_MS);
}

void
attribute_init(void)
{
	gethostname(host, sizeof(host) - 1);
	for (struct former *former = formers; former < formers + FORMERS_MAX; former++)
		former->timer = child_timer(forget_former, former);
	wait_timer = child_timer(on_waited, NULL);
}
