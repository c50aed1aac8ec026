#include <inttypes.h>
#include <stdlib.h>

#include "privsep/log.h"
#include "privsep/watchdog.h"

#define DEFAULT_MS 30000
#define LEAST_US UINT64_C(100000)
#define MOST_US UINT64_C(86400000000)

uint64_t
watchdog_limit_ms(void)
{
	const char *text = getenv(WATCHDOG_ENV);
	char *end;

	if (text == NULL)
		return DEFAULT_MS;
	const uint64_t limit = strtoull(text, &end, 10);
	if (*end != '\0' || limit < LEAST_US || limit > MOST_US)
		log_fatal(WATCHDOG_ENV " is \"%s\", but must be microseconds, from %" PRIu64
		                       " to %" PRIu64,
		    text, LEAST_US, MOST_US);
	return limit / 1000;
}
