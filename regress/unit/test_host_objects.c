#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>

#include "conf/overlay/objects.h"
#include "privsep/buffer.h"
#include "regress/unit/unit.h"

/* Apostrophes stand for quotes. */
#define OBJECT(kind, name, spec) ",{'kind':'" kind "','name':'" name "','spec':{" spec "}}"
#define MEMBER(last, host) \
	"{'address':'10.42.1." last "','mac':'02:00:00:00:00:0" last "','host':'10.62.0." host "'" \
	"}"
#define MEMBERS \
	"'peers':['10.62.0.2'],'members':[" MEMBER("2", "1") "," MEMBER("3", "1") "," MEMBER( \
	    "4", "2") "]"
#define NETWORK_WITH(spec) \
	"{'kind':'OverlayNetwork','name':'vpc-10042','spec':{'vni':10042,'mtu':1450," spec "}}"
#define HERE "'cidr':'10.42.0.0/16','local':'10.62.0.1',"
#define NETWORK NETWORK_WITH(HERE "'dns':['192.0.2.53'],'routerHost':'10.62.0.1'," MEMBERS)
#define SEGMENT OBJECT("NetworkSegment", "front", "'cidr':'10.42.1.0/24','gateway':'10.42.1.1'")
#define SET OBJECT("AddressSet", "web", "'id':4294967295,'addresses':['10.42.1.2','10.42.1.4']")
#define PINS(last) \
	"'address':'10.42.1." last "','allowedMac':'02:00:00:00:00:0" last \
	"','defaultIngress':'deny','defaultEgress':'allow',"
#define VM(spec) OBJECT("PortSecurity", "vm", PINS("2") spec)
#define RULE(rule) VM("'tap':'tap0','acl':{'ingress':[{" rule "}]}")
#define POD OBJECT("PortSecurity", "pod-a", PINS("3") "'pod':'a'")
#define LEASE(last) \
	OBJECT("DHCPLease", "lease", \
	    "'address':'10.42.1." last "','mac':'02:00:00:00:00:02','hostname':'web'," \
	    "'instanceId':'i-1','sshKeys':['ssh-ed25519 AAAA'],'userData':'a\\u0000b\\n'")
#define ROUTER OBJECT("VPCRouter", "router", "'address':'203.0.113.3/24','nextHop':'203.0.113.1'")
#define EXTERNAL(inside) \
	OBJECT("ExternalIP", "www", "'address':'203.0.113.9','internalIP':'" inside "'")
#define LIST(objects) "{'version':1,'node':'n1','vni':10042,'revision':7,'objects':[" objects "]}"

static const struct overlay_settings gateway = { .underlay = 0x0a3e0001,
	.metadata = 0xa9fe4d07,
	.vni_start = 10000,
	.vni_end = 10099,
	.tap_prefix = "tap",
	.uplink_bridge = "br-ex",
	.run_dir = "/run/openvswitch" };

