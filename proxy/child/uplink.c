#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/dialled.h"
#include "proxy/child/uplink.h"

#define DIALER_SLACK_MS 1000
#define NO_DIALER "the dialer has not answered"

static const struct uplink_kind *user;
static struct uplink_target target;
static struct link dialer;
static uint64_t tag;
static bool dialling;
static struct event *timer, *shake;
static int shaking = -1; /* the socket, until the user takes it */

static void
stop_watching(void)
{
	if (shake != NULL)
		event_free(shake);
	shake = NULL;
}

void
uplink_cancel(void)
{
	dialling = false;
	evtimer_del(timer);
	stop_watching();
	if (shaking >= 0)
		close(shaking);
	shaking = -1;
	uplink_tls_end();
}

static void
fail(const char *cause, bool early)
{
	char why[PUSH_WHY_SIZE];

	snprintf(why, sizeof(why), "%s", uplink_tls_fault() != NULL ? uplink_tls_fault() : cause);
	uplink_cancel();
	user->failed(why, early);
}

static void
on_shake(evutil_socket_t fd, short events, void *argument)
{
	const int wanted = uplink_tls_handshake();

	stop_watching();
	if (wanted == 0) {
		shaking = -1;
		evtimer_del(timer);
		user->opened(fd);
	} else if (wanted < 0) {
		fail("the server closed the connection during the handshake", false);
	} else if ((shake = event_new(child.base, fd, (short)wanted, on_shake, NULL)) == NULL ||
	    event_add(shake, NULL) != 0) {
		fail("out of memory", false);
	}
}

static void
start_handshake(int fd)
{
	dialling = false;
	shaking = fd;
	child_timer_set(timer, target.handshake_ms);
	if (uplink_tls_start(fd, target.host) == 0)
		on_shake(fd, 0, NULL);
	else
		fail("out of memory", false);
}

static int
handle_dialled(struct link *link, struct message *message)
{
	struct dialled answer;
	const int error = dialled_read(message, &answer);

	if (error != 0 || !dialling || answer.tag != tag)
		close(answer.fd);
	else if (answer.fd >= 0)
		start_handshake(answer.fd);
	else
		fail(answer.cause, answer.result == DIAL_DENIED);
	return error;
}

void
uplink_dial(const struct uplink_target *wanted)
{
	char why[PUSH_WHY_SIZE];
	struct message request;

	uplink_cancel();
	target = *wanted;
	const int files = uplink_tls_refresh(target.view_serial, why);

	if (files < 0) {
		fail(files == -EAGAIN ? "the keeper has not answered" : why, files == -EAGAIN);
		return;
	}
	message_start(&request, PEER_DIAL_FETCH);
	message_put_number(&request, ++tag);
	message_put_string(&request, target.host);
	message_put_number(&request, target.port);
	if (link_send(&dialer, &request) != 0) {
		fail(NO_DIALER, true);
		return;
	}
	dialling = true;
	child_timer_set(timer, target.connect_ms + DIALER_SLACK_MS);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	fail(dialling ? NO_DIALER : "the handshake timed out", false);
}

void
uplink_init(const struct uplink_kind *kind)
{
	user = kind;
	timer = child_timer(on_timer, NULL);
	uplink_tls_init(&kind->protocol);
}

int
uplink_attach_dialer(int fd)
{
	static const struct link_handler handlers[] = { { PEER_DIALLED, handle_dialled } };
	static const struct link_kind kind = { "the dialer", handlers, COUNT(handlers), NULL };

	if (dialling)
		fail(NO_DIALER, true);
	return link_open(&dialer, child.base, fd, &kind);
}

const char *
uplink_name(const char *host, uint16_t port, char name[UPLINK_NAME_SIZE])
{
	snprintf(
	    name, UPLINK_NAME_SIZE, strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port);
	return name;
}
