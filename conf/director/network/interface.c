/* Gives each interface of a VM its subnet, address, MAC and TAP. It keeps its own if it can. */
#include <sys/random.h>

#include "conf/director/hub/directive.h"
#include "conf/director/network/review.h"
#include "privsep/log.h"

/* One interface of an edit. */
struct interface {
	struct review *review;
	const struct edit *edit;
	size_t index;
	const json_t *spec, *wanted; /* the second is its "vpc" */
	const char *vpc;
	json_t *status;
};

static json_t *
interfaces_of(const json_t *status)
{
	return json_object_get(status, "interfaces");
}

static bool
find_interface(
    struct review *review, const struct edit *edit, size_t index, struct interface *found)
{
	const json_t *spec =
	    json_array_get(json_object_get(edit->spec, "networkInterfaces"), index);
	const json_t *wanted = json_object_get(spec, "vpc");

	*found = (struct interface){ review, edit, index, spec, wanted,
		document_text(wanted, "name"), json_array_get(interfaces_of(edit->status), index) };
	return spec != NULL;
}

bool
interface_has(const json_t *interfaces, const char *vpc, uint32_t address)
{
	for (size_t i = 0; i < json_array_size(interfaces); i++) {
		const json_t *each = json_array_get(interfaces, i);

		if (values_is(each, "vpc", vpc) && range_address_at(each, "address") == address)
			return true;
	}
	return false;
}

/* The subnet that it names; else the one that has that address, or with NULL the only one. */
static const struct entry *
choose_subnet(const struct interface *interface, const uint32_t *address)
{
	const char *name = document_text(interface->wanted, "subnet");
	const struct entry *first =
	    review_subnets(interface->review, interface->edit->namespace, interface->vpc);
	struct batch *batch = interface->review->batch;

	for (const struct entry *each = first; each != NULL; each = each->next) {
		if (name[0] != '\0'       ? strcmp(each->name, name) == 0
		        : address != NULL ? range_has(range_at(each->spec, "cidr"), *address)
		                          : first->next == NULL)
			return each;
	}
	if (name[0] != '\0')
		batch_refuse(batch, interface->edit, REFUSAL_INVALID,
		    "the VPC \"%s\" has no Subnet \"%s\"", interface->vpc, name);
	else if (address != NULL)
		batch_refuse(batch, interface->edit, REFUSAL_INVALID,
		    "%s is in no Subnet of the VPC \"%s\"",
		    document_text(interface->wanted, "address"), interface->vpc);
	else
		batch_refuse(batch, interface->edit, REFUSAL_INVALID, "the VPC \"%s\" has %s",
		    interface->vpc,
		    first == NULL ? "no Subnet to take an address from"
		                  : "several Subnets: name one as \"subnet\"");
	return NULL;
}

static void
assign(const struct interface *interface, const char *subnet, uint32_t address)
{
	values_set(interface->status, "subnet", json_string(subnet));
	values_set(interface->status, "address", range_address_json(address));
}

static void
take_wanted(const struct interface *interface, const struct entry *vpc)
{
	const char *text = document_text(interface->wanted, "address");
	const uint32_t address = range_parse(text).first;
	const struct edit *edit = interface->edit;
	const struct entry *subnet = choose_subnet(interface, &address);
	struct stock *stock =
	    review_stock(interface->review, edit->namespace, vpc->name, vpc->spec);

	if (subnet == NULL)
		return;
	if (!claim_is_offered(subnet->spec, address))
		batch_refuse(interface->review->batch, edit, REFUSAL_INVALID,
		    "%s is not a member's address in the Subnet \"%s\", which is %s with the "
		    "gateway %s",
		    text, subnet->name, document_text(subnet->spec, "cidr"),
		    document_text(subnet->spec, "gateway"));
	else if (interface_has(interfaces_of(edit->status), vpc->name, address) ||
	    (!interface_has(interfaces_of(edit->old_status), vpc->name, address) &&
	        !stock_take(stock, address)))
		batch_refuse(interface->review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "%s is in use in the VPC \"%s\"; \"novactl get ipallocations\" shows by what",
		    text, vpc->name);
	else
		assign(interface, subnet->name, address);
}

