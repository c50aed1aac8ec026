#include <string.h>

#include "conf/placed/state.h"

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
