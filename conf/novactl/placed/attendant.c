/* An attendant believes nothing on its socket until a grant has answered its challenge. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "conf/console/frame.h"
#include "conf/http/syntax.h"
#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/placed/placed.h"
#include "conf/session/trust.h"
#include "privsep/clock.h"
#include "privsep/launch.h"

#define LINE_FD 3
#define GRANT_MS 30000
#define TICK_MS 100
#define TERMINAL_CHECK_MS 5
#define SEND_SECONDS 10

enum {
	POLL_LINE,
	POLL_INPUT,
	POLL_OUTPUT,
	POLL_ERRORS,
	POLL_COUNT
};

static pid_t attendants[ATTENDANTS_MAX];

static struct console_flow flow;
static struct console_grant grant;
static struct console_command command;
static struct buffer typed; /* yet to be given to the command */
static bool typing_ended, terminal_taken;

static void
send_frame(struct console_flow *unused, struct slice frame)
{
	if (send(LINE_FD, frame.data, frame.length, MSG_NOSIGNAL) < 0)
		_exit(1);
}

/* The command dies with this process. */
static _Noreturn void
end(const char *why)
{
	console_flow_send(&flow, CONSOLE_END, slice_of(why));
	_exit(0);
}

/* Returns false if none has come. The frame lasts until the next call. */
static bool
receive(struct console_frame *frame)
{
	static char bytes[CONSOLE_FRAME_MAX + 1];
	const ssize_t count = recv(LINE_FD, bytes, sizeof(bytes), MSG_DONTWAIT);

	if (count < 0 && errno == EAGAIN)
		return false;
	if (count <= 0)
		_exit(0);
	if (console_flow_take(&flow, (struct slice){ bytes, (size_t)count }, frame) != 0)
		end("some of the console's input was lost on the way");
	if (frame->type == CONSOLE_END)
		_exit(0);
	return true;
}

/* No credit is given meanwhile, which bounds it. */
static void
gather_grant(struct buffer *text)
{
	const uint64_t deadline = clock_ms() + GRANT_MS;
	struct console_frame frame = { 0 };

	while (frame.type != CONSOLE_START) {
		if (clock_ms() > deadline)
			end("the director's grant did not come");
		if (!receive(&frame))
			poll(&(struct pollfd){ LINE_FD, POLLIN, 0 }, 1, TICK_MS);
		else if (frame.type == CONSOLE_GRANT)
			buffer_append_slice(text, frame.payload);
	}
}

static void
obtain_grant(const struct warrant *warrant)
{
	struct buffer text = { 0 }, body = { 0 };
	struct director_trust trust = { 0 };
	char challenge[GRANT_CHALLENGE_SIZE];
	unsigned long long random[2];
	struct slice statement;

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		end("the node has no random bytes");
	snprintf(challenge, sizeof(challenge), "%016llx%016llx", random[0], random[1]);
	console_flow_send(&flow, CONSOLE_CHALLENGE, slice_of(challenge));
	gather_grant(&text);
	struct slice rest = buffer_slice(&text);

	syntax_cut(&rest, '\n', &statement);
	if (director_trust_read(buffer_slice(&warrant->authority), rest, &trust) != NULL ||
	    director_trust_verify(&trust, STATEMENT_CONSOLE, statement, &body) != NULL ||
	    console_grant_read(buffer_slice(&body), &grant) != 0 ||
	    strcmp(grant.challenge, challenge) != 0 || strcmp(grant.uid, warrant->spec.uid) != 0)
		end("the node refuses the console's grant");
	director_trust_free(&trust);
	buffer_free(&text);
	buffer_free(&body);
}

static void
take_frame(const struct console_frame *frame)
{
	const uint8_t *size = (const uint8_t *)frame->payload.data;

	if (frame->type == CONSOLE_INPUT && command.input >= 0 && !typing_ended)
		buffer_append_slice(&typed, frame->payload);
	if (frame->type == CONSOLE_INPUT_END && !grant.options.terminal)
		typing_ended = true;
	else if (frame->type == CONSOLE_INPUT_END && command.input >= 0)
		buffer_append(&typed, &(char){ CEOF }, 1);
	if (frame->type == CONSOLE_RESIZE && frame->payload.length == 4 && grant.options.terminal)
		ioctl(command.output, TIOCSWINSZ,
		    &(struct winsize){ .ws_row = (uint16_t)(size[0] << 8 | size[1]),
		        .ws_col = (uint16_t)(size[2] << 8 | size[3]) });
}

/* Until "novactl exec" has made our terminal raw, it would echo keys and act on them itself. */
static bool
may_type(void)
{
	struct termios modes;

	terminal_taken = terminal_taken || !grant.options.terminal ||
	    (tcgetattr(command.input, &modes) == 0 && (modes.c_lflag & ICANON) == 0);
	return terminal_taken;
}

static void
close_input(void)
{
	close(command.input);
	command.input = -1;
	buffer_free(&typed);
}

