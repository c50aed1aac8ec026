#include "regress/unit/compiling.h"

#define VNI 10000
#define PROD(kind, name, spec) OBJECT(kind, "name: " name ", namespace: acme/prod", spec)
#define MACHINE(name, node, groups) \
	PROD("VirtualMachine", name, \
	    "node: " node ", networkInterfaces: [{ tap: tap-" name \
	    ", vpc: { name: net, securityGroups: [" groups "] } }]")
#define POOL(name, cidr) OBJECT("IPAMPool", "name: " name, "kind: public, cidr: " cidr)
#define FLOATING(machine) PROD("FloatingIP", "front", "attachTo: { vm: " machine " }")
#define BOX(node) \
	OBJECT("PortSecurity", "name: box", \
	    "tap: tap-box, node: " node \
	    ", allowedMac: '52:54:00:ab:cd:ef', allowedIps: [10.42.0.0/16]")
#define SUSPEND(phase) \
	OBJECT("Organization", "name: acme", "owner: owen") "status: { phase: " phase " }\n"

#define assert_at(json, path, text) ck_assert_str_eq(at(json, path), text)

static void
change(const char *text)
{
	assert_done(apply("operator", text));
	compile();
}

static void
drop(const char *kind, const char *namespace, const char *name)
{
	assert_done(erase("operator", kind, namespace, name, false));
	compile();
}

static json_t *
status_of(const char *kind, const char *name)
{
	return json_object_get(get("operator", kind, "acme/prod", name), "status");
}

static json_t *
port_of(const char *node, const char *tap)
{
	return find_spec(told(node, VNI), "PortSecurity", "tap", tap);
}

static const char *
kinds_of(const char *node)
{
	const json_t *objects = json_object_get(told(node, VNI), "objects");
	const char *all = "";

	for (size_t i = 0; i < json_array_size(objects); i++)
		all = TEXT("%s%s ", all, at(json_array_get(objects, i), "kind"));
	return all;
}

/* Of an edit that was stored at that revision. */
static struct task_progress
progress_of(const char *kind, const char *name, int64_t revision)
{
	struct task_progress progress = { .percent = 100 };
	const struct task_step step = { kind_find(kind), "acme/prod", name, .revision = revision };

	ck_assert_int_eq(step.kind->progress(store, &step, &progress), 0);
	return progress;
}

static int64_t
stored(const char *text)
{
	assert_done(apply("operator", text));
	return store_revision(store);
}

/* web, 10.42.1.2, is on n1, and db, 10.42.1.3, on n2. n3 and n4 can be gateways. */
static void
start(void)
{
	compiling_start();
	join("n1", false);
	join("n2", false);
	join("n3", true);
	join("n4", true);
	/* clang-format off */
	change(PROD("VPC", "net", "cidr: 10.42.0.0/16, dns: [10.42.0.2]")
	    PROD("Subnet", "a", "vpc: net, cidr: 10.42.1.0/24")
	    PROD("SecurityGroup", "web", "ingress: [{ proto: tcp, ports: [80], from: 0.0.0.0/0 }]")
	    PROD("SecurityGroup", "db", "ingress: [{ proto: tcp, ports: [5432], fromGroup: web }]")
	    MACHINE("web", "n1", "web"));
	/* clang-format on */
	change(MACHINE("db", "n2", "db"));
	answer("n1", "", "");
	answer("n2", "", "");
}

static void
stop(void)
{
	assert_settled();
	compiling_stop();
}

START_TEST(each_host_gets_its_own_objects_in_order)
{
	change(POOL("public", "203.0.113.0/24") FLOATING("web"));
	ck_assert_str_eq(kinds_of("n1"), "OverlayNetwork NetworkSegment PortSecurity DHCPLease ");
	ck_assert_str_eq(
	    kinds_of("n2"), "OverlayNetwork NetworkSegment AddressSet PortSecurity DHCPLease ");
	ck_assert_str_eq(kinds_of("n3"), "OverlayNetwork NetworkSegment VPCRouter ExternalIP ");
	ck_assert_ptr_null(told("n4", VNI));

	const json_t *second = told("n2", VNI), *gateway = told("n3", VNI);

	assert_at(second, "node", "n2");
	assert_at(second, "objects.0.spec.local", "192.0.2.2");
	assert_at(second, "objects.0.spec.peers", "[\"192.0.2.1\",\"192.0.2.3\"]");
	assert_at(second, "objects.0.spec.routerHost", "192.0.2.3");
	assert_at(second, "objects.0.spec.dns", "[\"10.42.0.2\"]");
	assert_at(second, "objects.1.name", "vpc-10000-a");
	assert_at(second, "objects.3.spec.allowedIps", "[\"10.42.1.3/32\"]");
	assert_at(second, "objects.4.spec.hostname", "db");
	assert_at(gateway, "objects.2.spec",
	    "{\"address\":\"203.0.113.3/24\",\"nextHop\":\"203.0.113.1\"}");
	assert_at(gateway, "objects.3.name", "vpc-10000-fip-front");
	assert_at(gateway, "objects.3.spec",
	    "{\"address\":\"203.0.113.2\",\"internalIP\":\"10.42.1.2\"}");
}
END_TEST

