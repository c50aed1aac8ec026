#include "privsep/events.h"
#include "regress/unit/unit.h"

#define TEXTS "/usr/bin/idid\0-u\0"

static const struct observation exec = { .pod = 7,
	.count = 3,
	.pid = 42,
	.target_length = 11,
	.detail_length = 6,
	.behavior = BEHAVIOR_EXEC,
	.flags = OBSERVATION_DENIED,
	.port = 443,
	.command = "sh" };

static int
put(struct buffer *stream, const struct observation *observation)
{
	struct buffer record = { 0 };

	buffer_append(&record, observation, sizeof(*observation));
	buffer_append_slice(&record, SLICE(TEXTS));
	const int error = events_put_record(stream, buffer_slice(&record));
	buffer_free(&record);
	return error;
}

START_TEST(a_frame_is_read_only_once_it_is_whole)
{
	struct buffer stream = { 0 };
	struct events_frame frame;

	ck_assert_int_eq(put(&stream, &exec), 0);
	const size_t length = buffer_length(&stream);
	events_put_loss(&stream, PROBE_TRACER, LOSS_RATE, 9);
	for (size_t cut = 0; cut < length; cut++)
		ck_assert_int_eq(events_parse((struct slice){ stream.storage, cut }, &frame), 0);
	ck_assert_int_eq(events_parse(buffer_slice(&stream), &frame), length);
	ck_assert(frame.type == EVENTS_OBSERVED && frame.observation.behavior == BEHAVIOR_EXEC);
	ck_assert(frame.observation.count == 3 && frame.observation.pid == 42);
	assert_slice(frame.target, "/usr/bin/id");
	ck_assert_mem_eq(frame.detail.data, "id\0-u", frame.detail.length);

	buffer_consume(&stream, length);
	ck_assert_int_eq(events_parse(buffer_slice(&stream), &frame), buffer_length(&stream));
	ck_assert(frame.type == EVENTS_LOST && frame.probe == PROBE_TRACER);
	ck_assert(frame.loss == LOSS_RATE && frame.count == 9);
	buffer_free(&stream);
}
END_TEST

START_TEST(a_guest_cannot_name_a_pod_or_a_destination)
{
	struct buffer stream = { 0 };
	struct events_frame frame;

	put(&stream, &exec);
	ck_assert_int_gt(events_parse(buffer_slice(&stream), &frame), 0);
	ck_assert(frame.observation.pod == 0 && frame.observation.port == 0);
	buffer_free(&stream);
}
END_TEST

#define FIELD(name) (EVENTS_HEAD_SIZE + offsetof(struct observation, name))

static const struct {
	size_t offset;
	uint8_t value;
} damage[] = {
	{ 0, EVENTS_VERSION + 1 },
	{ 1, 0 },
	{ 1, EVENTS_LOST },
	{ 3, 0xff },
	{ FIELD(count), 0 },
	{ FIELD(target_length), 12 },
	{ FIELD(detail_length), 5 },
	{ FIELD(behavior), BEHAVIOR_NETWORK },
	{ FIELD(behavior), BEHAVIOR_OPEN }, /* which has no arguments */
	{ FIELD(flags), 0x80 },
};

START_TEST(damage_is_noticed)
{
	struct buffer stream = { 0 };
	struct events_frame frame;

	put(&stream, &exec);
	stream.storage[damage[_i].offset] = (char)damage[_i].value;
	ck_assert_int_eq(events_parse(buffer_slice(&stream), &frame), -EBADMSG);
	buffer_free(&stream);
}
END_TEST

START_TEST(a_guest_has_losses_of_its_own_probes_only)
{
	struct buffer stream = { 0 };
	struct events_frame frame;

	events_put_loss(&stream, PROBE_EGRESS, LOSS_RATE, 1);
	ck_assert_int_eq(events_parse(buffer_slice(&stream), &frame), -EBADMSG);
	buffer_free(&stream);
	events_put_loss(&stream, PROBE_HOOKS, LOSSES, 1);
	ck_assert_int_eq(events_parse(buffer_slice(&stream), &frame), -EBADMSG);
	buffer_free(&stream);
}
END_TEST

START_TEST(a_record_that_would_be_refused_is_not_sent)
{
	struct observation wrong = exec;
	struct buffer stream = { 0 };

	wrong.detail_length++;
	ck_assert_int_eq(put(&stream, &wrong), -EBADMSG);
	ck_assert_int_eq(buffer_length(&stream), 0);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_frame_is_read_only_once_it_is_whole);
	tcase_add_test(tests, a_guest_cannot_name_a_pod_or_a_destination);
	tcase_add_loop_test(tests, damage_is_noticed, 0, COUNT(damage));
	tcase_add_test(tests, a_guest_has_losses_of_its_own_probes_only);
	tcase_add_test(tests, a_record_that_would_be_refused_is_not_sent);
}
