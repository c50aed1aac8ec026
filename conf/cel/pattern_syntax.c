/*
 * Reads RE2's syntax. Nothing is passed on unread, so none of PCRE2's own features can be reached.
 * Each function returns NULL, or what is wrong.
 */
#include <ctype.h>
#include <stdio.h>

#include "conf/cel/lex.h"
#include "conf/cel/pattern.h"
#include "conf/cel/scan.h"
#include "privsep/text.h"

#define REPEAT_MAX 1000
#define NESTING_MAX 100
#define FOLDS_MAX 100 /* about the most members that a range gains from its other cases */
#define SPACES "\\t\\n\\f\\r\\x20" /* PCRE2's \s has the vertical tab too */

struct translator {
	struct cel_run *run;
	struct slice rest;
	struct cel_translation *result;
	struct cel_builder *out;
	struct group {
		size_t start;  /* in the output */
		bool caseless; /* outside it */
	} groups[NESTING_MAX];
	size_t depth;
	size_t atom; /* where that starts to which a repeat would apply */
	bool repeatable, caseless;
};

static const char *
emit_slice(struct translator *translator, struct slice text)
{
	cel_add_text(translator->run, translator->out, text);
	return NULL;
}

static const char *
emit(struct translator *translator, const char *text)
{
	return emit_slice(translator, slice_of(text));
}

/* What has been read since "start". */
static const char *
emit_read(struct translator *translator, const char *start)
{
	return emit_slice(
	    translator, (struct slice){ start, (size_t)(translator->rest.data - start) });
}

static const char *
emit_character(struct translator *translator, uint32_t character)
{
	if (character < 0x80 && !isalnum((int)character))
		emit(translator, "\\");
	cel_add_character(translator->run, translator->out, character);
	return NULL;
}

static bool
take(struct translator *translator, const char *text)
{
	return cel_scan(&translator->rest, text);
}

static char
peek(const struct translator *translator)
{
	return (char)(translator->rest.length > 0 ? translator->rest.data[0] : 0);
}

/* Takes one of these bytes, and returns it, or 0. */
static char
take_any(struct translator *translator, const char *bytes)
{
	const char byte = peek(translator);

	if (byte == '\0' || strchr(bytes, byte) == NULL)
		return 0;
	translator->rest = slice_after(translator->rest, 1);
	return byte;
}

static size_t
take_word(struct translator *translator)
{
	size_t length = 0;

	for (; isalnum((uint8_t)peek(translator)) || peek(translator) == '_'; length++)
		translator->rest = slice_after(translator->rest, 1);
	return length;
}

/* The source is UTF-8, and has not ended. */
static uint32_t
take_character(struct translator *translator)
{
	uint32_t character;

	translator->rest = slice_after(translator->rest, text_decode(translator->rest, &character));
	return character;
}

static size_t
take_digits(struct translator *translator, uint32_t base, size_t most, uint32_t *number)
{
	size_t count = 0;

	for (*number = 0; count < most && cel_hex_digit(peek(translator)) < base; count++)
		*number = *number * base + cel_hex_digit((char)take_character(translator));
	return count;
}

/* A character, as it is or escaped. */
static const char *
read_character(struct translator *translator, uint32_t *character)
{
	static const char letters[] = "afnrtv", meanings[] = "\a\f\n\r\t\v";

	if (!take(translator, "\\")) {
		*character = take_character(translator);
		return NULL;
	}
	if (translator->rest.length == 0)
		return "it ends in a backslash";
	if (isdigit((uint8_t)peek(translator))) {
		const size_t fewest = peek(translator) == '0' ? 1 : 2;

		return take_digits(translator, 8, 3, character) < fewest
		    ? "RE2 has no back references"
		    : NULL;
	}
	if (take(translator, "x{"))
		return take_digits(translator, 16, 8, character) == 0 || !take(translator, "}") ||
		        *character > 0x10ffff || (*character >= 0xd800 && *character <= 0xdfff)
		    ? "\\x{...} is not a character"
		    : NULL;
	if (take(translator, "x"))
		return take_digits(translator, 16, 2, character) < 2 ? "\\x needs two digits"
		                                                     : NULL;

	const char letter = take_any(translator, letters);
	if (letter != 0) {
		*character = (uint32_t)meanings[strchr(letters, letter) - letters];
		return NULL;
	}
	*character = take_character(translator);
	return *character >= 0x80 || isalnum((int)*character) ? "RE2 has no such escape" : NULL;
}

