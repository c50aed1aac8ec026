/* How root opens a file that a child has named. Each returns a descriptor or a negative errno. */
#ifndef MONITOR_HELPER_PATH_H
#define MONITOR_HELPER_PATH_H

#include <fcntl.h>
#include <limits.h>

#include "privsep/message.h"

/* Opening a FIFO or a terminal by mistake must neither block nor attach it. */
#define PATH_READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define PATH_CREATE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

/*
 * Joins the rest of a request into a relative path. Returns the number of names, or -EBADMSG, or
 * OUT_OF_BOUNDS if one is not a plain name.
 */
int path_get_names(struct message *request, char path[PATH_MAX]);
int path_open_beneath(const char *folder, const char *path);
/* Takes the result of a system call, and lets through only a regular file, or a folder if asked. */
int path_regular(long fd, bool or_folder);

#endif
