/* The kind VPC, which is made and deleted together with its VNI's claim and its private pool. */
#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/compile/compile.h"
#include "conf/director/network/review.h"
#include "conf/director/policy/policy.h"
#include "privsep/overlay.h"

#define LENGTH_MAX 28
#define DNS_MAX 4
#define MTU_DEFAULT 1450 /* VXLAN takes 50 bytes */

static void
read_cidr(const struct scope *scope, const struct node *node, json_t *spec)
{
	const char *const *block =
	    WORDS("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10");
	struct range range;

	if (!range_read(scope, node, &range))
		return;
	while (*block != NULL && !range_within(range, range_parse(*block)))
		block++;
	if (range.length < POOL_LENGTH_MIN || range.length > LENGTH_MAX)
		field_error(scope, node, "its cidr must be from /%d to /%d, not /%u",
		    POOL_LENGTH_MIN, LENGTH_MAX, range.length);
	else if (*block == NULL)
		field_error(scope, node,
		    "its cidr must lie in 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or "
		    "100.64.0.0/10");
	values_set(spec, "cidr", range_json(range));
}

static json_t *
read_dns(const struct scope *scope, const struct node *list)
{
	const size_t count = values_count(scope, list, DNS_MAX);
	json_t *servers = document_built(json_array());
	uint32_t address;

	for (size_t i = 0; i < count; i++) {
		const struct node *item = field_item(list, i);

		if (!range_read_address(scope, item, &address))
			continue;
		if (range_is_special((struct range){ address, 32 }))
			field_error(scope, item, "%s " RANGE_SPECIAL, item->text);
		json_array_append_new(servers, range_address_json(address));
	}
	return servers;
}

static void
read_router(struct batch *batch, const struct edit *edit, const struct scope *scope)
{
	const struct node *node = field_given(edit->node, "router");
	json_t *router = document_built(json_object());
	bool paired = false;

	field_map(scope, node, WORDS("zone", "node", "ha"));
	values_read_name(scope, values_find_text(node, "zone"), router);
	values_read_node(scope, values_find_text(node, "node"), router);
	values_reserve(batch, edit, "node", router, json_object_get(edit->old_spec, "router"));
	if (field_flag(scope, field_given(node, "ha"), &paired) && paired)
		field_error(scope, field_given(node, "ha"),
		    "\"ha: true\" is not supported: a VPC has one router");
	if (json_object_size(router) > 0)
		values_set(edit->spec, "router", json_incref(router));
	json_decref(router);
}

static void
read_vpc(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	edit->spec = document_built(json_object());
	if (!field_map(scope, edit->node, WORDS("cidr", "dns", "mtu", "router")))
		return;
	read_cidr(scope, field_require(scope, edit->node, "cidr"), edit->spec);
	values_set(edit->spec, "dns", read_dns(scope, field_given(edit->node, "dns")));
	values_set(edit->spec, "mtu", json_integer(MTU_DEFAULT));
	values_read_number(
	    scope, field_given(edit->node, "mtu"), OVERLAY_MTU_MIN, OVERLAY_MTU_MAX, edit->spec);
	read_router(batch, edit, scope);
}

static uint32_t
vni_of(const json_t *status)
{
	return (uint32_t)json_integer_value(json_object_get(status, "vni"));
}

/* The first of a batch's new VPCs gets the VNIs of all, so that the claims are read once. */
static int
choose_vnis(struct batch *batch, struct edit *first)
{
	const uint32_t start = director.config.vpc_vni_start, end = director.config.vpc_vni_end;
	struct store_rows rows;

	if (first->outcome != EDIT_CREATED || first->status != NULL)
		return 0;
	const int error = store_query(batch->call->store, &rows,
	    "SELECT CAST(name AS BIGINT) AS vni FROM objects WHERE kind = ? ORDER BY vni",
	    STORE_TEXT(KIND_VNI));
	uint32_t vni = start;

	for (size_t i = 0, row = 0; error == 0 && i < batch->count; i++) {
		struct edit *edit = batch->edits[i];

		if (edit->kind != &kind_vpc || edit->outcome != EDIT_CREATED)
			continue;
		for (; row < rows.count && store_rows_number(&rows, row, 0) <= vni; row++)
			vni += store_rows_number(&rows, row, 0) == vni;
		if (vni > end)
			batch_refuse(batch, edit, REFUSAL_FAILED_PRECONDITION,
			    "the director has no VNI left; an operator can widen vpc.vni_start to "
			    "vpc.vni_end");
		edit->status = document_built(json_pack("{sI so ss}", "vni", (json_int_t)vni,
		    "bridge", json_sprintf(OVERLAY_BRIDGE, vni), "phase", "Pending"));
		vni++;
	}
	store_rows_free(&rows);
	return error;
}

void
vpc_review(struct review *review, struct edit *edit)
{
	if (edit->outcome == EDIT_DELETED)
		use_refuse_named(review, edit);
	if (edit->outcome == EDIT_CREATED)
		pool_refuse_overlap(review, edit);
	review_fixed(review, edit, "cidr");
}

static int
on_written(struct batch *batch, const struct edit *edit)
{
	const struct network_holder vpc = { KIND_VPC, edit->namespace, edit->name };
	struct store *store = batch->call->store;
	char vni[NAME_SIZE];
	int error = 0;

	snprintf(vni, sizeof(vni), "%u",
	    vni_of(edit->outcome == EDIT_CREATED ? edit->status : edit->old_status));
	if (edit->outcome == EDIT_CREATED &&
	    (error = claim_create(store, &(struct network_holder){ KIND_VNI, "", vni }, &vpc,
	         json_pack("{ss ss}", "namespace", edit->namespace, "vpc", edit->name))) == 0)
		error = claim_create(store,
		    &(struct network_holder){ KIND_POOL, edit->namespace, edit->name }, &vpc,
		    json_pack(
		        "{ss ss}", "cidr", document_text(edit->spec, "cidr"), "kind", "private"));
	if (edit->outcome == EDIT_DELETED &&
	    (error = store_delete(store, KIND_VNI, "", vni)) == 0 &&
	    (error = store_delete(store, KIND_POOL, edit->namespace, edit->name)) == 0)
		error = network_release(store, &vpc);
	return error;
}

static void
add_usage(const json_t *spec, const json_t *status, uint64_t amounts[METERS])
{
	amounts[METER_VPCS]++;
}

const struct kind kind_vpc = {
	.name = KIND_VPC,
	.plural = "vpcs",
	.columns = (const struct kind_column[]){ { "CIDR", "spec.cidr" }, { "VNI", "status.vni" },
	    { "PHASE", "status.phase" }, { "PUBLIC", "status.publicAddress" },
	    { "MESSAGE", "status.message" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.anchored = true,
	.read = read_vpc,
	.admit = choose_vnis,
	.release = policy_release_vpc,
	.review = review_network,
	.written = on_written,
	.usage = add_usage,
	.progress = compile_progress,
};

const struct kind kind_vni = {
	.name = KIND_VNI,
	.plural = "vniallocations",
	.aliases = WORDS("vni", "vnis"),
	.columns = (const struct kind_column[]){ { "PROJECT", "spec.namespace" },
	    { "VPC", "spec.vpc" }, { 0 } },
	.levels = LEVEL_CLUSTER,
	.naming = NAMING_LABEL,
};
