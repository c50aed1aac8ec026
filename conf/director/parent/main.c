/* nova-director(8). */
#include <fcntl.h>
#include <getopt.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/director/parent/parent.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

#define DEFAULT_CONFIG "/etc/nova/nova-director.yaml"
#define BIND_TRIES 50
#define BIND_PAUSE_MS 20

static const char usage[] =
    "usage: nova-director [-nv] [-f FILE]\n"
    "       nova-director [-f FILE] backup FILE | restore FILE | token\n"
    "\n"
    "  -f FILE       the config (default " DEFAULT_CONFIG ")\n"
    "  -n            check the config, and exit\n"
    "  -v            log more\n"
    "  backup FILE   copy the database to a new file, even while directors run\n"
    "  restore FILE  fill an empty database from such a file\n"
    "  token         print a new token for the operator\n";

static const struct command {
	const char *name;
	int operands;
	int (*run)(const char *operand);
} commands[] = {
	{ "backup", 1, command_backup },
	{ "restore", 1, command_restore },
	{ "token", 0, command_token },
};

/* Its faults go to stderr. */
static bool
read_config(struct buffer *text, struct director_config *config)
{
	struct report report = { 0 };
	const int fd = open(parent.file, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	int error = fd < 0 ? -errno : file_read(fd, DIRECTOR_CONFIG_MAX, text);

	if (fd >= 0)
		close(fd);
	if (error == -EFBIG)
		report_error(&report, (struct place){ .file = parent.file }, "larger than %d bytes",
		    DIRECTOR_CONFIG_MAX);
	else if (error != 0)
		report_error(
		    &report, (struct place){ .file = parent.file }, "%s", strerror(-error));
	else
		error = director_config_read(config, parent.file, buffer_slice(text), &report);
	report_sort(&report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	return error == 0;
}

static void
reload(void)
{
	static struct director_config next;
	struct buffer text = { 0 };
	const bool valid = read_config(&text, &next);
	const char *fixed = valid ? director_config_fixed_change(&director.config, &next) : NULL;

	if (fixed != NULL)
		log_warn("%s changes only at a restart", fixed);
	if (!valid || fixed != NULL) {
		log_warn("the config was not reloaded");
		buffer_free(&text);
		return;
	}
	buffer_free(&parent.text);
	parent.text = text;
	director.config = next;
	children_reload();
	log_info("reloaded");
}

/* sd_notify(3). */
static void
notify(const char *state)
{
	const char *name = getenv("NOTIFY_SOCKET");
	struct sockaddr_un manager = { .sun_family = AF_UNIX };

	if (name == NULL || strlen(name) >= sizeof(manager.sun_path))
		return;
	snprintf(manager.sun_path, sizeof(manager.sun_path), "%s", name);
	if (name[0] == '@')
		manager.sun_path[0] = '\0';

	const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (sendto(fd, state, strlen(state), MSG_DONTWAIT, (const struct sockaddr *)&manager,
	        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name))) < 0)
		log_warn("cannot notify %s: %s", name, strerror(errno));
	if (fd >= 0)
		close(fd);
}

static void
on_ready(void)
{
	char text[ADDRESS_TEXT_SIZE];

	log_info("ready on https://%s, with %s",
	    address_format_port(&director.config.listen, director.config.port, text),
	    director.config.postgres ? "PostgreSQL" : "SQLite");
	notify("READY=1");
}

static void
on_life_due(evutil_socket_t fd, short events, void *argument)
{
	notify(WATCHDOG_ALIVE);
}

/* For a service manager that watches for a hang. */
static void
show_life(void)
{
	static struct event *timer;
	const uint64_t every_ms = watchdog_limit_ms() / 4;
	const struct timeval period = { (time_t)(every_ms / 1000),
		(suseconds_t)(every_ms % 1000 * 1000) };

	if (getenv(WATCHDOG_ENV) == NULL)
		return;
	timer = event_new(parent.base, -1, EV_PERSIST, on_life_due, NULL);
	if (timer == NULL || event_add(timer, &period) != 0)
		log_fatal("out of memory");
}

