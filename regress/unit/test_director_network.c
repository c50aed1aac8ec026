/* The network kinds: what each takes, what it claims, and what it refuses. */
#include "conf/director/network/network.h"
#include "conf/director/policy/policy.h"
#include "regress/unit/tenants.h"

#define HERE "acme/prod"
#define OWN(kind, name, spec) OBJECT(kind, "name: " name ", namespace: " HERE, spec)
#define VPC(name, more) OWN("VPC", name, "cidr: 10.42.0.0/16, " more)
#define SUBNET(name, cidr) OWN("Subnet", name, "vpc: net, cidr: " cidr)
#define NIC(more) "{ vpc: { name: net, " more " } }"
#define MACHINE(name, more, nics) OWN("VirtualMachine", name, more "networkInterfaces: [" nics "]")
#define VM(name, more) MACHINE(name, "", NIC(more))
#define GROUP(name, spec) OWN("SecurityGroup", name, spec)
#define RULE(rule) GROUP("g", "ingress: [{ " rule " }]")
#define FLOATING(name, spec) OWN("FloatingIP", name, spec)
#define POOL(name, spec) OBJECT("IPAMPool", "name: " name, spec)
#define PORT(name, more) \
	OBJECT("PortSecurity", "name: " name, \
	    "tap: tap-a, allowedMac: 52-54-00-AB-CD-EF, allowedIps: 10.42.1.9, " more)
#define GROUND \
	POOL("public", "cidr: 203.0.113.0/29, exclude: [203.0.113.2, 203.0.113.4/31]") \
	VPC("net", "dns: 10.42.1.3") SUBNET("web", "10.42.1.0/29")

#define assert_at(kind, name, path, text) \
	ck_assert_str_eq(at(get("operator", kind, HERE, name), path), text)
#define assert_held(namespace, names) \
	ck_assert_str_eq(column("operator", "IPAllocation", namespace, "name"), names)
#define assert_kept(kind, name, part) \
	assert_refused(erase("operator", kind, HERE, name, true), "FAILED_PRECONDITION", part)

static void
start(void)
{
	tenants_start();
	assert_done(apply("operator", GROUND));
}

static const char *
interface(const char *machine, const char *path)
{
	return at(json_object_get(
	              json_object_get(get("kim", "vm", HERE, machine), "status"), "interfaces"),
	    path);
}

