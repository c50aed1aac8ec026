#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>

#include <openssl/rand.h>

#include "conf/director/child/child.h"
#include "conf/director/hub/description.h"
#include "conf/director/hub/member.h"
#include "conf/director/model/document.h"
#include "conf/director/model/model.h"
#include "conf/director/model/upkeep.h"

#define LOOPBACK_NETWORK 127
#define LEASE_MARGIN_MS 1000 /* for a fenced pod to be killed */
#define LEASE_MAX_MS 3600000

uint32_t
member_lease_ms(void)
{
	const uint64_t wanted = director.config.nodes_lease;

	return (uint32_t)(wanted < LEASE_MAX_MS ? wanted : LEASE_MAX_MS);
}

int
member_refuse(struct session_refused *refused, enum session_refusal code, const char *format, ...)
{
	va_list arguments;

	refused->code = code;
	va_start(arguments, format);
	vsnprintf(refused->why, sizeof(refused->why), format, arguments);
	va_end(arguments);
	return -EACCES;
}

static int
count_to_error(int count)
{
	return count < 0 ? count : 0;
}

static void
set_text(json_t *status, const char *key, const char *text)
{
	json_object_set_new(status, key, document_built(json_string(text)));
}

static void
set_connected(json_t *status, bool connected)
{
	json_object_set_new(status, "connected", json_boolean(connected));
	set_text(status, "phase", connected ? "Connected" : "Disconnected");
}

/* An operator may have applied the Node beforehand. */
static int
note_joined(struct store *store, const char *name)
{
	char time[MODEL_TIME_SIZE];
	struct store_object node;
	int error = store_get(store, KIND_NODE, "", name, &node);

	if (error == -ENOENT)
		error = store_object_init(&node, KIND_NODE, "", name);
	if (error != 0)
		return error;
	set_connected(node.status, false);
	set_text(node.status, "joinedAt", model_time(store_now(store), time));
	error = store_put(store, &node);
	store_object_free(&node);
	return error;
}

/* The answer to a join may have been lost. Gives -ENOENT unless this repeats one. */
static int
find_joined(struct store *store, const char *token, const char *key, char name[NAME_SIZE])
{
	struct store_rows rows;
	int error = store_query(store, &rows, "SELECT name FROM nodes WHERE token = ? AND key = ?",
	    STORE_TEXT(token), STORE_TEXT(key));

	if (error == 0 && rows.count == 0)
		error = -ENOENT;
	if (error == 0)
		snprintf(name, NAME_SIZE, "%s", store_rows_text(&rows, 0, 0));
	store_rows_free(&rows);
	return error;
}

int
member_join(struct store *store, const struct session_join *join, char name[NAME_SIZE],
    struct session_refused *refused)
{
	char token[SIGN_DIGEST_SIZE], key[SIGN_DIGEST_SIZE];

	sign_digest(slice_of(join->token), token);
	sign_digest(join->key, key);
	int error = find_joined(store, token, key, name);

	if (error != -ENOENT)
		return error;
	if ((error = model_redeem_token(store, slice_of(join->token), name)) == -EACCES)
		return member_refuse(refused, REFUSED_TOKEN,
		    "the join token is unknown, used or expired; make another with "
		    "\"novactl token create node:NAME\"");
	if (error != 0)
		return error;
	if (!session_is_node_name(name))
		return member_refuse(refused, REFUSED_TOKEN,
		    "the join token names no node: a node's name is a DNS name in lower case");
	if (join->node[0] != '\0' && !slice_equal_folded(slice_of(join->node), slice_of(name)))
		return member_refuse(refused, REFUSED_TOKEN,
		    "the join token is for %s, but this node is named %s; the token is still good",
		    name, join->node);
	if ((error = member_end_session(store, name, NULL)) != 0)
		return error;
	error = store_execute(store,
	    "INSERT INTO nodes VALUES (?, ?, ?, '', 0, 0, ?, ?, 0) ON CONFLICT (name)"
	    " DO UPDATE SET key = excluded.key, token = excluded.token,"
	    " barred = nodes.lease_end + ?",
	    STORE_TEXT(name), STORE_TEXT(key), STORE_TEXT(token), STORE_NUMBER(store_now(store)),
	    STORE_NUMBER(store_now(store) + member_lease_ms()), STORE_NUMBER(LEASE_MARGIN_MS));
	return error < 0 ? error : note_joined(store, name);
}

