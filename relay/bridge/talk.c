/*
 * The messages of a channel.
 *
 * When a command has ended, its caller expects its output to be in its pipes. So the guest holds
 * the exit status until the host has delivered that much. The pod's own status ends the machine,
 * and waits for every stream.
 */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "privsep/capture.h"
#include "privsep/clock.h"
#include "privsep/launch.h"
#include "relay/bridge/stream.h"

#define STALL_MS 2000 /* how long a status waits for a reader, where it does not wait for ever */
#define STATUS_MAX 255

/* What the guest may say on a channel, in this order. */
static const uint32_t answers[] = { LAUNCH_READY, LAUNCH_STARTED, LAUNCH_EXITED };

struct pollfd
talk_interest(const struct stream *channel)
{
	struct pollfd entry = { channel->local.fd, channel->local.queued > 0 ? POLLOUT : 0, 0 };

	/* The pod's holder must be heard even if the guest has stopped reading. */
	if (channel == channel->bridge->first || !bridge_is_congested(channel->bridge))
		entry.events |= POLLIN;
	if (entry.events == 0 || channel->exiting)
		entry.fd = -1;
	return entry;
}

/* Closing a socket with messages unread would cost its peer those that it has not read yet. */
static void
close_channel(struct stream *channel)
{
	struct message message;

	shutdown(channel->local.fd, SHUT_RD);
	while (channel_receive(&channel->local, &message) == 0)
		message_free(&message);
	channel->reading = channel->writing = channel->exiting = false;
}

static void
end_channel(struct stream *channel)
{
	bridge_put(channel->bridge, (struct frame){ .type = FRAME_END, .id = channel->id }, NULL);
	close_channel(channel);
}

void
bridge_give_up(struct bridge *bridge, uint32_t status)
{
	struct message message;

	message_start(&message, LAUNCH_EXITED);
	message_put_number(&message, status);
	channel_send(&bridge->first->local, &message);
	end_channel(bridge->first);
}

void
talk_forward(struct stream *channel, struct message *message)
{
	const struct slice bytes = buffer_slice(&message->bytes);
	struct frame frame = {
		.type = FRAME_MESSAGE, .length = (uint32_t)bytes.length, .id = channel->id
	};

	if (!message->lost_fd && passage_export(channel, message, &frame) == 0)
		bridge_put(channel->bridge, frame, bytes.data);
	else if (message->type != LAUNCH_CONNECT && message->type != LAUNCH_EXEC &&
	    message->type != LAUNCH_RUNTIME)
		end_channel(channel); /* those three are refused by the loss of their descriptor */
}

static bool
belongs_to(const struct stream *stream, const struct stream *channel)
{
	return stream->parent == channel->id &&
	    (stream->kind == KIND_OUTPUT || stream->kind == KIND_TERMINAL);
}

static void
hold_status(struct stream *channel, struct slice status)
{
	struct bridge *bridge = channel->bridge;

	buffer_append_slice(&channel->held, status);
	channel->exiting = true;
	bridge->exited |= channel == bridge->first;
	bridge->moved_at = clock_ms();
	for (struct stream *each = LIST_FIRST(&bridge->streams); each != NULL;
	     each = LIST_NEXT(each, entry)) {
		stream_acknowledge(each);
		if (belongs_to(each, channel))
			stream_mark(each);
	}
}

void
talk_release(struct stream *channel)
{
	const struct bridge *bridge = channel->bridge;
	const bool stalled = clock_ms() - bridge->moved_at >= STALL_MS;
	const struct slice status = buffer_slice(&channel->held);

	if (channel == bridge->first && bridge->lingers)
		return;
	for (const struct stream *each = LIST_FIRST(&bridge->streams); each != NULL;
	     each = LIST_NEXT(each, entry)) {
		if (belongs_to(each, channel)) {
			if (!stream_is_settled(each) && !(stalled && channel->hurried))
				return;
		} else if (channel == bridge->first && each != channel && !stalled &&
		    (each->reading || each->credited < each->sent)) {
			return;
		}
	}
	const struct frame frame = {
		.type = FRAME_MESSAGE, .length = (uint32_t)status.length, .id = channel->id
	};
	if (status.length > 0)
		bridge_put(channel->bridge, frame, status.data);
	end_channel(channel);
}

