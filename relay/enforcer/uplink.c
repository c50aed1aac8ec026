#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/events.h"
#include "privsep/pod.h"
#include "privsep/slice.h"
#include "relay/enforcer/enforcer.h"
#include "relay/host.h"

#define RETRY_FIRST_MS 10
#define RETRY_MOST_MS 320

struct buffer uplink_backlog;

static struct {
	int fd;
	bool connecting, ended;
	size_t sent; /* of the backlog's first frame */
	uint64_t retry_at;
	uint32_t retry_ms;
	uint64_t absent_since; /* or 0 if it has been reached since */
} uplink = { .fd = -1, .retry_ms = RETRY_FIRST_MS };

static void
hang_up(void)
{
	if (uplink.fd >= 0)
		close(uplink.fd);
	uplink.fd = -1;
	uplink.sent = 0;
	uplink.ended = false;
	if (uplink.absent_since == 0)
		uplink.absent_since = clock_ms();
	uplink.retry_at = clock_ms() + uplink.retry_ms;
	uplink.retry_ms = uplink.retry_ms < RETRY_MOST_MS ? uplink.retry_ms * 2 : RETRY_MOST_MS;
}

static void
dial(void)
{
	uplink.fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	uplink.connecting = true;
	const int error = uplink.fd < 0 ? -errno : host_connect(uplink.fd, POD_EVENT_PORT);

	if (error != 0 && error != -EINPROGRESS)
		hang_up();
}

struct pollfd
uplink_prepare(int *wait_ms)
{
	const bool has_output = buffer_length(&uplink_backlog) > 0;

	if (uplink.fd < 0 && has_output && clock_ms() >= uplink.retry_at)
		dial();
	if (uplink.fd < 0 && has_output && (*wait_ms < 0 || *wait_ms > (int)uplink.retry_ms))
		*wait_ms = (int)uplink.retry_ms;
	return (struct pollfd){ uplink.fd, has_output ? POLLIN | POLLOUT : POLLIN, 0 };
}

static void
send_backlog(void)
{
	const struct slice rest = slice_after(buffer_slice(&uplink_backlog), uplink.sent);
	const ssize_t count = send(uplink.fd, rest.data, rest.length, MSG_NOSIGNAL);
	struct events_frame frame;

	if (count < 0 && errno != EAGAIN)
		hang_up();
	if (count <= 0)
		return;
	uplink.sent += (size_t)count;
	for (int32_t size; (size = events_parse(buffer_slice(&uplink_backlog), &frame)) > 0 &&
	     (size_t)size <= uplink.sent;) {
		buffer_consume(&uplink_backlog, (size_t)size);
		uplink.sent -= (size_t)size;
	}
}

void
uplink_advance(int events)
{
	if (events == 0)
		return;
	/* The observer never writes, so anything to read is its end. */
	if (events != POLLOUT) {
		hang_up();
		return;
	}
	/* A second turn shows that it did not accept only to close. */
	if (!uplink.connecting)
		uplink.retry_ms = RETRY_FIRST_MS;
	uplink.connecting = false;
	uplink.absent_since = 0;
	send_backlog();
}

void
uplink_shed(uint64_t *lost)
{
	struct slice rest = buffer_slice(&uplink_backlog);
	struct buffer kept = { 0 };
	struct events_frame frame;
	bool begun = uplink.sent > 0;

	for (int32_t size; (size = events_parse(rest, &frame)) > 0; begun = false) {
		if (begun || frame.type == EVENTS_LOST)
			buffer_append(&kept, rest.data, (size_t)size);
		else
			*lost += frame.observation.count;
		rest = slice_after(rest, (size_t)size);
	}
	buffer_free(&uplink_backlog);
	uplink_backlog = kept;
}

bool
uplink_end(void)
{
	if (buffer_length(&uplink_backlog) > 0)
		return true;
	if (uplink.fd >= 0 && !uplink.ended)
		shutdown(uplink.fd, SHUT_WR);
	uplink.ended = uplink.fd >= 0;
	return uplink.ended;
}

uint64_t
uplink_absence_ms(void)
{
	return uplink.absent_since == 0 ? 0 : clock_ms() - uplink.absent_since;
}
