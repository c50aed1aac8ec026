/* What an operator asks of the database directly, with or without a running director. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/director/parent/parent.h"
#include "conf/director/store/process.h"
#include "privsep/file.h"
#include "privsep/log.h"

/* Opening it would make an empty one. */
static void
require_database(void)
{
	if (!director.config.postgres && access(director.config.database, F_OK) != 0)
		log_fatal(
		    "cannot open the database: %s: %s", director.config.database, strerror(errno));
}

/* Neither a URL nor one of SQLite's special names. */
static void
name_file(const char *file, const char *suffix, char path[PATH_MAX])
{
	if (snprintf(path, PATH_MAX, "%s%s%s", file[0] == '/' ? "" : "./", file, suffix) >=
	    PATH_MAX)
		log_fatal("the file's name is too long");
}

static const char *
explain(int error)
{
	switch (error) {
	case -EEXIST:
		return "the database is not empty; restore into a new one";
	case -ENODATA:
		return "it holds no director's data";
	case -EPROTO:
		return "it is of a later release than " NOVA_VERSION;
	default:
		return strerror(-error);
	}
}

int
command_backup(const char *file)
{
	char draft[PATH_MAX];

	if (access(file, F_OK) == 0)
		log_fatal("%s exists; a backup replaces no file", file);
	require_database();
	name_file(file, ".XXXXXX", draft);

	struct store *from = state_open(director.config.database);
	const int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		log_fatal("cannot write %s: %s", file, strerror(errno));
	close(fd);

	struct store *to = state_open(draft);
	int error = store_copy(from, to);
	store_close(from);
	if (error == 0)
		error = store_make_whole(to);
	store_close(to);
	if (error == 0 && rename(draft, file) != 0)
		error = -errno;
	if (error != 0) {
		unlink(draft);
		log_fatal("cannot back up the database: %s", explain(error));
	}
	state_sync_folder_of(file);
	log_info("wrote %s; its keys need the seal that they have now, which is not in it", file);
	return 0;
}

int
command_restore(const char *file)
{
	char path[PATH_MAX];
	struct buffer why = { 0 };
	struct store *from;

	name_file(file, "", path);
	if (store_open_backup(path, &from, &why) != 0)
		log_fatal("cannot read the backup: %s", why.storage);
	state_claim();

	struct store *to = state_open(director.config.database);
	const int error = store_copy(from, to);
	store_close(from);
	store_close(to);
	if (error != 0)
		log_fatal("cannot restore %s: %s", file, explain(error));
	log_info("restored %s", file);
	return 0;
}

int
command_token(const char *none)
{
	struct buffer line = { 0 };

	require_database();

	struct store *store = state_open(director.config.database);
	if (store_is_empty(store) == 1)
		log_fatal("the database is empty: start the director first");
	state_migrate(store);

	int error = store_begin(store);
	if (error == 0)
		error = store_end(store, state_make_token(store, &line));
	store_close(store);
	if (error == 0)
		error = file_write(STDOUT_FILENO, buffer_slice(&line));
	if (error != 0)
		log_fatal("cannot make a token: %s", strerror(-error));
	buffer_free(&line);
	return 0;
}
