/*
 * Seeded security groups, as flows. The tables that judge a port are run as the switch would run
 * them, and held to a plain reading of its rules.
 */
#include <stdio.h>
#include <unistd.h>

#include "monitor/overlay/writer.h"
#include "privsep/file.h"
#include "regress/unit/dice.h"

#define HERE 0x0a3e0001
#define NET 0x0a2a0000
#define OWN (NET + 2)
#define ADDRESSES 8 /* at the other end, from NET + 4 */
#define SET_COUNT 2
#define RULE_COUNT 5
#define GROUPS 40
#define CALLS 100
#define REGISTERS 16

static const struct overlay_settings settings = { HERE, 0xa9fe4d07, 100, 199, 0, "tap", "",
	"/run" };
static const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, 0 };

struct group {
	uint32_t flags;
	uint32_t members[SET_COUNT + 1]; /* by a set's number, a bit for each address */
	struct overlay_record rules[RULE_COUNT];
};

struct call {
	uint8_t egress, protocol;
	uint16_t port;
	uint32_t other;
};

static uint32_t
number(const char *text)
{
	return strtoul(text, NULL, 0);
}

/* Of a tracked packet, for which only the registers tell the flows apart. */
static bool
matches(const char *match, const uint32_t *registers)
{
	while ((match = strstr(match, ",reg")) != NULL) {
		char *end;
		const uint32_t held = registers[strtoul(match + strlen(",reg"), &end, 10)];
		const uint32_t value = strtoul(end + 1, &end, 0);

		if ((held & (*end == '/' ? number(end + 1) : UINT32_MAX)) != value)
			return false;
		match = end;
	}
	return true;
}

/* These tables have one priority, and a miss does nothing. */
static void
submit(const struct plan *plan, uint32_t table, uint32_t *registers)
{
	const struct flow *flow;

	STAILQ_FOREACH (flow, &plan->flows, entry) {
		if (number(flow->match + strlen("table=")) == table &&
		    matches(flow->match, registers))
			break;
	}
	for (const char *action = flow != NULL ? flow->actions : ""; *action != '\0';) {
		uint32_t value, which;
		int used = 0;

		if (sscanf(action, "set_field:%x->reg%u%n", &value, &which, &used) == 2)
			registers[which] = value;
		else if (sscanf(action, "resubmit(,%u)%n", &which, &used) == 1)
			submit(plan, which, registers);
		else
			ck_abort_msg(
			    "%s has an action that is not known here: %s", flow->match, action);
		action += used + (action[used] == ',');
	}
}

static bool
flows_allow(const struct plan *plan, struct call call)
{
	uint32_t registers[REGISTERS] = { 0 };

	registers[number(SUBJECT)] = OWN;
	registers[number(OUTWARD)] = call.egress;
	registers[number(OTHER)] = call.other;
	registers[number(CALLED)] = call.protocol << 16 | call.port;
	submit(plan, number(call.egress ? EGRESS : INGRESS), registers);
	return registers[number(DENIED)] == 0;
}

static bool
rules_allow(const struct group *group, struct call call)
{
	bool allowed = !(group->flags & (call.egress ? OVERLAY_PORT_EGRESS : OVERLAY_PORT_INGRESS));

	for (const struct overlay_record *each = group->rules; each < group->rules + RULE_COUNT;
	     each++) {
		const uint64_t size = UINT64_C(1) << (32 - each->rule.range.length);
		const bool is_other = each->rule.set != 0
		    ? group->members[each->rule.set] >> (call.other - NET - 4) & 1
		    : call.other - each->rule.range.address < size;

		allowed |= each->rule.egress == call.egress && is_other &&
		    (each->rule.protocol == 0 || each->rule.protocol == call.protocol) &&
		    (each->rule.last == 0 ||
		        (call.port >= each->rule.first && call.port <= each->rule.last));
	}
	return allowed;
}