/* A node that is kept for one organisation must not learn of another's VM. */
static void
check_node(struct review *review, const struct edit *edit)
{
	const char *name = document_text(edit->spec, "node");
	char organization[NAMESPACE_SIZE];

	if (name[0] == '\0' || values_is(edit->old_spec, "node", name))
		return;
	const struct entry *node = review_find(review, KIND_NODE, "", name);
	const char *kept_for = node != NULL ? document_text(node->spec, "organization") : "";

	if (node == NULL)
		field_warning(&(struct scope){ &review->batch->report, KIND_MACHINE, edit->name },
		    edit->document, "no node \"%s\" has joined, so it will wait", name);
	else if (kept_for[0] != '\0' &&
	    strcmp(kept_for, namespace_organization(edit->namespace, organization)) != 0)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the node \"%s\" is kept for another organisation", name);
}

void
interface_reserve(struct review *review, struct edit *edit)
{
	struct interface interface;

	if (edit->outcome == EDIT_DELETED)
		return;
	check_node(review, edit);
	values_start_status(edit);
	values_set(edit->status, "interfaces", json_array());
	for (size_t i = 0; find_interface(review, edit, i, &interface); i++) {
		const json_t *groups = json_object_get(interface.wanted, "securityGroups");
		const struct entry *vpc = review_require(review, edit, KIND_VPC, interface.vpc);

		interface.status = document_built(json_pack("{ss}", "vpc", interface.vpc));
		json_array_append_new(interfaces_of(edit->status), interface.status);
		for (size_t j = 0; j < json_array_size(groups); j++)
			review_require(review, edit, KIND_SECURITY_GROUP,
			    json_string_value(json_array_get(groups, j)));
		if (vpc == NULL)
			continue;
		json_object_set(
		    interface.status, "vni", json_object_get(review_status(vpc), "vni"));
		if (json_object_get(interface.wanted, "address") != NULL)
			take_wanted(&interface, vpc);
	}
}

static bool
lacks_address(const struct interface *interface)
{
	return json_object_get(interface->wanted, "address") == NULL &&
	    json_object_get(interface->status, "address") == NULL;
}

/* Takes over the address of an interface that the VM had, if that fits and is still free. */
static void
keep_address(const struct interface *interface, size_t old_index)
{
	const struct edit *edit = interface->edit;
	const json_t *old = json_array_get(interfaces_of(edit->old_status), old_index);
	const char *subnet = document_text(interface->wanted, "subnet");
	const uint32_t address = range_address_at(old, "address");

	if (lacks_address(interface) && values_is(old, "vpc", interface->vpc) &&
	    (subnet[0] == '\0' || values_is(old, "subnet", subnet)) &&
	    !interface_has(interfaces_of(edit->status), interface->vpc, address))
		assign(interface, document_text(old, "subnet"), address);
}

static void
take_next(const struct interface *interface, const struct entry *vpc)
{
	const struct entry *subnet = choose_subnet(interface, NULL);
	const struct edit *edit = interface->edit;

	if (subnet == NULL)
		return;
	const uint32_t address =
	    stock_take_next(review_stock(interface->review, edit->namespace, vpc->name, vpc->spec),
	        subnet->spec, json_object_get(vpc->spec, "dns"));

	if (address == 0)
		batch_refuse(interface->review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the Subnet \"%s\" has no free address", subnet->name);
	assign(interface, subnet->name, address);
}

/*
 * A MAC is one VM's within a VPC, and a TAP within a node. Notes that this VM has that one, and
 * returns the VM that had it already, or NULL.
 */
static const char *
occupy(struct review *review, const struct network_holder *machine, const char *node,
    const json_t *interface, const char *key)
{
	const bool mac = strcmp(key, "mac") == 0;
	char owner[STORE_OWNER_SIZE];

	claim_owner(machine, owner);
	const char *name = arena_text(&review->batch->arena, slice_of(strchr(owner, '/') + 1));

	/* Until it has a node, a VM can clash only with itself. */
	return review_note(review, name, "%s %s %s %s", key,
	    mac                   ? machine->namespace
	        : node[0] != '\0' ? node
	                          : name,
	    mac ? document_text(interface, "vpc") : "", document_text(interface, key));
}

