/* A node's requests, and the allowance that paces them. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/console/console.h"
#include "conf/director/hub/peer.h"
#include "conf/director/model/namespace.h"
#include "conf/director/place/attach.h"
#include "conf/director/signer/signer.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define SECOND_US 1000000
#define BURST_US (10 * (uint64_t)SECOND_US) /* what a node may use ahead of its rates */
#define TRANSACTION_US (SECOND_US / 5)      /* what a frame costs that is written at once */
#define FRAME_BYTES 4096                    /* each so many count as one more frame */
#define POD_REPORT_MAX 4096

/* A handler that gives -EACCES has filled the refusal. Any failure ends the session. */
typedef int handler(struct peer *peer, struct message *message, struct session_refused *refused);

static uint64_t
debt_us(uint64_t paid)
{
	const uint64_t covered = clock_ms() * 1000 + BURST_US;

	return paid > covered ? paid - covered : 0;
}

static void
charge(uint64_t *paid, uint64_t cost_us)
{
	const uint64_t now = clock_ms() * 1000;

	*paid = (*paid > now ? *paid : now) + cost_us;
}

uint64_t
request_debt_ms(const struct peer *peer)
{
	return (debt_us(peer->account->frames_paid) + 999) / 1000;
}

/* The version is the first field, so that it can be read whatever follows. */
static int
check_version(const struct message *message, struct session_refused *refused)
{
	struct message glance = *message;
	uint32_t version;

	if (message_get_u32(&glance, &version) != 0)
		return -EBADMSG;
	if (version == SESSION_VERSION)
		return 0;
	return member_refuse(refused, REFUSED_VERSION,
	    "the node speaks version %u, and this director %u", version, SESSION_VERSION);
}

static uint32_t
certificate_seconds(void)
{
	const uint64_t seconds = director.config.nodes_certificate_lifetime / 1000;

	return seconds < UINT32_MAX ? (uint32_t)seconds : UINT32_MAX;
}

/* Ends the transaction, which stands only if the key gets its certificate. */
static int
end_with_certificate(struct peer *peer, int error, struct session_joined *joined, struct slice key,
    struct session_refused *refused)
{
	struct buffer certificate = { 0 };
	struct message message;

	if (error == 0 &&
	    (error = signer_issue_node(joined->node, key, certificate_seconds(), &certificate)) ==
	        -EINVAL)
		error = member_refuse(refused, REFUSED_INVALID, "the node's key is not on P-256");
	if ((error = store_end(director.store, error)) == 0) {
		joined->certificate = buffer_slice(&certificate);
		session_put_joined(&message, joined);
		peer_answer(peer, &message);
	}
	buffer_free(&certificate);
	return error;
}

static int
handle_join(struct peer *peer, struct message *message, struct session_refused *refused)
{
	char address[ADDRESS_TEXT_SIZE];
	struct session_joined joined = { 0 };
	struct session_join join;
	int error = check_version(message, refused);

	if (error == 0 && (error = session_get_join(message, &join)) == 0 &&
	    (error = store_begin(director.store)) == 0) {
		error = member_join(director.store, &join, joined.node, refused);
		error = end_with_certificate(peer, error, &joined, join.key, refused);
	}
	explicit_bzero(&join, sizeof(join));
	if (error != 0)
		return error;
	log_info("node %s has joined from %s", joined.node,
	    address_format(&peer->member.address, address));
	peer_dismiss(peer);
	return 0;
}

static int
admit(struct peer *peer, json_t *description, struct session_refused *refused)
{
	if (peer->member.name[0] == '\0')
		return member_refuse(
		    refused, REFUSED_REVOKED, "a session needs a node's certificate");
	/* Before its account is charged, or an old key could use up the new one's allowance. */
	int error = member_check(director.store, &peer->member, refused);

	if (error != 0 && (error != -EACCES || refused->code == REFUSED_REVOKED))
		return error;
	if (!peer_enrol(peer))
		return member_refuse(refused, REFUSED_UNAVAILABLE,
		    "this director has as many sessions as nodes.sessions allows");
	if (request_debt_ms(peer) > 0)
		return member_refuse(refused, REFUSED_UNAVAILABLE, "the node calls too often");
	charge(&peer->account->frames_paid, TRANSACTION_US);
	if ((error = store_begin(director.store)) != 0)
		return error;
	return store_end(
	    director.store, member_admit(director.store, &peer->member, description, refused));
}

