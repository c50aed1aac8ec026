/* nova-director-server: the API, consoles and nodes' sessions, on one port and one loop. */
#include <netinet/in.h>
#include <sys/resource.h>

#include "conf/director/api/api.h"
#include "conf/director/child/child.h"
#include "conf/director/console/console.h"
#include "conf/director/hub/hub.h"
#include "conf/director/server/account.h"
#include "conf/director/server/server.h"
#include "privsep/log.h"

static const struct jail_call calls[] = {
	JAIL_ALLOW(accept4),
	JAIL_ALLOW(shutdown),
	JAIL_ALLOW_IF(setsockopt, 1, IPPROTO_TCP),
};

static uint64_t
claim_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		log_fatal("cannot read the limit on descriptors: %s", strerror(errno));
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) != 0)
		return limit.rlim_cur;
	return limit.rlim_max;
}

static void
stop(void)
{
	listener_stop();
	connections_stop();
	consoles_stop();
	hub_stop();
	accounts_stop();
	api_stop();
	event_base_loopbreak(director.base);
}

int
main(int argc, char **argv)
{
	listener_prepare();
	director_init(DIRECTOR_SERVER, argc, argv);
	accounts_start(claim_descriptors());
	api_start();
	director_lock(calls, COUNT(calls));
	hub_start();
	subscribers_start();
	consoles_start();
	listener_start();
	director.stop = stop;
	director_run();
}