static const struct {
	const char *subject, *text, *code, *cause;
} faults[] = {
	{ "kim", OWN("VPC", "v", ""), "INVALID", "cidr" },
	{ "kim", OWN("VPC", "v", "cidr: 8.8.0.0/16"), "INVALID", "must lie in 10.0.0.0/8" },
	{ "kim", OWN("VPC", "v", "cidr: 10.0.0.0/8"), "INVALID", "from /16 to /28, not /8" },
	{ "kim", OWN("VPC", "v", "cidr: 10.0.0.0/29"), "INVALID", "not /29" },
	{ "kim", OWN("VPC", "v", "cidr: 10.0.0.1/24"), "INVALID", "f.yaml:4:15: " },
	{ "kim", OWN("VPC", "v", "cidr: 'fd00::/64'"), "INVALID", "only IPv4" },
	{ "kim", OWN("VPC", "net", "cidr: 10.43.0.0/16"), "FAILED_PRECONDITION", "cannot change" },
	{ "kim", VPC("v", "mtu: 100"), "INVALID", "mtu" },
	{ "kim", VPC("v", "dns: 127.0.0.1"), "INVALID", "loopback" },
	{ "kim", VPC("v", "router: { ha: true }"), "INVALID", "not supported" },
	{ "kim", VPC("v", "router: { node: n1 }"), "FORBIDDEN", "only an operator" },
	{ "vera", VPC("v", ""), "FORBIDDEN", "editor" },
	{ "kim", SUBNET("s", "10.43.0.0/24"), "INVALID", "not inside the VPC" },
	{ "kim", SUBNET("s", "10.42.0.0/20"), "INVALID", "overlaps the Subnet \"web\"" },
	{ "kim", SUBNET("s", "10.42.2.0/24") SUBNET("t", "10.42.2.64/26"), "INVALID", "overlaps" },
	{ "kim", SUBNET("s", "10.42.2.0/31"), "INVALID", "not /31" },
	{ "kim", SUBNET("s", "10.42.2.0/24, gateway: 10.42.2.255"), "INVALID", "not a host's" },
	{ "kim", OWN("Subnet", "s", "vpc: no, cidr: 10.42.2.0/24"), "INVALID", "no VPC \"no\"" },
	{ "kim", VPC("v", "") OWN("Subnet", "web", "vpc: v, cidr: 10.42.1.0/29"),
	    "FAILED_PRECONDITION", "cannot change" },
	{ "gus", OBJECT("Subnet", "name: s", "vpc: net, cidr: 10.42.2.0/24"), "INVALID",
	    "globex/prod has no VPC" },
	{ "kim", POOL("p", "cidr: 198.51.100.0/24"), "NOT_FOUND", "not found" },
	{ "operator", POOL("p", "cidr: 203.0.113.0/24"), "INVALID", "overlaps the IPAMPool" },
	{ "operator", POOL("p", "cidr: 10.42.9.0/24"), "FAILED_PRECONDITION",
	    "overlaps the VPC acme/prod/net" },
	{ "operator", POOL("p", "cidr: 10.7.0.0/24") OWN("VPC", "v", "cidr: 10.7.0.0/16"),
	    "INVALID", "10.7.0.0/16 overlaps the IPAMPool \"p\"" },
	{ "operator", POOL("p", "cidr: 169.254.0.0/24"), "INVALID", "link-local" },
	{ "operator", POOL("p", "cidr: 10.0.0.0/24, kind: private"), "INVALID", "with its VPC" },
	{ "operator", POOL("p", "cidr: 10.0.0.0/24, exclude: 10.0.1.1"), "INVALID", "not inside" },
	{ "operator", OWN("IPAMPool", "p", "cidr: 10.0.0.0/24"), "INVALID", "no namespace" },
	{ "operator", OWN("IPAMPool", "net", "cidr: 10.0.0.0/24, kind: private"),
	    "FAILED_PRECONDITION", "only with its VPC" },
	{ "operator", OWN("IPAllocation", "net-10-42-1-2", ""), "INVALID", "only the director" },
	{ "kim", RULE("proto: tcp"), "INVALID", "needs \"from\"" },
	{ "kim", RULE("proto: tcp, from: []"), "INVALID", "needs \"from\"" },
	{ "kim", RULE("proto: tcp, to: 0.0.0.0/0"), "INVALID", "\"to\"" },
	{ "kim", RULE("proto: tcp, from: 0.0.0.0/0, fromGroup: g"), "INVALID", "two rules" },
	{ "kim", RULE("proto: gre, fromGroup: g"), "INVALID", "gre" },
	{ "kim", RULE("proto: icmp, ports: 8, fromGroup: g"), "INVALID", "only tcp and udp" },
	{ "kim", RULE("proto: tcp, ports: [], fromGroup: g"), "INVALID", "leave it out" },
	{ "kim", RULE("proto: tcp, ports: , fromGroup: g"), "INVALID", "leave it out" },
	{ "kim", RULE("proto: tcp, ports: [0], fromGroup: g"), "INVALID", "from 1 to 65535" },
	{ "kim", RULE("proto: tcp, ports: [90-80], fromGroup: g"), "INVALID", "not \"90-80\"" },
	{ "kim", RULE("proto: any, fromGroup: app"), "INVALID", "no SecurityGroup \"app\"" },
	{ "kim", MACHINE("m", "node: n1, ", ), "FORBIDDEN", "\"node\"" },
	{ "kim", MACHINE("m", "", "{ tap: tap0, vpc: { name: net } }"), "FORBIDDEN", "\"tap\"" },
	{ "kim", MACHINE("m", "", "{ mac: '01:00:5e:00:00:01', vpc: { name: net } }"), "INVALID",
	    "multicast" },
	{ "kim", MACHINE("m", "", "{ mac: '02:6E:76:00:00:01', vpc: { name: net } }"), "INVALID",
	    "kept for routers" },
	{ "kim", MACHINE("m", "sshKeys: \"a\\nb\", ", ), "INVALID", "on one line" },
	{ "kim", MACHINE("m", "", "{ vpc: { name: no } }"), "INVALID", "no VPC \"no\"" },
	{ "kim", VM("m", "subnet: no"), "INVALID", "no Subnet \"no\"" },
	{ "kim", VM("m", "") SUBNET("s", "10.42.2.0/24"), "INVALID", "several Subnets" },
	{ "kim", VM("m", "securityGroups: no"), "INVALID", "no SecurityGroup" },
	{ "kim", VM("m", "address: 10.42.1.1"), "INVALID", "not a member's address" },
	{ "kim", VM("m", "address: 10.42.1.7"), "INVALID", "not a member's address" },
	{ "kim", VM("m", "address: 0.0.0.0"), "INVALID", "in no Subnet" },
	{ "kim", VM("m", "address: 10.42.1.5") VM("n", "address: 10.42.1.5"), "FAILED_PRECONDITION",
	    "in use" },
	{ "kim", VM("a", "") VM("b", "") VM("c", "") VM("d", "") VM("e", ""), "FAILED_PRECONDITION",
	    "\"e\": the Subnet \"web\" has no free address" },
	{ "kim", FLOATING("f", "pool: publik"), "INVALID", "did you mean \"public\"" },
	{ "kim", FLOATING("f", "pool: net"), "INVALID", "no public IPAMPool" },
	{ "kim", FLOATING("f", "") FLOATING("g", "") FLOATING("h", ""), "FAILED_PRECONDITION",
	    "no free address" },
	{ "kim", FLOATING("f", "attachTo: { vm: m }"), "INVALID", "no VirtualMachine" },
	{ "kim", FLOATING("f", "attachTo: { vm: m, interface: 1 }") VM("m", ""), "INVALID",
	    "no interface 1" },
	{ "kim",
	    FLOATING("f", "attachTo: { vm: m }") FLOATING("g", "attachTo: { vm: m }") VM("m", ""),
	    "FAILED_PRECONDITION", "has the FloatingIP \"f\"" },
	{ "kim", WORKLOAD("w", HERE, "vpc: { name: net }") SUBNET("s", "10.42.2.0/24"), "INVALID",
	    "several Subnets" },
	{ "kim", WORKLOAD("w", HERE, "vpc: { name: v }") VPC("v", ""), "INVALID", "no Subnet to" },
	{ "kim", WORKLOAD("w", HERE, "vpc: { name: v, subnet: web }") VPC("v", ""), "INVALID",
	    "no Subnet \"web\"" },
	{ "owen", PORT("p", ""), "NOT_FOUND", "not found" },
	{ "operator", PORT("p", "") PORT("q", ""), "FAILED_PRECONDITION", "already" },
	{ "operator", PORT("p", "acl: { ingress: { proto: any, fromGroup: g } }"), "INVALID",
	    "fromGroup" },
};

