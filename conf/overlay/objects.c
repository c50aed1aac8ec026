#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/overlay/intake.h"
#include "privsep/slice.h"

#define CONFLICTS_MAX 32 /* each costs another check of the whole plan */

static void
read_members(struct intake *intake, const json_t *spec)
{
	const json_t *peers = intake_list(intake, spec, "peers");
	const json_t *members = intake_list(intake, spec, "members");

	for (size_t i = 0; i < json_array_size(peers); i++)
		intake_add(intake, OVERLAY_PEER)->address =
		    intake_address(intake, json_array_get(peers, i), "peers");
	for (size_t i = 0; i < json_array_size(members); i++) {
		json_t *member = json_array_get(members, i);
		struct overlay_record *record = intake_add(intake, OVERLAY_MEMBER);

		intake_keys(intake, member, "a member", INTAKE_KEYS("address", "mac", "host"));
		record->member.address =
		    intake_address(intake, intake_find(member, "address"), "a member's address");
		record->member.host =
		    intake_address(intake, intake_find(member, "host"), "a member's host");
		intake_mac(
		    intake, intake_find(member, "mac"), "a member's mac", record->member.mac);
	}
}

static void
read_network(struct intake *intake, json_t *spec)
{
	const struct overlay_settings *settings = intake->settings;
	const json_t *dns = intake_list(intake, spec, "dns"), *local = intake_find(spec, "local");
	const json_t *router = intake_find(spec, "routerHost");
	struct host_objects *objects = intake->objects;
	struct overlay_record *record = intake_add(intake, OVERLAY_NETWORK);

	intake_keys(intake, spec, "spec",
	    INTAKE_KEYS("vni", "cidr", "mtu", "dns", "local", "peers", "routerHost", "members"));
	record->network.vni =
	    intake_number(intake, intake_find(spec, "vni"), "vni", objects->vni, objects->vni);
	if (objects->vni < settings->vni_start || objects->vni > settings->vni_end)
		intake_fail(intake,
		    "its VNI is outside this host's vpc.vni_start to vni_end, %u to %u",
		    settings->vni_start, settings->vni_end);
	if (intake_address(intake, local, "local") != settings->underlay)
		intake_fail(intake, "local must be this host's vpc.underlay");
	record->network.range = intake_range(intake, intake_find(spec, "cidr"), "cidr");
	record->network.mtu = objects->mtu = intake_number(
	    intake, intake_find(spec, "mtu"), "mtu", OVERLAY_MTU_MIN, OVERLAY_MTU_MAX);
	if (router != NULL)
		record->network.router_host = intake_address(intake, router, "routerHost");
	if (json_array_size(dns) > OBJECTS_DNS_MAX)
		intake_fail(intake, "dns has more than %d servers", OBJECTS_DNS_MAX);
	for (size_t i = 0; i < json_array_size(dns) && objects->dns_count < OBJECTS_DNS_MAX; i++)
		objects->dns[objects->dns_count++] =
		    intake_address(intake, json_array_get(dns, i), "dns");
	read_members(intake, spec);
}

static void
read_segment(struct intake *intake, json_t *spec)
{
	struct overlay_record *record = intake_add(intake, OVERLAY_SEGMENT);

	intake_keys(intake, spec, "spec", INTAKE_KEYS("cidr", "gateway", "dhcp"));
	record->segment.range = intake_range(intake, intake_find(spec, "cidr"), "cidr");
	record->segment.gateway = intake_address(intake, intake_find(spec, "gateway"), "gateway");
	intake->object->dhcp = intake_flag(intake, spec, "dhcp", true);
}

static void
read_set(struct intake *intake, json_t *spec)
{
	const json_t *addresses = intake_list(intake, spec, "addresses");

	intake_keys(intake, spec, "spec", INTAKE_KEYS("id", "addresses"));
	intake_add(intake, OVERLAY_SET)->set =
	    intake_number(intake, intake_find(spec, "id"), "id", 1, UINT32_MAX);
	for (size_t i = 0; i < json_array_size(addresses); i++)
		intake_add(intake, OVERLAY_SET_ADDRESS)->address =
		    intake_address(intake, json_array_get(addresses, i), "addresses");
}

static void
read_router(struct intake *intake, json_t *spec)
{
	struct overlay_record *record = intake_add(intake, OVERLAY_ROUTER);

	intake_keys(intake, spec, "spec", INTAKE_KEYS("address", "nextHop"));
	if (intake->settings->uplink_bridge[0] == '\0')
		intake_fail(intake, "this host is no gateway: it has no vpc.uplink_bridge");
	record->router.range = intake_interface(intake, intake_find(spec, "address"), "address");
	record->router.next_hop = intake_address(intake, intake_find(spec, "nextHop"), "nextHop");
}