static const struct fault {
	const char *text, *why;
} fatal[] = {
	{ "{'userData':secret}", "the JSON is broken at byte" },
	{ "{'version':2,'more':1}", "reads only version 1" },
	{ LIST(""), "objects must be a list" },
	{ LIST(NETWORK OBJECT("Firewall", "f", "")), "no kind \"Firewall\"" },
	{ LIST(NETWORK POD SEGMENT), "NetworkSegment front is out of order" },
	{ LIST(NETWORK "," NETWORK), "is out of order" },
	{ LIST(NETWORK_WITH("'cidr':'10.42.0.0/16','local':'10.62.0.9'")), "vpc.underlay" },
	{ LIST(NETWORK_WITH("'cidr':'10.42.0.1/16','local':'10.62.0.1'")), "bits past its length" },
	{ LIST(NETWORK_WITH(HERE "'encrypt':true")), "knows no key \"encrypt\"" },
	{ LIST(NETWORK_WITH(HERE "'members':[" MEMBER("2", "9") "]") SEGMENT), "no known host" },
	{ LIST(NETWORK_WITH(HERE "'routerHost':'10.62.0.9'") SEGMENT), "routerHost" },
}, local[] = {
	{ VM("'tap':'eth0'") POD, "vpc.tap_prefix" },
	{ VM("'tap':'tap/../x'") POD, "taken or invalid" },
	{ VM("'tap':'tap0\\u0000x'") POD, "must be a line of text" },
	{ VM("'tap':'tap4567890123456'") POD, "longer than 15" },
	{ VM("'tap':'tap0','pod':'b'") POD, "either tap or pod" },
	{ VM("'tap':'tap0','blocked':'yes'") POD, "true or false" },
	{ VM("'tap':'tap0','rate':1") POD, "knows no key \"rate\"" },
	{ VM("'tap':'tap0','allowedIps':['::/0']") POD, "no IPv4 range" },
	{ OBJECT("PortSecurity", "far", PINS("4") "'tap':'tap0'") POD, "no member's on this host" },
	{ RULE("'proto':'sctp','from':['0.0.0.0/0']") POD, "is not tcp" },
	{ RULE("'proto':'tcp'") POD, "needs from or fromSet" },
	{ RULE("'proto':'tcp','to':['0.0.0.0/0']") POD, "knows no key \"to\"" },
	{ RULE("'proto':'tcp','ports':[0],'from':['0.0.0.0/0']") POD, "from 1 to 65535" },
	{ RULE("'proto':'tcp','ports':['9-8'],'from':['0.0.0.0/0']") POD, "is no range" },
	{ RULE("'proto':'tcp','ports':['1-65536'],'from':['0.0.0.0/0']") POD, "is no range" },
	{ RULE("'proto':'tcp','ports':80,'from':['0.0.0.0/0']") POD, "must be a list" },
	{ RULE("'proto':'tcp','ports':[],'from':['0.0.0.0/0']") POD, "ports is empty" },
	{ RULE("'proto':'icmp','ports':[8],'from':['0.0.0.0/0']") POD, "only tcp and udp" },
	{ RULE("'proto':'any','fromSet':5") POD, "a set that is missing" },
	{ POD LEASE("3"), "no VM's port" },
	{ VM("'tap':'tap0'") POD LEASE("2") LEASE("2"), "no VM's port" },
	{ POD EXTERNAL("10.42.1.3"), "needs a VPCRouter" },
	{ POD ROUTER EXTERNAL("10.43.0.1"), "outside the VPC" },
};

static struct host_objects objects;
static char fault[OBJECTS_FAULT_SIZE];

static int
load(const char *text, const struct overlay_settings *settings)
{
	static char json[16384];
	size_t length;

	for (length = 0; text[length] != '\0'; length++)
		json[length] = (char)(text[length] == '\'' ? '"' : text[length]);
	return host_objects_read((struct slice){ json, length }, settings, &objects, fault);
}

static void
assert_rule(
    size_t index, uint8_t egress, uint16_t first, uint16_t last, uint32_t set, uint32_t bits)
{
	const struct overlay_record *record = &objects.records[objects.objects[3].first + index];

	ck_assert(record->kind == OVERLAY_PORT_RULE && record->rule.egress == egress);
	ck_assert(record->rule.first == first && record->rule.last == last);
	ck_assert(record->rule.set == set && record->rule.range.length == bits);
	ck_assert_int_eq(record->rule.protocol, egress ? 0 : IPPROTO_TCP);
}

START_TEST(objects_become_a_plan_and_leases)
{
	ck_assert_msg(
	    load(LIST(NETWORK SEGMENT SET VM("'tap':'tap0','blocked':true,'allowedIps':['10.42.1.2/"
	                                     "32','10.42.9.0/24'],'acl':{"
	                                     "'ingress':[{'proto':'tcp','ports':[80,'8000-8100'],'"
	                                     "from':['10.0.0.0/8','192.0.2.1']}],"
	                                     "'egress':[{'proto':'any','toSet':4294967295}]}")
	                 POD LEASE("2") ROUTER EXTERNAL("10.42.1.2")),
	        &gateway) == 0,
	    "%s", fault);
	ck_assert(objects.vni == 10042 && objects.revision == 7 && objects.dns[0] == 0xc0000235);
	for (size_t i = 0; i < objects.count; i++)
		ck_assert_pstr_eq(objects.objects[i].refusal, NULL);
	const struct overlay_record *port = &objects.records[objects.objects[3].first];

	ck_assert_int_eq(objects.objects[3].count, 7);
	ck_assert_int_eq(port->port.flags,
	    OVERLAY_PORT_BLOCKED | OVERLAY_PORT_DHCP_CLIENT | OVERLAY_PORT_INGRESS);
	ck_assert(port[1].kind == OVERLAY_PORT_RANGE && port[1].range.address == 0x0a2a0900);
	assert_rule(2, 0, 80, 80, 0, 8);
	assert_rule(3, 0, 8000, 8100, 0, 8);
	assert_rule(5, 0, 8000, 8100, 0, 32);
	assert_rule(6, 1, 0, 0, UINT32_MAX, 0);
	ck_assert(objects.lease_count == 1 && objects.leases->dhcp);
	ck_assert(objects.leases->gateway == 0x0a2a0101 && objects.leases->subnet.length == 24);
	ck_assert(slice_equal(objects.leases->user_data, SLICE("a\0b\n")));
	ck_assert_str_eq(host_objects_pod(&objects, "a")->name, "pod-a");
	ck_assert_str_eq(host_objects_owner(&objects, objects.record_count - 2)->name, "router");
	ck_assert_ptr_null(host_objects_owner(&objects, objects.record_count));
	host_objects_free(&objects);
}

