/* What is taken from a guest lies within its frame, is an open or an exec, and names no pod. */
#include "privsep/events.h"
#include "regress/fuzz/fuzz.h"

static void
check_observation(const struct events_frame *frame, struct slice bytes)
{
	const struct observation *seen = &frame->observation;

	REQUIRE(seen->behavior == BEHAVIOR_OPEN || seen->behavior == BEHAVIOR_EXEC);
	REQUIRE(seen->pod == 0 && seen->port == 0 && seen->count > 0);
	REQUIRE(frame->target.length <= OBSERVATION_TARGET_MAX);
	REQUIRE(frame->detail.length <= OBSERVATION_DETAIL_MAX);
	REQUIRE(frame->target.data == bytes.data + EVENTS_HEAD_SIZE + sizeof(*seen));
	REQUIRE(frame->aliases.length <= OBSERVATION_ALIASES_MAX);
	REQUIRE(frame->detail.data + frame->detail.length == frame->aliases.data);
	REQUIRE(frame->aliases.data + frame->aliases.length == bytes.data + bytes.length);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice stream = { (const char *)data, size };
	struct events_frame frame;

	for (int32_t used; (used = events_parse(stream, &frame)) > 0;) {
		const struct slice bytes = { stream.data, (size_t)used };
		struct buffer again = { 0 };

		REQUIRE(bytes.length <= stream.length && bytes.length <= EVENTS_FRAME_MAX);
		if (frame.type == EVENTS_OBSERVED) {
			check_observation(&frame, bytes);
			events_put_record(&again, slice_after(bytes, EVENTS_HEAD_SIZE));
		} else {
			REQUIRE(frame.probe < PROBES && frame.loss < LOSSES);
			events_put_loss(&again, frame.probe, frame.loss, frame.count);
		}
		REQUIRE(slice_equal(buffer_slice(&again), bytes));
		buffer_free(&again);
		stream = slice_after(stream, bytes.length);
	}
	return 0;
}
