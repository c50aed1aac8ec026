/*
 * What a node and a director say to each other: see nova-session(7). Nothing here does I/O.
 *
 * A frame is a length of four bytes, high first, and then a message of privsep/message.h. Each
 * session_put_*() starts its message. Each session_get_*() reads it to its end, checks each field,
 * and gives 0 or -EBADMSG; slices live as long as the message.
 *
 *   with no certificate:  JOIN -> JOINED or REFUSED, and the director closes
 *   with one:             HELLO -> WELCOME, each DIRECTIVE that stands, SYNCED; then any, in any
 * order
 */
#ifndef CONF_SESSION_SESSION_H
#define CONF_SESSION_SESSION_H

#include <jansson.h>

#include "privsep/message.h"

#define SESSION_ALPN "nova-session"
#define SESSION_VERSION 1

/* Frames: before WELCOME, and then from the node and to it. */
#define SESSION_GREETING_MAX ((size_t)256 << 10)
#define SESSION_UP_MAX ((size_t)1 << 20)
#define SESSION_DOWN_MAX ((size_t)33 << 20)

#define SESSION_NAME_SIZE 320 /* a directive's */
#define SESSION_TEXT_SIZE 1024
#define SESSION_TOKEN_SIZE 256
#define SESSION_KEY_MAX 512
#define SESSION_CONSOLE_MAX 8192
#define SESSION_CAPABILITIES_MAX 64
#define SESSION_IMAGES_MAX 1024
#define SESSION_IMAGE_SIZE 256

#define CAPABILITY_VPC "nova.io/cap.vpc"

/* The numbers are on the wire. Either side ignores a type that it does not know. */
enum session_type {
	/* From the node. */
	SESSION_JOIN = 1,  /* struct session_join */
	SESSION_HELLO,     /* struct session_node */
	SESSION_DESCRIBE,  /* the same, when it changes */
	SESSION_HEARTBEAT, /* a stamp: any number, such as the node's clock as it sends */
	SESSION_OUTCOME,   /* struct session_outcome */
	SESSION_REPORT,    /* struct session_report */
	SESSION_CERTIFY,   /* struct session_certify */
	SESSION_RENEW,     /* bytes: the session's own public key. Answered by JOINED */

	/* From the director. */
	SESSION_JOINED = 32, /* struct session_joined */
	SESSION_REFUSED,     /* struct session_refused; the last frame */
	SESSION_WELCOME,     /* struct session_welcome */
	SESSION_DIRECTIVE,   /* struct session_directive */
	SESSION_SYNCED,      /* no field: drop whatever the snapshot did not have */
	SESSION_LEASE,       /* struct session_lease */
	SESSION_CERTIFIED,   /* struct session_certified */

	/* From either. */
	SESSION_CONSOLE = 64, /* struct session_console */
};

/* In the order in which a snapshot, or one change, is sent. The numbers are stored, too. */
enum directive_kind {
	DIRECTIVE_TRUST = 1, /* named "trust": see trust.h. It needs no outcome */
	DIRECTIVE_PROFILE,   /* a signed profile */
	DIRECTIVE_BUNDLE,    /* named "bundle": the archive */
	DIRECTIVE_ADDRESSES, /* where other nodes' replicas are */
	DIRECTIVE_POD,       /* a signed spec */
	DIRECTIVE_NETWORK,   /* named "vpc-VNI": the signed objects of one VPC on this node */
	DIRECTIVE_KINDS,     /* a node answers a later kind with OUTCOME_FAILED */
};

enum session_result {
	OUTCOME_APPLIED = 1,
	OUTCOME_FAILED,  /* the node may try again, and then say more */
	OUTCOME_REMOVED, /* a withdrawal is complete: a pod has ended */
};

/* In the "why" of a node that has had a later revision of a DIRECTIVE_NETWORK. */
#define OUTCOME_TOO_OLD " is older than "

enum session_refusal {
	REFUSED_UNAVAILABLE = 1, /* try again, at any director */
	REFUSED_TOKEN,           /* unknown, spent, expired, or for another node */
	REFUSED_REVOKED,         /* only a new token helps */
	REFUSED_REPLACED,        /* this node has a newer session */
	REFUSED_INVALID,         /* a bad frame, too many, or a description that cannot stand */
	REFUSED_VERSION,
};

/* A public key is a P-256 SubjectPublicKeyInfo, and a certificate is one X.509, both in DER. */
struct session_join {
	uint32_t version; /* session_put_join() sets it */
	char token[SESSION_TOKEN_SIZE];
	char node[NAME_SIZE]; /* empty: whichever the token names */
	struct slice key;
};

struct session_joined {
	char node[NAME_SIZE];
	struct slice certificate; /* renew it at half its life */
};

struct session_refused {
	uint32_t code;
	char why[SESSION_TEXT_SIZE];
};