/* Says which session the node has, if the key is its own. */
static int
find_session(struct store *store, const struct member *member, char session[MEMBER_SESSION_SIZE],
    struct session_refused *refused)
{
	struct store_rows rows;
	int error =
	    store_query(store, &rows, "SELECT session FROM nodes WHERE name = ? AND key = ?",
	        STORE_TEXT(member->name), STORE_TEXT(member->key));

	if (error == 0 && rows.count == 0)
		error = member_refuse(refused, REFUSED_REVOKED,
		    "this certificate of %s is revoked; join again with a new token", member->name);
	if (error == 0)
		snprintf(session, MEMBER_SESSION_SIZE, "%s", store_rows_text(&rows, 0, 0));
	store_rows_free(&rows);
	return error;
}

int
member_check(struct store *store, const struct member *member, struct session_refused *refused)
{
	char session[MEMBER_SESSION_SIZE];
	const int error = find_session(store, member, session, refused);

	if (error != 0 || strcmp(session, member->session) == 0)
		return error;
	if (session[0] == '\0')
		return member_refuse(refused, REFUSED_UNAVAILABLE, "the session was ended");
	return member_refuse(refused, REFUSED_REPLACED, "%s has a newer session", member->name);
}

/* Every node has a loopback network of its own; any other address is one node's. */
static int
check_overlap(struct store *store, const struct member *member, uint32_t first, uint32_t last,
    struct session_refused *refused)
{
	char text[ADDRESS_TEXT_SIZE];
	struct store_rows rows;

	if (first >> 24 == LOOPBACK_NETWORK)
		return 0;
	int error = store_query(store, &rows,
	    "SELECT name FROM nodes WHERE subnet_first <= ? AND subnet_last >= ? AND name <> ? "
	    "LIMIT 1",
	    STORE_NUMBER(last), STORE_NUMBER(first), STORE_TEXT(member->name));

	if (error == 0 && rows.count > 0)
		error = member_refuse(refused, REFUSED_INVALID,
		    "the subnet %s overlaps that of %s; change it, or delete that Node",
		    prefix_format(&member->subnet, text), store_rows_text(&rows, 0, 0));
	store_rows_free(&rows);
	return error;
}

/* The addresses that it reported within another subnet are no longer its own. */
static int
claim_subnet(struct store *store, const struct member *member, const struct store_object *node,
    struct session_refused *refused)
{
	const char *pinned = document_text(node->spec, "subnet");
	char text[ADDRESS_TEXT_SIZE];
	uint32_t first;

	prefix_format(&member->subnet, text);
	if (pinned[0] != '\0' && strcmp(pinned, text) != 0)
		return member_refuse(refused, REFUSED_INVALID,
		    "the node's subnet is %s, but its Node's spec.subnet is %s", text, pinned);
	memcpy(&first, member->subnet.address.bytes + 12, sizeof(first));
	first = ntohl(first);
	const uint32_t last = first | (uint32_t)((UINT64_C(1) << (128 - member->subnet.bits)) - 1);
	int error = store_execute(store,
	    "UPDATE nodes SET subnet_first = ?, subnet_last = ?"
	    " WHERE name = ? AND (subnet_first <> ? OR subnet_last <> ?)",
	    STORE_NUMBER(first), STORE_NUMBER(last), STORE_TEXT(member->name), STORE_NUMBER(first),
	    STORE_NUMBER(last));

	if (error <= 0 || (error = check_overlap(store, member, first, last, refused)) != 0)
		return error;
	return count_to_error(store_execute(store,
	    "UPDATE directives SET report = '', answered = ? WHERE node = ? AND report <> ''",
	    STORE_NUMBER(store_next_revision(store)), STORE_TEXT(member->name)));
}

static const char *
underlay_of(const json_t *status)
{
	return document_text(json_object_get(status, "vpc"), "underlay");
}

/* Whoever has an underlay address gets the frames that are sent to it. */
static int
claim_underlay(struct store *store, const struct store_object *node, const char *underlay,
    struct session_refused *refused)
{
	struct store_list nodes;

	if (underlay[0] == '\0' || strcmp(underlay, underlay_of(node->status)) == 0)
		return 0;
	int error = store_list(store, &(struct store_filter){ .kind = KIND_NODE }, &nodes);

