/* An endpoint that this worker serves, and all the connections that belong to it. */
#ifndef PROXY_WORKER_POD_H
#define PROXY_WORKER_POD_H

#include <sys/queue.h>

#include "proxy/child/view.h"
#include "proxy/worker/share.h"

/* What a pod's datagram channels to this worker share. */
struct pod_datagrams {
	uint32_t sessions, pings;
	size_t held;             /* bytes that wait for their flows' sockets */
	uint64_t lines_whole_at; /* when its allowance of denial lines is whole again */
	uint64_t omitted[3];     /* denials with no line, by enum errand_kind */
	uint64_t omitted_since;  /* or 0 */
};

struct pod {
	struct endpoint endpoint;
	const struct policy_workload *workload; /* NULL if the policy no longer has it */
	const struct runtime_rules *rules;      /* NULL if no RuntimePolicy selects it */
	char address_text[ADDRESS_TEXT_SIZE];
	struct buffer audit_fields; /* those that are the same on every line */
	struct counters *counters;
	struct share *share;

	LIST_HEAD(, caller) callers;
	LIST_HEAD(, upstream) upstreams;
	struct hash pools;           /* by route */
	TAILQ_HEAD(, upstream) idle; /* in any pool, the oldest first */
	uint32_t idle_count;
	struct pod_datagrams datagrams;

	uint64_t draining_since; /* or 0 */
	bool drain_reported;
	LIST_ENTRY(pod) departure; /* once it has gone; its callers then only finish their output */
};

struct pod *pod_find(uint32_t id);
/* Follows the view. After a reload, closes what the new policy forbids. */
void pod_sync(bool reloaded);
/* Starts the handshakes that were waiting for the keeper. */
void pod_resume_handshakes(void);
/* The endpoint has lost its certificate: ends the calls and pooled connections that need one. */
void pod_end_unidentified(uint32_t id);
/* Runs timeouts and reports drained pods. Returns whether any has a reason to be called again. */
bool pod_tick(struct link *engine);
/* Is any caller connected, or are the last bytes of one still on their way? */
bool pod_any_caller(void);
/* Ends every exchange, so that each has its audit line. */
void pod_close_all(const char *reason);

#endif
