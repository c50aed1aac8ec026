#include <stdlib.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/samples.h"
#include "proxy/syscalls/pod.h"

#define BYTES_PER_MS 32
#define BURST_MS 16000 /* so a quiet pod may write 512 kB at once */
#define TALLY_MS 1000
#define TALLIES_AT_ONCE 32
#define CALLS (SYSCALL_NUMBER_LAST + 1)

/* It keeps the last of the denials that it counts, less its files. */
struct tally {
	struct line line;
	struct syscall_call call;
	uint32_t process;
};

static int log_fd = -1;

int
audit_handle_log(struct link *link, struct message *notice)
{
	int fd;
	const int error = message_get_fd(notice, &fd);

	if (error != 0)
		return error;
	if (log_fd >= 0)
		close(log_fd);
	log_fd = fd;
	return message_end(notice);
}

/* Returns the line's length. */
static size_t
write_line(const struct line *line)
{
	static bool failing, unfinished;
	struct buffer text = { 0 };

	if (unfinished)
		buffer_append(&text, "\n", 1);
	line_write(&text, line);
	const struct slice bytes = buffer_slice(&text);
	errno = text.failed ? ENOMEM : ENOSPC;
	const ssize_t count = text.failed ? -1 : write(log_fd, bytes.data, bytes.length);
	const bool lost = count != (ssize_t)bytes.length;

	if (lost && !failing)
		log_warn("cannot write the audit log: %s; lost lines are counted in the metrics",
		    strerrordesc_np(errno));
	if (lost)
		samples_add(METRIC_AUDIT_LOST, "", "", "", "", 1);
	if (count > 0)
		unfinished = bytes.data[count - 1] != '\n';
	failing = lost;
	buffer_free(&text);
	return bytes.length;
}

/* Goes round the calls, so that none waits for ever. Returns whether it met the limit. */
static bool
write_tallies(struct audit_share *share, uint32_t limit)
{
	for (uint32_t seen = 0; seen < CALLS && limit > 0; seen++) {
		struct tally *tally = &share->tallies[share->turn];
		const struct syscall_event event = { .process = tally->process,
			.call = tally->call };

		share->turn = (share->turn + 1) % CALLS;
		if (tally->line.count == 0)
			continue;
		tally->line.event = &event;
		write_line(&tally->line);
		tally->line = (struct line){ 0 };
		limit--;
	}
	return limit == 0;
}

static void
free_tallies(struct audit_share *share)
{
	event_free(share->timer);
	free(share->tallies);
	share->tallies = NULL;
}

static void
on_tallies_due(evutil_socket_t fd, short events, void *argument)
{
	struct audit_share *share = argument;

	if (write_tallies(share, TALLIES_AT_ONCE))
		child_timer_set(share->timer, TALLY_MS);
	else
		free_tallies(share);
}

static void
put_off(struct audit_share *share, const struct line *line)
{
	if (share->tallies == NULL) {
		if ((share->tallies = calloc(CALLS, sizeof(*share->tallies))) == NULL)
			log_fatal("out of memory");
		share->timer = child_timer(on_tallies_due, share);
		child_timer_set(share->timer, TALLY_MS);
	}
	struct tally *tally = &share->tallies[line->event->call.number];
	const uint64_t before = tally->line.count;

	*tally = (struct tally){ *line, line->event->call, line->event->process };
	tally->line.count += before;
	tally->line.file = NULL;
}

void
audit_denial(struct pod *pod, struct line *line)
{
	struct audit_share *share = &pod->audit;
	const uint64_t now = clock_ms();
	char name[NAME_SIZE];

	clock_gettime(CLOCK_REALTIME, &line->time);
	line->tenant = pod->tenant;
	line->workload = pod->workload;
	line->pod = pod->name;
	line->image = pod->image;
	samples_add(METRIC_SYSCALL_DENIALS, pod->tenant, pod->workload, "",
	    line_call_name(line->event->call.number, name), line->count);
	if (share->paid_until < now)
		share->paid_until = now;
	if (share->paid_until - now < BURST_MS)
		share->paid_until += write_line(line) / BYTES_PER_MS + 1;
	else
		put_off(share, line);
}

void
audit_complain(struct pod *pod)
{
	if (!pod->audit.complained)
		log_warn("the shim of pod %s broke the protocol, and was cut off", pod->name);
	pod->audit.complained = true;
}

void
audit_release(struct pod *pod)
{
	if (pod->audit.tallies == NULL)
		return;
	write_tallies(&pod->audit, CALLS);
	free_tallies(&pod->audit);
}
