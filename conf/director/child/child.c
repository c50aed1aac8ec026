#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "conf/director/child/child.h"
#include "conf/director/child/parent.h"
#include "conf/director/store/object.h"
#include "conf/director/store/process.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

#define RETRY_FIRST_MS 20
#define RETRY_LAST_MS 1000
#define CALLS_MAX 96

/* SQLite's files are open before the lock. It still looks them up, and syncs their folder. */
static const struct jail_call store_calls[] = {
	{ SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC | O_PATH, O_RDONLY },
	JAIL_ALLOW(newfstatat),
	JAIL_ALLOW(pwrite64),
	JAIL_ALLOW(ftruncate),
	JAIL_ALLOW(fsync),
	JAIL_ALLOW(fdatasync),
	JAIL_ALLOW(clock_nanosleep),
	JAIL_ALLOW_IF(fcntl, 1, F_SETLK),
	JAIL_ALLOW_IF(fcntl, 1, F_GETLK),
};

struct director director = { .signer = { .fd = -1 }, .listener = -1 };
static struct link parent;
static struct event *store_readable, *store_pending, *store_ping;
static int store_folder = -1;

struct event *
director_timer(event_callback_fn callback, void *argument)
{
	struct event *timer = evtimer_new(director.base, callback, argument);

	if (timer == NULL)
		log_fatal("out of memory");
	return timer;
}

void
director_timer_set(struct event *timer, uint64_t wait_ms)
{
	struct timeval wait = { .tv_sec = (time_t)(wait_ms / 1000) };

	wait.tv_usec = (suseconds_t)(wait_ms % 1000) * 1000;
	/* The loop's own idea of the time dates from before whatever the store just waited for. */
	event_base_update_cache_time(event_get_base(timer));
	if (evtimer_add(timer, &wait) != 0)
		log_fatal("out of memory");
}

static void
tell_parent(enum parent_message type)
{
	struct message message;

	message_start(&message, type);
	if (link_send(&parent, &message) != 0)
		_exit(1);
}

/* Before the loop runs. */
static void
await_parent(enum parent_message type, struct message *message)
{
	if (channel_wait(&parent.channel, message, -1) != 0)
		_exit(1);
	if (message->type != type)
		log_fatal("bad message from the parent");
}

static int
handle_config(struct link *link, struct message *message)
{
	struct report report = { 0 };
	char file[PATH_MAX];
	struct slice text;

	message_get_string(message, file, sizeof(file));
	message_get_bytes(message, &text);
	if (message_end(message) != 0 ||
	    director_config_read(&director.config, file, text, &report) != 0)
		log_fatal("cannot read the parent's config: restart nova-director");
	report_free(&report);
	if (director.reloaded != NULL)
		director.reloaded();
	return 0;
}

static int
handle_peer(struct link *link, struct message *message)
{
	const uint32_t role = message_get_up_to(message, DIRECTOR_ROLE_COUNT - 1);
	int fd;

	if (message_get_fd(message, &fd) != 0 || message_end(message) != 0)
		log_fatal("cannot take a channel from the parent");
	if (role == DIRECTOR_SIGNER)
		channel_init(&director.signer, fd);
	else if (director.peer != NULL)
		director.peer((enum director_role)role, fd);
	else
		close(fd);
	return 0;
}

static int
handle_signal(struct link *link, struct message *message)
{
	char topic[STORE_TOPIC_SIZE];
	struct slice payload;

	message_get_string(message, topic, sizeof(topic));
	message_get_bytes(message, &payload);
	if (message_end(message) != 0 || director.store == NULL)
		return -EBADMSG;
	store_receive(director.store, topic, payload);
	return 0;
}

static void
on_parent_gone(struct link *link)
{
	_exit(1);
}

static void
relay_signal(const char *topic, struct slice payload)
{
	struct message message;

	message_start(&message, PARENT_SIGNAL);
	message_put_string(&message, topic);
	message_put_bytes(&message, payload.data, payload.length);
	if (link_send(&parent, &message) != 0)
		log_fatal("the parent takes no signals");
}

