#include "regress/fuzz/decisions.h"
#include "conf/bundle/data.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

#define WORKLOADS_MAX 3
#define PORTS_MAX 3

#define TEXT(text) \
	{ \
		text, sizeof(text) - 1 \
	}

static const struct policy_request requests[] = {
	{ TEXT("GET"), TEXT("/a/b") },
	{ TEXT("POST"), TEXT("/a/..%2Fb;c") },
};
static const struct policy_claim claims[] = {
	{ TEXT("iss"), TEXT("https://i.test") },
	{ TEXT("aud"), TEXT("a") },
	{ TEXT("scope"), TEXT("read") },
};
static const struct policy_token token = { UINT64_MAX, claims, COUNT(claims) };
static const struct policy_certificate certificate = { .authorities = UINT64_MAX,
	.uri = { TEXT("spiffe://d/a") },
	.dns = { TEXT("a.test") },
	.cn = { TEXT("a") },
	.uri_count = 1,
	.dns_count = 1,
	.cn_count = 1 };
static const struct address inside = { { [10] = 0xff, 0xff, 10, 0, 0, 1 } };

/* The last stands for the connection. */
static const struct policy_request *
request_at(size_t index)
{
	return index < COUNT(requests) ? &requests[index] : NULL;
}

static const struct policy_workload *
twin(const struct policy *copy, const struct policy_workload *workload)
{
	return workload != NULL ? policy_find_workload(copy, workload->tenant, workload->name)
	                        : NULL;
}

static void
require_alike(const struct decision *one, const struct decision *other)
{
	REQUIRE(one->verdict == other->verdict && strcmp(one->rule, other->rule) == 0);
	REQUIRE(one->reason[0] != '\0');
}

static void
call_out(const struct policy *policy, const struct policy *copy, struct egress_query query)
{
	for (size_t i = 0; i <= COUNT(requests); i++) {
		struct decision one, other;
		struct buffer hint = { 0 };

		query.request = query.transport == TRANSPORT_TCP ? request_at(i) : NULL;
		struct egress_query again = query;

		again.source = twin(copy, query.source);
		policy_decide_egress(policy, &query, &one);
		policy_decide_egress(copy, &again, &other);
		require_alike(&one, &other);
		REQUIRE(one.tls == other.tls && one.inspect == other.inspect &&
		    one.grant_count == other.grant_count);
		REQUIRE(!query.source->remote || one.verdict == VERDICT_DENY);
		for (size_t j = 0; j < one.grant_count; j++)
			REQUIRE(strcmp(one.grants[j]->tenant, query.source->tenant) == 0);
		if (one.verdict == VERDICT_DENY && i == 0)
			policy_hint(policy, &query, &one, &hint);
		buffer_free(&hint);
		policy_guard(policy, &query, &inside, &one);
		policy_guard(copy, &again, &inside, &other);
		require_alike(&one, &other);
	}
}

static void
call_in(const struct policy *policy, const struct policy *copy, struct ingress_query query)
{
	for (size_t i = 0; i <= COUNT(requests); i++) {
		struct decision one, other;

		query.request = request_at(i);
		struct ingress_query again = query;

		again.target = twin(copy, query.target);
		again.peer = twin(copy, query.peer);
		REQUIRE(again.target != NULL);
		again.port = policy_find_port(again.target, query.port->port);
		policy_decide_ingress(policy, &query, &one);
		policy_decide_ingress(copy, &again, &other);
		require_alike(&one, &other);
		REQUIRE(!query.target->remote || one.verdict == VERDICT_DENY);
	}
}

static void
call_port(const struct policy *policy, const struct policy *copy,
    const struct policy_workload *callee, const struct policy_port *port)
{
	const struct policy_workload *caller;

	for (size_t i = 0; i < WORKLOADS_MAX && (caller = policy_workload(policy, i)); i++) {
		call_out(policy, copy,
		    (struct egress_query){ caller, callee->host, .port = port->port });
		call_in(policy, copy,
		    (struct ingress_query){ callee, port, .peer = caller, .source = &inside });
	}
	call_in(policy, copy,
	    (struct ingress_query){ callee, port, NULL, &certificate, &inside, NULL, &token });
}

static void
count_dependency(void *count, const char *host, const char *alias, uint16_t port)
{
	*(size_t *)count += strlen(host) + strlen(alias) + port;
}

void
decisions_compare(const struct policy *policy, const struct policy *copy)
{
	const struct policy_workload *each;

	for (size_t i = 0; i < WORKLOADS_MAX && (each = policy_workload(policy, i)); i++) {
		struct decision one, other;
		size_t sums[2] = { 0 };

		call_out(policy, copy, (struct egress_query){ each, "a.test", .port = PORT_HTTP });
		call_out(policy, copy,
		    (struct egress_query){
		        each, "10.0.0.1", &inside, .port = 53, .transport = TRANSPORT_UDP });
		call_out(policy, copy,
		    (struct egress_query){
		        each, "10.0.0.1", &inside, .transport = TRANSPORT_ICMP });
		policy_decide_name(policy, each, "a.test", &one);
		policy_decide_name(copy, twin(copy, each), "a.test", &other);
		REQUIRE(one.verdict == other.verdict);
		policy_dependencies(policy, each, count_dependency, &sums[0]);
		policy_dependencies(copy, twin(copy, each), count_dependency, &sums[1]);
		REQUIRE(sums[0] == sums[1]);
		for (size_t j = 0; j < each->port_count && j < PORTS_MAX; j++)
			call_port(policy, copy, each, &each->ports[j]);
	}
}

void
decisions_check_copies(const struct policy *policy)
{
	const struct data_selection selection = { .trust_domain = "d" };
	struct report report = { 0 };
	struct message message;
	struct policy *copy;
	json_t *data;

	message_start(&message, 1);
	policy_put(&message, policy);
	fields_deliver(&message);
	REQUIRE(policy_get(&message, &copy) == 0 && message_end(&message) == 0);
	message_free(&message);
	decisions_compare(policy, copy);
	policy_free(copy);

	REQUIRE(data_write(policy, &selection, &data, &report) == 0);
	REQUIRE(data_read(data, &copy, &report) == 0);
	json_decref(data);
	decisions_compare(policy, copy);
	policy_free(copy);
	report_free(&report);
}
