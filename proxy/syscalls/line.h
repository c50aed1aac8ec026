/* A refused call as a line of nova-audit(5). Nothing here does I/O. */
#ifndef PROXY_SYSCALLS_LINE_H
#define PROXY_SYSCALLS_LINE_H

#include <time.h>

#include "privsep/syscalls.h"

struct line {
	struct timespec time;
	const char *tenant, *workload, *pod, *image;
	const char *cause, *reason;
	uint32_t error;
	uint64_t count;
	const struct syscall_event *event; /* all of it is the shim's word */
	const struct syscall_file *file;   /* the one at fault, or NULL */
};

/* Returns name. A call that has none goes by its number. */
const char *line_call_name(int32_t number, char name[NAME_SIZE]);
/* Why a shim refuses by itself, in words. */
const char *line_reason(enum syscall_cause cause);
void line_write(struct buffer *text, const struct line *line);

#endif
