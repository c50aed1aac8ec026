#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/dialer/origin.h"
#include "proxy/dialer/sibling.h"

struct origin {
	struct origin_key key;
	uint32_t id;
	int fd;
	uint64_t serial;
	struct asker *asker;
	struct event *expiry;
};

static struct hash origins;

static void
drop(struct origin *origin)
{
	if (origin == NULL)
		return;
	hash_remove(&origins, &origin->key, sizeof(origin->key));
	origin->asker->origin_count--;
	event_free(origin->expiry);
	close(origin->fd);
	free(origin);
}

static void
on_expiry(evutil_socket_t fd, short events, void *argument)
{
	drop(argument);
}

int
origin_record(const struct dial *dial, int fd, const struct endpoint *callee, uint16_t port,
    struct origin_receipt *receipt)
{
	static uint64_t last_serial;
	struct origin_key key = { .destination = address_key(callee->network, &callee->address),
		.destination_port = port };
	struct sockaddr_storage local = { 0 };
	socklen_t length = sizeof(local);

	if (getsockname(fd, (struct sockaddr *)&local, &length) != 0)
		return -errno;
	address_from_socket(&local, &key.source, &key.source_port);
	key.source = address_key(callee->network, &key.source);
	drop(hash_get(&origins, &key, sizeof(key)));
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return -errno;
	struct origin *origin = malloc(sizeof(*origin));
	if (origin == NULL || hash_put(&origins, &key, sizeof(key), origin) != 0)
		log_fatal("out of memory");
	*origin = (struct origin){ key, dial->id, copy, ++last_serial, dial->asker,
		child_timer(on_expiry, origin) };
	origin->asker->origin_count++;
	child_timer_set(origin->expiry, view.ruleset->config.timeouts.handshake);
	*receipt = (struct origin_receipt){ key, origin->serial };
	return 0;
}

void
origin_forget(const struct origin_receipt *receipt)
{
	struct origin *origin = hash_get(&origins, &receipt->key, sizeof(receipt->key));

	if (origin != NULL && origin->serial == receipt->serial)
		drop(origin);
}

static uint32_t
claim(const struct origin_key *key)
{
	struct origin *origin = hash_get(&origins, key, sizeof(*key));
	struct sockaddr_storage peer;
	socklen_t length = sizeof(peer);
	uint32_t id = 0;

	/* This fails for a socket that has been reset or is still connecting. */
	if (origin != NULL && getpeername(origin->fd, (struct sockaddr *)&peer, &length) == 0)
		id = origin->id;
	drop(origin);
	return id;
}

static int
read_question(struct message *request, uint64_t *tag, struct origin_key *key)
{
	message_get_u64(request, tag);
	message_get_address(request, &key->source);
	message_get_u16(request, &key->source_port);
	message_get_address(request, &key->destination);
	message_get_u16(request, &key->destination_port);
	return message_end(request);
}

int
origin_send_answer(struct link *link, uint64_t tag, uint32_t id)
{
	struct message reply;

	message_start(&reply, PEER_IDENTIFIED);
	message_put_number(&reply, tag);
	message_put_number(&reply, id);
	return link_send(link, &reply);
}

int
origin_handle_identify(struct link *link, struct message *request)
{
	struct origin_key key;
	uint64_t tag;

	if (read_question(request, &tag, &key) != 0)
		return -EBADMSG;
	/* Only a worker that serves the callee may learn of a record, or use it up. */
	const struct endpoint *callee =
	    dial_served(link, table_find_key(&view.table, &key.destination));
	const uint32_t id = callee != NULL ? claim(&key) : 0;
	if (id != 0 || callee == NULL || table_find_key(&view.table, &key.source) == NULL)
		return origin_send_answer(link, tag, id);
	sibling_identify(link, tag, callee->id, &key);
	return dial_check_unread(link);
}

int
origin_handle_sibling(struct link *link, struct message *request)
{
	struct origin_key key;
	uint64_t tag;

	if (read_question(request, &tag, &key) != 0)
		return -EBADMSG;
	return origin_send_answer(link, tag, claim(&key));
}