/*
 * The description is a JSON object, which becomes part of the Node's status. These keys are
 * checked, and others are dropped:
 *
 *   version       text
 *   subnet        "10.1.0.0/24"; the only one that is required
 *   capabilities  [word], such as "vm" and "namespace"
 *   capacity      { word: whole number }, such as cpuMillis, memoryMiB and pods
 *   overhead      the same, for each microVM
 *   images        [text], or [{ name: text, digest: text }]
 *   labels        { text: text }
 *   identity      "director" or "spire"
 *   vpc           { underlay: IPv4 address, gateway: true or false }, with CAPABILITY_VPC
 */
struct session_node {
	uint32_t version;    /* the put sets it */
	json_t *description; /* after a get, the caller's to release */
};

struct session_welcome {
	uint32_t version;
	char node[NAME_SIZE];
	uint32_t heartbeat_ms; /* how often to send one */
	uint32_t silence_ms;   /* either side gives up on a session that is silent for so long */
};

struct session_directive {
	uint32_t kind;
	char name[SESSION_NAME_SIZE];
	uint64_t revision; /* rises with each change to this kind and name */
	bool withdrawn;    /* with no body. A snapshot repeats it until OUTCOME_REMOVED */
	struct slice body;
};

/* One for each directive received, snapshots' too. A later one replaces it. */
struct session_outcome {
	uint32_t kind;
	char name[SESSION_NAME_SIZE];
	uint64_t revision;
	uint32_t result;
	char why[SESSION_TEXT_SIZE];
};

/*
 * How the subject of a directive is doing: a pod's state, or for the bundle, its runtime policies'
 * conditions. Each replaces the last, so send all again after SYNCED. It is dropped if the node has
 * no such directive, or if its key "address" is outside the node's subnet.
 */
struct session_report {
	uint32_t kind;
	char name[SESSION_NAME_SIZE];
	json_t *state; /* an object; after a get, the caller's to release */
};

/* Granted only if one of the node's directives grants that identity. */
struct session_certify {
	uint64_t tag;
	char tenant[TENANT_SIZE], workload[NAME_SIZE];
	struct address address; /* in the node's subnet */
	uint32_t seconds;       /* the director may give less */
	struct slice key;
};

struct session_certified {
	uint64_t tag;
	struct slice certificate; /* empty if refused; ask again in a while */
	char why[SESSION_TEXT_SIZE];
};

/* It follows every directive that was written before the heartbeat was recorded. */
struct session_lease {
	uint64_t stamp;    /* of the newest heartbeat that is recorded */
	uint32_t lease_ms; /* from when that was sent; 0 while another may hold the name's lease */
};

struct session_console {
	uint64_t id;
	struct slice bytes;
};

/* frame.c */

/* Frees the message, whatever the result. */
int session_frame_append(struct buffer *output, struct message *message);
/*
 * Takes the first frame, for the caller to free. Gives -EAGAIN until it is whole, -EMSGSIZE as soon
 * as its length is above "most", and otherwise what message_open() does.
 */
int session_frame_take(struct buffer *input, size_t most, struct message *message);

/* session.c and object.c. A get turns what is not printable in a "why" into '?'. */

void session_put_join(struct message *message, const struct session_join *join);
int session_get_join(struct message *message, struct session_join *join);
void session_put_joined(struct message *message, const struct session_joined *joined);
int session_get_joined(struct message *message, struct session_joined *joined);
void session_put_refused(struct message *message, const struct session_refused *refused);
int session_get_refused(struct message *message, struct session_refused *refused);
/* The type is SESSION_HELLO or SESSION_DESCRIBE. */
void session_put_node(struct message *message, enum session_type type, const json_t *description);
int session_get_node(struct message *message, struct session_node *node);
void session_put_welcome(struct message *message, const struct session_welcome *welcome);
int session_get_welcome(struct message *message, struct session_welcome *welcome);
void session_put_directive(struct message *message, const struct session_directive *directive);
int session_get_directive(struct message *message, struct session_directive *directive);
void session_put_outcome(struct message *message, const struct session_outcome *outcome);
int session_get_outcome(struct message *message, struct session_outcome *outcome);
void session_put_report(struct message *message, const struct session_report *report);
int session_get_report(struct message *message, struct session_report *report);
void session_put_certify(struct message *message, const struct session_certify *certify);
int session_get_certify(struct message *message, struct session_certify *certify);
void session_put_certified(struct message *message, const struct session_certified *certified);
int session_get_certified(struct message *message, struct session_certified *certified);
void session_put_lease(struct message *message, const struct session_lease *lease);
int session_get_lease(struct message *message, struct session_lease *lease);
void session_put_console(struct message *message, const struct session_console *console);
int session_get_console(struct message *message, struct session_console *console);

/* A DNS name in lower case, of at most 63 bytes. */
bool session_is_node_name(const char *name);
/* Printable UTF-8, that fits and is not empty. */
bool session_is_directive_name(const char *name);

#endif