static void
on_signal(evutil_socket_t number, short events, void *argument)
{
	if (number == SIGCHLD) {
		children_reap();
	} else if (number == SIGHUP) {
		reload();
	} else {
		notify("STOPPING=1");
		children_stop();
	}
}

/* The server of a director that was just killed holds the port until it has gone too. */
static int
bind_patiently(int fd, const struct sockaddr_storage *place, socklen_t length)
{
	for (int tries = 1; bind(fd, (const struct sockaddr *)place, length) != 0; tries++) {
		if (errno != EADDRINUSE || tries == BIND_TRIES)
			return -1;
		if (tries == 1)
			log_debug("waiting for the port");
		poll(NULL, 0, BIND_PAUSE_MS);
	}
	return 0;
}

static void
bind_listener(void)
{
	const int yes = 1, no = 0;
	struct sockaddr_storage place;
	char text[ADDRESS_TEXT_SIZE];
	const socklen_t length =
	    address_to_socket(&director.config.listen, director.config.port, &place);
	const int fd = socket(place.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
	    (place.ss_family == AF_INET6 &&
	        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no)) != 0) ||
	    bind_patiently(fd, &place, length) != 0 || listen(fd, SOMAXCONN) != 0)
		log_fatal("cannot listen on %s: %s",
		    address_format_port(&director.config.listen, director.config.port, text),
		    strerror(errno));
	parent.listener = fd;
}

static int
serve(void)
{
	static const int numbers[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	static struct event *watches[COUNT(numbers)];
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* novad takes these two, so one may come by mistake. */
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	state_claim();
	bind_listener();
	if ((parent.base = event_base_new()) == NULL)
		log_fatal("cannot make an event loop");
	for (size_t i = 0; i < COUNT(numbers); i++) {
		watches[i] = evsignal_new(parent.base, numbers[i], on_signal, NULL);
		if (watches[i] == NULL || event_add(watches[i], NULL) != 0)
			log_fatal("cannot watch for signals");
	}
	/* It holds the seal. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	show_life();
	children_start(on_ready);
	return event_base_dispatch(parent.base) < 0 ? 1 : 0;
}

static _Noreturn void
refuse_usage(void)
{
	fputs(usage, stderr);
	exit(2);
}

static const struct command *
find_command(int count, char **words)
{
	for (size_t i = 0; i < COUNT(commands); i++) {
		if (strcmp(words[0], commands[i].name) == 0 && count == commands[i].operands + 1)
			return &commands[i];
	}
	refuse_usage();
}

/* Links are not followed: relative paths start where the operator sees the file. */
static void
name_config(const char *file)
{
	char folder[PATH_MAX] = "";

	if (file[0] != '/' && getcwd(folder, sizeof(folder)) == NULL)
		log_fatal("cannot find the current folder: %s", strerror(errno));
	if (snprintf(parent.file, PATH_MAX, "%s%s%s", folder, file[0] == '/' ? "" : "/", file) >=
	    PATH_MAX)
		log_fatal("the config's name is too long");
}

int
main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *file = DEFAULT_CONFIG;
	bool check = false;

	for (int option; (option = getopt_long(argc, argv, "f:hnv", options, NULL)) != -1;) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "nova-director " NOVA_VERSION "\n", stdout);
			return 0;
		}
		if (option == '?')
			refuse_usage();
		file = option == 'f' ? optarg : file;
		check |= option == 'n';
		parent.verbose |= option == 'v';
	}
	const struct command *command =
	    optind < argc ? find_command(argc - optind, argv + optind) : NULL;
	if (command != NULL && check)
		refuse_usage();

	/* Else a file could take the place of stderr. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return 1;
	}
	log_init("nova-director", parent.verbose);
	umask(077);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	name_config(file);
	if (!read_config(&parent.text, &director.config))
		return 1;
	if (check) {
		log_info("%s is valid", file);
		return 0;
	}
	return command != NULL ? command->run(argv[optind + 1]) : serve();
}
