/* Whatever ovs-vsctl lists, each port is found by its name and is on a bridge that was listed. */
#include <string.h>

#include "monitor/overlay/inventory.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct inventory inventory = { 0 };
	const int error = inventory_read(&inventory, (struct slice){ (const char *)data, size });

	HASH_FOREACH (entry, &inventory.ports) {
		const struct inventory_port *port = entry->value;
		const struct inventory_bridge *bridge = port->bridge;

		REQUIRE(error == 0 &&
		    hash_get(&inventory.ports, port->name, strlen(port->name)) == port);
		REQUIRE(bridge == NULL ||
		    hash_get(&inventory.bridges, bridge->name, strlen(bridge->name)) == bridge);
	}
	inventory_free(&inventory);
	return 0;
}
