/* Any bytes, as a session's frames: what is taken has clean names, and can be said again. */
#include "conf/director/hub/description.h"
#include "conf/session/trust.h"
#include "regress/fuzz/fuzz.h"

static void
check_node(struct message *message)
{
	char why[SESSION_TEXT_SIZE];
	struct session_node node;
	struct prefix subnet;

	if (session_get_node(message, &node) != 0)
		return;
	json_t *kept = description_read(node.description, &subnet, why);

	if (kept != NULL) {
		REQUIRE(description_subnet_fits(&subnet));
		description_clear(kept);
		REQUIRE(json_object_size(kept) == 0);
	}
	json_decref(kept);
	json_decref(node.description);
}

static void
check_outcome(struct message *message)
{
	struct session_outcome first, second;
	struct buffer wire = { 0 };
	struct message again;

	if (session_get_outcome(message, &first) != 0)
		return;
	REQUIRE(session_is_directive_name(first.name) && strchr(first.why, '\n') == NULL);
	session_put_outcome(&again, &first);
	REQUIRE(session_frame_append(&wire, &again) == 0);
	REQUIRE(session_frame_take(&wire, SESSION_UP_MAX, &again) == 0);
	REQUIRE(session_get_outcome(&again, &second) == 0);
	REQUIRE(strcmp(first.why, second.why) == 0 && first.revision == second.revision);
	message_free(&again);
}

static void
check_directive(struct message *message)
{
	struct session_directive directive;
	struct director_trust trust;

	if (session_get_directive(message, &directive) != 0)
		return;
	REQUIRE(session_is_directive_name(directive.name));
	if (directive.kind != DIRECTIVE_TRUST)
		return;
	/* With no root, nothing may be believed. */
	REQUIRE(director_trust_read(SLICE("no root"), directive.body, &trust) != NULL);
	REQUIRE(trust.keys.count == 0);
}

static void
check(struct message *message)
{
	union {
		struct session_join join;
		struct session_joined joined;
		struct session_refused refused;
		struct session_welcome welcome;
		struct session_report report;
		struct session_certify certify;
		struct session_certified certified;
		struct session_lease lease;
		struct session_console console;
	} any;
	const uint32_t type = message->type;

	if (type == SESSION_HELLO)
		check_node(message);
	else if (type == SESSION_OUTCOME)
		check_outcome(message);
	else if (type == SESSION_DIRECTIVE)
		check_directive(message);
	else if (type == SESSION_JOIN && session_get_join(message, &any.join) == 0)
		REQUIRE(any.join.key.length <= SESSION_KEY_MAX);
	else if (type == SESSION_JOINED && session_get_joined(message, &any.joined) == 0)
		REQUIRE(strchr(any.joined.node, '/') == NULL);
	else if (type == SESSION_REFUSED && session_get_refused(message, &any.refused) == 0)
		REQUIRE(strchr(any.refused.why, '\n') == NULL);
	else if (type == SESSION_WELCOME && session_get_welcome(message, &any.welcome) == 0)
		REQUIRE(any.welcome.heartbeat_ms > 0);
	else if (type == SESSION_REPORT && session_get_report(message, &any.report) == 0)
		json_decref(any.report.state);
	else if (type == SESSION_CERTIFY && session_get_certify(message, &any.certify) == 0)
		REQUIRE(session_is_directive_name(any.certify.tenant));
	else if (type == SESSION_CERTIFIED && session_get_certified(message, &any.certified) == 0)
		REQUIRE(strchr(any.certified.why, '\n') == NULL);
	else if (type == SESSION_LEASE)
		session_get_lease(message, &any.lease);
	else if (type == SESSION_CONSOLE && session_get_console(message, &any.console) == 0)
		REQUIRE(any.console.bytes.length <= SESSION_CONSOLE_MAX);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer input = { 0 };
	struct message message;

	buffer_append(&input, data, size);
	while (session_frame_take(&input, SESSION_UP_MAX, &message) == 0) {
		check(&message);
		message_free(&message);
	}
	buffer_free(&input);
	return 0;
}
