/* Starting, replacing and stopping the signer, the server and the controller. */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conf/director/child/parent.h"
#include "conf/director/parent/parent.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define PAUSE_FIRST_MS 20
#define PAUSE_LAST_MS 5000
#define STEADY_MS 10000 /* a child that lived so long is replaced at once */
#define KILL_MARGIN_MS 2000

enum stage {
	STAGE_STARTING,
	STAGE_CONNECTED,
	STAGE_READY,
	STAGE_LOST,    /* it has no database, and stays until its successor has */
	STAGE_LEAVING, /* it has been told to go */
};

struct process {
	LIST_ENTRY(process) entry;
	enum director_role role;
	enum stage stage;
	pid_t pid;
	uint64_t started;
	bool missed_reload;
	struct link link;
	struct event *deadline;
};

static struct post {
	struct process *holder; /* NULL until the pause is over */
	uint64_t pause_ms;
	struct event *timer;
} posts[DIRECTOR_ROLE_COUNT];

static const char *const role_names[] = { DIRECTOR_ROLE_NAMES };
static LIST_HEAD(, process) processes;
static char helpers[PATH_MAX];
static void (*on_ready)(void); /* NULL once it has been called */
static bool stopping;

static void
set_timer(struct event *timer, uint64_t wait_ms)
{
	const struct timeval wait = { (time_t)(wait_ms / 1000),
		(suseconds_t)(wait_ms % 1000) * 1000 };

	if (timer == NULL || evtimer_add(timer, &wait) != 0)
		log_fatal("out of memory");
}

/* Another comes after a pause, which grows while they keep failing. */
static void
vacate(const struct process *process)
{
	struct post *post = &posts[process->role];

	if (post->holder != process)
		return;
	post->holder = NULL;
	if (clock_ms() - process->started >= STEADY_MS || post->pause_ms == 0)
		post->pause_ms = PAUSE_FIRST_MS;
	else
		post->pause_ms =
		    post->pause_ms < PAUSE_LAST_MS / 2 ? post->pause_ms * 2 : PAUSE_LAST_MS;
	set_timer(post->timer, post->pause_ms);
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	kill(((struct process *)argument)->pid, SIGKILL);
}

static void
dismiss(struct process *process)
{
	if (process->stage == STAGE_LEAVING)
		return;
	/* One that is still waiting for the database or the parent has nothing to finish. */
	kill(process->pid, process->stage == STAGE_STARTING ? SIGKILL : SIGTERM);
	process->stage = STAGE_LEAVING;
	set_timer(process->deadline, DIRECTOR_STOP_MS + KILL_MARGIN_MS);
}

/* A child that misses a message cannot be left running. */
static void
send_to(struct process *process, struct message *message)
{
	if (link_send(&process->link, message) != 0)
		kill(process->pid, SIGKILL);
}

static void
send_config(struct process *process)
{
	struct message message;

	message_start(&message, PARENT_CONFIG);
	message_put_string(&message, parent.file);
	message_put_bytes(&message, buffer_slice(&parent.text).data, buffer_length(&parent.text));
	send_to(process, &message);
}

static void
send_peer(struct process *process, enum director_role other, int fd)
{
	struct message message;

	message_start(&message, PARENT_PEER);
	message_put_number(&message, other);
	message_put_fd(&message, fd);
	send_to(process, &message);
	close(fd);
}

static int
handle_connected(struct link *link, struct message *message)
{
	struct process *process = CONTAINER_OF(link, struct process, link), *other;
	struct process *signer = posts[DIRECTOR_SIGNER].holder;
	int pair[2];

	if (process->stage == STAGE_LEAVING)
		return 0;
	if (process->stage != STAGE_STARTING || process->role == DIRECTOR_SIGNER || signer == NULL)
		return -EBADMSG;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
		return -errno;
	process->stage = STAGE_CONNECTED;
	send_peer(signer, process->role, pair[0]);
	send_peer(process, DIRECTOR_SIGNER, pair[1]);
	if (process->missed_reload)
		send_config(process);
	LIST_FOREACH (other, &processes, entry) {
		if (other != process && other->role == process->role)
			dismiss(other);
	}
	return message_end(message);
}

