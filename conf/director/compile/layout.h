/*
 * The compiler: from a project's objects to what each host of one VPC must have. It is pure: it
 * does no I/O, changes none of its sources, and gives the same for the same. The objects that it
 * makes are described in nova-session(7).
 */
#ifndef CONF_DIRECTOR_COMPILE_LAYOUT_H
#define CONF_DIRECTOR_COMPILE_LAYOUT_H

#include "conf/director/store/object.h"
#include "privsep/address.h"

#define LAYOUT_VERSION 1
#define LAYOUT_NAME "vpc-%u" /* of the directive, and how its objects' names begin */
#define LAYOUT_PORT_SIZE (NAME_SIZE + 8)

/* All that the compiler needs of a Node. It has no padding, and is compared as bytes. */
struct layout_node {
	char name[NAME_SIZE];
	char organization[NAME_SIZE];     /* that it is reserved for, or empty */
	char underlay[ADDRESS_TEXT_SIZE]; /* empty if it serves no VPC */
	bool described, connected, gateway, labelled;
};

/* Each list is by name. All but the last are one project's. */
struct layout_sources {
	struct store_list subnets, groups, machines, pods, workloads, floating, overrides;
	const struct hash *nodes; /* struct layout_node, by name */
	bool suspended;
};

/* A VM's interface, or a pod. It borrows from the sources. */
struct layout_port {
	char name[LAYOUT_PORT_SIZE];
	const struct store_object *owner;
	const struct store_object *override; /* the operator's PortSecurity for its TAP */
	const char *node;                    /* empty until it has one */
	const struct layout_node *host;      /* NULL unless that node serves VPCs */
	const char *address, *mac, *tap;     /* the last is NULL for a pod */
	const json_t *groups;
};

struct layout_router {
	const struct layout_node *host;  /* NULL: there is none */
	char address[ADDRESS_TEXT_SIZE]; /* with the pool's length */
	char next_hop[ADDRESS_TEXT_SIZE];
};

struct layout {
	const struct layout_sources *sources;
	const struct store_object *vpc;
	uint32_t vni;
	struct layout_port *ports; /* those with no host too */
	size_t port_count, hosted_count;
	struct layout_router router; /* the caller's to fill, before layout_compile() */
	struct arena arena;
};

/* layout.c */

void layout_node_read(
    const struct store_object *object, const char *gateway_label, struct layout_node *node);
/* Under the key "vni"; or 0. */
uint32_t layout_vni(const json_t *object);
/* Finds the VPC's ports. */
void layout_start(
    struct layout *layout, const struct layout_sources *sources, const struct store_object *vpc);
void layout_free(struct layout *layout);
/* The pinned node alone; else the last one; else the best that can be a gateway. Or NULL. */
const struct layout_node *layout_choose_gateway(const struct layout *layout);
/* The VM's port to which that FloatingIP is attached, or NULL. */
const struct layout_port *layout_attached(
    const struct layout *layout, const struct store_object *floating);
/* The object of that name in a list, or NULL. */
const struct store_object *layout_find(const struct store_list *list, const char *name);
const char *layout_port_name(
    const struct store_object *machine, size_t interface, char name[LAYOUT_PORT_SIZE]);

/* hosts.c */

/* Gives { node: [object...] }, to release. */
json_t *layout_compile(const struct layout *layout);

#endif
