#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/overlay/ports.h"
#include "monitor/switch/bridge.h"
#include "privsep/log.h"

#define MARK "external_ids:" INVENTORY_VNI "=%u"
#define SECURE "set Bridge %s fail_mode=secure controller=[] protocols=[] datapath_type=%s " MARK
#define TUNNEL_OPTIONS_SIZE 64
#define FLUSHES_MAX 32 /* in a request: each walks the whole of the tracker's table */

/* A port that the plan calls for. */
struct wanted {
	char name[OVERLAY_NAME_SIZE];
	const char *bridge;
	char options[TUNNEL_OPTIONS_SIZE]; /* of the tunnel, which alone has no device */
	uint32_t device;                   /* its index, or 0 */
	uint32_t address;                  /* of a TAP's VM, or 0 */
	size_t record;                     /* which takes the blame for it */
	uint32_t *number;
};

static const struct inventory_bridge *
find_bridge(const struct database *database, const char *name)
{
	return hash_get(&database->inventory.bridges, name, strlen(name));
}

static const struct inventory_port *
find_port(const struct database *database, const char *name)
{
	return hash_get(&database->inventory.ports, name, strlen(name));
}

static struct wanted *
want(struct hash *all, const char *name, const char *bridge, size_t record, uint32_t *number)
{
	struct wanted *wanted = hash_get(all, name, strlen(name));

	if (wanted != NULL)
		return wanted;
	wanted = calloc(1, sizeof(*wanted));
	if (wanted == NULL || hash_put(all, name, strlen(name), wanted) != 0)
		log_fatal("out of memory");
	snprintf(wanted->name, sizeof(wanted->name), "%s", name);
	wanted->bridge = bridge;
	wanted->device = if_nametoindex(name);
	wanted->record = record;
	wanted->number = number;
	return wanted;
}

static void
list_wanted(struct vpc *vpc, struct hash *all)
{
	char names[LINK_COUNT][OVERLAY_NAME_SIZE];
	uint32_t *links = vpc->links;
	const char *bridge = vpc->bridge;

	snprintf(names[LINK_TUNNEL], OVERLAY_NAME_SIZE, OVERLAY_TUNNEL, vpc->vni);
	snprintf(names[LINK_ROUTER], OVERLAY_NAME_SIZE, OVERLAY_VETH_ROUTER, vpc->vni);
	snprintf(names[LINK_UPLINK], OVERLAY_NAME_SIZE, OVERLAY_VETH_UPLINK, vpc->vni);
	snprintf(names[LINK_PODS], OVERLAY_NAME_SIZE, OVERLAY_VETH_PODS, vpc->vni);
	snprintf(names[LINK_METADATA], OVERLAY_NAME_SIZE, OVERLAY_VETH_METADATA, vpc->vni);
	struct wanted *tunnel = want(all, names[LINK_TUNNEL], bridge, 0, &links[LINK_TUNNEL]);
	tunnel->device = 0;
	snprintf(tunnel->options, sizeof(tunnel->options), "key=%u local_ip=%s remote_ip=flow",
	    vpc->vni, IP_TEXT(vpc->settings->underlay));
	for (size_t i = 0; i < vpc->plan.count; i++) {
		const struct overlay_record *record = &vpc->plan.records[i];

		if (record->kind == OVERLAY_ROUTER) {
			want(all, names[LINK_ROUTER], bridge, i, &links[LINK_ROUTER]);
			want(all, names[LINK_UPLINK], vpc->settings->uplink_bridge, i,
			    &links[LINK_UPLINK]);
		} else if (record->kind == OVERLAY_PORT && record->port.tap[0] == '\0') {
			want(all, names[LINK_PODS], bridge, 0, &links[LINK_PODS]);
		} else if (record->kind == OVERLAY_PORT) {
			want(all, names[LINK_METADATA], bridge, 0, &links[LINK_METADATA]);
			want(all, record->port.tap, bridge, i, &vpc->states[i].port)->address =
			    record->port.address;
		}
	}
}

