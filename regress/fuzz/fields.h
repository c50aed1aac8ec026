/*
 * Messages from text, so that a mutation changes one field and leaves the framing good.
 *
 * A word is a number if it is all digits, an address if it reads as one, and otherwise its bytes,
 * less a first "'". A finished message has storage of the exact size, which shows a read past it.
 */
#ifndef REGRESS_FUZZ_FIELDS_H
#define REGRESS_FUZZ_FIELDS_H

#include "privsep/message.h"

/* Takes all before the next separator off the text, and the separator too. */
struct slice fields_cut(struct slice *text, char separator);
/* Takes the next word off the text. Returns 0 unless it is a number. */
uint64_t fields_cut_number(struct slice *text);
void fields_put_word(struct message *message, struct slice word);
/* Appends the good bytes, as the edit "OFFSET TEXT" overwrites them. */
void fields_overwrite(struct buffer *changed, struct slice good, struct slice edit);
/* Finishes a message, and opens it as its receiver would. */
void fields_deliver(struct message *message);
/*
 * Delivers a copy of a message that was delivered, changed by each line of the script:
 *
 *   N WORD    replaces field N, counted from 0 and modulo one more than their number
 *   N +WORD   goes before it
 *   N -       removes it
 *   N @M TEXT overwrites its bytes from offset M
 */
void fields_edit(const struct message *good, struct slice script, struct message *edited);

#endif
