/*
 * The inside of a policy, for this folder alone. The reader, or wire.c, fills in what was declared;
 * policy_index() derives the rest. All of it lives in the policy's arena.
 *
 * A rule names groups of workloads, never their members, so a selector costs one entry in the
 * index however much it selects. A decision looks up each group of the caller against each group of
 * the callee. Where it finds many rules, a sieve keeps back those that cannot matter.
 */
#ifndef CONF_POLICY_MODEL_H
#define CONF_POLICY_MODEL_H

#include "conf/policy/object.h"
#include "conf/yaml/arena.h"
#include "privsep/slice.h"

#define WORKLOAD_SUFFIX ".nova"
#define AUTHORITY_NODE_NAME "node"
#define AUTHORITY_NODE POLICY_AUTHORITIES_MAX
#define LABELS_MAX 64
#define ECHO_RATE_DEFAULT 10
/* To a gatherer: the rules for every port, and one allow for some port. */
#define PORT_SOME 0x10000

#define REASON_ALLOWED "allowed by rule"
#define REASON_DENIED "denied by rule"
#define REASON_LACK "no rule " /* starts each reason that one more rule could answer */
#define REASON_NO_RULE REASON_LACK "allows this call"
#define REASON_METHOD REASON_LACK "allows this method"
#define REASON_PATH REASON_LACK "allows this path"
#define REASON_READING REASON_LACK "allows another reading of this path"
#define REASON_INTRICATE "the path is too long for the number of ways it can be read"
#define REASON_NO_CALLER "the caller is not a workload in the policy"
#define REASON_REMOTE "the bundle has this workload only as a peer"
#define REASON_NO_WORKLOAD "no such workload"
#define REASON_NETWORK "the caller and the callee are in different networks"
#define REASON_NO_PORT "the workload has no such port"
#define REASON_NO_CONSENT REASON_LACK "of the callee's tenant allows this call"
#define REASON_NO_NAME REASON_LACK "allows this name"
#define REASON_NO_TOKEN REASON_LACK "allows this call without a bearer token"
#define REASON_CLAIMS REASON_LACK "allows this token's audience and claims"
#define REASON_LEARNING REASON_LACK "allows this call, but the caller is learning"
#define REASON_FORBIDDEN "address guard: link-local, multicast or unspecified address"
#define REASON_PRIVATE "address guard: private or loopback address"
#define REASON_OWNED "address guard: a workload's address"

enum side {
	SIDE_FROM,
	SIDE_TO,
	SIDES,
};

enum party_kind {
	PARTY_GROUP,
	PARTY_CIDR,
	PARTY_HOST,
	PARTY_AUTHORITY,
	PARTY_TOKEN,
};

enum rule_tls {
	TLS_UNSTATED,
	TLS_ON,
	TLS_OFF,
};

enum certificate_field {
	CERTIFICATE_URI,
	CERTIFICATE_DNS,
	CERTIFICATE_CN,
	CERTIFICATE_OU,
	CERTIFICATE_FIELDS,
};

struct numbers {
	uint32_t *items;
	size_t count;
};

/* Each ends in NUL too, except a rule's plain paths. */
struct patterns {
	struct slice *items;
	size_t count;
};

/* Of one field of a certificate. */
struct names {
	const struct slice *items;
	size_t count;
};

/* A token must have this claim, with one of these values. */
struct claim {
	struct slice name;
	struct patterns values;
};

struct party {
	enum party_kind kind;
	uint32_t number; /* of a group, an authority or a key set */
	struct prefix prefix;
	const char *host;         /* a name, "*.name" or "*"; otherwise "" */
	struct patterns selector; /* as a workload's labels, if it was written with some */
};

/* A field that bears on a decision must be compared by rules_alike(), in sieve.c. */
struct rule {
	bool deny, audit;
	bool egress, ingress;
	bool http;
	bool http2; /* the server speaks nothing else */
	bool any_transport;
	bool lifts_guard;     /* it was written with "cidr" */
	bool any_path;        /* derived */
	bool ambiguous_paths; /* derived: some pattern has readings of its own */
	uint16_t port;        /* 0 for any */
	enum transport transport;
	uint32_t rate_per_s; /* of echo requests */
	enum rule_tls tls;
	const char *port_name; /* beside a selector, whose members number it as they like; or "" */
	const char *id;
	const struct policy_credential *credential;
	struct patterns methods, paths; /* none stands for all */
	struct patterns plain_paths;    /* derived, for a deny: decoded, folded and merged */
	struct party parties[SIDES];
	struct patterns names[CERTIFICATE_FIELDS];
	struct prefix *allow_ips;
	struct claim *claims;
	size_t allow_ip_count, claim_count;
};

