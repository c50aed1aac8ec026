#include "privsep/events.h"
#include "privsep/slice.h"

#define LOSS_SIZE 6

static int
parse_record(struct slice record, struct events_frame *frame)
{
	struct observation given;

	if (record.length < sizeof(given))
		return -EBADMSG;
	memcpy(&given, record.data, sizeof(given));
	if (given.target_length > OBSERVATION_TARGET_MAX ||
	    given.detail_length > OBSERVATION_DETAIL_MAX ||
	    given.aliases_length > OBSERVATION_ALIASES_MAX ||
	    record.length !=
	        sizeof(given) + given.target_length + given.detail_length + given.aliases_length ||
	    given.count == 0 || (given.flags & ~(OBSERVATION_DENIED | OBSERVATION_CUT)) != 0)
		return -EBADMSG;
	/* The supervisor sees the other behaviors for itself. */
	if (given.behavior != BEHAVIOR_EXEC &&
	    (given.behavior != BEHAVIOR_OPEN || given.detail_length != 0))
		return -EBADMSG;
	frame->observation = (struct observation){ .count = given.count,
		.pid = given.pid,
		.target_length = given.target_length,
		.detail_length = given.detail_length,
		.aliases_length = given.aliases_length,
		.behavior = given.behavior,
		.flags = given.flags };
	memcpy(frame->observation.command, given.command, sizeof(given.command));
	frame->target = (struct slice){ record.data + sizeof(given), given.target_length };
	frame->detail =
	    (struct slice){ frame->target.data + given.target_length, given.detail_length };
	frame->aliases = slice_after(record, record.length - given.aliases_length);
	return 0;
}

static int
parse_loss(struct slice body, struct events_frame *frame)
{
	if (body.length != LOSS_SIZE)
		return -EBADMSG;
	const uint8_t probe = (uint8_t)body.data[0], loss = (uint8_t)body.data[1];

	memcpy(&frame->count, body.data + 2, sizeof(frame->count));
	if ((probe != PROBE_HOOKS && probe != PROBE_TRACER) || loss >= LOSSES || frame->count == 0)
		return -EBADMSG;
	frame->probe = probe;
	frame->loss = loss;
	return 0;
}

int32_t
events_parse(struct slice stream, struct events_frame *frame)
{
	uint16_t length;

	*frame =
	    (struct events_frame){ .target = SLICE(""), .detail = SLICE(""), .aliases = SLICE("") };
	if (stream.length < EVENTS_HEAD_SIZE)
		return 0;
	const uint8_t type = (uint8_t)stream.data[1];
	memcpy(&length, stream.data + 2, sizeof(length));
	if (stream.data[0] != EVENTS_VERSION || (type != EVENTS_OBSERVED && type != EVENTS_LOST) ||
	    length > EVENTS_FRAME_MAX - EVENTS_HEAD_SIZE)
		return -EBADMSG;
	if (stream.length - EVENTS_HEAD_SIZE < length)
		return 0;
	const struct slice body = { stream.data + EVENTS_HEAD_SIZE, length };
	const int error = type == EVENTS_LOST ? parse_loss(body, frame) : parse_record(body, frame);

	frame->type = type;
	return error != 0 ? error : EVENTS_HEAD_SIZE + length;
}

static int
put_frame(struct buffer *stream, enum events_type type, struct slice body)
{
	const uint16_t length = (uint16_t)body.length;
	uint8_t head[EVENTS_HEAD_SIZE] = { EVENTS_VERSION, (uint8_t)type };

	memcpy(head + 2, &length, sizeof(length));
	buffer_append(stream, head, sizeof(head));
	return buffer_append_slice(stream, body);
}

int
events_put_record(struct buffer *stream, struct slice record)
{
	const int error = parse_record(record, &(struct events_frame){ 0 });

	return error != 0 ? error : put_frame(stream, EVENTS_OBSERVED, record);
}

int
events_put_loss(struct buffer *stream, enum probe probe, enum loss loss, uint32_t count)
{
	char body[LOSS_SIZE] = { (char)probe, (char)loss };

	memcpy(body + 2, &count, sizeof(count));
	return put_frame(stream, EVENTS_LOST, (struct slice){ body, sizeof(body) });
}
