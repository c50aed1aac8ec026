#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "conf/cel/lex.h"

#define DIGITS "0123456789"
#define WORD DIGITS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void
skip(struct cel_lexer *lexer, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const uint8_t byte = (uint8_t)lexer->rest.data[i];

		if (byte == '\n')
			lexer->place = (struct cel_place){ lexer->place.line + 1, 1 };
		else if ((byte & 0xc0) != 0x80)
			lexer->place.column++;
	}
	lexer->rest = slice_after(lexer->rest, count);
}

static bool
take(struct cel_lexer *lexer, const char *text)
{
	const size_t length = strlen(text);

	if (strncmp(lexer->rest.data, text, length) != 0)
		return false;
	skip(lexer, length);
	return true;
}

static void
skip_blanks(struct cel_lexer *lexer)
{
	for (;;) {
		skip(lexer, strspn(lexer->rest.data, " \t\n\f\r"));
		if (!take(lexer, "//"))
			return;
		skip(lexer, strcspn(lexer->rest.data, "\n"));
	}
}

uint32_t
cel_hex_digit(char byte)
{
	if (isdigit((uint8_t)byte))
		return (uint32_t)(byte - '0');
	return isxdigit((uint8_t)byte) ? (uint32_t)(slice_fold(byte) - 'a' + 10) : 16;
}

static struct cel_value
lex_number(struct cel_lexer *lexer)
{
	const char *start = lexer->rest.data;
	const bool hex = start[0] == '0' && slice_fold(start[1]) == 'x';
	const char *after = start + strspn(start, DIGITS);
	struct cel_value value;
	char *end;

	errno = 0;
	if ((after[0] == '.' && isdigit((uint8_t)after[1])) || slice_fold(after[0]) == 'e') {
		value = cel_double(strtod(start, &end));
		errno = isinf(value.real) ? ERANGE : 0;
	} else {
		value = cel_uint(strtoull(start, &end, hex ? 16 : 10));
		if (slice_fold(*end) == 'u')
			end++;
		else
			value.kind = CEL_INT;
	}
	if (errno != 0)
		return cel_fail(lexer->store, "the number is out of range");
	/* Only "in" may touch a number. */
	const size_t stray = strspn(end, WORD);
	if (stray > 0 && !slice_equal((struct slice){ end, stray }, SLICE("in")))
		return cel_fail(lexer->store, "the number is malformed");
	skip(lexer, (size_t)(end - start));
	return value;
}

/* Of the escape that starts the text. Returns its length, or 0. */
static size_t
read_escape(const char *text, bool bytes, uint32_t *code)
{
	static const char letters[] = "abfnrtv\\?\"'`", meanings[] = "\a\b\f\n\r\t\v\\?\"'`";
	const char *letter = text[1] != '\0' ? strchr(letters, text[1]) : NULL;
	size_t first = 2, end = 4;
	uint32_t base = 16;

	if (letter != NULL) {
		*code = (uint32_t)meanings[letter - letters];
		return 2;
	}
	if (text[1] >= '0' && text[1] <= '3') {
		first = 1;
		base = 8;
	} else if (!bytes && slice_fold(text[1]) == 'u') {
		end = text[1] == 'u' ? 6 : 10;
	} else if (slice_fold(text[1]) != 'x') {
		return 0;
	}
	*code = 0;
	for (size_t i = first; i < end; i++) {
		if (cel_hex_digit(text[i]) >= base)
			return 0;
		*code = *code * base + cel_hex_digit(text[i]);
	}
	return *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0 : end;
}

