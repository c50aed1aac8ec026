#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/overlay.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/dialer/outlets.h"
#include "proxy/outlet/outlet.h"

#define PATIENCE_MS 3000
/* How long a VPC does without an outlet that hung, or failed at once, so that others go on. */
#define HUNG_REST_MS 20000
#define FAILED_REST_MS 500

struct outlet {
	struct channel channel;
	uint64_t resting_until;
	bool failing, needed;
};

static struct hash outlets; /* by network */

/* Frees the reply, and returns its descriptor or its error. */
static int
take_descriptor(struct message *reply)
{
	uint16_t number;
	int fd = -1;
	int error = message_get_u16(reply, &number);

	if (error == 0)
		error = number != 0 ? -number : message_get_fd(reply, &fd);
	message_free(reply);
	return error != 0 ? error : fd;
}

static int
start(struct outlet *outlet, uint32_t network)
{
	struct channel links;
	struct message message;
	int fd;
	int error = child_helper(HELPER_LINKS, &fd);

	if (error != 0)
		return error;
	channel_init(&links, fd);
	message_start(&message, OVERLAY_OUTLET);
	message_put_number(&message, network);
	error = channel_call(&links, &message, PATIENCE_MS);
	channel_close(&links);
	fd = error != 0 ? error : take_descriptor(&message);
	if (fd < 0)
		return fd;
	channel_init(&outlet->channel, fd);
	return 0;
}

static int
ask(struct outlet *outlet, uint32_t network, enum transport transport, struct message *reply)
{
	static const enum outlet_request requests[] = { [TRANSPORT_TCP] = OUTLET_TCP,
		[TRANSPORT_UDP] = OUTLET_UDP,
		[TRANSPORT_ICMP] = OUTLET_PING };
	int error = outlet->channel.fd < 0 ? start(outlet, network) : 0;

	if (error != 0)
		return error;
	message_start(reply, requests[transport]);
	error = channel_call(&outlet->channel, reply, PATIENCE_MS);
	if (error != 0)
		channel_close(&outlet->channel);
	return error;
}

static struct outlet *
outlet_of(uint32_t network)
{
	struct outlet *outlet = hash_get(&outlets, &network, sizeof(network));

	if (outlet != NULL)
		return outlet;
	outlet = entry_add(&outlets, &network, sizeof(network), sizeof(*outlet));
	channel_init(&outlet->channel, -1);
	return outlet;
}

int
outlets_socket(uint32_t network, enum transport transport)
{
	struct outlet *outlet = outlet_of(network);
	const bool was_running = outlet->channel.fd >= 0;
	struct message reply;

	if (clock_ms() < outlet->resting_until)
		return -ENETDOWN;
	int error = ask(outlet, network, transport, &reply);
	if (error != 0 && error != -ETIMEDOUT && was_running)
		error = ask(outlet, network, transport, &reply);
	if (error != 0 && !outlet->failing)
		log_warn("cannot make sockets in vpc-%u: %s", network, strerror(-error));
	outlet->failing = error != 0;
	if (error == 0)
		return take_descriptor(&reply);
	outlet->resting_until = clock_ms() + (error == -ETIMEDOUT ? HUNG_REST_MS : FAILED_REST_MS);
	return -ENETDOWN;
}

void
outlets_prune(void)
{
	for (size_t i = 0; outlets.count > 0 && i < view.table.count; i++) {
		const uint32_t network = view.table.endpoints[i].network;
		struct outlet *outlet = hash_get(&outlets, &network, sizeof(network));

		if (outlet != NULL)
			outlet->needed = true;
	}
	HASH_FOREACH (entry, &outlets) {
		struct outlet *outlet = entry->value;

		if (outlet->needed) {
			outlet->needed = false;
			continue;
		}
		channel_close(&outlet->channel);
		free(hash_remove(&outlets, entry->key, entry->length));
	}
}
