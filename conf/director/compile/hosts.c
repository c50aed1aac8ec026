/* Each host's objects, in the order in which they depend on each other. */
#include <stdlib.h>

#include "conf/director/compile/groups.h"
#include "conf/director/network/network.h"
#include "privsep/log.h"

struct host {
	const struct layout_node *node;
	const struct layout_port **ports;
	size_t port_count;
};

struct build {
	const struct layout *layout;
	struct host *hosts; /* by name */
	size_t host_count;
	struct groups groups;
	json_t *members, *segments; /* the same on every host */
	struct arena arena;
};

/* Takes the name and the spec. */
static void
add_object(json_t *objects, const char *kind, json_t *name, json_t *spec)
{
	document_append(objects, json_pack("{ss so so}", "kind", kind, "name", name, "spec", spec));
}

/* Takes the list. */
static void
add_all(json_t *objects, json_t *list)
{
	if (json_array_extend(objects, list) != 0)
		log_fatal("out of memory");
	json_decref(list);
}

static json_t *
list_at(const json_t *object, const char *key)
{
	json_t *list = json_object_get(object, key);

	return list != NULL ? json_incref(list) : json_array();
}

static struct host *
find_host(struct build *build, struct hash *known, const struct layout_node *node)
{
	struct host *host = hash_get(known, node->name, strlen(node->name));

	if (host == NULL) {
		host = &build->hosts[build->host_count++];
		host->node = node;
		arena_index(known, node->name, strlen(node->name), host);
	}
	return host;
}

static int
compare_hosts(const void *one, const void *other)
{
	return strcmp(
	    ((const struct host *)one)->node->name, ((const struct host *)other)->node->name);
}

static void
gather_hosts(struct build *build)
{
	const struct layout *layout = build->layout;
	struct hash known = { 0 };

	build->hosts = arena_array(&build->arena, layout->hosted_count + 1, sizeof(struct host));
	for (size_t i = 0; i < layout->port_count; i++) {
		const struct layout_port *port = &layout->ports[i];

		if (port->host == NULL)
			continue;
		struct host *host = find_host(build, &known, port->host);

		ARENA_APPEND(&build->arena, host->ports, host->port_count, port);
		json_array_append_new(build->members,
		    document_built(json_pack("{ss ss ss}", "address", port->address, "mac",
		        port->mac, "host", port->host->underlay)));
	}
	if (layout->router.host != NULL)
		find_host(build, &known, layout->router.host);
	hash_free(&known, NULL);
	qsort(build->hosts, build->host_count, sizeof(struct host), compare_hosts);
}

static void
gather_segments(struct build *build)
{
	const struct layout *layout = build->layout;

	for (size_t i = 0; i < layout->sources->subnets.count; i++) {
		const struct store_object *subnet = &layout->sources->subnets.items[i];

		if (strcmp(document_text(subnet->spec, "vpc"), layout->vpc->name) == 0)
			add_object(build->segments, "NetworkSegment",
			    json_sprintf(LAYOUT_NAME "-%s", layout->vni, subnet->name),
			    json_pack("{ss ss sb}", "cidr", document_text(subnet->spec, "cidr"),
			        "gateway", document_text(subnet->spec, "gateway"), "dhcp",
			        json_is_true(json_object_get(subnet->spec, "dhcp"))));
	}
}

static void
add_overlay(const struct build *build, const struct host *host, json_t *objects)
{
	const struct layout *layout = build->layout;
	const struct layout_node *gateway = layout->router.host;
	const json_t *spec = layout->vpc->spec;
	json_t *peers = document_built(json_array());

	for (size_t i = 0; i < build->host_count; i++) {
		if (&build->hosts[i] != host)
			json_array_append_new(
			    peers, document_built(json_string(build->hosts[i].node->underlay)));
	}
	add_object(objects, "OverlayNetwork", json_sprintf(LAYOUT_NAME, layout->vni),
	    json_pack("{sI ss sI so ss so ss* sO}", "vni", (json_int_t)layout->vni, "cidr",
	        document_text(spec, "cidr"), "mtu",
	        json_integer_value(json_object_get(spec, "mtu")), "dns", list_at(spec, "dns"),
	        "local", host->node->underlay, "peers", peers, "routerHost",
	        gateway != NULL ? gateway->underlay : NULL, "members", build->members));
}

