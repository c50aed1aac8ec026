/*
 * What a director and a pod's warden say to each other about one console. All between them only
 * pass frames on, so order, credit and silence are judged here. Nothing here does I/O.
 *
 * A frame is its type in a byte; its number and the count of frames that its sender has used up,
 * in four bytes each, high first; and a payload.
 *
 *   OPEN -> CHALLENGE, GRANT..., START -> READY, then bytes both ways, and EXIT. END at any time.
 */
#ifndef CONF_CONSOLE_FRAME_H
#define CONF_CONSOLE_FRAME_H

#include "privsep/buffer.h"

#define CONSOLE_HEADER_SIZE 9
#define CONSOLE_PAYLOAD_MAX 4096
#define CONSOLE_FRAME_MAX (CONSOLE_HEADER_SIZE + CONSOLE_PAYLOAD_MAX)
#define CONSOLE_WINDOW 64 /* frames that may be sent and not yet used up */

/* The numbers are on the wire. */
enum console_type {
	/* From either. These two need no credit, and take no number. */
	CONSOLE_CREDIT = 1, /* also a sign of life */
	CONSOLE_END,        /* why, in words. Those in between may send it too */

	/* From the director. */
	CONSOLE_OPEN = 16, /* the pod's name */
	CONSOLE_GRANT,     /* a piece of: the signed grant, a newline, the "trust" directive */
	CONSOLE_START,
	CONSOLE_INPUT,
	CONSOLE_INPUT_END,
	CONSOLE_RESIZE, /* rows and columns, in two bytes each */

	/* From the node. */
	CONSOLE_CHALLENGE = 32, /* text that the grant must repeat */
	CONSOLE_READY,
	CONSOLE_OUTPUT,
	CONSOLE_ERRORS,
	CONSOLE_EXIT, /* the status, in a byte */
};

struct console_frame {
	uint8_t type;
	uint32_t number, used;
	struct slice payload;
};

/* One end's counts. Zero it, and set the first two. */
struct console_flow {
	/* The frame is gone when this returns. */
	void (*send)(struct console_flow *flow, struct slice frame);
	uint64_t silence_ms; /* after which the other end is taken for lost */

	uint32_t sent, credited;
	uint32_t received, used, told;
	uint64_t heard_ms, spoke_ms;
};

int console_frame_parse(struct slice bytes, struct console_frame *frame);
struct slice console_frame_end(const char *why, char room[CONSOLE_FRAME_MAX]);

/* How many frames may be sent now. */
uint32_t console_flow_room(const struct console_flow *flow);
/* In as many frames as it takes, for which there must be room. */
void console_flow_send(struct console_flow *flow, enum console_type type, struct slice payload);
/* Gives -EBADMSG for a frame that is malformed, out of order or beyond the sender's credit. */
int console_flow_take(struct console_flow *flow, struct slice bytes, struct console_frame *frame);
/* All that was taken has been passed on, so the other end may send more. */
void console_flow_use_up(struct console_flow *flow);
/* Gives a sign of life when one is due. Returns false if the other end has been silent too long. */
bool console_flow_tick(struct console_flow *flow);

#endif
