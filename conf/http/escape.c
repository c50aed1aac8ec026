#include "conf/http/escape.h"
#include "conf/http/syntax.h"

enum fit {
	FIT_NOT,
	FIT_SO_FAR,
	FIT_WHOLE,
};

/* In the shape, "X" is any hex digit. The digits are added to the number. */
static enum fit
read_shape(struct slice text, const char *shape, uint32_t *number)
{
	for (size_t i = 0; shape[i] != '\0'; i++) {
		if (i == text.length)
			return FIT_SO_FAR;
		if (shape[i] == 'X' && syntax_is(text.data[i], SYNTAX_HEX))
			*number = *number << 4 | syntax_hex_value(text.data[i]);
		else if (shape[i] == 'X' || shape[i] != text.data[i])
			return FIT_NOT;
	}
	return FIT_WHOLE;
}

static void
put_utf8(struct escape_character *character, uint32_t code)
{
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	const size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	for (size_t i = more; i > 0; i--, code >>= 6)
		character->bytes[i] = (char)(0x80 | (code & 0x3f));
	character->bytes[0] = (char)(leads[more] | code);
	character->length = more + 1;
}

static size_t
read_json(struct slice text, struct escape_character *character)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	uint32_t code = 0, low = 0;
	enum fit fit = read_shape(text, "\\uXXXX", &code);

	if (fit == FIT_NOT) {
		const char *letter = memchr(letters, text.data[1], sizeof(letters) - 1);

		if (letter != NULL)
			character->bytes[0] = meanings[letter - letters];
		return letter != NULL ? 2 : 1;
	}
	if (fit == FIT_WHOLE && (code & 0xfc00) == 0xd800)
		fit = read_shape(slice_after(text, 6), "\\uXXXX", &low);
	if (fit == FIT_SO_FAR)
		return 0;
	const bool paired = fit == FIT_WHOLE && (low & 0xfc00) == 0xdc00;
	put_utf8(character, paired ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : code);
	return paired ? 12 : 6;
}

size_t
escape_read(struct slice text, uint8_t escapes, struct escape_character *character)
{
	uint32_t code = 0;

	if (text.length == 0)
		return 0;
	*character = (struct escape_character){ { text.data[0] }, 1 };
	const uint8_t kind = escape_marked_by(text.data[0]) & escapes;
	if (kind != ESCAPE_PERCENT)
		return kind == ESCAPE_JSON ? read_json(text, character) : 1;

	const enum fit fit = read_shape(text, "%XX", &code);
	if (fit != FIT_WHOLE)
		return fit == FIT_NOT ? 1 : 0;
	character->bytes[0] = (char)code;
	return 3;
}

void
escape_percent(struct buffer *out, struct slice text, const char *kept)
{
	static const char hex[] = "0123456789ABCDEF";

	for (size_t i = 0; i < text.length; i++) {
		const char byte = text.data[i];
		const char escape[] = { '%', hex[(uint8_t)byte >> 4], hex[byte & 15] };

		if (syntax_is(byte, SYNTAX_LABEL) || byte == '.' || byte == '~' ||
		    (byte != '\0' && strchr(kept, byte) != NULL))
			buffer_append(out, &byte, 1);
		else
			buffer_append(out, escape, sizeof(escape));
	}
}