static int
handle_ready(struct link *link, struct message *message)
{
	struct process *process = CONTAINER_OF(link, struct process, link);
	bool all = true;

	if (process->stage != STAGE_CONNECTED)
		return process->stage == STAGE_LEAVING ? 0 : -EBADMSG;
	process->stage = STAGE_READY;
	if (on_ready == NULL)
		log_info("the new %s is ready", role_names[process->role]);
	for (size_t i = 0; i < COUNT(posts); i++)
		all &= posts[i].holder != NULL && posts[i].holder->stage == STAGE_READY;
	if (all && on_ready != NULL) {
		on_ready();
		on_ready = NULL;
	}
	return message_end(message);
}

static int
handle_lost(struct link *link, struct message *message)
{
	struct process *process = CONTAINER_OF(link, struct process, link);

	if (process->role == DIRECTOR_SIGNER)
		return -EBADMSG;
	if (process->stage == STAGE_READY) {
		process->stage = STAGE_LOST;
		vacate(process);
	}
	return message_end(message);
}

static int
handle_signal(struct link *link, struct message *message)
{
	char topic[STORE_TOPIC_SIZE];
	struct process *process = CONTAINER_OF(link, struct process, link);
	struct slice payload;

	message_get_string(message, topic, sizeof(topic));
	message_get_bytes(message, &payload);
	if (message_end(message) != 0 || payload.length > STORE_SIGNAL_MAX ||
	    process->role == DIRECTOR_SIGNER)
		return -EBADMSG;
	LIST_FOREACH (process, &processes, entry) {
		struct message copy;

		if (process->role == DIRECTOR_SIGNER ||
		    (process->stage != STAGE_CONNECTED && process->stage != STAGE_READY))
			continue;
		message_start(&copy, PARENT_SIGNAL);
		message_put_string(&copy, topic);
		message_put_bytes(&copy, payload.data, payload.length);
		send_to(process, &copy);
	}
	return 0;
}

/* Most often it is exiting, and its own status should be the one that is logged. */
static void
on_closed(struct link *link)
{
	set_timer(
	    CONTAINER_OF(link, struct process, link)->deadline, link->refused ? 0 : KILL_MARGIN_MS);
}

static _Noreturn void
become(enum director_role role, int channel)
{
	char path[PATH_MAX + 32], verbose[] = "verbose", start[] = "start";
	const int last = role == DIRECTOR_SERVER ? DIRECTOR_FD_LISTENER : DIRECTOR_FD_PARENT;
	const int null = open("/dev/null", O_RDWR);
	/* Out of the way of the places that they are to take. */
	const int ends[] = { fcntl(channel, F_DUPFD, last + 1),
		fcntl(parent.listener, F_DUPFD, last + 1) };

	snprintf(path, sizeof(path), "%s/nova-director-%s", helpers, role_names[role]);

	char *const arguments[] = { strrchr(path, '/') + 1, parent.verbose ? verbose : start,
		NULL };
	if (setsid() >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
	    dup2(ends[0], DIRECTOR_FD_PARENT) >= 0 &&
	    (role != DIRECTOR_SERVER || dup2(ends[1], DIRECTOR_FD_LISTENER) >= 0) &&
	    close_range((unsigned)last + 1, ~0U, 0) == 0)
		execv(path, arguments);
	log_fatal("cannot run %s: %s", path, strerror(errno));
}