START_TEST(without_its_network_there_is_no_plan)
{
	ck_assert_int_eq(load(fatal[_i].text, &gateway), -EINVAL);
	ck_assert_msg(strstr(fault, fatal[_i].why) && !strstr(fault, "secret"), "%s", fault);
	host_objects_free(&objects);
}

START_TEST(a_bad_object_is_left_out_alone)
{
	char text[4096];
	size_t refused = 0, index;

	snprintf(text, sizeof(text), LIST(NETWORK SEGMENT "%s"), local[_i].text);
	ck_assert_msg(load(text, &gateway) == 0, "%s", fault);
	for (size_t i = 0; i < objects.count; i++) {
		const char *why = objects.objects[i].refusal;

		refused += why != NULL;
		ck_assert_msg(why == NULL || strstr(why, local[_i].why) != NULL, "%s", why);
	}
	const struct overlay_plan plan = { objects.records, objects.record_count };

	ck_assert_int_eq(refused, 1);
	ck_assert_int_eq(overlay_plan_check(&plan, &gateway, &index), 0);
	ck_assert_int_eq(
	    plan.records[host_objects_pod(&objects, "a")->first].port.address, 0x0a2a0103);
	host_objects_free(&objects);
}

START_TEST(a_host_that_is_no_gateway_keeps_its_ports)
{
	struct overlay_settings compute = gateway;

	compute.uplink_bridge[0] = '\0';
	ck_assert_int_eq(load(LIST(NETWORK SEGMENT POD ROUTER EXTERNAL("10.42.1.3")), &compute), 0);
	ck_assert_ptr_nonnull(strstr(objects.objects[3].refusal, "vpc.uplink_bridge"));
	ck_assert_ptr_nonnull(strstr(objects.objects[4].refusal, "needs a VPCRouter"));
	ck_assert_ptr_nonnull(host_objects_pod(&objects, "a"));
	host_objects_free(&objects);
}

START_TEST(a_port_names_only_so_many_groups)
{
	struct buffer rules = { 0 }, text = { 0 };

	for (int set = 1; set <= OVERLAY_PORT_SETS_MAX; set++)
		buffer_printf(&rules, "'proto':'any','fromSet':%d},{", set);
	buffer_printf(
	    &text, LIST(NETWORK RULE("%s'proto':'any','fromSet':99")), buffer_slice(&rules).data);
	ck_assert_int_eq(load(buffer_slice(&text).data, &gateway), 0);
	ck_assert_str_eq(objects.objects[1].refusal, "its ingress rules name more than 32 groups");
	host_objects_free(&objects);
	buffer_free(&rules);
	buffer_free(&text);
}

START_TEST(many_conflicts_hold_up_no_change_to_an_earlier_object)
{
	struct buffer rest = { 0 }, text = { 0 };
	size_t index;

	for (int i = 0; i < 40; i++)
		buffer_printf(&rest, VM("'tap':'tap0'"));
	buffer_printf(
	    &text, LIST(NETWORK SEGMENT POD "%s" LEASE("2") ROUTER), buffer_slice(&rest).data);
	ck_assert_msg(load(buffer_slice(&text).data, &gateway) == 0, "%s", fault);
	const struct overlay_plan plan = { objects.records, objects.record_count };

	ck_assert_int_eq(overlay_plan_check(&plan, &gateway, &index), 0);
	ck_assert(host_objects_pod(&objects, "a") != NULL && objects.lease_count == 1);
	ck_assert_ptr_nonnull(strstr(objects.objects[objects.count - 1].refusal, "too many"));
	host_objects_free(&objects);
	buffer_free(&rest);
	buffer_free(&text);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, objects_become_a_plan_and_leases);
	tcase_add_loop_test(tests, without_its_network_there_is_no_plan, 0, COUNT(fatal));
	tcase_add_loop_test(tests, a_bad_object_is_left_out_alone, 0, COUNT(local));
	tcase_add_test(tests, a_port_names_only_so_many_groups);
	tcase_add_test(tests, many_conflicts_hold_up_no_change_to_an_earlier_object);
	tcase_add_test(tests, a_host_that_is_no_gateway_keeps_its_ports);
}
