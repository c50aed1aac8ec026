/*
 * Seeded changes to two tenants' VPCs, which share a CIDR and their hosts. After each, what the
 * hosts are told is held against the store, and is read as a node reads it.
 */
#include "conf/overlay/objects.h"
#include "regress/unit/compiling.h"

#define SEEDS 4
#define STEPS 100
#define NODES 4
#define GROUPS 3
#define FIRST_PORT 1000 /* a group lets the members of group N reach this port + N */
#define MEMBERS_MAX 32

struct member {
	const char *node, *address;
	const json_t *groups;
};

struct network {
	const struct store_object *vpc;
	struct member members[MEMBERS_MAX];
	size_t count;
};

static unsigned seed;
static size_t allowed, denied, externals;

static unsigned
roll(unsigned sides)
{
	return (unsigned)rand_r(&seed) % sides;
}

static const char *
any(const char *prefix, unsigned count)
{
	return TEXT("%s%u", prefix, 1 + roll(count));
}

static json_t *
any_groups(void)
{
	json_t *groups = json_array();

	for (unsigned i = 1; i <= GROUPS; i++) {
		if (roll(2) == 0)
			json_array_append_new(groups, json_sprintf("g%u", i));
	}
	return groups;
}

/* It may be refused. */
static void
attempt(const char *kind, const char *namespace, const char *name, const char *spec)
{
	apply("operator",
	    TEXT("kind: %s\nmetadata: { name: %s, namespace: '%s' }\nspec: { %s }\n", kind, name,
	        namespace, spec));
}

static void
change_machine(const char *namespace)
{
	const char *interfaces = "";

	for (unsigned left = 1 + roll(2); left > 0; left--)
		interfaces = TEXT("%s{ vpc: { name: %s, securityGroups: %s } },", interfaces,
		    any("v", 2), at(keep(any_groups()), ""));
	attempt("VirtualMachine", namespace, any("m", 5),
	    TEXT("node: %s, networkInterfaces: [%s]", any("n", NODES), interfaces));
}

static void
change_group(const char *namespace)
{
	const unsigned peer = 1 + roll(GROUPS);

	attempt("SecurityGroup", namespace, any("g", GROUPS),
	    TEXT(
	        "ingress: [{ proto: tcp, ports: [%u], fromGroup: g%u }]", FIRST_PORT + peer, peer));
}

static void
change_pod(const char *namespace)
{
	const struct network_holder pod = { "Pod", namespace, any("p", 4) };

	if (store_delete(store, pod.kind, namespace, pod.name) == 0)
		ck_assert_int_eq(network_release(store, &pod), 0);
	else
		put_pod(namespace, pod.name, any("v", 2), any("n", NODES), any_groups());
}

static void
change_something(void)
{
	const char *namespace = roll(3) == 0 ? "globex/prod" : "acme/prod";
	const unsigned choice = roll(20);

	if (choice < 6)
		change_machine(namespace);
	else if (choice < 8)
		erase("operator", "VirtualMachine", namespace, any("m", 5), false);
	else if (choice < 10)
		change_group(namespace);
	else if (choice < 12)
		change_pod(namespace);
	else if (choice < 14)
		attempt("FloatingIP", namespace, any("f", 2),
		    TEXT("attachTo: { vm: %s }", any("m", 5)));
	else if (choice < 16)
		join(any("n", NODES), roll(2) == 0);
	else if (choice < 17)
		erase("operator", "Node", "", any("n", NODES), false);
	else if (choice < 18)
		apply("operator",
		    TEXT(OBJECT("Organization", "name: globex", "") "status: { phase: %s }",
		        roll(3) == 0 ? "Suspended" : "Active"));
	else
		answer(any("n", NODES), roll(4) == 0 ? "no" : "", "");
}

static json_t *
list_all(const char *kind, const char *namespace)
{
	json_t *all = keep(json_array());
	struct store_list list;

	ck_assert_int_eq(store_list(store,
	                     &(struct store_filter){ .kind = kind, .namespace = namespace }, &list),
	    0);
	for (size_t i = 0; i < list.count; i++)
		json_array_append_new(all,
		    json_pack("{ss sO sO}", "owner", list.items[i].owner, "spec",
		        list.items[i].spec, "status", list.items[i].status));
	store_list_free(&list);
	return all;
}

