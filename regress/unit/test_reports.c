/* The findings that wait in memory for their reports. The folder is a stand-in. */
#include <stdio.h>

#include "proxy/child/child.h"
#include "proxy/observer/folder.h"
#include "proxy/observer/report.h"
#include "proxy/observer/tally.h"
#include "regress/unit/unit.h"

#define MIB ((size_t)1 << 20)

static uint64_t drops[DROPS], writes;
static int disk_error;
static uint32_t busy; /* how often another observer will have the lock */
static enum source_state health;

int
folder_lock(void)
{
	if (busy == 0)
		return disk_error;
	busy--;
	return -EWOULDBLOCK;
}

void
folder_unlock(void)
{
}

bool
folder_holds(const char *name, const struct stat *known)
{
	return true;
}

int
folder_read(const char *name, struct buffer *contents)
{
	return -ENOENT;
}

int
folder_write(const char *name, struct slice contents, bool durably, struct stat *written)
{
	writes++;
	return 0;
}

int
folder_set_aside(const char *name)
{
	return -ENOENT;
}

void
tally_events(enum event_source source, uint64_t count)
{
}

void
tally_drops(enum event_source source, enum drop drop, uint64_t count)
{
	drops[drop] += count;
}

void
tally_state(enum event_source source, enum source_state state, const char *why)
{
	health = state;
}

/* Each pod has six findings of 4 KiB. Returns the bytes of those that were not dropped. */
static size_t
offer(uint32_t pods)
{
	static char arguments[4096];
	static uint32_t last_pod;
	size_t size = 0;

	for (uint32_t i = 0; i < pods; i++) {
		char uid[16];
		struct finding_draft draft = { .facts.count = 1 };

		snprintf(uid, sizeof(uid), "%05u", ++last_pod);
		draft.texts[FINDING_UID] = slice_of(uid);
		draft.texts[FINDING_ARGUMENTS] = (struct slice){ arguments, sizeof(arguments) };
		struct finding *act = finding_make(&draft);

		for (const char *policy = "abcdef"; *policy != '\0'; policy++) {
			struct finding *finding =
			    finding_for_policy(act, (struct slice){ policy, 1 }, false);

			size = finding_size(finding);
			report_sink.take(finding);
			finding_free(finding);
		}
		finding_free(act);
	}
	return (6 * (size_t)pods - drops[DROP_WRITE_FAILED]) * size;
}

START_TEST(too_much_in_memory_is_written_at_once)
{
	ck_assert_uint_gt(offer(2700), 64 * MIB);
	ck_assert_uint_gt(writes, 2000);
	ck_assert_uint_eq(drops[DROP_WRITE_FAILED], 0);
}
END_TEST

START_TEST(what_waits_for_a_full_disk_is_bounded_however_many_pods_come)
{
	disk_error = -ENOSPC;
	const size_t kept = offer(3400);

	ck_assert(kept > 64 * MIB && kept <= 80 * MIB);
	disk_error = 0;
	ck_assert(reports_write_all() && writes > 3000);
}
END_TEST

START_TEST(the_source_recovers_though_other_findings_are_waiting)
{
	disk_error = -ENOSPC;
	offer(1);
	reports_write_all();
	ck_assert_int_eq(health, SOURCE_FAILED);
	disk_error = 0;
	offer(1);
	busy = 1;
	ck_assert(!reports_write_all() && writes == 1);
	ck_assert_int_eq(health, SOURCE_AVAILABLE);
}
END_TEST

static void
start(void)
{
	child.base = event_base_new();
	report_sink.prepare();
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, NULL);
	tcase_add_test(tests, the_source_recovers_though_other_findings_are_waiting);
	tcase_add_test(tests, too_much_in_memory_is_written_at_once);
	tcase_add_test(tests, what_waits_for_a_full_disk_is_bounded_however_many_pods_come);
}
