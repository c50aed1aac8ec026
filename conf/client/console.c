/* "novactl console": a pod's shell, a command in it, or its log, through a director. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "conf/client/client.h"
#include "conf/client/socket.h"
#include "conf/console/client.h"
#include "conf/console/grant.h"
#include "conf/novactl/novactl.h"
#include "conf/yaml/word.h"
#include "privsep/clock.h"
#include "privsep/launch.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define PING_MS 5000 /* also while our reader lags, when the director's own pings go unread */
#define SILENCE_MS 120000
#define INPUT_SIZE 16384
#define WRITE_SIZE PIPE_BUF /* what a pipe that polls as writable takes without blocking */

enum {
	POLL_SOCKET,
	POLL_SIGNALS,
	POLL_INPUT,
	POLL_SHOWN,
	POLL_COUNT
};

static struct client_socket line;
static struct console_options options = { .tail = GRANT_ALL_LINES };
static struct termios saved;
static struct slice unshown; /* of the last message */
static int shown_on, status = -1;
static bool logs, reads_input, is_raw, over;
static uint64_t pinged_ms;

static void
send_text(const char *text)
{
	websocket_send(&line.messages, true, slice_of(text));
}

static void
measure(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
		options.rows = size.ws_row;
		options.columns = size.ws_col;
	}
}

