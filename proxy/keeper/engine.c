#include <errno.h>

#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/bundle.h"
#include "proxy/keeper/engine.h"
#include "proxy/keeper/mint.h"
#include "proxy/keeper/push.h"
#include "proxy/keeper/subscription.h"

static struct link engine;
static bool outages[SUPPLIERS];

static int
send_certificate(int error, struct buffer *answer)
{
	const struct slice text = buffer_slice(answer);
	struct message reply;

	message_start(&reply, PEER_CERTIFICATE);
	message_put_number(&reply, (uint64_t)-error);
	message_put_bytes(&reply, text.data, text.length);
	buffer_free(answer);
	return link_send(&engine, &reply);
}

static int
handle_export(struct link *link, struct message *request)
{
	struct buffer answer = { 0 };

	if (message_end(request) != 0)
		return -EBADMSG;
	return send_certificate(bundle_export(&answer), &answer);
}

static int
handle_export_pod(struct link *link, struct message *request)
{
	struct buffer answer = { 0 };
	uint32_t id;

	if (message_get_u32(request, &id) != 0 || message_end(request) != 0)
		return -EBADMSG;
	return send_certificate(mint_export(id, &answer), &answer);
}

static int
handle_issue(struct link *link, struct message *request)
{
	struct buffer answer = { 0 };
	struct slice name, key;
	uint64_t seconds;

	message_get_bytes(request, &name);
	message_get_bytes(request, &key);
	message_get_u64(request, &seconds);
	if (message_end(request) != 0)
		return -EBADMSG;
	return send_certificate(authority_issue_caller(name, key, seconds, &answer), &answer);
}

static void
send_outages(void)
{
	struct message message;

	message_start(&message, PEER_OUTAGES);
	for (size_t i = 0; i < SUPPLIERS; i++)
		message_put_number(&message, outages[i]);
	link_send(&engine, &message);
}

void
engine_note_outage(enum supplier supplier, bool down)
{
	if (outages[supplier] == down)
		return;
	outages[supplier] = down;
	send_outages();
}

int
engine_attach(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_RULESET, view_handle_ruleset },
		{ PEER_TABLE, view_handle_table },
		{ PEER_EXPORT, handle_export },
		{ PEER_EXPORT_POD, handle_export_pod },
		{ PEER_ISSUE, handle_issue },
		{ PEER_CHECK_PUSH, push_handle_check },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers), NULL };

	subscription_tell_again();
	const int error = link_open(&engine, child.base, fd, &kind);
	if (outages[SUPPLIER_SPIRE] || outages[SUPPLIER_VAULT])
		send_outages();
	return error;
}

void
engine_send_applied(void)
{
	view_send_applied(&engine);
}

int
engine_send_identity(uint32_t id, const char *lack)
{
	struct message message;

	if (engine.channel.queued > 0)
		return -EAGAIN;
	message_start(&message, PEER_SVID);
	message_put_number(&message, id);
	message_put_string(&message, lack);
	return link_send(&engine, &message);
}
