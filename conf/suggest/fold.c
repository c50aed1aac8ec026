/*
 * A wrong star allows too much, and a missing one only makes a longer rule. So a segment is folded
 * by itself only if it can hardly be a word; a doubtful one needs others like it in its place.
 */
#include <ctype.h>

#include "conf/policy/path.h"
#include "conf/suggest/fold.h"
#include "conf/yaml/arena.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define HEX WORD_DIGITS "abcdefABCDEF"
#define SEPARATORS "-_.:=@~"
#define SUFFIX_MAX 24
#define PREFIX_MAX 32
#define REPLACEMENT "\xef\xbf\xbd"

enum certainty {
	CERTAINLY_NOT,
	DOUBTFUL,
	CERTAIN,
};

/* The part of a segment that may be an id. */
struct span {
	size_t start, end;
	enum certainty certainty;
};

/* What a text is made of. */
struct texture {
	size_t digits, small, capitals;
	size_t mixes;  /* digits that a letter follows */
	size_t pieces; /* words and numbers, as "Get", "User" and "2" */
};

static bool
made_of(struct slice text, const char *characters)
{
	for (size_t i = 0; i < text.length; i++) {
		if (strchr(characters, text.data[i]) == NULL)
			return false;
	}
	return text.length > 0;
}

static struct texture
texture_of(struct slice text)
{
	struct texture texture = { 0 };

	for (size_t i = 0; i < text.length; i++) {
		const uint8_t byte = (uint8_t)text.data[i];
		const uint8_t before = i > 0 ? (uint8_t)text.data[i - 1] : '-';

		texture.digits += isdigit(byte) != 0;
		texture.small += islower(byte) != 0;
		texture.capitals += isupper(byte) != 0;
		texture.mixes += isalpha(byte) && isdigit(before);
		texture.pieces += (isdigit(byte) && !isdigit(before)) ||
		    (isupper(byte) && !isupper(before)) || (islower(byte) && !isalpha(before));
	}
	return texture;
}

static bool
is_uuid(struct slice text)
{
	static const char form[] = "00000000-0000-0000-0000-000000000000";
	bool alike = text.length == strlen(form);

	for (size_t i = 0; alike && i < text.length; i++)
		alike = form[i] == '-' ? text.data[i] == '-' : isxdigit((uint8_t)text.data[i]) != 0;
	return alike;
}

/* As "v2" or "v1beta1". */
static bool
is_version(struct slice text, const struct texture *texture)
{
	return text.length > 1 && text.length <= 12 && text.data[0] == 'v' &&
	    isdigit((uint8_t)text.data[1]) && texture->capitals == 0 && texture->mixes <= 1;
}

/* After a prefix such as "cus_", less will do for letters, and a small number is often a name. */
static enum certainty
weigh(struct slice text, bool prefixed)
{
	const struct texture texture = texture_of(text);
	const bool solid = made_of(text, WORD_ALPHANUMERIC);
	const bool choppy =
	    texture.small > 0 && texture.capitals > 0 && texture.pieces * 3 >= text.length;

	if (text.length == 0 || is_version(text, &texture))
		return CERTAINLY_NOT;
	if (texture.digits == text.length)
		return prefixed && text.length < 3 ? DOUBTFUL : CERTAIN;
	if (is_uuid(text) || (made_of(text, HEX) && text.length >= 7 && texture.digits > 0))
		return CERTAIN;
	if (solid && prefixed &&
	    ((text.length >= 6 && texture.mixes > 0) || (text.length >= 14 && choppy)))
		return CERTAIN;
	if (texture.mixes >= 2 &&
	    ((solid && text.length >= 10) ||
	        (choppy && text.length >= 20 && made_of(text, WORD_ALPHANUMERIC "-_"))))
		return CERTAIN;
	if (texture.digits > 0 &&
	    (made_of(text, WORD_DIGITS SEPARATORS) ||
	        (solid && (texture.digits >= 3 || (text.length >= 6 && texture.mixes > 0)))))
		return DOUBTFUL;
	return CERTAINLY_NOT;
}

/* Where an ending such as ".json", ".tar.gz" or ":cancel" starts; else the length. */
static size_t
find_suffix(struct slice segment)
{
	size_t end = segment.length;

	for (size_t i = segment.length; i-- > 1 && segment.length - i <= SUFFIX_MAX;) {
		if (segment.data[i] != '.' && segment.data[i] != ':')
			continue;
		const struct slice word = { segment.data + i + 1, end - i - 1 };

		if (!made_of(word, WORD_ALPHANUMERIC) || !isalpha((uint8_t)word.data[0]) ||
		    weigh(word, true) != CERTAINLY_NOT)
			break;
		end = i;
	}
	return end;
}

/* A star must not take in what some server reads as a slash or a parameter. */
static bool
may_hold_id(struct slice segment)
{
	size_t at = 0;

	while (at < segment.length && segment.data[at] >= 'a' && segment.data[at] <= 'z')
		at++;
	return made_of(slice_after(segment, at), WORD_ALPHANUMERIC SEPARATORS);
}

static struct span
find_id(struct slice segment)
{
	struct span best = { 0 };

	if (!may_hold_id(segment))
		return best;
	const struct slice stem = { segment.data, find_suffix(segment) };
	const struct span whole = { 0, stem.length, weigh(stem, false) };

	if (is_uuid(stem) || !isalpha((uint8_t)stem.data[0]))
		return whole;
	for (size_t i = 1; i < stem.length && i < PREFIX_MAX; i++) {
		const enum certainty certainty = strchr(SEPARATORS, stem.data[i]) != NULL
		    ? weigh(slice_after(stem, i + 1), true)
		    : CERTAINLY_NOT;

		if (certainty > best.certainty)
			best = (struct span){ i + 1, stem.length, certainty };
	}
	return whole.certainty > best.certainty ? whole : best;
}

