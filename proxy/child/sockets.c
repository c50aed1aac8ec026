#include <errno.h>
#include <string.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/child/child.h"
#include "proxy/child/sockets.h"

#define PATIENCE_MS 5000
/* How long to do without a helper that hung, or failed at once, so that other work goes on. */
#define HUNG_REST_MS 20000
#define FAILED_REST_MS 1000

struct question {
	enum socket_request type;
	const char *path;
	uint16_t port;
	struct socket_file file;
};

static struct channel helper = { .fd = -1 };
static uint64_t resting_until;

static int
ask(const struct question *question, struct message *message)
{
	int fd;

	if (helper.fd < 0) {
		const int error = child_helper(HELPER_SOCKET, &fd);

		if (error != 0)
			return error;
		channel_init(&helper, fd);
	}
	message_start(message, question->type);
	if (question->type != SOCKET_CONNECT)
		message_put_string(message, question->path);
	if (question->type == SOCKET_DIAL)
		message_put_number(message, question->port);
	else if (question->type != SOCKET_CONNECT)
		message_put_bytes(message, &question->file, sizeof(question->file));
	watchdog_feed();
	const int error = channel_call(&helper, message, PATIENCE_MS);
	if (error != 0)
		channel_close(&helper);
	return error;
}

static int
read_reply(struct message *reply, struct question *question)
{
	struct slice file;
	uint16_t error;
	int fd = 0;

	if (message_get_u16(reply, &error) != 0 || error != 0)
		return error != 0 ? -error : -EBADMSG;
	if (question->type == SOCKET_LISTEN) {
		if (message_get_bytes(reply, &file) != 0 || file.length != sizeof(question->file))
			return -EBADMSG;
		memcpy(&question->file, file.data, file.length);
	}
	if (question->type < SOCKET_LISTEN || reply->fd >= 0 || reply->lost_fd) {
		const int lost = message_get_fd(reply, &fd);

		return lost != 0 ? lost : fd;
	}
	return 0;
}

static int
call(struct question *question)
{
	const bool had_helper = helper.fd >= 0;
	struct message reply;

	if (clock_ms() < resting_until)
		return -EIO;
	int result = ask(question, &reply);
	if (result != 0 && result != -ETIMEDOUT && had_helper)
		result = ask(question, &reply);
	if (result != 0) {
		log_warn("no answer from nova-socket: %s", strerror(-result));
		resting_until = clock_ms() + (result == -ETIMEDOUT ? HUNG_REST_MS : FAILED_REST_MS);
		return -EIO;
	}
	result = read_reply(&reply, question);
	message_free(&reply);
	return result;
}

int
child_connect(void)
{
	return call(&(struct question){ .type = SOCKET_CONNECT });
}

int
child_dial_vmm(const char *path, uint16_t target_port)
{
	return call(&(struct question){ .type = SOCKET_DIAL, .path = path, .port = target_port });
}

int
child_listen_vmm(const char *path, struct socket_file *file)
{
	struct question question = { .type = SOCKET_LISTEN, .path = path, .file = *file };
	const int result = call(&question);

	if (result >= 0)
		*file = question.file;
	return result;
}

int
child_check_vmm(const char *path)
{
	return call(&(struct question){ .type = SOCKET_CHECK, .path = path });
}

void
child_unlisten_vmm(const char *path, const struct socket_file *file)
{
	call(&(struct question){ .type = SOCKET_UNLINK, .path = path, .file = *file });
}