static void
on_store_pending(void)
{
	director_timer_set(store_pending, 0);
}

static void
on_store(evutil_socket_t fd, short events, void *argument)
{
	static bool told;

	store_dispatch(director.store);
	if (!store_is_lost(director.store) || told)
		return;
	told = true;
	if (store_readable != NULL)
		event_del(store_readable);
	tell_parent(PARENT_LOST);
}

/* It keeps the session, and finds a server that has gone without a word. */
static void
on_ping(evutil_socket_t fd, short events, void *argument)
{
	store_now(director.store);
	director_timer_set(store_ping, director.config.timeouts_database / 4);
}

static void
connect_store(void)
{
	for (int32_t wait_ms = RETRY_FIRST_MS;;
	     wait_ms = wait_ms < RETRY_LAST_MS / 2 ? wait_ms * 2 : RETRY_LAST_MS) {
		struct buffer why = { 0 };
		struct message message;
		const int error = store_open(director.config.database,
		    director.config.timeouts_database, &director.store, &why);

		if (error == 0)
			return;
		if (error != -ENOTCONN)
			log_fatal("cannot open the database: %s", why.storage);
		if (wait_ms == RETRY_FIRST_MS)
			log_warn("waiting for the database: %s", why.storage);
		buffer_free(&why);
		if (channel_wait(&parent.channel, &message, wait_ms) != -ETIMEDOUT)
			_exit(1);
	}
}

static void
start_store(void)
{
	static const struct store_hooks hooks = { on_store_pending, relay_signal };
	struct message message;

	connect_store();
	store_pending = director_timer(on_store, NULL);
	if (store_attach(director.store, &hooks) != 0)
		log_fatal("cannot listen to the database");
	if (director.config.postgres) {
		/* libpq closes its own as the connection ends, before the loop can let go. */
		const int fd = fcntl(store_descriptor(director.store), F_DUPFD_CLOEXEC, 0);

		store_readable = event_new(director.base, fd, EV_READ | EV_PERSIST, on_store, NULL);
		if (fd < 0 || store_readable == NULL || event_add(store_readable, NULL) != 0)
			log_fatal("cannot watch the database");
		store_ping = director_timer(on_ping, NULL);
		director_timer_set(store_ping, 0);
	} else if ((store_folder = open(director.config.state_dir, O_PATH | O_CLOEXEC)) < 0) {
		log_fatal("cannot open %s: %s", director.config.state_dir, strerror(errno));
	}
	tell_parent(PARENT_CONNECTED);
	await_parent(PARENT_PEER, &message);
	handle_peer(&parent, &message);
	message_free(&message);
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	event_base_loopbreak(director.base);
}

static void
on_terminate(evutil_socket_t number, short events, void *deadline)
{
	if (evtimer_pending((struct event *)deadline, NULL) != 0)
		return;
	director_timer_set(deadline, director.stop != NULL ? DIRECTOR_STOP_MS : 0);
	if (director.stop != NULL)
		director.stop();
}

static void
make_loop(void)
{
	static const struct link_handler handlers[] = {
		{ PARENT_CONFIG, handle_config },
		{ PARENT_PEER, handle_peer },
		{ PARENT_SIGNAL, handle_signal },
	};
	static const struct link_kind kind = { "the parent", handlers, COUNT(handlers),
		on_parent_gone };
	struct event_config *config = event_config_new();

	if (config != NULL &&
	    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK) == 0)
		director.base = event_base_new_with_config(config);
	if (director.base == NULL ||
	    link_open(&parent, director.base, DIRECTOR_FD_PARENT, &kind) != 0)
		log_fatal("cannot make an event loop");
	event_config_free(config);
}

