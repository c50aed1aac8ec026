/* The kind SecurityGroup. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/acl.h"
#include "conf/director/network/review.h"
#include "conf/director/place/pod.h"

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

static json_t *
named_by(struct review *review, const char *namespace, const struct entry *group)
{
	json_t *named = review_recall(review, "named %s %s", namespace, group->name);

	if (named == NULL) {
		named = acl_named(group->spec);
		json_array_append_new(review->kept, named);
		review_note(review, named, "named %s %s", namespace, group->name);
	}
	return named;
}

/* The edit is the owner's; with NULL, a fault is that of a group which the batch changes. */
static void
check_port(struct review *review, const struct network_holder *owner, const struct edit *edit,
    const json_t *holder)
{
	const json_t *names = json_object_get(json_object_get(holder, "vpc"), "securityGroups");
	const char *crowded = NULL;

	if (json_array_size(names) < 2)
		return;
	json_t *all = document_built(json_object());

	for (size_t i = 0; i < json_array_size(names); i++) {
		const struct entry *group = review_find(review, KIND_SECURITY_GROUP,
		    owner->namespace, json_string_value(json_array_get(names, i)));

		if (group == NULL)
			continue;
		crowded = acl_join(all, named_by(review, owner->namespace, group));
		edit = edit != NULL ? edit : group->edit;
	}
	json_decref(all);
	if (crowded != NULL && edit != NULL &&
	    review_once(review, "crowded %p", (const void *)edit))
		acl_refuse_crowded(review->batch, edit, crowded, owner->kind, owner->name);
}

/* Of a VirtualMachine or a Workload. */
static void
check_ports(struct review *review, const struct network_holder *owner, const struct edit *edit,
    const json_t *spec)
{
	const json_t *interfaces = json_object_get(spec, "networkInterfaces");

	check_port(review, owner, edit, spec);
	for (size_t i = 0; i < json_array_size(interfaces); i++)
		check_port(review, owner, edit, json_array_get(interfaces, i));
}

void
group_review_machine(struct review *review, struct edit *edit)
{
	check_ports(review, &(struct network_holder){ KIND_MACHINE, edit->namespace, edit->name },
	    edit, edit->spec);
}

/* Those that the batch changes answer for themselves. */
static void
check_members(struct review *review, const char *namespace)
{
	for (const char *const *kind = WORDS(KIND_MACHINE, KIND_WORKLOAD); *kind != NULL; kind++) {
		for (const struct entry *each = review_list(review, *kind, namespace); each != NULL;
		     each = each->next) {
			if (each->edit == NULL)
				check_ports(review,
				    &(struct network_holder){ *kind, namespace, each->name }, NULL,
				    each->spec);
		}
	}
}

void
group_review(struct review *review, struct edit *edit)
{
	if (edit->outcome == EDIT_DELETED)
		use_refuse_named(review, edit);
	check_rules(review, edit, "ingress", "fromGroup");
	check_rules(review, edit, "egress", "toGroup");
	if (edit->outcome == EDIT_UPDATED && review_once(review, "members %s", edit->namespace))
		check_members(review, edit->namespace);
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
