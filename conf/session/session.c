#include "conf/session/session.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define REVISION_MAX ((uint64_t)INT64_MAX) /* what a database holds */

static int
end_if(const struct message *message, bool good)
{
	return good ? message_end(message) : -EBADMSG;
}

static bool
is_printable(uint32_t character)
{
	return character >= ' ' && (character < 0x7f || character >= 0xa0);
}

/* Replaces what is not printable UTF-8, and says whether there was none. */
static bool
get_text(struct message *message, char *text, size_t size)
{
	bool clean = true;

	message_get_string(message, text, size);
	for (size_t at = 0, end = strlen(text); at < end;) {
		uint32_t character;
		const size_t length =
		    text_decode((struct slice){ text + at, end - at }, &character);

		if (is_printable(character)) {
			at += length;
		} else {
			text[at++] = '?';
			clean = false;
		}
	}
	return clean;
}

static bool
get_name(struct message *message, char name[SESSION_NAME_SIZE])
{
	return get_text(message, name, SESSION_NAME_SIZE) && name[0] != '\0';
}

static bool
get_key(struct message *message, struct slice *key)
{
	message_get_bytes(message, key);
	return key->length > 0 && key->length <= SESSION_KEY_MAX;
}

bool
session_is_node_name(const char *name)
{
	const size_t length = strlen(name);

	for (size_t i = 0; i < length; i++) {
		const bool inner =
		    i > 0 && i + 1 < length && name[i - 1] != '.' && name[i + 1] != '.';

		if ((name[i] < 'a' || name[i] > 'z') && (name[i] < '0' || name[i] > '9') &&
		    (!inner || (name[i] != '-' && name[i] != '.')))
			return false;
	}
	return length > 0 && length < NAME_SIZE;
}

bool
session_is_directive_name(const char *name)
{
	const struct slice text = slice_of(name);
	uint32_t character = ' ';

	for (size_t at = 0; at < text.length && is_printable(character);)
		at += text_decode(slice_after(text, at), &character);
	return is_printable(character) && text.length > 0 && text.length < SESSION_NAME_SIZE;
}

void
session_put_join(struct message *message, const struct session_join *join)
{
	message_start(message, SESSION_JOIN);
	message->sensitive = true;
	message_put_number(message, SESSION_VERSION);
	message_put_string(message, join->node);
	message_put_bytes(message, join->key.data, join->key.length);
	message_put_string(message, join->token);
}

int
session_get_join(struct message *message, struct session_join *join)
{
	message->sensitive = true;
	message_get_u32(message, &join->version);
	get_text(message, join->node, sizeof(join->node));
	const bool good = get_key(message, &join->key);

	message_get_string(message, join->token, sizeof(join->token));
	return end_if(message, good);
}

void
session_put_joined(struct message *message, const struct session_joined *joined)
{
	message_start(message, SESSION_JOINED);
	message_put_string(message, joined->node);
	message_put_bytes(message, joined->certificate.data, joined->certificate.length);
}

int
session_get_joined(struct message *message, struct session_joined *joined)
{
	message_get_string(message, joined->node, sizeof(joined->node));
	message_get_bytes(message, &joined->certificate);
	return end_if(
	    message, session_is_node_name(joined->node) && joined->certificate.length > 0);
}

void
session_put_refused(struct message *message, const struct session_refused *refused)
{
	message_start(message, SESSION_REFUSED);
	message_put_number(message, refused->code);
	message_put_string(message, refused->why);
}

int
session_get_refused(struct message *message, struct session_refused *refused)
{
	message_get_u32(message, &refused->code);
	get_text(message, refused->why, sizeof(refused->why));
	return message_end(message);
}

void
session_put_welcome(struct message *message, const struct session_welcome *welcome)
{
	message_start(message, SESSION_WELCOME);
	message_put_number(message, welcome->version);
	message_put_string(message, welcome->node);
	message_put_number(message, welcome->heartbeat_ms);
	message_put_number(message, welcome->silence_ms);
}