static void
give_input(void)
{
	const struct slice bytes = buffer_slice(&typed);

	if (bytes.length > 0 && may_type()) {
		const ssize_t count = write(command.input, bytes.data, bytes.length);

		if (count > 0)
			buffer_consume(&typed, (size_t)count);
		else if (errno != EAGAIN)
			close_input();
	}
	if (buffer_length(&typed) > 0)
		return;
	if (typing_ended && command.input >= 0)
		close_input();
	console_flow_use_up(&flow);
}

static void
pass_output(int *fd, enum console_type type)
{
	char bytes[CONSOLE_PAYLOAD_MAX];

	if (console_flow_room(&flow) == 0)
		return;
	const ssize_t count = read(*fd, bytes, sizeof(bytes));

	if (count > 0) {
		console_flow_send(&flow, type, (struct slice){ bytes, (size_t)count });
	} else if (count == 0 || errno != EAGAIN) {
		close(*fd);
		*fd = -1;
	}
}

static void
turn(void)
{
	const bool has_room = console_flow_room(&flow) > 0, has_keys = buffer_length(&typed) > 0;
	struct pollfd entries[POLL_COUNT] = {
		[POLL_LINE] = { LINE_FD, POLLIN, 0 },
		[POLL_INPUT] = { has_keys && terminal_taken ? command.input : -1, POLLOUT, 0 },
		[POLL_OUTPUT] = { has_room ? command.output : -1, POLLIN, 0 },
		[POLL_ERRORS] = { has_room ? command.errors : -1, POLLIN, 0 },
	};
	struct console_frame frame;

	poll(entries, POLL_COUNT, has_keys && !terminal_taken ? TERMINAL_CHECK_MS : TICK_MS);
	for (int i = 0; i < CONSOLE_WINDOW && receive(&frame); i++)
		take_frame(&frame);
	if (entries[POLL_INPUT].revents & POLLHUP)
		close_input();
	give_input();
	if (entries[POLL_OUTPUT].revents != 0)
		pass_output(&command.output, CONSOLE_OUTPUT);
	if (entries[POLL_ERRORS].revents != 0)
		pass_output(&command.errors, CONSOLE_ERRORS);
	if (!console_flow_tick(&flow))
		end("the director fell silent");
}

static _Noreturn void
attend(const struct warrant *warrant, pid_t warden)
{
	int status;

	flow.send = send_frame;
	obtain_grant(warrant);
	/* Without its warden, the pod's name may be another's by now. */
	if (getppid() != warden)
		end("the pod is not on its node");
	flow.silence_ms = grant.silence_ms;
	const char *fault = console_command_start(warrant->spec.pod, &grant, &command);

	if (fault != NULL)
		end(fault);
	attendant_lock();
	if (grant.logs)
		close_input();
	console_flow_send(&flow, CONSOLE_READY, SLICE(""));
	while (command.output >= 0 || command.errors >= 0 || console_flow_room(&flow) == 0)
		turn();
	if (waitpid(command.pid, &status, 0) != command.pid)
		end("the console's command was lost");
	const char code =
	    (char)(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status));

	console_flow_send(&flow, CONSOLE_EXIT, (struct slice){ &code, 1 });
	_exit(0);
}

/* It keeps none of the warden's descriptors, and least of all its lock. */
static _Noreturn void
become_attendant(int fd, pid_t warden)
{
	const struct timeval patience = { SEND_SECONDS, 0 };
	sigset_t none;

	sigemptyset(&none);
	if (dup2(fd, LINE_FD) < 0 || fcntl(LINE_FD, F_SETFL, 0) != 0 ||
	    setsockopt(LINE_FD, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
	    signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, NULL) != 0)
		_exit(1);
	closefrom(LINE_FD + 1);
	attend(placed_warrant(), warden);
}

static void
refuse(int fd, const char *why)
{
	char room[CONSOLE_FRAME_MAX];
	const struct slice frame = console_frame_end(why, room);

	send(fd, frame.data, frame.length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void
attendant_start(int fd)
{
	const pid_t warden = getpid();
	size_t place = 0;

	attendants_reap();
	while (place < ATTENDANTS_MAX && attendants[place] > 0)
		place++;
	if (placed_warrant() == NULL)
		refuse(fd, "the node has refused the pod");
	else if (place == ATTENDANTS_MAX)
		refuse(fd, "the pod has too many consoles open");
	else if ((attendants[place] = fork()) == 0)
		become_attendant(fd, warden);
	close(fd);
}

void
attendants_reap(void)
{
	for (size_t i = 0; i < ATTENDANTS_MAX; i++) {
		if (attendants[i] > 0 && waitpid(attendants[i], NULL, WNOHANG) != 0)
			attendants[i] = 0;
	}
}

bool
attendant_has_pid(pid_t pid)
{
	for (size_t i = 0; i < ATTENDANTS_MAX; i++) {
		if (attendants[i] == pid)
			return true;
	}
	return false;
}