void
talk_advance(struct stream *channel, int events)
{
	struct bridge *bridge = channel->bridge;
	struct message message;

	if (events == 0 || !channel->reading || channel->exiting)
		return;
	channel_flush(&channel->local);
	int error = channel_receive(&channel->local, &message);
	/* A peer that left with messages unread is reported once, ahead of what it had sent. */
	if (error == -EPIPE)
		error = channel_receive(&channel->local, &message);
	if (error != 0) {
		/* A launcher that fails has no status, but its last words are to be delivered. */
		if (error != -EAGAIN && bridge->is_guest && channel == bridge->first)
			hold_status(channel, SLICE(""));
		else if (error != -EAGAIN)
			end_channel(channel);
		return;
	}
	if (bridge->is_guest && message.type == LAUNCH_EXITED)
		hold_status(channel, buffer_slice(&message.bytes));
	else if (channel != bridge->first || bridge->intercept == NULL ||
	    !bridge->intercept(&message))
		talk_forward(channel, &message);
	message_free(&message);
}

/* On the host. Only what this lets through ever reaches novactl, which is root. */
static int
check_answer(struct stream *channel, const struct frame *frame, struct message *message)
{
	char fault[CAPTURE_FAULT_SIZE];
	uint16_t status = 0;

	while (channel->stage < COUNT(answers) && answers[channel->stage] != message->type)
		channel->stage++;
	if (channel->stage++ >= COUNT(answers))
		return -EPROTO;
	if (message->type == LAUNCH_READY)
		message_get_string(message, fault, sizeof(fault));
	if (message->type == LAUNCH_EXITED)
		message_get_u16(message, &status);
	if (message->type == LAUNCH_EXITED && message->fields > 0)
		message_get_string(message, fault, sizeof(fault));
	if (message_end(message) != 0 || status > STATUS_MAX ||
	    (frame->kind != KIND_NONE &&
	        (frame->kind != KIND_TERMINAL || message->type != LAUNCH_READY)))
		return -EPROTO;
	if (channel == channel->bridge->first) {
		channel->bridge->started |= message->type == LAUNCH_STARTED;
		channel->bridge->exited |= message->type == LAUNCH_EXITED;
	}
	return 0;
}

static void
note_signal(struct stream *channel, struct message *message)
{
	uint16_t number;

	if (message->type == LAUNCH_SIGNAL && message_get_u16(message, &number) == 0)
		channel->hurried |= number == SIGTERM || number == SIGINT || number == SIGHUP ||
		    number == SIGQUIT || number == SIGKILL;
}

static bool
is_diverted(const struct stream *channel, struct message *message)
{
	const struct bridge *bridge = channel->bridge;

	return channel == bridge->first && bridge->divert != NULL && bridge->divert(message);
}

static int
take_message(struct stream *channel, const struct frame *frame, struct slice data)
{
	struct message message = { .fd = -1, .owns_fd = true };
	int error = 0;

	if (buffer_append_slice(&message.bytes, data) != 0 || message_open(&message) != 0)
		error = -EPROTO;
	const uint32_t fields = message.fields + 2; /* with the version and the type */
	if (error == 0 && channel->bridge->is_guest)
		note_signal(channel, &message);
	else if (error == 0)
		error = check_answer(channel, frame, &message);
	if (error == 0 && frame->kind != KIND_NONE) {
		message.fd = passage_import(channel, frame);
		error = message.fd < 0 ? message.fd : 0;
	}
	if (frame->kind != KIND_OUTPUT && channel->last_fd >= 0) {
		close(channel->last_fd);
		channel->last_fd = -1;
	}
	message.fields = fields;
	/* If the peer has left, reading will show it. */
	if (error == 0 && !is_diverted(channel, &message))
		channel_send(&channel->local, &message);
	message_free(&message);
	return error;
}

int
talk_take(struct stream *channel, const struct frame *frame, struct slice data)
{
	if (frame->type == FRAME_MESSAGE)
		return take_message(channel, frame, data);
	if (frame->type != FRAME_END && frame->type != FRAME_STOP)
		return -EPROTO;
	close_channel(channel);
	return 0;
}