static void
note_member(struct network *network, const json_t *object, const json_t *given, const json_t *asked)
{
	const struct store_filter node = { .kind = KIND_NODE, .name = at(object, "owner") };

	if (strcmp(at(given, "vni"), at(network->vpc->status, "vni")) == 0 &&
	    store_count(store, &node) > 0)
		network->members[network->count++] = (struct member){ node.name,
			at(given, "address"), json_object_get(asked, "securityGroups") };
}

static void
find_members(struct network *network)
{
	const json_t *machines = list_all(KIND_MACHINE, network->vpc->namespace);
	const json_t *pods = list_all("Pod", network->vpc->namespace);

	for (size_t i = 0; i < json_array_size(machines); i++) {
		const json_t *machine = json_array_get(machines, i);
		const json_t *given =
		    json_object_get(json_object_get(machine, "status"), "interfaces");
		const json_t *asked =
		    json_object_get(json_object_get(machine, "spec"), "networkInterfaces");

		for (size_t j = 0; j < json_array_size(given); j++)
			note_member(network, machine, json_array_get(given, j),
			    json_object_get(json_array_get(asked, j), "vpc"));
	}
	for (size_t i = 0; i < json_array_size(pods); i++) {
		const json_t *pod = json_array_get(pods, i);
		const json_t *vpc = json_object_get(json_object_get(pod, "spec"), "vpc");

		note_member(network, pod, vpc, vpc);
	}
}

static bool
lists(const json_t *list, const char *text)
{
	return strstr(at(list, ""), TEXT("\"%s\"", text)) != NULL;
}

static bool
groups_allow(const struct network *network, const struct member *from, const struct member *to,
    unsigned peer)
{
	const json_t *groups = list_all(KIND_SECURITY_GROUP, network->vpc->namespace);

	for (unsigned i = 0; i < GROUPS; i++) {
		if (lists(to->groups, TEXT("g%u", i + 1)) &&
		    lists(from->groups, TEXT("g%u", peer)) &&
		    strcmp(at(json_array_get(groups, i), "spec.ingress.0.fromGroup"),
		        TEXT("g%u", peer)) == 0)
			return true;
	}
	return json_array_size(to->groups) == 0;
}

static bool
host_allows(const json_t *body, const json_t *port, const struct member *from, unsigned peer)
{
	const json_t *rules = json_object_get(json_object_get(port, "acl"), "ingress");

	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i);
		const json_t *set = find_spec(body, "AddressSet", "id", at(rule, "fromSet"));

		if (strcmp(at(rule, "ports.0"), TEXT("%u", FIRST_PORT + peer)) == 0 &&
		    lists(json_object_get(set, "addresses"), from->address))
			return true;
	}
	return strcmp(at(port, "defaultIngress"), "allow") == 0;
}

static void
check_port(const struct network *network, const json_t *body, const struct member *member)
{
	const json_t *port = find_spec(body, "PortSecurity", "address", member->address);
	const bool suspended = model_suspended(store, network->vpc->namespace) > 0;
	const struct member *from = &network->members[roll((unsigned)network->count)];
	const unsigned peer = 1 + roll(GROUPS);
	const bool wanted = !suspended && groups_allow(network, from, member, peer);

	ck_assert_ptr_nonnull(port);
	ck_assert(json_is_true(json_object_get(port, "blocked")) == suspended);
	ck_assert(host_allows(body, port, from, peer) == wanted);
	allowed += wanted && json_array_size(member->groups) > 0;
	denied += !wanted;
}

/* Counts the objects of each kind. */
static void
read_as_node(const json_t *body, unsigned node, size_t counts[HOST_KINDS])
{
	const struct overlay_settings settings = { .underlay = 0xc0000200 + node,
		.metadata = 0xa9fe4d07,
		.vni_start = 10000,
		.vni_end = 10100,
		.tap_prefix = "tap",
		.run_dir = "/run/openvswitch",
		.uplink_bridge = "br-ex" };
	char fault[OBJECTS_FAULT_SIZE];
	struct host_objects objects;

	ck_assert_msg(host_objects_read(slice_of(at(body, "")), &settings, &objects, fault) == 0,
	    "%s", fault);
	for (size_t i = 0; i < objects.count; i++) {
		ck_assert_pstr_eq(objects.objects[i].refusal, NULL);
		counts[objects.objects[i].kind]++;
	}
	host_objects_free(&objects);
}