static int
handle_hello(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_welcome welcome = { .version = SESSION_VERSION,
		.heartbeat_ms = peer_heartbeat_ms(),
		.silence_ms = member_lease_ms() };
	char address[ADDRESS_TEXT_SIZE];
	struct session_node node;
	struct message reply;
	int error = check_version(message, refused);

	if (error != 0 || (error = session_get_node(message, &node)) != 0)
		return error;
	error = admit(peer, node.description, refused);
	json_decref(node.description);
	if (error != 0)
		return error;
	log_info("node %s has connected from %s", peer->member.name,
	    address_format(&peer->member.address, address));
	peer_go_live(peer);
	memcpy(welcome.node, peer->member.name, sizeof(welcome.node));
	session_put_welcome(&reply, &welcome);
	peer_answer(peer, &reply);
	peer->behind = true;
	deliver_to(peer);
	return 0;
}

static int
handle_describe(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_node node;

	if (buffer_length(&message->bytes) > SESSION_GREETING_MAX ||
	    session_get_node(message, &node) != 0)
		return -EBADMSG;
	charge(&peer->account->frames_paid, TRANSACTION_US);
	int error = store_begin(director.store);

	if (error == 0)
		error = store_end(director.store,
		    member_describe(director.store, &peer->member, node.description, refused));
	json_decref(node.description);
	return error;
}

static int
handle_renew(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_joined joined = { 0 };
	char digest[SIGN_DIGEST_SIZE];
	struct slice key;

	message_get_bytes(message, &key);
	if (message_end(message) != 0 || key.length > SESSION_KEY_MAX)
		return -EBADMSG;
	sign_digest(key, digest);
	/* Or whoever had the session for a moment could make the node's name their own for good. */
	if (strcmp(digest, peer->member.key) != 0)
		return member_refuse(refused, REFUSED_INVALID, "another key needs a new token");
	charge(&peer->account->frames_paid, TRANSACTION_US);
	memcpy(joined.node, peer->member.name, sizeof(joined.node));
	int error = store_begin_read(director.store);

	if (error != 0)
		return error;
	error = member_check(director.store, &peer->member, refused);
	if ((error = end_with_certificate(peer, error, &joined, key, refused)) != 0)
		return error;
	peer->expires = time(NULL) + certificate_seconds();
	return 0;
}

static int
handle_heartbeat(struct peer *peer, struct message *message, struct session_refused *refused)
{
	message_get_u64(message, &peer->stamp);
	if (message_end(message) != 0)
		return -EBADMSG;
	peer->beating = true;
	journal_visit(peer, !peer->leased);
	return 0;
}

static int
handle_outcome(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_outcome outcome;

	if (session_get_outcome(message, &outcome) != 0)
		return -EBADMSG;
	if (outcome.kind != DIRECTIVE_TRUST)
		journal_note(peer, &outcome, outcome.result == OUTCOME_FAILED ? outcome.why : "");
	else if (outcome.result == OUTCOME_FAILED && !peer->warned)
		log_warn("node %s does not trust this fleet: %s", peer->member.name, outcome.why);
	peer->warned |= outcome.kind == DIRECTIVE_TRUST && outcome.result == OUTCOME_FAILED;
	return 0;
}

/* One in its subnet, or the one that this pod of its own holds in a VPC. Gives 1, 0 or an errno. */
static int
has_own_address(const struct peer *peer, const struct session_report *report)
{
	const json_t *text = json_object_get(report->state, "address");
	struct address address;

	if (text == NULL)
		return 1;
	if (!json_is_string(text) ||
	    address_parse(slice_of(json_string_value(text)), &address) != 0)
		return 0;
	if (prefix_contains(&peer->member.subnet, &address))
		return 1;
	if (report->kind != DIRECTIVE_POD)
		return 0;
	return attach_is_held(director.store,
	    (struct store_filter){ .owner = peer->member.name, .name = report->name }, NULL,
	    &address);
}

static int
handle_report(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_outcome heading = { 0 };
	struct session_report report;

	if (session_get_report(message, &report) != 0)
		return -EBADMSG;
	const int own = has_own_address(peer, &report);
	char *text = json_dumps(report.state, JSON_COMPACT | JSON_SORT_KEYS);
	const bool lists_many = report.kind == DIRECTIVE_BUNDLE || report.kind == DIRECTIVE_NETWORK;
	const bool sound = text != NULL && own > 0 &&
	    strlen(text) <= (lists_many ? SESSION_UP_MAX : POD_REPORT_MAX);

	heading.kind = report.kind;
	memcpy(heading.name, report.name, sizeof(heading.name));
	if (sound)
		journal_note(peer, &heading, text);
	else if (!peer->warned)
		log_warn("node %s: dropped a report on %s, which is too large or has an address "
		         "outside the node's subnet",
		    peer->member.name, report.name);
	peer->warned |= !sound;
	json_decref(report.state);
	free(text);
	return own < 0 ? own : 0;
}

