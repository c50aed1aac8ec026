#include <errno.h>

#include "conf/http/escape.h"
#include "conf/http/syntax.h"
#include "privsep/base64.h"
#include "proxy/protocol/swap.h"

/* How a secret is written where it lands. */
enum encoding {
	ENCODING_FIELD,
	ENCODING_RAW,
	ENCODING_PERCENT,
};

struct job {
	const struct swap *swaps;
	size_t count;
	struct buffer *storage;
	size_t replaced; /* bytes of the head that the storage stands in for */
	int32_t swapped;
	int error;
};

/* A set of the job's swaps, a bit for each. */
typedef uint64_t swap_set;
#define SWAPS_MAX 64

static void
append_secret(struct job *job, struct buffer *out, struct slice secret, enum encoding encoding)
{
	/* An HTTP/1 server would drop these blanks, and an HTTP/2 server refuses them. */
	if (encoding == ENCODING_FIELD)
		secret = syntax_trim(secret);
	if (secret.length == 0)
		job->error = -ENOKEY;
	else if (encoding == ENCODING_FIELD && !syntax_all(secret, SYNTAX_TEXT))
		job->error = -EILSEQ;
	else if (buffer_length(out) + secret.length > HTTP_HEAD_MAX + SWAP_GROWTH_MAX)
		job->error = -E2BIG;
	else if (encoding == ENCODING_PERCENT)
		escape_percent(out, secret, "");
	else
		buffer_append_slice(out, secret);
	job->swapped++;
}

/* The swap with the longest placeholder that starts the text, or NULL. */
static const struct swap *
match(const struct job *job, swap_set set, struct slice text)
{
	const struct swap *best = NULL;

	for (size_t i = 0; i < job->count; i++) {
		const struct slice placeholder = job->swaps[i].placeholder;

		if ((set >> i & 1) != 0 && placeholder.length > 0 &&
		    placeholder.data[0] == text.data[0] && syntax_starts_with(text, placeholder) &&
		    (best == NULL || placeholder.length > best->placeholder.length))
			best = &job->swaps[i];
	}
	return best;
}

/*
 * Appends the text up to the end of its last placeholder, with the secrets in place, and returns
 * how much of it that was. Only the text is searched, so a secret is never taken for a placeholder.
 */
static size_t
substitute(
    struct job *job, swap_set set, struct slice text, enum encoding encoding, struct buffer *out)
{
	size_t done = 0;

	for (size_t offset = 0; set != 0 && offset < text.length && job->error == 0;) {
		const struct swap *swap = match(job, set, slice_after(text, offset));

		if (swap == NULL) {
			offset++;
			continue;
		}
		buffer_append(out, text.data + done, offset - done);
		append_secret(job, out, swap->secret, encoding);
		done = offset += swap->placeholder.length;
	}
	return done;
}

/* Appends all the text with its secrets, or nothing if it has no placeholder. */
static bool
rewrite(
    struct job *job, swap_set set, struct slice text, enum encoding encoding, struct buffer *out)
{
	const size_t done = substitute(job, set, text, encoding, out);

	if (done > 0)
		buffer_append_slice(out, slice_after(text, done));
	return done > 0;
}

static bool
rewrite_basic(struct job *job, swap_set set, struct slice value)
{
	struct buffer plain = { 0 }, swapped = { 0 };
	struct slice encoded = value, scheme;
	bool changed = false;

	syntax_cut(&encoded, ' ', &scheme);
	encoded = syntax_trim(encoded);
	if (slice_equal_folded(scheme, SLICE("basic")) && base64_decode(&plain, encoded) == 0)
		changed = rewrite(job, set, buffer_slice(&plain), ENCODING_RAW, &swapped);
	if (changed) {
		buffer_append(job->storage, value.data, (size_t)(encoded.data - value.data));
		base64_encode(job->storage, buffer_slice(&swapped));
	}
	job->storage->failed |= plain.failed || swapped.failed;
	buffer_free(&plain);
	buffer_free(&swapped);
	return changed;
}

