/*
 * Prints the nanoseconds of one open and close of a file, and of one fork, exec and wait of this
 * program. Each is the least of many, which leaves out interrupts and other processes.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 50
#define OPENS 100

static uint64_t
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void
open_often(char *path)
{
	for (uint32_t i = 0; i < OPENS; i++) {
		if (close(open(path, O_RDONLY)) != 0)
			errx(1, "cannot open %s", path);
	}
}

static void
run(char *path)
{
	const pid_t pid = fork();
	int status;

	if (pid == 0)
		_exit(execv(path, (char *[]){ path, NULL }));
	if (pid < 0 || waitpid(pid, &status, 0) != pid || status != 0)
		errx(1, "cannot run %s", path);
}

static uint64_t
least(void (*act)(char *), char *path)
{
	uint64_t best = UINT64_MAX;

	for (uint32_t i = 0; i < ROUNDS; i++) {
		const uint64_t start = now();

		act(path);
		const uint64_t taken = now() - start;

		best = taken < best ? taken : best;
	}
	return best;
}

int
main(int argc, char **argv)
{
	if (argc < 2)
		return 0;
	const uint64_t opening = least(open_often, argv[1]) / OPENS;

	return printf("%" PRIu64 " %" PRIu64 "\n", opening, least(run, argv[0])) < 0;
}
