/*
 * The file is the truth. What is new waits in memory, and is merged with whatever the file holds
 * when it is written: so a restart, an upgrade and an operator's "rm" need no care of their own.
 */
#include <stdio.h>
#include <stdlib.h>

#include "conf/findings/read.h"
#include "conf/findings/write.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/observer/folder.h"
#include "proxy/observer/report.h"
#include "proxy/observer/tally.h"

/* Denials have a pile of their own, so that what is only monitored cannot crowd them out. */
#define PILES 2
#define PILE_FINDINGS 8192
#define PILE_BYTES ((size_t)4 << 20)

#define FRESH_BYTES ((size_t)64 << 20)  /* of all reports; past it, they are written at once */
#define STUCK_BYTES ((size_t)32 << 10)  /* of a pile, if that fails */
#define FRESH_MAX ((size_t)80 << 20)    /* of all reports, whatever happens */
#define STORED_BYTES ((size_t)64 << 20) /* of all reports; past it, files are read again */

#define GAP_MS 1000      /* between two writes of a report, at least */
#define BYTES_PER_MS 512 /* and a large one waits longer */
#define IDLE_MS 60000
#define TICK_MS 100
#define WORK_MS 25     /* of writing, for each tick */
#define DURABLE_MS 250 /* after so long, those who write all reports stop waiting for the disk */

struct report_file {
	TAILQ_ENTRY(report_file) entry;
	char name[REPORT_NAME_SIZE];
	struct pile fresh[PILES], stored[PILES];
	uint64_t fresh_dropped, stored_dropped;
	struct stat status; /* of the file that "stored" came from; zeros if there is none */
	uint64_t due;
	bool failed; /* its last write did */
};

static TAILQ_HEAD(, report_file) queue = TAILQ_HEAD_INITIALIZER(queue); /* by their last write */
static struct hash reports;                                             /* by name */
static size_t fresh_bytes, stored_bytes;
static size_t failing; /* reports whose last write failed */
static struct event *timer;

static size_t
size_of(const struct pile piles[PILES])
{
	return piles[0].size + piles[1].size;
}

static uint64_t
trim(struct pile piles[PILES], size_t count, size_t bytes)
{
	return pile_trim(&piles[0], count, bytes) + pile_trim(&piles[1], count, bytes);
}

static uint64_t
sum(uint64_t one, uint64_t other)
{
	return one + other < FINDING_COUNT_MAX ? one + other : FINDING_COUNT_MAX;
}

static int
add(struct finding *finding, void *piles)
{
	if (finding == NULL)
		return -ENOMEM;
	return pile_add((struct pile *)piles + finding_facts(finding)->enforced, finding);
}

static void
forget_stored(struct report_file *report)
{
	for (size_t i = 0; i < PILES; i++)
		pile_free(&report->stored[i]);
	report->stored_dropped = 0;
	report->status = (struct stat){ 0 };
}

static void
forget_fresh(struct report_file *report)
{
	fresh_bytes -= size_of(report->fresh);
	for (size_t i = 0; i < PILES; i++)
		pile_free(&report->fresh[i]);
	report->fresh_dropped = 0;
}

static int
load(struct report_file *report)
{
	struct findings_reader reader = { add, report->stored, .why = "it is empty or too large" };
	struct buffer text = { 0 };

	forget_stored(report);
	int error = folder_read(report->name, &text);

	if (error == 0)
		error = buffer_length(&text) > 0 ? findings_read(buffer_slice(&text), &reader)
		                                 : -EBADMSG;
	buffer_free(&text);
	report->stored_dropped = reader.dropped;
	if (error != -EBADMSG && error != -EPROTONOSUPPORT && error != -EFBIG)
		return error == -ENOENT ? 0 : error;
	forget_stored(report);
	if ((error = folder_set_aside(report->name)) != 0)
		return error;
	log_warn(REPORTS_FOLDER "/%s: %s; it is set aside, and a new report begins", report->name,
	    reader.why);
	tally_drops(SOURCE_REPORTS, DROP_DAMAGED, 1);
	return 0;
}

static int
merge_and_write(struct report_file *report, bool durably)
{
	int error = folder_holds(report->name, &report->status) ? 0 : load(report);
	struct buffer text = { 0 };

	for (size_t i = 0; i < PILES; i++) {
		PILE_FOREACH (entry, &report->fresh[i])
			error =
			    error != 0 ? error : add(finding_copy(entry->finding), report->stored);
	}
	if (error != 0)
		return error;
	const uint64_t dropped = trim(report->stored, PILE_FINDINGS, PILE_BYTES);

	report->stored_dropped = sum(report->stored_dropped, sum(dropped, report->fresh_dropped));
	findings_write_report(&text, report->stored, PILES, report->stored_dropped);
	error = text.failed
	    ? -ENOMEM
	    : folder_write(report->name, buffer_slice(&text), durably, &report->status);
	if (error == 0)
		tally_drops(SOURCE_REPORTS, DROP_REPORT_FULL, dropped);
	buffer_free(&text);
	return error;
}

