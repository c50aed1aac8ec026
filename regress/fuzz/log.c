/* Stands for privsep/log.c. Lines are formatted and dropped, and a fatal one is a finding. */
#include <stdarg.h>

#include "privsep/log.h"
#include "regress/fuzz/fuzz.h"

#define FORMAT(format) \
	char line[256]; \
	va_list arguments; \
	va_start(arguments, format); \
	vsnprintf(line, sizeof(line), format, arguments); \
	va_end(arguments)

void
log_init(const char *name, bool verbose)
{
}

void
log_debug(const char *format, ...)
{
	FORMAT(format);
}

void log_info(const char *format, ...) __attribute__((alias("log_debug")));
void log_warn(const char *format, ...) __attribute__((alias("log_debug")));

void
log_fatal(const char *format, ...)
{
	FORMAT(format);
	fprintf(stderr, "log_fatal: broken invariant: %s\n", line);
	abort();
}