static bool
is_on(const struct inventory_port *port, const char *bridge)
{
	return port->bridge != NULL && strcmp(port->bridge->name, bridge) == 0;
}

/* A device that was made anew has another index, and the switch may still hold the old one. */
static bool
stands(const struct vpc *vpc, const struct inventory_port *port, const struct wanted *wanted)
{
	return port->vni == vpc->vni && is_on(port, wanted->bridge) && port->number != 0 &&
	    port->device == wanted->device && port->address == wanted->address &&
	    strcmp(port->options, wanted->options) == 0 &&
	    strcmp(port->type, wanted->options[0] != '\0' ? "vxlan" : "") == 0;
}

/* Whoever launched a VM may have put its TAP on our bridge already. */
static bool
is_ours(const struct vpc *vpc, const struct inventory_port *port, const struct wanted *wanted)
{
	return port->vni == vpc->vni || (wanted != NULL && is_on(port, vpc->bridge));
}

/* The names of others are not trusted to be single words. */
static bool
is_plain(const char *name)
{
	const size_t length = strspn(name, SWITCH_NAME_LETTERS);

	return length < NAME_SIZE && name[length] == '\0' && strchr("-.", name[0]) == NULL;
}

static void
remove_port(struct database *database, const struct inventory_port *port)
{
	if (is_plain(port->name) && port->bridge != NULL && !is_on(port, port->name))
		database_change(database, "--if-exists del-port %s", port->name);
}

static void
add_port(struct vpc *vpc, struct database *database, const struct wanted *wanted)
{
	const struct inventory_port *port = find_port(database, wanted->name);
	const char *name = wanted->name;

	if (port != NULL && stands(vpc, port, wanted))
		return;
	if (port != NULL && !is_ours(vpc, port, wanted))
		vpc_fault(vpc, wanted->record, EBUSY, "%s is already a port of %s", name,
		    port->bridge != NULL ? port->bridge->name : "a bond");
	else if (wanted->bridge != vpc->bridge && find_bridge(database, wanted->bridge) == NULL)
		vpc_fault(vpc, wanted->record, ENODEV, "there is no bridge %s (vpc.uplink_bridge)",
		    wanted->bridge);
	else if (wanted->options[0] != '\0')
		database_change(database,
		    "add-port %s %s " MARK " -- set Interface %s type=vxlan options:key=%u "
		    "options:local_ip=%s options:remote_ip=flow",
		    wanted->bridge, name, vpc->vni, name, vpc->vni,
		    IP_TEXT(vpc->settings->underlay));
	else if (wanted->device == 0)
		vpc_fault(vpc, wanted->record, ENODEV, "there is no device %s", name);
	else
		database_change(database,
		    "add-port %s %s " MARK " external_ids:" INVENTORY_DEVICE
		    "=%u external_ids:" INVENTORY_ADDRESS "=%u",
		    wanted->bridge, name, vpc->vni, wanted->device, wanted->address);
}

/* Whoever has one of these addresses next must not get the answers to what its last holder sent. */
static void
forget_callers(
    const struct vpc *vpc, struct database *database, const uint32_t *addresses, size_t count)
{
	struct buffer ignored = { 0 };
	bool done = count <= FLUSHES_MAX;

	for (size_t i = 0; done && i < count; i++)
		done = bridge_flush_caller(database->run_dir, vpc->bridge, vpc->zone,
		           IP_TEXT(addresses[i]), &ignored) == 0;
	if (!done && database->error == 0)
		database->error =
		    bridge_flush_zone(database->run_dir, vpc->bridge, vpc->zone, database->fault);
	buffer_free(&ignored);
}

