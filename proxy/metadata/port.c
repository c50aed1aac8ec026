#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/slice.h"
#include "proxy/metadata/port.h"

static struct roster_network network;
static struct hash ports;     /* by address */
static struct message roster; /* which holds their text */

const struct roster_network *
ports_network(void)
{
	return &network;
}

struct port *
ports_find(uint32_t address)
{
	return hash_get(&ports, &address, sizeof(address));
}

/* The port that the instance had, which is taken out of the table, or else a new one. */
static struct port *
claim(const struct roster_instance *instance)
{
	struct port *port = ports_find(instance->address);

	if (port != NULL && slice_equal(port->instance.id, instance->id) &&
	    memcmp(port->instance.mac, instance->mac, sizeof(instance->mac)) == 0)
		return hash_remove(&ports, &instance->address, sizeof(instance->address));
	port = calloc(1, sizeof(*port));
	if (port != NULL)
		TAILQ_INIT(&port->visitors);
	return port;
}

static int
load_port(struct message *contents, struct hash *next)
{
	struct roster_instance instance = { 0 };

	roster_get_instance(contents, &instance);
	if (contents->failed || hash_get(next, &instance.address, sizeof(instance.address)) != NULL)
		return -EBADMSG;
	struct port *port = claim(&instance);
	if (port == NULL)
		return -ENOMEM;
	port->instance = instance;
	const int error = hash_put(next, &instance.address, sizeof(instance.address), port);
	if (error != 0)
		free(port);
	return error;
}

int
ports_load(struct message *contents, void (*leaving)(struct port *port))
{
	struct hash next = { 0 };
	int error = contents->type == ROSTER_CONTENTS ? 0 : -EBADMSG;

	roster_get_network(contents, &network);
	while (error == 0 && contents->fields > 0)
		error = load_port(contents, &next);
	HASH_FOREACH (entry, &ports)
		leaving(entry->value);
	hash_free(&ports, free);
	ports = next;
	message_free(&roster);
	roster = *contents;
	return error != 0 ? error : message_end(&roster);
}

/* "spent" is the time until which the port's allowance is used up. */
bool
port_spend(uint64_t *spent, uint32_t rate, uint64_t now_ms)
{
	const uint64_t until = (*spent > now_ms ? *spent : now_ms) + 1000 / rate;

	if (until > now_ms + (uint64_t)PORT_BURST_SECONDS * 1000)
		return false;
	*spent = until;
	return true;
}
