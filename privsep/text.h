/* Numbers and JSON strings appended to a buffer, quickly enough for the data path. */
#ifndef PRIVSEP_TEXT_H
#define PRIVSEP_TEXT_H

#include "privsep/buffer.h"

#define TEXT_NUMBER_SIZE 20

/* The result is somewhere in "digits", and has no NUL. */
struct slice text_format_number(uint64_t value, char digits[TEXT_NUMBER_SIZE]);
void text_append_number(struct buffer *buffer, uint64_t value);
/* Returns the length of the first character, or 0, with a character of 0, if it is not UTF-8. */
size_t text_decode(struct slice text, uint32_t *character);
/* With its quotes. Always valid JSON: a byte that is not part of UTF-8 becomes U+FFFD. */
void text_append_json(struct buffer *buffer, struct slice text);

#endif
