/* An answer has an id and an error. Every other event has all the fields. */
#include <arpa/inet.h>

#include "privsep/slice.h"
#include "privsep/syscalls.h"

const char *
syscall_cause_name(enum syscall_cause cause)
{
	static const char *const names[SYSCALL_CAUSES] = {
		[SYSCALL_BY_GUARD] = "guard",
		[SYSCALL_BY_BASELINE] = "baseline",
		[SYSCALL_BY_PLAN] = "profile",
		[SYSCALL_BY_PATHS] = "paths",
		[SYSCALL_BY_NO_ANSWER] = "no-answer",
		[SYSCALL_BY_UNREADABLE] = "unreadable",
		[SYSCALL_BY_CONGESTION] = "congestion",
	};

	return names[cause];
}

static void
put_text(struct message *message, struct slice text)
{
	message_put_bytes(message, text.length > 0 ? text.data : "", text.length);
}

static void
put_details(struct message *message, const struct syscall_event *event)
{
	message_put_number(message, event->count);
	message_put_number(message, event->cause);
	message_put_number(message, event->rights);
	message_put_number(message, event->process);
	message_put_number(message, (uint32_t)event->call.number);
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		message_put_number(message, event->call.arguments[i]);
	put_text(message, event->subject);
	message_put_number(message, event->file_count);
	for (uint32_t i = 0; i < event->file_count; i++) {
		put_text(message, event->files[i].name);
		put_text(message, event->files[i].path);
		message_put_bytes(message, event->files[i].hash, SYSCALL_HASH_SIZE);
	}
}

int
syscall_event_put(struct buffer *stream, const struct syscall_event *event)
{
	struct message message;

	message_start(&message, event->type);
	message_put_number(&message, event->id);
	message_put_number(&message, event->error);
	if (event->type != SYSCALL_ANSWER)
		put_details(&message, event);
	int error = message_finish(&message);
	if (error == 0) {
		const uint32_t length = htonl((uint32_t)buffer_length(&message.bytes));

		buffer_append(stream, &length, sizeof(length));
		error = buffer_append_slice(stream, buffer_slice(&message.bytes));
	}
	message_free(&message);
	return error;
}

/* A failure sticks to the message, like any getter's. */
static void
get_text(struct message *message, struct slice *text)
{
	message_get_bytes(message, text);
	message->failed |=
	    text->length >= SYSCALL_PATH_SIZE || memchr(text->data, 0, text->length) != NULL;
}

static void
get_details(struct message *message, struct syscall_event *event)
{
	message_get_u32(message, &event->count);
	event->cause = message_get_up_to(message, SYSCALL_CAUSES - 1);
	event->rights = message_get_up_to(message, SYSCALL_RIGHTS);
	message_get_u32(message, &event->process);
	event->call.number = (int32_t)message_get_up_to(message, SYSCALL_NUMBER_LAST);
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		message_get_u64(message, &event->call.arguments[i]);
	get_text(message, &event->subject);
	event->file_count = message_get_up_to(message, SYSCALL_FILES_MAX);
	for (uint32_t i = 0; i < event->file_count; i++) {
		get_text(message, &event->files[i].name);
		get_text(message, &event->files[i].path);
		message_get_exact(message, event->files[i].hash, SYSCALL_HASH_SIZE);
	}
}

int
syscall_event_take(struct buffer *stream, struct message *storage, struct syscall_event *event)
{
	const struct slice all = buffer_slice(stream);
	uint32_t length;

	*storage = (struct message){ .fd = -1 };
	*event = (struct syscall_event){ .subject = SLICE("") };
	if (all.length < sizeof(length))
		return -EAGAIN;
	memcpy(&length, all.data, sizeof(length));
	length = ntohl(length);
	if (length > SYSCALL_FRAME_MAX)
		return -EBADMSG;
	if (all.length - sizeof(length) < length)
		return -EAGAIN;
	buffer_append(&storage->bytes, all.data + sizeof(length), length);
	buffer_consume(stream, sizeof(length) + length);
	if (message_open(storage) != 0 || storage->type < SYSCALL_QUESTION ||
	    storage->type > SYSCALL_SEEN_END)
		return -EBADMSG;
	event->type = storage->type;
	message_get_u64(storage, &event->id);
	event->error = message_get_up_to(storage, SYSCALL_ERROR_MAX);
	if (event->type != SYSCALL_ANSWER)
		get_details(storage, event);
	return message_end(storage);
}
