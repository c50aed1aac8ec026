/* Taking small things from the start of a text. Each leaves the text alone if it fails. */
#ifndef CONF_CEL_SCAN_H
#define CONF_CEL_SCAN_H

#include "privsep/slice.h"

static inline bool
cel_scan(struct slice *text, const char *wanted)
{
	const size_t length = strlen(wanted);

	if (length > text->length || memcmp(text->data, wanted, length) != 0)
		return false;
	*text = slice_after(*text, length);
	return true;
}

static inline bool
cel_sees_digit(struct slice text)
{
	return text.length > 0 && text.data[0] >= '0' && text.data[0] <= '9';
}

/* A decimal number of so many digits, which are 9 at most. */
static inline bool
cel_scan_number(struct slice *text, size_t fewest, size_t most, int *number)
{
	struct slice rest = *text;
	size_t count = 0;

	for (*number = 0; count < most && cel_sees_digit(rest); count++) {
		*number = *number * 10 + (rest.data[0] - '0');
		rest = slice_after(rest, 1);
	}
	if (count >= fewest)
		*text = rest;
	return count >= fewest;
}

/* Returns -1 after a minus, and 1 after a plus or no sign. */
static inline int
cel_scan_sign(struct slice *text)
{
	return !cel_scan(text, "+") && cel_scan(text, "-") ? -1 : 1;
}

#endif
