#include <errno.h>

#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/identity.h"
#include "proxy/keeper/mint.h"
#include "proxy/keeper/port.h"
#include "proxy/keeper/sign_request.h"
#include "proxy/keeper/signing.h"
#include "proxy/keeper/subscription.h"

/* A worker waits for each signature, so one that leaves this many unread is misbehaving. */
#define SIGNATURES_UNREAD_MAX 256

static struct link signers[WORKERS_MAX + 1];

/* NULL unless the worker on this link serves it. */
static const struct endpoint *
find_served(const struct link *link, uint32_t id)
{
	const struct endpoint *endpoint = view.complete ? table_find(&view.table, id) : NULL;

	if (endpoint == NULL || !view_worker_serves((uint32_t)(link - signers), endpoint))
		return NULL;
	return endpoint;
}

/* No two keys share a serial, so at most one of these has it. */
static size_t
sign(const struct endpoint *endpoint, uint64_t serial, struct slice input,
    uint8_t signature[KEY_SIGNATURE_MAX])
{
	size_t length = identity_sign(endpoint->id, serial, input, signature);

	if (length == 0)
		length = subscription_sign(endpoint->id, serial, input, signature);
	if (length == 0)
		length = mint_sign(endpoint->id, serial, input, signature);
	if (length == 0)
		length = port_sign(endpoint, serial, input, signature);
	return length;
}

static int
handle_sign(struct link *link, struct message *message)
{
	uint8_t signature[KEY_SIGNATURE_MAX];
	struct message reply;
	struct sign_request request;
	size_t length = 0;

	if (sign_request_get(message, &request) != 0)
		return -EBADMSG;
	if (link->channel.queued >= SIGNATURES_UNREAD_MAX)
		return -ENOBUFS;
	const struct endpoint *endpoint = find_served(link, request.id);
	if (endpoint != NULL)
		length = sign(endpoint, request.serial, request.digest, signature);
	sign_request_answer(&request, signature, length, &reply);
	return link_send(link, &reply);
}

static int
handle_mint(struct link *link, struct message *request)
{
	struct buffer leaf = { 0 };
	struct message reply;
	struct slice host;
	uint64_t tag;
	uint32_t id;
	uint16_t port;

	message_get_u64(request, &tag);
	message_get_u32(request, &id);
	message_get_bytes(request, &host);
	message_get_u16(request, &port);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (link->channel.queued >= SIGNATURES_UNREAD_MAX)
		return -ENOBUFS;
	const struct endpoint *endpoint = find_served(link, id);
	message_start(&reply, PEER_MINTED);
	message_put_number(&reply, tag);
	message_put_number(&reply, endpoint != NULL ? mint_issue(endpoint, host, port, &leaf) : 0);
	message_put_bytes(&reply, buffer_slice(&leaf).data, buffer_length(&leaf));
	buffer_free(&leaf);
	return link_send(link, &reply);
}

static void
on_signer_closed(struct link *link)
{
	child_restart_if_refused(link, (uint32_t)(link - signers));
}

int
signing_attach(uint32_t index, int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_SIGN, handle_sign },
		{ PEER_MINT, handle_mint },
	};
	static const struct link_kind kind = { "a worker", handlers, COUNT(handlers),
		on_signer_closed };

	return link_open(&signers[index], child.base, fd, &kind);
}