static void
name_self(enum director_role role, int argc, char **argv)
{
	static const char *const roles[] = { DIRECTOR_ROLE_NAMES };
	static char name[32];
	const char *word = argc == 2 ? argv[1] : "";
	uint8_t id[DIRECTOR_ID_SIZE / 2];

	if (strcmp(word, "--version") == 0) {
		printf("nova-director-%s %s\n", roles[role], NOVA_VERSION);
		exit(0);
	}
	if (strcmp(word, "start") != 0 && strcmp(word, "verbose") != 0) {
		fprintf(stderr, "nova-director-%s is started by nova-director(8), not by hand\n",
		    roles[role]);
		exit(strcmp(word, "--help") == 0 ? 0 : 2);
	}
	snprintf(name, sizeof(name), "nova-director: %s", roles[role]);
	log_init(name, strcmp(word, "verbose") == 0);
	director.role = role;
	if (getrandom(id, sizeof(id), 0) != (ssize_t)sizeof(id) ||
	    gethostname(director.host, sizeof(director.host) - 1) != 0)
		log_fatal("cannot name itself: %s", strerror(errno));
	for (size_t i = 0; i < sizeof(id); i++)
		snprintf(director.id + 2 * i, 3, "%02x", id[i]);
}

void
director_init(enum director_role role, int argc, char **argv)
{
	static const int ignored[] = { SIGPIPE, SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGXFSZ };
	static struct event *terminate;
	struct message message;

	name_self(role, argc, argv);
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	for (size_t i = 0; i < COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	/* gmtime_r(3) would otherwise look for the zone from inside the jail. */
	setenv("TZ", "UTC0", 1);
	tzset();
	make_loop();
	await_parent(PARENT_CONFIG, &message);
	handle_config(&parent, &message);
	message_free(&message);
	if (role == DIRECTOR_SERVER)
		director.listener = DIRECTOR_FD_LISTENER;
	/* First, since the database's socket may be one that only root's powers reach. */
	if (role != DIRECTOR_SIGNER)
		start_store();
	jail_drop_capabilities();
	terminate =
	    evsignal_new(director.base, SIGTERM, on_terminate, director_timer(on_deadline, NULL));
	if (terminate == NULL || event_add(terminate, NULL) != 0)
		log_fatal("cannot watch for SIGTERM");
}

void
director_lock(const struct jail_call *calls, size_t count)
{
	struct jail_call all[CALLS_MAX + COUNT(store_calls)];
	struct jail_profile profile = { all, 0, false };

	if (count > CALLS_MAX)
		log_fatal("cannot enter the jail: too many calls");
	for (size_t i = 0; i < count; i++)
		all[profile.call_count++] = calls[i];
	for (size_t i = 0; director.store != NULL && i < COUNT(store_calls); i++)
		all[profile.call_count++] = store_calls[i];
	/* jansson would read /dev/urandom for its first object. */
	json_object_seed(0);
	watchdog_start(director.base, director.config.timeouts_database);
	jail_lock_beneath(&profile, store_folder, LANDLOCK_ACCESS_FS_READ_DIR);
	if (store_folder >= 0)
		close(store_folder);
}

void
director_open_keys(director_key_opener *opener)
{
	struct buffer keep = { 0 }, root = { 0 };
	struct message request, reply;
	struct slice seal, kept;

	await_parent(PARENT_KEYS, &request);
	request.sensitive = true;
	message_get_bytes(&request, &seal);
	message_get_bytes(&request, &kept);
	if (message_end(&request) != 0 || opener(seal, kept, &keep, &root) != 0 || keep.failed ||
	    root.failed)
		_exit(1);
	message_free(&request);
	message_start(&reply, PARENT_KEYS);
	message_put_bytes(&reply, buffer_slice(&keep).data, buffer_length(&keep));
	message_put_bytes(&reply, buffer_slice(&root).data, buffer_length(&root));
	if (link_send(&parent, &reply) != 0)
		_exit(1);
	buffer_free(&keep);
	buffer_free(&root);
}

void
director_run(void)
{
	tell_parent(PARENT_READY);
	_exit(event_base_dispatch(director.base) < 0 ? 1 : 0);
}