START_TEST(a_fault_is_named_and_claims_nothing)
{
	assert_refused(
	    apply(faults[_i].subject, faults[_i].text), faults[_i].code, faults[_i].cause);
	assert_held("", "");
	ck_assert_str_eq(column("operator", "vnis", "", "name"), "10000 ");
}

START_TEST(a_vpc_has_the_lowest_free_vni_and_a_pool_until_it_goes)
{
	director.config.vpc_vni_start = 9999;
	director.config.vpc_vni_end = 10002;
	assert_done(apply("kim", VPC("a", "") VPC("b", "") VPC("c", "")));
	ck_assert_str_eq(column("kim", "vpcs", HERE, "document.status.bridge"),
	    "br-vpc9999 br-vpc10001 br-vpc10002 br-vpc10000 ");
	assert_at("IPAMPool", "b", "spec", "{\"cidr\":\"10.42.0.0/16\",\"kind\":\"private\"}");
	assert_refused(apply("kim", VPC("d", "")), "FAILED_PRECONDITION", "no VNI left");
	assert_done(erase("kim", "VPC", HERE, "b", false));
	assert_done(apply("kim", VPC("d", "") VPC("a", "mtu: 1400")));
	assert_at("VPC", "d", "status.vni", "10001");
	assert_at("VPC", "a", "status.vni", "9999");
	ck_assert_str_eq(column("kim", "pools", "", "name"), "a c d net ");
	ck_assert_str_eq(column("kim", "vnis", "", "name"), "");
}

