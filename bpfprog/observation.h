/*
 * What a pod did, as the eBPF programs, a guest and the supervisor each tell the observer of it;
 * and the marks by which all of them know what to refuse and what to tell.
 *
 * Both the kernel's side and ours include this, so it has only the kernel's own types.
 */
#ifndef BPFPROG_OBSERVATION_H
#define BPFPROG_OBSERVATION_H

#include <linux/types.h>

#define OBSERVATION_TARGET_MAX 4095 /* the longest path that the kernel has */
#define OBSERVATION_DETAIL_MAX 4096
#define OBSERVATION_ALIASES_MAX 192
#define OBSERVATION_COMMAND_SIZE 16

enum behavior {
	BEHAVIOR_OPEN,
	BEHAVIOR_EXEC,
	BEHAVIOR_NETWORK,
	BEHAVIOR_PROTOCOL,
	BEHAVIOR_DNS,
	BEHAVIORS,
};

/* The outermost thing that a flow's first data shows. */
enum flow_class {
	FLOW_UNCLASSIFIED,
	FLOW_SSH,
	FLOW_TLS,
	FLOW_DNS,
	FLOW_HTTP1,
	FLOW_HTTP2,
	FLOW_QUIC,
	FLOW_CLASSES,
};

/*
 * An act's marks are those of its behavior as a whole, and of every value that matches it. The
 * first three come from policies that enforce, and the rest from those that monitor.
 */
#define MARK_DENY 0x01U    /* a value: some policy denies it */
#define MARK_ALLOW 0x02U   /* a value: some policy allows it */
#define MARK_CLOSED 0x04U  /* a behavior: some policy denies "*" */
#define MARK_REPORT 0x08U  /* a value: some policy denies it */
#define MARK_EXPECT 0x10U  /* a value: each policy that watches the behavior allows it */
#define MARK_WATCHED 0x20U /* a behavior: some policy reports what it does not allow */
#define MARKS 0x3fU

static inline int
marks_deny(__u32 marks)
{
	return (marks & MARK_DENY) != 0 || (marks & (MARK_CLOSED | MARK_ALLOW)) == MARK_CLOSED;
}

/* Might the act be a finding? If not, it is neither sent nor counted. */
static inline int
marks_tell(__u32 marks)
{
	return marks_deny(marks) || (marks & MARK_REPORT) != 0 ||
	    (marks & (MARK_WATCHED | MARK_EXPECT)) == MARK_WATCHED;
}

#define OBSERVATION_DENIED 0x01U /* a policy that enforces refused it */
#define OBSERVATION_CUT 0x02U    /* the target or the detail is incomplete */

/*
 * The target follows, then the detail, and then the aliases. Nothing ends or pads them.
 *
 *   behavior   target                        detail
 *   open       the file's resolved path
 *   exec       the same                      the arguments, each ended by a NUL
 *   network    the address's name, or none
 *   protocol   the first ALPN name, or none  the address's name, or none
 *   dns        the name asked for
 *
 * Names are in lower case, with dots between their labels and none at the end.
 *
 * An open's or an exec's aliases are the values that match it only by way of a symbolic link. Each
 * is a byte for its enum runtime_match, its text and a NUL.
 */
struct observation {
	__u32 pod; /* its endpoint's id. From a guest it is ignored: the channel says who sent it */
	__u32 count; /* how often it happened, at least once */
	__u32 pid;   /* as the kernel that saw it numbers them, or 0 */
	__u16 target_length, detail_length;
	__u8 behavior, flags;
	__u8 flow_class; /* of a protocol */
	__u8 transport;  /* of a network or a protocol: the IP protocol's number */
	__u16 port;      /* with these, the destination's, or 0 */
	__u16 aliases_length;
	__u8 address[16]; /* IPv4 in its mapped form; zeros if only the name is known */
	char command[OBSERVATION_COMMAND_SIZE]; /* the thread's name; NULs fill any room */
};

/* Where the kernel's observations come from. */
enum probe {
	PROBE_HOOKS,  /* opens and execs */
	PROBE_TRACER, /* the arguments of execs */
	PROBE_EGRESS, /* destinations and protocols */
	PROBE_QUESTIONS,
	PROBES,
};

enum loss {
	LOSS_RING_FULL,
	LOSS_RATE,       /* the pod was over its share of the ring */
	LOSS_UNREADABLE, /* a path, an argument or a name could not be read */
	LOSS_TABLE_FULL,
	LOSSES,
};

/* The only value of an array that can be mapped, so that reading it needs no bpf(2). */
struct losses {
	__u64 counts[PROBES][LOSSES]; /* since the map was made */
};

#endif
