/* Any data.json that is taken can be decided from, sent to a worker, and written again. */
#include "conf/bundle/data.h"
#include "regress/fuzz/fuzz.h"

static void
decide(const struct policy *policy, const struct policy_workload *caller,
    const struct policy_workload *callee)
{
	const struct policy_request request = { SLICE("GET"), SLICE("/a/../b;c") };
	const struct policy_certificate certificate = {
		.authorities = UINT64_MAX, .dns = { SLICE("a.test") }, .dns_count = 1
	};
	const struct policy_token token = { .key_sets = UINT64_MAX };
	struct egress_query out = { caller, "a.test", .port = 80, .request = &request };
	struct ingress_query in = { callee, callee->port_count > 0 ? callee->ports : NULL, caller,
		&certificate, caller->ip, &request, &token };
	struct decision decision;

	policy_decide_egress(policy, &out, &decision);
	REQUIRE(!caller->remote || decision.verdict == VERDICT_DENY);
	out.host = callee->host;
	policy_decide_egress(policy, &out, &decision);
	for (size_t i = 0; i < decision.grant_count; i++)
		REQUIRE(strcmp(decision.grants[i]->tenant, caller->tenant) == 0);
	policy_decide_ingress(policy, &in, &decision);
	in.peer = NULL;
	policy_decide_ingress(policy, &in, &decision);
	REQUIRE(!callee->remote || decision.verdict == VERDICT_DENY);
}

static void
pass_on(const struct policy *policy)
{
	const struct data_selection selection = { .trust_domain = "d" };
	struct report report = { 0 };
	struct message message;
	struct policy *again;
	json_t *data;

	message_start(&message, 1);
	policy_put(&message, policy);
	REQUIRE(message_finish(&message) == 0 && message_open(&message) == 0);
	REQUIRE(policy_get(&message, &again) == 0);
	message_free(&message);
	policy_free(again);
	REQUIRE(data_write(policy, &selection, &data, &report) == 0);
	REQUIRE(data_read(data, &again, &report) == 0);
	policy_free(again);
	json_decref(data);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *tree = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
	const struct policy_workload *caller, *callee;
	struct report report = { 0 };
	struct policy *policy;

	REQUIRE((data_read(tree, &policy, &report) == 0) == (report.errors == 0));
	json_decref(tree);
	report_free(&report);
	if (policy == NULL)
		return 0;
	for (size_t i = 0; i < 64 && (caller = policy_workload(policy, i / 8)) != NULL; i++) {
		if ((callee = policy_workload(policy, i % 8)) != NULL)
			decide(policy, caller, callee);
	}
	pass_on(policy);
	policy_free(policy);
	return 0;
}
