/* The files in state_dir/reports. During an upgrade, two observers share them. */
#ifndef PROXY_OBSERVER_FOLDER_H
#define PROXY_OBSERVER_FOLDER_H

#include <sys/stat.h>

#include "privsep/buffer.h"

/* Before the jail is locked. Returns the folder's descriptor. */
int folder_open(void);
/* Every change is made under the lock. Gives -EWOULDBLOCK while the other observer has it. */
int folder_lock(void);
void folder_unlock(void);

/* Is the file still the one that this describes? */
bool folder_holds(const char *name, const struct stat *known);
int folder_read(const char *name, struct buffer *contents);
/* Replaces the file all at once, and describes the new one. */
int folder_write(const char *name, struct slice contents, bool durably, struct stat *written);
/* Keeps a file that cannot be read back, under another name. */
int folder_set_aside(const char *name);
/* Removes ended pods' files that are too old or too many, now and each minute from now on. */
void folder_sweep(void);

#endif