static void
begin(void)
{
	reads_input = !logs;
	if (!options.terminal || logs || tcgetattr(STDIN_FILENO, &saved) != 0)
		return;
	struct termios raw = saved;

	cfmakeraw(&raw);
	is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

static void
take_notice(struct slice text)
{
	json_t *notice = json_loadb(text.data, text.length, 0, NULL);

	if (strcmp(document_text(notice, "type"), "ready") == 0 && !is_raw)
		begin();
	if (strcmp(document_text(notice, "type"), "exit") == 0)
		status = (uint8_t)json_integer_value(json_object_get(notice, "status"));
	json_decref(notice);
}

/* Returns once there is something to show, or nothing more has come. */
static void
take_messages(void)
{
	struct websocket_message message;

	while (unshown.length == 0 && !over) {
		const int error = websocket_receive(&line.messages, &message);

		if (error == -EAGAIN && !line.ended && !socket_read(&line))
			return;
		over = error == -EPIPE ||
		    (error == -EAGAIN && line.ended && buffer_length(&line.input) == 0);
		if (error == 0 && message.is_text) {
			take_notice(message.bytes);
		} else if (error == 0 && message.bytes.length > 0) {
			shown_on =
			    message.bytes.data[0] == STREAM_ERRORS ? STDERR_FILENO : STDOUT_FILENO;
			unshown = slice_after(message.bytes, 1);
		}
	}
}

/* The node makes a log harmless only for a terminal that has all of it. */
static void
show(void)
{
	const size_t length = unshown.length < WRITE_SIZE ? unshown.length : WRITE_SIZE;
	const bool guard = logs && !options.terminal && isatty(shown_on);
	char bytes[WRITE_SIZE];

	memcpy(bytes, unshown.data, length);
	for (size_t i = 0; guard && i < length; i++) {
		if (((uint8_t)bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\t') ||
		    (i > 0 && bytes[i - 1] == '\xc2' && (uint8_t)bytes[i] < 0xa0))
			bytes[i] = '?';
	}
	const ssize_t count = write(shown_on, bytes, length);

	line.heard_ms = clock_ms();
	if (count >= 0) {
		unshown = slice_after(unshown, (size_t)count);
	} else if (errno != EAGAIN && errno != EINTR) {
		status = errno == EPIPE ? EXIT_SIGNALLED + SIGPIPE : EXIT_LAUNCH_FAILED;
		if (errno != EPIPE)
			log_info("cannot write the output: %s", strerror(errno));
		over = true;
	}
}

static void
pass_input(void)
{
	char bytes[1 + INPUT_SIZE] = { STREAM_INPUT };
	const ssize_t count = read(STDIN_FILENO, bytes + 1, INPUT_SIZE);

	if (count > 0) {
		websocket_send(&line.messages, false, (struct slice){ bytes, 1 + (size_t)count });
	} else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
		send_text("{\"type\":\"eof\"}");
		reads_input = false;
	}
}

static void
take_signal(int signals)
{
	struct signalfd_siginfo signal;
	char text[64];

	if (read(signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo != SIGWINCH) {
		status = EXIT_SIGNALLED + (int)signal.ssi_signo;
		over = true;
		return;
	}
	measure();
	snprintf(text, sizeof(text), "{\"type\":\"resize\",\"rows\":%u,\"columns\":%u}",
	    options.rows, options.columns);
	send_text(text);
}

static void
turn(int signals)
{
	const bool sending = buffer_length(&line.output) > 0, showing = unshown.length > 0;
	const short events = (short)((showing ? 0 : POLLIN) | (sending ? POLLOUT : 0));
	struct pollfd entries[POLL_COUNT] = {
		[POLL_SOCKET] = { events != 0 ? line.fd : -1, events, 0 },
		[POLL_SIGNALS] = { signals, POLLIN, 0 },
		[POLL_INPUT] = { reads_input && !sending ? STDIN_FILENO : -1, POLLIN, 0 },
		[POLL_SHOWN] = { showing ? shown_on : -1, POLLOUT, 0 },
	};

	poll(entries, POLL_COUNT, PING_MS);
	if (entries[POLL_SHOWN].revents != 0)
		show();
	if (entries[POLL_INPUT].revents != 0)
		pass_input();
	if (entries[POLL_SIGNALS].revents != 0)
		take_signal(signals);
	if (!sending && clock_ms() - pinged_ms >= PING_MS) {
		pinged_ms = clock_ms();
		websocket_ping(&line.messages);
	}
	take_messages();
	socket_write(&line);
	over |= unshown.length == 0 && clock_ms() - line.heard_ms > SILENCE_MS;
}

static int
catch_signals(void)
{
	static const int caught[] = { SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(caught); i++)
		sigaddset(&set, caught[i]);
	const int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	if (fd < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    sigprocmask(SIG_BLOCK, &set, NULL) != 0)
		log_fatal("cannot catch signals: %s", strerror(errno));
	return fd;
}

static void
open_line(const char *namespace, const char *pod, json_t *command)
{
	json_t *ticket = call_mutation(
	    "mutation($pod: String!, $namespace: String, $kind: ConsoleKind, $command: [String!], "
	    "$clientToken: String) { consoleTicket(pod: $pod, namespace: $namespace, kind: $kind, "
	    "command: $command, clientToken: $clientToken) { path } }",
	    json_pack("{ss ss? ss so}", "pod", pod, "namespace", namespace, "kind",
	        logs ? "LOGS" : "SHELL", "command", command));
	const char *term = getenv("TERM");
	struct buffer target = { 0 };

	measure();
	buffer_printf(&target, "%s&tty=%d&follow=%d&timestamps=%d", document_text(ticket, "path"),
	    options.terminal, options.follow, options.timestamps);
	if (options.rows > 0)
		buffer_printf(&target, "&rows=%u&columns=%u", options.rows, options.columns);
	if (term != NULL && console_term_is_valid(slice_of(term)) && strchr(term, '+') == NULL)
		buffer_printf(&target, "&term=%s", term);
	if (options.tail != GRANT_ALL_LINES)
		buffer_printf(&target, "&tail=%jd", (intmax_t)options.tail);
	if (target.failed)
		log_fatal("out of memory");
	socket_open(&line, buffer_slice(&target).data, CONSOLE_SUBPROTOCOL, CONSOLE_MESSAGE_MAX);
	buffer_free(&target);
	json_decref(ticket);
}

static int
converse(void)
{
	const int signals = catch_signals();

	pinged_ms = clock_ms();
	for (take_messages(); !over;)
		turn(signals);
	if (is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
	if (status < 0)
		log_info("the console has closed: %s",
		    line.messages.reason[0] != '\0' ? line.messages.reason
		                                    : "the connection to the director was lost");
	websocket_close(&line.messages, CLOSE_NORMAL, "");
	socket_free(&line);
	return status < 0 ? 1 : status;
}

static bool
read_tail(const char *text)
{
	uint64_t lines = 0;

	if (word_number(slice_of(text), &lines) != 0 || lines > INT64_MAX) {
		log_info("--tail \"%s\": expected a number of lines", text);
		return false;
	}
	options.tail = (int64_t)lines;
	return true;
}

int
command_console(int argc, char **argv)
{
	static const struct option known[] = { { "namespace", required_argument, NULL, 'n' },
		{ "logs", no_argument, NULL, 'l' }, { "follow", no_argument, NULL, 'f' },
		{ "tail", required_argument, NULL, 'L' }, { "timestamps", no_argument, NULL, 'S' },
		{ "tty", no_argument, NULL, 't' }, { "no-tty", no_argument, NULL, 'T' },
		COMMON_OPTIONS };
	const char *namespace = NULL;
	int terminal = 0;

	for (int option; (option = command_option(argc, argv, "n:lftT", known)) != -1;) {
		namespace = option == 'n' ? optarg : namespace;
		terminal = option == 't' || option == 'T' ? option : terminal;
		logs |= strchr("lfLS", option) != NULL;
		options.follow |= option == 'f';
		options.timestamps |= option == 'S';
		if (option == 'L' && !read_tail(optarg))
			return EXIT_USAGE;
	}
	if (optind == argc || (logs && argc - optind > 1))
		return command_misused();
	/* Or the connection would take the place of a stream that is closed. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			log_fatal("cannot open /dev/null: %s", strerror(errno));
	}
	json_t *command = call_built(json_array());

	for (int i = optind + 1; i < argc; i++)
		json_array_append_new(command, call_built(json_string(argv[i])));
	options.terminal = terminal != 0
	    ? terminal == 't'
	    : isatty(STDOUT_FILENO) && isatty(logs ? STDERR_FILENO : STDIN_FILENO);
	open_line(namespace, argv[optind], command);
	return converse();
}
