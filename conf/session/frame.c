/* A session's messages, framed for a stream. */
#include <arpa/inet.h>

#include "conf/session/session.h"

int
session_frame_append(struct buffer *output, struct message *message)
{
	const uint32_t length = htonl((uint32_t)buffer_length(&message->bytes));
	int error = message_finish(message);

	if (error == 0) {
		buffer_append(output, &length, sizeof(length));
		error = buffer_append_slice(output, buffer_slice(&message->bytes));
	}
	message_free(message);
	return error;
}

int
session_frame_take(struct buffer *input, size_t most, struct message *message)
{
	const struct slice all = buffer_slice(input);
	uint32_t length;

	*message = (struct message){ .fd = -1 };
	if (all.length < sizeof(length))
		return -EAGAIN;
	memcpy(&length, all.data, sizeof(length));
	length = ntohl(length);
	if (length > most)
		return -EMSGSIZE;
	if (all.length - sizeof(length) < length)
		return -EAGAIN;
	int error = buffer_append(&message->bytes, all.data + sizeof(length), length);

	buffer_consume(input, sizeof(length) + length);
	if (error != 0 || (error = message_open(message)) != 0)
		message_free(message);
	return error;
}