static struct cel_value
lex_text(struct cel_lexer *lexer, struct cel_token *token, bool bytes, bool raw)
{
	const char mark = lexer->rest.data[0];
	const bool triple = lexer->rest.data[1] == mark && lexer->rest.data[2] == mark;
	const char quote[] = { mark, (char)(triple ? mark : 0), mark, 0 };
	struct cel_builder text = { 0 };

	take(lexer, quote);
	while (!take(lexer, quote)) {
		char byte = lexer->rest.data[0];
		size_t length = 1;
		uint32_t code = 0;

		if (lexer->rest.length == 0 || (!triple && (byte == '\n' || byte == '\r')))
			return cel_fail(lexer->store, "the string has no closing %s", quote);
		if (byte == '\\' && !raw) {
			if ((length = read_escape(lexer->rest.data, bytes, &code)) == 0) {
				token->place = lexer->place;
				return cel_fail(lexer->store,
				    "the escape is not valid (for a backslash, write \\\\ or "
				    "use r\"...\")");
			}
			byte = (char)code;
		}
		if (length > 1 && !bytes)
			cel_add_character(lexer->store, &text, code);
		else
			cel_add_text(lexer->store, &text, (struct slice){ &byte, 1 });
		skip(lexer, length);
	}
	if (!bytes && !cel_is_utf8(cel_built_text(&text)))
		return cel_fail(lexer->store, "the string is not UTF-8");
	return CEL_VALUE(bytes ? CEL_BYTES : CEL_STRING, .text = cel_built_text(&text));
}

static enum cel_token_kind
lex_word(struct cel_lexer *lexer, struct cel_value *value)
{
	const struct slice word = { lexer->rest.data, strspn(lexer->rest.data, WORD) };

	skip(lexer, word.length);
	if (slice_equal(word, SLICE("true")) || slice_equal(word, SLICE("false"))) {
		*value = cel_bool(word.data[0] == 't');
		return CEL_TOKEN_LITERAL;
	}
	if (slice_equal(word, SLICE("null")))
		return CEL_TOKEN_LITERAL;
	return slice_equal(word, SLICE("in")) ? CEL_TOKEN_SYMBOL : CEL_TOKEN_WORD;
}

static struct cel_value
lex_quoted(struct cel_lexer *lexer)
{
	const struct slice name = { lexer->rest.data, strspn(lexer->rest.data, WORD "./- ") };

	skip(lexer, name.length);
	if (name.length > 0 && take(lexer, "`"))
		return cel_string(name);
	return cel_fail(lexer->store,
	    "a name in backquotes has only letters, digits, spaces and any of _ . / -");
}

static struct cel_value
lex_symbol(struct cel_lexer *lexer)
{
	static const char *const pairs[] = { "==", "!=", "<=", ">=", "&&", "||" };
	const char byte = lexer->rest.data[0];

	for (size_t i = 0; i < COUNT(pairs); i++) {
		if (take(lexer, pairs[i]))
			return cel_null();
	}
	if (!isgraph((uint8_t)byte))
		return cel_fail(lexer->store, "unexpected byte 0x%02x", (uint8_t)byte);
	if (strchr("=&|", byte) != NULL)
		return cel_fail(
		    lexer->store, "unexpected \"%c\" (did you mean \"%c%c\"?)", byte, byte, byte);
	skip(lexer, 1);
	return cel_null();
}

static enum cel_token_kind
lex_token(struct cel_lexer *lexer, struct cel_token *token)
{
	const char *text = lexer->rest.data;

	if (lexer->rest.length == 0)
		return CEL_TOKEN_END;

	const bool bytes = slice_fold(text[0]) == 'b';
	const bool raw = slice_fold(text[bytes]) == 'r';
	if (text[bytes + raw] == '"' || text[bytes + raw] == '\'') {
		skip(lexer, (size_t)bytes + raw);
		token->value = lex_text(lexer, token, bytes, raw);
		return CEL_TOKEN_LITERAL;
	}
	if (isdigit((uint8_t)text[text[0] == '.'])) {
		token->value = lex_number(lexer);
		return CEL_TOKEN_LITERAL;
	}
	if (isalpha((uint8_t)text[0]) || text[0] == '_')
		return lex_word(lexer, &token->value);
	if (take(lexer, "`")) {
		token->value = lex_quoted(lexer);
		return CEL_TOKEN_QUOTED;
	}
	token->value = lex_symbol(lexer);
	return CEL_TOKEN_SYMBOL;
}

struct cel_token
cel_lex(struct cel_lexer *lexer)
{
	skip_blanks(lexer);

	struct cel_token token = { .text = lexer->rest, .place = lexer->place };
	token.kind = lex_token(lexer, &token);
	token.text.length -= lexer->rest.length;
	if (token.value.kind == CEL_ERROR)
		token.kind = CEL_TOKEN_BAD;
	return token;
}