static size_t
count_floating(const struct network *network)
{
	const json_t *floating = list_all(KIND_FLOATING_IP, network->vpc->namespace);
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(floating) * network->count; i++) {
		const json_t *each = json_array_get(floating, i / network->count);

		count += strcmp(at(each, "status.vpc"), network->vpc->name) == 0 &&
		    strcmp(at(each, "status.internalIP"),
		        network->members[i % network->count].address) == 0;
	}
	return count;
}

static void
check_host(const struct network *network, unsigned number)
{
	const char *node = TEXT("n%u", number);
	const json_t *status = network->vpc->status;
	const json_t *body =
	    told(node, (uint32_t)json_integer_value(json_object_get(status, "vni")));
	const json_t *members =
	    json_object_get(find_spec(body, "OverlayNetwork", NULL, NULL), "members");
	const bool routes = strcmp(at(status, "routerNode"), node) == 0;
	size_t ports = 0, counts[HOST_KINDS] = { 0 };

	for (size_t i = 0; i < network->count; i++) {
		if (strcmp(network->members[i].node, node) != 0)
			continue;
		check_port(network, body, &network->members[i]);
		ports++;
	}
	ck_assert((body != NULL) == (ports > 0 || routes));
	if (body == NULL)
		return;
	read_as_node(body, number, counts);
	ck_assert_uint_eq(json_array_size(members), network->count);
	ck_assert_uint_eq(counts[HOST_PORT], ports);
	ck_assert_uint_eq(counts[HOST_ROUTER], routes);
	ck_assert_uint_eq(counts[HOST_EXTERNAL], routes ? count_floating(network) : 0);
	externals += counts[HOST_EXTERNAL];
}

static void
check_all(void)
{
	const bool has_gateway =
	    strstr(at(list_all(KIND_NODE, ""), ""), "\"gateway\":true") != NULL;
	size_t public = json_array_size(list_all(KIND_FLOATING_IP, NULL));
	struct store_list vpcs;

	ck_assert_int_eq(store_list(store, &(struct store_filter){ .kind = KIND_VPC }, &vpcs), 0);
	for (size_t i = 0; i < vpcs.count; i++) {
		struct network network = { .vpc = &vpcs.items[i] };
		const bool routed = json_object_get(network.vpc->status, "routerNode") != NULL;

		find_members(&network);
		ck_assert(routed == (has_gateway && network.count > 0));
		public += routed;
		for (unsigned node = 1; node <= NODES; node++)
			check_host(&network, node);
	}
	ck_assert_uint_eq(json_array_size(list_all(KIND_ALLOCATION, "")), public);
	store_list_free(&vpcs);
}

static void
found_project(const char *namespace)
{
	for (unsigned i = 1; i <= 2; i++) {
		attempt("VPC", namespace, TEXT("v%u", i), "cidr: 10.42.0.0/16");
		attempt(
		    "Subnet", namespace, TEXT("s%u", i), TEXT("vpc: v%u, cidr: 10.42.1.0/24", i));
	}
	for (unsigned i = 1; i <= GROUPS; i++)
		attempt("SecurityGroup", namespace, TEXT("g%u", i), "");
}

START_TEST(hosts_are_told_what_the_store_says_and_a_second_run_writes_nothing)
{
	seed = (unsigned)_i;
	compiling_start();
	assert_done(apply(
	    "operator", OBJECT("IPAMPool", "name: public", "kind: public, cidr: 203.0.113.0/24")));
	found_project("acme/prod");
	found_project("globex/prod");
	for (unsigned step = 1; step <= STEPS; step++) {
		for (unsigned left = 1 + roll(3); left > 0; left--)
			change_something();
		compile();
		check_all();
		if (roll(8) == 0)
			assert_settled();
		json_array_clear(kept);
	}
	ck_assert(allowed > 0 && denied > 0 && externals > 0);
	compiling_stop();
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(
	    tests, hosts_are_told_what_the_store_says_and_a_second_run_writes_nothing, 0, SEEDS);
}