/* What cannot be written stays, for the next try. */
static bool
write_report(struct report_file *report, bool durably)
{
	char why[SOURCE_WHY_SIZE];
	int error = folder_lock();

	if (error == -EWOULDBLOCK)
		return false;
	stored_bytes -= size_of(report->stored);
	error = error != 0 ? error : merge_and_write(report, durably);
	folder_unlock();
	report->due = clock_ms() + GAP_MS + (uint64_t)report->status.st_size / BYTES_PER_MS;
	if (error != 0 || stored_bytes + size_of(report->stored) > STORED_BYTES)
		forget_stored(report);
	stored_bytes += size_of(report->stored);
	TAILQ_REMOVE(&queue, report, entry);
	TAILQ_INSERT_TAIL(&queue, report, entry);
	failing = failing - report->failed + (error != 0);
	report->failed = error != 0;
	if (error == 0) {
		forget_fresh(report);
		return true;
	}
	snprintf(
	    why, sizeof(why), "cannot write to state_dir/" REPORTS_FOLDER ": %s", strerror(-error));
	tally_state(SOURCE_REPORTS, SOURCE_FAILED, why);
	return false;
}

static void
release(struct report_file *report)
{
	failing -= report->failed;
	stored_bytes -= size_of(report->stored);
	forget_stored(report);
	forget_fresh(report);
	TAILQ_REMOVE(&queue, report, entry);
	hash_remove(&reports, report->name, strlen(report->name));
	free(report);
}

/* Returns whether each that was tried was written. */
static bool
write_reports(bool all)
{
	struct report_file *report, *next = TAILQ_FIRST(&queue);
	const uint64_t start = clock_ms();
	size_t written = 0, failed = 0;

	for (size_t left = reports.count; left > 0 && (report = next) != NULL; left--) {
		const uint64_t spent = clock_ms() - start;

		next = TAILQ_NEXT(report, entry);
		if (size_of(report->fresh) == 0) {
			if (start > report->due + IDLE_MS)
				release(report);
		} else if (all || (start >= report->due && spent < WORK_MS)) {
			++*(write_report(report, spent < DURABLE_MS) ? &written : &failed);
		}
	}
	if (failing == 0 && written > 0)
		tally_state(SOURCE_REPORTS, SOURCE_AVAILABLE, NULL);
	return failed == 0;
}

bool
reports_write_all(void)
{
	return write_reports(true);
}

static void
on_tick(evutil_socket_t fd, short events, void *argument)
{
	write_reports(false);
	if (reports.count > 0)
		child_timer_set(timer, fresh_bytes > 0 ? TICK_MS : IDLE_MS);
}

static struct report_file *
report_of(const struct finding *finding)
{
	char name[REPORT_NAME_SIZE];
	const size_t length = strlen(finding_report_name(finding, name));
	struct report_file *report = hash_get(&reports, name, length);

	if (report != NULL)
		return report;
	report = entry_add(&reports, name, length, sizeof(*report));
	memcpy(report->name, name, length);
	TAILQ_INSERT_HEAD(&queue, report, entry);
	return report;
}

static void
trim_fresh(struct report_file *report, size_t bytes, enum drop reason)
{
	fresh_bytes -= size_of(report->fresh);
	const uint64_t count = trim(report->fresh, PILE_FINDINGS, bytes);

	fresh_bytes += size_of(report->fresh);
	report->fresh_dropped = sum(report->fresh_dropped, count);
	tally_drops(SOURCE_REPORTS, reason, count);
}

static void
take(const struct finding *finding)
{
	struct report_file *report = report_of(finding);

	if (fresh_bytes == 0)
		child_timer_set(timer, 0);
	tally_events(SOURCE_REPORTS, finding_facts(finding)->count);
	fresh_bytes -= size_of(report->fresh);
	if (add(finding_copy(finding), report->fresh) != 0)
		log_fatal("out of memory");
	fresh_bytes += size_of(report->fresh);
	trim_fresh(report, PILE_BYTES, DROP_REPORT_FULL);
	if (fresh_bytes > FRESH_BYTES && (failing > 0 || !reports_write_all()))
		trim_fresh(report, fresh_bytes > FRESH_MAX ? 0 : STUCK_BYTES, DROP_WRITE_FAILED);
}

static void
prepare(void)
{
	timer = child_timer(on_tick, NULL);
	tally_state(SOURCE_REPORTS, SOURCE_AVAILABLE, NULL);
}

/* Only the other observer's lock is worth waiting for. */
static bool
drain(void)
{
	return reports_write_all() || failing > 0;
}

static void
abandon(void)
{
	struct report_file *report;

	if (fresh_bytes > 0)
		log_warn("the latest findings could not be written, and are lost");
	TAILQ_FOREACH (report, &queue, entry)
		trim_fresh(report, 0, DROP_WRITE_FAILED);
}

const struct sink report_sink = { prepare, NULL, take, drain, abandon };
