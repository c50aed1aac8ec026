/*
 * The pods on this node. pod.c keeps the table, and pod_life.c takes each pod through its states:
 * PENDING, READY, DRAINING, then gone.
 */
#ifndef PROXY_ENGINE_PODS_POD_H
#define PROXY_ENGINE_PODS_POD_H

#include "conf/policy/policy.h"
#include "conf/yaml/report.h"
#include "privsep/monitor.h"
#include "proxy/child/peers.h"
#include "proxy/child/table.h"
#include "proxy/engine/pods/cgroup.h"
#include "proxy/engine/pods/confine.h"
#include "proxy/engine/pods/health.h"
#include "proxy/engine/pods/network.h"
#include "proxy/engine/pods/vmm.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/plans.h"

struct client;

struct pod {
	TAILQ_ENTRY(pod) entry;
	/* These are stored. */
	struct endpoint endpoint;
	uint64_t lease; /* lets its holder attach again */
	bool started;   /* its sandbox stands; or it is someone else's, and has a place */
	bool held;      /* back from READY, by whoever declared it */
	struct vmm vmm;
	struct confine confine;
	struct cgroup cgroup;

	struct pod_plan plan;
	struct client *holder;
	uint64_t orphaned;     /* if not 0, it leaves at this time unless a holder attaches */
	uint64_t drain_end;    /* while DRAINING */
	uint64_t ready_serial; /* if not 0, it is READY but not every child knows */
	bool listening;
	uint64_t epoch; /* its VPC's, when its listeners were last looked at */
	uint8_t drained[PUBLISH_WORKERS_MAX + 1]; /* how far each worker has got */
	struct health health;
	/* Under SPIRE or a director. With neither, the keeper has not said yet. */
	bool has_svid;
	char svid_lack[FETCH_FAILURE_SIZE];
	struct network_flows flows;
};

struct pods {
	TAILQ_HEAD(, pod) all; /* oldest first */
	struct hash by_id;
	uint32_t last_id;
};

extern struct pods pods;

typedef void pod_variable_fn(void *context, const char *name, const char *value);

/* An empty name asks for a new one. Returns NULL, and says why. */
struct pod *pod_create(
    const struct policy_workload *workload, const char *name, struct buffer *why);
/* The same from a draft, whose name may be empty and whose address may be zeros. */
struct pod *pod_add(const struct policy_workload *workload, const struct endpoint *draft,
    const struct cgroup *cgroup, struct buffer *why);
bool pod_check_name(const char *name, struct buffer *why);
/* Enters a stored pod in the table, for pods_resume(). */
struct pod *pod_restore(const struct endpoint *endpoint, uint64_t lease, bool started);
struct pod *pod_find(uint32_t id);
struct pod *pod_find_name(const char *name);
struct pod *pod_find_cid(uint32_t cid);
/* NULL if the policy no longer has it. */
const struct policy_workload *pod_workload(const struct pod *pod);
/* Does the policy let this node have pods of it? If not, it explains. */
bool pod_may_run(const struct policy_workload *workload, struct buffer *why);
struct endpoint pod_as_published(const struct pod *pod);
/* As the operator is told: READY only once every child knows, and its flows stand. */
enum endpoint_state pod_shown_state(const struct pod *pod);
/* The one that it has here, or that it declared with its cgroup; or zeros. */
const struct address *pod_shown_address(const struct pod *pod);
const char *pod_state_name(enum endpoint_state state);
void pod_visit_placeholders(const struct pod *pod, pod_variable_fn *visit, void *context);
/* As publish_laggard(), with the pod's own worker and policies. The pod may be NULL. */
const char *pod_laggard(const struct pod *pod, uint64_t serial);
void pods_count(size_t counts[ENDPOINT_DRAINING + 1]);
/* Removes it at once, and closes its connections. */
void pod_remove(struct pod *pod);
/* The same for one that could not be opened, so its generation may be declared again. */
void pod_destroy(struct pod *pod);
/* Frees the CID or vsock_path of a pod that is about to be removed. */
void pod_vacate(struct pod *pod);

/* The rest is in pod_life.c. */

void pod_start(struct pod *pod);
/* Between PENDING and READY. Fails, and stays PENDING, if a listener cannot be bound. */
int pod_set_ready(struct pod *pod, bool ready);
void pod_hold(struct pod *pod, bool held);
void pod_set_ports(struct pod *pod, const uint16_t *ports, uint32_t count);
void pod_drain(struct pod *pod);
/* Have its callers finished, or run out of time? */
bool pod_is_drained(const struct pod *pod);
/* Gives it a moment to finish, then removes it. */
void pod_leave(struct pod *pod);

/* Opens the restored pods at the monitor. "unbroken" says that only the engine was away. */
void pods_resume(bool unbroken);
void pods_follow_policy(struct report *report);
/* Returns whether the node is stopping and no connection is left. */
bool pods_review(void);
int pods_take_drained(uint32_t worker, struct message *message);

#endif
