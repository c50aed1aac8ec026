/* A document's text as tokens. */
#include <stdarg.h>
#include <stdio.h>

#include "conf/graphql/parser.h"
#include "conf/yaml/mark.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define NAME_CHARACTERS WORD_ALPHANUMERIC "_"
#define BLOCK_QUOTE "\"\"\""

void
graphql_refuse(struct graphql_parser *parser, struct graphql_place place, const char *format, ...)
{
	char message[GRAPHQL_MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!parser->failed)
		graphql_report(parser->errors, place, "%s", message);
	parser->failed = true;
	parser->token = LEXEME_END;
	parser->rest = SLICE("");
}

static struct graphql_place
here(const struct graphql_parser *parser)
{
	return (struct graphql_place){ parser->passed.line + 1, parser->passed.column + 1 };
}

static bool
next_in(const struct graphql_parser *parser, const char *characters)
{
	return parser->rest.length > 0 && parser->rest.data[0] != '\0' &&
	    strchr(characters, parser->rest.data[0]) != NULL;
}

static bool
next_is(const struct graphql_parser *parser, const char *text)
{
	return parser->rest.length >= strlen(text) &&
	    memcmp(parser->rest.data, text, strlen(text)) == 0;
}

/* Passes one character, or a CRLF, and returns it. */
static struct slice
pass(struct graphql_parser *parser)
{
	uint32_t character;
	size_t length = text_decode(parser->rest, &character);

	if (character == 0) {
		graphql_refuse(parser, here(parser),
		    length == 0 ? "this is not UTF-8" : "a document cannot hold a NUL");
		return SLICE("");
	}
	length += character == '\r' && next_is(parser, "\r\n");
	const struct slice passed = { parser->rest.data, length };

	parser->rest = slice_after(parser->rest, length);
	parser->passed.column++;
	if (character == '\r' || character == '\n')
		parser->passed = (struct graphql_place){ .line = parser->passed.line + 1 };
	return passed;
}

static bool
pass_one_of(struct graphql_parser *parser, const char *characters)
{
	return next_in(parser, characters) && pass(parser).length > 0;
}

static bool
pass_all_of(struct graphql_parser *parser, const char *characters)
{
	const bool any = next_in(parser, characters);

	while (pass_one_of(parser, characters))
		continue;
	return any;
}

/* The text is ASCII, on one line. */
static bool
pass_text(struct graphql_parser *parser, const char *text)
{
	if (!next_is(parser, text))
		return false;
	parser->rest = slice_after(parser->rest, strlen(text));
	parser->passed.column += (uint32_t)strlen(text);
	return true;
}

static void
pass_ignored(struct graphql_parser *parser)
{
	while (next_in(parser, " \t\r\n,#") || next_is(parser, MARK_BYTES)) {
		const bool comment = next_is(parser, "#");

		do
			pass(parser);
		while (comment && parser->rest.length > 0 && !next_in(parser, "\r\n"));
	}
}

static enum graphql_token
pass_number(struct graphql_parser *parser)
{
	enum graphql_token token = LEXEME_INT;

	pass_text(parser, "-");
	bool sound = pass_text(parser, "0") || pass_all_of(parser, WORD_DIGITS);

	if (sound && pass_text(parser, ".")) {
		token = LEXEME_FLOAT;
		sound = pass_all_of(parser, WORD_DIGITS);
	}
	if (sound && pass_one_of(parser, "eE")) {
		token = LEXEME_FLOAT;
		pass_one_of(parser, "+-");
		sound = pass_all_of(parser, WORD_DIGITS);
	}
	if (!sound || next_in(parser, NAME_CHARACTERS "."))
		graphql_refuse(parser, here(parser), "this number is malformed");
	return token;
}

