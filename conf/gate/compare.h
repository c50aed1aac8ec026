/*
 * The inside of a comparison, for this folder alone.
 *
 * Calls fall into classes that neither policy can tell apart. For each workload, census.c finds the
 * peers whose rules differ; egress.c and ingress.c make one call of each class with those peers;
 * call.c takes the evaluator's own rules for that call; and request.c searches their methods and
 * paths. Whatever is reported has been put to the evaluator.
 *
 * Things are compared by value: a random 64-bit number, drawn once for each distinct content. A
 * set's value is the sum of its members', so order is lost, and no author can aim at a collision.
 */
#ifndef CONF_GATE_COMPARE_H
#define CONF_GATE_COMPARE_H

#include "conf/gate/gate.h"
#include "conf/policy/model.h"

enum age {
	OLD,
	NEW,
	AGES,
};

/* A workload's name and network, in either policy or both. */
struct member {
	const struct policy_workload *in[AGES];
	const struct policy_workload *migrant; /* of its name in the old, in another network */
	const char *host, *tenant;
	uint32_t network;
	uint64_t values[AGES];   /* of its name and its ports */
	uint64_t delta;          /* of the rules between it and the workload under census */
	uint64_t counted, tried; /* the census that last did so */
};

struct members {
	struct member **items;
	size_t count;
};

/* What a rule has at one end, as both policies know it. */
struct peer {
	const struct rule *rule; /* the first to name it */
	const struct party *party;
	enum age age;
	struct members members; /* of a group */
	struct numbers ports;   /* that any rule names with it */
	bool irregular;         /* some rule for it is not for one TCP port, or has allow_ips */

	/* For the workload under census. */
	uint64_t counted;
	uint64_t sums[AGES];
	bool allowed; /* by some new rule */
	bool denied;  /* by some old rule */
};

struct peers {
	struct peer **items;
	size_t count;
};

/* A rule, by what it means. */
struct entry {
	const struct rule *rule;
	struct peer *ends[SIDES];
	uint64_t value;      /* of all but its id and its groups */
	size_t rank;         /* the same for the same value, and in the order of first sight */
	uint64_t credential; /* the same in both policies unless it has widened; or 0 */
};

struct entries {
	const struct entry **items;
	size_t count;
};

struct prefixes {
	const struct prefix **items;
	size_t count;
};

struct addresses {
	struct address *items;
	size_t count;
};

struct network_addresses {
	struct network_address *items;
	size_t count;
};

/* A root certificate, or a key for tokens, and the authorities or key sets that trust it. */
struct signer {
	uint64_t accepted[AGES];
	bool node;
	const char *name; /* of an authority or an issuer */
};

struct signers {
	struct signer *items;
	size_t count;
	uint64_t value;
};

struct edition {
	const struct policy *policy;
	struct member **members;      /* by workload */
	struct entry *entries;        /* by rule */
	const struct entry **viewed;  /* with room for every rule */
	struct peer **groups;         /* by group */
	struct entries *named[SIDES]; /* by group: the rules that have it on this side */
	struct signers authorities[POLICY_AUTHORITIES_MAX + 1], key_sets[POLICY_KEY_SETS_MAX];
};

struct gate {
	struct arena arena;
	struct arena words; /* of the widening that is being reported */
	struct edition editions[AGES];
	struct hash values, peers, hosts, searches, listed;
	struct members members, learners;
	struct network_addresses moved; /* whose workload has changed, come or gone */
	uint64_t censuses;
	uint64_t effort; /* that is left */
	struct gate_report *report;
};

/* The rules that have one workload on one side. */
struct census {
	struct arena arena;
	struct member *subject;
	enum side side, far;
	uint64_t number;
	struct peers peers;
	struct members changed;   /* the workloads whose calls with it may be decided otherwise */
	struct prefixes prefixes; /* of cidr and allow_ips */
	bool has_cidr, denies_ipv6;
	bool differs; /* false if nothing can have changed for it */
};

/* Who calls a workload. Any part may be missing. */
struct caller {
	const struct member *workload;
	const struct address *source;
	const struct signer *authorities[2], *keys[2]; /* a chain can lead to two roots */
	struct patterns names[CERTIFICATE_FIELDS];
	const struct policy_claim *claims;
	size_t claim_count;
};

struct callers {
	struct caller *items;
	size_t count;
};

struct call {
	const struct member *subject; /* the caller in egress, and the callee in ingress */
	bool ingress;
	uint16_t port;
	enum transport transport;
	const char *host;
	const struct address *address, *resolved;
	struct caller caller;
	bool detoured; /* the old policy sent it elsewhere, which counts as a denial */
};

/* What one policy holds for a call. */
struct view {
	struct decision connection;
	struct entries rules; /* by rank; no allows if the connection is denied */
	uint64_t sum;
	bool learning;
	bool granting; /* its rules' credentials take effect */
};

