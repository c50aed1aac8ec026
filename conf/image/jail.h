/* The jail of nova-unpack. */
#ifndef CONF_IMAGE_JAIL_H
#define CONF_IMAGE_JAIL_H

#include <linux/landlock.h>

#include "privsep/jail.h"

/* Landlock's, beneath the target folder: no executing, and no device, FIFO or socket. */
#define UNPACK_RIGHTS \
	(LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_WRITE_FILE | \
	    LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | \
	    LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | \
	    LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER | UNPACK_RIGHT_TRUNCATE)
#define UNPACK_RIGHT_TRUNCATE (1ULL << 14) /* newer than Debian 12's headers */

extern const struct jail_profile unpack_jail;

#endif