START_TEST(what_is_asked_for_by_number_goes_first)
{
	assert_done(apply("kim", VM("a", "") VM("b", "address: 10.42.1.2")));
	ck_assert_str_eq(interface("a", "0.address"), "10.42.1.4");
	/* The DNS server's address is only for whoever asks for it. */
	assert_done(apply("kim", VM("c", "address: 10.42.1.3")));
	assert_held(HERE, "net-10-42-1-2 net-10-42-1-3 net-10-42-1-4 ");
	assert_refused(
	    apply("kim", VM("a", "address: 10.42.1.3")), "FAILED_PRECONDITION", "in use");
}

START_TEST(an_interface_keeps_what_it_was_given)
{
	assert_done(apply("kim", VM("m", "")));
	const char *first = interface("m", "0");

	assert_done(apply("kim",
	    SUBNET("db", "10.42.2.0/24")
	        MACHINE("m", "vcpu: 2, ", NIC("") ", " NIC("subnet: db"))));
	ck_assert_str_eq(interface("m", "0"), first);
	assert_held(HERE, "net-10-42-1-2 net-10-42-2-2 ");
	assert_done(apply("kim", VM("other", "subnet: db") VM("m", "subnet: db")));
	ck_assert_str_eq(interface("m", "0.address"), "10.42.2.2");
	assert_held(HERE, "net-10-42-2-2 net-10-42-2-3 ");
	assert_done(erase("kim", "vm", HERE, "m", false));
	assert_held(HERE, "net-10-42-2-3 ");
}

#define PLACED(name, namespace, node, mac) \
	OBJECT("VirtualMachine", "name: " name ", namespace: " namespace, \
	    "node: " node ", networkInterfaces: { tap: tap-a, mac: '52:54:00:00:00:" mac \
	    "', vpc: { name: net } }")

START_TEST(only_operators_place_and_no_two_ports_clash)
{
	assert_done(apply("gus",
	    OBJECT("VPC", "name: net", "cidr: 10.42.0.0/16")
	        OBJECT("Subnet", "name: web", "vpc: net, cidr: 10.42.1.0/29")));
	assert_done(
	    apply("operator", PLACED("m", HERE, "n1", "01") VPC("net", "router: { node: n1 }")));
	assert_done(apply("kim", PLACED("m", HERE, "n1", "01")));
	assert_done(apply("kim", MACHINE("m", "vcpu: 1, ", NIC("")) VPC("net", "")));
	assert_at("vm", "m", "spec.node", "n1");
	assert_at("VPC", "net", "spec.router.node", "n1");
	ck_assert_str_eq(interface("m", "0.tap"), "tap-a");
	assert_refused(apply("kim", PLACED("m", HERE, "n2", "01")), "FORBIDDEN", "\"node\"");

	assert_done(apply("operator", PLACED("m", HERE, "n1", "01")));
	assert_refused(apply("operator", PLACED("n", "globex/prod", "n1", "02")),
	    "FAILED_PRECONDITION", "tap-a is in use by the VirtualMachine acme/prod/m");
	assert_refused(apply("operator", PLACED("n", HERE, "n2", "01")), "FAILED_PRECONDITION",
	    "52:54:00:00:00:01 is in use");
	assert_done(apply("operator", PLACED("n", "globex/prod", "n2", "01")));

	/* Now two tenants have "tap-a", and a PortSecurity must say whose it means. */
	assert_refused(apply("operator", PORT("p", "")), "FAILED_PRECONDITION", "a \"node\"");
	assert_done(apply("operator", PORT("p", "node: n1") PORT("q", "node: n2")));
	assert_refused(apply("operator", PORT("q", "node: n1")), "FAILED_PRECONDITION", "already");
	assert_done(erase("operator", "PortSecurity", "", "q", false));
	assert_done(erase("operator", "vm", "globex/prod", "n", false));
	assert_done(apply("operator", PORT("p", "")));
	assert_refused(apply("operator", PLACED("n", "globex/prod", "n2", "01")),
	    "FAILED_PRECONDITION", "would both have the TAP");

	assert_done(apply("operator", OBJECT("Node", "name: n3", "organization: globex")));
	assert_refused(apply("operator", PLACED("m", HERE, "n3", "01")), "FAILED_PRECONDITION",
	    "another organisation");
}

