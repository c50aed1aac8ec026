#include <stdio.h>
#include <string.h>

#include "monitor/switch/bridge.h"
#include "monitor/switch/tool.h"

#define OFCTL "ovs-ofctl", "--protocols=OpenFlow14", "--no-names"
#define TARGET "unix:%s/%s.mgmt"
#define TARGET_SIZE (SWITCH_PATH_SIZE + NAME_SIZE + 16)

/* The filter may be NULL. Returns as plan_compare() does. */
static int
compare(const char *target, const char *filter, struct plan *plan, struct buffer *changes,
    struct buffer *fault)
{
	const char *const arguments[] = { OFCTL, "dump-flows", target, filter, NULL };
	struct buffer listing = { 0 };
	int result = tool_run(arguments, SLICE(""), &listing, fault);

	if (result == 0 && (result = plan_compare(plan, buffer_slice(&listing), changes)) < 0)
		buffer_printf(fault, "cannot read the flows of %s: %s", target, strerror(-result));
	buffer_free(&listing);
	return result;
}

int
bridge_apply(const char *run_dir, const char *name, struct plan *plan, struct buffer *fault)
{
	char target[TARGET_SIZE];
	const char *const arguments[] = { OFCTL, "--bundle", "add-flows", target, "-", NULL };
	struct buffer changes = { 0 };

	snprintf(target, sizeof(target), TARGET, run_dir, name);
	int result =
	    compare(target, plan->exclusive ? NULL : PLAN_COOKIE_FILTER, plan, &changes, fault);
	/* Adding replaces whatever has the same match, so then everybody's flows must be seen. */
	if (result > 0 && !plan->exclusive)
		result = compare(target, NULL, plan, &changes, fault);
	if (result >= 0 && buffer_length(&changes) > 0)
		result = tool_run(arguments, buffer_slice(&changes), NULL, fault);
	buffer_free(&changes);
	return result;
}

int
bridge_flush_zone(const char *run_dir, const char *name, uint16_t zone, struct buffer *fault)
{
	char target[TARGET_SIZE], number[8];
	const char *const arguments[] = { OFCTL, "ct-flush-zone", target, number, NULL };

	snprintf(target, sizeof(target), TARGET, run_dir, name);
	snprintf(number, sizeof(number), "%u", zone);
	return tool_run(arguments, SLICE(""), NULL, fault);
}

int
bridge_flush_caller(
    const char *run_dir, const char *name, uint16_t zone, const char *address, struct buffer *fault)
{
	char target[TARGET_SIZE], where[16], caller[32];
	const char *const arguments[] = { OFCTL, "ct-flush", target, where, caller, NULL };

	snprintf(target, sizeof(target), TARGET, run_dir, name);
	snprintf(where, sizeof(where), "zone=%u", zone);
	snprintf(caller, sizeof(caller), "ct_nw_src=%s", address);
	return tool_run(arguments, SLICE(""), NULL, fault);
}