/* Appends the text with a star in place of part of it. */
static void
append_starred(struct buffer *out, struct slice text, size_t start, size_t end)
{
	buffer_append(out, text.data, start);
	buffer_append(out, "*", 1);
	buffer_append_slice(out, slice_after(text, end));
}

static const char *
find_fault(struct slice path)
{
	if (path.length == 0 || path.data[0] != '/')
		return "the path does not start with a slash";
	for (size_t i = 0; i < path.length; i++) {
		if (path.data[i] == '*')
			return "the path has a star, which in a rule would match any text";
		if ((uint8_t)path.data[i] <= ' ' || path.data[i] == 0x7f || path.data[i] == '#')
			return "the path has a space, a control character or a fragment";
	}
	if (memmem(path.data, path.length, REPLACEMENT, strlen(REPLACEMENT)) != NULL)
		return "the path has bytes that the log cannot hold";
	if (path_steps(path) & READ_DOTS)
		return "the path has a dot segment, which servers read differently";
	return path_too_intricate(path, path_steps(path)) ? "the path is too long" : NULL;
}

/* A rule keeps a second form of its path, with all that is not ASCII escaped. */
static size_t
escaped_length(struct slice pattern)
{
	size_t length = pattern.length;

	for (size_t i = 0; i < pattern.length; i++)
		length += (uint8_t)pattern.data[i] > 0x7f ? 2 : 0;
	return length;
}

const char *
fold_path(struct slice path, struct buffer *pattern)
{
	const size_t before = buffer_length(pattern);
	const char *fault = find_fault(path);
	struct slice previous = SLICE("");

	for (size_t at = 1; fault == NULL && at <= path.length; at += previous.length + 1) {
		const struct slice segment = path_segment(path, at);
		const struct span id = find_id(segment);
		const bool last = at + segment.length == path.length;
		/* As in /2/tweets or /api/3/issue. */
		const bool version = segment.length <= 2 && !last &&
		    (at == 1 || slice_equal_folded(previous, SLICE("api")));
		/* A star there would match every page at the root. */
		const bool alone = at == 1 && last && id.start == 0;

		buffer_append(pattern, "/", 1);
		if (id.certainty == CERTAIN && !version && !alone)
			append_starred(pattern, segment, id.start, id.end);
		else
			buffer_append_slice(pattern, segment);
		previous = segment;
	}
	if (fault == NULL &&
	    escaped_length(slice_after(buffer_slice(pattern), before)) >= PATH_PATTERN_SIZE)
		return "the path is too long";
	return fault;
}

/* The request with a star in its segment at this depth, from 0. False if it can have none. */
static bool
make_starred(struct slice request, size_t depth, bool any_word, struct buffer *starred)
{
	size_t at = strcspn(request.data, "/") + 1;
	const struct slice text = { request.data, request.length - 1 };

	for (size_t i = 0; i < depth && at <= text.length; i++)
		at += path_segment(text, at).length + 1;
	if (at > text.length)
		return false;
	const struct slice segment = path_segment(text, at);
	const struct span id =
	    any_word ? (struct span){ 0, segment.length, DOUBTFUL } : find_id(segment);

	if (id.certainty == CERTAINLY_NOT || segment.length == 0 || path_steps(segment) != 0)
		return false;
	buffer_free(starred);
	append_starred(starred, request, at + id.start, at + id.end);
	return !starred->failed;
}

/* Returns whether it folded any. */
static bool
fold_depth(struct hash *requests, size_t depth, bool any_word)
{
	struct hash counts = { 0 }, folded = { 0 };
	struct buffer room = { 0 };
	struct arena arena = { 0 };
	bool any = false;

	HASH_FOREACH (entry, requests) {
		if (!make_starred(
		        (struct slice){ entry->key, entry->length }, depth, any_word, &room))
			continue;
		const struct slice key = buffer_slice(&room);
		size_t *count = hash_get(&counts, key.data, key.length);

		if (count == NULL) {
			count = arena_array(&arena, 1, sizeof(*count));
			arena_index(&counts, key.data, key.length, count);
		}
		any |= ++*count >= (any_word ? FOLD_CROWD : FOLD_ALIKE);
	}
	for (struct hash_entry *entry = any ? hash_next(requests, NULL) : NULL; entry != NULL;
	     entry = hash_next(requests, entry)) {
		struct slice key = { entry->key, entry->length };
		const size_t *count = make_starred(key, depth, any_word, &room)
		    ? hash_get(&counts, buffer_slice(&room).data, buffer_length(&room))
		    : NULL;

		if (count != NULL && *count >= (any_word ? FOLD_CROWD : FOLD_ALIKE))
			key = buffer_slice(&room);
		arena_index(&folded, key.data, key.length, entry->value);
	}
	if (any) {
		hash_free(requests, NULL);
		*requests = folded;
	}
	hash_free(&counts, NULL);
	buffer_free(&room);
	arena_free(&arena);
	return any;
}

bool
fold_siblings(struct hash *requests)
{
	bool crowded = false;

	for (size_t depth = 0; depth < FOLD_DEPTH_MAX && requests->count >= FOLD_ALIKE; depth++)
		fold_depth(requests, depth, false);
	/* From the leaves, and never the first segment, which says what the rest is. */
	for (size_t depth = FOLD_DEPTH_MAX - 1; depth > 0 && requests->count >= FOLD_CROWD; depth--)
		crowded |= fold_depth(requests, depth, true);
	return crowded;
}