START_TEST(a_floating_ip_follows_its_interface_and_outlives_its_vm)
{
	assert_done(apply("kim", FLOATING("f", "attachTo: { vm: a }") VM("a", "") VM("b", "")));
	assert_at("fip", "f", "status",
	    "{\"phase\":\"Attached\",\"address\":\"203.0.113.3\",\"vm\":\"a\",\"vpc\":\"net\","
	    "\"router\":\"vpc-10000-router\",\"internalIP\":\"10.42.1.2\"}");
	assert_kept("fip", "f", "attached to the VirtualMachine \"a\"");
	assert_done(apply("kim", VM("a", "address: 10.42.1.6")));
	assert_at("fip", "f", "status.internalIP", "10.42.1.6");

	assert_done(apply("kim",
	    json_string_value(keep(json_sprintf(FLOATING("g", "attachTo: { vm: a }")
	                                            FLOATING("f", "attachTo: { vm: %s }"),
	        at(get("kim", "vm", HERE, "b"), "metadata.uid"))))));
	assert_at("fip", "f", "status.vm", "b");
	assert_at("fip", "g", "status.address", "203.0.113.6");
	assert_done(erase("kim", "vm", HERE, "a", false));
	assert_done(apply("kim", VM("a", "") MACHINE("b", "", )));
	ck_assert_str_eq(column("kim", "fips", HERE, "document.status.phase"), "Claimed Claimed ");
	assert_at("fip", "f", "spec", "{\"pool\":\"public\"}");
	assert_done(erase("kim", "fip", HERE, "f", false));
	assert_held("", "public-203-0-113-6 net-10-42-1-2 ");
	ck_assert_str_eq(column("kim", "IPAllocation", "", "name"), "net-10-42-1-2 ");
}

#define USERS \
	VM("m", "securityGroups: [g]") \
	RULE("proto: any, fromGroup: h") \
	GROUP("h", "egress: { proto: any, toGroup: h }") FLOATING("f", "attachTo: { vm: m }")

START_TEST(a_deletion_is_refused_and_never_cascades)
{
	assert_done(apply("kim", USERS));
	assert_kept("VPC", "net", "the Subnet \"web\" still uses it");
	assert_kept("Subnet", "web", "\"m\" of acme/prod still holds 10.42.1.2");
	assert_kept("sg", "g", "the VirtualMachine \"m\"");
	assert_kept("sg", "h", "the SecurityGroup \"g\"");
	assert_kept("IPAMPool", "public", "still holds 203.0.113.3");
	assert_refused(erase("owen", "Project", "acme", "prod", true), "FAILED_PRECONDITION",
	    "delete them first");
	assert_refused(apply("kim", SUBNET("web", "10.42.1.0/29, gateway: 10.42.1.2")),
	    "FAILED_PRECONDITION", "would take away");
	assert_refused(
	    apply("operator", POOL("public", "cidr: 203.0.113.0/29, exclude: 203.0.113.3")),
	    "FAILED_PRECONDITION", "would take away");
	assert_done(apply("kim", SUBNET("web", "10.42.1.0/24")));

	assert_done(keep(model_delete_documents(as("operator"), files_of(GROUND USERS), ORDER(0))));
	for (const char *const *kind = WORDS("allocations", "pools", "vnis"); *kind != NULL; kind++)
		ck_assert_str_eq(column("operator", *kind, "", "name"), "");
	assert_done(erase("owen", "Project", "acme", "prod", true));
}

START_TEST(pods_and_routers_claim_from_the_same_pools)
{
	const struct network_holder pod = { "Pod", HERE, "p" }, router = { KIND_VPC, HERE, "net" };
	struct network_claim claim;
	struct store_object pool;

	/* Its claims' names start as those of "net" do. */
	assert_done(apply("kim",
	    VM("m", "") VPC("net-10", "") OWN("Subnet", "x", "vpc: net-10, cidr: 10.42.1.4/30")));
	ck_assert_int_eq(network_claim_private(store, &pod, "net-10", NULL, &claim), 0);
	ck_assert_int_eq(network_claim_private(store, &pod, "net-10", NULL, &claim), -ENOSPC);
	ck_assert_int_eq(network_claim_private(store, &pod, "net", "x", &claim), -ENOENT);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(network_claim_private(store, &pod, "net", "web", &claim), 0);
	ck_assert_str_eq(claim.mac, "0a:58:0a:2a:01:06");
	ck_assert_uint_eq(claim.vni, 10000);
	assert_done(erase("kim", "vm", HERE, "m", false));
	assert_kept("Subnet", "web", "its Workload must go first");
	ck_assert_int_eq(network_release(store, &pod), 0);

	ck_assert_int_eq(network_public_pool(store, &pool), 0);
	ck_assert_int_eq(network_claim_public(store, &router, &pool, &claim), 0);
	store_object_free(&pool);
	assert_held("", "public-203-0-113-3 ");
	assert_done(erase("kim", "Subnet", HERE, "web", false));
	assert_done(erase("kim", "VPC", HERE, "net", false));
	assert_held("", "");
}

