/*
 * nova-place starts a warden for each pod that a director has placed here, and lists the images
 * that such pods may name. It passes a directive on unread: the warden checks the signature.
 */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "monitor/helper/helper.h"
#include "privsep/file.h"
#include "privsep/place.h"

/* What it takes to unpack an image and build a sandbox, since a warden can regain no other. */
#define CAPABILITIES \
	(HELPER_KEEP(CAP_CHOWN) | HELPER_KEEP(CAP_DAC_OVERRIDE) | \
	    HELPER_KEEP(CAP_DAC_READ_SEARCH) | HELPER_KEEP(CAP_FOWNER) | HELPER_KEEP(CAP_KILL) | \
	    HELPER_KEEP(CAP_SETGID) | HELPER_KEEP(CAP_SETUID) | HELPER_KEEP(CAP_SETPCAP) | \
	    HELPER_KEEP(CAP_SETFCAP) | HELPER_KEEP(CAP_NET_BIND_SERVICE) | \
	    HELPER_KEEP(CAP_NET_ADMIN) | HELPER_KEEP(CAP_SYS_CHROOT) | \
	    HELPER_KEEP(CAP_SYS_PTRACE) | HELPER_KEEP(CAP_SYS_ADMIN) | HELPER_KEEP(CAP_MKNOD) | \
	    HELPER_KEEP(CAP_NET_RAW))
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define PATH_SIZE (PATH_MAX + 2 * NAME_MAX)

static char helpers[PATH_MAX];
static size_t listed; /* images, in the offer under way */

static bool
is_name(const char *name, const char *letters)
{
	const size_t length = strlen(name);

	return length > 0 && length < NAME_SIZE && strspn(name, letters) == length &&
	    strchr("-._", name[0]) == NULL;
}

/* Returns the locked file, or -EBUSY. Its last owner removes it before letting go. */
static int
lock_pod(const char *name, char path[PATH_SIZE])
{
	struct stat status;

	snprintf(path, PATH_SIZE, "%s/" PLACE_FOLDER, helper.bounds.run_dir);
	if (mkdir(path, 0700) != 0 && errno != EEXIST)
		return -errno;
	snprintf(path, PATH_SIZE, "%s/" PLACE_FOLDER "/%s", helper.bounds.run_dir, name);
	const int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 && status.st_nlink > 0)
		return fd;
	close(fd);
	return -EBUSY;
}

/* It keeps nothing of novad's, not even the log, since it outlives novad. */
static _Noreturn void
become_warden(char *name, int directive, int lock)
{
	const struct slice bounds = { (const char *)&helper.bounds, sizeof(helper.bounds) };
	const int null = open("/dev/null", O_RDWR);
	int fds[] = { null, null, null, [PLACE_FD_DIRECTIVE] = directive,
		[PLACE_FD_BOUNDS] = file_seal("bounds", bounds), [PLACE_FD_LOCK] = lock };
	char path[PATH_SIZE], program[] = "novactl", command[] = "placed";
	bool ready = setsid() >= 0 && signal(SIGCHLD, SIG_DFL) != SIG_ERR;

	for (size_t i = 0; i < COUNT(fds); i++)
		fds[i] = fcntl(fds[i], F_DUPFD, (int)COUNT(fds));
	for (size_t i = 0; i < COUNT(fds); i++)
		ready &= dup2(fds[i], (int)i) >= 0;
	snprintf(path, sizeof(path), "%s/../../sbin/novactl", helpers);
	if (ready && close_range(COUNT(fds), ~0U, 0) == 0)
		execve(path, (char *[]){ program, command, name, NULL }, (char *[]){ NULL });
	_exit(1);
}

