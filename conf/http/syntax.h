/* The classes of bytes that HTTP is built from (RFC 9110, 5.6), and ways to cut text by them. */
#ifndef CONF_HTTP_SYNTAX_H
#define CONF_HTTP_SYNTAX_H

#include "privsep/slice.h"

enum syntax_class {
	SYNTAX_TEXT = 0x01,   /* may stand in a field's value: a tab, or anything but a control */
	SYNTAX_TARGET = 0x02, /* text, less the blanks and "#" */
	SYNTAX_TOKEN = 0x04,
	SYNTAX_LABEL = 0x08, /* letters, digits, "-" and "_" */
	SYNTAX_ALPHANUMERIC = 0x10,
	SYNTAX_HEX = 0x20,
	SYNTAX_DIGIT = 0x40,
	SYNTAX_BLANK = 0x80, /* space and tab */
};

extern const uint8_t syntax_classes[256];

static inline bool
syntax_is(char byte, enum syntax_class class)
{
	return (syntax_classes[(uint8_t)byte] & class) != 0;
}

/* How many of the first bytes are of the class. */
static inline size_t
syntax_span(struct slice text, enum syntax_class class)
{
	size_t length = 0;

	while (length < text.length && syntax_is(text.data[length], class))
		length++;
	return length;
}

static inline bool
syntax_all(struct slice text, enum syntax_class class)
{
	return syntax_span(text, class) == text.length;
}

static inline struct slice
syntax_trim(struct slice text)
{
	text = slice_after(text, syntax_span(text, SYNTAX_BLANK));
	while (text.length > 0 && syntax_is(text.data[text.length - 1], SYNTAX_BLANK))
		text.length--;
	return text;
}

static inline bool
syntax_starts_with(struct slice text, struct slice prefix)
{
	return text.length >= prefix.length && memcmp(text.data, prefix.data, prefix.length) == 0;
}

/* The byte must be of SYNTAX_HEX. */
static inline uint8_t
syntax_hex_value(char byte)
{
	return (uint8_t)(byte <= '9' ? byte - '0' : slice_fold(byte) - 'a' + 10);
}

/*
 * Moves what stands before the first separator from "rest" to "part", and drops the separator.
 * Where there is none, it moves everything and returns false.
 */
bool syntax_cut(struct slice *rest, char separator, struct slice *part);
/* Digits only, at least one, for a number no greater than "most". */
int syntax_number(struct slice text, uint64_t most, uint64_t *number);

#endif