/* A pod that is being withdrawn may still be draining, but is not to get a new lease of life. */
static int
is_granted(const struct peer *peer, const struct session_certify *certify)
{
	char identity[TENANT_SIZE + NAME_SIZE];
	struct store_rows rows;

	snprintf(identity, sizeof(identity), "%s/%s", certify->tenant, certify->workload);
	const int error = store_query(director.store, &rows,
	    "SELECT 1 FROM directives JOIN nodes ON nodes.name = directives.node"
	    " WHERE node = ? AND session = ? AND grants = ? AND state < ? LIMIT 1",
	    STORE_TEXT(peer->member.name), STORE_TEXT(peer->member.session), STORE_TEXT(identity),
	    STORE_NUMBER(DIRECTIVE_WITHDRAWING));
	const bool found = rows.count > 0;

	store_rows_free(&rows);
	return error != 0 ? error : found;
}

/* Gives 1, 0 or an errno. */
static int
may_have_address(const struct peer *peer, const struct session_certify *certify)
{
	char namespace[NAMESPACE_SIZE];

	if (prefix_contains(&peer->member.subnet, &certify->address))
		return 1;
	if (!namespace_of_tenant(certify->tenant, NULL, namespace))
		return 0;
	return attach_is_held(director.store,
	    (struct store_filter){ .owner = peer->member.name, .namespace = namespace },
	    certify->workload, &certify->address);
}

/* Returns NULL, or why not. */
static const char *
certify_pod(struct peer *peer, const struct session_certify *certify, struct buffer *certificate)
{
	if (debt_us(peer->account->certificates_paid) > 0)
		return "the node asks for more certificates than nodes.certificate_rate allows";
	charge(
	    &peer->account->certificates_paid, SECOND_US / director.config.nodes_certificate_rate);
	int result = may_have_address(peer, certify);

	if (result == 0)
		return "the address is outside the node's subnet, and not its pod's in a VPC";
	if (result > 0 && (result = is_granted(peer, certify)) == 0)
		return "no pod of that workload is placed on this node";
	if (result > 0 && (result = signer_issue_pod(certify, certificate)) == 0)
		return NULL;
	return result == -EINVAL ? "the key is not on P-256"
	                         : "this director cannot reach its database or its signer";
}

static int
handle_certify(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_certified certified = { 0 };
	struct buffer certificate = { 0 };
	struct session_certify certify;
	struct message reply;

	if (session_get_certify(message, &certify) != 0)
		return -EBADMSG;
	const char *why = certify_pod(peer, &certify, &certificate);

	log_debug("node %s: a certificate for %s of %s: %s", peer->member.name, certify.workload,
	    certify.tenant, why != NULL ? why : "issued");
	certified.tag = certify.tag;
	certified.certificate = buffer_slice(&certificate);
	snprintf(certified.why, sizeof(certified.why), "%s", why != NULL ? why : "");
	session_put_certified(&reply, &certified);
	peer_answer(peer, &reply);
	buffer_free(&certificate);
	return 0;
}

static int
handle_console(struct peer *peer, struct message *message, struct session_refused *refused)
{
	struct session_console console;

	if (session_get_console(message, &console) != 0)
		return -EBADMSG;
	console_from_node(peer->member.name, console.id, console.bytes);
	return 0;
}

static const struct {
	enum session_type type;
	enum peer_state state;
	handler *handle;
} requests[] = {
	{ SESSION_JOIN, PEER_GREETING, handle_join },
	{ SESSION_HELLO, PEER_GREETING, handle_hello },
	{ SESSION_DESCRIBE, PEER_LIVE, handle_describe },
	{ SESSION_HEARTBEAT, PEER_LIVE, handle_heartbeat },
	{ SESSION_OUTCOME, PEER_LIVE, handle_outcome },
	{ SESSION_REPORT, PEER_LIVE, handle_report },
	{ SESSION_CERTIFY, PEER_LIVE, handle_certify },
	{ SESSION_RENEW, PEER_LIVE, handle_renew },
	{ SESSION_CONSOLE, PEER_LIVE, handle_console },
};

void
request_take(struct peer *peer, struct message *message)
{
	struct session_refused refused = { 0 };
	/* Within a session, a later release's messages are passed over. */
	int error = peer->state == PEER_LIVE ? 0 : -EBADMSG;

	if (peer->state == PEER_LIVE)
		charge(&peer->account->frames_paid,
		    (1 + buffer_length(&message->bytes) / FRAME_BYTES) * SECOND_US /
		        director.config.nodes_frame_rate);
	for (size_t i = 0; i < COUNT(requests); i++) {
		if (requests[i].type == message->type)
			error = requests[i].state == peer->state
			    ? requests[i].handle(peer, message, &refused)
			    : -EBADMSG;
	}
	if (error == -EBADMSG)
		error = member_refuse(&refused, REFUSED_INVALID,
		    "a message of type %u is malformed or out of turn", message->type);
	if (error != 0)
		peer_fail(peer, error, &refused);
}
