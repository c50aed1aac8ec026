#include <errno.h>

#include "monitor/switch/plan.h"
#include "privsep/slice.h"
#include "regress/unit/unit.h"

#define HEADING "OFPST_FLOW reply (OF1.4) (xid=0x2):\n"
#define LISTED(cookie, table, rest) \
	" cookie=" cookie ", duration=1.5s, table=" table ", n_packets=3, n_bytes=800, " rest "\n"
#define FIXED "priority=10,in_port=1 actions=drop"
#define POD "priority=200,ip,nw_dst=10.0.0.2 actions=output:1"
#define HAS_FIXED LISTED("0x6e6f766100000000", "0", FIXED)
#define HAS_POD LISTED("0x6e6f766100000007", "111", POD)
#define ADD_FIXED "add cookie=0x6e6f766100000000,table=0," FIXED "\n"
#define ADD_POD "add cookie=0x6e6f766100000007,table=111," POD "\n"
#define DELETE(id) \
	"delete_strict cookie=0x6e6f76610000000" id \
	"/-1,table=111,priority=200,ip,nw_dst=10.0.0.2\n"

static const struct {
	const char *listing, *changes;
	enum flow_state fixed, pod;
} cases[] = {
	{ HEADING, ADD_FIXED ADD_POD, FLOW_MISSING, FLOW_MISSING },
	{ HEADING HAS_FIXED HEADING HAS_POD, "", FLOW_STANDING, FLOW_STANDING },
	/* The address's last holder, and a flow that someone has changed. */
	{ HAS_FIXED LISTED("0x6e6f766100000006", "111", POD), DELETE("6") ADD_POD, FLOW_STANDING,
	    FLOW_MISSING },
	{ HAS_FIXED LISTED("0x6e6f766100000007", "111", POD ",NORMAL"), DELETE("7") ADD_POD,
	    FLOW_STANDING, FLOW_MISSING },
	/* Others' flows: in our places, and elsewhere. */
	{ LISTED("0x0", "0", FIXED) LISTED("0x7", "111", "idle_timeout=9, reset_counts " POD), "",
	    FLOW_STANDING, FLOW_TAKEN },
	{ LISTED("0x0", "0", FIXED ",NORMAL") HAS_POD, "", FLOW_TAKEN, FLOW_STANDING },
	{ LISTED("0x6e6f7661", "1", FIXED) LISTED("0x0", "0", "actions=NORMAL") HAS_POD, ADD_FIXED,
	    FLOW_MISSING, FLOW_STANDING },
	{ HAS_FIXED HAS_POD LISTED("0x6e6f766100000001", "2", "actions=drop"),
	    "delete_strict cookie=0x6e6f766100000001/-1,table=2,\n", FLOW_STANDING, FLOW_STANDING },
};

static const char *const unreadable[] = {
	" cookie=0x0, duration=1s, table=0, n_packets=0, n_bytes=0, actions=drop",
	" cookie=0x0, duration=1s, table=0, n_packets=0, n_bytes=0, priority=1\n",
	" cookie=0x0, duration=1s, n_packets=0, n_bytes=0, actions=drop\n",
	LISTED("0x0", "first", FIXED),
	" actions=drop\n",
};

START_TEST(only_our_own_differences_are_changed)
{
	struct switch_counters counters = { 0 };
	struct buffer changes = { 0 };
	struct plan plan;

	plan_init(&plan);
	const struct flow *fixed = plan_add(&plan, 0, "table=0," FIXED);
	struct flow *pod = plan_add(&plan, 7, "table=111," POD);
	pod->counters = &counters;
	ck_assert_int_eq(plan_compare(&plan, slice_of(cases[_i].listing), &changes),
	    (cases[_i].fixed == FLOW_MISSING) + (cases[_i].pod == FLOW_MISSING));
	buffer_append(&changes, "", 1);
	ck_assert_str_eq(buffer_slice(&changes).data, cases[_i].changes);
	ck_assert(fixed->state == cases[_i].fixed && pod->state == cases[_i].pod);
	ck_assert_uint_eq(counters.packets, pod->state == FLOW_STANDING ? 3 : 0);
	ck_assert_uint_eq(counters.bytes, pod->state == FLOW_STANDING ? 800 : 0);
	buffer_free(&changes);
	plan_free(&plan);
}

/* Open vSwitch would take minutes over a port's many flows, and hold up every other bridge. */
START_TEST(on_our_own_bridge_a_deletion_names_no_cookie)
{
	struct buffer changes = { 0 };
	struct plan plan;

	plan_init(&plan);
	plan.exclusive = true;
	ck_assert_int_eq(plan_compare(&plan, SLICE(HAS_FIXED), &changes), 0);
	ck_assert(slice_equal(
	    buffer_slice(&changes), SLICE("delete_strict table=0,priority=10,in_port=1\n")));
	buffer_free(&changes);
}

START_TEST(a_listing_that_is_not_understood_is_refused)
{
	struct buffer changes = { 0 };
	struct plan plan;

	plan_init(&plan);
	ck_assert_int_eq(plan_compare(&plan, slice_of(unreadable[_i]), &changes), -EPROTO);
	buffer_free(&changes);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, only_our_own_differences_are_changed, 0, COUNT(cases));
	tcase_add_test(tests, on_our_own_bridge_a_deletion_names_no_cookie);
	tcase_add_loop_test(
	    tests, a_listing_that_is_not_understood_is_refused, 0, COUNT(unreadable));
}