static struct overlay_record
draft_rule(void)
{
	static const uint32_t lengths[] = { 0, 16, 29, 30, 31, 32 };
	struct overlay_record record = { OVERLAY_PORT_RULE,
		.rule = { roll(2), PICK(protocols), .set = roll(2) ? 1 + roll(SET_COUNT) : 0 } };

	if (record.rule.set == 0) {
		record.rule.range.length = PICK(lengths);
		record.rule.range.address =
		    (NET + 4 + roll(ADDRESSES)) & overlay_mask(record.rule.range.length);
	}
	if ((record.rule.protocol == IPPROTO_TCP || record.rule.protocol == IPPROTO_UDP) &&
	    roll(4)) {
		record.rule.first = 1 + roll(UINT16_MAX >> roll(16));
		record.rule.last =
		    record.rule.first + (roll(65536 - record.rule.first) >> roll(16));
	}
	return record;
}

#define ADD(records, ...) \
	buffer_append( \
	    records, &(struct overlay_record){ __VA_ARGS__ }, sizeof(struct overlay_record))

/* Returns a sealed plan, which ends with the port and its rules. */
static int
draft_group(struct group *group)
{
	struct buffer records = { 0 };

	group->flags = (roll(8) ? OVERLAY_PORT_INGRESS : 0) | (roll(8) ? OVERLAY_PORT_EGRESS : 0);
	ADD(&records, OVERLAY_NETWORK, .network = { 100, 1450, { NET, 16 }, 0 });
	ADD(&records, OVERLAY_MEMBER, .member = { OWN, HERE, { 0x52 } });
	for (uint32_t set = 1; set <= SET_COUNT; set++) {
		group->members[set] = roll(1 << ADDRESSES);
		ADD(&records, OVERLAY_SET, .set = set);
		for (uint32_t i = 0; i < ADDRESSES; i++) {
			if (group->members[set] >> i & 1)
				ADD(&records, OVERLAY_SET_ADDRESS, .address = NET + 4 + i);
		}
	}
	ADD(&records, OVERLAY_PORT, .port = { OWN, group->flags, "tap0", { 0x52 } });
	for (size_t i = 0; i < RULE_COUNT; i++)
		group->rules[i] = draft_rule();
	buffer_append(&records, group->rules, sizeof(group->rules));
	const int fd = file_seal("plan", buffer_slice(&records));

	buffer_free(&records);
	return fd;
}

/* Most ports are at an edge of some rule's. */
static struct call
draft_call(const struct group *group)
{
	const struct overlay_record *near = &PICK(group->rules);
	const uint16_t ports[] = { near->rule.first - 1, near->rule.first, near->rule.last,
		near->rule.last + 1,
		near->rule.first + roll(near->rule.last - near->rule.first + 1) };
	struct call call = { roll(2), .port = PICK(ports) };

	call.protocol = protocols[roll(COUNT(protocols) - 1)];
	call.other = NET + 4 + roll(ADDRESSES);
	return call;
}

START_TEST(flows_allow_just_what_the_rules_do)
{
	size_t allowed = 0;

	dice_seed(_i);
	for (int round = 0; round < GROUPS; round++) {
		struct overlay_plan loaded;
		struct group group;
		struct plan plan;
		struct vpc vpc;
		const int fd = draft_group(&group);

		ck_assert_int_eq(overlay_plan_load(fd, &settings, &loaded), 0);
		vpc_init(&vpc, &settings, loaded);
		vpc.states[loaded.count - RULE_COUNT - 1].port = 1;
		plan_init(&plan);
		pipeline_plan(&vpc, &plan);
		for (int i = 0; i < CALLS; i++) {
			const struct call call = draft_call(&group);

			if (flows_allow(&plan, call) != rules_allow(&group, call))
				ck_abort_msg("group %d, egress %u: protocol %u, port %u, with %#x",
				    round, call.egress, call.protocol, call.port, call.other);
			allowed += rules_allow(&group, call);
		}
		plan_free(&plan);
		vpc_free(&vpc);
		close(fd);
	}
	ck_assert(allowed > GROUPS * CALLS / 5 && allowed < GROUPS * CALLS * 4 / 5);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, flows_allow_just_what_the_rules_do, 0, 3);
}
