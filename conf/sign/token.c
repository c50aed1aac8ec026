/* Compact JWS. */
#include <jansson.h>

#include "conf/sign/sign.h"
#include "privsep/base64.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define MALFORMED "the signature is not a compact JWS"

struct parts {
	struct slice header, payload, signature, signed_part;
};

int
sign_token(
    const struct sign_key *key, const char *key_id, struct slice payload, struct buffer *token)
{
	const size_t start = buffer_length(token);
	uint8_t signature[SIGN_ES256_SIZE];
	struct buffer header = { 0 };

	buffer_append_slice(&header, SLICE("{\"alg\":\"ES256\""));
	if (key_id != NULL) {
		buffer_append_slice(&header, SLICE(",\"kid\":"));
		text_append_json(&header, slice_of(key_id));
	}
	int error = buffer_append_slice(&header, SLICE("}"));

	base64_encode_url(token, buffer_slice(&header));
	buffer_free(&header);
	buffer_append_slice(token, SLICE("."));
	base64_encode_url(token, payload);
	if (error != 0 || token->failed)
		return -ENOMEM;
	error = key->remote != NULL
	    ? key->remote(key_id, payload, signature)
	    : sign_es256(key->key, slice_after(buffer_slice(token), start), signature);
	if (error != 0)
		return error;
	buffer_append_slice(token, SLICE("."));
	base64_encode_url(token, (struct slice){ (const char *)signature, sizeof(signature) });
	if (token->failed)
		return -ENOMEM;
	return buffer_length(token) - start > SIGN_TOKEN_MAX ? -EFBIG : 0;
}

static const char *
split(struct slice token, struct parts *parts)
{
	const char *first = memchr(token.data, '.', token.length);
	const char *last = memrchr(token.data, '.', token.length);

	if (token.length > SIGN_TOKEN_MAX)
		return "the signature is longer than 1 MiB";
	if (first == last)
		return MALFORMED;
	parts->header = (struct slice){ token.data, (size_t)(first - token.data) };
	parts->payload = (struct slice){ first + 1, (size_t)(last - first - 1) };
	parts->signed_part = (struct slice){ token.data, (size_t)(last - token.data) };
	parts->signature = slice_after(token, parts->signed_part.length + 1);
	return NULL;
}

static const char *
check_header(struct slice text)
{
	struct buffer bytes = { 0 };
	json_t *header = base64_decode_url(&bytes, text) != 0
	    ? NULL
	    : json_loadb(
	          buffer_slice(&bytes).data, buffer_length(&bytes), JSON_REJECT_DUPLICATES, NULL);
	const char *algorithm = json_string_value(json_object_get(header, "alg"));
	const char *fault = NULL;

	if (algorithm == NULL)
		fault = MALFORMED;
	else if (strcmp(algorithm, "ES256") != 0)
		fault = "the signature's algorithm is not ES256";
	else if (json_object_get(header, "crit") != NULL)
		fault = "the signature needs extensions that are not known here";
	json_decref(header);
	buffer_free(&bytes);
	return fault;
}

const char *
sign_verify(const struct sign_keys *keys, struct slice token, struct buffer *payload,
    const struct sign_key **signer)
{
	struct buffer signature = { 0 };
	struct parts parts;
	const char *fault = split(token, &parts);
	size_t at = 0;

	if (fault != NULL || (fault = check_header(parts.header)) != NULL)
		return fault;
	if (base64_decode_url(&signature, parts.signature) != 0)
		at = keys->count;
	while (at < keys->count &&
	    !sign_es256_verify(keys->items[at].key, parts.signed_part, buffer_slice(&signature)))
		at++;
	buffer_free(&signature);
	if (at == keys->count)
		return "no trusted key made this signature";
	if (signer != NULL)
		*signer = &keys->items[at];
	return sign_peek(token, payload);
}

const char *
sign_peek(struct slice token, struct buffer *payload)
{
	struct parts parts;
	const char *fault = split(token, &parts);

	return fault == NULL && base64_decode_url(payload, parts.payload) != 0 ? MALFORMED : fault;
}
