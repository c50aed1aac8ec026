/*
 * A warden keeps one placed pod running until the engine says to stop. It needs the engine only to
 * start a run. It waits on nothing but poll(2), so that a fenced pod is killed on time.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/novactl/novactl.h"
#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/placed/warden.h"
#include "conf/novactl/pod/record.h"
#include "privsep/log.h"

#define NEVER UINT64_MAX
#define ATTEND_MS 200        /* between tries to reach the engine */
#define REFUSAL_MS 30000     /* after which a refused directive is checked afresh */
#define BACKOFF_FIRST_MS 500 /* doubled by each run that is shorter than the most */
#define BACKOFF_MOST_MS 60000
#define WATCHDOG_MS 250 /* after the lease, for the warden to kill the pod itself */

enum {
	POLL_SIGNALS,
	POLL_TIMER,
	POLL_ENGINE,
	POLL_ERRORS,
	POLL_COUNT
};

static struct warrant warrant;
static struct tenure tenure = { .errors = -1 };
static struct placed_state state;
static timer_t watchdog;
static struct channel engine = { .fd = -1 };
static char words[PLACE_WORDS_SIZE]; /* for the engine's log, until it has them */
static bool permitted, stopping, fenced_off, has_run;
/* By place_clock_ms(). */
static uint64_t lease_end, attend_due, start_due, started, backoff, leave_due = NEVER;

const struct warrant *
placed_warrant(void)
{
	return warrant.spec.document != NULL ? &warrant : NULL;
}

static void
tell_engine(void)
{
	const bool valid = placed_warrant() != NULL;
	struct message message;

	if (engine.fd < 0)
		return;
	message_start(&message, WARDEN_STATE);
	message_put_string(&message, valid ? warrant.spec.tenant : "");
	message_put_string(&message, valid ? warrant.spec.workload : "");
	message_put_number(&message, warrant.spec.fenced);
	message_put_number(&message, warrant.spec.patience);
	message_put_number(&message, tenure.lasts);
	message_put_string(&message, words);
	placed_state_put(&message, &state);
	if (channel_send(&engine, &message) != 0 || engine.queued > 0)
		channel_close(&engine);
	else
		words[0] = '\0';
}

/* The request carries a channel of its own, so its answer need not be waited for. */
static void
attend(void)
{
	struct channel control;
	struct message request;
	int ends[2];

	attend_due = place_clock_ms() + ATTEND_MS;
	permitted = false;
	if (novactl_connect_at_once(&control) != 0)
		return;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
		message_start(&request, CONTROL_PLACED_ATTEND);
		message_put_string(&request, state.pod);
		message_put_fd(&request, ends[1]);
		channel_send(&control, &request);
		close(ends[1]);
		channel_init(&engine, ends[0]);
	}
	channel_close(&control);
	tell_engine();
}

static void
stop(void)
{
	if (!stopping)
		tenure_stop(&tenure);
	stopping = true;
}

static void
hear_engine(void)
{
	struct message message;
	uint64_t until;
	int error, fd;

	while ((error = channel_receive(&engine, &message)) == 0) {
		if (message.type == WARDEN_STOP)
			stop();
		if (message.type == WARDEN_CONSOLE && message_get_fd(&message, &fd) == 0)
			attendant_start(fd);
		if (message.type == WARDEN_PERMIT) {
			message_get_bool(&message, &permitted);
			message_get_u64(&message, &until);
			lease_end = until > lease_end ? until : lease_end;
		}
		message_free(&message);
	}
	if (error != -EAGAIN)
		channel_close(&engine);
}

static bool
lacks_lease(void)
{
	return warrant.spec.fenced && place_clock_ms() >= lease_end;
}

static struct itimerspec
once_at(uint64_t due)
{
	/* Zero disarms a timer. */
	if (due == NEVER)
		return (struct itimerspec){ 0 };
	return (struct itimerspec){ .it_value = {
		                        (time_t)(due / 1000), (long)(due % 1000) * 1000000 + 1 } };
}

/* Should this process be stopped or stuck, the kernel kills it, and the holder dies with it. */
static void
set_watchdog(bool runs)
{
	const bool armed = runs && warrant.spec.fenced && lease_end < NEVER - WATCHDOG_MS;
	const struct itimerspec setting = once_at(armed ? lease_end + WATCHDOG_MS : NEVER);

	timer_settime(watchdog, TIMER_ABSTIME, &setting, NULL);
}

/* Removes any cgroup that a killed holder has left; at the end, the pod's log too. */
static void
tidy(bool for_good)
{
	const int all = record_lock_all(false);

	if (all < 0)
		return;
	record_prune(all);
	if (for_good)
		record_remove(all, state.pod);
	close(all);
}

static void
back_off(void)
{
	const uint64_t now = place_clock_ms();

	backoff = backoff == 0 || now - started > BACKOFF_MOST_MS ? BACKOFF_FIRST_MS : backoff * 2;
	backoff = backoff < BACKOFF_MOST_MS ? backoff : BACKOFF_MOST_MS;
	start_due = now + backoff;
	state.phase = PLACED_FAILED;
	/* The engine gives the word again once the old endpoint has gone. */
	permitted = false;
}

