/* Whole files through descriptors, and sealed memory files that nobody can change. */
#ifndef PRIVSEP_FILE_H
#define PRIVSEP_FILE_H

#include "privsep/buffer.h"

#define FILE_READ_STEP ((size_t)65536)

/* Appends all that fd holds, leaving a shared offset alone. Gives -EFBIG past the limit. */
int file_read(int fd, size_t limit, struct buffer *contents);
int file_write(int fd, struct slice contents);
/* Returns a sealed memfd with these contents, or a negative errno. */
int file_seal(const char *name, struct slice contents);
/* As file_read(), but gives -EPERM unless fd is sealed. */
int file_read_sealed(int fd, struct buffer *contents);

#endif
