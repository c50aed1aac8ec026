/* Reads a file whose contents must leave no copy behind, as the pooled buffers would. */
#ifndef PROXY_KEEPER_PRIVATE_H
#define PROXY_KEEPER_PRIVATE_H

#include "privsep/base.h"
#include "privsep/monitor.h"

#define PRIVATE_FILE_MAX 20480

struct private_file {
	size_t length;
	char data[PRIVATE_FILE_MAX + 1];
};

/* The names end with NULL. Call private_wipe() afterwards, whatever the result. */
int private_read(enum slot slot, const char *const *names, struct private_file *file);
/* The same for one word in secrets_dir. Returns NULL, or why there is none and an empty token. */
const char *private_read_token(
    const char *const *names, struct private_file *file, struct slice *token);
void private_wipe(struct private_file *file);

#endif
