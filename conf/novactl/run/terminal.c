/* The user's terminal, while a pod has it. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "conf/novactl/run/run.h"

#define LINE_SIZE 4096
#define LINES_AHEAD 16

static int outer = -1, inner = -1;
static struct channel *remote; /* the way to a terminal whose master is elsewhere, or NULL */
static bool wants_raw, is_raw;
static struct termios saved;

/* A terminal that is not this session's has no foreground to respect. */
static bool
in_foreground(void)
{
	const pid_t group = tcgetpgrp(outer);

	return group <= 0 || group == getpgrp();
}

/* The modes may be NULL. */
static void
configure(const struct termios *modes)
{
	struct winsize size = { 0 };
	struct message message;
	const bool sized = ioctl(outer, TIOCGWINSZ, &size) == 0;

	if (remote != NULL) {
		message_start(&message, LAUNCH_TERMINAL);
		message_put_number(&message, size.ws_row);
		message_put_number(&message, size.ws_col);
		message_put_bytes(&message, modes != NULL ? (const void *)modes : "",
		    modes != NULL ? sizeof(*modes) : 0);
		channel_send(remote, &message);
		return;
	}
	if (sized)
		ioctl(inner, TIOCSWINSZ, &size);
	if (modes != NULL)
		tcsetattr(inner, TCSANOW, modes);
}

/* A remote terminal is taken to have those of any new one. */
static int
get_inner_modes(struct termios *modes)
{
	if (remote == NULL)
		return tcgetattr(inner, modes);
	const int fresh = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (fresh < 0)
		return -1;
	const int result = tcgetattr(fresh, modes);
	close(fresh);
	return result;
}

uint8_t
terminal_end_key(void)
{
	struct termios modes;

	return get_inner_modes(&modes) == 0 ? modes.c_cc[VEOF] : CEOF;
}

void
terminal_attach(int fd, int master, struct channel *channel, bool interactive)
{
	struct termios modes = { 0 };

	outer = fd;
	inner = master;
	remote = isatty(master) ? NULL : channel;
	wants_raw = interactive;
	/* Behind another job, the modes are that job's, and the defaults are a better guess. */
	if ((interactive && in_foreground() ? tcgetattr(outer, &modes) : get_inner_modes(&modes)) !=
	    0) {
		configure(NULL);
		return;
	}
	/* The caller's terminal is left as it is, and so does these itself. */
	if (!interactive) {
		modes.c_lflag &= ~(tcflag_t)ECHO;
		modes.c_oflag &= ~(tcflag_t)OPOST;
	}
	configure(&modes);
}

/* An end of file that was typed ahead would turn into a NUL when the terminal becomes raw. */
static void
pass_typed_ahead(void)
{
	struct pollfd entry = { outer, POLLIN, 0 };
	char line[LINE_SIZE];

	for (int i = 0; i < LINES_AHEAD && poll(&entry, 1, 0) > 0 && entry.revents == POLLIN; i++) {
		ssize_t count = read(outer, line, sizeof(line));

		if (count == 0)
			line[count++] = (char)saved.c_cc[VEOF];
		if (count < 0 || write(inner, line, (size_t)count) != count)
			return;
	}
}

bool
terminal_claim(void)
{
	if (!in_foreground()) {
		is_raw = false;
		return false;
	}
	if (wants_raw && !is_raw && tcgetattr(outer, &saved) == 0) {
		struct termios raw = saved;

		if (saved.c_lflag & ICANON)
			pass_typed_ahead();
		cfmakeraw(&raw);
		is_raw = tcsetattr(outer, TCSANOW, &raw) == 0;
		terminal_resize();
	}
	return true;
}

void
terminal_restore(void)
{
	if (is_raw && in_foreground())
		tcsetattr(outer, TCSANOW, &saved);
	is_raw = false;
}

void
terminal_resize(void)
{
	if (inner >= 0)
		configure(NULL);
}

void
terminal_detach(void)
{
	close(inner);
	inner = -1;
}
