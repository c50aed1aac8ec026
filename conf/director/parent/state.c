/* The parent's files, and its short visits to the database. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/director/model/upkeep.h"
#include "conf/director/parent/parent.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define SMALL_FILE_MAX 16384 /* a seal or a certificate */

struct parent parent = { .listener = -1 };

static void
make_folders(const char *folder)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", folder);
	for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
		*slash = '\0';
		if (mkdir(path, 0755) == 0)
			chmod(path, 0755);
		else if (errno != EEXIST)
			log_fatal("cannot make %s: %s; state_dir is in it", path, strerror(errno));
	}
	if (mkdir(folder, 0700) == 0)
		state_sync_folder_of(folder);
	else if (errno != EEXIST)
		log_fatal("cannot make state_dir %s: %s", folder, strerror(errno));
}

void
state_claim(void)
{
	const char *folder = director.config.state_dir;

	make_folders(folder);
	if (director.config.postgres)
		return;

	/* It stays open, for the lock. */
	const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return;
	if (errno == EWOULDBLOCK)
		log_fatal("another nova-director is using %s; several need PostgreSQL", folder);
	log_fatal("cannot use state_dir %s: %s", folder, strerror(errno));
}

const char *
state_path(const char *name, char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s/%s", director.config.state_dir, name) >= PATH_MAX)
		log_fatal("the path of state_dir is too long");
	return path;
}

void
state_sync_folder_of(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fsync(fd) != 0)
		log_fatal("cannot sync the folder of %s: %s", path, strerror(errno));
	close(fd);
}

static int
replace(const char *name, struct slice contents, mode_t mode)
{
	char path[PATH_MAX], draft[PATH_MAX];

	state_path(name, path);
	state_path(".draft-XXXXXX", draft);

	const int fd = mkostemp(draft, O_CLOEXEC);
	int error = fd < 0 ? -errno : file_write(fd, contents);
	if (error == 0 && (fchmod(fd, mode) != 0 || fsync(fd) != 0 || rename(draft, path) != 0))
		error = -errno;
	if (fd >= 0)
		close(fd);
	if (error != 0)
		unlink(draft);
	else
		state_sync_folder_of(path);
	return error;
}

void
state_write(const char *name, struct slice contents, mode_t mode)
{
	char path[PATH_MAX];
	const int error = replace(name, contents, mode);

	if (error != 0)
		log_fatal("cannot write %s: %s", state_path(name, path), strerror(-error));
}

static int
read_small(const char *name, struct buffer *text)
{
	char path[PATH_MAX];
	const int fd = open(state_path(name, path), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0)
		return -errno;
	const int error = file_read(fd, SMALL_FILE_MAX, text);

	close(fd);
	return error;
}

static void
forget(struct buffer *text)
{
	if (text->storage != NULL)
		explicit_bzero(text->storage, buffer_length(text));
	buffer_free(text);
}

bool
state_holds(const char *name, struct slice contents)
{
	struct buffer text = { 0 };
	const bool same =
	    read_small(name, &text) == 0 && slice_equal(buffer_slice(&text), contents);

	forget(&text);
	return same;
}

void
state_keep_spare(const char *name)
{
	char spare[NAME_MAX], path[PATH_MAX];
	struct buffer text = { 0 };
	struct stat status;
	/* What a link leads to is kept elsewhere on purpose, as a seal is from the database. */
	const bool linked = lstat(state_path(name, path), &status) == 0 && S_ISLNK(status.st_mode);
	int error = linked ? -ENOENT : read_small(name, &text);

	snprintf(spare, sizeof(spare), "%s.spare", name);
	state_path(spare, path);
	if (error == -ENOENT)
		unlink(path);
	else if (error == 0 && !state_holds(spare, buffer_slice(&text)))
		error = replace(spare, buffer_slice(&text), 0600);
	if (error != 0 && error != -ENOENT)
		log_warn("cannot write %s: %s", path, strerror(-error));
	forget(&text);
}

void
state_mend(const char *name, mode_t mode)
{
	char spare[NAME_MAX], path[PATH_MAX];
	struct buffer text = { 0 }, whole = { 0 };

	snprintf(spare, sizeof(spare), "%s.spare", name);
	if (read_small(name, &text) == 0 && read_small(spare, &whole) == 0 &&
	    buffer_length(&text) < buffer_length(&whole) &&
	    memcmp(buffer_slice(&text).data, buffer_slice(&whole).data, buffer_length(&text)) ==
	        0) {
		state_write(name, buffer_slice(&whole), mode);
		log_warn("%s was cut short: it is restored from its spare", state_path(name, path));
	}
	forget(&text);
	forget(&whole);
}

struct store *
state_open(const char *target)
{
	struct buffer why = { 0 };
	struct store *store;

	if (store_open(target, director.config.timeouts_database, &store, &why) != 0)
		log_fatal("cannot open the database: %s", why.storage);
	return store;
}

void
state_migrate(struct store *store)
{
	const int error = store_migrate(store);

	if (error == -EPROTO)
		log_fatal("the database is of a later release than " NOVA_VERSION
		          ": run that release, or restore a backup from before it");
	if (error != 0)
		log_fatal("cannot migrate the database; it is as it was");
}

int
state_make_token(struct store *store, struct buffer *line)
{
	char secret[TOKEN_SECRET_SIZE];
	int error = model_operator_token(store, secret);

	if (error == 0)
		error = buffer_printf(line, "%s\n", secret);
	explicit_bzero(secret, sizeof(secret));
	return error;
}