START_TEST(a_group_follows_its_members_and_leaves_other_ports_alone)
{
	const json_t *before = port_of("n2", "tap-db");

	assert_at(before, "acl.ingress.0.fromSet", at(told("n2", VNI), "objects.2.spec.id"));
	assert_at(told("n2", VNI), "objects.2.spec.addresses", "[\"10.42.1.2\"]");
	change(MACHINE("web2", "n1", "web") PROD("SecurityGroup", "another", ""));
	put_pod("acme/prod", "api-1", "net", "n1", json_pack("[s]", "web"));
	compile();
	assert_at(told("n2", VNI), "objects.2.spec.addresses",
	    "[\"10.42.1.2\",\"10.42.1.4\",\"10.42.1.5\"]");

	/* A pod has its Workload's groups, once there is one. */
	put_object(&(struct network_holder){ "Workload", "acme/prod", "api" }, "",
	    json_pack("{s{ss s[s]}}", "vpc", "name", "net", "securityGroups", "db"), NULL);
	compile();
	assert_at(told("n2", VNI), "objects.2.spec.addresses", "[\"10.42.1.2\",\"10.42.1.4\"]");
	ck_assert(json_equal(before, port_of("n2", "tap-db")));
}
END_TEST

START_TEST(groups_close_only_the_directions_that_they_should)
{
	change(MACHINE("bare", "n1", "") MACHINE("mute", "n1", "web, mute")
	        PROD("SecurityGroup", "mute", "egress: []"));
	put_pod("acme/prod", "stray", "net", "n1", json_pack("[s]", "gone"));
	compile();
	const json_t *stray = find_spec(told("n1", VNI), "PortSecurity", "pod", "stray");
	const struct {
		const json_t *port;
		const char *defaults;
	} cases[] = { { port_of("n1", "tap-bare"), "allow allow" },
		{ port_of("n1", "tap-web"), "deny allow" },
		{ port_of("n1", "tap-mute"), "deny deny" }, { stray, "deny deny" } };

	for (size_t i = 0; i < COUNT(cases); i++)
		ck_assert_str_eq(TEXT("%s %s", at(cases[i].port, "defaultIngress"),
		                     at(cases[i].port, "defaultEgress")),
		    cases[i].defaults);
}
END_TEST

START_TEST(only_the_hosts_whose_objects_differ_are_told)
{
	const json_t *first = told("n1", VNI), *second = told("n2", VNI);

	change(PROD("SecurityGroup", "db", "ingress: [{ proto: icmp, fromGroup: web }]"));
	ck_assert(json_equal(first, told("n1", VNI)));
	ck_assert(!json_equal(second, told("n2", VNI)));
	assert_at(status_of("VPC", "net"), "message", "waiting for host n2");
	assert_at(status_of("VirtualMachine", "db"), "phase", "Ready");
}
END_TEST

START_TEST(the_gateway_is_pinned_or_labelled_or_first_and_stays)
{
	change(OBJECT("Node", "name: n4, labels: { nova.io/gateway: yes }", "")
	        POOL("public", "203.0.113.0/24"));
	assert_at(status_of("VPC", "net"), "routerNode", "n4");
	change(OBJECT("Node", "name: n3, labels: { nova.io/gateway: yes }", "")
	        POOL("earlier", "198.51.100.0/24"));
	assert_settled();
	assert_at(status_of("VPC", "net"), "routerNode", "n4");

	change(OBJECT("Node", "name: n4", "organization: globex"));
	assert_at(status_of("VPC", "net"), "routerNode", "n3");
	assert_at(status_of("VPC", "net"), "publicAddress", "203.0.113.2");
	ck_assert_ptr_null(told("n4", VNI));

	change(PROD("VPC", "net", "cidr: 10.42.0.0/16, router: { node: n1 }"));
	assert_at(status_of("VPC", "net"), "routerNode", "(absent)");
	assert_has(at(status_of("VPC", "net"), "message"), "host n1 cannot have VPCRouter");
	join("n1", true);
	compile();
	assert_at(status_of("VPC", "net"), "routerNode", "n1");
}
END_TEST

