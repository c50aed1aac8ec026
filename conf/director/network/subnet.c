/* The kind Subnet: a range of a VPC that its members take their addresses from. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/review.h"

#define SUBNETS_MAX 200 /* in one VPC */

static void
read_subnet(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	bool dhcp = true;

	edit->spec = document_built(json_object());
	if (!field_map(scope, edit->node, WORDS("vpc", "cidr", "gateway", "dhcp")))
		return;
	values_read_name(scope, field_require(scope, edit->node, "vpc"), edit->spec);
	values_read_segment(scope, edit->node, edit->spec);
	field_flag(scope, field_given(edit->node, "dhcp"), &dhcp);
	values_set(edit->spec, "dhcp", json_boolean(dhcp));
	edit->owner = claim_owner(
	    &(struct network_holder){ KIND_VPC, edit->namespace, document_text(edit->spec, "vpc") },
	    arena_array(&batch->arena, STORE_OWNER_SIZE, 1));
}

static void
check_neighbours(struct review *review, const struct edit *edit, const char *vpc)
{
	const struct range range = range_at(edit->spec, "cidr");
	size_t count = 0;

	for (const struct entry *other = review_subnets(review, edit->namespace, vpc);
	     other != NULL; other = other->next) {
		if (++count > SUBNETS_MAX) {
			batch_refuse(review->batch, edit, REFUSAL_QUOTA_EXCEEDED,
			    "a VPC may have %d Subnets, and no more", SUBNETS_MAX);
			return;
		}
		if (other->edit != edit && range_overlaps(range, range_at(other->spec, "cidr"))) {
			batch_refuse(review->batch, edit, REFUSAL_INVALID,
			    "%s overlaps the Subnet \"%s\", which is %s",
			    document_text(edit->spec, "cidr"), other->name,
			    document_text(other->spec, "cidr"));
			return;
		}
	}
}

void
subnet_review(struct review *review, struct edit *edit)
{
	const uint32_t before = review->batch->report.errors;

	review_fixed(review, edit, "vpc");
	use_refuse_held(review, edit, document_text(edit->old_spec, "vpc"));
	if (review->batch->report.errors > before)
		return;
	if (edit->outcome == EDIT_DELETED) {
		use_refuse_named(review, edit);
		return;
	}
	const struct entry *vpc =
	    review_require(review, edit, KIND_VPC, document_text(edit->spec, "vpc"));

	if (vpc == NULL)
		return;
	if (range_within(range_at(edit->spec, "cidr"), range_at(vpc->spec, "cidr")))
		check_neighbours(review, edit, vpc->name);
	else
		batch_refuse(review->batch, edit, REFUSAL_INVALID,
		    "%s is not inside the VPC \"%s\", which is %s",
		    document_text(edit->spec, "cidr"), vpc->name, document_text(vpc->spec, "cidr"));
}

const struct kind kind_subnet = {
	.name = KIND_SUBNET,
	.plural = "subnets",
	.columns = (const struct kind_column[]){ { "VPC", "spec.vpc" }, { "CIDR", "spec.cidr" },
	    { "GATEWAY", "spec.gateway" }, { "DHCP", "spec.dhcp" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.anchored = true,
	.read = read_subnet,
	.review = review_network,
	.progress = compile_progress,
};
