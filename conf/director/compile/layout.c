#include <stdio.h>
#include <stdlib.h>

#include "conf/director/compile/layout.h"
#include "conf/director/model/document.h"
#include "conf/director/model/namespace.h"
#include "conf/director/place/pod.h"
#include "conf/session/session.h"

#define TAP_KEY_SIZE ((size_t)2 * NAME_SIZE)

static bool
has_label(const json_t *labels, const char *key)
{
	const json_t *value = json_object_get(labels, key);

	return value != NULL && strcasecmp(document_text(labels, key), "false") != 0;
}

void
layout_node_read(
    const struct store_object *object, const char *gateway_label, struct layout_node *node)
{
	const json_t *capabilities = json_object_get(object->status, "capabilities");
	const json_t *vpc = NULL;

	for (size_t i = 0; i < json_array_size(capabilities); i++) {
		const char *each = json_string_value(json_array_get(capabilities, i));

		if (each != NULL && strcmp(each, CAPABILITY_VPC) == 0)
			vpc = json_object_get(object->status, "vpc");
	}
	*node = (struct layout_node){
		.described = json_object_get(object->status, "subnet") != NULL,
		.connected = json_is_true(json_object_get(object->status, "connected")),
		.gateway = json_is_true(json_object_get(vpc, "gateway")),
		.labelled = has_label(object->labels, gateway_label) ||
		    has_label(json_object_get(object->status, "labels"), gateway_label),
	};
	snprintf(node->name, sizeof(node->name), "%.63s", object->name);
	snprintf(node->organization, sizeof(node->organization), "%s",
	    document_text(object->spec, "organization"));
	snprintf(node->underlay, sizeof(node->underlay), "%s", document_text(vpc, "underlay"));
}

static int
compare_name(const void *name, const void *object)
{
	return strcmp(name, ((const struct store_object *)object)->name);
}

const struct store_object *
layout_find(const struct store_list *list, const char *name)
{
	if (list->count == 0)
		return NULL;
	return bsearch(name, list->items, list->count, sizeof(*list->items), compare_name);
}

const char *
layout_port_name(const struct store_object *machine, size_t interface, char name[LAYOUT_PORT_SIZE])
{
	snprintf(name, LAYOUT_PORT_SIZE, "vm-%.8s-nic%zu", machine->uid, interface);
	return name;
}

uint32_t
layout_vni(const json_t *object)
{
	return (uint32_t)json_integer_value(json_object_get(object, "vni"));
}

static void
add_port(struct layout *layout, struct layout_port *port)
{
	const struct layout_node *node =
	    hash_get(layout->sources->nodes, port->node, strlen(port->node));

	if (node != NULL && node->underlay[0] != '\0') {
		port->host = node;
		layout->hosted_count++;
	}
	ARENA_APPEND(&layout->arena, layout->ports, layout->port_count, *port);
}

/* Names a TAP of that node, or with "" of any. Returns the length. */
static size_t
name_tap(const char *node, const char *tap, char key[TAP_KEY_SIZE])
{
	snprintf(key, TAP_KEY_SIZE, "%s/%s", node, tap);
	return strlen(key);
}

static const struct store_object *
find_override(const struct hash *taps, const struct layout_port *port)
{
	char key[TAP_KEY_SIZE];
	const struct store_object *found =
	    hash_get(taps, key, name_tap(port->node, port->tap, key));

	return found != NULL ? found : hash_get(taps, key, name_tap("", port->tap, key));
}

static void
add_interfaces(struct layout *layout, const struct store_object *machine, const struct hash *taps)
{
	const json_t *wanted = json_object_get(machine->spec, "networkInterfaces");
	const json_t *given = json_object_get(machine->status, "interfaces");

	for (size_t i = 0; i < json_array_size(given); i++) {
		const json_t *interface = json_array_get(given, i);

		if (layout_vni(interface) != layout->vni)
			continue;
		struct layout_port port = {
			.owner = machine,
			.node = document_text(machine->spec, "node"),
			.address = document_text(interface, "address"),
			.mac = document_text(interface, "mac"),
			.tap = document_text(interface, "tap"),
			.groups = json_object_get(
			    json_object_get(json_array_get(wanted, i), "vpc"), "securityGroups"),
		};

		layout_port_name(machine, i, port.name);
		port.override = find_override(taps, &port);
		/* Frames for it must go to the MAC that it may answer from. */
		if (port.override != NULL && document_text(port.override->spec, "allowedMac")[0])
			port.mac = document_text(port.override->spec, "allowedMac");
		add_port(layout, &port);
	}
}

