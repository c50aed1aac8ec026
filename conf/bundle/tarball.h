/*
 * A few named files as a gzipped tar, in memory.
 *
 * It is read before anything in it is verified, so the reader knows only plain files under names
 * that it is given. What tar programs read in different ways (links, long names, extended headers,
 * a name that comes twice, entries past the end) is refused.
 */
#ifndef CONF_BUNDLE_TARBALL_H
#define CONF_BUNDLE_TARBALL_H

#include "privsep/buffer.h"

#define TARBALL_UNPACKED_MAX ((size_t)128 << 20)

struct tarball_file {
	const char *name;      /* under 100 bytes */
	struct slice contents; /* after reading, the data is NULL if it was not there */
};

/* Does it begin as gzip does? */
bool tarball_is_likely(struct slice bytes);
/* Appends bytes that depend on the names and contents alone. Gives -EFBIG past the limit. */
int tarball_write(const struct tarball_file *files, size_t count, struct buffer *packed);
/* The contents lie in "unpacked". On failure, appends the cause to "why". */
int tarball_read(struct slice packed, struct tarball_file *files, size_t count,
    struct buffer *unpacked, struct buffer *why);

#endif
