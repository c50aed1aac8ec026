/* nova-overlay without a switch: the check of a plan, the limit on flows, and the listing. */
#include <errno.h>
#include <unistd.h>

#include "monitor/overlay/inventory.h"
#include "monitor/overlay/pipeline.h"
#include "privsep/file.h"
#include "privsep/slice.h"
#include "regress/unit/unit.h"

#define HERE 0x0a3e0001
#define THERE 0x0a3e0002
#define NET 0x0a2a0000
#define MAC \
	{ \
		0x52, 0x54, 0, 0, 0, 1 \
	}
#define NETWORK(...) \
	{ \
		OVERLAY_NETWORK, .network = { __VA_ARGS__ } \
	}
#define MEMBER(...) \
	{ \
		OVERLAY_MEMBER, .member = { __VA_ARGS__ } \
	}
#define PORT(...) \
	{ \
		OVERLAY_PORT, .port = { __VA_ARGS__ } \
	}
#define RULE(...) \
	{ \
		OVERLAY_PORT_RULE, .rule = { __VA_ARGS__ } \
	}

static const struct overlay_settings settings = { HERE, 0xa9fe4d07, 100, 199, 1, "tap", "br-ex",
	"/run" };

static const struct overlay_record sound[] = {
	NETWORK(100, 1450, { NET, 16 }, HERE),
	{ OVERLAY_PEER, .address = THERE },
	MEMBER(NET + 2, HERE, MAC),
	MEMBER(NET + 3, HERE, MAC),
	MEMBER(NET + 4, THERE, MAC),
	{ OVERLAY_SEGMENT, .segment = { { NET, 24 }, NET + 1 } },
	{ OVERLAY_SET, .set = 7 },
	{ OVERLAY_SET_ADDRESS, .address = NET + 4 },
	PORT(NET + 2, OVERLAY_PORT_INGRESS, "tap0", MAC),
	{ OVERLAY_PORT_RANGE, .range = { 0, 0 } },
	RULE(0, IPPROTO_TCP, 80, 81, 7, { 0, 0 }),
	PORT(NET + 3, OVERLAY_PORT_INGRESS, "", MAC),
	{ OVERLAY_ROUTER, .router = { { 0xcb007103, 24 }, 0xcb007101 } },
	{ OVERLAY_EXTERNAL, .external = { 0xcb007104, NET + 2 } },
};

/* Each takes the place of one record. */
static const struct {
	size_t index;
	int error;
	struct overlay_record record;
} faults[] = {
	{ 0, -ERANGE, NETWORK(99, 1450, { NET, 16 }, HERE) },
	{ 0, -ERANGE, NETWORK(200, 1450, { NET, 16 }, HERE) },
	{ 0, -ERANGE, NETWORK(100, 9001, { NET, 16 }, HERE) },
	{ 0, -ERANGE, NETWORK(100, 1450, { NET, 33 }, HERE) },
	{ 0, -ERANGE, NETWORK(100, 1450, { NET + 1, 16 }, HERE) },
	{ 0, -ERANGE, NETWORK(100, 1450, { 0xa9fe0000, 16 }, HERE) },
	{ 0, -EBADMSG, { OVERLAY_PEER, .address = THERE } },
	{ 1, -EBADMSG, NETWORK(101, 1450, { NET, 16 }, HERE) },
	{ 1, -ERANGE, { OVERLAY_PEER, .address = HERE } },
	{ 1, -ERANGE, { OVERLAY_PEER, .address = 0x7f000001 } },
	{ 3, -ERANGE, MEMBER(NET + 2, HERE, MAC) },
	{ 3, -ERANGE, MEMBER(NET - 1, HERE, MAC) },
	{ 3, -ERANGE, MEMBER(NET + 3, THERE + 1, MAC) },
	{ 3, -ERANGE, MEMBER(NET + 3, HERE, { 0x02, 0x6e, 0x76, 0, 0, 1 }) },
	{ 3, -ERANGE, MEMBER(NET + 3, HERE, { 0x01, 0, 0x5e, 0, 0, 1 }) },
	{ 5, -ERANGE, { OVERLAY_SEGMENT, .segment = { { NET, 24 }, NET + 2 } } },
	{ 5, -ERANGE, { OVERLAY_SEGMENT, .segment = { { NET, 15 }, NET + 1 } } },
	{ 6, -EBADMSG, { OVERLAY_SET_ADDRESS, .address = NET + 4 } },
	{ 7, -ERANGE, { OVERLAY_SET, .set = 7 } },
	{ 8, -ERANGE, PORT(NET + 4, 0, "tap0", MAC) },
	{ 8, -ERANGE, PORT(NET + 2, 16, "tap0", MAC) },
	{ 8, -ERANGE, PORT(NET + 2, 0, "eth0", MAC) },
	{ 8, -ERANGE, PORT(NET + 2, 0, "tap/..", MAC) },
	{ 8, -ERANGE, PORT(NET + 2, 0, "tap3456789abcdef", MAC) },
	{ 10, -ERANGE, RULE(0, IPPROTO_TCP, 80, 81, 8, { 0, 0 }) },
	{ 10, -ERANGE, RULE(0, IPPROTO_TCP, 81, 80, 7, { 0, 0 }) },
	{ 10, -ERANGE, RULE(0, IPPROTO_ICMP, 80, 80, 7, { 0, 0 }) },
	{ 10, -ERANGE, RULE(2, IPPROTO_TCP, 80, 80, 7, { 0, 0 }) },
	{ 11, -ERANGE, PORT(NET + 3, 0, "tap0", MAC) },
	{ 11, -ERANGE, PORT(NET + 2, 0, "tap1", MAC) },
	{ 12, -EBADMSG, { OVERLAY_EXTERNAL, .external = { 0xcb007104, NET + 2 } } },
	{ 13, -ERANGE, { OVERLAY_EXTERNAL, .external = { 0xcb007104, HERE } } },
	{ 13, -EBADMSG, { OVERLAY_EXTERNAL + 1, .set = 0 } },
};

