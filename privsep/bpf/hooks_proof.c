/*
 * Programs can attach and yet enforce nothing, so they are seen to deny before they are relied on.
 * For a moment the whole machine has a plan, which denies one file that only this process has.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "privsep/bpf/hooks_plan.h"

#define PROOF_NAME "nova-proof"
#define RACE_ROUNDS 16

static int
try_open(int file)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? errno : close(fd);
}

/* The file is no program, so this never succeeds. */
static int
try_exec(int file)
{
	char name[] = PROOF_NAME;

	execveat(file, "", (char *[]){ name, NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	return errno;
}

static _Noreturn void
interrupt_often(int file)
{
	for (uint32_t i = 0; i < RACE_ROUNDS; i++) {
		usleep(1000);
		if (try_open(file) != EPERM)
			_exit(1);
	}
	_exit(0);
}

/*
 * The kernel skips an fmod_ret program on a CPU where it has preempted that same one. So two
 * processes share a CPU, and one keeps waking while the other is being judged.
 */
static int
prove_race(struct loader *loader, int file)
{
	cpu_set_t all, one;
	bool passed = false;
	int status = 0;

	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	if (sched_getaffinity(0, sizeof(all), &all) != 0 ||
	    sched_setaffinity(0, sizeof(one), &one) != 0)
		return loader_fail(loader, -errno, "cannot keep to one CPU");
	const pid_t rival = fork();
	pid_t ended = rival < 0 ? -1 : 0;

	if (rival == 0)
		interrupt_often(file);
	while (ended == 0) {
		passed |= try_open(file) != EPERM;
		ended = waitpid(rival, &status, WNOHANG);
	}
	const int error = ended < 0 ? -errno : 0;

	sched_setaffinity(0, sizeof(all), &all);
	if (error != 0)
		return loader_fail(loader, error, "cannot race for an open");
	return status == 0 && !passed
	    ? 0
	    : loader_fail(
	          loader, -EOPNOTSUPP, "a race got past fmod_ret (boot with preempt=voluntary)");
}

static int
prove_one(struct hooks *hooks, enum hooks_proof proof, enum behavior behavior)
{
	const char *name = behavior == BEHAVIOR_OPEN ? "open" : "exec";
	int (*attempt)(int) = behavior == BEHAVIOR_OPEN ? try_open : try_exec;
	char label[48], path[80];

	snprintf(label, sizeof(label), PROOF_NAME "-%s-%" PRIu32, name, hooks->loader->ring_id);
	snprintf(path, sizeof(path), "/memfd:%s (deleted)", label);
	struct runtime_entry entry = { behavior, { .match = MATCH_PATH, .text = path }, MARK_DENY };
	const struct runtime_plan plan = { .entries = &entry, .count = 1 };
	const int file = memfd_create(label, MFD_CLOEXEC);

	if (file < 0)
		return loader_fail(hooks->loader, -errno, "cannot make a file to deny");
	/* Given letters, the kernel does not look for a module that could run them. */
	const int before = write(file, label, strlen(label)) < 0 ? errno : attempt(file);
	int error = before != 0 && before != ENOEXEC
	    ? loader_fail(hooks->loader, -before, "cannot try an %s", name)
	    : hooks_plan_install(hooks, &(struct hooks_pod){ .cgroup = ROOT_CGROUP }, &plan, proof);

	if (error == 0 && attempt(file) != EPERM)
		error = loader_fail(hooks->loader, -EOPNOTSUPP,
		    proof == PROOF_LSM
		        ? "BPF LSM did not deny an %s (is \"bpf\" in the kernel's lsm=?)"
		        : "fmod_ret did not deny an %s",
		    name);
	if (error == 0 && behavior == BEHAVIOR_OPEN && proof == PROOF_FMOD_RET)
		error = prove_race(hooks->loader, file);
	close(file);
	return error;
}

int
hooks_prove(struct hooks *hooks, enum hooks_proof proof)
{
	/* A helper that was killed may have left its own. */
	int error = hooks_remove(hooks, ROOT_CGROUP);

	if (error == 0)
		error = prove_one(hooks, proof, BEHAVIOR_OPEN);
	if (error == 0)
		error = prove_one(hooks, proof, BEHAVIOR_EXEC);
	const int removal = hooks_remove(hooks, ROOT_CGROUP);

	return error != 0 ? error : removal;
}