	for (size_t i = 0; error == 0 && i < nodes.count; i++) {
		if (strcmp(underlay, underlay_of(nodes.items[i].status)) == 0)
			error = member_refuse(refused, REFUSED_INVALID,
			    "the underlay address %s is that of %s; change it, or delete that Node",
			    underlay, nodes.items[i].name);
	}
	store_list_free(&nodes);
	return error;
}

/* Takes the description. */
static int
write_status(struct store *store, const struct member *member, json_t *description,
    struct session_refused *refused)
{
	char address[ADDRESS_TEXT_SIZE];
	struct store_object node;
	int error = store_get(store, KIND_NODE, "", member->name, &node);

	if (error == 0)
		error = claim_underlay(store, &node, underlay_of(description), refused);
	if (error == 0 && (error = claim_subnet(store, member, &node, refused)) == 0) {
		description_clear(node.status);
		set_connected(node.status, true);
		set_text(node.status, "address", address_format(&member->address, address));
		error = json_object_update(node.status, description) == 0 ? store_put(store, &node)
		                                                          : -ENOMEM;
	}
	store_object_free(&node);
	json_decref(description);
	return error;
}

int
member_admit(
    struct store *store, struct member *member, json_t *said, struct session_refused *refused)
{
	char earlier[MEMBER_SESSION_SIZE], digest[SIGN_DIGEST_SIZE], random[16];
	const int64_t now = store_now(store), end = now + member_lease_ms();
	int error = find_session(store, member, earlier, refused);

	if (error != 0)
		return error;
	if (RAND_bytes((uint8_t *)random, sizeof(random)) != 1)
		return -EIO;
	sign_digest((struct slice){ random, sizeof(random) }, digest);
	snprintf(member->session, sizeof(member->session), "%.32s", digest);
	error = store_execute(store,
	    "UPDATE nodes SET token = '', session = ?, " MEMBER_HEARD " WHERE name = ?",
	    STORE_TEXT(member->session), STORE_NUMBER(now), STORE_NUMBER(end), STORE_NUMBER(end),
	    STORE_TEXT(member->name));
	if (error >= 0 && earlier[0] != '\0')
		error = store_signal(store, TOPIC_SESSION, slice_of(member->name));
	if (error < 0)
		return error;
	json_t *description = description_read(said, &member->subnet, refused->why);

	refused->code = REFUSED_INVALID;
	return description != NULL ? write_status(store, member, description, refused) : -EACCES;
}

int
member_describe(
    struct store *store, const struct member *member, json_t *said, struct session_refused *refused)
{
	struct prefix subnet;
	const int error = member_check(store, member, refused);

	if (error != 0)
		return error;
	json_t *description = description_read(said, &subnet, refused->why);

	refused->code = REFUSED_INVALID;
	if (description == NULL)
		return -EACCES;
	if (subnet.bits == member->subnet.bits &&
	    address_equal(&subnet.address, &member->subnet.address))
		return write_status(store, member, description, refused);
	json_decref(description);
	return member_refuse(refused, REFUSED_UNAVAILABLE, "a new subnet needs a new session");
}

int
member_end_session(struct store *store, const char *name, const char *session)
{
	struct store_object node;
	int error = session != NULL
	    ? store_execute(store, "UPDATE nodes SET session = '' WHERE name = ? AND session = ?",
	          STORE_TEXT(name), STORE_TEXT(session))
	    : store_execute(store, "UPDATE nodes SET session = '' WHERE name = ? AND session <> ''",
	          STORE_TEXT(name));

	if (error <= 0)
		return error;
	if (session == NULL && (error = store_signal(store, TOPIC_SESSION, slice_of(name))) != 0)
		return error;
	if ((error = store_get(store, KIND_NODE, "", name, &node)) != 0)
		return error == -ENOENT ? 0 : error;
	set_connected(node.status, false);
	error = store_put(store, &node);
	store_object_free(&node);
	return error;
}

int
member_revoke(struct store *store, const char *name)
{
	static const char *const steps[] = {
		"UPDATE nodes SET key = '', token = '', subnet_first = 0, subnet_last = 0"
		" WHERE name = ?",
		"DELETE FROM directives WHERE node = ?",
		"DELETE FROM directive_bodies WHERE node = ?",
	};
	int error = member_end_session(store, name, NULL);

	for (size_t i = 0; error == 0 && i < COUNT(steps); i++)
		error = count_to_error(store_execute(store, steps[i], STORE_TEXT(name)));
	return error;
}
