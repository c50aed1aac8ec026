/* Whose act, and by which policy. The observer's sinks and tallies are stand-ins. */
#include <stdlib.h>

#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/roster.h"
#include "proxy/observer/sink.h"
#include "proxy/observer/tally.h"
#include "regress/unit/runtimes.h"

#define DENY(name, host) WORKLOADS ENFORCE(name, "{ network: { deny: { values: [" host "] } } }")
#define OWN_WORKER 3

enum {
	SHARED = 1,
	DEDICATED,
	CGROUP
};

static struct endpoint pods[] = {
	{ .id = SHARED, .address.bytes[15] = 1, .worker = WORKERS_SHARED },
	{ .id = DEDICATED, .address.bytes[15] = 2, .worker = OWN_WORKER },
	{ .id = CGROUP, .worker = WORKERS_SHARED },
};
static uint64_t drops[DROPS];
static char blamed[256]; /* each finding's policy, and a comma */

void
tally_events(enum event_source source, uint64_t count)
{
}

void
tally_drops(enum event_source source, enum drop drop, uint64_t count)
{
	drops[drop] += count;
}

void
sinks_offer(struct finding *finding)
{
	const size_t length = strlen(blamed);

	snprintf(
	    blamed + length, sizeof(blamed) - length, "%s,", finding_text(finding, FINDING_POLICY));
	finding_free(finding);
}

static void
reload(const char *text)
{
	const struct loaded loaded = load(text);
	struct ruleset *before = view.ruleset;

	runtime_program_free(loaded.program);
	ck_assert_ptr_nonnull(view.ruleset = malloc(sizeof(*view.ruleset)));
	*view.ruleset =
	    (struct ruleset){ .config.workers = 2, .policy = loaded.policy, .runtime = loaded.set };
	attribute_review(false);
	attribute_keep_former(before);
}

static void
start(void)
{
	child.base = event_base_new();
	attribute_init();
	for (struct endpoint *pod = pods; pod < pods + COUNT(pods); pod++) {
		strcpy(pod->tenant, "t");
		strcpy(pod->workload, "x");
		hash_put(&view.table.by_id, &pod->id, sizeof(pod->id), pod);
	}
	view.table.endpoints = pods;
	view.table.count = COUNT(pods);
	roster_follow();
	reload(DENY("first", "a.example"));
}

static void
tell(uint32_t worker, uint32_t pod, enum behavior behavior, const char *target)
{
	const struct record record = { .observation = { .pod = pod,
		                           .count = 1,
		                           .target_length = strlen(target),
		                           .behavior = behavior,
		                           .flags = OBSERVATION_DENIED },
		.target = slice_of(target) };

	attribute_record(SOURCE_SUPERVISOR, worker, &record);
}

START_TEST(a_worker_speaks_only_of_the_traffic_of_its_own_pods)
{
	start();
	tell(1, DEDICATED, BEHAVIOR_NETWORK, "a.example");
	tell(OWN_WORKER, SHARED, BEHAVIOR_NETWORK, "a.example");
	tell(OWN_WORKER + 1, DEDICATED, BEHAVIOR_NETWORK, "a.example");
	tell(1, CGROUP, BEHAVIOR_NETWORK, "a.example");
	tell(1, SHARED, BEHAVIOR_OPEN, "/etc/shadow");
	ck_assert_str_eq(blamed, "");
	ck_assert_uint_eq(drops[DROP_FORBIDDEN], 5);
	tell(2, SHARED, BEHAVIOR_NETWORK, "a.example");
	tell(OWN_WORKER, DEDICATED, BEHAVIOR_NETWORK, "a.example");
	ck_assert_str_eq(blamed, "first,first,");
}
END_TEST

START_TEST(a_late_event_belongs_to_the_newest_replaced_policy_that_explains_it)
{
	start();
	reload(DENY("second", "b.example"));
	reload(DENY("third", "b.example"));
	reload(DENY("fourth", "c.example"));
	tell(1, SHARED, BEHAVIOR_NETWORK, "b.example");
	tell(1, SHARED, BEHAVIOR_NETWORK, "a.example");
	attribute_review(true);
	ck_assert_str_eq(blamed, "third,first,");
	reload(DENY("fifth", "c.example"));
	reload(DENY("sixth", "c.example"));
	tell(1, SHARED, BEHAVIOR_NETWORK, "a.example");
	attribute_review(true);
	ck_assert_str_eq(blamed, "third,first,,");
	ck_assert_uint_eq(drops[DROP_UNEXPLAINED], 1);
}
END_TEST

START_TEST(an_early_event_waits_for_its_policy)
{
	start();
	tell(1, SHARED, BEHAVIOR_NETWORK, "b.example");
	ck_assert_str_eq(blamed, "");
	reload(DENY("second", "b.example"));
	ck_assert_str_eq(blamed, "second,");
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_worker_speaks_only_of_the_traffic_of_its_own_pods);
	tcase_add_test(tests, a_late_event_belongs_to_the_newest_replaced_policy_that_explains_it);
	tcase_add_test(tests, an_early_event_waits_for_its_policy);
}
