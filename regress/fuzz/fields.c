#include <sys/param.h>

#include "conf/yaml/word.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

struct slice
fields_cut(struct slice *text, char separator)
{
	const char *end = text->length > 0 ? memchr(text->data, separator, text->length) : NULL;
	const struct slice piece = { text->data,
		end != NULL ? (size_t)(end - text->data) : text->length };

	*text = slice_after(*text, piece.length + (end != NULL));
	return piece;
}

uint64_t
fields_cut_number(struct slice *text)
{
	uint64_t number;

	return word_number(fields_cut(text, ' '), &number) == 0 ? number : 0;
}

void
fields_put_word(struct message *message, struct slice word)
{
	struct address address;
	uint64_t number;

	if (word.length > 0 && word.data[0] == '\'')
		message_put_bytes(message, word.data + 1, word.length - 1);
	else if (word_number(word, &number) == 0)
		message_put_number(message, number);
	else if (address_parse(word, &address) == 0)
		message_put_address(message, &address);
	else
		message_put_bytes(message, word.data, word.length);
}

void
fields_deliver(struct message *message)
{
	REQUIRE(message_finish(message) == 0);
	const uint32_t length = (uint32_t)buffer_length(&message->bytes);
	const struct buffer exact = { malloc(length), 0, length, length, false };

	REQUIRE(exact.storage != NULL);
	memcpy(exact.storage, buffer_slice(&message->bytes).data, length);
	buffer_free(&message->bytes);
	message->bytes = exact;
	REQUIRE(message_open(message) == 0);
}

void
fields_overwrite(struct buffer *changed, struct slice good, struct slice edit)
{
	const size_t at = fields_cut_number(&edit) % (good.length + 1);

	buffer_append(changed, good.data, at);
	buffer_append_slice(changed, edit);
	buffer_append_slice(changed, slice_after(good, MIN(at + edit.length, good.length)));
}

static void
put_overwritten(struct message *message, struct slice bytes, struct slice edit)
{
	struct buffer changed = { 0 };

	fields_overwrite(&changed, bytes, edit);
	message_put_bytes(message, buffer_slice(&changed).data, buffer_length(&changed));
	buffer_free(&changed);
}

/* Reads the next field of "from", if it has one. */
static void
copy_field(struct message *from, struct slice edit, struct message *to)
{
	const char mark = edit.length > 0 ? edit.data[0] : '\0';
	struct message trial = *from;
	struct slice bytes;
	uint64_t number = 0;
	const bool is_bytes = message_get_bytes(&trial, &bytes) == 0;
	const bool is_number = !is_bytes && message_get_u64(from, &number) == 0;

	if (is_bytes)
		*from = trial;
	if (mark == '+')
		fields_put_word(to, slice_after(edit, 1));
	if (mark == '@')
		put_overwritten(to, bytes, slice_after(edit, 1));
	else if (mark != '+' && mark != '-' && edit.length > 0)
		fields_put_word(to, edit);
	else if (mark != '-' && is_bytes)
		message_put_bytes(to, bytes.data, bytes.length);
	else if (mark != '-' && is_number)
		message_put_number(to, number);
}

void
fields_edit(const struct message *good, struct slice script, struct message *edited)
{
	const size_t places = (size_t)good->fields + 1;
	struct slice *edits = calloc(places, sizeof(*edits));
	struct message from = *good;

	REQUIRE(edits != NULL);
	while (script.length > 0) {
		struct slice line = fields_cut(&script, '\n');
		const size_t place = fields_cut_number(&line) % places;

		edits[place] = line;
	}
	message_start(edited, good->type);
	for (size_t i = 0; i < places; i++)
		copy_field(&from, edits[i], edited);
	free(edits);
	fields_deliver(edited);
}
