#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/novactl/files.h"
#include "conf/policy/read.h"
#include "conf/yaml/mark.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

int
files_read(const char *path, size_t limit, struct buffer *contents)
{
	const bool piped = strcmp(path, "-") == 0;
	const int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	const int error = fd < 0 ? -errno : file_read(fd, limit, contents);

	if (fd >= 0 && !piped)
		close(fd);
	if (error == -EFBIG)
		log_info("cannot read %s: it is larger than %zu KiB", path, limit >> 10);
	else if (error != 0)
		log_info("cannot read %s: %s", path, strerror(-error));
	return error;
}

static int
explain_write(const char *path, int error)
{
	if (error != 0)
		log_info("cannot write %s: %s", path, strerror(-error));
	return error;
}

int
files_replace(const char *path, mode_t mode, struct slice contents)
{
	char temporary[PATH_MAX];

	if (snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) >= PATH_MAX)
		return explain_write(path, -ENAMETOOLONG);
	const int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return explain_write(path, -errno);
	int error = file_write(fd, contents);

	if (error == 0 && (fchmod(fd, mode) != 0 || fsync(fd) != 0 || rename(temporary, path) != 0))
		error = -errno;
	if (error != 0)
		unlink(temporary);
	close(fd);
	return explain_write(path, error);
}

static int
write_through(const char *path, struct slice contents)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return -errno;
	const int error = file_write(fd, contents);

	close(fd);
	return error;
}

int
files_write(const char *path, struct slice contents)
{
	const mode_t mask = umask(0);
	char real[PATH_MAX];
	struct stat status;

	umask(mask);
	if (strcmp(path, "-") == 0)
		return explain_write("the output", file_write(STDOUT_FILENO, contents));
	if (stat(path, &status) != 0)
		return files_replace(path, 0666 & ~mask, contents);
	if (!S_ISREG(status.st_mode) || realpath(path, real) == NULL)
		return explain_write(path, write_through(path, contents));
	return files_replace(real, status.st_mode & 0777, contents);
}

bool
files_are_same(const char *one, const char *other)
{
	struct stat first, second;

	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	    first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool
files_is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int
is_wanted(const struct dirent *entry)
{
	return policy_file_wanted(entry->d_name);
}

int
files_list_yaml(struct arena *arena, const char *folder, const char ***paths)
{
	struct dirent **entries;
	const int count = scandir(folder, &entries, is_wanted, alphasort);

	if (count < 0)
		return -errno;
	const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";

	*paths = arena_array(arena, (size_t)count, sizeof(**paths));
	for (int i = 0; i < count; i++) {
		struct buffer path = { 0 };

		buffer_printf(&path, "%s%s%s", folder, slash, entries[i]->d_name);
		(*paths)[i] = arena_text(arena, buffer_slice(&path));
		buffer_free(&path);
		free(entries[i]);
	}
	free(entries);
	return count;
}

/* The text may be a private key even where a public one was wanted. */
static int
finish_key(const char *path, struct buffer *pem, int error, const char *fault)
{
	if (pem->storage != NULL)
		explicit_bzero(pem->storage, pem->end);
	buffer_free(pem);
	if (fault != NULL)
		log_info("%s: %s", path, fault);
	return fault != NULL ? -EINVAL : error;
}

int
files_read_private_key(const char *path, struct sign_key *key)
{
	struct buffer pem = { 0 };
	const int error = files_read(path, SIGN_KEY_FILE_MAX, &pem);

	return finish_key(
	    path, &pem, error, error == 0 ? sign_read_private(buffer_slice(&pem), key) : NULL);
}

int
files_read_public_keys(const char *path, struct sign_keys *keys)
{
	struct buffer pem = { 0 };
	const int error = files_read(path, SIGN_KEY_FILE_MAX, &pem);

	return finish_key(
	    path, &pem, error, error == 0 ? sign_read_public(buffer_slice(&pem), keys) : NULL);
}

static struct slice
skip_blanks(struct slice line)
{
	line = mark_skip(line);
	while (line.length > 0 && line.data[0] != '\0' && strchr(" \t\r", line.data[0]) != NULL)
		line = slice_after(line, 1);
	return line;
}

bool
files_next_line(struct buffer *room, struct slice *line)
{
	int byte;

	buffer_free(room);
	while ((byte = getchar_unlocked()) != EOF && byte != '\n') {
		if (buffer_length(room) <= FILES_LINE_MAX)
			buffer_append(room, &(char){ (char)byte }, 1);
	}
	if (ferror(stdin)) {
		log_info("cannot read the input: %s", strerror(errno));
		return false;
	}
	*line = buffer_slice(room);
	if (line->length <= FILES_LINE_MAX)
		*line = skip_blanks(*line);
	return byte != EOF || buffer_length(room) > 0;
}
