#include <arpa/inet.h>

#include "conf/http/syntax.h"
#include "proxy/metadata/dhcp.h"

#define BOOTREQUEST 1
#define BOOTREPLY 2
#define ETHERNET 1
#define COOKIE 0x63825363U
#define BOOTP_LENGTH 300 /* some clients drop a shorter reply */

/* Numbers in it are in network order. */
struct header {
	uint8_t op, hardware, mac_length, hops;
	uint32_t transaction;
	uint16_t seconds, flags;
	uint32_t client, yours, next_server, relay;
	uint8_t mac[16], server_name[64], file[128];
	uint32_t cookie;
};

_Static_assert(sizeof(struct header) == 240, "the header has no padding");

enum type {
	TYPE_NONE = 0,
	TYPE_DISCOVER = 1,
	TYPE_OFFER = 2,
	TYPE_REQUEST = 3,
	TYPE_ACK = 5,
	TYPE_NAK = 6,
	TYPE_INFORM = 8,
};

enum option {
	OPTION_PAD = 0,
	OPTION_MASK = 1,
	OPTION_ROUTER = 3,
	OPTION_DNS = 6,
	OPTION_HOSTNAME = 12,
	OPTION_DOMAIN = 15,
	OPTION_MTU = 26,
	OPTION_REQUESTED = 50,
	OPTION_LEASE = 51,
	OPTION_TYPE = 53,
	OPTION_SERVER = 54,
	OPTION_WANTED = 55,
	OPTION_RENEW = 58,
	OPTION_REBIND = 59,
	OPTION_CLIENT_ID = 61,
	OPTION_ROUTES = 121,
	OPTION_END = 255,
};

struct request {
	struct header header;
	uint8_t type;
	uint32_t requested, server; /* or 0 */
	struct slice client_id;
	bool wants_routes;
};

static bool
read_address(struct slice value, uint32_t *address)
{
	if (value.length != sizeof(*address))
		return false;
	memcpy(address, value.data, sizeof(*address));
	*address = ntohl(*address);
	return true;
}

static bool
read_option(struct request *request, uint8_t code, struct slice value)
{
	switch (code) {
	case OPTION_TYPE:
		if (value.length != 1)
			return false;
		request->type = (uint8_t)value.data[0];
		return true;
	case OPTION_REQUESTED:
		return read_address(value, &request->requested);
	case OPTION_SERVER:
		return read_address(value, &request->server);
	case OPTION_CLIENT_ID:
		request->client_id = value;
		return true;
	case OPTION_WANTED:
		request->wants_routes |= memchr(value.data, OPTION_ROUTES, value.length) != NULL;
		return true;
	default:
		return true;
	}
}

static bool
read_request(struct slice bytes, struct request *request)
{
	const struct header *header = &request->header;

	if (bytes.length < sizeof(*header) || bytes.length > DHCP_REQUEST_MAX)
		return false;
	memcpy(&request->header, bytes.data, sizeof(*header));
	bytes = slice_after(bytes, sizeof(*header));
	while (bytes.length > 0 && (uint8_t)bytes.data[0] != OPTION_END) {
		const uint8_t code = (uint8_t)bytes.data[0];

		bytes = slice_after(bytes, 1);
		if (code == OPTION_PAD)
			continue;
		if (bytes.length == 0 || bytes.length <= (uint8_t)bytes.data[0])
			return false;
		const struct slice value = { bytes.data + 1, (uint8_t)bytes.data[0] };
		if (!read_option(request, code, value))
			return false;
		bytes = slice_after(bytes, 1 + value.length);
	}
	return header->op == BOOTREQUEST && header->hardware == ETHERNET &&
	    header->mac_length == ROSTER_MAC_SIZE && header->cookie == htonl(COOKIE);
}

static enum type
decide(const struct request *request, uint32_t server, const struct roster_instance *instance)
{
	const uint32_t held = ntohl(request->header.client);

	/* The lease is the port's own, and not for whatever the guest bridges or relays. */
	if (!instance->dhcp || request->header.relay != 0 ||
	    memcmp(request->header.mac, instance->mac, ROSTER_MAC_SIZE) != 0)
		return TYPE_NONE;
	switch (request->type) {
	case TYPE_DISCOVER:
		return TYPE_OFFER;
	case TYPE_REQUEST:
		if (request->server != 0 && request->server != server)
			return TYPE_NONE;
		if ((request->requested != 0 ? request->requested : held) != instance->address)
			return TYPE_NAK;
		return TYPE_ACK;
	case TYPE_INFORM:
		return held == instance->address ? TYPE_ACK : TYPE_NONE;
	default:
		return TYPE_NONE;
	}
}

