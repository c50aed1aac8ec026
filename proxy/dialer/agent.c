#include "proxy/dialer/agent.h"
#include "proxy/child/view.h"
#include "proxy/dialer/race.h"

struct agent_dial {
	struct dial dial;
	struct race *race;
};

static void
start(struct dial *dial)
{
	const struct config_socket *agent = &view.ruleset->config.opa.socket;
	const struct address_list list = { .addresses = { agent->address }, .count = 1 };

	if (agent->port == 0)
		dial_fail(dial, DIAL_DENIED, "the node has no OPA agent");
	else
		CONTAINER_OF(dial, struct agent_dial, dial)->race =
		    race_start(dial, &list, agent->port, NULL, NULL);
}

static void
release(struct dial *dial)
{
	race_free(CONTAINER_OF(dial, struct agent_dial, dial)->race);
}

int
agent_handle_dial(struct link *link, struct message *request)
{
	static const struct dial_kind kind = { sizeof(struct agent_dial), start, dial_fail,
		release };
	uint64_t tag;

	if (message_get_u64(request, &tag) != 0 || message_end(request) != 0)
		return -EBADMSG;
	dial_begin(dial_new(&kind, link, tag, 0));
	return dial_check_unread(link);
}
