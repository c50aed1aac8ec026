/* novactl's end of the control socket. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "privsep/log.h"

#define CONNECT_SECONDS 10
#define STATUS_MS 10000
#define REPLY_MS 120000

static int
connect_with(struct channel *channel, int flags)
{
	const struct timeval patience = { CONNECT_SECONDS, 0 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int file = open(novactl_socket, O_PATH | O_CLOEXEC);
	int error = 0;

	channel_init(channel, -1);
	if (file < 0)
		return -errno;
	/* A path too long for sun_path is reached through its descriptor. */
	if (strlen(novactl_socket) < sizeof(address.sun_path))
		snprintf(address.sun_path, sizeof(address.sun_path), "%s", novactl_socket);
	else
		snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);
	channel->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
	if (channel->fd < 0 ||
	    setsockopt(channel->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
	    connect(channel->fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
		error = -errno;
		channel_close(channel);
	}
	close(file);
	return error;
}

int
novactl_connect(struct channel *channel)
{
	return connect_with(channel, 0);
}

int
novactl_connect_at_once(struct channel *channel)
{
	return connect_with(channel, SOCK_NONBLOCK);
}

void
novactl_explain_connect(int error)
{
	log_info("cannot reach novad at %s: %s; %s", novactl_socket, strerror(-error),
	    error == -EACCES ? "run this as root, or as a member of its control_group"
	                     : "start it, or name its socket with -s or NOVA_SOCKET");
}

/* A drain is bounded by the daemon's own timeout, which may be long. */
static int32_t
patience_for(uint32_t type)
{
	if (type == CONTROL_POD_DRAIN || type == CONTROL_ENDPOINT_DRAIN)
		return -1;
	return type == CONTROL_STATUS ? STATUS_MS : REPLY_MS;
}

static int
take_done(struct message *reply)
{
	struct slice cause;
	uint16_t error;

	message_get_u16(reply, &error);
	message_get_bytes(reply, &cause);
	if (message_end(reply) != 0)
		error = EBADMSG;
	if (error != 0 && cause.length > 0)
		log_info("%.*s", (int)cause.length, cause.data);
	else if (error != 0)
		log_info("%s", strerror(error));
	return -error;
}

static int
take_line(struct message *reply)
{
	struct slice line;

	message_get_bytes(reply, &line);
	fprintf(stderr, "%.*s\n", (int)line.length, line.data);
	return message_end(reply);
}

static int
explain_silence(int error)
{
	if (error == -EPIPE || error == -ECONNRESET)
		log_info("novad closed the connection before it answered; see its log");
	else
		log_info("cannot get an answer from novad: %s", strerror(-error));
	return error;
}

int
novactl_await(struct channel *channel, uint32_t type,
    int (*each)(struct message *reply, void *context), void *context)
{
	const int32_t patience = patience_for(type);
	int error = 0;

	while (error == 0) {
		struct message reply;

		error = channel_wait(channel, &reply, patience);
		if (error != 0)
			break;
		const bool done = reply.type == CONTROL_DONE;
		if (done)
			error = take_done(&reply);
		else if (reply.type == CONTROL_MESSAGE)
			error = take_line(&reply);
		else if (each != NULL)
			error = each(&reply, context);
		message_free(&reply);
		if (done)
			return error;
	}
	return explain_silence(error);
}

int
novactl_request(struct channel *channel, struct message *request,
    int (*each)(struct message *reply, void *context), void *context)
{
	const uint32_t type = request->type;
	const int error = channel_send(channel, request);

	return error == 0 ? novactl_await(channel, type, each, context) : explain_silence(error);
}

int
command_ask(
    struct message *request, int (*each)(struct message *reply, void *context), void *context)
{
	struct channel channel;
	int error = novactl_connect(&channel);

	if (error != 0) {
		novactl_explain_connect(error);
		message_free(request);
		return error;
	}
	error = novactl_request(&channel, request, each, context);
	channel_close(&channel);
	return error;
}

static int
take_ruleset(struct message *reply, void *fd)
{
	return message_get_fd(reply, fd);
}

int
novactl_fetch_ruleset(int *fd)
{
	struct message request;

	*fd = -1;
	message_start(&request, CONTROL_RULESET);
	return command_ask(&request, take_ruleset, fd);
}