struct workload {
	struct policy_workload public;
	struct numbers groups[SIDES]; /* derived: those that rules name on each side */
	struct patterns labels;       /* KEY, NUL, VALUE. No decision needs them */
	bool knows_labels;            /* only a policy that was read from its files does */
};

/* The key of by_address. It has no padding. */
struct network_address {
	uint32_t network;
	struct address address;
};

/* In the policy's order. */
struct rules {
	const struct rule **items;
	size_t count;
};

/* The rules that share two parties and a port. */
struct bucket {
	struct rules rules;
	const struct sieve *sieve;     /* NULL if they are few */
	const struct rule *some_allow; /* in the bucket for any port: of egress, to one port */
};

struct candidate {
	const struct rule *rule;
	bool matches; /* set by policy_judge() */
};

struct candidates {
	struct candidate *items;
	size_t count;
	const struct policy_request *request; /* that they are gathered for, or NULL */
	bool learning;                        /* the default deny is lifted for this call */
};

struct policy {
	struct arena arena;
	struct workload *workloads;
	struct policy_credential *credentials;
	struct policy_authority *authorities;
	struct numbers *groups; /* of workloads */
	struct rule *rules;
	size_t workload_count, credential_count, authority_count, group_count, rule_count;
	struct policy_key_set key_sets[POLICY_KEY_SETS_MAX];
	size_t key_set_count;
	struct policy_object *objects;
	size_t object_count;

	/* Derived. */
	struct hash by_host, by_address, index, branches;
	struct numbers prefix_lengths[SIDES][2]; /* in use: of IPv6, of IPv4 */
	bool has_wildcards;
	struct candidate *scratch, *spare; /* each with room for every rule */
};

static inline const struct numbers *
workload_groups(const struct policy_workload *workload, enum side side)
{
	return &((const struct workload *)workload)->groups[side];
}

/* policy.c */

struct policy *policy_new(void);
const char *policy_workload_host(struct policy *policy, const char *tenant, const char *name);
/* NAME, NAME.TENANT, NAME.TENANT.nova or TENANT/NAME. The tenant may come out empty. */
int policy_split_name(const char *text, char tenant[TENANT_SIZE], char name[NAME_SIZE]);

/* decide.c. The rules that a decision would weigh, in the policy's scratch space. */

void policy_egress_rules(
    const struct policy *policy, const struct egress_query *query, struct candidates *found);
void policy_ingress_rules(
    const struct policy *policy, const struct ingress_query *query, struct candidates *found);

/* index.c. Each gatherer appends the rules for its parties and port; none yields a rule twice. */

/* To a gatherer, this stands for all requests at once, so no sieve keeps a rule back. */
extern const struct policy_request every_request;

void policy_index(struct policy *policy);
bool rule_names_port(const struct rule *rule, const struct policy_port *port);
/* A rule on requests says nothing of a port that carries none. */
bool rule_covers_port(const struct rule *rule, const struct policy_port *port);
void gather_pair(const struct policy *policy, const struct policy_workload *caller,
    const struct policy_workload *callee, uint32_t port, struct candidates *found);
void gather_host(const struct policy *policy, const struct policy_workload *caller,
    const char *host, uint32_t port, struct candidates *found);
/* The address is on this side of the call, and the workload on the other. */
void gather_address(const struct policy *policy, const struct policy_workload *workload,
    enum side side, const struct address *address, uint16_t port, struct candidates *found);
/* The callers are known by a token, or by an authority and no exact name. */
void gather_outsiders(const struct policy *policy, enum party_kind kind,
    const struct policy_workload *callee, uint16_t port, struct candidates *found);
/* Those for an authority, and those for each of the certificate's names. */
void gather_certificate(const struct policy *policy, const struct policy_certificate *certificate,
    const struct policy_workload *callee, uint16_t port, struct candidates *found);

/* sieve.c */

const struct sieve *sieve_build(struct policy *policy, const struct rules *rules);
/* Appends enough of its rules, in their order, to give the decision that all of them would. */
void sieve_take(const struct policy *policy, const struct sieve *sieve, struct candidates *found);

/* judge.c */

/* Sets the verdict, the rule and the reason. */
void policy_judge(struct candidates *found, struct decision *decision);
/* Of two rules that both apply, the one to name, whatever their order. The first may be NULL. */
const struct rule *rule_prefer(const struct rule *one, const struct rule *other);
struct names certificate_names(
    const struct policy_certificate *certificate, enum certificate_field field);
bool rule_admits_certificate(const struct rule *rule, const struct policy_certificate *certificate);
bool rule_admits_token(const struct rule *rule, const struct policy_token *token);

#endif