static struct process *
spawn(enum director_role role)
{
	static const struct link_handler handlers[] = {
		{ PARENT_CONNECTED, handle_connected },
		{ PARENT_READY, handle_ready },
		{ PARENT_LOST, handle_lost },
		{ PARENT_SIGNAL, handle_signal },
	};
	static const struct link_kind kind = { "a child", handlers, COUNT(handlers), on_closed };
	struct process *process = calloc(1, sizeof(*process));
	int pair[2];

	if (process == NULL || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0 ||
	    (process->pid = fork()) < 0)
		log_fatal("cannot start the %s: %s", role_names[role], strerror(errno));
	if (process->pid == 0)
		become(role, pair[1]);
	close(pair[1]);
	process->role = role;
	process->started = clock_ms();
	process->deadline = evtimer_new(parent.base, on_deadline, process);
	if (link_open(&process->link, parent.base, pair[0], &kind) != 0)
		log_fatal("out of memory");
	LIST_INSERT_HEAD(&processes, process, entry);
	send_config(process);
	return posts[role].holder = process;
}

/* The other two need the signer, so they wait for it. */
static void
fill_posts(evutil_socket_t fd, short events, void *argument)
{
	for (enum director_role role = 0; role < DIRECTOR_ROLE_COUNT && !stopping; role++) {
		if (posts[role].holder == NULL && evtimer_pending(posts[role].timer, NULL) == 0) {
			struct process *process = spawn(role);

			if (role != DIRECTOR_SIGNER)
				continue;
			process->stage = STAGE_CONNECTED;
			if (on_ready != NULL) {
				keys_establish(&process->link.channel);
			} else if (keys_hand_over(&process->link.channel) != 0) {
				kill(process->pid, SIGKILL);
				return;
			}
		}
		if (posts[DIRECTOR_SIGNER].holder == NULL)
			return;
	}
}

void
children_start(void (*ready)(void))
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		log_fatal("cannot find the helpers through /proc/self/exe: %s", strerror(errno));
	snprintf(helpers, sizeof(helpers), "%s/../libexec/nova", dirname(self));
	for (size_t i = 0; i < COUNT(posts); i++) {
		if ((posts[i].timer = evtimer_new(parent.base, fill_posts, NULL)) == NULL)
			log_fatal("out of memory");
	}
	on_ready = ready;
	fill_posts(-1, 0, NULL);
}

static void
bury(struct process *process, int status)
{
	const char *name = role_names[process->role];
	const bool asked = process->stage == STAGE_LEAVING;
	struct process *other;

	if (WIFSIGNALED(status) &&
	    !(asked && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM)))
		log_warn("the %s was killed by signal %d%s", name, WTERMSIG(status),
		    WTERMSIG(status) == SIGSYS ? ", for a system call that its jail forbids" : "");
	else if (WIFEXITED(status) && !asked)
		log_warn("the %s exited with status %d", name, WEXITSTATUS(status));
	if (on_ready != NULL && !asked)
		log_fatal("cannot start without the %s", name);
	vacate(process);
	LIST_REMOVE(process, entry);
	LIST_FOREACH (other, &processes, entry) {
		if (process->role != DIRECTOR_SIGNER)
			break;
		posts[other->role].holder = NULL;
		dismiss(other);
	}
	link_close(&process->link);
	event_free(process->deadline);
	free(process);
}

void
children_reap(void)
{
	struct process *process;
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		LIST_FOREACH (process, &processes, entry) {
			if (process->pid == pid)
				break;
		}
		if (process != NULL)
			bury(process, status);
	}
	if (stopping)
		children_stop();
}

void
children_reload(void)
{
	struct process *process;

	LIST_FOREACH (process, &processes, entry) {
		if (process->stage == STAGE_STARTING)
			process->missed_reload = true;
		else if (process->stage != STAGE_LEAVING)
			send_config(process);
	}
}

void
children_stop(void)
{
	struct process *process = LIST_FIRST(&processes);

	stopping = true;
	if (process == NULL)
		event_base_loopbreak(parent.base);

	/* The signer goes last: the others may need it to finish. */
	const bool alone = process != NULL && LIST_NEXT(process, entry) == NULL;
	LIST_FOREACH (process, &processes, entry) {
		if (alone || process->role != DIRECTOR_SIGNER)
			dismiss(process);
	}
}