static json_t *
describe_port(struct build *build, const struct layout_port *port, json_t *named)
{
	json_t *spec = document_built(json_pack("{ss ss ss s[o] sb}",
	    port->tap != NULL ? "tap" : "pod", port->tap != NULL ? port->tap : port->owner->name,
	    "address", port->address, "allowedMac", port->mac, "allowedIps",
	    json_sprintf("%s/32", port->address), "dhcpClientOnly", true));

	/* No rules, keys or user data, by which a tenant could make it too large to send. */
	if (build->layout->sources->suspended)
		json_object_update_new(spec,
		    document_built(
		        json_pack("{sb ss ss s{s[] s[]}}", "blocked", true, "defaultIngress",
		            "deny", "defaultEgress", "deny", "acl", "ingress", "egress")));
	else if (port->override != NULL)
		json_object_update(spec, port->override->spec);
	else
		groups_apply(&build->groups, port, spec, named);
	json_object_del(spec, "node"); /* an override's, which only chose the port */
	return spec;
}

static void
add_ports(struct build *build, const struct host *host, json_t *objects)
{
	json_t *ports = document_built(json_array()), *named = document_built(json_object()), *set;
	const char *group;

	for (size_t i = 0; i < host->port_count; i++)
		add_object(ports, "PortSecurity", json_string(host->ports[i]->name),
		    describe_port(build, host->ports[i], named));
	json_object_foreach (named, group, set) {
		add_object(objects, "AddressSet",
		    json_sprintf(LAYOUT_NAME "-set-%" JSON_INTEGER_FORMAT, build->layout->vni,
		        json_integer_value(json_object_get(set, "id"))),
		    json_incref(set));
	}
	add_all(objects, ports);
	json_decref(named);
}

static void
add_lease(const struct layout *layout, const struct layout_port *port, json_t *objects)
{
	const struct store_object *machine = port->owner;
	const char *hostname = document_text(machine->spec, "hostname");
	const json_t *served = layout->sources->suspended ? NULL : machine->spec;

	add_object(objects, "DHCPLease", json_string(port->name),
	    json_pack("{ss ss ss ss so sO* sO*}", "address", port->address, "mac", port->mac,
	        "hostname", hostname[0] != '\0' ? hostname : machine->name, "instanceId",
	        machine->uid, "sshKeys", list_at(served, "sshKeys"), "userData",
	        json_object_get(served, "userData"), "zone",
	        json_object_get(json_object_get(layout->vpc->spec, "router"), "zone")));
}

static void
add_router(const struct layout *layout, json_t *objects)
{
	add_object(objects, "VPCRouter", json_sprintf(NETWORK_ROUTER_NAME, layout->vni),
	    json_pack(
	        "{ss ss}", "address", layout->router.address, "nextHop", layout->router.next_hop));
	for (size_t i = 0; i < layout->sources->floating.count; i++) {
		const struct store_object *floating = &layout->sources->floating.items[i];
		const struct layout_port *port = layout_attached(layout, floating);

		if (port != NULL && port->host != NULL)
			add_object(objects, "ExternalIP",
			    json_sprintf(LAYOUT_NAME "-fip-%s", layout->vni, floating->name),
			    json_pack("{ss ss}", "address",
			        document_text(floating->status, "address"), "internalIP",
			        port->address));
	}
}

static json_t *
list_objects(struct build *build, const struct host *host)
{
	json_t *objects = document_built(json_array());

	add_overlay(build, host, objects);
	add_all(objects, json_incref(build->segments));
	add_ports(build, host, objects);
	for (size_t i = 0; i < host->port_count; i++) {
		if (host->ports[i]->tap != NULL)
			add_lease(build->layout, host->ports[i], objects);
	}
	if (host->node == build->layout->router.host)
		add_router(build->layout, objects);
	return objects;
}

json_t *
layout_compile(const struct layout *layout)
{
	struct build build = { .layout = layout,
		.members = document_built(json_array()),
		.segments = document_built(json_array()) };
	json_t *compiled = document_built(json_object());

	gather_hosts(&build);
	gather_segments(&build);
	groups_start(&build.groups, layout);
	for (size_t i = 0; i < build.host_count; i++)
		json_object_set_new(
		    compiled, build.hosts[i].node->name, list_objects(&build, &build.hosts[i]));
	groups_free(&build.groups);
	json_decref(build.members);
	json_decref(build.segments);
	arena_free(&build.arena);
	return compiled;
}
