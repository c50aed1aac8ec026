/* What the API does in cases that a real server is slow to bring about, or never lets happen. */
#include "conf/director/api/api.h"
#include "conf/director/child/child.h"
#include "conf/director/model/caller.h"
#include "conf/director/store/object.h"
#include "regress/unit/unit.h"

#define WATCH "subscription { podChanged(projectId: \"acme/prod\") { type name pod { name } } }"

static struct store *store;

static void
put(const char *kind, const char *namespace, const char *prefix, int count)
{
	struct store_object object;
	char name[NAME_SIZE];
	int error = store_begin(store);

	for (int i = 0; error == 0 && i < count; i++) {
		snprintf(name, sizeof(name), "%s%.0d", prefix, i);
		store_object_init(&object, kind, namespace, name);
		error = store_put(store, &object);
		store_object_free(&object);
	}
	ck_assert_int_eq(store_end(store, error), 0);
}

static void
start(void)
{
	ck_assert_int_eq(store_open(":memory:", 1000, &store, &(struct buffer){ 0 }), 0);
	ck_assert_int_eq(store_migrate(store), 0);
	put("Organization", "", "acme", 1);
	put("Project", "acme", "prod", 1);
	director.config.timeouts_query = 60000;
	api_start();
}

static void
stop(void)
{
	api_stop();
	store_close(store);
}

/* Takes the body. */
static struct api_response
run(const struct caller *caller, enum api_transport transport, json_t *body,
    enum api_outcome wanted)
{
	const struct api_request request = { store, caller, transport, body };
	struct api_response response;

	ck_assert_int_eq(api_run(&request, &response), wanted);
	json_decref(body);
	return response;
}

/* Takes the response. */
static void
assert_code(json_t *response, const char *wanted)
{
	const char *code = "";

	json_unpack(response, "{s[{s{ss}}]}", "errors", "extensions", "code", &code);
	ck_assert_str_eq(code, wanted);
	json_decref(response);
}

static json_t *
ask(const char *query)
{
	return json_pack("{ss}", "query", query);
}

START_TEST(no_caller_means_no_entry)
{
	assert_code(
	    run(NULL, API_POST, ask("{ __typename }"), API_INVALID).body, "UNAUTHENTICATED");
}

static const char *const misshapen[] = { "[]", "{}", "{\"query\": 1}",
	"{\"query\": \"{ __typename }\", \"variables\": []}",
	"{\"query\": \"{ __typename }\", \"operationName\": 1}" };

START_TEST(a_misshapen_request_is_refused)
{
	assert_code(
	    run(&caller_system, API_POST, json_loads(misshapen[_i], 0, NULL), API_INVALID).body,
	    "INVALID");
}

START_TEST(each_operation_needs_its_transport)
{
	json_t *mutation = ask("mutation { deleteOrganization(name: \"acme\") { id } }");

	assert_code(run(&caller_system, API_GET, mutation, API_WRONG_TRANSPORT).body, "INVALID");
	assert_code(run(&caller_system, API_POST, ask(WATCH), API_WRONG_TRANSPORT).body, "INVALID");
}

START_TEST(reads_that_are_cheap_by_count_still_end_in_time)
{
	struct buffer query = { 0 };

	put("Workload", "acme/prod", "w", 500);
	director.config.timeouts_query = 1;
	buffer_printf(&query, "{");
	for (int i = 0; i < 1000; i++)
		buffer_printf(&query, "p%d: project(id: \"acme/prod\") { id } ", i);
	buffer_printf(&query, "}");
	assert_code(
	    run(&caller_system, API_POST, ask(buffer_slice(&query).data), API_ANSWERED).body,
	    "UNAVAILABLE");
	buffer_free(&query);
}

static struct api_subscription *
subscribe(void)
{
	return run(&caller_system, API_SOCKET, ask(WATCH), API_SUBSCRIBED).subscription;
}

static void
assert_ends(struct api_subscription *subscription, const struct caller *caller, const char *code)
{
	json_t *responses = json_array();

	ck_assert(!api_poll(subscription, store, caller, responses));
	assert_code(json_incref(json_array_get(responses, json_array_size(responses) - 1)), code);
	json_decref(responses);
	api_unsubscribe(subscription);
}

START_TEST(the_changes_of_others_give_no_event_and_cost_nothing)
{
	struct api_subscription *subscription = subscribe();
	json_t *responses = json_array();

	put("Pod", "acme/other", "theirs", 3);
	ck_assert(api_poll(subscription, store, &caller_system, responses));
	ck_assert_uint_eq(json_array_size(responses) + api_poll_cost(subscription), 0);
	put("Pod", "acme/prod", "ours", 2);
	ck_assert(api_poll(subscription, store, &caller_system, responses));
	ck_assert_uint_eq(json_array_size(responses), 2);
	ck_assert_uint_gt(api_poll_cost(subscription), 0);
	json_decref(responses);
	assert_ends(subscription, NULL, "NOT_FOUND");
}

START_TEST(a_subscription_ends_with_its_project)
{
	struct api_subscription *subscription = subscribe();

	ck_assert_int_eq(store_delete(store, "Project", "acme", "prod"), 0);
	assert_ends(subscription, &caller_system, "NOT_FOUND");
}

START_TEST(a_subscriber_is_told_of_more_events_than_one_poll_may_cost)
{
	struct api_subscription *subscription = subscribe();

	put("Pod", "acme/prod", "p", 5000);
	assert_ends(subscription, &caller_system, "UNAVAILABLE");
}

START_TEST(a_subscriber_is_told_when_the_log_has_passed_it_by)
{
	struct api_subscription *subscription = subscribe();

	put("Pod", "acme/other", "p", STORE_CHANGES_KEPT + 2000);
	put("Pod", "acme/other", "last", 1);
	assert_ends(subscription, &caller_system, "UNAVAILABLE");
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, stop);
	tcase_add_test(tests, no_caller_means_no_entry);
	tcase_add_loop_test(tests, a_misshapen_request_is_refused, 0, COUNT(misshapen));
	tcase_add_test(tests, each_operation_needs_its_transport);
	tcase_add_test(tests, reads_that_are_cheap_by_count_still_end_in_time);
	tcase_add_test(tests, the_changes_of_others_give_no_event_and_cost_nothing);
	tcase_add_test(tests, a_subscription_ends_with_its_project);
	tcase_add_test(tests, a_subscriber_is_told_of_more_events_than_one_poll_may_cost);
	tcase_add_test(tests, a_subscriber_is_told_when_the_log_has_passed_it_by);
}
