#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "conf/http/escape.h"
#include "conf/http/fields.h"
#include "conf/http/syntax.h"
#include "proxy/protocol/sigv4.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define TERMINATOR "aws4_request"
#define DAY_LENGTH 8 /* YYYYMMDD */

/* A field or a query parameter, to be sorted. */
struct pair {
	struct slice name, value;
	size_t order;
};

static bool
is_label(struct slice text)
{
	return text.length > 0 && text.length < NAME_SIZE && syntax_all(text, SYNTAX_LABEL);
}

const char *
sigv4_parse(struct slice authorization, struct sigv4_claim *claim)
{
	struct slice scope = SLICE(""), part, name, day;

	*claim = (struct sigv4_claim){ .signed_names = SLICE("") };
	syntax_cut(&authorization, ' ', &part);
	if (!slice_equal(part, SLICE(ALGORITHM)))
		return "its algorithm is not " ALGORITHM;
	while (authorization.length > 0) {
		syntax_cut(&authorization, ',', &part);
		part = syntax_trim(part);
		syntax_cut(&part, '=', &name);
		if (slice_equal(name, SLICE("Credential")))
			scope = part;
		else if (slice_equal(name, SLICE("SignedHeaders")))
			claim->signed_names = part;
	}
	syntax_cut(&scope, '/', &claim->key_id);
	syntax_cut(&scope, '/', &day);
	syntax_cut(&scope, '/', &claim->region);
	syntax_cut(&scope, '/', &claim->service);
	if (!is_label(claim->region) || !is_label(claim->service) ||
	    !slice_equal(scope, SLICE(TERMINATOR)))
		return "its Credential is not KEY/DATE/REGION/SERVICE/" TERMINATOR;
	if (claim->signed_names.length == 0 || claim->signed_names.length > SIGV4_NAMES_MAX)
		return "its SignedHeaders is missing, or over 8 KiB";
	return NULL;
}

bool
sigv4_payload_is_plain(struct slice payload)
{
	return (payload.length == SIGV4_HASH_SIZE - 1 && syntax_all(payload, SYNTAX_HEX)) ||
	    slice_equal(payload, SLICE("UNSIGNED-PAYLOAD")) ||
	    slice_equal(payload, SLICE("STREAMING-UNSIGNED-PAYLOAD-TRAILER"));
}

static void
write_hex(const uint8_t digest[SHA256_DIGEST_LENGTH], char hex[SIGV4_HASH_SIZE])
{
	for (size_t i = 0; i < SIGV4_HASH_SIZE - 1; i++)
		hex[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15];
	hex[SIGV4_HASH_SIZE - 1] = '\0';
}