int
session_get_welcome(struct message *message, struct session_welcome *welcome)
{
	message_get_u32(message, &welcome->version);
	message_get_string(message, welcome->node, sizeof(welcome->node));
	message_get_u32(message, &welcome->heartbeat_ms);
	message_get_u32(message, &welcome->silence_ms);
	return end_if(message,
	    session_is_node_name(welcome->node) && welcome->heartbeat_ms > 0 &&
	        welcome->silence_ms > welcome->heartbeat_ms);
}

void
session_put_directive(struct message *message, const struct session_directive *directive)
{
	message_start(message, SESSION_DIRECTIVE);
	message_put_number(message, directive->kind);
	message_put_string(message, directive->name);
	message_put_number(message, directive->revision);
	message_put_number(message, directive->withdrawn);
	message_put_bytes(message, directive->body.data, directive->body.length);
}

int
session_get_directive(struct message *message, struct session_directive *directive)
{
	message_get_u32(message, &directive->kind);
	const bool named = get_name(message, directive->name);

	message_get_u64(message, &directive->revision);
	message_get_bool(message, &directive->withdrawn);
	message_get_bytes(message, &directive->body);
	return end_if(message,
	    named && directive->kind != 0 &&
	        (!directive->withdrawn || directive->body.length == 0));
}

void
session_put_outcome(struct message *message, const struct session_outcome *outcome)
{
	message_start(message, SESSION_OUTCOME);
	message_put_number(message, outcome->kind);
	message_put_string(message, outcome->name);
	message_put_number(message, outcome->revision);
	message_put_number(message, outcome->result);
	message_put_string(message, outcome->why);
}

int
session_get_outcome(struct message *message, struct session_outcome *outcome)
{
	message_get_u32(message, &outcome->kind);
	const bool named = get_name(message, outcome->name);

	message_get_u64(message, &outcome->revision);
	outcome->result = message_get_up_to(message, OUTCOME_REMOVED);
	get_text(message, outcome->why, sizeof(outcome->why));
	return end_if(message, named && outcome->result != 0 && outcome->revision <= REVISION_MAX);
}

void
session_put_certify(struct message *message, const struct session_certify *certify)
{
	message_start(message, SESSION_CERTIFY);
	message_put_number(message, certify->tag);
	message_put_string(message, certify->tenant);
	message_put_string(message, certify->workload);
	message_put_address(message, &certify->address);
	message_put_number(message, certify->seconds);
	message_put_bytes(message, certify->key.data, certify->key.length);
}

int
session_get_certify(struct message *message, struct session_certify *certify)
{
	message_get_u64(message, &certify->tag);
	bool good = get_text(message, certify->tenant, sizeof(certify->tenant));

	good &= get_text(message, certify->workload, sizeof(certify->workload));
	message_get_address(message, &certify->address);
	message_get_u32(message, &certify->seconds);
	good &= get_key(message, &certify->key);
	return end_if(message,
	    good && certify->tenant[0] != '\0' && certify->workload[0] != '\0' &&
	        certify->seconds > 0);
}

void
session_put_certified(struct message *message, const struct session_certified *certified)
{
	message_start(message, SESSION_CERTIFIED);
	message_put_number(message, certified->tag);
	message_put_bytes(message, certified->certificate.data, certified->certificate.length);
	message_put_string(message, certified->why);
}

int
session_get_certified(struct message *message, struct session_certified *certified)
{
	message_get_u64(message, &certified->tag);
	message_get_bytes(message, &certified->certificate);
	get_text(message, certified->why, sizeof(certified->why));
	return message_end(message);
}

void
session_put_lease(struct message *message, const struct session_lease *lease)
{
	message_start(message, SESSION_LEASE);
	message_put_number(message, lease->stamp);
	message_put_number(message, lease->lease_ms);
}

int
session_get_lease(struct message *message, struct session_lease *lease)
{
	message_get_u64(message, &lease->stamp);
	message_get_u32(message, &lease->lease_ms);
	return message_end(message);
}

void
session_put_console(struct message *message, const struct session_console *console)
{
	message_start(message, SESSION_CONSOLE);
	message_put_number(message, console->id);
	message_put_bytes(message, console->bytes.data, console->bytes.length);
}

int
session_get_console(struct message *message, struct session_console *console)
{
	message_get_u64(message, &console->id);
	message_get_bytes(message, &console->bytes);
	return end_if(message, console->bytes.length <= SESSION_CONSOLE_MAX);
}
