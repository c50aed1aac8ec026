#include <errno.h>
#include <string.h>

#include "proxy/engine/control/lease_plan.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/runtime/plans.h"

void
lease_plan_greet(struct client *client)
{
	struct message notice;

	message_start(&notice, CONTROL_POD_PLANS);
	link_send(&client->link, &notice);
}

/* Nothing piles up for a holder that has been suspended. */
static int
deliver(struct pod *pod, uint64_t serial, int fd)
{
	struct client *holder = pod->holder;
	struct message notice;

	if (holder == NULL || !holder->follows_plans || holder->link.channel.queued > 0)
		return -ENOTCONN;
	message_start(&notice, CONTROL_POD_RUNTIME);
	message_put_number(&notice, serial);
	message_put_number(&notice, fd >= 0);
	message_put_fd(&notice, fd);
	return link_send(&holder->link, &notice);
}

static void
tell_standing(struct client *client, bool even_if_known)
{
	const char *why = "";
	const bool pending = plans_state(client->held, &why) == PLAN_PENDING;
	const bool barred = plans_bar(client->held);
	struct message notice;

	if (!even_if_known && pending == client->plan_pending && barred == client->plan_bars)
		return;
	message_start(&notice, CONTROL_POD_STANDING);
	message_put_number(&notice, pending);
	message_put_number(&notice, barred);
	message_put_bytes(
	    &notice, barred ? why : "", barred ? strnlen(why, CONTROL_WHY_SIZE - 1) : 0);
	if (link_send(&client->link, &notice) != 0)
		return;
	client->plan_pending = pending;
	client->plan_bars = barred;
}

int
lease_plan_take_route(struct client *client, struct message *notice)
{
	char why[CONTROL_WHY_SIZE];
	const uint32_t route = message_get_up_to(notice, CONTROL_ROUTE_NONE);

	message_get_string(notice, why, sizeof(why));
	if (message_end(notice) != 0)
		return -EBADMSG;
	if (client->held == NULL)
		return 0;
	client->follows_plans = true;
	if (route == CONTROL_ROUTE_NODE)
		plans_use_node(client->held);
	else if (route == CONTROL_ROUTE_GUEST)
		plans_use_guest(client->held, deliver);
	else if (route == CONTROL_ROUTE_NONE)
		plans_use_none(client->held, why);
	tell_standing(client, true);
	return 0;
}

int
lease_plan_take_answer(struct client *client, struct message *notice)
{
	struct slice fault;
	uint64_t serial;

	message_get_u64(notice, &serial);
	message_get_bytes(notice, &fault);
	if (message_end(notice) != 0)
		return -EBADMSG;
	if (client->held != NULL)
		plans_take_answer(client->held, serial, fault);
	return 0;
}

void
lease_plan_review(struct client *client)
{
	if (client->held != NULL && client->follows_plans && client->link.channel.queued == 0)
		tell_standing(client, false);
}
