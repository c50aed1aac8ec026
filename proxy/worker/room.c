#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/starved.h"
#include "proxy/worker/room.h"

#define DESCRIPTORS_KEPT 32

static rlim_t connections_max;

void
room_init(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		log_fatal("getrlimit: %s", strerror(errno));
	connections_max = limit.rlim_cur > DESCRIPTORS_KEPT ? limit.rlim_cur - DESCRIPTORS_KEPT : 0;
}

/* The kernel gives out the lowest free number, so every one below this is taken. */
static bool
keep_below(int fd, rlim_t bound)
{
	if (fd >= 0 && (rlim_t)fd < bound)
		return true;
	if (fd >= 0)
		close(fd);
	starved_warn(EMFILE);
	return false;
}

bool
room_for_caller(int fd)
{
	return keep_below(fd, connections_max - connections_max / 16);
}

bool
room_for_pod(int fd, uint32_t held, bool is_caller)
{
	return held < connections_max / 32 ||
	    keep_below(fd, connections_max - (is_caller ? 2 : 1) * (connections_max / 8));
}

bool
room_for_upstream(int fd)
{
	return keep_below(fd, connections_max);
}