static bool
sees_named_set(const struct translator *translator)
{
	const struct slice rest = translator->rest;

	return rest.length >= 2 && rest.data[0] == '\\' && rest.data[1] != '\0' &&
	    strchr("dDsSwWpP", rest.data[1]) != NULL;
}

/* \d, \pL and the like, as they are written between brackets. */
static const char *
translate_named_set(struct translator *translator)
{
	const char *start = translator->rest.data;

	if (take(translator, "\\s"))
		return emit(translator, SPACES);
	if (take(translator, "\\S"))
		return emit(translator, "\\S\\x0b");
	take(translator, "\\");
	if (take_any(translator, "dDwW") != 0)
		return emit_read(translator, start);

	const char letter = take_any(translator, "pP");
	translator->result->listed++;
	/* PCRE2 does not fold the case of these. */
	if (translator->caseless && (take(translator, "{Lu}") || take(translator, "{Ll}")))
		return emit(translator, letter == 'p' ? "\\p{L&}" : "\\P{L&}");
	if (take(translator, "{")) {
		take(translator, "^");
		if (take_word(translator) == 0 || !take(translator, "}"))
			return "\\p{...} needs the name of a Unicode class";
	} else if (take_any(translator, "CLMNPSZ") == 0) {
		return "\\p needs the name of a Unicode class";
	}
	return emit_read(translator, start);
}

/* Such as [:alpha:]. */
static bool
translate_posix_set(struct translator *translator)
{
	const struct slice start = translator->rest;

	if (take(translator, "[:")) {
		take(translator, "^");
		if (take_word(translator) > 0 && take(translator, ":]")) {
			emit_read(translator, start.data);
			return true;
		}
	}
	translator->rest = start;
	return false;
}

static const char *
translate_range(struct translator *translator)
{
	uint32_t character, last;
	const char *fault = read_character(translator, &character);

	if (fault != NULL)
		return fault;
	emit_character(translator, character);
	translator->result->listed += character >= 0x80;
	if (translator->rest.length < 2 || translator->rest.data[1] == ']' ||
	    !take(translator, "-"))
		return NULL;
	if ((fault = read_character(translator, &last)) != NULL)
		return fault;
	/* PCRE2 looks up the other case of each character. */
	const uint32_t folded = translator->caseless && last > character ? last - character : 0;
	cel_charge(translator->run, folded / 4);
	if (last >= 0x80)
		translator->result->listed += folded < FOLDS_MAX ? folded : FOLDS_MAX;
	emit(translator, "-");
	return emit_character(translator, last);
}

static const char *
translate_set(struct translator *translator)
{
	const char *fault = emit(translator, take(translator, "^") ? "[^" : "[");

	do {
		if (translator->rest.length == 0)
			return "a \"[\" has no \"]\"";
		if (sees_named_set(translator))
			fault = translate_named_set(translator);
		else if (!translate_posix_set(translator))
			fault = translate_range(translator);
	} while (fault == NULL && !take(translator, "]"));
	return fault != NULL ? fault : emit(translator, "]");
}

static const char *
open_group(struct translator *translator)
{
	const char *start = translator->rest.data - 1;
	char flag;

	translator->repeatable = false;
	if (take(translator, "?=") || take(translator, "?!") || take(translator, "?<=") ||
	    take(translator, "?<!"))
		return "RE2 has no look-ahead or look-behind";
	if (translator->depth == NESTING_MAX)
		return "its groups nest too deeply";
	translator->groups[translator->depth++] =
	    (struct group){ translator->out->count, translator->caseless };
	if (take(translator, "?P<") || take(translator, "?<"))
		return take_word(translator) > 0 && take(translator, ">")
		    ? emit(translator, "(")
		    : "a group's name is malformed";
	if (!take(translator, "?"))
		return emit(translator, "(");
	for (bool on = true; (flag = take_any(translator, "imsU-")) != 0; on &= flag != '-')
		translator->caseless = flag == 'i' ? on : translator->caseless;
	translator->result->caseless |= translator->caseless;
	if (translator->rest.data[-1] == '-' || take_any(translator, ":)") == 0)
		return "RE2 has only the flags i, m, s and U after \"(?\"";
	translator->depth -= translator->rest.data[-1] == ')';
	return emit_read(translator, start);
}