START_TEST(a_router_holds_an_address_only_while_it_has_members)
{
	change(POOL("public", "203.0.113.0/30") PROD("FloatingIP", "last", ""));
	assert_at(status_of("VPC", "net"), "phase", "Degraded");
	assert_has(at(status_of("VPC", "net"), "message"), "the pool public has no free address");
	drop("FloatingIP", "acme/prod", "last");
	assert_at(status_of("VPC", "net"), "publicAddress", "203.0.113.2");

	drop("VirtualMachine", "acme/prod", "web");
	ck_assert_ptr_null(told("n1", VNI));
	drop("VirtualMachine", "acme/prod", "db");
	ck_assert_ptr_null(told("n3", VNI));
	assert_at(status_of("VPC", "net"), "phase", "Ready");
	assert_at(status_of("VPC", "net"), "publicAddress", "(absent)");
	drop("IPAMPool", "", "public");
}
END_TEST

START_TEST(a_refusal_names_the_host_and_the_object)
{
	const int64_t revision = stored(MACHINE("bad", "n1", ""));

	compile();
	const json_t *body = told("n1", VNI);
	const char *bad = at(body, "objects.2.name"), *web = at(body, "objects.3.name");

	assert_at(status_of("VirtualMachine", "bad"), "phase", "Pending");
	answer("n1", TEXT("PortSecurity %s: no room", bad),
	    TEXT("{\"revision\":%s,\"ports\":{\"%s\":{}},\"refused\":[{\"kind\":\"PortSecurity\","
	         "\"name\":\"%s\",\"why\":\"no\\u001broom\"}]}",
	        at(body, "revision"), web, bad));
	const char *message = TEXT("host n1 refused PortSecurity %s: no room", bad);
	const struct task_progress progress = progress_of("VirtualMachine", "bad", revision);

	assert_at(status_of("VPC", "net"), "phase", "Degraded");
	assert_at(status_of("VPC", "net"), "message", message);
	ck_assert(progress.failed && strcmp(progress.message, message) == 0);
	assert_has(at(status_of("VirtualMachine", "bad"), "message"), "no?room");
	assert_at(status_of("VirtualMachine", "web"), "phase", "Ready");
	assert_settled();

	answer("n1", "", "");
	answer("n2", "", "");
	assert_at(status_of("VPC", "net"), "phase", "Ready");
	assert_at(status_of("VPC", "net"), "message", "(absent)");
	assert_at(status_of("VirtualMachine", "bad"), "phase", "Ready");
}
END_TEST

START_TEST(a_task_waits_for_connected_hosts_alone)
{
	const int64_t revision = stored(MACHINE("new", "n1", ""));

	ck_assert_uint_lt(progress_of("VirtualMachine", "new", revision).percent, 100);
	compile();
	answer("n1", "", "");
	const struct task_progress waiting = progress_of("VirtualMachine", "new", revision);

	ck_assert_str_eq(waiting.message, "waiting for host n2");
	update_node("n2", json_pack("{sb}", "connected", false));
	compile();
	ck_assert_uint_eq(progress_of("VirtualMachine", "new", revision).percent, 100);
	assert_has(at(status_of("VPC", "net"), "message"), "host n2 is unreachable");

	/* A deletion is waited for too, though no VPC has the object any more. */
	assert_done(erase("operator", "VirtualMachine", "acme/prod", "new", false));
	const int64_t deleted = store_revision(store);

	compile();
	ck_assert_uint_lt(progress_of("VirtualMachine", "new", deleted).percent, 100);
	answer("n1", "", "");
	ck_assert_uint_eq(progress_of("VirtualMachine", "new", deleted).percent, 100);
}
END_TEST

START_TEST(a_task_ends_though_later_changes_are_unanswered)
{
	const int64_t first = stored(MACHINE("one", "n1", ""));

	compile();
	answer("n2", "", "");
	const json_int_t sent = json_integer_value(json_object_get(told("n1", VNI), "revision"));
	const int64_t second = stored(MACHINE("one", "n1", "db"));

	compile();
	ck_assert_int_eq(store_begin(store), 0);
	store_execute(store, "UPDATE directives SET applied = ?, answered = ? WHERE node = 'n1'",
	    STORE_NUMBER(sent), STORE_NUMBER(store_next_revision(store)));
	ck_assert_int_eq(store_commit(store), 0);
	compile();
	ck_assert_uint_eq(progress_of("VirtualMachine", "one", first).percent, 100);
	ck_assert_uint_lt(progress_of("VirtualMachine", "one", second).percent, 100);
}
END_TEST