static void
change(struct vpc *vpc, struct database *database, const struct hash *all)
{
	const struct inventory_bridge *bridge = find_bridge(database, vpc->bridge);
	const char *datapath = vpc->settings->userspace ? "netdev" : "system";
	uint32_t freed[FLUSHES_MAX];
	size_t count = 0;

	HASH_FOREACH (entry, &database->inventory.ports) {
		const struct wanted *wanted = hash_get(all, entry->key, entry->length);
		const struct inventory_port *port = entry->value;

		if (!is_ours(vpc, port, wanted) || (wanted != NULL && stands(vpc, port, wanted)))
			continue;
		remove_port(database, port);
		if (port->address != 0 && is_on(port, vpc->bridge))
			freed[count++ % FLUSHES_MAX] = port->address;
	}
	/* Within one transaction the switch would not let go of a device and open it again. */
	database_commit(database);
	forget_callers(vpc, database, freed, count);
	if (bridge == NULL)
		database_change(
		    database, "add-br %s -- " SECURE, vpc->bridge, vpc->bridge, datapath, vpc->vni);
	else if (!bridge->secure || strcmp(bridge->datapath, datapath) != 0)
		database_change(database, SECURE, vpc->bridge, datapath, vpc->vni);
	HASH_FOREACH (entry, all)
		add_port(vpc, database, entry->value);
	database_commit(database);
}

static void
note_numbers(struct vpc *vpc, const struct database *database, const struct hash *all)
{
	HASH_FOREACH (entry, all) {
		const struct wanted *wanted = entry->value;
		const struct inventory_port *port = find_port(database, wanted->name);

		if (port != NULL && stands(vpc, port, wanted))
			*wanted->number = port->number;
		else
			vpc_fault(vpc, wanted->record, ENODEV,
			    "the switch did not attach %s; see ovs-vsctl show", wanted->name);
	}
}

int
ports_apply(struct vpc *vpc, struct database *database)
{
	struct hash all = { 0 };
	int error = database_read(database);

	if (error != 0)
		return error;
	const struct inventory_bridge *bridge = find_bridge(database, vpc->bridge);
	const bool is_new = bridge == NULL;
	if (!is_new && bridge->vni != vpc->vni) {
		buffer_printf(database->fault,
		    "bridge %s is another's: it lacks external_ids:" INVENTORY_VNI "=%u",
		    vpc->bridge, vpc->vni);
		return -EEXIST;
	}
	list_wanted(vpc, &all);
	change(vpc, database, &all);
	vpc->summary.repaired = database->made;
	if (is_new)
		error = database->error;
	if (error == 0 && database->made > 0)
		error = database_read(database);
	/* The last VPC with this VNI may have been another tenant's. */
	if (error == 0 && is_new)
		error =
		    bridge_flush_zone(database->run_dir, vpc->bridge, vpc->zone, database->fault);
	if (error == 0)
		note_numbers(vpc, database, &all);
	hash_free(&all, free);
	return error;
}

static bool
is_left_over(const struct overlay_settings *settings, const struct hash *kept, uint32_t vni)
{
	return vni >= settings->vni_start && vni <= settings->vni_end &&
	    hash_get(kept, &vni, sizeof(vni)) == NULL;
}

static bool
is_left_over_bridge(const struct overlay_settings *settings, const struct hash *kept,
    const struct inventory_bridge *bridge)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), OVERLAY_BRIDGE, bridge->vni);
	return is_left_over(settings, kept, bridge->vni) && strcmp(name, bridge->name) == 0;
}

int
ports_prune(
    const struct overlay_settings *settings, const struct hash *kept, struct database *database)
{
	const int error = database_read(database);

	if (error != 0)
		return error;
	HASH_FOREACH (entry, &database->inventory.ports) {
		const struct inventory_port *port = entry->value;

		if (port->bridge != NULL && is_left_over(settings, kept, port->vni) &&
		    !is_left_over_bridge(settings, kept, port->bridge))
			remove_port(database, port);
	}
	HASH_FOREACH (entry, &database->inventory.bridges) {
		const struct inventory_bridge *bridge = entry->value;

		if (is_left_over_bridge(settings, kept, bridge))
			database_change(database, "--if-exists del-br %s", bridge->name);
	}
	return database_commit(database);
}
