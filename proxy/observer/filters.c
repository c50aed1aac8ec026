#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/child/entry.h"
#include "proxy/child/samples.h"
#include "proxy/observer/filters.h"

struct compiled {
	struct runtime_filters *filters; /* NULL if they did not compile */
};

static struct hash policies; /* by address */

static struct runtime_filters *
filters_of(const struct runtime_policy *policy)
{
	const uintptr_t key = (uintptr_t)policy;
	struct compiled *compiled = hash_get(&policies, &key, sizeof(key));
	struct report report = { 0 };

	if (compiled != NULL)
		return compiled->filters;
	compiled = entry_add(&policies, &key, sizeof(key), sizeof(*compiled));
	if (runtime_filters_compile(policy, &compiled->filters, &report) != 0)
		log_warn("RuntimePolicy %s: its monitorFilter does not compile, and hides nothing",
		    policy->name);
	report_free(&report);
	return compiled->filters;
}

bool
filters_pass(const struct runtime_policy *policy, const struct runtime_event *event)
{
	const char *failed = NULL;
	const bool passes = runtime_filters_pass(filters_of(policy), event, &failed);

	watchdog_feed(); /* a turn takes many events, and each may meet many policies */
	if (failed != NULL)
		samples_add(
		    METRIC_FILTER_ERRORS, "", "", policy->name, failed, event->observation->count);
	return passes;
}

static void
release(void *compiled)
{
	runtime_filters_free(((struct compiled *)compiled)->filters);
	free(compiled);
}

void
filters_forget(void)
{
	hash_free(&policies, release);
}
