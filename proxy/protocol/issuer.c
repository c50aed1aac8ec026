#include <jansson.h>

#include "conf/yaml/mark.h"
#include "privsep/slice.h"
#include "proxy/protocol/issuer.h"

static json_t *
load(struct slice body)
{
	body = mark_skip(body);
	return json_loadb(
	    body.data, body.length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
}

/* Leaves the seconds alone unless the text is digits. */
static bool
read_seconds(struct slice text, uint32_t most, uint32_t *seconds)
{
	uint32_t value = 0;

	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] < '0' || text.data[i] > '9')
			return false;
		value = value * 10 + (uint32_t)(text.data[i] - '0');
		value = value < most ? value : most;
	}
	if (text.length > 0)
		*seconds = value;
	return text.length > 0;
}

/* Some servers send a string, and some send 0 for a token that does not expire. */
static bool
read_lifetime(const json_t *field, uint32_t *seconds)
{
	const double number = json_number_value(field);

	*seconds = 0;
	if (json_is_string(field)) {
		if (!read_seconds(
		        slice_of(json_string_value(field)), ISSUER_LIFETIME_MOST_S, seconds))
			return false;
	} else if (number >= 1) {
		*seconds =
		    number < ISSUER_LIFETIME_MOST_S ? (uint32_t)number : ISSUER_LIFETIME_MOST_S;
	} else if (field != NULL && !json_is_null(field) &&
	    (!json_is_number(field) || number != 0)) {
		return false;
	}
	if (*seconds == 0)
		*seconds = ISSUER_LIFETIME_UNSTATED_S;
	return true;
}

static const char *
read_token(const json_t *reply, struct issuer_token *token)
{
	const char *value = json_string_value(json_object_get(reply, "access_token"));

	if (!json_is_object(reply))
		return "the reply is not a JSON object";
	if (value == NULL || value[0] == '\0')
		return "the reply has no access_token";
	const size_t length = strlen(value);
	if (length > ISSUER_TOKEN_MAX)
		return "the access_token is longer than 16 KiB";
	for (size_t i = 0; i < length; i++) {
		if (value[i] < ' ' || value[i] > '~')
			return "the access_token is not printable ASCII";
	}
	if (!read_lifetime(json_object_get(reply, "expires_in"), &token->lifetime_s))
		return "expires_in is not a number of seconds";
	memcpy(token->value, value, length + 1);
	return NULL;
}

const char *
issuer_read_token(struct slice body, struct issuer_token *token)
{
	json_t *reply = load(body);
	const char *fault = read_token(reply, token);

	json_decref(reply);
	return fault;
}

const char *
issuer_check_keys(struct slice *body)
{
	json_t *reply = load(*body);
	const bool good = json_is_array(json_object_get(reply, "keys"));

	json_decref(reply);
	*body = mark_skip(*body);
	return good ? NULL : "the reply is not a JSON object with a list of keys";
}

const char *
issuer_read_error(struct slice body)
{
	static const char *const codes[] = { "invalid_request", "invalid_client", "invalid_grant",
		"unauthorized_client", "unsupported_grant_type", "invalid_scope", "invalid_target",
		"access_denied", "server_error", "temporarily_unavailable" };
	json_t *reply = load(body);
	const char *given = json_string_value(json_object_get(reply, "error"));
	const char *code = NULL;

	for (size_t i = 0; given != NULL && i < COUNT(codes); i++) {
		if (strcmp(given, codes[i]) == 0)
			code = codes[i];
	}
	json_decref(reply);
	return code;
}

static void
read_directive(struct slice word, struct slice name, uint32_t most, uint32_t *seconds)
{
	if (word.length >= name.length &&
	    slice_equal_folded((struct slice){ word.data, name.length }, name))
		read_seconds(slice_after(word, name.length), most, seconds);
}

struct issuer_caching
issuer_read_caching(struct slice value)
{
	struct issuer_caching caching = { 0, ISSUER_STALE_MOST_S };
	size_t start = 0;

	for (size_t end = 0; end <= value.length; end++) {
		if (end < value.length && strchr(", \t", value.data[end]) == NULL)
			continue;
		const struct slice word = { value.data + start, end - start };

		read_directive(word, SLICE("max-age="), ISSUER_FRESH_MOST_S, &caching.fresh_s);
		read_directive(
		    word, SLICE("stale-if-error="), ISSUER_STALE_MOST_S, &caching.stale_s);
		start = end + 1;
	}
	/* Many issuers forbid all caching by habit, and do not mean to be asked without end. */
	if (caching.fresh_s == 0)
		caching.fresh_s = ISSUER_FRESH_MOST_S;
	else if (caching.fresh_s < ISSUER_FRESH_LEAST_S)
		caching.fresh_s = ISSUER_FRESH_LEAST_S;
	return caching;
}
