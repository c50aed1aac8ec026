/*
 * The bounds: what root will do for the children of one node. The reader takes them from the
 * config, once, and no later request can widen them.
 *
 * A field is named here, in the table of bounds.c, and where proxy/reader fills it in.
 */
#ifndef PRIVSEP_BOUNDS_H
#define PRIVSEP_BOUNDS_H

#include <limits.h>
#include <stddef.h>
#include <unistd.h>

#include "privsep/message.h"
#include "privsep/overlay.h"

/* Root programs pass the structure as it is. Raise this when a field moves or changes meaning. */
#define BOUNDS_VERSION 1

struct bounds {
	uint32_t version;
	char policy[PATH_MAX], secrets_dir[PATH_MAX], state_dir[PATH_MAX], run_dir[PATH_MAX];
	char audit_log[PATH_MAX], upstream_ca[PATH_MAX];
	char control_group[NAME_SIZE];
	uint32_t control_gid; /* or 0; root looks it up */
	uint32_t workers, uid_first, uid_count;
	struct address metrics_address;
	uint16_t metrics_port;
	bool has_network;
	struct prefix subnet;
	char vsock_dir[PATH_MAX];
	char endpoint_stream[PATH_MAX], spire_socket[PATH_MAX]; /* or empty */
	struct switch_settings ovs;
	char profiles_dir[PATH_MAX];
	uint32_t hooks;             /* enum hooks_kind */
	char cgroup_root[PATH_MAX]; /* or empty */

	/* What a director may have run here. Without one, the two paths are empty. */
	char director_ca[PATH_MAX], images_dir[PATH_MAX];
	char node[HOST_SIZE];  /* as the director knows it */
	bool host_image;       /* tenants may name the image "host" */
	bool placed_namespace; /* their pods get the namespace sandbox, and not a VM */

	struct overlay_settings vpc;
};

void bounds_put(struct message *message, const struct bounds *bounds);
/* Gives -ERANGE for a path that is not absolute. Fields missing from the end are left zero. */
int bounds_get(struct message *message, struct bounds *bounds);

/*
 * Reads the sealed copy that root made. One from another version of the programs is refused, but
 * for one that lacks only "vpc": such a novad runs these helpers from installation to upgrade.
 */
static inline bool
bounds_load(int fd, struct bounds *bounds)
{
	const off_t size = lseek(fd, 0, SEEK_END);

	bounds->vpc = (struct overlay_settings){ 0 };
	return (size == sizeof(*bounds) || size == offsetof(struct bounds, vpc)) &&
	    pread(fd, bounds, sizeof(*bounds), 0) == size && bounds->version == BOUNDS_VERSION;
}

#endif
