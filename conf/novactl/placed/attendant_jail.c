/*
 * What a console's processes keep once they only pass bytes on. The uid stays 0, and the attendant
 * has no Landlock, because either change would stop its death from killing its command.
 */
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "conf/novactl/placed/attendant.h"
#include "privsep/jail.h"

/* clang-format off */
#define PROFILE(calls) &(const struct jail_profile){ .calls = (calls), .call_count = COUNT(calls) }
/* clang-format on */

void
attendant_lock(void)
{
	static const struct jail_call calls[] = {
		JAIL_SEND_TO_PEER_ONLY,
		JAIL_ALLOW(wait4),
		JAIL_ALLOW_IF(ioctl, 1, TCGETS),
		JAIL_ALLOW_IF(ioctl, 1, TIOCSWINSZ),
	};

	jail_drop_capabilities();
	jail_lock_calls(PROFILE(calls));
}

/* Other handlers, such as a sanitizer's, make calls that the jail forbids. */
static void
leave(int status, void *unused)
{
	_exit(status);
}

static void
lock_command(const struct jail_profile *profile, int folder)
{
	if (getenv(ATTENDED_VARIABLE) == NULL)
		return;
	tzset();
	on_exit(leave, NULL);
	jail_drop_capabilities();
	jail_lock_beneath(
	    profile, folder, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
}

void
attended_exec_lock(void)
{
	static const struct jail_call calls[] = {
		JAIL_ALLOW(getpgid),
#ifdef SYS_getpgrp
		JAIL_ALLOW(getpgrp),
#endif
		JAIL_ALLOW_IF(ioctl, 1, TCGETS),
		JAIL_ALLOW_IF(ioctl, 1, TCSETS),
		JAIL_ALLOW_IF(ioctl, 1, TIOCGPGRP),
		JAIL_ALLOW_IF(ioctl, 1, TIOCGWINSZ),
		JAIL_ALLOW_IF(ioctl, 1, TIOCSWINSZ),
	};

	lock_command(PROFILE(calls), -1);
}

void
attended_logs_lock(int folder)
{
	static const struct jail_call calls[] = {
		JAIL_SEND_TO_PEER_ONLY,
		JAIL_ALLOW(openat),
		JAIL_ALLOW(getdents64),
		JAIL_ALLOW(fstat),
		JAIL_ALLOW(newfstatat),
		JAIL_ALLOW(flock),
		JAIL_ALLOW_IF(fcntl, 1, F_GETFL),
		JAIL_ALLOW_IF(fcntl, 1, F_SETFD),
	};

	lock_command(PROFILE(calls), folder);
}
