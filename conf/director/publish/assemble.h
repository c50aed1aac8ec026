/* One node's data.json, from the policies of the projects that have pods on it. No I/O. */
#ifndef CONF_DIRECTOR_PUBLISH_ASSEMBLE_H
#define CONF_DIRECTOR_PUBLISH_ASSEMBLE_H

#include "conf/bundle/data.h"

/* One project's share. */
struct assembly_part {
	const struct policy *policy;
	const char **workloads; /* the hosts of those with a pod there; at least one */
	size_t count;
	bool left_out; /* a result: it does not fit beside those before it */
};

/* Appends to the list the addresses of that workload's pods on other nodes. */
typedef void assembly_locator(void *context, const char *host, bool only_ready, json_t *addresses);

struct assembly {
	const char *trust_domain;
	struct assembly_part *parts;
	size_t count;
	assembly_locator *locate; /* asked only where the answer bears on some decision */
	void *context;
};

/* Gives a tree that data_read() takes, for the caller to free. */
json_t *assemble(const struct assembly *assembly);
/* Its "objects", "workloads" and so on are in this. */
json_t *assembly_top(const json_t *data);

#endif
