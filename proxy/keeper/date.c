#include <inttypes.h>
#include <stdlib.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/date.h"
#include "proxy/keeper/member.h"
#include "proxy/keeper/petition.h"

#define CHECK_MS 1000
#define JUMP_SECONDS (AUTHORITY_BACKDATE / 2) /* a smaller one upsets no certificate */

static struct event *timer;
static int64_t lead; /* of the date over clock_ms(), at the last check */

static int64_t
read_lead(void)
{
	return (int64_t)clock_date_ms() - (int64_t)clock_ms();
}

static void
on_check(evutil_socket_t fd, short events, void *argument)
{
	const int64_t before = lead;

	lead = read_lead();
	child_timer_set(timer, CHECK_MS);
	const int64_t seconds = (llabs(lead - before) + 500) / 1000;

	if (seconds < JUMP_SECONDS)
		return;
	log_warn("the date jumped %s by %" PRId64 " s; certificates and tokens are judged by it",
	    lead > before ? "forward" : "back", seconds);
	if (!authority_is_current())
		log_warn("the node's CA is not valid at this date; set the clock");
	member_renew();
	petition_renew_all();
}

void
date_watch(void)
{
	lead = read_lead();
	timer = child_timer(on_check, NULL);
	child_timer_set(timer, CHECK_MS);
}
