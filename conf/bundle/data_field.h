/*
 * The objects of data.json, as tables that both the writer and the reader go by. A field that has
 * its zero value is left out. The reader stops at its first fault: later calls do nothing.
 */
#ifndef CONF_BUNDLE_DATA_FIELD_H
#define CONF_BUNDLE_DATA_FIELD_H

#include "conf/bundle/data.h"
#include "conf/policy/model.h"

#define DATA_UNLIMITED "unlimited"
#define DATA_ANY_TRANSPORT "any"

enum data_kind {
	DATA_OTHER,  /* a key that the caller deals with */
	DATA_FLAG,   /* bool */
	DATA_U16,    /* uint16_t */
	DATA_U32,    /* uint32_t */
	DATA_CHOICE, /* an enum, by its words; never left out */
	DATA_TEXT,   /* const char *, NULL if absent */
	DATA_LINE,   /* const char *, "" if absent */
	DATA_SLICE,  /* struct slice */
	DATA_URL,    /* struct policy_url */
};

/* What a text may hold. */
struct data_form {
	size_t size;
	bool (*valid)(const char *text); /* or NULL */
	const char *name;
};

/* A table ends with a key of NULL. */
struct data_field {
	const char *key;
	enum data_kind kind;
	bool required;
	size_t offset;
	const struct data_form *form;
	const char *const *words;
};

struct data_reader {
	struct policy *policy;
	struct report *report;
	bool failed;
	char place[2 * HOST_SIZE];          /* what is being read, such as 'workload "x.t.nova"' */
	const char *rule;                   /* within it, or NULL */
	struct hash workloads, credentials; /* by host; by TENANT/NAME */
	size_t shared_groups;               /* a group for each workload alone follows these */
};

/* data_layout.c */

extern const struct data_form data_name, data_node, data_host, data_tenant, data_token, data_method,
    data_path, data_pattern, data_claim;
extern const struct data_field data_policy_fields[], data_workload_fields[], data_port_fields[],
    data_credential_fields[], data_authority_fields[], data_key_set_fields[], data_group_fields[],
    data_rule_fields[];
extern const char *const data_certificate_keys[CERTIFICATE_FIELDS];
extern const char *const data_rule_lists[SIDES]; /* by the side that holds the rule */
extern const char *const data_party_keys[SIDES];

/* data_field.c */

/* NULL if memory is short, or a text is not UTF-8. */
json_t *data_put_fields(const struct data_field *fields, const void *base);

void data_enter(struct data_reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);
void data_fail(struct data_reader *reader, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Is it an object with no other keys than the table's, and all of those good? */
bool data_get_fields(
    struct data_reader *reader, json_t *object, const struct data_field *fields, void *base);
/* NULL if it is absent, or after a fault. */
json_t *data_get_list(struct data_reader *reader, const json_t *object, const char *key);
json_t *data_get_object(struct data_reader *reader, const json_t *object, const char *key);
/* These take a value, and its key for the report. A fault gives "", or 0. */
const char *data_get_text(
    struct data_reader *reader, const json_t *value, const char *key, const struct data_form *form);
uint64_t data_get_below(
    struct data_reader *reader, const json_t *value, const char *key, uint64_t limit);
struct address data_get_address(struct data_reader *reader, const json_t *value, const char *key);
struct prefix data_get_prefix(struct data_reader *reader, const json_t *value, const char *key);

/* data_read.c */

const struct policy_credential *data_get_credential(
    struct data_reader *reader, const json_t *value, const char *key, const char *tenant);

/* data_object.c */

void data_read_labels(struct data_reader *reader, const json_t *object, struct workload *workload);
void data_read_objects(struct data_reader *reader, const json_t *list);

/* data_read_rule.c */

/* The rules that a workload or a group holds. Their credentials are this tenant's. */
void data_read_rules(
    struct data_reader *reader, const json_t *holder, uint32_t group, const char *tenant);

#endif
