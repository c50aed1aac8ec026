/*
 * nova-switch keeps a node's local routes and its flows in Open vSwitch. The engine says only which
 * addresses it wants; every route, argument and line of flow text is made here.
 */
#include <arpa/inet.h>
#include <string.h>

#include "monitor/helper/helper.h"
#include "monitor/switch/bridge.h"
#include "monitor/switch/flows.h"
#include "monitor/switch/route.h"
#include "monitor/switch/tool.h"
#include "privsep/file.h"

/* The pods of the present request. */
static struct address addresses[PODS_MAX];
static struct switch_result results[PODS_MAX];

static void
get_address(struct message *request, struct address *address)
{
	uint32_t number;

	message_get_u32(request, &number);
	number = htonl(number);
	*address = (struct address){ { [10] = 0xff, 0xff } };
	memcpy(address->bytes + 12, &number, sizeof(number));
}

/* The engine may be compromised: it can claim only the delegated subnet, and each address once. */
static int
check_request(const struct message *request, size_t count)
{
	const struct bounds *bounds = &helper.bounds;
	struct hash seen = { 0 };
	bool within = bounds->has_network;

	if (message_end(request) != 0)
		return -EBADMSG;
	for (struct address *each = addresses; within && each < addresses + count; each++)
		within = prefix_contains(&bounds->subnet, each) &&
		    !switch_reserves(&bounds->ovs, each) &&
		    hash_put(&seen, each, sizeof(*each), each) == 0;
	within = within && seen.count == count;
	hash_free(&seen, NULL);
	return within ? 0 : OUT_OF_BOUNDS;
}

static int
handle_route_add(struct message *request, struct buffer *fault)
{
	get_address(request, &addresses[0]);
	const int error = check_request(request, 1);
	return error != 0 ? error : route_add(&addresses[0]);
}

static int
handle_routes(struct message *request, struct buffer *fault)
{
	size_t count = 0;

	while (request->fields > 0 && count < PODS_MAX)
		get_address(request, &addresses[count++]);
	const int error = check_request(request, count);
	return error != 0 ? error : route_set_all(&helper.bounds.subnet, addresses, count);
}

/* No name may read as an option or a path. */
static bool
has_switch(const struct switch_settings *settings)
{
	bool sound = settings->run_dir[0] == '/' &&
	    strnlen(settings->run_dir, SWITCH_PATH_SIZE) < SWITCH_PATH_SIZE &&
	    address_is_ipv4(&settings->gateway) &&
	    (!address_is_ipv4(&settings->address) ||
	        prefix_contains(&helper.bounds.subnet, &settings->address));

	for (size_t i = 0; sound && i < SWITCH_NAME_COUNT; i++) {
		const char *name = settings->names[i];

		sound = strnlen(name, NAME_SIZE) < NAME_SIZE && strchr("-.", name[0]) == NULL &&
		    name[strspn(name, SWITCH_NAME_LETTERS)] == '\0';
	}
	return sound;
}

/* Notes who lacks a flow because another has its place. Returns false if that is every pod. */
static bool
note_taken(const struct plan *plan, const char *bridge, struct buffer *fault)
{
	const struct flow *flow;
	bool whole = true;

	STAILQ_FOREACH (flow, &plan->flows, entry) {
		if (flow->state != FLOW_TAKEN)
			continue;
		if (buffer_length(fault) == 0)
			buffer_printf(fault,
			    "bridge %s has another's flow in the place of ours: %s", bridge,
			    flow->match);
		if (flow->result != NULL)
			flow->result->calls = flow->result->admits = false;
		whole &= flow->result != NULL;
	}
	return whole;
}

static int
program(size_t count, struct buffer *fault)
{
	const struct switch_settings *settings = &helper.bounds.ovs;
	struct plan plans[SWITCH_WORKLOAD_BRIDGE + 1];
	struct buffer doubt = { 0 };
	struct survey survey;
	int error = survey_take(settings, &survey, &doubt);
	bool whole = buffer_length(&doubt) == 0;

	for (size_t i = 0; i < COUNT(plans); i++)
		plan_init(&plans[i]);
	if (error == 0) {
		flows_plan_vpc(&plans[SWITCH_VPC_BRIDGE], &helper.bounds, &survey);
		flows_plan_fixed(&plans[SWITCH_WORKLOAD_BRIDGE], &helper.bounds, &survey);
		for (size_t i = 0; i < count; i++)
			flows_plan_pod(
			    &plans[SWITCH_WORKLOAD_BRIDGE], &survey, &addresses[i], &results[i]);
	}
	/* The workload bridge leads, since it is the one that keeps things out. */
	for (size_t i = COUNT(plans); i-- > 0;) {
		if (error == 0)
			error =
			    bridge_apply(settings->run_dir, settings->names[i], &plans[i], fault);
		if (error == 0)
			whole &= note_taken(&plans[i], settings->names[i], &doubt);
		plan_free(&plans[i]);
	}
	for (size_t i = 0; !whole && i < count; i++)
		results[i].calls = results[i].admits = false;
	if (buffer_length(fault) == 0)
		buffer_append_slice(fault, buffer_slice(&doubt));
	buffer_free(&doubt);
	return error;
}

static int
handle_flows(struct message *request, struct buffer *fault)
{
	bool named = true;
	size_t count = 0;

	memset(results, 0, sizeof(results));
	for (; request->fields > 0 && count < PODS_MAX; count++) {
		bool admits;

		message_get_u32(request, &results[count].id);
		get_address(request, &addresses[count]);
		message_get_bool(request, &admits);
		results[count].calls = true;
		results[count].admits = admits;
		named &= results[count].id != 0;
	}
	int error = check_request(request, count);
	if (error != 0 || !named || !has_switch(&helper.bounds.ovs))
		return error != 0 ? error : OUT_OF_BOUNDS;
	const int lock = tool_take_turn(helper.bounds.run_dir, "switch", fault);
	if (lock < 0)
		return lock;
	error = program(count, fault);
	close(lock);
	if (error != 0)
		return error;
	return file_seal(
	    "nova-flows", (struct slice){ (const char *)results, count * sizeof(results[0]) });
}

int
main(int argc, char **argv)
{
	static const struct helper_handler handlers[] = {
		{ SWITCH_ROUTE_ADD, FROM_ENGINE, handle_route_add },
		{ SWITCH_ROUTES, FROM_ENGINE, handle_routes },
		{ SWITCH_FLOWS, FROM_ENGINE, handle_flows },
	};

	helper_init("switch", HELPER_KEEP(CAP_NET_ADMIN), argc, argv);
	return helper_serve(handlers, COUNT(handlers));
}
