/*
 * What a bundle holds: a policy as data.json, and the authz.rego with which OPA decides from it.
 * novad decides from the same data. See nova-bundle(7) for the layout. Nothing here does I/O.
 *
 * The tree is {"nova": {"policy": ...}} and the Rego's package is nova.authz, so a bundle needs the
 * one root DATA_ROOT. Its numbers are integers and its text is UTF-8. Dumped with JSON_SORT_KEYS,
 * it gives the same bytes whatever the order of the policy's files, documents and rules.
 */
#ifndef CONF_BUNDLE_DATA_H
#define CONF_BUNDLE_DATA_H

#include <jansson.h>

#include "conf/policy/policy.h"
#include "conf/yaml/report.h"

#define DATA_ROOT "nova"
#define DATA_VERSION 1

/* Whose rules and credentials go in. With neither a node nor workloads, everyone's. */
struct data_selection {
	const char *trust_domain;
	const char *node;             /* the workloads that may run there; or NULL */
	const char *const *workloads; /* only these, as policy_resolve_workload() takes them */
	size_t workload_count;
};

/* Both report why, and give -EINVAL, if they fail. The caller frees the result. */
int data_write(const struct policy *policy, const struct data_selection *selection, json_t **data,
    struct report *report);
/* Whatever the tree, it yields a policy that is safe to decide from, or fails. */
int data_read(json_t *data, struct policy **policy, struct report *report);

/* Of a tree that data_read() took. It lives as long as the tree. */
const char *data_trust_domain(const json_t *data);
/* The text of authz.rego. */
int data_append_rego(struct buffer *text);

#endif
