/* The kind FloatingIP: a public address, which may be bound to one interface of a VM. */
#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/compile/compile.h"
#include "conf/director/network/review.h"
#include "conf/yaml/word.h"

static void
read_floating(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const struct node *attach = field_given(edit->node, "attachTo");

	edit->spec = document_built(json_object());
	if (!field_map(scope, edit->node, WORDS("pool", "attachTo")))
		return;
	if (edit->old_spec != NULL)
		values_set(edit->spec, "pool", json_string(document_text(edit->old_spec, "pool")));
	values_read_name(scope, values_find_text(edit->node, "pool"), edit->spec);
	if (attach == NULL || !field_map(scope, attach, WORDS("vm", "interface")) ||
	    attach->count == 0)
		return;
	json_t *target = document_built(json_object());

	values_read_name(scope, field_require(scope, attach, "vm"), target);
	values_set(target, "interface", json_integer(0));
	values_read_number(
	    scope, field_given(attach, "interface"), 0, NETWORK_INTERFACES_MAX - 1, target);
	values_set(edit->spec, "attachTo", target);
}

static size_t
interface_of(const json_t *spec)
{
	return (size_t)json_integer_value(
	    json_object_get(json_object_get(spec, "attachTo"), "interface"));
}

/* The VM's status may be NULL. Returns whether it has that interface. */
static bool
describe(json_t *status, const json_t *spec, const char *machine, const json_t *machine_status)
{
	const json_t *interface =
	    json_array_get(json_object_get(machine_status, "interfaces"), interface_of(spec));

	for (const char *const *key = WORDS("vm", "vpc", "router", "internalIP"); *key != NULL;
	     key++)
		json_object_del(status, *key);
	values_set(status, "phase", json_string(interface != NULL ? "Attached" : "Claimed"));
	if (interface == NULL)
		return false;
	values_set(status, "vm", json_string(machine));
	values_set(status, "vpc", json_string(document_text(interface, "vpc")));
	values_set(status, "router",
	    json_sprintf(NETWORK_ROUTER_NAME,
	        (uint32_t)json_integer_value(json_object_get(interface, "vni"))));
	values_set(status, "internalIP", json_string(document_text(interface, "address")));
	return true;
}

static const struct entry *
choose_pool(struct review *review, const struct edit *edit)
{
	const char *name = document_text(edit->spec, "pool");
	const struct entry *chosen = NULL;

	name = name[0] != '\0' ? name : director.config.vpc_public_pool;
	struct nearest nearest = { .wanted = name };

	for (const struct entry *each = review_list(review, KIND_POOL, ""); each != NULL;
	     each = each->next) {
		if (name[0] != '\0' ? strcmp(each->name, name) == 0
		                    : chosen == NULL || strcmp(each->name, chosen->name) < 0)
			chosen = each;
		nearest_offer(&nearest, each->name);
	}
	if (chosen == NULL && name[0] != '\0')
		batch_refuse(review->batch, edit, REFUSAL_INVALID,
		    "there is no public IPAMPool \"%s\"%s", name, nearest_advice(&nearest));
	else if (chosen == NULL)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "there is no public IPAMPool yet; an operator can apply one");
	return chosen;
}

static void
choose_address(struct review *review, const struct edit *edit)
{
	const struct entry *pool = choose_pool(review, edit);

	if (pool == NULL)
		return;
	const uint32_t address =
	    stock_take_next(review_stock(review, "", pool->name, pool->spec), pool->spec, NULL);

	if (address == 0)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the IPAMPool \"%s\" has no free address", pool->name);
	values_set(edit->spec, "pool", json_string(pool->name));
	values_set(edit->status, "address", range_address_json(address));
}

/* Returns the name of the FloatingIP that has that interface already, or NULL. */
static const char *
occupy(struct review *review, const char *namespace, const char *name, const json_t *spec,
    const json_t *status)
{
	return review_note(review, name, "floating %s %s %zu", namespace,
	    document_text(status, "vm"), interface_of(spec));
}