static void
occupy_all(struct review *review, const struct network_holder *machine, const char *node,
    const json_t *status, const char *key)
{
	const json_t *interfaces = interfaces_of(status);

	for (size_t i = 0; i < json_array_size(interfaces); i++)
		occupy(review, machine, node, json_array_get(interfaces, i), key);
}

/* Of the VMs that the batch leaves alone. */
static void
note_neighbours(struct review *review, const char *namespace, const char *node)
{
	struct store_list list = { 0 };

	if (review_once(review, "macs %s", namespace)) {
		for (const struct entry *each = review_list(review, KIND_MACHINE, namespace);
		     each != NULL; each = each->next) {
			if (each->edit == NULL)
				occupy_all(review,
				    &(struct network_holder){ KIND_MACHINE, namespace, each->name },
				    "", each->status, "mac");
		}
	}
	if (node[0] != '\0' && review->error == 0 && review_once(review, "taps %s", node))
		review->error = store_list(review->batch->call->store,
		    &(struct store_filter){ .kind = KIND_MACHINE, .owner = node }, &list);
	for (size_t i = 0; i < list.count; i++) {
		const struct store_object *each = &list.items[i];

		if (!review_changes(review->batch, KIND_MACHINE, each->namespace, each->name))
			occupy_all(review,
			    &(struct network_holder){ KIND_MACHINE, each->namespace, each->name },
			    node, each->status, "tap");
	}
	store_list_free(&list);
}

static json_t *
invent(const char *key)
{
	uint8_t bytes[5];

	if (getrandom(bytes, sizeof(bytes), 0) != (ssize_t)sizeof(bytes))
		log_fatal("cannot get random bytes");
	return json_sprintf(
	    strcmp(key, "mac") == 0 ? "52:%02x:%02x:%02x:%02x:%02x" : "tap%02x%02x%02x%02x%02x",
	    bytes[0], bytes[1], bytes[2], bytes[3], bytes[4]);
}

/* The key is "mac" or "tap": as it is written, or as it was invented before, or a new one. */
static void
choose(const struct interface *interface, const char *key)
{
	const struct edit *edit = interface->edit;
	const struct network_holder machine = { KIND_MACHINE, edit->namespace, edit->name };
	const json_t *old_spec =
	    json_array_get(json_object_get(edit->old_spec, "networkInterfaces"), interface->index);
	json_t *given = json_object_get(interface->spec, key);
	const char *rival;

	if (given == NULL && json_object_get(old_spec, key) == NULL)
		given = json_object_get(
		    json_array_get(interfaces_of(edit->old_status), interface->index), key);
	do {
		values_set(
		    interface->status, key, given != NULL ? json_incref(given) : invent(key));
		rival = occupy(interface->review, &machine, edit->owner, interface->status, key);
	} while (rival != NULL && given == NULL);
	if (rival != NULL)
		batch_refuse(interface->review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the %s %s is in use by the VirtualMachine %s", key, json_string_value(given),
		    rival);
}

void
interface_complete(struct review *review, struct edit *edit)
{
	struct interface interface;

	if (edit->outcome == EDIT_DELETED)
		return;
	note_neighbours(review, edit->namespace, edit->owner);
	for (size_t i = 0; find_interface(review, edit, i, &interface); i++)
		keep_address(&interface, i);
	for (size_t i = 0; find_interface(review, edit, i, &interface); i++) {
		const struct entry *vpc =
		    review_find(review, KIND_VPC, edit->namespace, interface.vpc);

		/* An interface before it may have been removed. */
		for (size_t old = 0; old < NETWORK_INTERFACES_MAX; old++)
			keep_address(&interface, old);
		if (vpc == NULL)
			continue;
		if (lacks_address(&interface))
			take_next(&interface, vpc);
		choose(&interface, "mac");
		choose(&interface, "tap");
		json_object_set(
		    interface.status, "bridge", json_object_get(review_status(vpc), "bridge"));
	}
}
