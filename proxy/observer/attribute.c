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
static struct ruleset *former;
static struct event *former_timer, *wait_timer;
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

static bool
has_behavior(const struct ruleset *ruleset, const struct endpoint *pod, enum behavior behavior)
{
	const struct runtime_rules *rules = roster_rules(ruleset, pod);

	return rules != NULL && (rules->plan.behaviors & 1U << behavior) != 0;
}

/* No policy that we know explains it. A denial is a finding even so. */
static void
report_unexplained(const struct sighting *sighting, const struct endpoint *pod)
{
	const struct observation *seen = &sighting->record.observation;

	if (sighting->source == SOURCE_GUESTS && !has_behavior(view.ruleset, pod, seen->behavior) &&
	    !has_behavior(former, pod, seen->behavior)) {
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

	if (pod == NULL && !final && !view_has_lost(record->observation.pod))
		return false;
	if (pod == NULL)
		drop(sighting, DROP_UNATTRIBUTED);
	else if (!may_speak(sighting, pod))
		drop(sighting, DROP_FORBIDDEN);
	else if (blame_explains(roster_rules(view.ruleset, pod), record))
		report(sighting, pod, view.ruleset, false);
	else if (blame_explains(roster_rules(former, pod), record))
		report(sighting, pod, former, false);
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
	filters_forget();
	ruleset_free(former);
	former = NULL;
}

void
attribute_keep_former(struct ruleset *ruleset)
{
	forget_former(-1, 0, NULL);
	former = ruleset;
	child_timer_set(former_timer, FORMER_MS);
}

void
attribute_init(void)
{
	gethostname(host, sizeof(host) - 1);
	former_timer = child_timer(forget_former, NULL);
	wait_timer = child_timer(on_waited, NULL);
}