int
sigv4_hash(struct slice bytes, char hex[SIGV4_HASH_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (SHA256((const uint8_t *)bytes.data, bytes.length, digest) == NULL)
		return -ENOMEM;
	write_hex(digest, hex);
	return 0;
}

static bool
is_s3(struct slice service)
{
	return slice_equal(service, SLICE("s3")) || slice_equal(service, SLICE("s3express")) ||
	    syntax_starts_with(service, SLICE("s3-"));
}

/* Every service but S3 drops empty and dot segments, and encodes what is already encoded. */
static void
append_path(struct buffer *out, struct slice path)
{
	const bool folder = path.length > 0 && path.data[path.length - 1] == '/';
	struct slice *kept = calloc(path.length / 2 + 1, sizeof(*kept)), segment;
	size_t count = 0;

	out->failed |= kept == NULL;
	while (kept != NULL && path.length > 0) {
		syntax_cut(&path, '/', &segment);
		if (slice_equal(segment, SLICE("..")))
			count -= count > 0;
		else if (segment.length > 0 && !slice_equal(segment, SLICE(".")))
			kept[count++] = segment;
	}
	for (size_t i = 0; i < count; i++) {
		buffer_append_slice(out, SLICE("/"));
		escape_percent(out, kept[i], "");
	}
	if (count == 0 || folder)
		buffer_append_slice(out, SLICE("/"));
	free(kept);
}

static int
compare_text(struct slice one, struct slice other, bool folded)
{
	for (size_t i = 0; i < one.length && i < other.length; i++) {
		const int difference = folded
		    ? (uint8_t)slice_fold(one.data[i]) - (uint8_t)slice_fold(other.data[i])
		    : (uint8_t)one.data[i] - (uint8_t)other.data[i];

		if (difference != 0)
			return difference;
	}
	return (one.length > other.length) - (one.length < other.length);
}

static int
compare_parameters(const void *first, const void *second)
{
	const struct pair *one = first, *other = second;
	const int by_name = compare_text(one->name, other->name, false);

	return by_name != 0 ? by_name : compare_text(one->value, other->value, false);
}

static int
compare_fields(const void *first, const void *second)
{
	const struct pair *one = first, *other = second;
	const int by_name = compare_text(one->name, other->name, true);

	return by_name != 0 ? by_name : (one->order > other->order) - (one->order < other->order);
}

/* Decodes as the server will, and encodes in the one way that it signs. */
static void
append_respelled(struct buffer *out, struct slice text)
{
	while (text.length > 0) {
		struct escape_character character;
		const size_t length = escape_read(text, ESCAPE_PERCENT, &character);

		escape_percent(out,
		    text.data[0] == '+' ? SLICE(" ") : (struct slice){ character.bytes, 1 }, "");
		text = slice_after(text, length > 0 ? length : 1);
	}
}

static void
append_query(struct buffer *out, struct slice query)
{
	struct buffer respelled = { 0 };
	struct slice parameter, name;
	size_t count = 0;

	for (query = slice_after(query, query.length > 0); query.length > 0;) {
		syntax_cut(&query, '&', &parameter);
		if (parameter.length == 0)
			continue;
		syntax_cut(&parameter, '=', &name);
		append_respelled(&respelled, name);
		buffer_append_slice(&respelled, SLICE("="));
		append_respelled(&respelled, parameter);
		buffer_append_slice(&respelled, SLICE("&"));
		count++;
	}
	struct pair *pairs = calloc(count + 1, sizeof(*pairs));
	out->failed |= pairs == NULL || respelled.failed;
	if (pairs != NULL) {
		query = buffer_slice(&respelled);
		for (size_t i = 0; i < count; i++) {
			syntax_cut(&query, '&', &pairs[i].value);
			syntax_cut(&pairs[i].value, '=', &pairs[i].name);
		}
		qsort(pairs, count, sizeof(*pairs), compare_parameters);
		for (size_t i = 0; i < count; i++)
			buffer_printf(out, "%s%.*s=%.*s", i > 0 ? "&" : "",
			    (int)pairs[i].name.length, pairs[i].name.data,
			    (int)pairs[i].value.length, pairs[i].value.data);
	}
	free(pairs);
	buffer_free(&respelled);
}

static bool
is_signed(const struct sigv4_claim *claim, struct slice name)
{
	const struct slice prefix = SLICE("x-amz-");
	struct slice each;

	if (name.length > prefix.length &&
	    slice_equal_folded((struct slice){ name.data, prefix.length }, prefix))
		return true;
	for (struct slice rest = claim->signed_names; rest.length > 0;) {
		syntax_cut(&rest, ';', &each);
		if (slice_equal_folded(each, name))
			return true;
	}
	return false;
}

static void
append_folded(struct buffer *out, struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		const char byte = slice_fold(text.data[i]);

		buffer_append(out, &byte, 1);
	}
}

/* Each run of blanks becomes one space. */
static void
append_squeezed(struct buffer *out, struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (!syntax_is(text.data[i], SYNTAX_BLANK))
			buffer_append(out, &text.data[i], 1);
		else if (i > 0 && !syntax_is(text.data[i - 1], SYNTAX_BLANK))
			buffer_append_slice(out, SLICE(" "));
	}
}

static void
append_fields(struct buffer *out, const struct http_head *request, const struct sigv4_claim *claim,
    struct buffer *names)
{
	struct pair *pairs = calloc(request->field_count + 2, sizeof(*pairs));
	char length[24];
	size_t count = 0;

	out->failed |= pairs == NULL;
	if (pairs == NULL)
		return;
	pairs[count++] = (struct pair){ SLICE("host"), request->authority, 0 };
	snprintf(length, sizeof(length), "%ju", (uintmax_t)request->content_length);
	if (request->has_length && is_signed(claim, SLICE("content-length")))
		pairs[count++] = (struct pair){ SLICE("content-length"), slice_of(length), 0 };
	for (size_t i = 0; i < request->field_count; i++) {
		const struct http_field *field = &request->fields[i];

		if (field->kind == FIELD_OTHER && is_signed(claim, field->name))
			pairs[count++] = (struct pair){ field->name, field->value, i };
	}
	qsort(pairs, count, sizeof(*pairs), compare_fields);
	for (size_t i = 0; i < count; i++) {
		if (i > 0 && slice_equal_folded(pairs[i].name, pairs[i - 1].name)) {
			buffer_append_slice(out, SLICE(","));
		} else {
			buffer_append(names, ";", i > 0);
			append_folded(names, pairs[i].name);
			buffer_append(out, "\n", i > 0);
			append_folded(out, pairs[i].name);
			buffer_append_slice(out, SLICE(":"));
		}
		append_squeezed(out, pairs[i].value);
	}
	free(pairs);
}

