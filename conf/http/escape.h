/* Percent-encoding (RFC 3986, 2.1) and the escapes of JSON strings (RFC 8259, 7). */
#ifndef CONF_HTTP_ESCAPE_H
#define CONF_HTTP_ESCAPE_H

#include "privsep/buffer.h"

/* The kinds of escape, as bits. */
#define ESCAPE_PERCENT 1
#define ESCAPE_JSON 2
#define ESCAPE_ALL 3

struct escape_character {
	char bytes[4]; /* one, or the UTF-8 for a "\u" */
	size_t length;
};

/* The kind of escape that this byte begins, or 0. */
static inline uint8_t
escape_marked_by(char byte)
{
	if (byte == '%')
		return ESCAPE_PERCENT;
	return byte == '\\' ? ESCAPE_JSON : 0;
}

/*
 * Reads the first character, undoing escapes of these kinds; the mark of a malformed one stands for
 * itself. Returns how many bytes it took, or 0 if the text ends before it does.
 */
size_t escape_read(struct slice text, uint8_t escapes, struct escape_character *character);
/* Appends the text, with all but the unreserved bytes and those in "kept" percent-encoded. */
void escape_percent(struct buffer *out, struct slice text, const char *kept);

#endif
