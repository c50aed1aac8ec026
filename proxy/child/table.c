#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "privsep/file.h"
#include "privsep/monitor.h"
#include "proxy/child/table.h"

#define FIELDS_PER_ENDPOINT 15

void
endpoint_put(struct message *message, const struct endpoint *endpoint)
{
	message_put_number(message, endpoint->id);
	message_put_number(message, endpoint->network);
	message_put_number(message, endpoint->generation);
	message_put_string(message, endpoint->pod);
	message_put_string(message, endpoint->tenant);
	message_put_string(message, endpoint->workload);
	message_put_address(message, &endpoint->address);
	message_put_number(message, endpoint->state);
	message_put_number(message, endpoint->leaving);
	message_put_number(message, endpoint->worker);
	message_put_string(message, endpoint->token);
	message_put_number(message, endpoint->origin);
	message_put_number(message, endpoint->cid);
	message_put_string(message, endpoint->vsock_path);
	message_put_bytes(message, endpoint->ports, endpoint->port_count * sizeof(uint16_t));
}

int
endpoint_get_basic(struct message *message, struct endpoint *endpoint)
{
	uint32_t state;

	*endpoint = (struct endpoint){ 0 };
	message_get_u32(message, &endpoint->id);
	message_get_u32(message, &endpoint->network);
	message_get_u64(message, &endpoint->generation);
	message_get_string(message, endpoint->pod, sizeof(endpoint->pod));
	message_get_string(message, endpoint->tenant, sizeof(endpoint->tenant));
	message_get_string(message, endpoint->workload, sizeof(endpoint->workload));
	message_get_address(message, &endpoint->address);
	message_get_u32(message, &state);
	message_get_bool(message, &endpoint->leaving);
	message_get_u32(message, &endpoint->worker);
	if (message_get_string(message, endpoint->token, sizeof(endpoint->token)) != 0 ||
	    endpoint->id == 0 || state > ENDPOINT_DRAINING || endpoint->worker > WORKERS_MAX)
		return -EBADMSG;
	endpoint->state = (enum endpoint_state)state;
	return 0;
}

int
endpoint_get(struct message *message, struct endpoint *endpoint)
{
	struct slice ports;
	uint32_t origin;

	if (endpoint_get_basic(message, endpoint) != 0)
		return -EBADMSG;
	message_get_u32(message, &origin);
	message_get_u32(message, &endpoint->cid);
	message_get_string(message, endpoint->vsock_path, sizeof(endpoint->vsock_path));
	if (message_get_bytes(message, &ports) != 0 || origin > ORIGIN_STREAM ||
	    ports.length > sizeof(endpoint->ports))
		return -EBADMSG;
	endpoint->origin = (enum endpoint_origin)origin;
	endpoint->port_count = (uint32_t)(ports.length / sizeof(uint16_t));
	if (ports.length > 0)
		memcpy(endpoint->ports, ports.data, ports.length);
	return 0;
}

bool
endpoint_is_cgroup(const struct endpoint *endpoint)
{
	return address_equal(&endpoint->address, &(struct address){ 0 });
}

bool
endpoint_is_on_subnet(const struct endpoint *endpoint)
{
	return endpoint->network == 0 && !endpoint_is_cgroup(endpoint);
}

bool
endpoint_serves_port(const struct endpoint *endpoint, uint16_t port)
{
	for (size_t i = 0; i < endpoint->port_count; i++) {
		if (endpoint->ports[i] == port)
			return true;
	}
	return endpoint->port_count == 0;
}

const char *
endpoint_placeholder(
    const struct endpoint *endpoint, const char *credential, char text[PLACEHOLDER_SIZE])
{
	/* The token comes last, so that no placeholder is the start of another. */
	snprintf(text, PLACEHOLDER_SIZE, "nova_%.63s_%s", credential, endpoint->token);
	return text;
}

static int
read_endpoints(struct message *message, struct table *table)
{
	table->count = message->fields / FIELDS_PER_ENDPOINT;
	if (table->count > ENDPOINTS_MAX)
		return -EBADMSG;
	table->endpoints = calloc(table->count + 1, sizeof(*table->endpoints));
	if (table->endpoints == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < table->count; i++) {
		struct endpoint *endpoint = &table->endpoints[i];

		if (endpoint_get(message, endpoint) != 0)
			return -EBADMSG;
		const struct address key = address_key(endpoint->network, &endpoint->address);
		if (hash_put(&table->by_id, &endpoint->id, sizeof(endpoint->id), endpoint) != 0 ||
		    hash_put(&table->by_address, &key, sizeof(key), endpoint) != 0)
			return -ENOMEM;
		if (endpoint->cid != 0 &&
		    hash_put(&table->by_cid, &endpoint->cid, sizeof(endpoint->cid), endpoint) != 0)
			return -ENOMEM;
	}
	return message_end(message);
}

int
table_load(int fd, struct table *table)
{
	struct message message = { .fd = -1 };
	int error = file_read_sealed(fd, &message.bytes);

	*table = (struct table){ 0 };
	if (error == 0)
		error = message_open(&message);
	if (error == 0)
		error = read_endpoints(&message, table);
	if (error != 0)
		table_free(table);
	message_free(&message);
	return error;
}

void
table_free(struct table *table)
{
	hash_free(&table->by_id, NULL);
	hash_free(&table->by_address, NULL);
	hash_free(&table->by_cid, NULL);
	free(table->endpoints);
	*table = (struct table){ 0 };
}

const struct endpoint *
table_find(const struct table *table, uint32_t id)
{
	return hash_get(&table->by_id, &id, sizeof(id));
}

const struct endpoint *
table_find_address(const struct table *table, uint32_t network, const struct address *address)
{
	const struct address key = address_key(network, address);

	/* An IPv6 address may have the bytes of some key. */
	return address_is_ipv4(address) ? table_find_key(table, &key) : NULL;
}

const struct endpoint *
table_find_key(const struct table *table, const struct address *key)
{
	return hash_get(&table->by_address, key, sizeof(*key));
}

const struct endpoint *
table_find_cid(const struct table *table, uint32_t cid)
{
	return hash_get(&table->by_cid, &cid, sizeof(cid));
}
