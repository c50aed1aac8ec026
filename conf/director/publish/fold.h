/* One status for a RuntimePolicy, from what each node says of it. No I/O. */
#ifndef CONF_DIRECTOR_PUBLISH_FOLD_H
#define CONF_DIRECTOR_PUBLISH_FOLD_H

#include <jansson.h>

#include "privsep/base.h"

struct shard {
	const char *node;
	const json_t *report; /* its entry under "policies", in any shape; NULL if none has come */
};

struct folding {
	const struct shard *shards; /* one for each node whose bundle has the policy, by name */
	size_t count;
	bool enforce;
	const json_t *earlier; /* the last status, for the times of its transitions */
	int64_t now;           /* in ms since 1970 */
};

json_t *fold_status(const struct folding *folding);

#endif
