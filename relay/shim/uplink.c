/* Questions and reports on their way to the syscall supervisor, which may come and go. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/pod.h"
#include "relay/host.h"
#include "relay/shim/confine.h"

#define ANSWER_MS 15000
#define ABSENCE_MS 3000 /* a question waits this long for a supervisor that is restarting */
#define RETRY_FIRST_MS 10
#define RETRY_MOST_MS 320
#define TICK_MS 100
#define FINISH_MS 3000
#define FINISH_ABSENCE_MS 200
#define READ_SIZE 4096
#define BACKLOG_MAX 262144
#define WINDOW_MS 1000
#define REPORTS_PER_WINDOW 50
#define PROBE_WINDOW_MS 60000 /* with one report, for calls that programs try and do without */

/* One for each call, so that a flood of one cannot hide another. */
struct tally {
	uint64_t window_end;
	uint32_t reported;
	struct syscall_event excess; /* how many were not reported, and the last of them */
	char subject[SYSCALL_PATH_SIZE];
};

static TAILQ_HEAD(, question) questions = TAILQ_HEAD_INITIALIZER(questions);
static struct tally *tallies[SYSCALL_NUMBER_LAST + 1];
static uint32_t excess_count; /* of tallies that have one */
static struct buffer backlog; /* whole frames of reports */

static struct {
	int fd;
	bool connecting;
	struct buffer received, unsent;
	size_t borrowed; /* from the backlog, which keeps a frame until all of it is sent */
	uint64_t retry_at;
	uint32_t retry_ms;
	uint64_t absent_since; /* or 0 if it has been reached since */
} uplink = { .fd = -1, .retry_ms = RETRY_FIRST_MS };

void
uplink_ask(struct question *question, const struct syscall_event *event)
{
	static uint64_t last_id;
	struct syscall_event asked = *event;

	asked.type = SYSCALL_QUESTION;
	asked.id = question->id = ++last_id;
	question->asked_at = clock_ms();
	syscall_event_put(&question->frame, &asked);
	TAILQ_INSERT_TAIL(&questions, question, entry);
}

void
uplink_withdraw(struct question *question)
{
	if (question->id == 0)
		return;
	TAILQ_REMOVE(&questions, question, entry);
	buffer_free(&question->frame);
	question->id = 0;
}

static void
settle(struct question *question, int error)
{
	uplink_withdraw(question);
	question->answered(question, error);
}

static void
release_excess(bool at_once)
{
	const uint64_t now = clock_ms();

	for (size_t i = 0; i < COUNT(tallies) && excess_count > 0; i++) {
		struct tally *tally = tallies[i];

		if (tally == NULL || tally->excess.count == 0 ||
		    (!at_once &&
		        (now < tally->window_end || buffer_length(&backlog) >= BACKLOG_MAX)))
			continue;
		syscall_event_put(&backlog, &tally->excess);
		tally->excess.count = 0;
		excess_count--;
	}
}

void
uplink_report(const struct syscall_event *denial)
{
	struct tally **place = &tallies[denial->call.number];
	const uint64_t now = clock_ms();
	const bool is_probe = denial->cause == SYSCALL_BY_GUARD && denial->error == ENOSYS;

	if (*place == NULL)
		*place = calloc(1, sizeof(**place));
	REQUIRE(*place != NULL, "report a denial");
	struct tally *tally = *place;
	if (now >= tally->window_end) {
		release_excess(false);
		tally->window_end = now + (is_probe ? PROBE_WINDOW_MS : WINDOW_MS);
		tally->reported = 0;
	}
	if (tally->reported < (is_probe ? 1 : REPORTS_PER_WINDOW) &&
	    buffer_length(&backlog) < BACKLOG_MAX) {
		tally->reported++;
		syscall_event_put(&backlog, denial);
		return;
	}
	const uint32_t count = tally->excess.count;
	excess_count += count == 0;
	tally->excess = *denial;
	tally->excess.count = count < UINT32_MAX ? count + 1 : count;
	tally->excess.file_count = 0;
	tally->excess.subject.data =
	    memcpy(tally->subject, denial->subject.data, denial->subject.length);
}

static void
hang_up(void)
{
	struct question *question;

	if (uplink.fd >= 0)
		close(uplink.fd);
	uplink.fd = -1;
	buffer_free(&uplink.received);
	buffer_free(&uplink.unsent);
	uplink.borrowed = 0;
	TAILQ_FOREACH (question, &questions, entry)
		question->sent = false;
	if (uplink.absent_since == 0)
		uplink.absent_since = clock_ms();
	uplink.retry_at = clock_ms() + uplink.retry_ms;
	uplink.retry_ms = uplink.retry_ms < RETRY_MOST_MS ? uplink.retry_ms * 2 : RETRY_MOST_MS;
}

