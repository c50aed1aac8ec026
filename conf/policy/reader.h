/*
 * What the read_*.c files share. Workloads are read first, then credentials and authorities, then
 * rules, so the order of files and documents does not matter. A part with a fault is kept as far as
 * it can be, so that one mistake gives one error.
 */
#ifndef CONF_POLICY_READER_H
#define CONF_POLICY_READER_H

#include "conf/policy/model.h"
#include "conf/policy/read.h"
#include "conf/yaml/field.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"

#define DEFAULT_TENANT "default"
#define RULES_MAX 500000    /* with each variant counted */
#define SELECTORS_MAX 128   /* different ones that select any one workload along with others */
#define PORTS_MAX 1024      /* of one workload */
#define CREDENTIALS_MAX 256 /* of one workload */

struct nodes {
	const struct node **items;
	size_t count;
};

/* What the reader knows of a workload, beyond what the policy keeps. */
struct declared {
	struct policy_workload *workload;
	const struct node *node, *labels;
	const struct policy_credential **credentials;
	uint32_t selector_count;
	bool has_group;
	uint32_t group; /* of itself alone */
};

/* The "from" or "to" of a rule. */
struct end {
	const struct node *node;
	const struct node
	    *subject;             /* its workload, labels, cidr or the like; NULL if it is faulty */
	bool selects;             /* workloads, by name or by labels */
	char name[NAME_SIZE];     /* empty for labels */
	char tenant[TENANT_SIZE]; /* empty for the rule's own */
};

struct reader {
	const struct policy_source *source;
	struct policy *policy;
	struct scope scope;
	struct arena *scratch;
	bool incomplete; /* something was unreadable, so an unknown name may be declared there */
	size_t first_standing;     /* of the rules: from here on, they may lapse */
	bool may_lapse, lapsed;    /* the variant in hand */
	const char *organization;  /* of the rule in hand, or NULL */
	struct declared *declared; /* beside policy->workloads */
	const char **tenants;
	size_t tenant_count;
	struct hash names; /* everything that is looked up while reading: see reader_find() */
};

/* read.c */

/* An entry is filed under a list of words, of which the first says what it is. */
void *reader_find(const struct reader *reader, const char *const *words);
void reader_file(struct reader *reader, const char *const *words, const void *value);
/* Files a declaration, or reports the earlier one and returns false. */
bool reader_claim(struct reader *reader, const char *const *words, const struct node *node);
/* Starts on a workload, a rule or the like: checks its keys, and returns its name or NULL. */
const char *reader_enter(struct reader *reader, const struct node *node, const char *kind,
    const char *const *keys, size_t name_size);
/* The policy's own copy. */
const char *reader_keep(struct reader *reader, const char *text);
/* Is it still worth searching for the nearest spelling? */
bool reader_advises(const struct reader *reader);
/* For a rule that matches nothing: if that is no fault, it lapses. */
bool reader_lapses(struct reader *reader);
/* NULL if it is absent or faulty. */
const char *read_tenant(struct reader *reader, const struct node *node);
/* The same, for a tenant that must have workloads. */
const char *read_known_tenant(struct reader *reader, const struct node *node);
/* Adds the rule's organisation to a project's name alone. Takes NULL. */
const char *reader_qualify(struct reader *reader, const char *tenant);

/* read_file.c */

/* Returns the path of the file that the node names, or NULL once it has said what is wrong. */
const char *reader_load(
    struct reader *reader, const struct node *node, const char *suffixes, struct buffer *contents);
struct slice reader_keep_bytes(struct reader *reader, struct slice bytes);
/* An https:// URL; zeroed if it is absent or faulty. The advice is as for url_read(). */
struct policy_url read_url(struct reader *reader, const struct node *node, const char *advice);

/* read_workload.c */

void read_workloads(struct reader *reader, const struct nodes *nodes);
bool read_labels(struct reader *reader, const struct node *labels);
struct patterns reader_keep_labels(struct reader *reader, const struct node *labels);

/* read_credential.c */

/* Also gives each workload those that it lists. */
void read_credentials(struct reader *reader, const struct nodes *nodes);
bool reader_has_credential(const struct reader *reader, const char *tenant, const char *name);
/* A credential that was declared without a tenant takes that of its first user. */
const struct policy_credential *reader_use_credential(
    struct reader *reader, const struct node *node, const char *tenant);
void reader_give_credential(struct reader *reader, const struct node *node,
    struct declared *declared, const struct policy_credential *credential);
void reader_settle_credentials(struct reader *reader, const struct nodes *nodes);
/* The name of a header that may carry a secret, or NULL. */
const char *read_header(struct reader *reader, const struct node *node);

/* read_scheme.c */

void read_scheme(
    struct reader *reader, const struct node *node, struct policy_credential *credential);

/* read_token.c */

bool read_token(struct reader *reader, const struct node *jwt, struct rule *rule);

/* read_authority.c */

void read_authorities(struct reader *reader, const struct nodes *nodes);
bool reader_use_authority(struct reader *reader, const struct node *node, uint32_t *number);

/* read_group.c */

/* Does an end that selects find any workload, if the rule is in this tenant? */
bool reader_can_select(const struct reader *reader, const struct end *end, const char *tenant);
bool reader_select(
    struct reader *reader, const struct end *end, const char *tenant, uint32_t *group);

/* read_party.c */

void read_end(struct reader *reader, const struct node *rule, enum side side, struct end *end);
bool read_party(struct reader *reader, const struct end *end, const char *tenant, enum side side,
    struct rule *rule);
void read_allow_ips(struct reader *reader, const struct node *list, struct rule *rule);

/* read_http.c */

void read_http(struct reader *reader, const struct node *http, struct rule *rule);
bool read_pattern(struct reader *reader, const struct node *node);
void reader_add_pattern(struct reader *reader, struct patterns *patterns, struct slice text);
/* Reports a list that is there but empty, since nothing would match it. */
size_t read_choices(struct reader *reader, const struct node *list);

/* read_rule.c */

void read_rules(struct reader *reader, const struct nodes *nodes);

/* read_variant.c */

/* At least 1. It stops counting just past RULES_MAX. */
size_t variant_count(const struct node *rule);
/* The rule with one value in place of each list. What differs from it lives in the arena. */
struct node variant_of(struct arena *arena, const struct node *rule, size_t number);

#endif
