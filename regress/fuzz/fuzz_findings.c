/*
 * The input is tried as a record, as a command's arguments and as stored findings. Whatever comes
 * of it is printable, and its report reads back with the same count.
 */
#include "conf/findings/read.h"
#include "conf/findings/write.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/observer/record.h"
#include "regress/fuzz/fuzz.h"

static int
add_count(struct finding *finding, void *count)
{
	*(uint64_t *)count += finding_facts(finding)->count;
	finding_free(finding);
	return 0;
}

static int
check(struct finding *finding, void *context)
{
	uint64_t count = 0;
	struct findings_reader reader = { .take = add_count, .context = &count };
	struct buffer report = { 0 };
	struct pile pile = { 0 };

	for (enum finding_text which = 0; which < FINDING_TEXTS; which++) {
		struct slice text = slice_of(finding_text(finding, which));

		REQUIRE(text.length < FINDING_TEXT_MAX);
		for (uint32_t character; text.length > 0;) {
			text = slice_after(text, text_decode(text, &character));
			REQUIRE(character >= ' ' && (character < 0x7f || character >= 0xa0));
		}
	}
	REQUIRE(pile_add(&pile, finding) == 0);
	findings_write_report(&report, &pile, 1, 0);
	REQUIRE(findings_read(buffer_slice(&report), &reader) == 0);
	REQUIRE(count == finding_facts(finding)->count);
	buffer_free(&report);
	pile_free(&pile);
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice bytes = { (const char *)data, size };
	struct finding_draft draft = { .facts.count = 1, .secret = SLICE("red") };
	struct record_texts texts;
	struct record record;

	if (record_parse(bytes, &record) == 0)
		record_draft(&record, &texts, &draft);
	else
		draft.texts[FINDING_ARGUMENTS] = bytes;
	check(finding_make(&draft), NULL);
	findings_read(bytes, &(struct findings_reader){ .take = check });
	return 0;
}
