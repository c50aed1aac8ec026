/* Starts nova-unpack, serves it, and caches its work. No byte of an image is read here. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/image/protocol.h"
#include "conf/novactl/image/cache.h"
#include "conf/novactl/image/image.h"
#include "privsep/clock.h"

#define UNPACK_MS 3600000

struct job {
	const struct image_reference *reference;
	struct image *image;
	struct cache cache;
	struct cache_draft draft;
	struct cache_entry entry;
	struct channel channel;
	pid_t process;
	int log;
	bool done;
};

/* Each is first moved out of the way, since one's number may be another's place. */
static int
hand_over(posix_spawn_file_actions_t *actions, int fd, int place)
{
	const int moved = fcntl(fd, F_DUPFD_CLOEXEC, UNPACK_FD_END);

	if (moved < 0 || posix_spawn_file_actions_adddup2(actions, moved, place) != 0)
		run_fail("cannot start " UNPACK_NAME ": %s", strerror(errno));
	return moved;
}

static void
spawn(struct job *job)
{
	const struct image_reference *reference = job->reference;
	char self[PATH_MAX], *nothing = NULL;
	posix_spawn_file_actions_t actions;
	int pair[2], log[2];

	if (realpath("/proc/self/exe", self) == NULL || pipe2(log, O_NONBLOCK | O_CLOEXEC) != 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		run_fail("cannot start " UNPACK_NAME ": %s", strerror(errno));
	*strrchr(self, '/') = '\0';
	char *arguments[] = { run_format("%s/../libexec/nova/" UNPACK_NAME, self),
		run_format("%s", reference->is_layout ? "layout" : "archive"),
		run_format("%s", reference->tag), run_format("%s", reference->digest), NULL };

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	/* It gets no folder outside its root, from which ".." would lead anywhere. */
	const int given[] = { hand_over(&actions, log[1], STDERR_FILENO),
		hand_over(&actions, pair[1], UNPACK_CHANNEL_FD),
		hand_over(&actions, job->draft.root, UNPACK_TARGET_FD),
		hand_over(&actions, job->draft.spool, UNPACK_SPOOL_FD),
		hand_over(&actions, reference->is_layout ? job->draft.spool : reference->fd,
		    UNPACK_ARCHIVE_FD),
		log[1], pair[1] };
	const int error =
	    posix_spawn(&job->process, arguments[0], &actions, NULL, arguments, &nothing);

	if (error != 0)
		run_fail("cannot run %s: %s", arguments[0], strerror(error));
	posix_spawn_file_actions_destroy(&actions);
	for (size_t i = 0; i < COUNT(given); i++)
		close(given[i]);
	for (size_t i = 0; i < COUNT(arguments); i++)
		free(arguments[i]);
	channel_init(&job->channel, pair[0]);
	job->log = log[0];
}

static int
open_in_layout(int layout, const char *name)
{
	const struct open_how how = { O_PATH | O_CLOEXEC, 0,
		RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS };
	const int place = (int)syscall(SYS_openat2, layout, name, &how, sizeof(how));

	return place < 0 ? -errno : image_open_regular(place);
}

static int
answer_open(struct job *job, struct message *request)
{
	char name[PATH_MAX];
	struct message reply;

	message_get_string(request, name, sizeof(name));
	if (message_end(request) != 0 || !job->reference->is_layout)
		return -EBADMSG;
	const int fd = open_in_layout(job->reference->fd, name);

	message_start(&reply, UNPACK_OPEN);
	message_put_number(&reply, (uint64_t)(fd < 0 ? -fd : 0));
	message_put_fd(&reply, fd < 0 ? -1 : fd);
	const int error = channel_send(&job->channel, &reply);
	if (fd >= 0)
		close(fd);
	/* It asks one thing at a time. */
	return job->channel.queued > 0 ? -EBADMSG : error;
}

static int
take_text(struct texts *texts, struct message *message)
{
	static char text[UNPACK_TEXT_SIZE];

	message_get_string(message, text, sizeof(text));
	if (message_end(message) != 0 || texts->count == UNPACK_TEXTS_MAX)
		return -EBADMSG;
	texts_add(texts, run_format("%s", text));
	return 0;
}

static int
answer_verified(struct job *job, struct message *request)
{
	const bool repeated = job->entry.digest[0] != '\0';
	struct message reply;

	message_get_string(request, job->entry.digest, sizeof(job->entry.digest));
	if (message_end(request) != 0 || repeated || !digest_is_valid(job->entry.digest))
		return -EBADMSG;
	job->image->hold = cache_hold(&job->cache, job->entry.digest);
	message_start(&reply, UNPACK_VERIFIED);
	message_put_number(&reply, job->image->hold < 0);
	return channel_send(&job->channel, &reply);
}

static int
handle(struct job *job, struct message *message)
{
	switch (message->type) {
	case UNPACK_OPEN:
		return answer_open(job, message);
	case UNPACK_VARIABLE:
		return take_text(&job->image->variables, message);
	case UNPACK_ENTRYPOINT:
		return take_text(&job->image->entrypoint, message);
	case UNPACK_COMMAND:
		return take_text(&job->image->command, message);
	case UNPACK_WORKDIR:
		return take_text(&job->image->workdir, message);
	case UNPACK_VERIFIED:
		return answer_verified(job, message);
	case UNPACK_DONE:
		message_get_u64(message, &job->entry.bytes);
		message_get_u64(message, &job->entry.files);
		job->done = message_end(message) == 0 && job->entry.digest[0] != '\0';
		return job->done ? 0 : -EBADMSG;
	default:
		return -EBADMSG;
	}
}

static int
serve(struct job *job)
{
	const uint64_t deadline = clock_ms() + UNPACK_MS;
	int error = 0;

	while (error == 0 && !job->done) {
		const uint64_t now = clock_ms();
		struct message message;

		if (now >= deadline)
			return -ETIMEDOUT;
		error = channel_wait(&job->channel, &message, (int32_t)(deadline - now));
		if (error == 0) {
			error = handle(job, &message);
			message_free(&message);
		}
	}
	return error;
}

static _Noreturn void
explain(const struct job *job, int error, int status)
{
	static const char prefix[] = UNPACK_NAME ": ";
	const char *name = job->reference->text;
	char said[900] = "";

	cache_discard(&job->cache, &job->draft);
	const ssize_t length = read(job->log, said, sizeof(said) - 1);

	if (length > 0 && said[length - 1] == '\n')
		said[length - 1] = '\0';
	if (length > 0)
		run_fail("--image %s: %s", name,
		    strncmp(said, prefix, strlen(prefix)) == 0 ? said + strlen(prefix) : said);
	if (error == -ETIMEDOUT)
		run_fail("--image %s: it was not unpacked within an hour", name);
	run_fail("--image %s: " UNPACK_NAME " failed: %s (wait status %#x)", name, strerror(-error),
	    status);
}

void
unpack_run(const struct image_reference *reference, struct image *image)
{
	static struct job job;
	char source[PATH_MAX];
	int status = 0;

	job = (struct job){ .reference = reference, .image = image };
	if (cache_open(&job.cache) != 0)
		_exit(EXIT_LAUNCH_FAILED);
	cache_sweep(&job.cache);
	int error = cache_draft(&job.cache, &job.draft);
	if (error != 0)
		run_fail("cannot write in %s: %s", job.cache.path, strerror(-error));
	spawn(&job);
	error = serve(&job);
	/* Nothing may write to the files once they are looked at. */
	kill(job.process, SIGKILL);
	waitpid(job.process, &status, 0);
	channel_close(&job.channel);
	if (error != 0)
		explain(&job, error, status);
	close(job.log);

	snprintf(job.entry.source, sizeof(job.entry.source), "%.3800s%s%s",
	    realpath(reference->path, source) != NULL ? source : reference->path,
	    reference->tag[0] != '\0' ? ":" : "", reference->tag);
	if (image->hold < 0)
		image->hold = cache_commit(&job.cache, &job.draft, &job.entry);
	cache_discard(&job.cache, &job.draft);
	close(job.cache.fd);
	if (image->hold < 0)
		run_fail("cannot write in %s: %s", job.cache.path, strerror(-image->hold));
	image->root = run_format("%s/%s/root", job.cache.path, job.entry.digest);
	memcpy(image->digest, job.entry.digest, sizeof(image->digest));
}