static void
attach(struct review *review, struct edit *edit, const char *target)
{
	const char *namespace = edit->namespace, *rival;
	const struct entry *machine = review_find(review, KIND_MACHINE, namespace, target);
	char *owner = arena_array(&review->batch->arena, STORE_OWNER_SIZE, 1);

	if (review_once(review, "floating %s", namespace)) {
		for (const struct entry *each = review_list(review, KIND_FLOATING_IP, namespace);
		     each != NULL; each = each->next) {
			if (each->edit == NULL)
				occupy(review, namespace, each->name, each->spec, each->status);
		}
	}
	if (machine == NULL)
		review_require(review, edit, KIND_MACHINE, target);
	else if (!describe(edit->status, edit->spec, machine->name, review_status(machine)))
		batch_refuse(review->batch, edit, REFUSAL_INVALID,
		    "the VirtualMachine \"%s\" has no interface %zu; the first is 0", machine->name,
		    interface_of(edit->spec));
	else if ((rival = occupy(review, namespace, edit->name, edit->spec, edit->status)) != NULL)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "interface %zu of \"%s\" has the FloatingIP \"%s\"; detach that first",
		    interface_of(edit->spec), machine->name, rival);
	else
		edit->owner = claim_owner(
		    &(struct network_holder){ KIND_MACHINE, namespace, machine->name }, owner);
}

void
floating_review(struct review *review, struct edit *edit)
{
	const char *held_by = document_text(edit->old_status, "vm");
	const char *target = document_text(json_object_get(edit->spec, "attachTo"), "vm");

	if (edit->outcome == EDIT_DELETED) {
		if (held_by[0] != '\0' &&
		    !review_changes(review->batch, KIND_MACHINE, edit->namespace, held_by))
			batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
			    "it is attached to the VirtualMachine \"%s\"; remove its \"attachTo\" "
			    "first",
			    held_by);
		return;
	}
	review_fixed(review, edit, "pool");
	values_start_status(edit);
	if (edit->outcome == EDIT_CREATED)
		choose_address(review, edit);
	edit->owner = "";
	describe(edit->status, edit->spec, NULL, NULL);
	if (target[0] != '\0')
		attach(review, edit, target);
}

int
floating_follow(struct batch *batch, const struct edit *machine)
{
	const struct network_holder holder = { KIND_MACHINE, machine->namespace, machine->name };
	char owner[STORE_OWNER_SIZE];
	struct store_list list;
	int error = store_list(batch->call->store,
	    &(struct store_filter){
	        .kind = KIND_FLOATING_IP, .owner = claim_owner(&holder, owner) },
	    &list);

	for (size_t i = 0; error == 0 && i < list.count; i++) {
		struct store_object *each = &list.items[i];

		if (review_changes(batch, KIND_FLOATING_IP, each->namespace, each->name))
			continue;
		if (!describe(each->status, each->spec, machine->name, machine->status)) {
			json_object_del(each->spec, "attachTo");
			each->owner[0] = '\0';
		}
		error = store_put(batch->call->store, each);
	}
	store_list_free(&list);
	return error;
}

static int
on_written(struct batch *batch, const struct edit *edit)
{
	const struct network_holder holder = { KIND_FLOATING_IP, edit->namespace, edit->name };

	if (edit->outcome == EDIT_CREATED)
		return claim_insert(batch->call->store, "", document_text(edit->spec, "pool"),
		    range_address_at(edit->status, "address"), &holder);
	return edit->outcome == EDIT_DELETED ? network_release(batch->call->store, &holder) : 0;
}

static void
add_usage(const json_t *spec, const json_t *status, uint64_t amounts[METERS])
{
	amounts[METER_FLOATING_IPS]++;
}

const struct kind kind_floating_ip = {
	.name = KIND_FLOATING_IP,
	.plural = "floatingips",
	.aliases = WORDS("fip", "fips"),
	.columns = (const struct kind_column[]){ { "ADDRESS", "status.address" },
	    { "PHASE", "status.phase" }, { "VM", "status.vm" }, { "INTERNAL", "status.internalIP" },
	    { "POOL", "spec.pool" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.anchored = true,
	.read = read_floating,
	.review = review_network,
	.written = on_written,
	.usage = add_usage,
	.progress = compile_progress,
};