START_TEST(a_workload_keeps_what_it_names)
{
	assert_done(apply("kim",
	    GROUP("g", "")
	        WORKLOAD("w", HERE, "vpc: { name: net, subnet: web, securityGroups: g }")));
	assert_kept("Subnet", "web", "the Workload \"w\"");
	assert_kept("sg", "g", "the Workload \"w\"");
}

START_TEST(every_kind_is_under_quota)
{
	assert_done(apply("operator",
	    OWN("Quota", "q",
	        "limits: { vpcs: 1, floatingIps: 1, vms: 2, vcpu: 4, diskGiB: 50 }")));
	assert_done(apply(
	    "kim", FLOATING("f", "") MACHINE("m", "vcpu: 3, memoryMiB: 512, diskGiB: 40, ", )));
	assert_at("Quota", "q", "status.used",
	    "{\"vcpu\":3,\"memoryMiB\":512,\"diskGiB\":40,\"vms\":1,\"vpcs\":1,\"floatingIps\":1}");
	assert_refused(apply("kim", VPC("v", "")), "QUOTA_EXCEEDED", "1 vpcs");
	assert_refused(apply("kim", FLOATING("g", "")), "QUOTA_EXCEEDED", "1 floatingIps");
	assert_refused(apply("kim", VM("a", "") VM("b", "")), "QUOTA_EXCEEDED", "2 vms");
	assert_refused(apply("kim", MACHINE("a", "diskGiB: 11, ", )), "QUOTA_EXCEEDED", "diskGiB");
	assert_held("", "public-203-0-113-3 ");
}

START_TEST(what_no_quota_limits_has_a_limit_for_the_organisation)
{
	director.config.limits_vpcs = 2;
	director.config.limits_floating_ips = 1;
	assert_done(apply("kim", VPC("a", "") FLOATING("f", "")));
	assert_done(apply("gus", OBJECT("VPC", "name: a", "cidr: 10.0.0.0/16")));
	assert_refused(apply("kim", FLOATING("g", "")), "QUOTA_EXCEEDED", "may have 1 floatingIps");
	assert_done(apply("owen", OBJECT("Project", "name: more, namespace: acme", "")));
	assert_refused(
	    apply("owen", OBJECT("VPC", "name: b, namespace: acme/more", "cidr: 10.0.0.0/16")),
	    "QUOTA_EXCEEDED", "acme may have 2 vpcs");
	assert_done(apply("operator", OWN("Quota", "q", "limits: { vpcs: 3 }")));
	assert_done(apply("kim", VPC("b", "")));
	assert_refused(apply("kim", FLOATING("g", "")), "QUOTA_EXCEEDED", "may have 1 floatingIps");
	assert_done(apply(
	    "operator", OBJECT("Quota", "name: q, namespace: acme", "limits: { floatingIps: 0 }")));
	assert_done(apply("kim", FLOATING("g", "")));
}

/* A group whose ingress names those from "p<first>" to "p<last>", which come with it. */
static const char *
naming(const char *name, int first, int last)
{
	const char *peers = "", *rules = "";

	for (int i = first; i <= last; i++) {
		peers = json_string_value(keep(json_sprintf("%s" GROUP("p%d", ""), peers, i)));
		rules = json_string_value(
		    keep(json_sprintf("%s{ proto: any, fromGroup: p%d }, ", rules, i)));
	}
	return json_string_value(
	    keep(json_sprintf("%s" GROUP("%s", "ingress: [%s]"), peers, name, rules)));
}

