#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/child/child.h"

#define NOTICES_MAX 32 /* more than there are */

struct child child;
static enum role own_role;
static struct channel opener = { .fd = -1 };

static void
on_terminate(evutil_socket_t number, short events, void *argument)
{
	event_base_loopbreak(child.base);
}

static void
on_monitor_gone(struct link *link)
{
	event_base_loopbreak(child.base);
}

static void
make_event_base(void)
{
	static struct event *terminate;
	struct event_config *config = event_config_new();

	/* The environment could turn on the changelist, which is unsafe with passed descriptors. */
	if (config == NULL ||
	    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK) != 0)
		log_fatal("out of memory");
	child.base = event_base_new_with_config(config);
	event_config_free(config);
	if (child.base == NULL)
		log_fatal("cannot make an event loop");
	terminate = evsignal_new(child.base, SIGTERM, on_terminate, NULL);
	if (terminate == NULL || event_add(terminate, NULL) != 0)
		log_fatal("cannot watch for SIGTERM");
}

void
child_init(enum role role, int argc, char **argv)
{
	static const char *const roles[] = { ROLE_NAMES };
	static const int ignored[] = { SIGPIPE, SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGXFSZ };
	static char name[32];

	if (argc == 2 && strcmp(argv[1], "--version") == 0) {
		printf("nova-%s %s\n", roles[role], NOVA_VERSION);
		exit(0);
	}
	if (argc < 3) {
		fprintf(stderr, "nova-%s is started by novad(8), not by hand\n", roles[role]);
		exit(argc == 2 && strcmp(argv[1], "--help") == 0 ? 0 : 2);
	}
	own_role = role;
	child.index = (uint32_t)strtoul(argv[2], NULL, 10);
	if (role == ROLE_WORKER)
		snprintf(name, sizeof(name), "novad: worker %u", child.index);
	else
		snprintf(name, sizeof(name), "novad: %s", roles[role]);
	log_init(name, argc > 3);
	jail_drop_root((uid_t)strtoul(argv[1], NULL, 10),
	    role == ROLE_DIALER || role == ROLE_OBSERVER ? CHILD_FD_ROOT : -1);
	/* After the change of uid, which clears it. */
	prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
	for (size_t i = 0; i < COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	/* Even gmtime_r(3) loads the time zone once, which it cannot do from the jail. */
	setenv("TZ", "UTC0", 1);
	tzset();
	channel_init(&child.requests, CHILD_FD_REQUESTS);
	make_event_base();
	watchdog_start(child.base, 0);
}

static int
handle_upgrade(struct link *link, struct message *notice)
{
	child.superseded |= notice->type == NOTICE_SUPERSEDED;
	child.retiring |= notice->type == NOTICE_RETIRE;
	if (notice->type == NOTICE_RETIRE && child.retire != NULL)
		child.retire();
	return message_end(notice);
}

void
child_run(const struct link_handler *notices, size_t count)
{
	static struct link_kind kind = { .name = "the monitor", .closed = on_monitor_gone };
	static struct link_handler handlers[NOTICES_MAX] = {
		{ NOTICE_SUPERSEDED, handle_upgrade },
		{ NOTICE_RETIRE, handle_upgrade },
	};
	struct message request;

	kind.handlers = handlers;
	for (kind.handler_count = 2; count > 0 && kind.handler_count < NOTICES_MAX; count--)
		handlers[kind.handler_count++] = *notices++;
	if (link_open(&child.notices, child.base, CHILD_FD_NOTICES, &kind) != 0)
		log_fatal("out of memory");
	message_start(&request, REQUEST_STARTED);
	child_call(&request, NULL);
	event_base_dispatch(child.base);
}

static int
take_reply(struct message *reply, int *fd)
{
	uint32_t result;
	int error = 0;

	watchdog_feed();
	message_get_u32(reply, &result);
	if (fd != NULL) {
		*fd = -1;
		if (result == 0)
			error = message_get_fd(reply, fd);
	}
	if (reply->type != REQUEST_REPLY || message_end(reply) != 0)
		log_fatal("bad reply from the monitor");
	message_free(reply);
	return result != 0 ? -(int)result : error;
}

int
child_call(struct message *request, int *fd)
{
	if (channel_call(&child.requests, request, -1) != 0)
		_exit(1);
	return take_reply(request, fd);
}

int
child_call_opener(struct message *request, int *fd)
{
	int end = opener.fd;
	int error = end < 0 ? child_helper(HELPER_OPEN, &end) : 0;

	*fd = -1;
	if (opener.fd < 0)
		channel_init(&opener, end);
	if (error == 0 && channel_call(&opener, request, -1) == 0)
		return take_reply(request, fd);
	message_free(request);
	child_close_opener();
	return error != 0 ? error : -EIO;
}

void
child_close_opener(void)
{
	channel_close(&opener);
}

int
child_open(enum slot slot, const char *const *names, int *fd)
{
	struct message request;

	message_start(&request, REQUEST_OPEN);
	message_put_number(&request, slot);
	for (; names != NULL && *names != NULL; names++)
		message_put_string(&request, *names);
	if ((slot < SLOT_ENDPOINTS || slot == SLOT_PROFILES || slot == SLOT_DIRECTOR_CA) &&
	    own_role != ROLE_READER)
		return child_call_opener(&request, fd);
	return child_call(&request, fd);
}

int
child_read(enum slot slot, const char *const *names, size_t limit, struct buffer *contents)
{
	int fd;
	int error = child_open(slot, names, &fd);

	if (error != 0)
		return error;
	error = file_read(fd, limit, contents);
	close(fd);
	return error;
}

int
child_store(enum slot slot, struct slice contents)
{
	struct message request;
	int fd;

	message_start(&request, REQUEST_CREATE);
	message_put_number(&request, slot);
	int error = child_call(&request, &fd);
	if (error != 0)
		return error;
	error = file_write(fd, contents);
	if (error == 0 && fsync(fd) != 0)
		error = -errno;
	close(fd);
	if (error != 0)
		return error;
	message_start(&request, REQUEST_COMMIT);
	message_put_number(&request, slot);
	return child_call(&request, NULL);
}

int
child_helper(enum helper_kind kind, int *fd)
{
	struct message request;

	message_start(&request, REQUEST_HELPER);
	message_put_number(&request, kind);
	return child_call(&request, fd);
}

int
child_pod_listener(uint32_t id, int *fd)
{
	struct message request;

	message_start(&request, REQUEST_SHIM_LISTENER);
	message_put_number(&request, id);
	return child_call(&request, fd);
}

void
child_restart_if_refused(const struct link *link, uint32_t worker)
{
	struct message request;

	if (!link->refused)
		return;
	message_start(&request, REQUEST_RESTART);
	message_put_number(&request, worker);
	child_call(&request, NULL);
}

int
child_get_peer(struct message *notice, enum role *role, uint32_t *index, int *fd)
{
	uint32_t number;

	message_get_u32(notice, &number);
	message_get_u32(notice, index);
	if (message_get_fd(notice, fd) != 0)
		return -EMFILE;
	if (message_end(notice) != 0 || number >= ROLE_COUNT || *index > WORKERS_MAX) {
		close(*fd);
		return -EBADMSG;
	}
	*role = (enum role)number;
	return 0;
}

void
child_shed_memory(void)
{
	buffer_empty_pools();
	malloc_trim(0);
}

struct event *
child_timer(event_callback_fn callback, void *argument)
{
	struct event *timer = evtimer_new(child.base, callback, argument);

	if (timer == NULL)
		log_fatal("out of memory");
	return timer;
}

void
child_timer_set(struct event *timer, uint64_t wait_ms)
{
	const struct timeval wait = { (time_t)(wait_ms / 1000),
		(suseconds_t)(wait_ms % 1000 * 1000) };

	if (evtimer_add(timer, &wait) != 0)
		log_fatal("out of memory");
}

struct event *
child_watch(int fd, short events, event_callback_fn callback, void *argument)
{
	struct event *event =
	    event_new(child.base, fd, (short)(events | EV_PERSIST), callback, argument);

	if (event == NULL || event_add(event, NULL) != 0)
		log_fatal("out of memory");
	return event;
}
