/*
 * A compiled policy, and the decisions taken from it. See nova-policy(5) for what they mean.
 *
 * A policy never changes. Every pointer that it hands out lives until policy_free(). Deciding does
 * no I/O and no allocation, and needs no libyaml. It uses scratch space, so one thread at a time.
 */
#ifndef CONF_POLICY_POLICY_H
#define CONF_POLICY_POLICY_H

#include "conf/policy/caps.h"

#define POLICY_GRANTS_MAX 8         /* credentials on one request */
#define POLICY_AUTHORITIES_MAX 64   /* in one policy */
#define POLICY_NAMES_MAX 32         /* of one kind, read from one certificate */
#define POLICY_KEY_SETS_MAX 64      /* in one policy */
#define POLICY_ID_SIZE 128          /* a rule's id, with its NUL */
#define POLICY_NETWORK_MAX 0xffffff /* a VNI */
#define PORT_HTTP 80
#define PORT_HTTPS 443

struct policy;

enum port_mode {
	MODE_MTLS,
	MODE_TLS,
	MODE_TCP,
};

enum port_protocol {
	PROTOCOL_TCP,
	PROTOCOL_HTTP,
	PROTOCOL_GRPC,
	PROTOCOL_HTTP2, /* the server speaks HTTP/2 with no TLS, by prior knowledge; as for gRPC */
};

enum transport {
	TRANSPORT_TCP,
	TRANSPORT_UDP,
	TRANSPORT_ICMP, /* echo; the port is 0 */
};

struct policy_port {
	const char *name;
	uint16_t port, target_port;
	enum port_mode mode;
	enum port_protocol protocol;
	/* Files in secrets_dir/TENANT, perhaps the same one; NULL for the pod's own certificate. */
	const char *certificate, *key;
	bool proxy_protocol; /* each connection to the app begins with a PROXY v2 header */
};

/* An https:// URL that the supervisor itself calls. */
struct policy_url {
	const char *text; /* NULL if there is none */
	const char *host; /* lower case, no final dot, no brackets */
	uint16_t port;
};

enum credential_kind {
	CREDENTIAL_PLAIN,
	CREDENTIAL_AWS,    /* the secret is an access key, with which requests are signed again */
	CREDENTIAL_OAUTH2, /* the secret buys tokens, and workers get only those */
};

#define POLICY_VAULT_PATH_SIZE 256
#define POLICY_VAULT_FIELD_SIZE 128

enum credential_store {
	STORE_DEFAULT, /* Vault if the node has one, and otherwise secrets_dir */
	STORE_FILE,
	STORE_VAULT,
};

struct policy_credential {
	const char *name, *tenant;
	const char *env;            /* or NULL */
	const char *const *headers; /* beside Authorization */
	const char *const *query;
	size_t header_count, query_count;
	enum credential_kind kind;
	bool unmasked; /* responses are not searched for the secret */
	struct {
		const char *header; /* that the supervisor sets itself, or NULL */
		const char *prefix; /* before the secret; may be "" */
		const char *user;   /* if not NULL, the value is Basic, with this user */
	} set;
	struct {
		const char *region, *service; /* NULL for any */
	} aws;
	struct {
		struct policy_url token_url;
		const char *client_id;
		const char *scope, *audience; /* may be "" */
		bool secret_in_body;          /* and not in Basic */
	} oauth2;
	enum credential_store store;
	struct {
		const char *path;  /* beneath its tenant's, or NULL for its name */
		const char *field; /* or NULL for "value" */
	} vault;
};

struct policy_workload {
	const char *name, *tenant;
	const char *host; /* NAME.TENANT.nova */
	bool dedicated;
	bool learn;  /* its calls with no rule pass as VERDICT_WOULD_DENY; it gets no grants */
	bool remote; /* a bundle knows it only as a peer: it cannot run here, or be decided for */
	const char *const *nodes; /* where it may run; none stands for all */
	uint32_t network; /* its VPC's VNI, or 0 for the nodes' own. Its addresses are in it */
	struct caps caps;
	const struct address *ip; /* its fixed address, or NULL */
	const struct address *addresses;
	const struct policy_port *ports;
	const struct policy_credential *const *credentials; /* all that its pods may be granted */
	size_t node_count, address_count, port_count, credential_count;
};

struct policy_authority {
	const char *name;
	struct slice certificates; /* PEM */
	struct slice crls;         /* PEM; empty if revocation is not checked */
};

/* The keys that sign one issuer's tokens. */
struct policy_key_set {
	const char *issuer;
	struct policy_url url;
	struct slice keys; /* a JWKS, if there is no URL */
};

enum verdict {
	VERDICT_DENY,
	VERDICT_ALLOW,
	VERDICT_WOULD_DENY, /* passes, under audit or while the caller learns */
};

struct policy_request {
	struct slice method;
	struct slice path; /* as sent, without the query */
};

/* A call that a workload makes. */
struct egress_query {
	const struct policy_workload *source; /* NULL is denied */
	const char *host;                     /* lower case, no final dot, no brackets */
	const struct address *address;        /* if the host is an address */
	const struct policy_workload *owner;  /* if that address is a pod's on this node */
	uint16_t port;
	const struct policy_request *request; /* NULL: may it connect at all? */
	enum transport transport;
};

/* The names in a caller's certificate that is not a workload's. */
struct policy_certificate {
	uint64_t authorities; /* bit i: policy_authority(i) verifies it */
	bool issued_here;     /* by "novactl ca issue" */
	struct slice uri[POLICY_NAMES_MAX], dns[POLICY_NAMES_MAX];
	struct slice cn[POLICY_NAMES_MAX], ou[POLICY_NAMES_MAX];
	size_t uri_count, dns_count, cn_count, ou_count;
};

