/* Reads and changes the switch's database, through ovs-vsctl. */
#ifndef MONITOR_OVERLAY_DATABASE_H
#define MONITOR_OVERLAY_DATABASE_H

#include "monitor/overlay/inventory.h"
#include "privsep/buffer.h"

struct database {
	const char *run_dir;
	struct buffer *fault;       /* takes the first failure, in words */
	struct inventory inventory; /* as it was last read */
	struct buffer words;        /* of the changes that wait */
	uint32_t waiting, made;     /* changes */
	int error;                  /* the first; no change is tried after it */
};

int database_read(struct database *database);
/* Queues commands of ovs-vsctl, to be made together. Spaces part their words. */
void database_change(struct database *database, const char *format, ...) PRINTF_LIKE(2, 3);
/* Makes the changes that wait, and returns once the switch has acted on them. */
int database_commit(struct database *database);
void database_free(struct database *database);

#endif
