/* One status for a RuntimePolicy, from its nodes' conditions. */
#include "conf/director/model/document.h"
#include "conf/director/publish/fold.h"
#include "regress/unit/unit.h"

#define SAYS(type, status, reason) \
	"{\"type\":\"" type "\",\"status\":\"" status "\",\"reason\":\"" reason \
	"\",\"message\":\"m\"}"
#define REPORT(pods, conditions) "{\"pods\":" #pods ",\"conditions\":[" conditions "]}"
#define AND(type, status, reason) "," SAYS(type, status, reason)
#define MATCHED SAYS("PodsMatched", "True", "x")
#define HEARS AND("EventSourcesAvailable", "True", "x")
#define GOOD(kind) REPORT(2, MATCHED HEARS AND(kind, "True", kind))
#define ENFORCES GOOD("EnforcementAvailable")
#define IDLE \
	REPORT(0, \
	    SAYS("PodsMatched", "False", "NoMatchingPods") AND("Applied", "False", \
	        "NoMatchingPods") AND("EnforcementAvailable", "Unknown", "NoMatchingPods") \
	        AND("EventSourcesAvailable", "Unknown", "NoMatchingPods"))
#define CANNOT \
	REPORT(1, MATCHED HEARS AND("EnforcementAvailable", "False", "EnforcementUnavailable"))
#define DEAF(kind) \
	REPORT(1, \
	    MATCHED AND(kind, "True", kind) \
	        AND("EventSourcesAvailable", "False", "EventSourcesUnavailable"))
#define BROKEN \
	REPORT(1, \
	    MATCHED HEARS AND("EnforcementAvailable", "True", "x") \
	        AND("Applied", "False", "EvaluationFailed"))
#define SILENT ""

static const char *const names[] = { "a", "b", "c", "d", "e" };

static const struct outcome {
	bool enforce;
	const char *reports[COUNT(names)];
	const char *status, *reason, *message;
} outcomes[] = {
	{ true, { NULL }, "False", "NoMatchingPods", "no node has a pod that it selects" },
	{ true, { IDLE, IDLE }, "False", "NoMatchingPods", "no node has a pod that it selects" },
	{ true, { IDLE, ENFORCES, IDLE }, "True", "Enforcing", "" },
	{ true, { ENFORCES, CANNOT, SILENT }, "False", "EnforcementUnavailable", "node b: m" },
	{ true, { ENFORCES, SILENT }, "Unknown", "Pending", "node b: it has not reported" },
	{ true, { ENFORCES, "{\"conditions\":7,\"pods\":-1}" }, "Unknown", "Pending",
	    "node b: it has not reported" },
	{ true, { CANNOT, CANNOT, CANNOT, CANNOT, CANNOT }, "False", "EnforcementUnavailable",
	    "node a: m; node b: m; node c: m; and 2 more" },
	{ true, { ENFORCES, BROKEN }, "False", "EvaluationFailed", "node b: m" },
	{ true, { DEAF("EnforcementAvailable") }, "True", "Enforcing", "" },
	{ false, { GOOD("ObservationAvailable") }, "True", "Monitoring", "" },
	{ false, { GOOD("ObservationAvailable"), DEAF("ObservationAvailable") }, "False",
	    "EventSourcesUnavailable", "node b: m" },
};

static json_t *
fold(const struct outcome *outcome, const json_t *earlier, int64_t now)
{
	struct shard shards[COUNT(names)];
	size_t count = 0;

	for (; count < COUNT(names) && outcome->reports[count] != NULL; count++)
		shards[count] =
		    (struct shard){ names[count], json_loads(outcome->reports[count], 0, NULL) };
	json_t *status =
	    fold_status(&(struct folding){ shards, count, outcome->enforce, earlier, now });

	while (count > 0)
		json_decref((json_t *)shards[--count].report);
	return status;
}

static const json_t *
applied(const json_t *status)
{
	return json_array_get(json_object_get(status, "conditions"), 0);
}

START_TEST(availability_must_hold_everywhere_and_pods_match_anywhere)
{
	json_t *status = fold(&outcomes[_i], NULL, 0);

	ck_assert_str_eq(document_text(applied(status), "type"), "Applied");
	ck_assert_str_eq(document_text(applied(status), "status"), outcomes[_i].status);
	ck_assert_str_eq(document_text(applied(status), "reason"), outcomes[_i].reason);
	ck_assert_str_eq(document_text(applied(status), "message"), outcomes[_i].message);
	json_decref(status);
}
END_TEST

START_TEST(a_transition_keeps_its_time_until_the_next)
{
	json_t *first = fold(&outcomes[2], NULL, 1000);
	json_t *same = fold(&outcomes[2], first, 2000), *other = fold(&outcomes[3], same, 3000);

	ck_assert(json_equal(first, same));
	ck_assert_ptr_nonnull(
	    strstr(document_text(applied(other), "lastTransitionTime"), "00:00:03"));
	ck_assert_int_eq(json_integer_value(json_object_get(other, "pods")), 3);
	json_decref(first);
	json_decref(same);
	json_decref(other);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(
	    tests, availability_must_hold_everywhere_and_pods_match_anywhere, 0, COUNT(outcomes));
	tcase_add_test(tests, a_transition_keeps_its_time_until_the_next);
}
