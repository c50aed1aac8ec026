#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/syscalls/judge.h"
#include "proxy/syscalls/shim.h"

#define SHIMS_PER_POD 4
#define READ_STEP 16384 /* for each connection, in one turn of the loop */
#define LAST_READS 16

struct shim {
	TAILQ_ENTRY(shim) entry;
	struct pod *pod;
	int fd;
	struct event *readable, *writable; /* it waits for one at a time, which bounds the output */
	struct buffer input, output;
};

static void
release(struct shim *shim)
{
	TAILQ_REMOVE(&shim->pod->shims, shim, entry);
	event_free(shim->readable);
	event_free(shim->writable);
	close(shim->fd);
	buffer_free(&shim->input);
	buffer_free(&shim->output);
	free(shim);
}

static int
take_event(struct shim *shim)
{
	struct syscall_event event;
	struct message storage;
	int error = syscall_event_take(&shim->input, &storage, &event);

	if (error == 0 && event.type == SYSCALL_QUESTION) {
		const struct syscall_event answer = { .type = SYSCALL_ANSWER,
			.id = event.id,
			.error = judge_question(shim->pod, &event) };

		error = syscall_event_put(&shim->output, &answer);
	} else if (error == 0 && event.type == SYSCALL_DENIED) {
		judge_report(shim->pod, &event);
	} else if (error == 0) {
		error = -EBADMSG;
	}
	message_free(&storage);
	return error;
}

/* Gives -EAGAIN if nothing had come, and any other error when no more will. */
static int
hear(struct shim *shim)
{
	char *room = buffer_reserve(&shim->input, READ_STEP);
	const ssize_t count = room != NULL ? read(shim->fd, room, READ_STEP) : 0;
	int error = count < 0 ? -errno : -EPIPE;

	if (room != NULL)
		buffer_commit(&shim->input, count > 0 ? (size_t)count : 0);
	if (count <= 0)
		return error;
	while ((error = take_event(shim)) == 0)
		continue;
	if (error == -EBADMSG)
		audit_complain(shim->pod);
	return error == -EAGAIN ? 0 : error;
}

/* Answers that can go nowhere are dropped, since denials may still wait to be read. */
static void
speak(struct shim *shim)
{
	const struct slice output = buffer_slice(&shim->output);
	const ssize_t count =
	    output.length > 0 ? send(shim->fd, output.data, output.length, MSG_NOSIGNAL) : 0;

	if (count > 0)
		buffer_consume(&shim->output, (size_t)count);
	else if (count < 0 && errno != EAGAIN)
		buffer_free(&shim->output);
}

static void
on_ready(evutil_socket_t fd, short events, void *argument)
{
	struct shim *shim = argument;
	const int error = (events & EV_READ) != 0 ? hear(shim) : 0;

	speak(shim);
	if ((error != 0 && error != -EAGAIN) ||
	    event_add(buffer_length(&shim->output) > 0 ? shim->writable : shim->readable, NULL) !=
	        0)
		release(shim);
}

static void
finish(struct shim *shim)
{
	for (int i = 0; i < LAST_READS && hear(shim) == 0; i++)
		speak(shim);
	release(shim);
}

void
shim_open(struct pod *pod, int fd)
{
	struct shim *shim;
	size_t count = 0;

	TAILQ_FOREACH (shim, &pod->shims, entry)
		count++;
	if (count == SHIMS_PER_POD)
		finish(TAILQ_FIRST(&pod->shims));
	if ((shim = malloc(sizeof(*shim))) == NULL)
		log_fatal("out of memory");
	*shim = (struct shim){ .pod = pod, .fd = fd };
	shim->readable = event_new(child.base, fd, EV_READ, on_ready, shim);
	shim->writable = event_new(child.base, fd, EV_WRITE, on_ready, shim);
	if (shim->readable == NULL || shim->writable == NULL ||
	    event_add(shim->readable, NULL) != 0)
		log_fatal("out of memory");
	TAILQ_INSERT_TAIL(&pod->shims, shim, entry);
}

void
shim_close_all(struct pod *pod)
{
	for (struct shim *shim = TAILQ_FIRST(&pod->shims), *next; shim != NULL; shim = next) {
		next = TAILQ_NEXT(shim, entry);
		finish(shim);
	}
}
