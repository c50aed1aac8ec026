#include <errno.h>
#include <stdio.h>

#include "conf/policy/model.h"
#include "conf/yaml/word.h"

struct policy *
policy_new(void)
{
	struct arena arena = { 0 };
	struct policy *policy = arena_array(&arena, 1, sizeof(*policy));

	policy->arena = arena;
	return policy;
}

void
policy_free(struct policy *policy)
{
	if (policy == NULL)
		return;
	struct arena arena = policy->arena;

	hash_free(&policy->by_host, NULL);
	hash_free(&policy->by_address, NULL);
	hash_free(&policy->index, NULL);
	hash_free(&policy->branches, NULL);
	arena_free(&arena);
}

size_t
policy_rule_count(const struct policy *policy)
{
	size_t count = 0;

	/* The variants of a rule with lists stand together, and share its id. */
	for (size_t i = 0; i < policy->rule_count; i++)
		count += i == 0 || strcmp(policy->rules[i].id, policy->rules[i - 1].id) != 0;
	return count;
}

const char *
policy_rule_id(const struct policy *policy, size_t index)
{
	return index < policy->rule_count ? policy->rules[index].id : NULL;
}

const struct policy_workload *
policy_workload(const struct policy *policy, size_t index)
{
	return index < policy->workload_count ? &policy->workloads[index].public : NULL;
}

const struct policy_authority *
policy_authority(const struct policy *policy, size_t index)
{
	return index < policy->authority_count ? &policy->authorities[index] : NULL;
}

const struct policy_key_set *
policy_key_set(const struct policy *policy, size_t index)
{
	return index < policy->key_set_count ? &policy->key_sets[index] : NULL;
}

static bool
url_is_at(const struct policy_url *url, const char *host, uint16_t port)
{
	return url->text != NULL && url->port == port && strcmp(url->host, host) == 0;
}

bool
policy_fetches_from(const struct policy *policy, const char *host, uint16_t port)
{
	bool found = false;

	for (size_t i = 0; i < policy->key_set_count; i++)
		found |= url_is_at(&policy->key_sets[i].url, host, port);
	for (size_t i = 0; i < policy->credential_count; i++)
		found |= url_is_at(&policy->credentials[i].oauth2.token_url, host, port);
	return found;
}

/* Empty if the names are too long to be a workload's. */
static struct slice
format_host(const char *tenant, const char *name, char host[HOST_SIZE])
{
	if (strlen(name) >= NAME_SIZE || strlen(tenant) >= TENANT_SIZE)
		return SLICE("");
	const char *end = stpcpy(stpcpy(stpcpy(stpcpy(host, name), "."), tenant), WORKLOAD_SUFFIX);

	return (struct slice){ host, (size_t)(end - host) };
}

const char *
policy_workload_host(struct policy *policy, const char *tenant, const char *name)
{
	char host[HOST_SIZE];

	return arena_text(&policy->arena, format_host(tenant, name, host));
}

const struct policy_workload *
policy_find_workload(const struct policy *policy, const char *tenant, const char *name)
{
	char room[HOST_SIZE];

	/* "a.b" of tenant "c" must not pass for "a" of tenant "b.c". */
	if (strchr(name, '.') != NULL)
		return NULL;
	const struct slice host = format_host(tenant, name, room);

	return hash_get(&policy->by_host, host.data, host.length);
}

const struct policy_workload *
policy_find_address(const struct policy *policy, uint32_t network, const struct address *address)
{
	const struct network_address key = { network, policy_address_judged(address) };

	return hash_get(&policy->by_address, &key, sizeof(key));
}

const struct policy_port *
policy_find_port(const struct policy_workload *workload, uint16_t port)
{
	for (size_t i = 0; workload != NULL && i < workload->port_count; i++) {
		if (workload->ports[i].port == port)
			return &workload->ports[i];
	}
	return NULL;
}

int
policy_split_name(const char *text, char tenant[TENANT_SIZE], char name[NAME_SIZE])
{
	const struct slice suffix = SLICE(WORKLOAD_SUFFIX);
	const char *slash = strchr(text, '/');
	struct slice first = { text, strcspn(text, ".") };
	struct slice second = slice_of(text + first.length + (text[first.length] == '.'));

	if (slash != NULL) {
		first = slice_of(slash + 1);
		second = (struct slice){ text, (size_t)(slash - text) };
	} else if (second.length > suffix.length &&
	    slice_equal(slice_after(second, second.length - suffix.length), suffix)) {
		second.length -= suffix.length;
	}
	if (first.length == 0 || first.length >= NAME_SIZE || second.length >= TENANT_SIZE)
		return -EINVAL;
	snprintf(name, NAME_SIZE, "%.*s", (int)first.length, first.data);
	snprintf(tenant, TENANT_SIZE, "%.*s", (int)second.length, second.data);
	return 0;
}

const struct policy_workload *
policy_resolve_workload(const struct policy *policy, const char *text, struct buffer *why)
{
	const struct policy_workload *found = NULL;
	char tenant[TENANT_SIZE], name[NAME_SIZE];
	struct nearest nearest = { .wanted = name };
	const bool valid = policy_split_name(text, tenant, name) == 0;

	if (valid && (found = policy_find_workload(policy, tenant, name)) != NULL)
		return found;
	for (size_t i = 0; valid && tenant[0] == '\0' && i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		if (strcmp(workload->name, name) != 0)
			continue;
		if (found != NULL) {
			buffer_printf(why,
			    "more than one tenant has a workload \"%s\"; say %s.%s or %s.%s", name,
			    name, found->tenant, name, workload->tenant);
			return NULL;
		}
		found = workload;
	}
	if (found != NULL)
		return found;
	for (size_t i = 0; valid && i < policy->workload_count; i++) {
		const struct policy_workload *workload = &policy->workloads[i].public;

		if (tenant[0] == '\0' || strcmp(workload->tenant, tenant) == 0)
			nearest_offer(&nearest, workload->name);
	}
	buffer_printf(
	    why, "the policy has no workload \"%.200s\"%s", text, nearest_advice(&nearest));
	return NULL;
}

bool
policy_places(const struct policy_workload *workload, const char *node, struct buffer *why)
{
	bool placed = workload->node_count == 0;

	for (size_t i = 0; i < workload->node_count; i++)
		placed |= slice_equal_folded(slice_of(workload->nodes[i]), slice_of(node));
	if (why != NULL && workload->remote)
		buffer_printf(why, "the bundle has %s.%s only as a peer, so it cannot run on %s",
		    workload->name, workload->tenant, node);
	else if (why != NULL && !placed)
		buffer_printf(why, "%s.%s cannot run on %s, which is not among its nodes",
		    workload->name, workload->tenant, node);
	return placed && !workload->remote;
}

const char *
policy_transport_name(enum transport transport)
{
	return transport == TRANSPORT_TCP ? "tcp" : transport == TRANSPORT_UDP ? "udp" : "icmp";
}

const char *
policy_verdict_name(enum verdict verdict)
{
	static const char *const names[] = {
		[VERDICT_DENY] = "deny",
		[VERDICT_ALLOW] = "allow",
		[VERDICT_WOULD_DENY] = "would_deny",
	};

	return names[verdict];
}
