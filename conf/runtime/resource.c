/* The objects that stand beside RuntimePolicies, and what a Service's name stands for. */
#include <stdio.h>

#include "conf/policy/model.h"
#include "conf/runtime/spec.h"
#include "conf/runtime/value.h"
#include "conf/yaml/word.h"

#define ALIASES_MAX 8 /* externalNames followed from one name */

static const char *const address_keys[] = { "clusterIP", "clusterIPs", "externalIPs" };

struct resolver {
	const struct policy *policy;
	const struct policy_object *asker;
	resource_take *take;
	void *context;
	size_t aliases; /* followed so far */
};

static bool resolve(const struct resolver *resolver, const char *name);

static void
check_service(const struct cursor *spec)
{
	const struct cursor selector = cursor_field(spec, "selector");
	const struct cursor alias = cursor_field(spec, "externalName");
	struct address address;
	char host[HOST_SIZE];

	cursor_map(spec,
	    WORDS("selector", "clusterIP", "clusterIPs", "externalIPs", "externalName", "ports",
	        "type", "allocateLoadBalancerNodePorts", "externalTrafficPolicy",
	        "healthCheckNodePort", "internalTrafficPolicy", "ipFamilies", "ipFamilyPolicy",
	        "loadBalancerClass", "loadBalancerIP", "loadBalancerSourceRanges",
	        "publishNotReadyAddresses", "sessionAffinity", "sessionAffinityConfig",
	        "trafficDistribution"));
	selector_check_texts(&selector);
	if (field_text(&alias.scope, alias.node, HOST_SIZE) != NULL &&
	    word_host(slice_of(alias.node->text), host) != 0)
		field_error(
		    &alias.scope, alias.node, "\"%s\" is not a host name", alias.node->text);
	for (size_t i = 0; i < COUNT(address_keys); i++) {
		const struct cursor list = cursor_field(spec, address_keys[i]);

		for (size_t j = 0; j < field_count(list.node); j++) {
			const struct node *item = field_item(list.node, j);

			if (item->kind != NODE_SCALAR ||
			    (item->text[0] != '\0' && strcmp(item->text, "None") != 0))
				field_address(&list.scope, item, &address);
		}
	}
}

void
resource_check(const struct cursor *root)
{
	const struct cursor metadata = cursor_field(root, "metadata");
	const struct cursor labels = cursor_field(&metadata, "labels");
	const struct cursor spec = cursor_field(root, "spec");
	const struct cursor data = cursor_field(root, "data");

	field_choice(&root->scope, field_find(root->node, "apiVersion"), WORDS("v1"), 0);
	selector_check_texts(&labels);
	if (root->object->kind == OBJECT_CONFIG_MAP) {
		cursor_map(root,
		    WORDS("apiVersion", "kind", "metadata", "data", "binaryData", "immutable"));
		selector_check_texts(&data);
		return;
	}
	cursor_map(root, WORDS("apiVersion", "kind", "metadata", "spec", "status"));
	if (root->object->kind == OBJECT_SERVICE)
		check_service(&spec);
	else
		cursor_map(&spec, WORDS("finalizers"));
}

static void
give_address(const struct resolver *resolver, const struct address *address)
{
	resolver->take(resolver->context,
	    &(struct runtime_value){
	        .match = MATCH_PREFIX, .text = "", .prefix = { *address, 128 } });
}

static void
give_name(const struct resolver *resolver, const char *name)
{
	resolver->take(
	    resolver->context, &(struct runtime_value){ .match = MATCH_NAME, .text = name });
}

static bool
give_workload(const struct resolver *resolver, const struct policy_workload *workload)
{
	if (workload == NULL || !policy_object_sees(resolver->asker, workload->tenant))
		return false;
	give_name(resolver, workload->host);
	if (workload->ip != NULL)
		give_address(resolver, workload->ip);
	for (size_t i = 0; i < workload->address_count; i++)
		give_address(resolver, &workload->addresses[i]);
	return true;
}

static const struct node *
find_spec(const struct policy *policy, const char *tenant, const char *name, bool *found)
{
	const struct policy_object *service =
	    policy_find_object(policy, OBJECT_SERVICE, tenant, name);

	*found = service != NULL;
	return *found ? field_find(&service->node, "spec") : NULL;
}

/* A Service with no selector has no backends. */
static bool
backs(const struct policy_workload *workload, const char *tenant, const struct node *spec)
{
	const struct node *selector = field_find(spec, "selector");

	return selector != NULL && selector->count > 0 && strcmp(workload->tenant, tenant) == 0 &&
	    selector_has_labels(selector, workload);
}

/* An externalName is often that of a Service in another namespace. */
static bool
give_alias(struct resolver resolver, const char *name)
{
	give_name(&resolver, name);
	return resolver.aliases++ < ALIASES_MAX && resolve(&resolver, name);
}

static bool
give_service(const struct resolver *resolver, const char *tenant, const char *name)
{
	bool found;
	const struct node *spec = find_spec(resolver->policy, tenant, name, &found);
	const struct node *alias = field_find(spec, "externalName");
	const struct policy_workload *workload;
	struct address address;
	char host[HOST_SIZE];

	if (!found || !policy_object_sees(resolver->asker, tenant))
		return give_workload(
		    resolver, policy_find_workload(resolver->policy, tenant, name));
	for (size_t i = 0; i < COUNT(address_keys); i++) {
		const struct node *list = field_find(spec, address_keys[i]);

		for (size_t j = 0; j < field_count(list); j++) {
			if (address_parse(slice_of(field_item(list, j)->text), &address) == 0)
				give_address(resolver, &address);
		}
	}
	for (size_t i = 0; (workload = policy_workload(resolver->policy, i)) != NULL; i++) {
		if (backs(workload, tenant, spec))
			give_workload(resolver, workload);
	}
	return alias == NULL || word_host(slice_of(alias->text), host) != 0 ||
	    give_alias(*resolver, host);
}

/* HOST.SERVICE.NAMESPACE is one of the Service's backends. */
static bool
give_backend(const struct resolver *resolver, const char *host, char *rest)
{
	const char *service = strsep(&rest, ".");
	bool found;

	if (rest == NULL)
		return false;
	const struct policy_workload *workload = policy_find_workload(resolver->policy, rest, host);

	return workload != NULL &&
	    backs(workload, rest, find_spec(resolver->policy, rest, service, &found)) &&
	    give_workload(resolver, workload);
}

static bool
resolve(const struct resolver *resolver, const char *name)
{
	const struct slice service = runtime_name_before(name, RUNTIME_CLUSTER_SUFFIX);
	const struct slice stem =
	    service.length > 0 ? service : runtime_name_before(name, WORKLOAD_SUFFIX);
	char labels[HOST_SIZE], *rest = labels;

	if (stem.length == 0)
		return true;
	snprintf(labels, sizeof(labels), "%.*s", (int)stem.length, stem.data);
	const char *first = strsep(&rest, ".");

	if (rest == NULL)
		return false;
	if (service.length == 0)
		return give_workload(resolver, policy_find_workload(resolver->policy, rest, first));
	return give_service(resolver, rest, first) || give_backend(resolver, first, rest);
}

bool
resource_resolve(const struct policy *policy, const struct policy_object *asker, const char *name,
    resource_take *take, void *context)
{
	return resolve(&(struct resolver){ policy, asker, take, context, 0 }, name);
}