START_TEST(a_plan_is_refused_at_the_record_at_fault)
{
	struct overlay_record records[COUNT(sound)];
	const struct overlay_plan plan = { records, COUNT(records) };
	size_t index;

	memcpy(records, sound, sizeof(sound));
	ck_assert_int_eq(overlay_plan_check(&plan, &settings, &index), 0);
	records[faults[_i].index] = faults[_i].record;
	ck_assert_int_eq(overlay_plan_check(&plan, &settings, &index), faults[_i].error);
	ck_assert_uint_eq(index, faults[_i].index);
}

START_TEST(a_port_names_only_so_many_sets)
{
	const uint32_t sets = OVERLAY_PORT_SETS_MAX + 1;
	struct overlay_record records[2 * OVERLAY_PORT_SETS_MAX + 6] = { sound[0], sound[2] };
	struct overlay_plan plan = { records, 2 * sets + 3 };
	size_t index;

	records[sets + 2] = sound[8];
	for (uint32_t i = 1; i <= sets; i++) {
		records[1 + i] = (struct overlay_record){ OVERLAY_SET, .set = i };
		records[sets + 2 + i] = (struct overlay_record){ OVERLAY_PORT_RULE, .rule.set = i };
	}
	ck_assert_int_eq(overlay_plan_check(&plan, &settings, &index), -ERANGE);
	ck_assert_uint_eq(index, plan.count - 1);
	records[index].rule.egress = 1;
	ck_assert_int_eq(overlay_plan_check(&plan, &settings, &index), 0);
}

START_TEST(ports_beyond_the_limit_on_flows_are_closed_and_say_so)
{
	const size_t first = 11, rules = PIPELINE_FLOWS_MAX / 30 + 1;
	struct buffer records = { 0 };
	struct overlay_plan loaded;
	struct plan plan;
	struct vpc vpc;

	buffer_append(&records, sound, first * sizeof(sound[0]));
	for (uint32_t i = 0; i < rules; i++) {
		const struct overlay_record rule = RULE(0, IPPROTO_TCP, 1, 65534, 0, { i, 32 });

		buffer_append(&records, &rule, sizeof(rule));
	}
	buffer_append(&records, &sound[first], sizeof(sound[0]));
	const int fd = file_seal("plan", buffer_slice(&records));
	ck_assert_int_eq(overlay_plan_load(fd, &settings, &loaded), 0);
	vpc_init(&vpc, &settings, loaded);
	vpc.states[8].port = 1;
	vpc.links[LINK_PODS] = 2;
	plan_init(&plan);
	pipeline_plan(&vpc, &plan);
	ck_assert_uint_eq(plan.by_match.count, PIPELINE_FLOWS_MAX);
	ck_assert_uint_eq(vpc_result(&vpc, 8)->error, E2BIG);
	const struct slice denial = SLICE("table=41,priority=100,reg4=0xa2a0002");
	ck_assert_ptr_nonnull(hash_get(&plan.by_match, denial.data, denial.length));
	ck_assert_uint_eq(vpc_result(&vpc, first + rules)->error, E2BIG);
	ck_assert_uint_eq(vpc_result(&vpc, first + rules)->flows, 0);
	plan_free(&plan);
	vpc_free(&vpc);
	buffer_free(&records);
	close(fd);
}

START_TEST(a_listing_gives_each_port_its_bridge_and_marks)
{
	const struct slice listing =
	    SLICE("tap0,system,,7\ntap1,,,-1\n\n"
	          "tap0,nova-ifindex=12 nova-vni=100,id0\n"
	          "tap1,\"a=\"\"b\"\",\nc not-nova-vni=5 nova-vni=6x\",id1\n\n"
	          "br0,nova-vni=100,id9 id0,,secure,,\nbr1,,id1,netdev,secure,id5,\n");
	struct inventory inventory = { 0 };

	ck_assert_int_eq(inventory_read(&inventory, listing), 0);
	const struct inventory_port *ours = hash_get(&inventory.ports, "tap0", 4);
	const struct inventory_port *other = hash_get(&inventory.ports, "tap1", 4);
	ck_assert(
	    ours->vni == 100 && ours->device == 12 && ours->number == 7 && *ours->type == '\0');
	ck_assert(ours->bridge->vni == 100 && ours->bridge->secure);
	ck_assert_str_eq(ours->bridge->datapath, "system");
	ck_assert(other->vni == 0 && other->number == 0 && !other->bridge->secure);
	ck_assert_int_eq(inventory_read(&inventory, SLICE("a,b\n")), -EPROTO);
	ck_assert_int_eq(inventory_read(&inventory, SLICE("a,b,\"c\n")), -EPROTO);
	ck_assert_int_eq(inventory_read(&inventory, SLICE(",,,,,,,\n")), -EPROTO);
	ck_assert_uint_eq(inventory.ports.count, 0);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_plan_is_refused_at_the_record_at_fault, 0, COUNT(faults));
	tcase_add_test(tests, a_port_names_only_so_many_sets);
	tcase_add_test(tests, ports_beyond_the_limit_on_flows_are_closed_and_say_so);
	tcase_add_test(tests, a_listing_gives_each_port_its_bridge_and_marks);
}
