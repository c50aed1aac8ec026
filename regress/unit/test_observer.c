#include <linux/bpf.h>

#include "privsep/slice.h"
#include "proxy/observer/consumer.h"
#include "proxy/observer/record.h"
#include "regress/unit/unit.h"

#define RING_SIZE 64

static uint64_t taken, produced;
static _Alignas(8) char data[2 * RING_SIZE];
static const struct consumer ring = { &taken, &produced, data, RING_SIZE };

static void
put_byte(uint64_t at, char byte)
{
	data[at % RING_SIZE] = data[at % RING_SIZE + RING_SIZE] = byte;
}

static void
produce(const char *text, uint32_t flags)
{
	const uint32_t length = strlen(text), head = length | flags;

	for (size_t i = 0; i < sizeof(head); i++)
		put_byte(produced + i, ((const char *)&head)[i]);
	for (size_t i = 0; i < length; i++)
		put_byte(produced + BPF_RINGBUF_HDR_SZ + i, text[i]);
	produced += (BPF_RINGBUF_HDR_SZ + length + 7) / 8 * 8;
}

START_TEST(a_ring_gives_each_whole_record_once)
{
	char bytes[16];

	produce("discarded", BPF_RINGBUF_DISCARD_BIT);
	produce("longer than the room is", 0);
	ck_assert_int_eq(consumer_take(&ring, bytes, sizeof(bytes)), -EMSGSIZE);
	produce("round the end", 0);
	produce("unfinished", BPF_RINGBUF_BUSY_BIT);
	ck_assert_int_eq(consumer_take(&ring, bytes, sizeof(bytes)), 13);
	ck_assert_mem_eq(bytes, "round the end", 13);
	ck_assert_int_eq(consumer_take(&ring, bytes, sizeof(bytes)), -EAGAIN);
	produced = taken;
	produce("finished", 0);
	ck_assert_int_eq(consumer_take(&ring, bytes, sizeof(bytes)), 8);
	ck_assert_int_eq(consumer_take(&ring, bytes, sizeof(bytes)), -EAGAIN);
	ck_assert_uint_eq(taken, produced);
}
END_TEST

static const struct observation flow = { .count = 1,
	.target_length = 2,
	.detail_length = 9,
	.behavior = BEHAVIOR_PROTOCOL,
	.flow_class = FLOW_TLS,
	.transport = 6,
	.port = 443,
	.address = { [10] = 0xff, 0xff, 192, 0, 2, 1 } };

static int
parse(const struct observation *observation, struct record *record)
{
	static char bytes[sizeof(*observation) + 11];

	memcpy(bytes, observation, sizeof(*observation));
	memcpy(bytes + sizeof(*observation), "h2a.example", 11);
	return record_parse((struct slice){ bytes, sizeof(bytes) }, record);
}

START_TEST(a_record_is_refused_unless_it_is_all_in_range)
{
	struct observation wrong[] = { flow, flow, flow, flow, flow };
	struct record record;

	wrong[0].count = 0;
	wrong[1].behavior = BEHAVIORS;
	wrong[2].flow_class = FLOW_CLASSES;
	wrong[3].target_length--;
	wrong[4].aliases_length++;
	for (size_t i = 0; i < COUNT(wrong); i++)
		ck_assert_int_eq(parse(&wrong[i], &record), -EBADMSG);
	ck_assert_int_eq(record_parse(SLICE("short"), &record), -EBADMSG);
}
END_TEST

START_TEST(a_target_is_spelt_as_a_policy_spells_it)
{
	struct finding_draft draft = { 0 };
	struct record_texts texts;
	struct record record;

	ck_assert_int_eq(parse(&flow, &record), 0);
	record_draft(&record, &texts, &draft);
	ck_assert(slice_equal(draft.texts[FINDING_TARGET], SLICE("tls/h2")));
	ck_assert(slice_equal(draft.texts[FINDING_HOST], SLICE("a.example")));
	ck_assert(slice_equal(draft.texts[FINDING_TRANSPORT], SLICE("tcp")));
	record.observation.behavior = BEHAVIOR_NETWORK;
	record.target.length = 0;
	record_draft(&record, &texts, &draft);
	ck_assert(slice_equal(draft.texts[FINDING_TARGET], SLICE("192.0.2.1")));
	ck_assert(!draft.facts.inexact && draft.facts.port == 443);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_ring_gives_each_whole_record_once);
	tcase_add_test(tests, a_record_is_refused_unless_it_is_all_in_range);
	tcase_add_test(tests, a_target_is_spelt_as_a_policy_spells_it);
}