START_TEST(a_machine_says_what_it_waits_for)
{
	change(PROD("VirtualMachine", "idle", "networkInterfaces: [{ vpc: { name: net } }]")
	        MACHINE("early", "n5", ""));
	assert_has(at(status_of("VirtualMachine", "idle"), "message"), "spec.node");
	assert_at(status_of("VirtualMachine", "early"), "message", "waiting for host n5 to join");
	assert_at(status_of("VPC", "net"), "phase", "Ready");
	update_node("n5", json_pack("{ss}", "subnet", "127.77.0.0/16"));
	compile();
	assert_has(at(status_of("VPC", "net"), "message"), "host n5 cannot take PortSecurity vm-");
	join("n5", false);
	compile();
	ck_assert_ptr_nonnull(port_of("n5", "tap-early"));
	drop("Node", "", "n5");
	assert_at(told("n1", VNI), "objects.0.spec.peers", "[\"192.0.2.2\"]");
}
END_TEST

START_TEST(an_operators_port_security_replaces_the_compiled_one)
{
	change(BOX(""));
	assert_at(get("operator", "PortSecurity", "", "box"), "status.phase", "Pending");
	change(MACHINE("box", "n1", "db"));
	const json_t *body = told("n1", VNI);

	assert_at(port_of("n1", "tap-box"), "allowedIps", "[\"10.42.0.0/16\"]");
	assert_at(port_of("n1", "tap-box"), "defaultIngress", "allow");
	assert_at(body, "objects.0.spec.members.0.mac", "52:54:00:ab:cd:ef");
	answer("n1", "",
	    TEXT("{\"ports\":{\"%s\":{\"cookie\":\"0x5ec0a1\",\"flows\":14}}}",
	        at(body, "objects.2.name")));
	const json_t *shown = get("operator", "PortSecurity", "", "box");

	assert_at(shown, "status.phase", "Ready");
	assert_at(shown, "status.cookie", "0x5ec0a1");
	assert_at(shown, "status.flows", "14");

	change(BOX("n2"));
	assert_at(port_of("n1", "tap-box"), "defaultIngress", "deny");
	assert_has(at(get("operator", "PortSecurity", "", "box"), "status.message"), "on n2 has");
	change(BOX("n1"));
	assert_at(port_of("n1", "tap-box"), "defaultIngress", "allow");
	assert_at(port_of("n1", "tap-box"), "node", "(absent)");
	drop("PortSecurity", "", "box");
	assert_at(port_of("n1", "tap-box"), "defaultIngress", "deny");
}
END_TEST

START_TEST(suspension_blocks_every_port_until_it_is_lifted)
{
	const json_t *before = port_of("n2", "tap-db");
	struct task_progress progress = { .percent = 100 };
	const struct task_step step = { &kind_organization, "", "acme",
		.revision = stored(SUSPEND("Suspended")) };

	compile();
	assert_at(port_of("n1", "tap-web"), "blocked", "true");
	assert_at(port_of("n2", "tap-db"), "blocked", "true");
	kind_organization.progress(store, &step, &progress);
	ck_assert_uint_lt(progress.percent, 100);
	change(SUSPEND("Active"));
	ck_assert(json_equal(before, port_of("n2", "tap-db")));
}
END_TEST

START_TEST(a_vpc_that_went_between_two_turns_is_withdrawn)
{
	assert_done(erase("operator", "VirtualMachine", "acme/prod", "web", false));
	assert_done(erase("operator", "VirtualMachine", "acme/prod", "db", false));
	assert_done(erase("operator", "Subnet", "acme/prod", "a", false));
	assert_done(erase("operator", "VPC", "acme/prod", "net", false));
	/* In half of the runs a stranger has its VNI by then, and in half the controller is new. */
	if (_i >= 2)
		assert_done(apply("gus",
		    OBJECT("VPC", "name: net, namespace: globex/prod", "cidr: 10.9.0.0/16")));
	if (_i % 2 == 0)
		cursor = -1;
	compile();
	ck_assert(told("n1", VNI) == NULL && told("n2", VNI) == NULL);
	answer("n1", "", "");
}
END_TEST

