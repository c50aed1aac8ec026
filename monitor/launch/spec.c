/* Reads the pod's description. What it allocates lasts as long as the process. */
#include <stdlib.h>
#include <unistd.h>

#include "monitor/launch/launch.h"
#include "privsep/file.h"

static void
expect(bool understood)
{
	if (!understood)
		log_fatal(
		    "the pod's description is not understood: is novactl of another version?");
}

static char *
get_text(struct message *message)
{
	struct slice bytes;

	expect(message_get_bytes(message, &bytes) == 0);
	char *text = strndup(bytes.data, bytes.length);
	REQUIRE(text != NULL, "read the pod's description");
	return text;
}

static void
skip_texts(struct message *message)
{
	struct slice text;
	uint32_t count;

	for (message_get_u32(message, &count); count > 0; count--)
		expect(message_get_bytes(message, &text) == 0);
}

/* The shim is not running yet, so this relies on room in the socket. */
static void
pass_on(struct channel *shim, struct message *message)
{
	struct message copy;
	uint32_t index;
	int fd;

	message_start(&copy, message->type);
	if (message->type == LAUNCH_STREAM && message_get_u32(message, &index) == 0)
		message_put_number(&copy, index);
	expect(message_get_fd(message, &fd) == 0);
	message_put_fd(&copy, fd);
	expect(channel_send(shim, &copy) == 0 && shim->queued == 0);
	close(fd);
}

static void
read_listener(struct message *message, struct spec *spec)
{
	expect(spec->listener_count < COUNT(spec->listeners));
	struct listener *listener = &spec->listeners[spec->listener_count++];

	message_get_u32(message, &listener->kind);
	message_get_string(message, listener->host, sizeof(listener->host));
	message_get_address(message, &listener->address);
	message_get_u16(message, &listener->port);
	listener->fd = -1;
	if (listener->kind == LISTENER_INBOUND || listener->kind == LISTENER_PUBLISH)
		expect(message_get_fd(message, &listener->fd) == 0);
}

static void
read_sealed(int fd, struct spec *spec)
{
	struct message message = { .fd = -1 };

	expect(file_read_sealed(fd, &message.bytes) == 0);
	expect(message_open(&message) == 0 && message.type == LAUNCH_SPEC);
	spec->folder = get_text(&message);
	spec->hostname = get_text(&message);
	message_get_address(&message, &spec->address);
	spec->workdir = get_text(&message);
	skip_texts(&message); /* the arguments */
	skip_texts(&message); /* and the environment */
	spec->step_count = message.fields / 3;
	spec->steps = calloc((size_t)spec->step_count + 1, sizeof(*spec->steps));
	REQUIRE(spec->steps != NULL, "read the pod's description");
	for (struct step *step = spec->steps; step < spec->steps + spec->step_count; step++) {
		message_get_u32(&message, &step->kind);
		step->path = get_text(&message);
		step->source = get_text(&message);
		expect(step->kind < STEP_KINDS && step->path[0] == '/');
	}
	expect(message_end(&message) == 0 && spec->workdir[0] == '/');
	message_free(&message);
}

void
spec_receive(struct channel *channel, struct channel *shim, struct spec *spec)
{
	while (spec->steps == NULL) {
		struct message message;
		const int error = channel_wait(channel, &message, -1);

		if (error == -EPIPE)
			_exit(1);
		expect(error == 0);
		if (message.type == LAUNCH_SPEC)
			read_sealed(message.fd, spec);
		if (message.type == LAUNCH_SPEC || message.type == LAUNCH_STREAM ||
		    message.type == LAUNCH_PLAN || message.type == LAUNCH_RECORD)
			pass_on(shim, &message);
		else if (message.type == LAUNCH_LISTENER)
			read_listener(&message, spec);
		expect(message_end(&message) == 0);
		message_free(&message);
	}
}
