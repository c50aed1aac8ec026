/*
 * What the publisher remembers of the store, for this folder alone: each project's policy, where
 * its pods are, and what each node has been sent. A change marks the nodes that it may touch, and
 * those are built again, an organisation at a time in turn.
 */
#ifndef CONF_DIRECTOR_PUBLISH_FLEET_H
#define CONF_DIRECTOR_PUBLISH_FLEET_H

#include <sys/queue.h>

#include "conf/director/controller/controller.h"
#include "conf/director/policy/project.h"
#include "conf/policy/policy.h"
#include "conf/sign/sign.h"

#define SINCE_ALWAYS 1 /* for a pod's news: no task is done while it is on its way */

/* A project, or the cluster. */
struct holding {
	char namespace[NAMESPACE_SIZE];
	json_t *objects[DECLARED_KINDS]; /* by name, as declared_essence() gives them */
	json_t *profiles;                /* by name: { spec, note }, and once signed its text */
	json_t *vpcs;                    /* as a project has them */
	struct project declared;         /* see holding_declared() */
	json_t *named;                   /* the other namespaces that it names, as keys */
	struct policy *policy;           /* see holding_policy() */
	bool declared_stale, policy_stale;
	int64_t touched_at,
	    linked_at; /* the turns in which its nodes, and its peers', were marked */
	LIST_HEAD(, replica) replicas;
};

struct replica {
	struct holding *holding;
	struct fleet_node *node;
	char host[HOST_SIZE], workload[NAME_SIZE];
	char address[ADDRESS_TEXT_SIZE]; /* or "" */
	bool ready;
	LIST_ENTRY(replica) of_holding, of_node, of_workload;
};

LIST_HEAD(replica_list, replica);

/* A bundle that has no outcome yet, and the oldest revision of the store that it brings. */
struct flight {
	uint64_t revision;
	int64_t since; /* 0 if there is none */
};

struct fleet_node {
	char name[NAME_SIZE], uid[STORE_UID_SIZE];
	bool joined, connected;
	struct replica_list replicas;

	struct lane *lane; /* while it waits to be built */
	int64_t since;     /* the oldest change that it waits with */
	TAILQ_ENTRY(fleet_node) waiting;

	char note[SIGN_DIGEST_SIZE]; /* of the bundle's contents */
	uint64_t revision, applied;
	struct flight flights[2]; /* the oldest, and all later ones */
	char why[256];            /* the node has refused something; or "" */
	bool reissued;
	json_t *located;  /* the hosts whose addresses its bundle has, as keys */
	json_t *left_out; /* namespaces, likewise */
	json_t *policies; /* RuntimePolicies by name: [digest, the revision that brought it] */
	json_t *profiles; /* by directive: [note, whether it is in force] */
	json_t *report;   /* or NULL */
};

/* An organisation's nodes that wait. */
struct lane {
	char organization[NAMESPACE_SIZE];
	TAILQ_HEAD(, fleet_node) nodes;
	TAILQ_ENTRY(lane) next;
};

struct fleet {
	struct hash holdings, nodes, replicas, workloads, lanes;
	TAILQ_HEAD(, lane) turns;
	int64_t turn;
	int64_t seen;     /* the store's revision up to which it has marked nodes */
	uint64_t cursor;  /* for directive_news() */
	json_t *unfolded; /* RuntimePolicies whose status may be behind, by their names on nodes */
	int64_t folded;   /* when */
	bool starting;    /* some node is yet to be built for the first time */
};

extern struct fleet fleet;

/* fleet.c */

void fleet_start(void);
void fleet_free(void);
/* These two make one if there is none. */
struct holding *fleet_holding(const char *namespace);
struct fleet_node *fleet_node(const char *name);
struct holding *fleet_find_holding(const char *namespace);
struct fleet_node *fleet_find_node(const char *name);
/* The node that is next to be built, or NULL. It no longer waits. */
struct fleet_node *fleet_next(void);
/* An urgent one goes before the rest of its organisation's. */
void fleet_mark(struct fleet_node *node, const char *namespace, int64_t since, bool urgent);
/* Takes an object that has changed. Its spec is NULL if it is gone. Other kinds are ignored. */
void fleet_take(const struct store_object *object, int64_t since);
/* Visits each project that may have this one's workloads as peers. */
void holding_each_linked(
    struct holding *holding, void (*visit)(struct holding *linked, void *context), void *context);

/* holding.c */

const struct project *holding_declared(struct holding *holding);
/* NULL if it does not compile. */
const struct policy *holding_policy(struct holding *holding);
void holding_free(void *value);

/* build.c */

/* Builds nodes that wait, for a short while, and writes the directives that differ. */
int build_waiting(struct controller_turn *turn);

/* status.c */

/* Notes that the status of each of this node's RuntimePolicies may have changed. */
void status_touch(const struct fleet_node *node);
int status_write(struct controller_turn *turn);

#endif
