/* Bodies. Chunk framing is read a byte at a time from a table, so none of it is ever held back. */
#include "conf/http/http1_internal.h"

enum state {
	STATE_FAULT, /* every move that the table leaves out */
	STATE_DATA_CR,
	STATE_DATA_LF,
	STATE_SIZE_START,
	STATE_SIZE,
	STATE_SEMICOLON, /* blanks were read, which only an extension may follow */
	STATE_NAME_START,
	STATE_NAME,
	STATE_NAME_END,
	STATE_VALUE_START,
	STATE_VALUE,
	STATE_QUOTED,
	STATE_ESCAPED,
	STATE_QUOTED_END,
	STATE_SIZE_LF,
	STATE_CHUNK, /* this and the rest are not read from the table */
	STATE_TRAILERS,
	STATE_LENGTH,
	STATE_UNTIL_CLOSE,
	STATE_END,
};

#define MOVES_MAX 5

/* The first move that names the byte, or its class, is taken. */
static const struct move {
	char byte;
	uint8_t class;
	uint8_t next;
} moves[STATE_CHUNK][MOVES_MAX] = {
	[STATE_DATA_CR] = { { '\r', 0, STATE_DATA_LF } },
	[STATE_DATA_LF] = { { '\n', 0, STATE_SIZE_START } },
	[STATE_SIZE_START] = { { 0, SYNTAX_HEX, STATE_SIZE } },
	[STATE_SIZE] = { { 0, SYNTAX_HEX, STATE_SIZE }, { '\r', 0, STATE_SIZE_LF },
	    { ';', 0, STATE_NAME_START }, { 0, SYNTAX_BLANK, STATE_SEMICOLON } },
	[STATE_SEMICOLON] = { { ';', 0, STATE_NAME_START }, { 0, SYNTAX_BLANK, STATE_SEMICOLON } },
	[STATE_NAME_START] = { { 0, SYNTAX_TOKEN, STATE_NAME },
	    { 0, SYNTAX_BLANK, STATE_NAME_START } },
	[STATE_NAME] = { { 0, SYNTAX_TOKEN, STATE_NAME }, { '=', 0, STATE_VALUE_START },
	    { '\r', 0, STATE_SIZE_LF }, { ';', 0, STATE_NAME_START },
	    { 0, SYNTAX_BLANK, STATE_NAME_END } },
	[STATE_NAME_END] = { { '=', 0, STATE_VALUE_START }, { ';', 0, STATE_NAME_START },
	    { 0, SYNTAX_BLANK, STATE_NAME_END } },
	[STATE_VALUE_START] = { { 0, SYNTAX_TOKEN, STATE_VALUE }, { '"', 0, STATE_QUOTED },
	    { 0, SYNTAX_BLANK, STATE_VALUE_START } },
	[STATE_VALUE] = { { 0, SYNTAX_TOKEN, STATE_VALUE }, { '\r', 0, STATE_SIZE_LF },
	    { ';', 0, STATE_NAME_START }, { 0, SYNTAX_BLANK, STATE_SEMICOLON } },
	[STATE_QUOTED] = { { '"', 0, STATE_QUOTED_END }, { '\\', 0, STATE_ESCAPED },
	    { 0, SYNTAX_TEXT, STATE_QUOTED } },
	[STATE_ESCAPED] = { { 0, SYNTAX_TEXT, STATE_QUOTED } },
	[STATE_QUOTED_END] = { { '\r', 0, STATE_SIZE_LF }, { ';', 0, STATE_NAME_START },
	    { 0, SYNTAX_BLANK, STATE_SEMICOLON } },
	[STATE_SIZE_LF] = { { '\n', 0, STATE_CHUNK } },
};

void
http1_body_start(struct http1_body *body, const struct http_head *head)
{
	*body = (struct http1_body){ .state = STATE_END };
	if (head->framing == FRAMING_CHUNKED)
		body->state = STATE_SIZE_START;
	else if (head->framing == FRAMING_CLOSE)
		body->state = STATE_UNTIL_CLOSE;
	else if (head->framing == FRAMING_LENGTH && head->content_length > 0)
		*body = (struct http1_body){ .left = head->content_length, .state = STATE_LENGTH };
}

static uint8_t
next_state(uint8_t state, char byte)
{
	for (const struct move *move = moves[state]; move < moves[state] + MOVES_MAX; move++) {
		if (move->class != 0 ? syntax_is(byte, move->class) : byte == move->byte)
			return move->next;
	}
	return STATE_FAULT;
}

/* Within a size line, "scanned" counts its bytes. */
static int
read_framing_byte(struct http1_body *body, char byte, struct http1_fault *fault)
{
	const bool in_size_line = body->state >= STATE_SIZE_START;

	body->state = next_state(body->state, byte);
	if (body->state == STATE_FAULT)
		return http1_refuse(fault, 400,
		    in_size_line ? "a chunk's size line is malformed"
		                 : "a chunk does not end in CRLF where its size says");
	if (in_size_line && ++body->scanned > HTTP1_CHUNK_LINE_MAX)
		return http1_refuse(fault, 400, "a chunk's size line exceeds 4 KiB");
	if (body->state == STATE_SIZE) {
		if (body->left > HTTP1_LENGTH_MAX >> 4)
			return http1_refuse(fault, 400, "a chunk's size is too large");
		body->left = body->left << 4 | syntax_hex_value(byte);
	} else if (body->state == STATE_CHUNK) {
		body->scanned = 0;
		if (body->left == 0)
			body->state = STATE_TRAILERS;
	}
	return 0;
}

static enum http1_step
take_data(struct http1_body *body, struct slice input, size_t *used, struct slice *piece)
{
	if (body->state != STATE_UNTIL_CLOSE) {
		if (input.length >= body->left) {
			input.length = (size_t)body->left;
			body->state = body->state == STATE_CHUNK ? STATE_DATA_CR : STATE_END;
		}
		body->left -= input.length;
	}
	*piece = input;
	*used += input.length;
	return HTTP1_DATA;
}

static enum http1_step
take_trailers(struct http1_body *body, struct slice input, size_t *used, struct slice *piece,
    struct http1_fault *fault)
{
	const int32_t length = http1_trailers_length(input, &body->scanned, fault);

	if (length == 0)
		return HTTP1_MORE;
	if (length < 0) {
		body->state = STATE_FAULT;
		return HTTP1_FAULT;
	}
	if ((size_t)length > CRLF.length)
		*piece = (struct slice){ input.data, (size_t)length };
	*used += (size_t)length;
	body->state = STATE_END;
	return HTTP1_END;
}

enum http1_step
http1_body_next(struct http1_body *body, struct slice input, size_t *used, struct slice *piece,
    struct http1_fault *fault)
{
	*used = 0;
	*piece = SLICE("");
	if (body->state == STATE_END)
		return HTTP1_END;
	for (; body->state < STATE_CHUNK && *used < input.length; ++*used) {
		if (read_framing_byte(body, input.data[*used], fault) != 0) {
			body->state = STATE_FAULT;
			return HTTP1_FAULT;
		}
	}
	if (*used == input.length)
		return HTTP1_MORE;
	if (body->state == STATE_TRAILERS)
		return take_trailers(body, slice_after(input, *used), used, piece, fault);
	return take_data(body, slice_after(input, *used), used, piece);
}
