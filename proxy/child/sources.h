/* Where the observer's events come from and go to, and why one may be lost on the way. */
#ifndef PROXY_CHILD_SOURCES_H
#define PROXY_CHILD_SOURCES_H

#include "bpfprog/observation.h"

#define SOURCE_WHY_SIZE 256

enum event_source {
	/* The node's own kernel. */
	SOURCE_HOOKS = PROBE_HOOKS,
	SOURCE_TRACER = PROBE_TRACER,
	SOURCE_EGRESS = PROBE_EGRESS,
	SOURCE_QUESTIONS = PROBE_QUESTIONS,
	SOURCE_SUPERVISOR, /* the workers, for pods with no NIC */
	SOURCE_GUESTS,
	/* These two take findings. */
	SOURCE_REPORTS,
	SOURCE_PUSH,
	SOURCES,
};

#define SOURCE_NAMES \
	"hooks", "tracer", "egress", "questions", "supervisor", "guests", "reports", "push"

enum source_state {
	SOURCE_IDLE, /* no pod needs it */
	SOURCE_STARTING,
	SOURCE_AVAILABLE,
	SOURCE_FAILED,
	SOURCE_STATES,
};

#define SOURCE_STATE_NAMES "idle", "starting", "available", "failed"

enum drop {
	DROP_RING_FULL = LOSS_RING_FULL,
	DROP_RATE = LOSS_RATE,
	DROP_UNREADABLE = LOSS_UNREADABLE,
	DROP_TABLE_FULL = LOSS_TABLE_FULL,
	DROP_QUEUE_FULL,
	DROP_UNDECODABLE,
	DROP_FORBIDDEN,    /* its sender may not speak for that pod, or of that behavior */
	DROP_UNATTRIBUTED, /* no such pod is known */
	DROP_UNEXPLAINED,  /* a denial that no policy accounts for */
	DROP_REPORT_FULL,
	DROP_WRITE_FAILED,
	DROP_SEND_FAILED,
	DROP_DAMAGED,       /* a stored report that could not be read back */
	DROP_FOLDER_FULL,   /* a whole report, removed before its time */
	DROP_OBSERVER_DIED, /* all that one held, which nobody can count */
	DROPS,
};

#define DROP_NAMES \
	"ring_full", "rate", "unreadable", "table_full", "queue_full", "undecodable", "forbidden", \
	    "unattributed", "unexplained_denial", "report_full", "write_failed", "send_failed", \
	    "damaged", "folder_full", "observer_died"

#endif
