/* The kind SecurityGroup. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/acl.h"
#include "conf/director/network/review.h"

static void
read_group(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	edit->spec = document_built(json_object());
	if (field_map(scope, edit->node, WORDS("ingress", "egress")))
		acl_read(scope, edit->node, true, edit->spec);
}

static void
check_rules(struct review *review, const struct edit *edit, const char *way, const char *key)
{
	const json_t *rules = json_object_get(edit->spec, way);

	for (size_t i = 0; i < json_array_size(rules); i++) {
		const char *group = document_text(json_array_get(rules, i), key);

		if (group[0] != '\0')
			review_require(review, edit, KIND_SECURITY_GROUP, group);
	}
}

void
group_review(struct review *review, struct edit *edit)
{
	if (edit->outcome == EDIT_DELETED)
		use_refuse_named(review, edit);
	check_rules(review, edit, "ingress", "fromGroup");
	check_rules(review, edit, "egress", "toGroup");
}

static int
count_rules(struct model_call *call, json_t *document)
{
	const json_t *spec = json_object_get(document, "spec");
	const json_t *egress = json_object_get(spec, "egress");
	json_t *status = json_object_get(document, "status");

	values_set(status, "ingressRules",
	    json_integer((json_int_t)json_array_size(json_object_get(spec, "ingress"))));
	if (egress != NULL)
		values_set(
		    status, "egressRules", json_integer((json_int_t)json_array_size(egress)));
	return 0;
}

const struct kind kind_security_group = {
	.name = KIND_SECURITY_GROUP,
	.plural = "securitygroups",
	.aliases = WORDS("sg", "sgs"),
	.columns = (const struct kind_column[]){ { "INGRESS", "status.ingressRules" },
	    { "EGRESS", "status.egressRules" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.read = read_group,
	.review = review_network,
	.derive = count_rules,
	.progress = compile_progress,
};