/* A pod that outlives its Workload, or that one's stay in the VPC, has the groups it began with. */
static void
add_pod(struct layout *layout, const struct store_object *pod)
{
	const json_t *vpc = json_object_get(pod->spec, "vpc");

	if (layout_vni(vpc) != layout->vni)
		return;
	const struct store_object *workload =
	    layout_find(&layout->sources->workloads, pod_workload_name(pod->spec));
	const json_t *wanted = workload != NULL ? json_object_get(workload->spec, "vpc") : NULL;
	const bool follows = strcmp(document_text(wanted, "name"), layout->vpc->name) == 0;
	struct layout_port port = {
		.owner = pod,
		.node = pod->owner,
		.address = document_text(vpc, "address"),
		.mac = document_text(vpc, "mac"),
		.groups = json_object_get(follows ? wanted : vpc, "securityGroups"),
	};

	snprintf(port.name, sizeof(port.name), "pod-%.63s", pod->name);
	add_port(layout, &port);
}

void
layout_start(
    struct layout *layout, const struct layout_sources *sources, const struct store_object *vpc)
{
	struct hash taps = { 0 };

	*layout = (struct layout){ .sources = sources, .vpc = vpc, .vni = layout_vni(vpc->status) };
	for (size_t i = 0; i < sources->overrides.count; i++) {
		const struct store_object *each = &sources->overrides.items[i];
		char key[TAP_KEY_SIZE];
		const size_t length = name_tap(
		    document_text(each->spec, "node"), document_text(each->spec, "tap"), key);

		if (hash_get(&taps, key, length) == NULL)
			arena_index(&taps, key, length, each);
	}
	for (size_t i = 0; i < sources->machines.count; i++)
		add_interfaces(layout, &sources->machines.items[i], &taps);
	for (size_t i = 0; i < sources->pods.count; i++)
		add_pod(layout, &sources->pods.items[i]);
	hash_free(&taps, NULL);
}

void
layout_free(struct layout *layout)
{
	arena_free(&layout->arena);
	*layout = (struct layout){ 0 };
}

static bool
can_route(const struct layout *layout, const struct layout_node *node)
{
	char organization[NAMESPACE_SIZE];

	namespace_organization(layout->vpc->namespace, organization);
	return node != NULL && node->gateway &&
	    (node->organization[0] == '\0' || strcmp(node->organization, organization) == 0);
}

static bool
is_better(const struct layout_node *one, const struct layout_node *other)
{
	if (one->labelled != other->labelled)
		return one->labelled;
	if (one->connected != other->connected)
		return one->connected;
	return strcmp(one->name, other->name) < 0;
}

const struct layout_node *
layout_choose_gateway(const struct layout *layout)
{
	const struct hash *nodes = layout->sources->nodes;
	const char *pinned = document_text(json_object_get(layout->vpc->spec, "router"), "node");
	const char *name =
	    pinned[0] != '\0' ? pinned : document_text(layout->vpc->status, "routerNode");
	const struct layout_node *best = hash_get(nodes, name, strlen(name));

	if (can_route(layout, best))
		return best;
	if (pinned[0] != '\0')
		return NULL;
	best = NULL;
	HASH_FOREACH (entry, nodes) {
		if (can_route(layout, entry->value) &&
		    (best == NULL || is_better(entry->value, best)))
			best = entry->value;
	}
	return best;
}

const struct layout_port *
layout_attached(const struct layout *layout, const struct store_object *floating)
{
	const char *machine = document_text(floating->status, "vm");
	const char *address = document_text(floating->status, "internalIP");

	if (strcmp(document_text(floating->status, "vpc"), layout->vpc->name) != 0)
		return NULL;
	for (size_t i = 0; i < layout->port_count; i++) {
		const struct layout_port *port = &layout->ports[i];

		if (port->tap != NULL && strcmp(port->owner->name, machine) == 0 &&
		    strcmp(port->address, address) == 0)
			return port;
	}
	return NULL;
}
