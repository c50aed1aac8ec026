/* How a VM's interface or a Workload says which VPC it is in. */
#include "conf/director/network/acl.h"
#include "conf/director/network/claim.h"
#include "conf/director/network/values.h"

#define GROUPS_MAX 16

static void
read_groups(const struct scope *scope, const struct node *list, json_t *vpc)
{
	const size_t count = values_count(scope, list, GROUPS_MAX);

	if (count == 0)
		return;
	json_t *groups = document_built(json_array());

	for (size_t i = 0; i < count; i++) {
		const char *name = values_name(scope, field_item(list, i));

		if (name != NULL && !values_list_has(groups, name))
			json_array_append_new(groups, json_string(name));
	}
	values_set(vpc, "securityGroups", groups);
}

json_t *
network_read_attachment(const struct scope *scope, const struct node *node, bool addressed)
{
	const uint32_t before = scope->report->errors;
	uint32_t address;

	if (node == NULL ||
	    !field_map(scope, node,
	        WORDS("name", "subnet", "securityGroups", addressed ? "address" : NULL)))
		return NULL;
	json_t *vpc = document_built(json_object());

	values_read_name(scope, field_require(scope, node, "name"), vpc);
	values_read_name(scope, field_given(node, "subnet"), vpc);
	if (addressed && range_read_address(scope, field_given(node, "address"), &address))
		values_set(vpc, "address", range_address_json(address));
	read_groups(scope, field_given(node, "securityGroups"), vpc);
	if (scope->report->errors == before)
		return vpc;
	json_decref(vpc);
	return NULL;
}

/* Returns 1 if it will be there, and otherwise refuses the edit. */
static int
require(
    struct batch *batch, const struct edit *edit, const char *kind, const char *name, json_t **spec)
{
	const int error = batch_get(batch, kind, edit->namespace, name, spec);

	if (error == -ENOENT)
		return batch_refuse(batch, edit, REFUSAL_INVALID, "%s has no %s \"%s\"",
		    edit->namespace, kind, name);
	return error == 0 ? 1 : error;
}

static int
check_named_subnet(
    struct batch *batch, const struct edit *edit, const char *vpc, const char *subnet)
{
	json_t *spec;
	int error = batch_get(batch, KIND_SUBNET, edit->namespace, subnet, &spec);

	if (error == -ENOENT || (error == 0 && !values_is(spec, "vpc", vpc)))
		error = batch_refuse(batch, edit, REFUSAL_INVALID,
		    "the VPC \"%s\" has no Subnet \"%s\"", vpc, subnet);
	json_decref(spec);
	return error;
}

/* It counts by the index, since each of a batch's workloads may ask. */
static int
check_only_subnet(struct batch *batch, const struct edit *edit, const char *vpc)
{
	char owner[STORE_OWNER_SIZE];

	claim_owner(&(struct network_holder){ KIND_VPC, edit->namespace, vpc }, owner);
	int64_t count = store_count(
	    batch->call->store, &(struct store_filter){ .kind = KIND_SUBNET, .owner = owner });

	if (count < 0)
		return (int)count;
	for (size_t i = 0; count < 2 && i < batch->count; i++) {
		const struct edit *other = batch->edits[i];

		count += other->kind == &kind_subnet && other->outcome == EDIT_CREATED &&
		    strcmp(other->owner, owner) == 0;
	}
	if (count == 0)
		return batch_refuse(batch, edit, REFUSAL_INVALID,
		    "the VPC \"%s\" has no Subnet to take an address from", vpc);
	/* A Subnet that was added later does not unsettle what is in the VPC already. */
	if (count == 1 || values_is(json_object_get(edit->old_spec, "vpc"), "name", vpc))
		return 0;
	return batch_refuse(batch, edit, REFUSAL_INVALID,
	    "the VPC \"%s\" has several Subnets: name one as \"subnet\"", vpc);
}

static int
check_groups(struct batch *batch, const struct edit *edit, const json_t *groups)
{
	json_t *all = document_built(json_object());
	const char *crowded = NULL;
	int result = 0;

	for (size_t i = 0; result >= 0 && i < json_array_size(groups); i++) {
		const char *group = json_string_value(json_array_get(groups, i));
		json_t *spec = NULL;

		result =
		    require(batch, edit, KIND_SECURITY_GROUP, group != NULL ? group : "", &spec);
		json_t *named = acl_named(spec);

		crowded = acl_join(all, named);
		json_decref(named);
		json_decref(spec);
	}
	json_decref(all);
	if (crowded != NULL)
		acl_refuse_crowded(batch, edit, crowded, edit->kind->name, edit->name);
	return result < 0 ? result : 0;
}

int
network_check_attachment(struct batch *batch, const struct edit *edit, const json_t *vpc)
{
	const char *name = document_text(vpc, "name"), *subnet = document_text(vpc, "subnet");
	int result = vpc != NULL ? require(batch, edit, KIND_VPC, name, NULL) : 0;

	if (result > 0)
		result = subnet[0] != '\0' ? check_named_subnet(batch, edit, name, subnet)
		                           : check_only_subnet(batch, edit, name);
	return result < 0 ? result
	                  : check_groups(batch, edit, json_object_get(vpc, "securityGroups"));
}