/* Hashes the canonical request, and appends the names of the fields in it. */
static int
hash_request(const struct http_head *request, const struct sigv4_claim *claim, struct slice payload,
    struct buffer *names, char hash[SIGV4_HASH_SIZE])
{
	struct buffer text = { 0 };

	buffer_append_slice(&text, request->method);
	buffer_append_slice(&text, SLICE("\n"));
	if (is_s3(claim->service))
		escape_percent(&text, request->path, "/%");
	else
		append_path(&text, request->path);
	buffer_append_slice(&text, SLICE("\n"));
	append_query(&text, request->query);
	buffer_append_slice(&text, SLICE("\n"));
	append_fields(&text, request, claim, names);
	buffer_append_slice(&text, SLICE("\n\n"));
	buffer_append_slice(&text, buffer_slice(names));
	buffer_append_slice(&text, SLICE("\n"));
	buffer_append_slice(&text, payload);

	const int result =
	    text.failed || names->failed ? -ENOMEM : sigv4_hash(buffer_slice(&text), hash);
	buffer_free(&text);
	return result;
}

/* Each step's HMAC is the key of the next. */
static int
chain(const char *secret, const struct slice *steps, size_t count, char hex[SIGV4_HASH_SIZE])
{
	uint8_t digests[2][SHA256_DIGEST_LENGTH] = { 0 };
	struct buffer first = { 0 };
	int result = buffer_printf(&first, "AWS4%s", secret);
	struct slice key = buffer_slice(&first);

	for (size_t i = 0; i < count && result == 0; i++) {
		if (HMAC(EVP_sha256(), key.data, (int)key.length, (const uint8_t *)steps[i].data,
		        steps[i].length, digests[i % 2], NULL) == NULL)
			result = -ENOMEM;
		key = (struct slice){ (const char *)digests[i % 2], SHA256_DIGEST_LENGTH };
	}
	write_hex(digests[(count - 1) % 2], hex);
	explicit_bzero(digests, sizeof(digests));
	if (first.storage != NULL)
		explicit_bzero(first.storage, first.end);
	buffer_free(&first);
	return result;
}

int
sigv4_sign(const struct http_head *request, const struct sigv4_claim *claim,
    const struct aws_key *key, struct slice payload, struct buffer *out)
{
	const struct http_field *date = fields_find(request, SLICE("x-amz-date"));
	char scope[2 * NAME_SIZE + 32], hash[SIGV4_HASH_SIZE], signature[SIGV4_HASH_SIZE];
	struct buffer names = { 0 }, text = { 0 };

	if (date == NULL || date->value.length < DAY_LENGTH)
		return -EINVAL;
	snprintf(scope, sizeof(scope), "%.*s/%.*s/%.*s/" TERMINATOR, DAY_LENGTH, date->value.data,
	    (int)claim->region.length, claim->region.data, (int)claim->service.length,
	    claim->service.data);

	int result = hash_request(request, claim, payload, &names, hash);
	if (result == 0)
		result = buffer_printf(&text, ALGORITHM "\n%.*s\n%s\n%s", (int)date->value.length,
		    date->value.data, scope, hash);
	const struct slice steps[] = { { date->value.data, DAY_LENGTH }, claim->region,
		claim->service, SLICE(TERMINATOR), buffer_slice(&text) };
	if (result == 0)
		result = chain(key->parts[AWS_SECRET], steps, COUNT(steps), signature);
	if (result == 0)
		result = buffer_printf(out,
		    ALGORITHM " Credential=%s/%s, SignedHeaders=%.*s, Signature=%s",
		    key->parts[AWS_KEY_ID], scope, (int)buffer_length(&names),
		    buffer_slice(&names).data, signature);
	buffer_free(&names);
	buffer_free(&text);
	return result;
}