struct witness {
	struct policy_request request; /* no method: the connection itself */
	const char *methods;
	size_t rule;          /* its place in the new view; SIZE_MAX if no rule lets it through */
	struct slice pattern; /* of that rule, or empty */
	bool credential;      /* that rule's is granted anew */
	uint32_t holds;
	const char *note;
};

struct witnesses {
	struct witness *items;
	size_t count;
};

static inline bool
peer_differs(const struct peer *peer)
{
	return peer->sums[OLD] != peer->sums[NEW];
}

/* A workload that learns is granted no credential. */
static inline bool
member_is_granted(const struct member *member, enum age age)
{
	return member->in[age] != NULL && !member->in[age]->learn;
}

/* What a rule means to a call, where its credential may be withheld. */
static inline uint64_t
entry_value(const struct entry *entry, bool granting)
{
	return entry->value + (granting ? entry->credential : 0);
}

/* gate.c */

/* Returns false once the effort is spent. */
bool gate_spend(struct gate *gate, uint64_t steps);
const char *gate_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* meaning.c */

uint64_t meaning_value(struct gate *gate, struct slice content);
/* Fills in the editions, the members and the addresses that have moved. */
void meaning_prepare(struct gate *gate);
struct member *meaning_member(
    const struct gate *gate, enum age age, const struct policy_workload *workload); /* takes NULL */
/* The peer for a name or a pattern, or NULL. */
const struct peer *meaning_host(const struct gate *gate, const char *host);
/* Does it reach, or admit, more hosts, ports or callers than could be listed? */
bool meaning_is_open_ended(const struct rule *rule);

/* signer.c */

void signer_prepare(struct gate *gate);

/* credential.c */

/* How a credential of the new policy can do more than it could; NULL if it cannot, or is new. */
const char *credential_widening(
    const struct gate *gate, const struct policy_credential *credential);
void credential_compare_issuers(struct gate *gate);

/* census.c */

void census_take(struct gate *gate, struct member *subject, enum side side, struct census *census);
/* Could the subject's calls with this address be decided otherwise, now that it has moved? */
bool census_meets(
    const struct gate *gate, const struct census *census, const struct network_address *moved);

/* address.c. One address of each class that the census's prefixes and the guard make. */

struct addresses address_classes(struct gate *gate, struct census *census);
/* As rules see it: the address itself, or one that it carries. */
bool address_falls_in(const struct prefix *prefix, const struct address *address);

/* caller.c */

/* How to spell what a star stands for, among the certificates and tokens of one census. */
struct dialect {
	char free_byte;
	size_t depth; /* of "**", beyond which no pattern can count segments */
};

struct dialect caller_dialect(const struct census *census);
struct callers caller_sample(struct gate *gate, struct census *census,
    const struct dialect *dialect, const struct peer *peer);
/* False if no caller can be both. */
bool caller_merge(
    struct arena *arena, const struct caller *one, const struct caller *other, struct caller *both);

/* egress.c and ingress.c */

void egress_compare(struct gate *gate, struct census *census);
void ingress_compare(struct gate *gate, struct census *census);

/* ask.c. The request may be NULL. */

void ask_decision(struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, struct decision *decision);
/* As "novactl policy explain" does, which knows a signer only by its name. */
void ask_as_explained(struct gate *gate, enum age age, const struct call *call,
    const struct policy_request *request, struct decision *decision);
/* Its rules last until the next view of the same policy. */
void ask_view(struct gate *gate, enum age age, const struct call *call, struct view *view);
/* The workload at the call's other end in the new policy, or NULL. */
const struct member *ask_peer(const struct gate *gate, const struct call *call);
/* Does the caller's certificate or token fit this peer? */
bool ask_admits(const struct gate *gate, const struct peer *peer, const struct call *call);
bool ask_grants(const struct decision *decision, const struct policy_credential *credential);

/* call.c */

void call_compare(struct gate *gate, const struct call *call, const struct view views[AGES]);
/* Takes the views first. */
void call_try(struct gate *gate, const struct call *call);

/* request.c. What it returns lasts as long as the gate. */

struct witnesses request_search(
    struct gate *gate, const struct call *call, const struct view views[AGES]);

/* runtime.c */

void gate_compare_runtime(struct gate *gate);

/* report.c */

/* The rule is the witness's, or NULL. */
void report_widening(struct gate *gate, const struct call *call, const struct rule *rule,
    const struct witness *witness);
/* One that has no example. */
void report_change(struct gate *gate, const struct gate_widening *change);
void report_undecided(struct gate *gate, const char *from, const char *to, const char *why);

/* example.c */

const char *example_json(
    struct arena *arena, const struct call *call, const struct policy_request *request);
const char *example_summary(
    struct arena *arena, const struct call *call, const struct policy_request *request);
/* NAME.TENANT */
const char *example_name(struct arena *arena, const struct member *member);

#endif
