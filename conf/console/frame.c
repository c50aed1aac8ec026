#include <arpa/inet.h>

#include "conf/console/frame.h"
#include "privsep/clock.h"
#include "privsep/slice.h"

#define CREDIT_STEP (CONSOLE_WINDOW / 4)
#define SIGNS_IN_SILENCE 6

int
console_frame_parse(struct slice bytes, struct console_frame *frame)
{
	uint32_t counts[2];

	if (bytes.length < CONSOLE_HEADER_SIZE || bytes.length > CONSOLE_FRAME_MAX)
		return -EBADMSG;
	memcpy(counts, bytes.data + 1, sizeof(counts));
	*frame = (struct console_frame){ (uint8_t)bytes.data[0], ntohl(counts[0]), ntohl(counts[1]),
		slice_after(bytes, CONSOLE_HEADER_SIZE) };
	return 0;
}

/* A payload that is too long is cut. Returns the frame, which is in "room". */
static struct slice
console_frame_write(const struct console_frame *frame, char room[CONSOLE_FRAME_MAX])
{
	const uint32_t counts[2] = { htonl(frame->number), htonl(frame->used) };
	const size_t length = frame->payload.length < CONSOLE_PAYLOAD_MAX ? frame->payload.length
	                                                                  : CONSOLE_PAYLOAD_MAX;

	room[0] = (char)frame->type;
	memcpy(room + 1, counts, sizeof(counts));
	memcpy(room + CONSOLE_HEADER_SIZE, frame->payload.data, length);
	return (struct slice){ room, CONSOLE_HEADER_SIZE + length };
}

struct slice
console_frame_end(const char *why, char room[CONSOLE_FRAME_MAX])
{
	return console_frame_write(
	    &(struct console_frame){ .type = CONSOLE_END, .payload = slice_of(why) }, room);
}

uint32_t
console_flow_room(const struct console_flow *flow)
{
	const uint32_t waiting = flow->sent - flow->credited;

	return waiting < CONSOLE_WINDOW ? CONSOLE_WINDOW - waiting : 0;
}

void
console_flow_send(struct console_flow *flow, enum console_type type, struct slice payload)
{
	char room[CONSOLE_FRAME_MAX];

	flow->spoke_ms = clock_ms();
	if (flow->heard_ms == 0)
		flow->heard_ms = flow->spoke_ms;
	do {
		const struct slice bytes = console_frame_write(
		    &(struct console_frame){ (uint8_t)type, flow->sent, flow->used, payload },
		    room);

		flow->sent += type > CONSOLE_END ? 1 : 0;
		flow->told = flow->used;
		payload = slice_after(payload, bytes.length - CONSOLE_HEADER_SIZE);
		flow->send(flow, bytes);
	} while (payload.length > 0);
}

int
console_flow_take(struct console_flow *flow, struct slice bytes, struct console_frame *frame)
{
	if (console_frame_parse(bytes, frame) != 0)
		return -EBADMSG;
	if (frame->type == CONSOLE_END)
		return 0;
	if (frame->number != flow->received ||
	    frame->used - flow->credited > flow->sent - flow->credited ||
	    (frame->type != CONSOLE_CREDIT && flow->received - flow->told >= CONSOLE_WINDOW))
		return -EBADMSG;
	flow->credited = frame->used;
	flow->received += frame->type != CONSOLE_CREDIT ? 1 : 0;
	flow->heard_ms = clock_ms();
	return 0;
}

void
console_flow_use_up(struct console_flow *flow)
{
	flow->used = flow->received;
	if (flow->used - flow->told >= CREDIT_STEP)
		console_flow_send(flow, CONSOLE_CREDIT, SLICE(""));
}

bool
console_flow_tick(struct console_flow *flow)
{
	const uint64_t now = clock_ms();

	if (now - flow->heard_ms > flow->silence_ms)
		return false;
	if (now - flow->spoke_ms >= flow->silence_ms / SIGNS_IN_SILENCE)
		console_flow_send(flow, CONSOLE_CREDIT, SLICE(""));
	return true;
}