static void
read_external(struct intake *intake, json_t *spec)
{
	const struct host_objects *objects = intake->objects;
	const uint32_t last = objects->records[objects->record_count - 1].kind;
	struct overlay_record *record = intake_add(intake, OVERLAY_EXTERNAL);

	intake_keys(intake, spec, "spec", INTAKE_KEYS("address", "internalIP"));
	if (last != OVERLAY_ROUTER && last != OVERLAY_EXTERNAL)
		intake_fail(intake, "it needs a VPCRouter on this host");
	record->external.outside = intake_address(intake, intake_find(spec, "address"), "address");
	record->external.inside =
	    intake_address(intake, intake_find(spec, "internalIP"), "internalIP");
}

static const struct kind {
	const char *name;
	void (*read)(struct intake *intake, json_t *spec);
} kinds[HOST_KINDS] = {
	[HOST_NETWORK] = { "OverlayNetwork", read_network },
	[HOST_SEGMENT] = { "NetworkSegment", read_segment },
	[HOST_SET] = { "AddressSet", read_set },
	[HOST_PORT] = { "PortSecurity", intake_port },
	[HOST_LEASE] = { "DHCPLease", intake_lease },
	[HOST_ROUTER] = { "VPCRouter", read_router },
	[HOST_EXTERNAL] = { "ExternalIP", read_external },
};

/* Why overlay_plan_check() would stop at a record that this reader has made. */
static const char *const conflicts[] = {
	[OVERLAY_NETWORK] = "its cidr cannot be a VPC's, or its routerHost is not one of its hosts",
	[OVERLAY_PEER] = "a peer is repeated, is not unicast, or is this host",
	[OVERLAY_MEMBER] =
	    "a member is repeated, is outside the cidr, has a reserved MAC, or is on no known host",
	[OVERLAY_SEGMENT] = "it is outside the VPC, or its gateway is outside it or is taken",
	[OVERLAY_SET] = "another has its id",
	[OVERLAY_SET_ADDRESS] = "one of its addresses is outside the VPC",
	[OVERLAY_PORT] = "it is no member's on this host, or its tap or MAC is taken or invalid",
	[OVERLAY_PORT_RANGE] = "one of its allowedIps cannot stand",
	[OVERLAY_PORT_RULE] = "its rules name a set that is missing",
	[OVERLAY_ROUTER] =
	    "this host is not the routerHost, has a router already, or an address is not unicast",
	[OVERLAY_EXTERNAL] = "its address is taken or invalid, or it leads outside the VPC",
};

const char *
host_kind_name(enum host_kind kind)
{
	return kinds[kind].name;
}

/* Takes its records out of the plan. Those of later objects, up to "end", move down. */
static void
refuse(struct host_objects *objects, struct host_object *object, const struct host_object *end,
    const char *why)
{
	object->refusal = arena_text(&objects->arena, slice_of(why));
	if (object->count == 0)
		return;
	objects->record_count -= object->count;
	memmove(objects->records + object->first, objects->records + object->first + object->count,
	    (objects->record_count - object->first) * sizeof(objects->records[0]));
	for (struct host_object *later = object + 1; later < end; later++)
		later->first -= object->count;
	object->count = 0;
}

static void
read_spec(struct intake *intake, const json_t *list, size_t index)
{
	struct host_object *object = intake->object = &intake->objects->objects[index];

	kinds[object->kind].read(intake, json_object_get(json_array_get(list, index), "spec"));
	if (intake->why[0] != '\0')
		refuse(intake->objects, object, object, intake->why);
	intake->why[0] = '\0';
}

static void
read_head(struct intake *intake, json_t *item, size_t index)
{
	struct host_object *object = &intake->objects->objects[index];
	const char *kind = intake_text(intake, intake_find(item, "kind"), "kind", NAME_SIZE);
	const char *name =
	    intake_text(intake, intake_find(item, "name"), "name", OBJECTS_NAME_SIZE);

	intake_keys(intake, item, "an object", INTAKE_KEYS("kind", "name", "spec"));
	object->name = arena_text(&intake->objects->arena, slice_of(name));
	while (object->kind < HOST_KINDS && strcmp(kinds[object->kind].name, kind) != 0)
		object->kind++;
	if (object->kind == HOST_KINDS)
		intake_fail(intake, "this version of novad has no kind \"%s\"", kind);
	else if ((index == 0) != (object->kind == HOST_NETWORK) ||
	    (index > 0 && object->kind < object[-1].kind))
		intake_fail(intake, "%s %s is out of order", kind, name);
}