START_TEST(a_ports_groups_name_no_more_groups_than_a_host_takes)
{
	const char *member = _i == 0
	    ? VM("m", "securityGroups: [g, h]")
	    : WORKLOAD("m", HERE, "vpc: { name: net, securityGroups: [g, h] }");

	assert_done(apply("kim", naming("g", 1, 20)));
	assert_done(apply("kim", naming("h", 10, 33)));
	assert_refused(apply("kim", member), "INVALID", "more than 32 groups in their ingress");
	assert_done(apply("kim", naming("h", 10, 32)));
	assert_done(apply("kim", member));
	assert_refused(apply("kim", naming("h", 10, 33)), "INVALID", "\"m\" would together name");
}

START_TEST(a_dry_run_claims_nothing_nor_a_held_change_until_it_is_approved)
{
	assert_done(apply_with("kim", USERS VPC("v", ""), ORDER(.dry_run = true)));
	const json_t *task = apply("kim",
	    USERS VPC("v", "") WORKLOAD("w", HERE, "")
	        OWN("Rule", "r", "from: { workload: w }, to: { cidr: 10.9.0.0/16, port: 80 }"));

	ck_assert_str_eq(at(task, "state"), "WAITING");
	assert_held("", "");
	ck_assert_str_eq(column("operator", "vnis", "", "name"), "10000 ");
	assert_done(apply("kim", VM("sooner", "")));
	assert_done(keep(change_approve(as("operator"), at(task, "change.id"))));
	assert_at("fip", "f", "status.internalIP", "10.42.1.4");
	assert_at("VPC", "v", "status.vni", "10001");
}

START_TEST(specs_are_stored_in_one_spelling_and_apply_again_unchanged)
{
	assert_done(apply("operator",
	    USERS PORT("p", "defaultIngress: drop, acl: { egress: [] }") GROUP("k",
	        "ingress: { proto: TCP, ports: ['22', 80-80, 90-99], from: 10.0.0.1 }, egress: ")));
	assert_at("sg", "k", "spec",
	    "{\"ingress\":[{\"proto\":\"tcp\",\"ports\":[22,80,\"90-99\"],"
	    "\"from\":[\"10.0.0.1/32\"]}],\"egress\":[]}");
	assert_at("PortSecurity", "p", "spec",
	    "{\"tap\":\"tap-a\",\"allowedMac\":\"52:54:00:ab:cd:ef\",\"allowedIps\":[\"10.42.1.9/"
	    "32\"],\"dhcpClientOnly\":true,\"acl\":{\"egress\":[],\"ingress\":[]},"
	    "\"defaultIngress\":\"deny\",\"defaultEgress\":\"deny\"}");
	for (const char *const *kind =
	         WORDS("vpcs", "subnets", "pools", "sgs", "vms", "fips", "portsecurities");
	     *kind != NULL; kind++) {
		const json_t *items = json_object_get(
		    keep(model_list(as("operator"), &(struct model_query){ .kind = *kind })),
		    "items");

		ck_assert_uint_gt(json_array_size(items), 0);
		for (size_t i = 0; i < json_array_size(items); i++)
			ck_assert_str_eq(
			    at(apply("operator", at(json_array_get(items, i), "document")),
			        "results.0.outcome"),
			    "UNCHANGED");
	}
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, tenants_stop);
	tcase_add_loop_test(tests, a_fault_is_named_and_claims_nothing, 0, COUNT(faults));
	tcase_add_test(tests, a_vpc_has_the_lowest_free_vni_and_a_pool_until_it_goes);
	tcase_add_test(tests, what_is_asked_for_by_number_goes_first);
	tcase_add_test(tests, an_interface_keeps_what_it_was_given);
	tcase_add_test(tests, only_operators_place_and_no_two_ports_clash);
	tcase_add_test(tests, a_floating_ip_follows_its_interface_and_outlives_its_vm);
	tcase_add_test(tests, a_deletion_is_refused_and_never_cascades);
	tcase_add_test(tests, pods_and_routers_claim_from_the_same_pools);
	tcase_add_test(tests, a_workload_keeps_what_it_names);
	tcase_add_test(tests, every_kind_is_under_quota);
	tcase_add_test(tests, what_no_quota_limits_has_a_limit_for_the_organisation);
	tcase_add_loop_test(tests, a_ports_groups_name_no_more_groups_than_a_host_takes, 0, 2);
	tcase_add_test(tests, a_dry_run_claims_nothing_nor_a_held_change_until_it_is_approved);
	tcase_add_test(tests, specs_are_stored_in_one_spelling_and_apply_again_unchanged);
}
