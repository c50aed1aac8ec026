/* The same bytes as a policy file, as a reply to http.get, and as one value of each behavior. */
#include "conf/policy/read.h"
#include "conf/runtime/evaluate.h"
#include "conf/runtime/filter.h"
#include "conf/runtime/loosen.h"
#include "conf/runtime/value.h"
#include "regress/fuzz/fuzz.h"

static void
check_value(enum behavior behavior, struct slice input)
{
	char rooms[2][RUNTIME_VALUE_SIZE], text[RUNTIME_VALUE_SIZE];
	struct runtime_value value, again;

	if (runtime_value_parse(behavior, input, &value, rooms[0]) != NULL)
		return;
	runtime_value_format(&value, text);
	REQUIRE(runtime_value_parse(behavior, slice_of(text), &again, rooms[1]) == NULL);
	REQUIRE(
	    runtime_list_covers(&(struct runtime_list){ .values = &value, .count = 1 }, &again));
}

static int
read_nothing(void *context, const char *path, struct buffer *contents)
{
	return -ENOENT;
}

static enum runtime_fetched
echo(void *input, size_t index, const char *url, struct runtime_response *response)
{
	*response = (struct runtime_response){ .status = 200, .body = *(struct slice *)input };
	return RUNTIME_FETCHED;
}

static void
check_filters(const struct runtime_policy *policy, struct slice input)
{
	struct runtime_filters *filters;
	struct report report = { 0 };
	const char *failed;

	REQUIRE(runtime_filters_compile(policy, &filters, &report) == 0);
	for (uint8_t behavior = 0; behavior < BEHAVIORS; behavior++) {
		const struct observation observation = { .behavior = behavior };
		const struct runtime_event event = { &observation, .target = input,
			.detail = input };

		REQUIRE(runtime_filters_pass(filters, &event, &failed) || failed == NULL);
	}
	runtime_filters_free(filters);
}

static void
never_told(void *context, const struct runtime_loosening *loosening)
{
	REQUIRE(!"a policy is no looser than itself");
}

/* Whatever was accepted, those who enforce it can read. */
static void
check_passage(const struct policy *policy, const struct runtime_set *made, struct slice input)
{
	struct runtime_set *set;
	struct message message;
	struct policy *copy;

	message_start(&message, 1);
	policy_put(&message, policy);
	runtime_set_put(&message, made);
	REQUIRE(message_finish(&message) == 0 && message_open(&message) == 0);
	REQUIRE(policy_get(&message, &copy) == 0 && runtime_set_get(&message, copy, &set) == 0);
	REQUIRE(message_end(&message) == 0);
	runtime_rules_for(set, policy_workload(copy, 0));
	check_filters(runtime_set_policy(set, 0), input);
	REQUIRE(runtime_find_loosenings(policy, copy, never_told, NULL) == 0);
	runtime_set_free(set);
	policy_free(copy);
	message_free(&message);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice input = { (const char *)data, size };
	const struct policy_source source = { .files = &(struct policy_file){ "p", input },
		.count = 1,
		.read_file = read_nothing,
		.review = runtime_review };
	struct runtime_program *program = NULL;
	struct report report = { 0 };
	struct policy *policy;

	for (enum behavior behavior = 0; behavior < BEHAVIORS; behavior++)
		check_value(behavior, input);
	if (policy_read(&source, &policy, &report) == 0)
		runtime_compile(policy, NULL, &program, &report);
	runtime_evaluate_all(program, &(struct runtime_fetcher){ echo, &input });
	struct runtime_set *set = runtime_program_set(program);

	if (set != NULL)
		check_passage(policy, set, input);
	runtime_set_free(set);
	runtime_program_free(program);
	policy_free(policy);
	report_free(&report);
	return 0;
}
