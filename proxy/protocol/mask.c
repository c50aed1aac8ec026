#include <stdlib.h>

#include "conf/http/escape.h"
#include "conf/http/syntax.h"
#include "privsep/base64.h"
#include "proxy/protocol/mask.h"

#define FORMS 4        /* the secret itself comes first */
#define ALL_FORMS 0xf  /* a bit for each */
#define ESCAPED 0x10   /* the next bit: an escape, which may begin any form */
#define OPENING 4      /* bytes of a form that decide whether a tail is held */
#define SPELLING_MAX 6 /* the most that one byte of a form takes: "\u002b" */

#define UNDECIDED SIZE_MAX

struct mask_pattern {
	struct slice forms[FORMS]; /* empty if too short to look for */
	size_t longest;
	uint8_t own_escapes;             /* those whose mark the secret itself has */
	uint8_t first[256], second[256]; /* the forms that may have this byte there */
	bool inner[256];                 /* may stand somewhere in a form, however it is spelled */
	struct buffer storage;
};

/* The other byte that may stand for this one: in a posted form, or in base64 for URLs. */
static char
twin(size_t form, char byte)
{
	if (form == 0)
		return (char)(byte == ' ' ? '+' : byte);
	if (byte == '+')
		return '-';
	return (char)(byte == '/' ? '_' : byte);
}

/* Keeps only the digits that owe nothing to the bytes around the secret. Returns how many. */
static size_t
append_base64(struct buffer *out, struct slice secret, size_t before)
{
	const size_t start = (before * 8 + 5) / 6, end = (before + secret.length) * 8 / 6;
	const size_t length = end >= start + OPENING ? end - start : 0;
	struct buffer bytes = { 0 }, text = { 0 };

	buffer_append(&bytes, "  ", before);
	buffer_append_slice(&bytes, secret);
	base64_encode(&text, buffer_slice(&bytes));
	out->failed |= bytes.failed || text.failed;
	if (!out->failed && length > 0)
		buffer_append(out, buffer_slice(&text).data + start, length);
	buffer_free(&bytes);
	buffer_free(&text);
	return length;
}

static void
index_form(struct mask_pattern *pattern, size_t form)
{
	const struct slice text = pattern->forms[form];
	uint8_t *const tables[] = { pattern->first, pattern->second };
	const uint8_t bit = (uint8_t)(1 << form);

	for (size_t i = 0; i < COUNT(tables) && i < text.length; i++) {
		tables[i][(uint8_t)text.data[i]] |= bit;
		tables[i][(uint8_t)twin(form, text.data[i])] |= bit;
	}
	for (size_t i = 0; i < COUNT(pattern->second) && text.length == 1; i++)
		pattern->second[i] |= bit;
	for (size_t i = 0; i < text.length; i++)
		pattern->inner[(uint8_t)text.data[i]] = true;
	if (text.length > pattern->longest)
		pattern->longest = text.length;
}

static void
index_escapes(struct mask_pattern *pattern)
{
	for (size_t i = 0; i < COUNT(pattern->inner); i++) {
		const char byte = (char)i;

		if (escape_marked_by(byte) != 0) {
			pattern->own_escapes |= pattern->inner[i] ? escape_marked_by(byte) : 0;
			pattern->first[i] |= ESCAPED;
			pattern->second[i] |= ALL_FORMS;
		}
		if (syntax_is(byte, SYNTAX_HEX) || (i > 0 && strchr("nrtu\"/\\", byte) != NULL))
			pattern->second[i] |= ESCAPED;
		if (syntax_is(byte, SYNTAX_LABEL) || (i > 0 && strchr("+/=.~%\\", byte) != NULL))
			pattern->inner[i] = true;
	}
}

struct mask_pattern *
mask_pattern_new(struct slice secret)
{
	struct mask_pattern *pattern = calloc(1, sizeof(*pattern));

	if (pattern == NULL)
		return NULL;
	secret = syntax_trim(secret);
	buffer_append_slice(&pattern->storage, secret);
	pattern->forms[0].length = secret.length;
	for (size_t form = 1; form < FORMS; form++)
		pattern->forms[form].length = append_base64(&pattern->storage, secret, form - 1);
	if (pattern->storage.failed) {
		mask_pattern_free(pattern);
		return NULL;
	}
	const char *next = buffer_slice(&pattern->storage).data;
	for (size_t form = 0; form < FORMS; form++) {
		pattern->forms[form].data = next;
		next += pattern->forms[form].length;
		index_form(pattern, form);
	}
	index_escapes(pattern);
	return pattern;
}

void
mask_pattern_free(struct mask_pattern *pattern)
{
	if (pattern == NULL)
		return;
	if (pattern->storage.storage != NULL)
		explicit_bzero(pattern->storage.storage, pattern->storage.end);
	buffer_free(&pattern->storage);
	free(pattern);
}

/* How much of the text spells the wanted bytes: 0 if it does not, UNDECIDED if it ends first. */
static size_t
compare(size_t form, struct slice wanted, struct slice text, uint8_t escapes)
{
	size_t used = 0;

	for (size_t at = 0; at < wanted.length;) {
		struct escape_character character;
		const size_t length = escape_read(slice_after(text, used), escapes, &character);

		if (length == 0)
			return UNDECIDED;
		for (size_t i = 0; i < character.length && at < wanted.length; i++, at++) {
			if (character.bytes[i] != wanted.data[at] &&
			    character.bytes[i] != twin(form, wanted.data[at]))
				return 0;
		}
		used += length;
	}
	return used;
}

/*
 * The longest spelling of a form's first "limit" bytes at the start of the text, or 0. Where the
 * secret has a "%" or a "\" of its own, the text is also read as if that began no escape.
 */
