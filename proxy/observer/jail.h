/* What the observer may do: to files, only beneath its root, which is state_dir/reports. */
#ifndef PROXY_OBSERVER_JAIL_H
#define PROXY_OBSERVER_JAIL_H

#include <linux/landlock.h>

#include "privsep/jail.h"

#define OBSERVER_RIGHTS \
	(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | \
	    LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | \
	    LANDLOCK_ACCESS_FS_REMOVE_FILE)

extern const struct jail_profile observer_jail;

#endif
