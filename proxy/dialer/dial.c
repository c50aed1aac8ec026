#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/starved.h"
#include "proxy/child/view.h"
#include "proxy/dialer/dial.h"
#include "proxy/dialer/outlets.h"

#define VIEW_WAIT_MS 2000
/* No dial takes the last descriptors: rulesets, tables and channels arrive in them. */
#define DESCRIPTORS_KEPT 32

struct asker askers[ASKER_LIAISON + 1];

static rlim_t descriptor_limit;

static const struct {
	int level, name, value;
} stream_options[] = {
	{ IPPROTO_TCP, TCP_NODELAY, 1 },
	/* A peer that has vanished is noticed in two minutes. */
	{ SOL_SOCKET, SO_KEEPALIVE, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 60 },
	{ IPPROTO_TCP, TCP_KEEPINTVL, 15 },
	{ IPPROTO_TCP, TCP_KEEPCNT, 4 },
	/* A bind leaves the port to connect(2), which can use each one for many destinations. */
	{ IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1 },
};

void
dial_init(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		log_fatal("getrlimit: %s", strerror(errno));
	descriptor_limit = limit.rlim_cur;
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	struct dial *dial = argument;

	if (dial->overdue != NULL)
		dial->kind->fail(dial, DIAL_TIMED_OUT, dial->overdue);
	else if (dial->started)
		dial->kind->fail(dial, DIAL_TIMED_OUT, "no answer within the connect timeout");
	else
		dial->kind->fail(dial, DIAL_BUSY, "the dialer is starting");
}

void *
dial_new(const struct dial_kind *kind, struct link *link, uint64_t tag, uint32_t id)
{
	struct asker *asker = CONTAINER_OF(link, struct asker, link);
	struct dial *dial = calloc(1, kind->size);
	uint32_t *share = entry_find_or_add(&asker->shares, &id, sizeof(id), sizeof(*share));

	if (dial == NULL)
		log_fatal("out of memory");
	*dial = (struct dial){ .kind = kind, .asker = asker, .tag = tag, .id = id, .share = share };
	dial->deadline = child_timer(on_deadline, dial);
	LIST_INSERT_HEAD(&asker->dials, dial, entry);
	asker->dial_count++;
	(*share)++;
	return dial;
}

void
dial_begin(struct dial *dial)
{
	const struct asker *asker = dial->asker;

	if (*dial->share > DIALS_PER_ENDPOINT ||
	    asker->dial_count + asker->origin_count + asker->link.channel.queued >
	        DIALS_PER_ASKER) {
		dial->kind->fail(dial, DIAL_BUSY, "too many connections are being made at once");
	} else if (!view.complete) {
		child_timer_set(dial->deadline, VIEW_WAIT_MS);
	} else {
		dial->started = true;
		child_timer_set(dial->deadline, view.ruleset->config.timeouts.connect);
		dial->kind->start(dial);
	}
}

void
dial_begin_waiting(void)
{
	for (struct asker *asker = askers; asker < askers + COUNT(askers); asker++) {
		for (struct dial *dial = LIST_FIRST(&asker->dials), *next; dial != NULL;
		     dial = next) {
			next = LIST_NEXT(dial, entry);
			if (!dial->started)
				dial_begin(dial);
		}
	}
}

void
dial_end(struct dial *dial)
{
	dial->kind->release(dial);
	if (--*dial->share == 0)
		free(hash_remove(&dial->asker->shares, &dial->id, sizeof(dial->id)));
	dial->asker->dial_count--;
	LIST_REMOVE(dial, entry);
	event_free(dial->deadline);
	free(dial);
}

static int
send_answer(const struct dial *dial, const struct dial_answer *answer)
{
	struct message reply;

	message_start(&reply, PEER_DIALLED);
	message_put_number(&reply, dial->tag);
	message_put_number(&reply, answer->result);
	message_put_string(&reply, answer->reason != NULL ? answer->reason : "");
	message_put_string(&reply, answer->rule != NULL ? answer->rule : "");
	message_put_address(&reply, &answer->address);
	if (answer->result == DIAL_DONE)
		message_put_fd(&reply, answer->fd);
	return link_send(&dial->asker->link, &reply);
}

