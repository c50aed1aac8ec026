/* The kind IPAMPool. Operators apply the public ones; vpc.c makes the private ones. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/review.h"

#define EXCLUDED_MAX 256

static void
read_pool(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const struct node *kind = field_given(edit->node, "kind");
	const struct node *exclude = field_given(edit->node, "exclude");
	const uint32_t before = scope->report->errors;

	edit->spec = document_built(json_object());
	if (!field_map(scope, edit->node, WORDS("cidr", "kind", "gateway", "exclude")))
		return;
	const bool of_vpc = field_choice(scope, kind, WORDS("public", "private"), 0) == 1;

	/* What "get" printed of a project can be applied again. */
	if (of_vpc && values_is(edit->old_spec, "kind", "private")) {
		json_decref(edit->spec);
		edit->spec = document_json(edit->node);
		return;
	}
	if (of_vpc)
		field_error(scope, kind, "a private pool is made with its VPC; apply a VPC");
	else if (edit->namespace[0] != '\0')
		field_error(scope, edit->document,
		    "a public pool belongs to the cluster, and has no namespace");
	values_read_segment(scope, edit->node, edit->spec);
	values_set(edit->spec, "kind", json_string("public"));
	values_read_ranges(scope, exclude, EXCLUDED_MAX, edit->spec);
	for (size_t i = 0; scope->report->errors == before && i < field_count(exclude); i++) {
		const struct node *item = field_item(exclude, i);

		if (!range_within(range_parse(item->text), range_at(edit->spec, "cidr")))
			field_error(scope, item, "%s is not inside the pool, which is %s",
			    item->text, document_text(edit->spec, "cidr"));
	}
}

void
pool_refuse_overlap(struct review *review, const struct edit *edit)
{
	for (const struct entry *other = review_list(review, KIND_POOL, ""); other != NULL;
	     other = other->next) {
		if (other->edit != edit &&
		    range_overlaps(range_at(edit->spec, "cidr"), range_at(other->spec, "cidr"))) {
			batch_refuse(review->batch, edit, REFUSAL_INVALID,
			    "%s overlaps the IPAMPool \"%s\", which is %s",
			    document_text(edit->spec, "cidr"), other->name,
			    document_text(other->spec, "cidr"));
			return;
		}
	}
}

/* A router cannot have one range on both of its sides. New VPCs answer for themselves. */
static void
check_vpcs(struct review *review, const struct edit *edit)
{
	for (const struct entry *vpc = review_everywhere(review, KIND_VPC); vpc != NULL;
	     vpc = vpc->next) {
		if (vpc->status != NULL &&
		    range_overlaps(range_at(edit->spec, "cidr"), range_at(vpc->spec, "cidr"))) {
			batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
			    "%s overlaps the VPC %s, which is %s",
			    document_text(edit->spec, "cidr"), vpc->name,
			    document_text(vpc->spec, "cidr"));
			return;
		}
	}
}

void
pool_review(struct review *review, struct edit *edit)
{
	if (edit->namespace[0] != '\0') {
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "a private pool changes and goes only with its VPC");
		return;
	}
	use_refuse_held(review, edit, edit->name);
	if (edit->spec == NULL)
		return;
	pool_refuse_overlap(review, edit);
	check_vpcs(review, edit);
}

const struct kind kind_pool = {
	.name = KIND_POOL,
	.plural = "ipampools",
	.aliases = WORDS("pool", "pools"),
	.columns = (const struct kind_column[]){ { "KIND", "spec.kind" }, { "CIDR", "spec.cidr" },
	    { "GATEWAY", "spec.gateway" }, { 0 } },
	.levels = LEVEL_CLUSTER | LEVEL_PROJECT,
	.home = LEVEL_CLUSTER,
	.writers = RIGHT_OPERATE,
	.naming = NAMING_LABEL,
	.lingers = true,
	.read = read_pool,
	.review = review_network,
	.progress = compile_progress,
};
