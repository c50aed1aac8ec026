/* The ways in which the doctor looks at the host. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "conf/novactl/doctor/doctor.h"
#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"

#define TEXT_MAX ((size_t)16 << 20)
#define READ_STEP 65536
#define RUN_MS 60000
#define RETRY_MS 2

static const char *
keep(struct buffer *contents)
{
	struct slice text = buffer_slice(contents);

	if (text.length > 0 && text.data[text.length - 1] == '\n')
		text.length--;
	const char *kept = doctor_text("%.*s", (int)text.length, text.data);

	buffer_free(contents);
	return kept;
}

const char *
host_read(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct buffer contents = { 0 };

	if (fd < 0)
		return NULL;
	const int error = file_read(fd, TEXT_MAX, &contents);
	const char *text = keep(&contents);

	close(fd);
	errno = -error;
	return error == 0 ? text : NULL;
}

const char *
host_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash == NULL || slash == path ? "/"
	                                      : doctor_text("%.*s", (int)(slash - path), path);
}

const char *
host_installed(const char *name)
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		log_fatal("cannot find this program: /proc/self/exe: %s", strerror(errno));
	return doctor_text("%s/%s", host_parent(host_parent(self)), name);
}

const char *
host_helper(const char *name)
{
	return host_installed(doctor_text("libexec/nova/%s", name));
}

int64_t
host_sysctl(const char *name)
{
	char path[HOST_SIZE];

	snprintf(path, sizeof(path), "/proc/sys/%s", name);
	for (char *dot = path; (dot = strchr(dot, '.')) != NULL;)
		*dot = '/';
	const char *text = host_read(path);

	return text != NULL ? strtoll(text, NULL, 10) : -1;
}

const char *
host_field(const char *text, const char *key)
{
	for (const char *at = text; (at = strstr(at, key)) != NULL; at++) {
		const char *value = at + strlen(key);

		if (at == text || at[-1] == '\n')
			return doctor_text("%.*s", (int)strcspn(value, "\n"), value);
	}
	return NULL;
}

bool
host_lists(const char *words, const char *word)
{
	while (*words != '\0') {
		const size_t length = strcspn(words, " ,");

		if (length == strlen(word) && strncmp(words, word, length) == 0)
			return true;
		words += length + (words[length] != '\0');
	}
	return false;
}

bool
host_version_reaches(const char *text, unsigned long major, unsigned long minor)
{
	char *end;
	const unsigned long first = strtoul(text + strcspn(text, "0123456789"), &end, 10);

	return first > major ||
	    (first == major && *end == '.' && strtoul(end + 1, NULL, 10) >= minor);
}

const char *
host_find(const char *const *folders, const char *program)
{
	for (; *folders != NULL; folders++) {
		const char *path = doctor_text("%s/%s", *folders, program);

		if (access(path, X_OK) == 0)
			return path;
	}
	return NULL;
}

/* Returns its wait status, or -1 if it had to be killed. */
static int
await_exit(pid_t process)
{
	const uint64_t deadline = clock_ms() + RUN_MS;
	int status = -1;

	while (waitpid(process, &status, WNOHANG) == 0) {
		if (clock_ms() > deadline) {
			kill(process, SIGKILL);
			return -1;
		}
		poll(NULL, 0, RETRY_MS);
	}
	return status;
}

bool
host_run(const char *const *arguments, const char **output)
{
	const int fd = memfd_create("nova-doctor", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	struct buffer contents = { 0 };
	pid_t process = -1;

	signal(SIGCHLD, SIG_DFL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fd, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	const int error = fd < 0 ? errno
	                         : posix_spawn(&process, arguments[0], &actions, NULL,
	                               (char *const *)arguments, environ);
	const int status = error == 0 ? await_exit(process) : -1;

	posix_spawn_file_actions_destroy(&actions);
	if (error != 0)
		buffer_printf(&contents, "cannot run %s: %s", arguments[0], strerror(error));
	else if (status == -1)
		buffer_printf(&contents, "%s did not end in %d s", arguments[0], RUN_MS / 1000);
	else
		file_read(fd, TEXT_MAX, &contents);
	if (status != 0 && buffer_length(&contents) == 0)
		buffer_printf(&contents, "%s failed, and did not say why", arguments[0]);
	if (fd >= 0)
		close(fd);
	*output = keep(&contents);
	return status == 0;
}

int
host_knock(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int file = open(path, O_PATH | O_CLOEXEC);

	if (file < 0)
		return -errno;
	const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", file);
	const int error =
	    fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ? 0 : -errno;

	if (fd >= 0)
		close(fd);
	close(file);
	return error == -EAGAIN ? 0 : error;
}

static const char *
release(void)
{
	static struct utsname system;

	uname(&system);
	return system.release;
}

/* zlib reads a plain file as it is. */
static const char *
read_options(const char *path)
{
	gzFile file = gzopen(path, "re");
	struct buffer contents = { 0 };
	char *room;

	if (file == NULL)
		return NULL;
	while (buffer_length(&contents) < TEXT_MAX &&
	    (room = buffer_reserve(&contents, READ_STEP)) != NULL) {
		const int count = gzread(file, room, READ_STEP);

		if (count <= 0)
			break;
		buffer_commit(&contents, (size_t)count);
	}
	gzclose(file);
	const char *text = keep(&contents);

	return text[0] != '\0' ? text : NULL;
}

const char *
host_kernel_option(const char *option)
{
	static const char *options;

	if (options == NULL)
		options = read_options("/proc/config.gz");
	if (options == NULL)
		options = read_options(doctor_text("/boot/config-%s", release()));
	if (options == NULL)
		return NULL;
	const char *value = host_field(options, doctor_text("CONFIG_%s=", option));

	return value != NULL ? value : "";
}

enum presence
host_kernel_has(const char *option, const char *module)
{
	static const char *installed;
	const char *value = host_kernel_option(option);

	if (value != NULL && strcmp(value, "m") != 0)
		return value[0] != '\0' ? HOST_YES : HOST_NO;
	if (module == NULL)
		return HOST_UNKNOWN;
	if (access(doctor_text("/sys/module/%s", module), F_OK) == 0)
		return HOST_YES;
	if (installed == NULL)
		installed = host_read(doctor_text("/lib/modules/%s/modules.dep", release()));
	if (installed != NULL && strstr(installed, doctor_text("/%s.ko", module)) != NULL)
		return HOST_YES;
	/* A container sees no modules, though its host may load them. */
	return installed != NULL && value != NULL ? HOST_NO : HOST_UNKNOWN;
}
