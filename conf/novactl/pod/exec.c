/* "novactl exec": one more command in a pod, on a launch channel of its own. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/pod/record.h"
#include "conf/novactl/run/run.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define READY_MS 300000 /* a VM may still be booting */
/* What the command left running may hold its streams, and is not waited for beyond these. */
#define LINGER_MS 2000
#define LINGER_TURNS 1024

enum {
	POLL_SIGNALS = STDIO_POLL_COUNT,
	POLL_CHANNEL,
	POLL_COUNT
};

struct exec_options {
	const char *pod, *workdir;
	struct texts variables;
	char **command;
};

static struct attended attended;

static _Noreturn void
misuse(const char *cause)
{
	log_info("%s", cause);
	exit(command_misused());
}

static bool
read_options(int argc, char **argv, struct exec_options *options)
{
	static const struct option known[] = { { "env", required_argument, NULL, 'e' },
		{ "workdir", required_argument, NULL, 'w' },
		{ "interactive", no_argument, NULL, 'i' }, { "tty", no_argument, NULL, 't' },
		COMMON_OPTIONS };

	optind = 0;
	for (int option; (option = command_option(argc, argv, "+e:w:it", known)) != -1;) {
		if (option == 'e' && !variables_add_option(&options->variables, optarg))
			misuse("--env: expected NAME or NAME=VALUE");
		if (option == 'w' && optarg[0] != '/')
			misuse("--workdir: expected an absolute path");
		if (option == 'w')
			options->workdir = optarg;
	}
	return optind < argc;
}

static void
parse_options(int argc, char **argv, struct exec_options *options)
{
	if (!read_options(argc, argv, options))
		misuse("name a pod, and a command to run in it");
	/* Options may follow the pod too. */
	argc -= optind;
	argv += optind;
	options->pod = argv[0];
	if (!read_options(argc, argv, options))
		misuse("give a command to run, after \"--\"");
	options->command = argv + optind;
}

static void
send_command(const struct exec_options *options)
{
	const char *terminal = getenv("TERM");
	struct texts variables = { 0 };
	struct message message;
	size_t count = 0;

	if (stdio_has_terminal())
		variables_set(
		    &variables, run_format("TERM=%s", terminal != NULL ? terminal : "xterm"));
	for (size_t i = 0; i < options->variables.count; i++)
		variables_set(&variables, run_format("%s", options->variables.items[i]));
	while (options->command[count] != NULL)
		count++;
	message_start(&message, LAUNCH_COMMAND);
	message_put_string(&message, options->workdir);
	texts_put(&message, options->command, count);
	texts_put(&message, variables.items, variables.count);
	texts_free(&variables);
	const int fd = launcher_seal(&message);
	message_start(&message, LAUNCH_COMMAND);
	launcher_send(&attended.channel, &message, fd);
}

static void
start(const struct exec_options *options)
{
	struct channel holder;
	struct message message;
	struct slice fault;
	int streams[3], pair[2], master = -1;

	if (reach_running(options->pod, &holder) != 0)
		_Exit(EXIT_LAUNCH_FAILED);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		run_fail("cannot make a channel: %s", strerror(errno));
	channel_init(&attended.channel, pair[0]);
	message_start(&message, LAUNCH_EXEC);
	launcher_send(&holder, &message, pair[1]);
	channel_close(&holder);
	stdio_open(NULL, streams, NULL);
	attend_send_streams(&attended.channel, streams);
	send_command(options);

	const int error = channel_wait(&attended.channel, &message, READY_MS);
	if (error == -ETIMEDOUT)
		run_fail("pod %s did not answer in %d s", options->pod, READY_MS / 1000);
	if (error != 0)
		run_fail("pod %s ended before the command could start", options->pod);
	if (message.type == LAUNCH_EXITED) {
		attend_take(&attended, &message);
		_Exit(EXIT_LAUNCH_FAILED);
	}
	if (message.type != LAUNCH_READY || message_get_bytes(&message, &fault) != 0 ||
	    (stdio_has_terminal() && message_get_fd(&message, &master) != 0))
		run_fail("the answer of pod %s is not understood", options->pod);
	message_free(&message);
	stdio_start(master, &attended.channel);
}

/* Returns whether any output was waiting, for the command or for its reader. */
static bool
turn(int signal_fd, int longest_ms)
{
	struct pollfd entries[POLL_COUNT] = {
		[POLL_SIGNALS] = { signal_fd, POLLIN, 0 },
		[POLL_CHANNEL] = attend_prepare(&attended),
	};
	const int stdio_ms = stdio_prepare(entries);
	struct signalfd_siginfo signal;

	if (longest_ms < 0)
		longest_ms = stdio_ms;
	else if (stdio_holds_output())
		longest_ms = attended.hurried ? LINGER_MS : stdio_ms;
	const int ready = poll(entries, POLL_COUNT, longest_ms);
	if (ready < 0 && errno != EINTR)
		run_fail("poll: %s", strerror(errno));
	stdio_advance(entries);
	if (entries[POLL_SIGNALS].revents != 0 && read(signal_fd, &signal, sizeof(signal)) > 0)
		attend_signal(&attended, &signal);
	if (entries[POLL_CHANNEL].revents != 0)
		attend_follow(&attended);
	return ready != 0;
}

static void
copy_last_output(int signal_fd)
{
	const uint64_t deadline = clock_ms() + LINGER_MS;

	for (int late = 0; late < LINGER_TURNS && stdio_finishing() && !attended.abandoned;) {
		const uint64_t now = clock_ms();

		if (!turn(signal_fd, now < deadline ? (int)(deadline - now) : 0))
			return;
		late += now < deadline ? 0 : 1;
	}
}

int
command_exec(int argc, char **argv)
{
	static struct exec_options options = { .workdir = "" };
	struct message message;

	attended.status = -1;
	stdio_reserve();
	parse_options(argc, argv, &options);
	start(&options);
	const int signal_fd = attend_catch_signals();
	attended_exec_lock();
	message_start(&message, LAUNCH_START);
	channel_send(&attended.channel, &message);
	while (attended.channel.fd >= 0)
		turn(signal_fd, -1);
	copy_last_output(signal_fd);
	terminal_restore();
	if (attended.status < 0)
		log_info("pod %s ended before the command did", options.pod);
	if (!stdio_close() && attended.status == 0)
		return EXIT_LAUNCH_FAILED;
	return attended.status < 0 ? EXIT_LAUNCH_FAILED : attended.status;
}
