/*
 * The Kubernetes objects among a policy's documents, kept as they were written, and the labels by
 * which they select. Only their kinds and names are checked here; conf/runtime reads the rest.
 */
#ifndef CONF_POLICY_OBJECT_H
#define CONF_POLICY_OBJECT_H

#include "conf/policy/policy.h"
#include "conf/yaml/field.h"

#define OBJECT_OWNER_KEY "nova/tenant" /* the annotation that confines a RuntimePolicy */

struct json_t;

enum object_kind {
	OBJECT_RUNTIME_POLICY,
	OBJECT_CONFIG_MAP,
	OBJECT_SERVICE,
	OBJECT_NAMESPACE,
	OBJECT_KINDS,
};

struct policy_object {
	enum object_kind kind;
	const char *tenant; /* its namespace; "" for a kind that has none */
	const char *name;
	struct node node;
};

/* object.c */

const char *policy_kind_name(enum object_kind kind);
/* Returns NULL past the last. They are in the order of their kinds, tenants and names. */
const struct policy_object *policy_object(const struct policy *policy, size_t index);
const struct policy_object *policy_find_object(
    const struct policy *policy, enum object_kind kind, const char *tenant, const char *name);
int policy_compare_objects(const void *one, const void *other);
/* The one tenant that a RuntimePolicy is confined to, or NULL. */
const char *policy_object_owner(const struct policy_object *object);
/* May this RuntimePolicy select, or read, what is in that tenant? */
bool policy_object_sees(const struct policy_object *object, const char *tenant);

/* A policy that has no object keeps labels only in the process that read its files. */
const char *policy_label(const struct policy_workload *workload, const char *key); /* or NULL */
/* Returns the key, or NULL past the last. */
const char *policy_label_at(
    const struct policy_workload *workload, size_t index, const char **value);

void objects_put(struct message *message, const struct policy *policy);
void objects_get(struct message *message, struct policy *policy);

/* read_object.c */

/* Copies a document that has a "kind", or each item of a List. */
void policy_add_object(struct policy *policy, const struct node *node, struct report *report);
/* After the last has been added. */
void policy_settle_objects(struct policy *policy, struct report *report);

/* object_json.c */

/* As an API server would give it, with a namespace and an apiVersion. NULL if memory is short. */
struct json_t *policy_object_json(const struct policy_object *object);
/* Any JSON as a tree, all at that place. It borrows the JSON's text. */
struct node policy_json_node(struct arena *arena, const struct json_t *json, struct place place);
/* Adds an object. Faults are placed in the file, with no line. */
void policy_add_json_object(
    struct policy *policy, struct json_t *json, const char *file, struct report *report);

#endif
