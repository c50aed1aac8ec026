#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/switch/plan.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define ACTIONS " actions="

/* One line of a listing. */
struct listed {
	uint64_t cookie, table;
	struct switch_counters counters;
	struct slice match, actions;
};

void
plan_init(struct plan *plan)
{
	*plan =
	    (struct plan){ .flows = STAILQ_HEAD_INITIALIZER(plan->flows), .cookie = PLAN_COOKIE };
}

void
plan_free(struct plan *plan)
{
	hash_free(&plan->by_match, free);
	plan_init(plan);
}

struct flow *
plan_add(struct plan *plan, uint32_t id, const char *format, ...)
{
	static char text[PLAN_TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	const size_t length = (size_t)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	const char *end = strstr(text, ACTIONS);
	if (length >= sizeof(text) || end == NULL)
		log_fatal("cannot write the flow %s", text);
	const size_t match = (size_t)(end - text);
	struct flow *flow = hash_get(&plan->by_match, text, match);
	if (flow != NULL)
		return flow;
	flow = calloc(1, sizeof(*flow) + length + 1);
	if (flow == NULL || hash_put(&plan->by_match, text, match, flow) != 0)
		log_fatal("out of memory");
	memcpy(flow->match, text, length);
	flow->match[match] = '\0';
	flow->actions = flow->match + match + strlen(ACTIONS);
	flow->cookie = plan->cookie | id;
	STAILQ_INSERT_TAIL(&plan->flows, flow, entry);
	return flow;
}

static bool
read_number(struct slice head, const char *name, uint64_t *value)
{
	const char *start = memmem(head.data, head.length, name, strlen(name));
	char digits[24] = "", *end;

	if (start == NULL)
		return false;
	const struct slice rest = slice_after(head, (size_t)(start - head.data) + strlen(name));
	memcpy(digits, rest.data, rest.length < sizeof(digits) ? rest.length : sizeof(digits) - 1);
	*value = strtoull(digits, &end, 0);
	return end > digits && *end == ',';
}

/* " cookie=0x0, duration=1s, table=0, n_packets=0, n_bytes=0, [flags ]MATCH actions=ACTIONS" */
static bool
read_line(struct slice line, struct listed *listed)
{
	const char *actions = memmem(line.data, line.length, ACTIONS, strlen(ACTIONS));

	if (actions == NULL)
		return false;
	const struct slice head = { line.data, (size_t)(actions - line.data) };
	const char *space = memrchr(head.data, ' ', head.length);
	if (space == NULL)
		return false;
	listed->actions = slice_after(line, head.length + strlen(ACTIONS));
	listed->match = slice_after(head, (size_t)(space + 1 - head.data));
	/* A flow that matches everything at the default priority has only its counters there. */
	if (listed->match.length > 0 && listed->match.data[listed->match.length - 1] == ',')
		listed->match.length = 0;
	return read_number(head, " cookie=", &listed->cookie) &&
	    read_number(head, " table=", &listed->table) &&
	    read_number(head, " n_packets=", &listed->counters.packets) &&
	    read_number(head, " n_bytes=", &listed->counters.bytes);
}

static void
judge(struct plan *plan, const struct listed *listed, struct buffer *changes)
{
	const int length = (int)listed->match.length;
	static char match[PLAN_TEXT_SIZE];

	snprintf(match, sizeof(match), "table=%" PRIu64 ",%.*s", listed->table, length,
	    listed->match.data);
	struct flow *flow = hash_get(&plan->by_match, match, strlen(match));
	const bool alike = flow != NULL && slice_equal(listed->actions, slice_of(flow->actions));

	if (!plan->exclusive && listed->cookie >> 32 != PLAN_COOKIE >> 32) {
		/* Another's copy will do for a flow that we never have to take away. */
		if (flow != NULL)
			flow->state =
			    alike && flow->cookie == PLAN_COOKIE ? FLOW_STANDING : FLOW_TAKEN;
	} else if (alike && listed->cookie == flow->cookie) {
		flow->state = FLOW_STANDING;
		if (flow->counters != NULL)
			*flow->counters = listed->counters;
	} else {
		buffer_printf(changes, "delete_strict ");
		/* Given a cookie, the switch goes through all that have it, for each deletion. */
		if (!plan->exclusive)
			buffer_printf(changes, "cookie=%#" PRIx64 "/-1,", listed->cookie);
		buffer_printf(
		    changes, "table=%" PRIu64 ",%.*s\n", listed->table, length, listed->match.data);
		plan->removed++;
	}
}

int
plan_compare(struct plan *plan, struct slice listing, struct buffer *changes)
{
	struct flow *flow;

	buffer_free(changes);
	plan->added = plan->removed = 0;
	STAILQ_FOREACH (flow, &plan->flows, entry)
		flow->state = FLOW_MISSING;
	while (listing.length > 0) {
		const char *end = memchr(listing.data, '\n', listing.length);
		struct listed listed;

		if (end == NULL)
			return -EPROTO;
		const struct slice line = { listing.data, (size_t)(end - listing.data) };
		listing = slice_after(listing, line.length + 1);
		/* Each part of a long listing has a heading. */
		if (line.length > 5 && memcmp(line.data, "OFPST", 5) == 0)
			continue;
		if (!read_line(line, &listed))
			return -EPROTO;
		judge(plan, &listed, changes);
	}
	STAILQ_FOREACH (flow, &plan->flows, entry) {
		if (flow->state != FLOW_MISSING)
			continue;
		buffer_printf(changes, "add cookie=%#" PRIx64 ",%s" ACTIONS "%s\n", flow->cookie,
		    flow->match, flow->actions);
		plan->added++;
	}
	return changes->failed ? -ENOMEM : (int)plan->added;
}

const char *
plan_format_mac(const uint8_t mac[6], char text[SWITCH_MAC_SIZE])
{
	snprintf(text, SWITCH_MAC_SIZE, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
	    mac[3], mac[4], mac[5]);
	return text;
}