/* One that is empty or does not fit is left out, so the most needed are put first. */
static void
put_option(struct dhcp_reply *reply, enum option code, const void *value, size_t length)
{
	if (length == 0 || length > UINT8_MAX || reply->length + 2 + length >= DHCP_REPLY_MAX)
		return;
	reply->bytes[reply->length++] = (uint8_t)code;
	reply->bytes[reply->length++] = (uint8_t)length;
	memcpy(reply->bytes + reply->length, value, length);
	reply->length += length;
}

static void
put_number(struct dhcp_reply *reply, enum option code, uint32_t number)
{
	const uint32_t value = htonl(number);

	put_option(reply, code, &value, sizeof(value));
}

/* RFC 3442. These take the place of the router, and keep a VM with two ports on the right one. */
static void
put_routes(struct dhcp_reply *reply, const struct roster_network *network, uint32_t gateway)
{
	const struct overlay_range routes[] = { { network->server, 32 }, network->range, { 0, 0 } };
	const uint32_t via = htonl(gateway);
	uint8_t value[COUNT(routes) * (1 + 2 * sizeof(via))];
	size_t length = 0;

	for (size_t i = 0; i < COUNT(routes); i++) {
		value[length++] = (uint8_t)routes[i].length;
		for (uint32_t bit = 0; bit < routes[i].length; bit += 8)
			value[length++] = (uint8_t)(routes[i].address >> (24 - bit));
		memcpy(value + length, &via, sizeof(via));
		length += sizeof(via);
	}
	put_option(reply, OPTION_ROUTES, value, length);
}

static void
put_settings(struct dhcp_reply *reply, const struct request *request,
    const struct roster_network *network, const struct roster_instance *instance)
{
	const uint16_t mtu = htons((uint16_t)network->mtu);
	uint32_t dns[ROSTER_DNS_MAX] = { 0 };

	put_number(reply, OPTION_MASK, (uint32_t)(UINT64_MAX << (32 - instance->subnet.length)));
	put_number(reply, OPTION_ROUTER, instance->gateway);
	put_option(reply, OPTION_MTU, &mtu, sizeof(mtu));
	for (uint32_t i = 0; i < network->dns_count; i++)
		dns[i] = htonl(network->dns[i]);
	put_option(reply, OPTION_DNS, dns, network->dns_count * sizeof(dns[0]));
	if (request->wants_routes)
		put_routes(reply, network, instance->gateway);
}

static void
put_names(struct dhcp_reply *reply, struct slice hostname)
{
	struct slice host, domain = hostname;

	syntax_cut(&domain, '.', &host);
	put_option(reply, OPTION_HOSTNAME, host.data, host.length);
	put_option(reply, OPTION_DOMAIN, domain.data, domain.length);
}

bool
dhcp_answer(const struct roster_network *network, const struct roster_instance *instance,
    struct slice bytes, struct dhcp_reply *reply)
{
	struct request request = { 0 };

	if (!read_request(bytes, &request))
		return false;
	const uint8_t type = (uint8_t)decide(&request, network->server, instance);
	if (type == TYPE_NONE)
		return false;
	const bool leases = type != TYPE_NAK && request.type != TYPE_INFORM;
	struct header header = { .op = BOOTREPLY,
		.hardware = ETHERNET,
		.mac_length = ROSTER_MAC_SIZE,
		.transaction = request.header.transaction,
		.flags = request.header.flags,
		.client = type == TYPE_ACK ? request.header.client : 0,
		.yours = leases ? htonl(instance->address) : 0,
		.cookie = htonl(COOKIE) };

	memcpy(header.mac, instance->mac, ROSTER_MAC_SIZE);
	*reply = (struct dhcp_reply){ .length = sizeof(header),
		.unicast = header.client == htonl(instance->address) };
	memcpy(reply->bytes, &header, sizeof(header));
	put_option(reply, OPTION_TYPE, &type, sizeof(type));
	put_number(reply, OPTION_SERVER, network->server);
	if (leases) {
		put_number(reply, OPTION_LEASE, DHCP_LEASE_SECONDS);
		put_number(reply, OPTION_RENEW, DHCP_RENEW_SECONDS);
		put_number(reply, OPTION_REBIND, DHCP_REBIND_SECONDS);
	}
	if (type != TYPE_NAK)
		put_settings(reply, &request, network, instance);
	put_option(reply, OPTION_CLIENT_ID, request.client_id.data, request.client_id.length);
	if (type != TYPE_NAK)
		put_names(reply, instance->hostname);
	reply->bytes[reply->length++] = OPTION_END;
	if (reply->length < BOOTP_LENGTH)
		reply->length = BOOTP_LENGTH;
	return true;
}