/*
 * A list gives one claim for each item, and so do "scope" and "scp" for each of their words. A
 * member of an object is named OUTER.INNER. Numbers and booleans are spelled as in JSON.
 */
struct policy_claim {
	struct slice name, value;
};

/* A bearer token whose signature and times are good. */
struct policy_token {
	uint64_t key_sets; /* bit i: policy_key_set(i) verifies it, and is its issuer's */
	const struct policy_claim *claims;
	size_t claim_count;
};

/* A call that a workload receives. */
struct ingress_query {
	const struct policy_workload *target; /* NULL is denied */
	const struct policy_port *port;       /* NULL is denied */
	const struct policy_workload *peer;   /* if the caller is known to be a workload */
	const struct policy_certificate *certificate;
	const struct address *source;
	const struct policy_request *request; /* NULL: has it any grant on this port? */
	const struct policy_token *token;     /* the request's, or NULL */
};

struct decision {
	enum verdict verdict;
	const char *rule;   /* the id of the rule that decided, or "" */
	const char *reason; /* a few words, never empty */
	const char *denier; /* the id of a deny rule that matches, under audit or not; or NULL */
	bool has_rules;     /* some rule speaks of these parties and this port */

	bool wants_token; /* ingress: a jwt rule covers the port, so a token may change this */
	bool knows_token; /* the token meets such a rule's "from"; no other may name the caller */

	/* The rest is for egress, and is filled in for a denial too, as far as it is known. */
	const struct policy_workload *target; /* NULL for a host outside */
	const struct policy_port *target_port;
	uint16_t port; /* to dial: 443 where the default port stands for it */
	bool tls;      /* add TLS to the requests that are read */
	bool inspect;  /* a tunnel must be read as HTTP, and each request decided */
	bool wrap;     /* add TLS to a tunnel that is not read */
	const struct policy_credential *grants[POLICY_GRANTS_MAX]; /* by name */
	size_t grant_count;
	bool http2;          /* a port or a rule says that the server speaks only HTTP/2 */
	uint32_t rate_per_s; /* of echo requests, under the rule that decided */
};

void policy_put(struct message *message, const struct policy *policy);
int policy_get(struct message *message, struct policy **policy);
void policy_free(struct policy *policy); /* takes NULL */

size_t policy_rule_count(const struct policy *policy);
/* These return NULL past the last. A rule with lists gives its id once for each combination. */
const char *policy_rule_id(const struct policy *policy, size_t index);
const struct policy_workload *policy_workload(const struct policy *policy, size_t index);
const struct policy_authority *policy_authority(const struct policy *policy, size_t index);
const struct policy_key_set *policy_key_set(const struct policy *policy, size_t index);
/* Does some token or JWKS URL have this host and port? */
bool policy_fetches_from(const struct policy *policy, const char *host, uint16_t port);

const struct policy_workload *policy_find_workload(
    const struct policy *policy, const char *tenant, const char *name);
/* Does it end in ".nova", so that it can be no host outside? */
bool policy_is_workload_name(const char *host);
/* The workload of that network whose "ip" or "addresses" has this address. */
const struct policy_workload *policy_find_address(
    const struct policy *policy, uint32_t network, const struct address *address);
const struct policy_port *policy_find_port(const struct policy_workload *workload, uint16_t port);
/* As people name one: NAME, NAME.TENANT, NAME.TENANT.nova or TENANT/NAME. NULL explains why. */
const struct policy_workload *policy_resolve_workload(
    const struct policy *policy, const char *text, struct buffer *why);
/* May the workload have a pod on this node? If not, and "why" is not NULL, it explains. */
bool policy_places(const struct policy_workload *workload, const char *node, struct buffer *why);

void policy_decide_egress(
    const struct policy *policy, const struct egress_query *query, struct decision *decision);
void policy_decide_ingress(
    const struct policy *policy, const struct ingress_query *query, struct decision *decision);
/*
 * For the resolver in a sandbox: might some call to this name pass, on any port and transport?
 * It sets only the verdict, which is never VERDICT_WOULD_DENY, the rule and the reason.
 */
void policy_decide_name(const struct policy *policy, const struct policy_workload *source,
    const char *host, struct decision *decision);
/*
 * The address guard: may a call to a host outside, which the rules allow, go to this address?
 * It refuses those of the workloads in the source's network, but not the node's own subnet.
 * It sets only the verdict, which is never VERDICT_WOULD_DENY, the rule and the reason.
 */
void policy_guard(const struct policy *policy, const struct egress_query *query,
    const struct address *address, struct decision *decision);
/* False for link-local, multicast and unspecified addresses, which nothing can allow. */
bool policy_address_usable(const struct address *address);
/* The IPv4 address that a NAT64, 6to4, Teredo or IPv4-compatible one carries; else the same. */
struct address policy_address_judged(const struct address *address);
/* Appends one line, with no newline, on the rule that would allow a denied call. */
void policy_hint(const struct policy *policy, const struct egress_query *query,
    const struct decision *decision, struct buffer *hint);
const char *policy_verdict_name(enum verdict verdict);
const char *policy_transport_name(enum transport transport);

/*
 * Visits each named host and port that the workload may call, once; port 80 too, where it stands
 * for 443. The alias may be "".
 */
void policy_dependencies(const struct policy *policy, const struct policy_workload *workload,
    void (*visit)(void *context, const char *host, const char *alias, uint16_t port),
    void *context);

#endif
