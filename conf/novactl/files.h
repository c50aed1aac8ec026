/* Files that the user names. Each function says why on stderr if it fails. */
#ifndef CONF_NOVACTL_FILES_H
#define CONF_NOVACTL_FILES_H

#include <sys/types.h>

#include "conf/sign/sign.h"
#include "conf/yaml/arena.h"

#define FILES_LINE_MAX ((size_t)1 << 20)

/* "-" is standard input. */
int files_read(const char *path, size_t limit, struct buffer *contents);
/*
 * The next line of standard input, kept in "room", less any byte order mark and blanks at its
 * start. Of a line that is too long it keeps one byte past the limit. Returns false at the end.
 */
bool files_next_line(struct buffer *room, struct slice *line);
/* All at once, and with just this mode. */
int files_replace(const char *path, mode_t mode, struct slice contents);
/* The same, with the mode that it had. It follows a link, and writes to "-", a device or a pipe. */
int files_write(const char *path, struct slice contents);
bool files_are_same(const char *one, const char *other);
bool files_is_folder(const char *path);
/* The paths of a folder's YAML files, sorted. Gives their count or, silently, a negative errno. */
int files_list_yaml(struct arena *arena, const char *folder, const char ***paths);
int files_read_private_key(const char *path, struct sign_key *key);
/* Adds to the list. */
int files_read_public_keys(const char *path, struct sign_keys *keys);

#endif
