#include <stdio.h>

#include "conf/director/network/claim.h"
#include "conf/director/network/values.h"
#include "conf/director/place/attach.h"
#include "conf/director/place/pod.h"
#include "privsep/slice.h"

static const char *
vpc_name(const json_t *spec)
{
	return document_text(json_object_get(spec, "vpc"), "name");
}

void
attach_read(struct edit *edit, const struct scope *scope)
{
	json_t *vpc = network_read_attachment(scope, field_given(edit->node, "vpc"), false);

	if (vpc != NULL)
		values_set(edit->spec, "vpc", vpc);
	else
		json_object_del(edit->spec, "vpc");
}

/* A workload has one network in every bundle, so its pods are never in two. */
static int
refuse_move(struct batch *batch, const struct edit *edit)
{
	struct store_list pods;
	const int error = store_list(batch->call->store,
	    &(struct store_filter){ .kind = KIND_POD, .namespace = edit->namespace }, &pods);

	for (size_t i = 0; i < pods.count; i++) {
		const json_t *spec = pods.items[i].spec;

		if (strcmp(pod_workload_name(spec), edit->name) != 0 ||
		    strcmp(vpc_name(spec), vpc_name(edit->spec)) == 0)
			continue;
		batch_refuse(batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "it cannot change its VPC while it has pods, such as %s; %s",
		    pods.items[i].name,
		    edit->old_spec != NULL ? "first apply it with replicas: 0, or delete it"
		                           : "try again once they have gone");
		break;
	}
	store_list_free(&pods);
	return error;
}

/* The namesake of a new one may have left pods that are still stopping. */
static int
may_move(const struct batch *batch, const struct edit *edit)
{
	if (edit->old_spec != NULL)
		return strcmp(vpc_name(edit->old_spec), vpc_name(edit->spec)) != 0;
	char first[STORE_NAME_SIZE], last[STORE_NAME_SIZE];
	struct store_rows rows;

	snprintf(first, sizeof(first), "%.*s-", POD_STEM_MAX, edit->name);
	snprintf(last, sizeof(last), "%.*s.", POD_STEM_MAX, edit->name);
	const int error = store_query(batch->call->store, &rows,
	    "SELECT 1 FROM objects WHERE kind = ? AND namespace = ? AND name > ? AND name < ? "
	    "LIMIT 1",
	    STORE_TEXT(KIND_POD), STORE_TEXT(edit->namespace), STORE_TEXT(first), STORE_TEXT(last));
	const bool found = rows.count > 0;

	store_rows_free(&rows);
	return error != 0 ? error : found;
}

int
attach_admit(struct batch *batch, struct edit *edit)
{
	int result = may_move(batch, edit);

	if (result > 0)
		result = refuse_move(batch, edit);
	return result != 0
	    ? result
	    : network_check_attachment(batch, edit, json_object_get(edit->spec, "vpc"));
}

int
attach_count(
    struct store *store, const char *namespace, const json_t *vpc, uint32_t most, uint32_t *count)
{
	const struct store_filter filter = { .kind = KIND_SUBNET,
		.namespace = namespace,
		.name = json_string_value(json_object_get(vpc, "subnet")) };
	struct store_list subnets = { 0 };
	struct store_object network;
	struct stock stock;
	int error = store_get(store, KIND_VPC, namespace, document_text(vpc, "name"), &network);

	*count = 0;
	if (error == 0)
		error = stock_load(
		    &stock, store, namespace, network.name, range_at(network.spec, "cidr"));
	if (error == 0)
		error = store_list(store, &filter, &subnets);
	for (size_t i = 0; i < subnets.count; i++) {
		const json_t *spec = subnets.items[i].spec;

		while (*count < most && strcmp(document_text(spec, "vpc"), network.name) == 0 &&
		    stock_take_next(&stock, spec, json_object_get(network.spec, "dns")) != 0)
			(*count)++;
	}
	store_list_free(&subnets);
	store_object_free(&network);
	return error == -ENOENT ? 0 : error;
}

int
attach_claim(struct store *store, struct store_object *pod, const json_t *vpc)
{
	const struct network_holder holder = { KIND_POD, pod->namespace, pod->name };
	const char *name = document_text(vpc, "name");
	struct network_claim claim;
	const int error =
	    network_claim_private(store, &holder, name, document_text(vpc, "subnet"), &claim);

	if (error == 0)
		json_object_set_new(pod->spec, "vpc",
		    document_built(json_pack("{ss sI ss ss ss sO*}", "name", name, "vni",
		        (json_int_t)claim.vni, "subnet", claim.subnet, "address", claim.address,
		        "mac", claim.mac, "securityGroups",
		        json_object_get(vpc, "securityGroups"))));
	return error;
}

int
attach_release(struct store *store, const struct store_object *pod)
{
	if (json_object_get(pod->spec, "vpc") == NULL)
		return 0;
	return network_release(
	    store, &(struct network_holder){ KIND_POD, pod->namespace, pod->name });
}

int
attach_is_held(struct store *store, struct store_filter filter, const char *workload,
    const struct address *address)
{
	struct store_list pods;
	struct address held;

	filter.kind = KIND_POD;
	int result = store_list(store, &filter, &pods);

	for (size_t i = 0; i < pods.count && result == 0; i++) {
		const json_t *spec = pods.items[i].spec;

		result = attach_address(spec, &held) && address_equal(&held, address) &&
		    (workload == NULL || strcmp(pod_workload_name(spec), workload) == 0);
	}
	store_list_free(&pods);
	return result;
}

bool
attach_address(const json_t *spec, struct address *address)
{
	const char *text = document_text(json_object_get(spec, "vpc"), "address");

	return text[0] != '\0' && address_parse(slice_of(text), address) == 0;
}
