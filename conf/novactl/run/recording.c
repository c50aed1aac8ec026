#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/novactl/profile/profile.h"
#include "conf/novactl/run/recording.h"
#include "conf/profile/propose.h"

#define READ_STEP 65536
#define LAST_MS 5000 /* for the rest, which a microVM's bridge may still be passing on */
#define LAST_READS 4096

static struct profile profile;
static struct proposal proposal = { .profile = &profile };
static struct buffer input;
static int pipe_fd = -1;
static bool complete;
static uint32_t missed;

void
recording_check(struct run_options *options)
{
	char here[PATH_MAX];
	struct stat status;

	if (options->earlier != NULL && profile_load(options->earlier, &profile) != 0)
		_Exit(EXIT_LAUNCH_FAILED);
	if (strcmp(options->output, "-") == 0)
		return;
	/* A detached holder leaves its working folder. */
	if (options->output[0] != '/' && getcwd(here, sizeof(here)) != NULL)
		options->output = run_format("%s/%s", here, options->output);
	char *folder = run_format("%s", options->output);

	if (stat(options->output, &status) == 0 && S_ISDIR(status.st_mode))
		run_fail("--output %s: it is a folder", options->output);
	if (access(options->output, W_OK) != 0 && access(dirname(folder), W_OK) != 0)
		run_fail("--output %s: %s", options->output, strerror(errno));
	free(folder);
}

void
recording_start(const struct run_options *options, const struct run_pod *pod)
{
	const char *image = lease_image_name(options);

	if (options->earlier == NULL) {
		profile_set_workload(&profile, pod->workload);
		profile_set_tenant(&profile, pod->tenant);
		profile.limited = SYSCALL_RIGHTS;
		profile_add_core(&profile);
	} else if (strcmp(profile.workload, pod->workload) != 0 ||
	    strcmp(profile.tenant, pod->tenant) != 0) {
		run_fail("--from %s: it is for the workload %s.%s", options->earlier,
		    profile.workload, profile.tenant);
	}
	proposal.changes = strcmp(profile.image, image) != 0;
	proposal.takes_risks = options->takes_risks;
	if (profile_set_image(&profile, image) != NULL)
		run_fail("--image %s: a profile is bound to a digest, and a root folder has none; "
		         "use a tar file of it, which has",
		    options->image_name);
}

int
recording_pipe(void)
{
	int ends[2];

	/* A microVM's bridge opens it again, as another user. */
	if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 ||
	    fchmod(ends[1], 0602) != 0)
		run_fail("cannot make a pipe: %s", strerror(errno));
	pipe_fd = ends[0];
	return ends[1];
}

struct pollfd
recording_prepare(void)
{
	return (struct pollfd){ pipe_fd, POLLIN, 0 };
}

static int
take_event(void)
{
	struct syscall_event event;
	struct message storage;
	const int error = syscall_event_take(&input, &storage, &event);

	if (error == 0 && event.type == SYSCALL_SEEN_END) {
		complete = true;
		missed = event.count;
	} else if (error == 0) {
		propose_from_event(&proposal, &event);
	}
	message_free(&storage);
	return error;
}

void
recording_advance(void)
{
	if (pipe_fd < 0)
		return;
	char *room = buffer_reserve(&input, READ_STEP);
	const ssize_t count = room != NULL ? read(pipe_fd, room, READ_STEP) : 0;
	int error = count > 0 ? 0 : -EPIPE;

	if (count < 0 && errno == EAGAIN)
		return;
	if (count > 0)
		buffer_commit(&input, (size_t)count);
	while (error == 0 && !complete)
		error = take_event();
	if (error != -EAGAIN) {
		close(pipe_fd);
		pipe_fd = -1;
	}
}

bool
recording_finish(const struct run_options *options, struct buffer *remarks)
{
	struct pollfd entry = recording_prepare();
	struct buffer text = { 0 };

	for (int i = 0; i < LAST_READS && pipe_fd >= 0 && poll(&entry, 1, LAST_MS) > 0; i++)
		recording_advance();
	if (!complete || proposal.overflowed) {
		buffer_printf(remarks, "no proposal was written: %s\n",
		    complete ? "the app needs more than a profile can hold; start --from one that "
		               "names whole folders"
		             : "the recording broke off");
		return false;
	}
	propose_write(&proposal, &text);
	const bool written = !text.failed && files_write(options->output, buffer_slice(&text)) == 0;

	buffer_printf(remarks, "%s", buffer_slice(&proposal.notes).data);
	if (missed > 0)
		buffer_printf(
		    remarks, "%u of the app's paths or calls could not be recorded\n", missed);
	if (written)
		buffer_printf(remarks,
		    "wrote a proposal to %s; review it with \"novactl profile diff\"\n",
		    options->output);
	else
		buffer_printf(remarks, "the proposal is not in %s\n", options->output);
	buffer_free(&text);
	return written;
}