/* By name each time, since the socket is bound afresh when the supervisor restarts. */
static void
dial(void)
{
	const bool in_guest = confinement.folder < 0;
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	int error;

	uplink.fd =
	    socket(in_guest ? AF_VSOCK : AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (in_guest) {
		error = host_connect(uplink.fd, POD_SYSCALL_PORT);
	} else {
		snprintf(local.sun_path, sizeof(local.sun_path),
		    "/proc/self/fd/%d/" POD_SOCKET_SYSCALLS, confinement.folder);
		error = connect(uplink.fd, &local, sizeof(local)) == 0 ? 0 : -errno;
	}
	uplink.connecting = true;
	if (error != 0 && error != -EINPROGRESS)
		hang_up();
}

/* Questions go first: the app is waiting for them. */
static bool
refill(void)
{
	struct question *question;
	uint32_t length;

	buffer_consume(&backlog, uplink.borrowed);
	uplink.borrowed = 0;
	TAILQ_FOREACH (question, &questions, entry) {
		if (!question->sent)
			buffer_append_slice(&uplink.unsent, buffer_slice(&question->frame));
		question->sent = true;
	}
	if (buffer_length(&backlog) > 0) {
		memcpy(&length, buffer_slice(&backlog).data, sizeof(length));
		uplink.borrowed = sizeof(length) + ntohl(length);
		buffer_append(&uplink.unsent, buffer_slice(&backlog).data, uplink.borrowed);
	}
	REQUIRE(!backlog.failed && !uplink.unsent.failed, "report a denial");
	return buffer_length(&uplink.unsent) > 0;
}

static void
send_some(void)
{
	while (uplink.fd >= 0 && (buffer_length(&uplink.unsent) > 0 || refill())) {
		const struct slice bytes = buffer_slice(&uplink.unsent);
		const ssize_t count = send(uplink.fd, bytes.data, bytes.length, MSG_NOSIGNAL);

		if (count < 0 && errno != EAGAIN)
			hang_up();
		if (count < 0)
			return;
		buffer_consume(&uplink.unsent, (size_t)count);
	}
}

/* An answer can do nothing but settle a question that was asked. */
static int
take_answer(void)
{
	struct question *question;
	struct syscall_event event;
	struct message storage;
	const int error = syscall_event_take(&uplink.received, &storage, &event);

	message_free(&storage);
	if (error != 0 || event.type != SYSCALL_ANSWER)
		return error != 0 ? error : -EBADMSG;
	uplink.retry_ms = RETRY_FIRST_MS;
	TAILQ_FOREACH (question, &questions, entry) {
		if (question->id == event.id) {
			settle(question, (int)event.error);
			break;
		}
	}
	return 0;
}

static void
receive_some(void)
{
	char bytes[READ_SIZE];
	const ssize_t count = recv(uplink.fd, bytes, sizeof(bytes), 0);
	int error = count < 0 ? -errno : -EPIPE;

	if (count > 0)
		error = buffer_append(&uplink.received, bytes, (size_t)count);
	while (error == 0)
		error = take_answer();
	if (error != -EAGAIN)
		hang_up();
}

static bool
has_been_absent(uint64_t since, uint32_t duration_ms)
{
	const uint64_t start = since > uplink.absent_since ? since : uplink.absent_since;

	return uplink.absent_since != 0 && clock_ms() - start >= duration_ms;
}

static bool
has_work(void)
{
	return !TAILQ_EMPTY(&questions) || buffer_length(&backlog) > 0;
}

struct pollfd
uplink_prepare(int *wait_ms)
{
	const int tick_ms = uplink.fd < 0 && uplink.retry_ms < TICK_MS ? RETRY_FIRST_MS : TICK_MS;
	const bool writes = uplink.connecting || buffer_length(&uplink.unsent) > 0;

	if ((has_work() || excess_count > 0) && (*wait_ms < 0 || *wait_ms > tick_ms))
		*wait_ms = tick_ms;
	return (struct pollfd){ uplink.fd, writes ? POLLIN | POLLOUT : POLLIN, 0 };
}

void
uplink_advance(int events)
{
	if (events & (POLLIN | POLLERR | POLLHUP))
		receive_some();
	if (uplink.fd >= 0 && uplink.connecting && events != 0) {
		uplink.connecting = false;
		uplink.absent_since = 0;
	}
	for (struct question *oldest; (oldest = TAILQ_FIRST(&questions)) != NULL &&
	     (clock_ms() - oldest->asked_at >= ANSWER_MS ||
	         has_been_absent(oldest->asked_at, ABSENCE_MS));)
		settle(oldest, -ETIMEDOUT);
	release_excess(false);
	if (uplink.fd < 0 && has_work() && clock_ms() >= uplink.retry_at)
		dial();
	if (!uplink.connecting)
		send_some();
}

/* The pod's identity ends with it, so the supervisor must have read everything by then. */
bool
uplink_finish(void)
{
	const uint64_t start = clock_ms();
	bool shut = false;

	while (!TAILQ_EMPTY(&questions))
		uplink_withdraw(TAILQ_FIRST(&questions));
	release_excess(true);
	uplink.retry_at = 0;
	uplink.retry_ms = RETRY_FIRST_MS;
	while ((has_work() || uplink.fd >= 0) && clock_ms() - start < FINISH_MS &&
	    (uplink.fd >= 0 || !has_been_absent(start, FINISH_ABSENCE_MS))) {
		int wait_ms = TICK_MS;

		if (!has_work() && !shut)
			shut = shutdown(uplink.fd, SHUT_WR) == 0;
		struct pollfd entry = uplink_prepare(&wait_ms);
		poll(&entry, 1, wait_ms);
		uplink_advance(entry.revents);
	}
	return !has_work();
}