static const json_t *
read_heads(struct intake *intake, json_t *root)
{
	struct host_objects *objects = intake->objects;
	const json_t *list = json_object_get(root, "objects");
	const json_int_t revision = json_integer_value(json_object_get(root, "revision"));

	if (json_integer_value(json_object_get(root, "version")) != OBJECTS_VERSION)
		intake_fail(intake, "this novad reads only version %d", OBJECTS_VERSION);
	intake_keys(
	    intake, root, "the list", INTAKE_KEYS("version", "node", "vni", "revision", "objects"));
	snprintf(objects->node, sizeof(objects->node), "%s",
	    intake_text(intake, intake_find(root, "node"), "node", sizeof(objects->node)));
	objects->vni = intake_number(intake, intake_find(root, "vni"), "vni", 1, OVERLAY_VNI_MAX);
	if (revision <= 0)
		intake_fail(intake, "revision must be a number above 0");
	objects->revision = (uint64_t)revision;
	if (json_array_size(list) == 0 || json_array_size(list) > OBJECTS_MAX)
		intake_fail(intake, "objects must be a list of 1 to %d", OBJECTS_MAX);
	if (intake->why[0] != '\0')
		return NULL;
	objects->count = json_array_size(list);
	objects->objects =
	    arena_array(&objects->arena, objects->count, sizeof(objects->objects[0]));
	for (size_t i = 0; i < objects->count && intake->why[0] == '\0'; i++)
		read_head(intake, json_array_get(list, i), i);
	return intake->why[0] == '\0' ? list : NULL;
}

/* Leaves out that object and all after it. Leases are judged later. */
static void
refuse_rest(struct host_objects *objects, struct host_object *object, const char *why)
{
	objects->record_count = object->first;
	for (; object < objects->objects + objects->count; object++) {
		if (object->count > 0)
			object->refusal = why;
		object->first = (uint32_t)objects->record_count;
		object->count = 0;
	}
}

/* Leaves out each object that the root helpers would refuse the whole plan for. */
static void
resolve_conflicts(struct host_objects *objects, const struct overlay_settings *settings)
{
	struct host_object *network = objects->objects;
	const struct host_object *end = network + objects->count;

	for (size_t found = 0, index; network->refusal == NULL; found++) {
		const struct overlay_plan plan = { objects->records, objects->record_count };

		if (overlay_plan_check(&plan, settings, &index) == 0)
			return;
		struct host_object *owner =
		    network + (host_objects_owner(objects, index) - network);

		if (found == CONFLICTS_MAX)
			refuse_rest(objects, owner, "too many objects before it conflict");
		else
			refuse(objects, owner, end, conflicts[objects->records[index].kind]);
	}
}

static void
read_specs(struct intake *intake, const json_t *list)
{
	struct host_objects *objects = intake->objects;
	const struct host_object *network = objects->objects;

	for (size_t i = 0; i < objects->count && network->refusal == NULL; i++) {
		objects->objects[i].first = (uint32_t)objects->record_count;
		if (objects->objects[i].kind != HOST_LEASE)
			read_spec(intake, list, i);
	}
	resolve_conflicts(objects, intake->settings);
	intake_index_plan(intake);
	for (size_t i = 0; i < objects->count && network->refusal == NULL; i++) {
		const struct host_object *object = &objects->objects[i];

		if (object->kind == HOST_LEASE)
			read_spec(intake, list, i);
		else if (object->pod != NULL && object->refusal == NULL)
			arena_index(&objects->by_pod, object->pod, strlen(object->pod), object);
	}
}

static bool
blocks_a_port(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *spec = json_object_get(json_array_get(list, i), "spec");

		if (json_is_true(json_object_get(spec, "blocked")))
			return true;
	}
	return false;
}

int
host_objects_read(struct slice text, const struct overlay_settings *settings,
    struct host_objects *objects, char fault[OBJECTS_FAULT_SIZE])
{
	struct intake intake = { .settings = settings, .objects = objects };
	json_error_t error;
	json_t *root =
	    json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);

	*objects = (struct host_objects){ 0 };
	fault[0] = '\0';
	/* The library's own words would quote the text, which may be a VM's user data. */
	if (root == NULL)
		intake_fail(&intake, "the JSON is broken at byte %d", error.position);
	const json_t *list = read_heads(&intake, root);

	objects->blocks = blocks_a_port(json_object_get(root, "objects"));
	if (list != NULL)
		read_specs(&intake, list);
	if (list == NULL)
		snprintf(fault, OBJECTS_FAULT_SIZE, "its objects cannot be read: %s", intake.why);
	else if (objects->objects[0].refusal != NULL)
		snprintf(fault, OBJECTS_FAULT_SIZE, "%s", objects->objects[0].refusal);
	hash_free(&intake.ports, NULL);
	hash_free(&intake.segments, NULL);
	json_decref(root);
	return fault[0] == '\0' ? 0 : -EINVAL;
}

void
host_objects_free(struct host_objects *objects)
{
	free(objects->records);
	hash_free(&objects->by_pod, NULL);
	arena_free(&objects->arena);
	*objects = (struct host_objects){ 0 };
}

const struct host_object *
host_objects_owner(const struct host_objects *objects, size_t record)
{
	size_t low = 0, high = objects->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const struct host_object *object = &objects->objects[middle];

		if (record < object->first)
			high = middle;
		else if (record >= object->first + object->count)
			low = middle + 1;
		else
			return object;
	}
	return NULL;
}

const struct host_object *
host_objects_pod(const struct host_objects *objects, const char *pod)
{
	return hash_get(&objects->by_pod, pod, strlen(pod));
}
