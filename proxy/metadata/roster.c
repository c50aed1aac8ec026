#include "proxy/metadata/roster.h"

static void
put_range(struct message *message, struct overlay_range range)
{
	message_put_number(message, range.address);
	message_put_number(message, range.length);
}

static void
get_range(struct message *message, struct overlay_range *range)
{
	message_get_u32(message, &range->address);
	range->length = message_get_up_to(message, 32);
}

void
roster_put_network(struct message *message, const struct roster_network *network)
{
	message_put_number(message, network->vni);
	message_put_number(message, network->mtu);
	message_put_number(message, network->server);
	put_range(message, network->range);
	message_put_number(message, network->dns_count);
	for (uint32_t i = 0; i < network->dns_count; i++)
		message_put_number(message, network->dns[i]);
}

void
roster_get_network(struct message *message, struct roster_network *network)
{
	message_get_u32(message, &network->vni);
	network->mtu = message_get_up_to(message, UINT16_MAX);
	message_get_u32(message, &network->server);
	get_range(message, &network->range);
	network->dns_count = message_get_up_to(message, ROSTER_DNS_MAX);
	for (uint32_t i = 0; i < network->dns_count; i++)
		message_get_u32(message, &network->dns[i]);
}

void
roster_put_instance(struct message *message, const struct roster_instance *instance)
{
	const struct slice texts[] = { instance->id, instance->hostname, instance->zone,
		instance->user_data, instance->keys };

	message_put_number(message, instance->address);
	message_put_number(message, instance->gateway);
	put_range(message, instance->subnet);
	message_put_bytes(message, instance->mac, sizeof(instance->mac));
	message_put_number(message, instance->dhcp);
	for (size_t i = 0; i < COUNT(texts); i++)
		message_put_bytes(message, texts[i].data, texts[i].length);
}

void
roster_get_instance(struct message *message, struct roster_instance *instance)
{
	struct slice *const texts[] = { &instance->id, &instance->hostname, &instance->zone,
		&instance->user_data, &instance->keys };

	message_get_u32(message, &instance->address);
	message_get_u32(message, &instance->gateway);
	get_range(message, &instance->subnet);
	message_get_exact(message, instance->mac, sizeof(instance->mac));
	message_get_bool(message, &instance->dhcp);
	for (size_t i = 0; i < COUNT(texts); i++)
		message_get_bytes(message, texts[i]);
}
