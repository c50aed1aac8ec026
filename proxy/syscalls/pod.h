/* The pods that have a shim, as the engine's roster lists them, and their listeners. */
#ifndef PROXY_SYSCALLS_POD_H
#define PROXY_SYSCALLS_POD_H

#include <sys/queue.h>

#include "proxy/child/catalog.h"
#include "proxy/syscalls/audit.h"

struct pod {
	uint32_t id, cid;
	char name[NAME_SIZE], tenant[TENANT_SIZE], workload[NAME_SIZE], image[PROFILE_IMAGE_SIZE];
	enum confinement kind;

	bool listed;                   /* in the roster that is being read */
	struct event *listener;        /* or NULL */
	TAILQ_HEAD(shims, shim) shims; /* oldest first */
	struct audit_share audit;
	uint64_t catalog;              /* the one in which its profile was looked for, or 0 */
	const struct profile *profile; /* or NULL */
};

/* Reads the fields of a PEER_ROSTER. */
int pods_take_roster(struct message *roster);
/* Hears what each shim has sent so far, and forgets every pod. */
void pods_close(void);

#endif