void
dial_finish(struct dial *dial, const struct dial_answer *answer)
{
	const struct dial_answer busy = { .result = DIAL_BUSY, .reason = "out of descriptors" };

	if (send_answer(dial, answer) != 0 && answer->result == DIAL_DONE)
		send_answer(dial, &busy);
	dial_end(dial);
}

void
dial_fail(struct dial *dial, enum dial_result result, const char *reason)
{
	dial_finish(dial,
	    &(struct dial_answer){ .result = result, .reason = reason, .address = dial->aim });
}

void
dial_abandon(struct link *link)
{
	const struct asker *asker = CONTAINER_OF(link, struct asker, link);

	for (struct dial *dial = LIST_FIRST(&asker->dials), *next; dial != NULL; dial = next) {
		next = LIST_NEXT(dial, entry);
		dial_end(dial);
	}
}

int
dial_check_unread(const struct link *link)
{
	return link->channel.queued < CHANNEL_QUEUE_MAX ? 0 : -ENOBUFS;
}

const struct endpoint *
dial_served(const struct link *link, const struct endpoint *endpoint)
{
	const uint32_t index = (uint32_t)(CONTAINER_OF(link, struct asker, link) - askers);

	if (endpoint == NULL || (index != ASKER_ENGINE && !view_worker_serves(index, endpoint)))
		return NULL;
	return endpoint;
}

const struct address *
dial_source(const struct endpoint *caller, const struct address *destination)
{
	const struct config *config = &view.ruleset->config;
	const bool own = prefix_contains(&config->subnet, destination) ||
	    (config->has_network && address_is_ipv4(destination) &&
	        destination->bytes[12] != IN_LOOPBACKNET);

	return caller != NULL && (own || caller->network != 0) ? &caller->address : NULL;
}

/* Takes a new descriptor, or an error to pass on. */
static int
keep_if_room(int fd)
{
	/* The kernel gives out the lowest free number, so every one below this is taken. */
	if (fd >= 0 && (rlim_t)fd + DESCRIPTORS_KEPT >= descriptor_limit) {
		close(fd);
		fd = -EMFILE;
	}
	if (fd < 0)
		starved_warn(-fd);
	return fd;
}

int
dial_socket(int family, int type)
{
	const int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return keep_if_room(fd < 0 ? -errno : fd);
}

static int
connect_from(
    int fd, int type, const struct address *source, const struct address *address, uint16_t port)
{
	struct sockaddr_storage storage;
	const struct sockaddr *name = (const struct sockaddr *)&storage;

	for (size_t i = 0; type == SOCK_STREAM && i < COUNT(stream_options); i++) {
		if (setsockopt(fd, stream_options[i].level, stream_options[i].name,
		        &stream_options[i].value, sizeof(int)) != 0)
			return -errno;
	}
	if (source != NULL && bind(fd, name, address_to_socket(source, 0, &storage)) != 0)
		return -errno;
	const socklen_t length = address_to_socket(address, port, &storage);
	return connect(fd, name, length) == 0 || errno == EINPROGRESS ? 0 : -errno;
}

int
dial_connect(
    const struct dial *dial, enum transport transport, const struct address *address, uint16_t port)
{
	const struct endpoint *caller = table_find(&view.table, dial->id);
	const uint32_t network = caller != NULL ? caller->network : 0;
	const int family = address_is_ipv4(address) ? AF_INET : AF_INET6;
	const int type = transport == TRANSPORT_TCP ? SOCK_STREAM : SOCK_DGRAM;

	if (caller == NULL && dial->id != 0)
		return -ECANCELED;
	if (network != 0 && family != AF_INET)
		return -ENETUNREACH;
	const int fd = network != 0 ? keep_if_room(outlets_socket(network, transport))
	                            : dial_socket(family, type);
	if (fd < 0)
		return fd;
	const int error = connect_from(fd, type, dial_source(caller, address), address, port);
	if (error != 0)
		close(fd);
	return error != 0 ? error : fd;
}

enum dial_result
dial_result_of(int error)
{
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -ENOBUFS)
		return DIAL_BUSY;
	return error == -ETIMEDOUT ? DIAL_TIMED_OUT : DIAL_FAILED;
}