static void
conclude_run(void)
{
	set_watchdog(false);
	tidy(false);
	if (stopping)
		return;
	tenure_explain(&tenure, &warrant, &state);
	if (fenced_off)
		state.reason = PLACED_LEASE_EXPIRED;
	else if (state.reason == PLACED_POD_REFUSED && engine.fd < 0)
		state.reason = PLACED_SUPERVISOR_UNAVAILABLE;
	snprintf(words, sizeof(words), "%s", tenure.words);
	back_off();
	tell_engine();
}

static void
begin_run(void)
{
	set_watchdog(true);
	const int error = tenure_begin(&tenure, &warrant);

	started = place_clock_ms();
	fenced_off = false;
	state.restarts += has_run;
	state.phase = PLACED_CREATING;
	has_run = true;
	if (error != 0) {
		state.reason = PLACED_SANDBOX_FAILED;
		snprintf(words, sizeof(words), "cannot start its holder: %s", strerror(-error));
		back_off();
	}
	tell_engine();
}

static bool
wishes_to_run(void)
{
	return placed_warrant() != NULL && !tenure.lasts && !stopping && permitted &&
	    engine.fd >= 0 && !lacks_lease();
}

static uint64_t
sooner(uint64_t due, bool applies, uint64_t other)
{
	return applies && other < due ? other : due;
}

/* Unlike a timeout of poll(2), this counts the time for which the machine was suspended. */
static void
set_timer(int timer)
{
	uint64_t due = sooner(leave_due, engine.fd < 0, attend_due);

	due = sooner(due, wishes_to_run(), start_due);
	due = sooner(due, warrant.spec.fenced && tenure.lasts && !fenced_off, lease_end);
	const struct itimerspec setting = once_at(due);

	timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void
turn(int signals, int timer)
{
	struct pollfd entries[POLL_COUNT] = {
		[POLL_SIGNALS] = { signals, POLLIN, 0 },
		[POLL_TIMER] = { timer, POLLIN, 0 },
		[POLL_ENGINE] = { engine.fd, POLLIN, 0 },
		[POLL_ERRORS] = { tenure.errors, POLLIN, 0 },
	};
	struct signalfd_siginfo signal;

	set_timer(timer);
	set_watchdog(tenure.lasts && !fenced_off);
	poll(entries, POLL_COUNT, -1);
	/* First, since a lease that comes late does not cover the gap before it. */
	if (tenure.lasts && lacks_lease()) {
		fenced_off = true;
		tenure_kill(&tenure);
	}
	if (read(signals, &signal, sizeof(signal)) > 0 && signal.ssi_signo != SIGCHLD)
		stop();
	if (engine.fd >= 0)
		hear_engine();
	if (tenure_follow(&tenure))
		conclude_run();
	attendants_reap();
	const uint64_t now = place_clock_ms();

	stopping |= now >= leave_due;
	if (engine.fd < 0 && now >= attend_due)
		attend();
	if (wishes_to_run() && now >= start_due)
		begin_run();
}

static int
catch_signals(void)
{
	sigset_t caught;

	sigemptyset(&caught);
	sigaddset(&caught, SIGCHLD);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGINT);
	if (sigprocmask(SIG_BLOCK, &caught, NULL) != 0)
		return -1;
	return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

int
command_placed(int argc, char **argv)
{
	if (argc != 2 || strlen(argv[1]) >= NAME_SIZE ||
	    !bounds_load(PLACE_FD_BOUNDS, &warrant.bounds)) {
		log_info("\"placed\" is started by novad(8), not by hand; see nova-placement(7)");
		return EXIT_USAGE;
	}
	const int signals = catch_signals();
	const int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
	struct sigevent fatal = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };

	if (signals < 0 || timer < 0 || timer_create(CLOCK_BOOTTIME, &fatal, &watchdog) != 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
	    fcntl(PLACE_FD_LOCK, F_SETFD, FD_CLOEXEC) != 0 || ftruncate(PLACE_FD_LOCK, 0) != 0 ||
	    dprintf(PLACE_FD_LOCK, "%d\n", getpid()) < 0)
		return 1;
	close(PLACE_FD_BOUNDS);
	novactl_socket = run_format("%s/" CONTROL_SOCKET, warrant.bounds.run_dir);
	snprintf(state.pod, sizeof(state.pod), "%s", argv[1]);
	const char *fault = warrant_obtain(state.pod, &warrant);

	if (fault != NULL) {
		state.phase = PLACED_FAILED;
		state.reason = PLACED_SPEC_REFUSED;
		snprintf(words, sizeof(words), "%s", fault);
		leave_due = place_clock_ms() + REFUSAL_MS;
	}
	while (!stopping || tenure.lasts)
		turn(signals, timer);
	tidy(true);
	char *lock = run_format("%s/" PLACE_FOLDER "/%s", warrant.bounds.run_dir, state.pod);

	unlink(lock);
	free(lock);
	return 0;
}
