/*
 * What one project declares, as the policy reader's nodes. The cluster is a project too, with the
 * namespace "": it has the operator's RuntimePolicies, and what those read. Nothing here does I/O.
 */
#ifndef CONF_DIRECTOR_POLICY_PROJECT_H
#define CONF_DIRECTOR_POLICY_PROJECT_H

#include "conf/director/model/document.h"
#include "conf/director/model/namespace.h"
#include "conf/sign/sign.h"

enum declared_kind {
	DECLARED_WORKLOAD,
	DECLARED_CREDENTIAL,
	DECLARED_AUTHORITY,
	DECLARED_RULE,
	DECLARED_RUNTIME_POLICY,
	DECLARED_CONFIG_MAP,
	DECLARED_SERVICE,
	DECLARED_PROJECT, /* its labels alone; it is stored in its organisation */
	DECLARED_KINDS,
};

/* An object as it is stored, or as it would be. */
struct declaration_source {
	enum declared_kind kind;
	const char *namespace, *name;
	const json_t *labels, *spec;
	const struct node *document, *node; /* of one that is being applied; otherwise NULL */
};

struct declaration {
	const char *tenant, *name;
	const struct node *labels, *spec; /* a workload has only the keys that are policy */
	const char *vpc;                  /* a workload's, or NULL */
	struct place place;
	bool fresh; /* it is being applied */
};

struct declarations {
	struct declaration *items;
	size_t count;
};

struct project {
	char namespace[NAMESPACE_SIZE], organization[NAMESPACE_SIZE], tenant[TENANT_SIZE];
	struct declarations lists[DECLARED_KINDS];
	struct arena arena;
	json_t *vpcs; /* by name: {vni, cidr}. Any other number will do where no bundle is made */
	json_t *kept; /* whose text the nodes borrow */
};

/* One workload, or selector, at an end of a rule. */
struct mention {
	char tenant[TENANT_SIZE];
	char name[NAME_SIZE];        /* empty for a selector */
	const struct node *selector; /* or NULL */
};

extern const char *const declared_kind_names[DECLARED_KINDS];

/* DECLARED_KINDS for any other. */
enum declared_kind declared_kind_of(const char *name);
/* The project, or the cluster, whose policy an object is part of. */
char *declared_home(
    enum declared_kind kind, const char *namespace, const char *name, char home[NAMESPACE_SIZE]);
/* All of an object that bears on policy, to compare and then to free. */
json_t *declared_essence(enum declared_kind kind, const json_t *labels, const json_t *spec);
/* The order of keys does not matter. */
void digest_json(const json_t *json, const char *salt, char digest[SIGN_DIGEST_SIZE]);

void project_init(struct project *project, const char *namespace);
/* The project keeps the JSON, and borrows the nodes. */
void project_add(struct project *project, const struct declaration_source *source);
/* Adds what the other, which must last as long, was last given. */
void project_borrow_last(
    struct project *project, const struct project *from, enum declared_kind kind);
void project_free(struct project *project);
/* Has any of its RuntimePolicies an expression? */
bool project_evaluates(const struct project *project);
/* Visits each project from which its RuntimePolicies read a ConfigMap or a Service by name. */
int project_each_library(const struct project *project,
    int (*visit)(void *context, const char *namespace), void *context);

/* Of the end "from" or "to". A faulty one has an empty tenant, and so selects nothing. */
size_t mention_count(const struct node *rule, const char *end);
struct mention mention_at(
    const struct project *project, const struct node *rule, const char *end, size_t index);
bool mention_selects(const struct mention *mention, const struct declaration *workload);
/* Does that end speak of this tenant? With NULL: of any but the project's own? */
bool mention_reaches(
    const struct project *project, const struct node *rule, const char *end, const char *tenant);
bool rule_denies(const struct node *rule);

/* Building nodes. A mapping or a list must have grown from node_empty() alone. */

struct node node_empty(enum node_kind kind, const char *key, struct place place);
struct node node_text(const char *key, const char *text, struct place place);
void node_add(struct arena *arena, struct node *parent, struct node item);
/* Adds the items of a mapping, which may be NULL, whose keys the parent lacks. */
void node_merge(struct arena *arena, struct node *parent, const struct node *map);
const char *node_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
