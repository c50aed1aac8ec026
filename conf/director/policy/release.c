/*
 * A rule with a range in a VPC may have been made without an operator. If it outlived its callers
 * and that VPC, it would pass for one that an operator had approved.
 */
#include "conf/director/network/network.h"
#include "conf/director/policy/confine.h"
#include "conf/director/policy/policy.h"

struct remainder {
	struct project project;  /* as it would be */
	enum declared_kind kind; /* that is being listed */
};

static int
take_vpc(void *context, const struct batch_object *object)
{
	const struct remainder *left = context;

	json_object_set_new(left->project.vpcs, object->name,
	    document_built(json_pack("{ss}", "cidr", document_text(object->spec, "cidr"))));
	return 0;
}

static int
take_declared(void *context, const struct batch_object *object)
{
	struct remainder *left = context;

	project_add(&left->project,
	    &(struct declaration_source){ .kind = left->kind,
	        .namespace = object->namespace,
	        .name = object->name,
	        .labels = object->labels,
	        .spec = object->spec });
	return 0;
}

static int
load(struct batch *batch, struct remainder *left, enum declared_kind kind)
{
	left->kind = kind;
	return batch_list(
	    batch, declared_kind_names[kind], left->project.namespace, take_declared, left);
}

int
policy_release_vpc(struct batch *batch, struct edit *edit)
{
	struct remainder left = { 0 };
	const struct declarations *rules = &left.project.lists[DECLARED_RULE];
	int error;

	project_init(&left.project, edit->namespace);
	if ((error = batch_list(batch, KIND_VPC, edit->namespace, take_vpc, &left)) == 0 &&
	    (error = load(batch, &left, DECLARED_WORKLOAD)) == 0)
		error = load(batch, &left, DECLARED_RULE);
	for (size_t i = 0; error == 0 && i < rules->count; i++) {
		if (!confine_rule_needs(&left.project, rules->items[i].spec, edit->old_spec))
			continue;
		batch_refuse(batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the Rule \"%s\" still allows addresses in it; change or delete that first",
		    rules->items[i].name);
		break;
	}
	project_free(&left.project);
	return error;
}