static const char *
close_group(struct translator *translator)
{
	if (translator->depth == 0)
		return "a \")\" has no \"(\"";
	translator->atom = translator->groups[--translator->depth].start;
	translator->caseless = translator->groups[translator->depth].caseless;
	return emit(translator, CEL_JOIN ")");
}

/* {n}, {n,} or {n,m}. Anything else is plain text. Gives the larger number. */
static bool
take_count(struct translator *translator, int *largest)
{
	struct slice rest = translator->rest;
	int most = 0;

	if (!cel_scan(&rest, "{") || !cel_scan_number(&rest, 1, 9, largest))
		return false;
	if (cel_scan(&rest, ","))
		cel_scan_number(&rest, 0, 9, &most);
	if (!cel_scan(&rest, "}"))
		return false;
	*largest = most > *largest ? most : *largest;
	translator->rest = rest;
	return true;
}

/* PCRE2 copies a counted group, and the copies' callouts cannot be told apart. */
static void
demote_callouts(struct translator *translator)
{
	char *next = (char *)translator->out->data + translator->atom;
	const char *end = (char *)translator->out->data + translator->out->count;

	while ((next = memmem(next, (size_t)(end - next), CEL_JOIN, strlen(CEL_JOIN))) != NULL)
		memcpy(next, CEL_STEP, sizeof(CEL_STEP) - 1);
}

static const char *
translate_repeat(struct translator *translator, const char *start, int count)
{
	if (!translator->repeatable)
		return "a repeat has nothing to repeat, or follows another";
	if (count > REPEAT_MAX)
		return "a repeat is above 1000";
	translator->result->repeats += (size_t)count;
	if (count > 1)
		demote_callouts(translator);
	translator->repeatable = false;
	take(translator, "?");
	emit_read(translator, start);
	return emit(translator, CEL_JOIN);
}

/* After \Q, up to \E. */
static const char *
translate_quoted(struct translator *translator)
{
	while (translator->rest.length > 0 && !take(translator, "\\E")) {
		translator->atom = translator->out->count;
		translator->repeatable = true;
		emit_character(translator, take_character(translator));
	}
	return NULL;
}

static const char *
translate_next(struct translator *translator)
{
	const char *start = translator->rest.data, *fault;
	uint32_t character;
	int count = 0;

	if (take_any(translator, "*+?") != 0 || take_count(translator, &count))
		return translate_repeat(translator, start, count);
	if (take(translator, "\\Q"))
		return translate_quoted(translator);
	translator->atom = translator->out->count;
	translator->repeatable = peek(translator) != '|';
	if (take(translator, "|"))
		return emit(translator, CEL_JOIN "|");
	if (take(translator, "."))
		return emit(translator, ".");
	if (take(translator, "("))
		return open_group(translator);
	if (take(translator, ")"))
		return close_group(translator);
	if (take(translator, "["))
		return translate_set(translator);
	/* In a group, these may be repeated, as RE2 allows. */
	if (take_any(translator, "^$") != 0 || take(translator, "\\A") || take(translator, "\\z") ||
	    take(translator, "\\b") || take(translator, "\\B")) {
		emit(translator, "(?:");
		emit_read(translator, start);
		return emit(translator, ")");
	}
	if (sees_named_set(translator)) {
		emit(translator, "[");
		fault = translate_named_set(translator);
		return fault != NULL ? fault : emit(translator, "]");
	}
	fault = read_character(translator, &character);
	return fault != NULL ? fault : emit_character(translator, character);
}

const char *
cel_pattern_translate(struct cel_run *run, struct slice source, struct cel_translation *translation)
{
	struct translator translator = { run, source, translation, .out = &translation->text };
	const char *fault = cel_is_utf8(source) ? NULL : "it is not UTF-8";

	emit(&translator, CEL_STEP);
	while (fault == NULL && translator.rest.length > 0 && run->halted == NULL)
		fault = translate_next(&translator);
	return fault == NULL && translator.depth > 0 ? "a \"(\" has no \")\"" : fault;
}
