/* Our end of a command's launch channel, for "novactl run" and "novactl exec" alike. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "conf/novactl/run/run.h"
#include "privsep/log.h"

#define CAUSE_SIZE 640
#define MESSAGES_PER_TURN 16

/* These concern this process itself. Every other is the command's. */
static const int own_signals[] = { SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS,
	SIGTRAP, SIGTTIN, SIGTTOU, SIGXCPU, SIGXFSZ };

void
attend_send_streams(struct channel *channel, const int streams[3])
{
	struct message message;

	for (uint32_t i = 0; i < 3; i++) {
		if (streams[i] < 0)
			continue;
		message_start(&message, LAUNCH_STREAM);
		message_put_number(&message, i);
		launcher_send(channel, &message, streams[i]);
	}
}

int
attend_catch_signals(void)
{
	struct sigaction hangup;
	sigset_t signals;

	sigfillset(&signals);
	for (size_t i = 0; i < COUNT(own_signals); i++)
		sigdelset(&signals, own_signals[i]);
	/* nohup(1) */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
		sigdelset(&signals, SIGHUP);
	const int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR ||
	    sigprocmask(SIG_BLOCK, &signals, NULL) != 0)
		run_fail("cannot catch signals: %s", strerror(errno));
	return fd;
}

void
attend_forward(struct attended *attended, uint32_t number, bool to_group)
{
	struct message message;

	message_start(&message, LAUNCH_SIGNAL);
	message_put_number(&message, number);
	message_put_number(&message, to_group);
	channel_send(&attended->channel, &message);
}

/* The command stops and continues with this process. */
static void
suspend(struct attended *attended)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	attend_forward(attended, SIGSTOP, true);
	terminal_restore();
	raise(SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	attend_forward(attended, SIGCONT, true);
}

void
attend_signal(struct attended *attended, const struct signalfd_siginfo *signal)
{
	const uint32_t number = signal->ssi_signo;
	const bool ends = number == SIGTERM || number == SIGINT || number == SIGHUP;

	attended->hurried |= ends;
	if (number == SIGTSTP) {
		suspend(attended);
	} else if (number == SIGWINCH && stdio_has_terminal()) {
		terminal_resize();
	} else if (attended->channel.fd < 0) {
		/* Only output is left, and its reader may never come. */
		attended->abandoned |= ends;
	} else {
		/* Others had the terminal during the stop, so it is to be claimed afresh. */
		if (number == SIGCONT)
			terminal_restore();
		/* What a terminal sends is meant for the whole job. */
		attend_forward(attended, number, signal->ssi_code == SI_KERNEL);
	}
}

struct pollfd
attend_prepare(const struct attended *attended)
{
	const struct channel *channel = &attended->channel;

	return (struct pollfd){ channel->fd, channel->queued > 0 ? POLLIN | POLLOUT : POLLIN, 0 };
}

void
attend_take(struct attended *attended, struct message *message)
{
	char cause[CAUSE_SIZE];
	uint16_t status;

	attended->started |= message->type == LAUNCH_STARTED;
	if (message->type == LAUNCH_EXITED && message_get_u16(message, &status) == 0) {
		attended->status = status <= UINT8_MAX ? status : EXIT_LAUNCH_FAILED;
		if (message->fields > 0 && message_get_string(message, cause, sizeof(cause)) == 0)
			log_info("the pod cannot run the command: %s", cause);
	}
	message_free(message);
}

void
attend_follow(struct attended *attended)
{
	struct message message;

	channel_flush(&attended->channel);
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		const int error = channel_receive(&attended->channel, &message);

		if (error != 0 && error != -EAGAIN)
			channel_close(&attended->channel);
		if (error != 0)
			return;
		attend_take(attended, &message);
	}
}