/* Returns 0, which no string may hold, if there are not that many digits. */
static uint32_t
pass_hexadecimal(struct graphql_parser *parser, size_t least, size_t most)
{
	uint32_t value = 0;
	size_t count = 0;

	for (; count < most && next_in(parser, WORD_DIGITS "abcdefABCDEF"); count++) {
		const char digit = slice_fold(pass(parser).data[0]);

		value = value << 4 | (uint32_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
	}
	return count >= least ? value : 0;
}

/* What follows "\u". */
static uint32_t
pass_code_point(struct graphql_parser *parser)
{
	if (pass_text(parser, "{")) {
		const uint32_t point = pass_hexadecimal(parser, 1, 8);

		return pass_text(parser, "}") ? point : 0;
	}
	const uint32_t high = pass_hexadecimal(parser, 4, 4);

	if (high < 0xd800 || high > 0xdbff || !pass_text(parser, "\\u"))
		return high;
	const uint32_t low = pass_hexadecimal(parser, 4, 4);

	return low >= 0xdc00 && low <= 0xdfff ? 0x10000 + ((high - 0xd800) << 10) + low - 0xdc00
	                                      : 0;
}

static void
append_character(struct buffer *text, uint32_t point)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	const size_t more = (size_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	uint8_t bytes[4];

	for (size_t i = more; i > 0; i--, point >>= 6)
		bytes[i] = (uint8_t)(0x80 | (point & 0x3f));
	bytes[0] = (uint8_t)(leads[more] | point);
	buffer_append(text, bytes, more + 1);
}

static void
read_escape(struct graphql_parser *parser, struct buffer *text)
{
	static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
	const struct graphql_place place = here(parser);
	uint32_t point = 0;

	pass(parser);
	if (next_in(parser, written))
		point = (uint32_t)meant[strchr(written, pass(parser).data[0]) - written];
	else if (pass_text(parser, "u"))
		point = pass_code_point(parser);
	if (point == 0 || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		graphql_refuse(parser, place, "this escape is no character, or is a NUL");
	else
		append_character(text, point);
}

static void
read_string(struct graphql_parser *parser, struct buffer *text)
{
	while (!parser->failed && !pass_text(parser, "\"")) {
		if (parser->rest.length == 0 || next_in(parser, "\r\n"))
			graphql_refuse(parser, here(parser), "the string does not end on its line");
		else if (next_is(parser, "\\"))
			read_escape(parser, text);
		else
			buffer_append_slice(text, pass(parser));
	}
}

/* Takes the next line, and says how far it is indented. */
static struct slice
take_line(struct slice *rest, size_t *indent)
{
	const char *end = memchr(rest->data, '\n', rest->length);
	const struct slice line = { rest->data,
		end != NULL ? (size_t)(end - rest->data) : rest->length };

	*rest = slice_after(*rest, line.length + (end != NULL));
	for (*indent = 0; *indent < line.length && strchr(" \t", line.data[*indent]) != NULL;)
		(*indent)++;
	return line;
}

/* Drops blank lines at either end, and the indentation that all lines but the first share. */
static void
append_dedented(struct buffer *text, struct slice raw)
{
	const char *first = NULL, *last = NULL;
	size_t common = SIZE_MAX, indent;

	for (struct slice rest = raw; rest.length > 0;) {
		const struct slice line = take_line(&rest, &indent);

		if (indent == line.length)
			continue;
		first = first != NULL ? first : line.data;
		last = line.data;
		if (line.data != raw.data && indent < common)
			common = indent;
	}
	for (struct slice rest = raw; first != NULL && rest.length > 0 && rest.data <= last;) {
		const struct slice line = take_line(&rest, &indent);
		const size_t cut = common < line.length ? common : line.length;

		if (line.data > first)
			buffer_append(text, "\n", 1);
		if (line.data >= first)
			buffer_append_slice(
			    text, slice_after(line, line.data != raw.data ? cut : 0));
	}
}

static void
read_block_string(struct graphql_parser *parser, struct buffer *text)
{
	struct buffer raw = { 0 };

	while (!parser->failed && !pass_text(parser, BLOCK_QUOTE)) {
		if (parser->rest.length == 0)
			graphql_refuse(parser, here(parser), "the string does not end");
		else if (pass_text(parser, "\\" BLOCK_QUOTE))
			buffer_append_slice(&raw, SLICE(BLOCK_QUOTE));
		else if (pass_one_of(parser, "\r\n"))
			buffer_append(&raw, "\n", 1);
		else
			buffer_append_slice(&raw, pass(parser));
	}
	append_dedented(text, buffer_slice(&raw));
	text->failed |= raw.failed;
	buffer_free(&raw);
}

static void
lex_string(struct graphql_parser *parser)
{
	struct buffer text = { 0 };

	parser->token = LEXEME_STRING;
	if (pass_text(parser, BLOCK_QUOTE))
		read_block_string(parser, &text);
	else if (pass_text(parser, "\""))
		read_string(parser, &text);
	if (text.failed)
		graphql_refuse(parser, parser->place, "the string is too long");
	parser->text = arena_text(parser->arena, buffer_slice(&text));
	buffer_free(&text);
}

static void
lex_word(struct graphql_parser *parser)
{
	const struct slice start = parser->rest;

	if (pass_text(parser, "...") || pass_one_of(parser, "!$&():=@[]{|}"))
		parser->token = LEXEME_MARK;
	else if (next_in(parser, WORD_DIGITS "-"))
		parser->token = pass_number(parser);
	else if (pass_all_of(parser, NAME_CHARACTERS))
		parser->token = LEXEME_NAME;
	else
		graphql_refuse(parser, parser->place, "this character has no meaning here");
	const struct slice word = { start.data, start.length - parser->rest.length };

	if (word.length > GRAPHQL_NAME_MAX)
		graphql_refuse(parser, parser->place, "a name or number has at most %d characters",
		    GRAPHQL_NAME_MAX);
	if (parser->failed)
		return;
	parser->text = arena_text(parser->arena, word);
	if (strchr("([{", word.data[0]) != NULL && ++parser->nesting > GRAPHQL_NESTING_MAX)
		graphql_refuse(
		    parser, parser->place, "brackets nest at most %d deep", GRAPHQL_NESTING_MAX);
	if (strchr(")]}", word.data[0]) != NULL && parser->nesting > 0)
		parser->nesting--;
}

void
graphql_advance(struct graphql_parser *parser)
{
	pass_ignored(parser);
	parser->place = here(parser);
	parser->token = LEXEME_END;
	parser->text = "";
	if (parser->rest.length == 0)
		return;
	if (parser->tokens_left-- == 0)
		graphql_refuse(parser, parser->place,
		    "a document has at most %d tokens; send large values as variables",
		    GRAPHQL_TOKENS_MAX);
	else if (next_is(parser, "\""))
		lex_string(parser);
	else
		lex_word(parser);
	if (parser->failed)
		parser->token = LEXEME_END;
}
