/* What a node says of a pod that was placed on it. Numbers never change. */
#ifndef CONF_PLACED_STATE_H
#define CONF_PLACED_STATE_H

#include <jansson.h>

#include "privsep/message.h"

enum placed_phase {
	PLACED_CREATING,    /* its endpoint is PENDING, or is yet to be made */
	PLACED_RUNNING,     /* READY */
	PLACED_TERMINATING, /* DRAINING */
	PLACED_FAILED,      /* it waits to be started again, or is up and cannot be reached */
	PLACED_STOPPED,     /* nothing of it is left, and it will not start again */
	PLACED_PHASES,
};

/* Tenants read these, so a node sends no text of its own. */
enum placed_reason {
	PLACED_NO_REASON,
	PLACED_VM_BOOT_FAILED,
	PLACED_SVID_TIMEOUT,
	PLACED_HEALTH_CHECK_FAILED,
	PLACED_SUPERVISOR_UNAVAILABLE,
	PLACED_SANDBOX_FAILED,
	PLACED_IMAGE_UNAVAILABLE,
	PLACED_COMMAND_FAILED,
	PLACED_EXITED,
	PLACED_SPEC_REFUSED,
	PLACED_POD_REFUSED,
	PLACED_LEASE_EXPIRED,
	PLACED_AWAITS_POLICY,
	PLACED_AWAITS_LEASE,
	PLACED_AWAITS_NODE,
	PLACED_AWAITS_NETWORK,
	PLACED_REASONS,
};

struct placed_state {
	char pod[NAME_SIZE];
	enum placed_phase phase;
	enum placed_reason reason;
	uint32_t restarts;
	uint32_t exit_status;   /* with PLACED_EXITED */
	struct address address; /* or zeros */
};

void placed_state_put(struct message *message, const struct placed_state *state);
/* A reason that this version does not know is read as none. */
int placed_state_get(struct message *message, struct placed_state *state);
/* As a SESSION_REPORT has it: phase, restarts, and perhaps reason, exitStatus and address. */
json_t *placed_state_report(const struct placed_state *state);
/* Leaves the pod's name alone. Returns false unless the report has a phase. */
bool placed_state_read(const json_t *report, struct placed_state *state);
bool placed_state_equal(const struct placed_state *one, const struct placed_state *other);

const char *placed_phase_name(enum placed_phase phase);
/* Such as "VMBootFailed", and a sentence for it. Both are "" for none. */
const char *placed_reason_name(enum placed_reason reason);
const char *placed_reason_text(enum placed_reason reason);

#endif