static int
handle_pod(struct message *request, struct buffer *more)
{
	char name[NAME_SIZE], path[PATH_SIZE];
	int directive = -1;

	message_get_string(request, name, sizeof(name));
	if (request->type == PLACE_START)
		message_get_fd(request, &directive);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!is_name(name, NAME_LETTERS))
		return OUT_OF_BOUNDS;
	const int lock = lock_pod(name, path);
	const pid_t warden = lock >= 0 && directive >= 0 ? fork() : -1;
	const int error = lock < 0 ? lock : warden < 0 && directive >= 0 ? -errno : 0;

	if (warden == 0)
		become_warden(name, directive, lock);
	if (lock >= 0 && warden < 0)
		unlink(path);
	if (lock >= 0)
		close(lock);
	if (directive >= 0)
		close(directive);
	return error;
}

/* Calls "each" for the well-formed names in a folder, in their order. */
static void
list(const char *folder, const char *prefix, struct buffer *lines,
    void (*each)(const char *prefix, char *name, struct buffer *lines))
{
	struct dirent **entries = NULL;
	const int count = scandir(folder, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (is_name(entries[i]->d_name, NAME_LETTERS "._"))
			each(prefix, entries[i]->d_name, lines);
		free(entries[i]);
	}
	free(entries);
}

static void
add_image(const char *prefix, char *name, struct buffer *lines)
{
	char *suffix = strrchr(name, '.');

	if (suffix != NULL && strcmp(suffix, PLACE_ARCHIVE_SUFFIX) == 0)
		*suffix = '\0';
	if (strcmp(name, PLACE_ORGANIZATIONS) != 0 && strcmp(name, PLACE_IMAGE_HOST) != 0 &&
	    buffer_length(lines) < PLACE_IMAGES_SIZE && listed++ < PLACE_IMAGES_MAX)
		buffer_printf(lines, "%s%s\n", prefix, name);
}

static void
add_organization(const char *unused, char *name, struct buffer *lines)
{
	char folder[PATH_SIZE], prefix[NAME_MAX + 2];

	snprintf(folder, sizeof(folder), "%s/" PLACE_ORGANIZATIONS "/%s", helper.bounds.images_dir,
	    name);
	snprintf(prefix, sizeof(prefix), "%s/", name);
	list(folder, prefix, lines, add_image);
}

static bool
can_boot(void)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "%s/guest/initrd", helpers);
	return access(path, R_OK) == 0 &&
	    (access("/usr/bin/" PLACE_QEMU, X_OK) == 0 ||
	        access("/usr/local/bin/" PLACE_QEMU, X_OK) == 0);
}

static int
handle_offer(struct message *request, struct buffer *more)
{
	char folder[PATH_SIZE];

	if (message_end(request) != 0)
		return -EBADMSG;
	listed = 0;
	if (helper.bounds.host_image)
		buffer_printf(more, PLACE_IMAGE_HOST "\n");
	if (helper.bounds.images_dir[0] != '\0') {
		list(helper.bounds.images_dir, "", more, add_image);
		snprintf(
		    folder, sizeof(folder), "%s/" PLACE_ORGANIZATIONS, helper.bounds.images_dir);
		list(folder, "", more, add_organization);
	}
	return helper.bounds.placed_namespace || can_boot() ? 0 : -ENOPKG;
}

int
main(int argc, char **argv)
{
	static const struct helper_handler handlers[] = {
		{ PLACE_START, FROM_ENGINE, handle_pod },
		{ PLACE_CHECK, FROM_ENGINE, handle_pod },
		{ PLACE_OFFER, FROM_ENGINE, handle_offer },
	};
	char self[PATH_MAX];

	helper_init("place", CAPABILITIES, argc, argv);
	/* On a node with no director, the engine gets nothing of this. */
	if (helper.bounds.director_ca[0] == '\0' || realpath("/proc/self/exe", self) == NULL)
		return 1;
	snprintf(helpers, sizeof(helpers), "%s", dirname(self));
	signal(SIGCHLD, SIG_IGN);
	return helper_serve(handlers, COUNT(handlers));
}
