/* One run of a placed pod. Its holder is "novactl run", with no option that a spec cannot give. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/placed/warden.h"
#include "conf/yaml/word.h"
#include "privsep/pod.h"

static volatile enum run_stage *stage;

/* The engine may be compromised, and root is about to use this name and folder as paths. */
static void
check_description(const struct warrant *warrant, const struct run_pod *pod)
{
	char *pods = run_format("%s/" POD_FOLDER "/", warrant->bounds.run_dir);

	if (strcmp(pod->name, warrant->spec.pod) != 0 ||
	    pod->is_vm == warrant->bounds.placed_namespace ||
	    strncmp(pod->folder, pods, strlen(pods)) != 0 ||
	    !word_made_of(pod->folder + strlen(pods), WORD_DIGITS) ||
	    pod->folder[strlen(pods)] == '\0')
		run_fail("the engine describes another pod than the one that was asked for");
	free(pods);
	if (warrant->spec.needs_profile && pod->plan < 0)
		run_fail("it needs an approved profile, and this node has none for its image");
}

static void
note_stage(enum run_stage reached, const struct run_pod *pod)
{
	if (reached == RUN_REGISTERED)
		check_description(placed_warrant(), pod);
	*stage = reached;
}

/* The organisation's own comes before a shared one. */
static char *
find_image(const struct warrant *warrant)
{
	const char *folder = warrant->bounds.images_dir;
	struct placed_image image;
	char *found = NULL;

	placed_image_parse(warrant->spec.image, &image);
	char *own = run_format(
	    "%s/" PLACE_ORGANIZATIONS "/%s", folder, placed_organization(warrant->spec.tenant));

	for (uint32_t i = 0; i < 4 && folder[0] != '\0' && found == NULL; i++) {
		char *path = run_format("%s/%s%s", i < 2 ? own : folder, image.name,
		    i % 2 == 0 ? "" : PLACE_ARCHIVE_SUFFIX);

		if (access(path, F_OK) == 0)
			found = run_format("%s%s", path, image.suffix);
		free(path);
	}
	free(own);
	if (found == NULL)
		run_fail("director.images has no image \"%s\"", image.name);
	return found;
}

static void
fill_options(const struct warrant *warrant, struct run_options *options)
{
	const struct placed_spec *spec = &warrant->spec;
	const bool in_vm = !warrant->bounds.placed_namespace;
	static struct texts command;
	const char *name;
	json_t *value;
	size_t index;

	options->sandbox = in_vm ? "vm" : "namespace";
	options->name = spec->pod;
	options->workload = run_format("%s.%s.nova", spec->workload, spec->tenant);
	options->memory = in_vm ? spec->memory : 0;
	options->cpus = in_vm ? spec->cpus : 0;
	options->detach = true;
	options->reached = note_stage;
	options->grace = spec->grace;
	if (strcmp(spec->image, PLACE_IMAGE_HOST) != 0)
		options->image_name = find_image(warrant);
	if (spec->entrypoint != NULL)
		options->entrypoint = run_format("%s", spec->entrypoint);
	if (spec->workdir != NULL)
		snprintf(options->workdir, sizeof(options->workdir), "%s", spec->workdir);
	json_array_foreach (spec->command, index, value) {
		texts_add(&command, run_format("%s", json_string_value(value)));
	}
	texts_add(&command, NULL);
	options->command = command.items;
	json_object_foreach (spec->variables, name, value) {
		texts_add(&options->variables, run_format("%s=%s", name, json_string_value(value)));
	}
}

/* It dies with its warden, who alone watches the lease. It keeps the lock, and nothing else. */
static _Noreturn void
become_holder(const struct warrant *warrant, pid_t warden, int errors)
{
	static struct run_options options;
	sigset_t none;

	sigemptyset(&none);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != warden ||
	    dup2(errors, STDERR_FILENO) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) != 0)
		_exit(EXIT_LAUNCH_FAILED);
	close_range(STDERR_FILENO + 1, PLACE_FD_LOCK - 1, 0);
	closefrom(PLACE_FD_LOCK + 1);
	fill_options(warrant, &options);
	_exit(run_hold(&options));
}

int
tenure_begin(struct tenure *tenure, const struct warrant *warrant)
{
	const pid_t warden = getpid();
	int ends[2];

	if (stage == NULL) {
		void *shared = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		if (shared == MAP_FAILED)
			return -errno;
		stage = shared;
	}
	*stage = RUN_BEGUN;
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
		return -errno;
	const pid_t holder = fork();
	const int error = holder < 0 ? -errno : 0;

	if (holder == 0)
		become_holder(warrant, warden, ends[1]);
	close(ends[1]);
	if (error != 0)
		close(ends[0]);
	else
		*tenure = (struct tenure){ .holder = holder, .lasts = true, .errors = ends[0] };
	return error;
}

static void
read_errors(struct tenure *tenure)
{
	const size_t used = strlen(tenure->words);
	char text[4096];
	const ssize_t count = read(tenure->errors, text, sizeof(text));

	if (count > 0)
		snprintf(
		    tenure->words + used, sizeof(tenure->words) - used, "%.*s", (int)count, text);
	if (count == 0 || !tenure->lasts) {
		close(tenure->errors);
		tenure->errors = -1;
	}
}

/*
 * The warden is a subreaper, so what a dead holder has left is among its children. Returns false if
 * they are all attendants, which may still have the pod's last words to pass on.
 */
static bool
kill_children(void)
{
	FILE *children = fopen("/proc/thread-self/children", "re");
	char number[16];
	bool found = false;

	if (children == NULL)
		return true;
	while (fscanf(children, "%15s", number) == 1) {
		const pid_t child = (pid_t)strtol(number, NULL, 10);

		if (child > 0 && !attendant_has_pid(child)) {
			kill(child, SIGKILL);
			found = true;
		}
	}
	fclose(children);
	return found;
}

bool
tenure_follow(struct tenure *tenure)
{
	int status;
	pid_t ended;

	if (!tenure->lasts)
		return false;
	while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
		if (ended == tenure->holder) {
			tenure->holder = 0;
			tenure->status = status;
		}
	}
	tenure->lasts = ended == 0 && (tenure->holder != 0 || kill_children());
	if (tenure->errors >= 0)
		read_errors(tenure);
	return !tenure->lasts;
}

void
tenure_stop(struct tenure *tenure)
{
	if (tenure->holder > 0 && *stage >= RUN_STANDING)
		kill(tenure->holder, SIGTERM);
	else
		tenure_kill(tenure);
}

void
tenure_kill(struct tenure *tenure)
{
	if (tenure->holder > 0)
		kill(tenure->holder, SIGKILL);
}

void
tenure_explain(
    const struct tenure *tenure, const struct warrant *warrant, struct placed_state *state)
{
	const enum placed_reason broken =
	    warrant->bounds.placed_namespace ? PLACED_SANDBOX_FAILED : PLACED_VM_BOOT_FAILED;
	const enum placed_reason reasons[] = {
		[RUN_BEGUN] = PLACED_IMAGE_UNAVAILABLE,
		[RUN_UNPACKED] = PLACED_POD_REFUSED,
		[RUN_REGISTERED] = broken,
		[RUN_STANDING] = PLACED_COMMAND_FAILED,
		[RUN_STARTED] = PLACED_EXITED,
		[RUN_BROKEN] = broken,
	};

	state->reason = WIFEXITED(tenure->status) ? reasons[*stage] : broken;
	state->exit_status = state->reason == PLACED_EXITED ? WEXITSTATUS(tenure->status) : 0;
}
