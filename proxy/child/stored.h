/*
 * The files of state_dir. Each has a spare, NAME.spare, which is written first and so is never the
 * older of the two. A damaged file is put aside as NAME.damaged, and restored from its spare. A
 * missing one is not: that is how an operator starts afresh.
 */
#ifndef PROXY_CHILD_STORED_H
#define PROXY_CHILD_STORED_H

#include "privsep/buffer.h"
#include "privsep/monitor.h"

struct stored_file {
	enum slot slot;
	const char *name;
	size_t limit;
	bool secret; /* no copy may stay in memory */
	/* Gives -EBADMSG if the contents are damaged, and may then be called with the spare's. */
	int (*take)(struct slice contents, void *context);
};

/* Returns what "take" last did, or the error of reading the file. A check changes no file. */
int stored_load(const struct stored_file *file, const char *state_dir, void *context);
/* Succeeds only once both copies are on disk. */
int stored_save(enum slot slot, struct slice contents);

#endif