static size_t
match(const struct mask_pattern *pattern, size_t form, size_t limit, struct slice text,
    bool *undecided)
{
	struct slice wanted = pattern->forms[form];
	const uint8_t own = form == 0 ? pattern->own_escapes : 0;
	size_t longest = 0;

	if (wanted.length > limit)
		wanted.length = limit;
	for (uint8_t plain = 0; plain <= own; plain++) {
		const size_t length = compare(form, wanted, text, ESCAPE_ALL ^ plain);

		if (length == UNDECIDED)
			*undecided = true;
		else if (length > longest)
			longest = length;
	}
	return longest;
}

/*
 * Finds the secrets that begin before "end", and returns where the last of them stops. Overwrites
 * them in the copy, which is of the text from "start" to "end".
 */
static size_t
cover(const struct mask_pattern *pattern, struct slice text, size_t start, size_t end, char *copy)
{
	const uint8_t *bytes = (const uint8_t *)text.data;
	struct escape_character character;
	size_t covered = 0;
	bool undecided = false;

	for (size_t at = 0; at < end; at++) {
		uint8_t forms = pattern->first[bytes[at]] &
		    (at + 1 < text.length ? pattern->second[bytes[at + 1]] : ALL_FORMS);

		if (forms == 0)
			continue;
		if ((forms & ESCAPED) != 0 &&
		    escape_read(slice_after(text, at), ESCAPE_ALL, &character) > 0)
			forms |= pattern->first[(uint8_t)character.bytes[0]];
		for (size_t form = 0; form < FORMS; form++) {
			if ((forms >> form & 1) == 0)
				continue;
			const size_t stop =
			    at + match(pattern, form, SIZE_MAX, slice_after(text, at), &undecided);

			for (size_t i = at > start ? at : start; i < stop && i < end; i++)
				copy[i - start] = MASK_BYTE;
			if (stop > at && stop > covered)
				covered = stop;
		}
	}
	return covered;
}

/*
 * Where the tail that may be an unfinished form begins. Only a form's opening is compared: were
 * the rest, a workload that can choose what a server says would learn the secret byte by byte,
 * from which of its guesses are held back.
 */
static size_t
find_tail(const struct mask_pattern *pattern, struct slice text)
{
	size_t tail = text.length;
	size_t extra = 0; /* at least what escapes add to the length of the rest */

	for (size_t length = 1;
	     length <= text.length && length <= pattern->longest * SPELLING_MAX &&
	     length < pattern->longest + extra + SPELLING_MAX;
	     length++) {
		const struct slice rest = slice_after(text, text.length - length);
		const uint8_t byte = (uint8_t)rest.data[0];

		if (!pattern->inner[byte])
			break;
		if (byte == '%')
			extra += 2;
		else if (byte == '\\')
			extra += length > 1 && rest.data[1] == 'u' ? 5 : 1;
		for (size_t form = 0; pattern->first[byte] != 0 && form < FORMS; form++) {
			bool undecided = false;

			if (length < pattern->forms[form].length + extra &&
			    (match(pattern, form, OPENING, rest, &undecided) > 0 || undecided))
				tail = text.length - length;
		}
	}
	return tail;
}

/* Appends what has not yet gone of the first "end" bytes. The text begins with the tail. */
static void
pass(struct mask *mask, struct slice text, size_t end, struct buffer *out)
{
	const size_t start = mask->released, length = end > start ? end - start : 0;
	char *copy = length > 0 ? buffer_reserve(out, length) : NULL;

	if (length > 0 && copy == NULL)
		return;
	if (length > 0) {
		memcpy(copy, text.data + start, length);
		if (mask->covered > start)
			memset(
			    copy, MASK_BYTE, (mask->covered < end ? mask->covered : end) - start);
		mask->released = end;
	}
	for (size_t i = 0; i < mask->count; i++) {
		const size_t covered = cover(mask->patterns[i], text, start, end, copy);

		if (covered > mask->covered)
			mask->covered = covered;
	}
	if (length > 0)
		buffer_commit(out, length);
}

void
mask_feed(struct mask *mask, struct slice data, bool last, struct buffer *out)
{
	const bool joined = buffer_length(&mask->tail) > 0;

	if (joined) {
		buffer_append_slice(&mask->tail, data);
		data = buffer_slice(&mask->tail);
	}
	size_t end = data.length;
	for (size_t i = 0; i < mask->count && !last; i++) {
		const size_t tail = find_tail(mask->patterns[i], data);

		end = tail < end ? tail : end;
	}
	pass(mask, data, end, out);
	mask->covered -= mask->covered < end ? mask->covered : end;
	mask->released -= mask->released < end ? mask->released : end;
	if (joined)
		buffer_consume(&mask->tail, end);
	else
		buffer_append_slice(&mask->tail, slice_after(data, end));
	out->failed |= mask->tail.failed;
}

bool
mask_can_release(const struct mask *mask)
{
	const size_t length = buffer_length(&mask->tail);

	return length > mask->released && length <= MASK_RELEASE_MAX;
}

void
mask_release(struct mask *mask, struct buffer *out)
{
	if (mask_can_release(mask))
		pass(mask, buffer_slice(&mask->tail), buffer_length(&mask->tail), out);
}

void
mask_text(const struct mask *mask, struct slice text, char *copy)
{
	if (text.length == 0)
		return;
	memcpy(copy, text.data, text.length);
	for (size_t i = 0; i < mask->count; i++)
		cover(mask->patterns[i], text, 0, text.length, copy);
}

void
mask_free(struct mask *mask)
{
	buffer_free(&mask->tail);
}
