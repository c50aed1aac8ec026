/*
 * What the controller remembers of VPCs: what each was compiled from, and how its hosts answered.
 * All of it can be read again from the store. While there is no VPC it is empty, and costs nothing.
 */
#ifndef CONF_DIRECTOR_COMPILE_ATLAS_H
#define CONF_DIRECTOR_COMPILE_ATLAS_H

#include <sys/queue.h>

#include "conf/director/compile/layout.h"
#include "conf/director/hub/directive.h"
#include "conf/sign/sign.h"

#define ATLAS_WHY_SIZE 512
#define ATLAS_MESSAGE_SIZE (ATLAS_WHY_SIZE + 2 * NAME_SIZE)
/* Beside objects, by kind and name, a VPC uses these: a TAP by its name; a router that it lacks. */
#define ATLAS_TAP "tap"
#define ATLAS_ROUTER "router"
#define ATLAS_NO_VPC "host %s cannot take PortSecurity %s: its novad.yaml has no \"vpc\""

/* One VPC on one host: its directive. */
struct atlas_site {
	char node[NAME_SIZE], digest[SIGN_DIGEST_SIZE], why[ATLAS_WHY_SIZE];
	enum directive_state state;
	uint64_t revision;
	bool reissued;  /* for being too old, since it was last applied */
	json_t *report; /* the host's word, unchecked; or NULL */
	/* The store's revisions: that this was built from, and that the host is known to have. */
	int64_t built, in_force;
	/* The oldest that is unanswered, so that tasks end though changes never stop. */
	struct {
		uint64_t revision;
		int64_t built;
	} awaited;
};

enum atlas_need {
	NEED_NOTHING,
	NEED_STATUS,
	NEED_COMPILING,
};

/* It is a VNI's, and outlives its VPC until every host has removed that. */
struct atlas_vpc {
	uint32_t vni;
	char name[STORE_NAME_SIZE];
	struct atlas_project *project;
	enum atlas_need need;
	struct hash sites; /* by node */
	/* From its last compilation. */
	struct hash uses;
	json_t *overridden; /* [node, port], by the name of an operator's PortSecurity */
	char fault[ATLAS_MESSAGE_SIZE]; /* what could not be compiled, or empty */
	bool withheld;                  /* for that, a host has not been told */
	TAILQ_ENTRY(atlas_vpc) entry;
};

struct atlas_project {
	char namespace[STORE_NAMESPACE_SIZE];
	TAILQ_HEAD(, atlas_vpc) vpcs;
	bool queued;
	TAILQ_ENTRY(atlas_project) entry;
};

extern struct atlas {
	bool loaded;
	int64_t seen;      /* every change up to this revision has marked its VPCs */
	uint64_t news;     /* for directive_news() */
	struct hash nodes; /* struct layout_node, by name */
	struct hash vpcs, projects;
	TAILQ_HEAD(, atlas_project) queue; /* those with a VPC that needs something */
	bool overrides_due;                /* the operators' PortSecurity needs its status */
} atlas;

/* atlas.c */

void atlas_clear(void);
struct atlas_vpc *atlas_find(uint32_t vni);
struct atlas_project *atlas_project(const char *namespace);
/* Finds or adds that VNI's, as this VPC, which needs compiling. */
void atlas_enter(uint32_t vni, const char *namespace, const char *name);
/* It may free the project too. */
void atlas_remove(struct atlas_vpc *vpc);
void atlas_mark(struct atlas_vpc *vpc, enum atlas_need need);
void atlas_dequeue(struct atlas_project *project);
void atlas_use(struct atlas_vpc *vpc, const char *kind, const char *name);
bool atlas_uses(const struct atlas_vpc *vpc, const char *kind, const char *name);
struct atlas_site *atlas_site(const struct atlas_vpc *vpc, const char *node);
void atlas_drop_site(struct atlas_vpc *vpc, const char *node);
bool atlas_is_connected(const char *node);
/*
 * Takes in a directive as the store has it, and passes over those of other kinds. For one that was
 * just written, the context points to the revision that it was built from.
 */
directive_visitor atlas_take;

/* follow.c: marks the VPCs that the turn's changes, and the hosts' answers, touch. */
int follow_turn(const struct controller_turn *turn);

/* issue.c and show.c run within a write transaction. The object is NULL if the VPC is gone. */

/* Claims or frees the router's address, and writes the directives that differ. */
int issue_vpc(struct store *store, struct atlas_vpc *vpc, const struct layout_sources *sources,
    struct store_object *object);

/* Says which host refused what. */
void show_refusal(const struct atlas_site *site, char *message, size_t size);
int show_vpc(struct store *store, const struct atlas_vpc *vpc, struct store_object *object);
int show_machine(struct store *store, struct store_object *machine);
int show_overrides(struct store *store);

#endif
