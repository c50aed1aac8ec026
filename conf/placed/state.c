#include "conf/placed/state.h"
#include "privsep/slice.h"

static const struct {
	const char *name, *text;
} reasons[PLACED_REASONS] = {
	[PLACED_NO_REASON] = { "", "" },
	[PLACED_VM_BOOT_FAILED] = { "VMBootFailed", "its microVM did not boot, or stopped" },
	[PLACED_SVID_TIMEOUT] = { "SVIDTimeout", "its certificate has not been issued" },
	[PLACED_HEALTH_CHECK_FAILED] = { "HealthCheckFailed",
	    "the app does not answer on its target ports" },
	[PLACED_SUPERVISOR_UNAVAILABLE] = { "SupervisorUnavailable",
	    "its node's supervisor is not serving" },
	[PLACED_SANDBOX_FAILED] = { "SandboxFailed", "its sandbox could not be built, or stopped" },
	[PLACED_IMAGE_UNAVAILABLE] = { "ImageUnavailable",
	    "its image is missing or damaged, lacks that tag or digest, or names no command" },
	[PLACED_COMMAND_FAILED] = { "CommandFailed",
	    "its command was not found or cannot be executed" },
	[PLACED_EXITED] = { "Exited", "its command ended" },
	[PLACED_SPEC_REFUSED] = { "SpecRefused", "its node does not accept the signed spec" },
	[PLACED_POD_REFUSED] = { "PodRefused",
	    "its node has no address for it, or no approved profile for its image" },
	[PLACED_LEASE_EXPIRED] = { "LeaseExpired", "it was fenced when its node's lease ran out" },
	[PLACED_AWAITS_POLICY] = { "AwaitingPolicy", "its node does not have its policy yet" },
	[PLACED_AWAITS_LEASE] = { "AwaitingLease", "its node does not have a lease yet" },
	[PLACED_AWAITS_NODE] = { "AwaitingNode", "its node is not ready for it yet" },
	[PLACED_AWAITS_NETWORK] = { "AwaitingNetwork", "its port in the VPC does not stand yet" },
};

void
placed_state_put(struct message *message, const struct placed_state *state)
{
	message_put_string(message, state->pod);
	message_put_number(message, state->phase);
	message_put_number(message, state->reason);
	message_put_number(message, state->restarts);
	message_put_number(message, state->exit_status);
	message_put_address(message, &state->address);
}

int
placed_state_get(struct message *message, struct placed_state *state)
{
	message_get_string(message, state->pod, sizeof(state->pod));
	state->phase = message_get_up_to(message, PLACED_PHASES - 1);
	const uint32_t reason = message_get_up_to(message, UINT32_MAX);

	state->reason = reason < PLACED_REASONS ? reason : PLACED_NO_REASON;
	message_get_u32(message, &state->restarts);
	state->exit_status = message_get_up_to(message, UINT8_MAX);
	return message_get_address(message, &state->address);
}

json_t *
placed_state_report(const struct placed_state *state)
{
	char address[ADDRESS_TEXT_SIZE];
	const bool has_address = !address_equal(&state->address, &(struct address){ { 0 } });

	return json_pack("{ss sI ss* so* ss*}", "phase", placed_phase_name(state->phase),
	    "restarts", (json_int_t)state->restarts, "reason",
	    state->reason != PLACED_NO_REASON ? placed_reason_name(state->reason) : NULL,
	    "exitStatus", state->reason == PLACED_EXITED ? json_integer(state->exit_status) : NULL,
	    "address", has_address ? address_format(&state->address, address) : NULL);
}

static bool
says(const json_t *report, const char *key, const char *word)
{
	const char *text = json_string_value(json_object_get(report, key));

	return text != NULL && strcmp(text, word) == 0;
}

static uint32_t
number_up_to(const json_t *report, const char *key, uint32_t most)
{
	const json_int_t number = json_integer_value(json_object_get(report, key));

	return number < 0 || number > most ? 0 : (uint32_t)number;
}

bool
placed_state_read(const json_t *report, struct placed_state *state)
{
	const char *address = json_string_value(json_object_get(report, "address"));

	state->reason = PLACED_NO_REASON;
	for (enum placed_reason each = 0; each < PLACED_REASONS; each++) {
		if (says(report, "reason", placed_reason_name(each)))
			state->reason = each;
	}
	state->restarts = number_up_to(report, "restarts", INT32_MAX);
	state->exit_status = number_up_to(report, "exitStatus", UINT8_MAX);
	if (address == NULL || address_parse(slice_of(address), &state->address) != 0)
		state->address = (struct address){ { 0 } };
	for (enum placed_phase each = 0; each < PLACED_PHASES; each++) {
		if (says(report, "phase", placed_phase_name(each))) {
			state->phase = each;
			return true;
		}
	}
	return false;
}

bool
placed_state_equal(const struct placed_state *one, const struct placed_state *other)
{
	return strcmp(one->pod, other->pod) == 0 && one->phase == other->phase &&
	    one->reason == other->reason && one->restarts == other->restarts &&
	    one->exit_status == other->exit_status && address_equal(&one->address, &other->address);
}

const char *
placed_phase_name(enum placed_phase phase)
{
	static const char *const names[PLACED_PHASES] = { "CREATING", "RUNNING", "TERMINATING",
		"FAILED", "STOPPED" };

	return names[phase];
}

const char *
placed_reason_name(enum placed_reason reason)
{
	return reasons[reason].name;
}

const char *
placed_reason_text(enum placed_reason reason)
{
	return reasons[reason].text;
}