static swap_set
swaps_for_field(const struct job *job, const struct http_field *field)
{
	swap_set set = 0;

	if (field->kind == FIELD_AUTHORIZATION)
		return ~set;
	for (size_t i = 0; i < job->count && field->kind == FIELD_OTHER; i++) {
		const struct policy_credential *credential = job->swaps[i].credential;

		for (size_t j = 0; j < credential->header_count; j++) {
			if (slice_equal_folded(field->name, slice_of(credential->headers[j])))
				set |= (swap_set)1 << i;
		}
	}
	return set;
}

static bool
rewrite_field(struct job *job, const struct http_field *field)
{
	const swap_set set = swaps_for_field(job, field);

	if (field->kind == FIELD_AUTHORIZATION && rewrite_basic(job, set, field->value))
		return true;
	return rewrite(job, set, field->value, ENCODING_FIELD, job->storage);
}

/* Compares as a server would, after decoding: clients send "auth[key]" as "auth%5Bkey%5D". */
static bool
is_parameter(struct slice text, const char *name)
{
	for (size_t i = 0; i < text.length; i++, name++) {
		char byte = text.data[i];

		if (byte == '%' && i + 2 < text.length && syntax_is(text.data[i + 1], SYNTAX_HEX) &&
		    syntax_is(text.data[i + 2], SYNTAX_HEX)) {
			byte = (char)(syntax_hex_value(text.data[i + 1]) << 4 |
			    syntax_hex_value(text.data[i + 2]));
			i += 2;
		}
		if (*name == '\0' || *name != byte)
			return false;
	}
	return *name == '\0';
}

static swap_set
swaps_for_parameter(const struct job *job, struct slice name)
{
	swap_set set = 0;

	for (size_t i = 0; i < job->count; i++) {
		const struct policy_credential *credential = job->swaps[i].credential;

		for (size_t j = 0; j < credential->query_count; j++) {
			if (is_parameter(name, credential->query[j]))
				set |= (swap_set)1 << i;
		}
	}
	return set;
}

static bool
rewrite_query(struct job *job, struct slice query)
{
	const int32_t before = job->swapped;
	const char *done = query.data;
	struct slice rest = slice_after(query, 1), pair, name, value;

	while (rest.length > 0) {
		syntax_cut(&rest, '&', &pair);
		syntax_cut(&pair, '=', &name);
		/* To some servers, what follows ";" is another parameter. */
		syntax_cut(&pair, ';', &value);

		const swap_set set = swaps_for_parameter(job, name);
		if (set == 0)
			continue;
		buffer_append(job->storage, done, (size_t)(value.data - done));
		done = value.data + substitute(job, set, value, ENCODING_PERCENT, job->storage);
	}
	if (job->swapped == before)
		return false;
	buffer_append_slice(job->storage, slice_after(query, (size_t)(done - query.data)));
	return true;
}

/* The storage moves as it grows, so a rewritten slice has only a length until settle(). */
static void
detach(struct job *job, struct slice *slice, size_t start)
{
	job->replaced += slice->length;
	*slice = (struct slice){ NULL, buffer_length(job->storage) - start };
	if (job->error == 0 && buffer_length(job->storage) > job->replaced + SWAP_GROWTH_MAX)
		job->error = -E2BIG;
}

static void
settle(struct slice *slice, struct slice *stored)
{
	if (slice->data == NULL) {
		slice->data = stored->data;
		*stored = slice_after(*stored, slice->length);
	}
}

int32_t
swap_request(struct http_head *head, const struct swap *swaps, size_t count, struct buffer *storage)
{
	struct job job = { .swaps = swaps, .count = count, .storage = storage };
	size_t start = 0;

	if (count > SWAPS_MAX)
		return -E2BIG;
	for (size_t i = 0; i < head->field_count; i++) {
		if (rewrite_field(&job, &head->fields[i]))
			detach(&job, &head->fields[i].value, start);
		start = buffer_length(storage);
	}
	/* Last, since it may leave bytes in the storage even when it changes nothing. */
	if (head->query.length > 0 && rewrite_query(&job, head->query))
		detach(&job, &head->query, start);

	struct slice stored = buffer_slice(storage);
	for (size_t i = 0; i < head->field_count; i++)
		settle(&head->fields[i].value, &stored);
	settle(&head->query, &stored);
	if (job.error != 0)
		return job.error;
	return storage->failed ? -ENOMEM : job.swapped;
}