/* A write behind the change log shows in whatever is compiled afterwards. */
START_TEST(a_change_compiles_only_the_vpcs_that_it_touches)
{
	const json_t *before = told("n1", VNI);

	change(PROD("VPC", "other", "cidr: 10.7.0.0/16")
	        PROD("Subnet", "b", "vpc: other, cidr: 10.7.1.0/24"));
	store_execute(store, "UPDATE objects SET spec = '{}' WHERE kind = 'SecurityGroup'");
	change(PROD(
	    "VirtualMachine", "far", "node: n1, networkInterfaces: [{ vpc: { name: other } }]"));
	join("n9", false);
	answer("n1", "", "");
	ck_assert_ptr_nonnull(told("n1", VNI + 1));
	ck_assert(json_equal(before, told("n1", VNI)));
	change(MACHINE("near", "n2", ""));
	assert_at(port_of("n1", "tap-web"), "acl.ingress", "[]");
}
END_TEST

START_TEST(a_host_with_a_later_revision_is_sent_a_new_one_once)
{
	const char *cause = "OverlayNetwork vpc-10000: revision 1" OUTCOME_TOO_OLD "2";
	const json_t *restored = told("n1", VNI);

	answer("n1", cause, "");
	const json_t *again = told("n1", VNI);

	ck_assert_str_ne(at(restored, "revision"), at(again, "revision"));
	ck_assert_str_eq(at(restored, "objects"), at(again, "objects"));
	answer("n1", cause, "");
	ck_assert(json_equal(again, told("n1", VNI)));
	answer("n1", "", "");
}
END_TEST

START_TEST(objects_too_large_to_send_are_shown_and_cannot_stop_a_suspension)
{
	static char filler[1 << 20];

	for (int i = 0; i < 32; i++)
		stored(TEXT(MACHINE("m%d", "n1", "web"), i, i));
	change(PROD("VirtualMachine", "web",
	    "node: n1, userData: hello, networkInterfaces: [{ vpc: { name: net } }]"));
	const json_t *before = told("n1", VNI);

	memset(filler, 'x', sizeof(filler) - 1);
	put_object(&(struct network_holder){ KIND_SECURITY_GROUP, "acme/prod", "web" }, "",
	    json_pack("{s[{ss s[s]}]}", "ingress", "proto", "any", "from", filler), NULL);
	const int64_t revision = store_revision(store);

	compile();
	ck_assert(json_equal(before, told("n1", VNI)));
	assert_has(at(status_of("VPC", "net"), "message"), "exceed 32 MiB");
	ck_assert(progress_of("SecurityGroup", "web", revision).failed);
	ck_assert_ptr_nonnull(find_spec(before, "DHCPLease", "userData", "hello"));
	change(SUSPEND("Suspended"));
	assert_at(port_of("n1", "tap-m0"), "blocked", "true");
	ck_assert_ptr_null(find_spec(told("n1", VNI), "DHCPLease", "userData", "hello"));
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, stop);
	tcase_add_test(tests, each_host_gets_its_own_objects_in_order);
	tcase_add_test(tests, a_group_follows_its_members_and_leaves_other_ports_alone);
	tcase_add_test(tests, groups_close_only_the_directions_that_they_should);
	tcase_add_test(tests, only_the_hosts_whose_objects_differ_are_told);
	tcase_add_test(tests, the_gateway_is_pinned_or_labelled_or_first_and_stays);
	tcase_add_test(tests, a_router_holds_an_address_only_while_it_has_members);
	tcase_add_test(tests, a_refusal_names_the_host_and_the_object);
	tcase_add_test(tests, a_task_waits_for_connected_hosts_alone);
	tcase_add_test(tests, a_task_ends_though_later_changes_are_unanswered);
	tcase_add_test(tests, a_machine_says_what_it_waits_for);
	tcase_add_test(tests, an_operators_port_security_replaces_the_compiled_one);
	tcase_add_test(tests, suspension_blocks_every_port_until_it_is_lifted);
	tcase_add_test(tests, a_change_compiles_only_the_vpcs_that_it_touches);
	tcase_add_test(tests, a_host_with_a_later_revision_is_sent_a_new_one_once);
	tcase_add_test(tests, objects_too_large_to_send_are_shown_and_cannot_stop_a_suspension);
	tcase_add_loop_test(tests, a_vpc_that_went_between_two_turns_is_withdrawn, 0, 4);
}
