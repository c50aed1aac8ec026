/* The kind PortSecurity: an operator's pins and rules for a TAP, in place of compiled ones. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/acl.h"
#include "conf/director/network/review.h"

#define ALLOWED_MAX 64

/* Rules in a direction that allowed everything would mean nothing, so they turn it to "deny". */
static void
read_default(const struct scope *scope, const struct edit *edit, const char *key, const char *way)
{
	json_t *acl = json_object_get(edit->spec, "acl");
	const bool ruled = json_object_get(acl, way) != NULL;
	const uint32_t chosen = field_choice(
	    scope, field_given(edit->node, key), WORDS("allow", "deny", "drop"), ruled ? 1 : 0);

	values_set(edit->spec, key, json_string(chosen == 0 ? "allow" : "deny"));
	if (!ruled)
		values_set(acl, way, json_array());
}

static void
read_port(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const struct node *node = edit->node, *acl = field_given(node, "acl");
	bool client_only = true;

	edit->spec = document_built(json_object());
	if (!field_map(scope, node,
	        WORDS("tap", "node", "allowedMac", "allowedIps", "dhcpClientOnly", "acl",
	            "defaultIngress", "defaultEgress")))
		return;
	values_read_tap(scope, field_require(scope, node, "tap"), edit->spec);
	values_read_node(scope, values_find_text(node, "node"), edit->spec);
	values_read_mac(scope, field_require(scope, node, "allowedMac"), edit->spec);
	values_read_ranges(
	    scope, field_require(scope, node, "allowedIps"), ALLOWED_MAX, edit->spec);
	field_flag(scope, field_given(node, "dhcpClientOnly"), &client_only);
	values_set(edit->spec, "dhcpClientOnly", json_boolean(client_only));
	values_set(edit->spec, "acl", json_object());
	if (acl != NULL && field_map(scope, acl, WORDS("ingress", "egress")))
		acl_read(scope, acl, false, json_object_get(edit->spec, "acl"));
	read_default(scope, edit, "defaultIngress", "ingress");
	read_default(scope, edit, "defaultEgress", "egress");
	edit->owner = document_text(edit->spec, "tap");
	if (edit->old_spec == NULL)
		values_start_status(edit);
}

static bool
has_tap(const json_t *status, const char *tap)
{
	const json_t *interfaces = json_object_get(status, "interfaces");

	for (size_t i = 0; i < json_array_size(interfaces); i++) {
		if (values_is(json_array_get(interfaces, i), "tap", tap))
			return true;
	}
	return false;
}

static bool
is_anywhere(const json_t *spec)
{
	return json_object_get(spec, "node") == NULL;
}

/* A TAP's name is unique only on its node, and a stranger's VM must not get these rules too. */
static void
refuse_ambiguous(struct review *review, const struct edit *edit, const char *name, const char *tap)
{
	const char *first = NULL;

	for (const struct entry *each = review_everywhere(review, KIND_MACHINE); each != NULL;
	     each = each->next) {
		if (!has_tap(review_status(each), tap))
			continue;
		if (first != NULL) {
			batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
			    "the VirtualMachines %s and %s would both have the TAP \"%s\"; give "
			    "the "
			    "PortSecurity \"%s\" a \"node\"",
			    first, each->name, tap, name);
			return;
		}
		first = each->name;
	}
}

/* Only an operator names a TAP. */
void
port_review_machine(struct review *review, struct edit *edit)
{
	if (!caller_is_operator(review->batch->call->caller))
		return;
	for (const struct entry *each = review_list(review, KIND_PORT_SECURITY, ""); each != NULL;
	     each = each->next) {
		const char *tap = document_text(each->spec, "tap");

		if (each->edit == NULL && is_anywhere(each->spec) && has_tap(edit->status, tap) &&
		    !has_tap(edit->old_status, tap))
			refuse_ambiguous(review, edit, each->name, tap);
	}
}

void
port_review(struct review *review, struct edit *edit)
{
	if (edit->spec == NULL)
		return;
	for (const struct entry *other = review_list(review, KIND_PORT_SECURITY, ""); other != NULL;
	     other = other->next) {
		if (other->edit != edit && values_is(other->spec, "tap", edit->owner) &&
		    (is_anywhere(edit->spec) || is_anywhere(other->spec) ||
		        values_is(other->spec, "node", document_text(edit->spec, "node")))) {
			batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
			    "the TAP \"%s\" has the PortSecurity \"%s\" already", edit->owner,
			    other->name);
			return;
		}
	}
	if (is_anywhere(edit->spec))
		refuse_ambiguous(review, edit, edit->name, edit->owner);
}

const struct kind kind_port_security = {
	.name = KIND_PORT_SECURITY,
	.plural = "portsecurities",
	.columns = (const struct kind_column[]){ { "TAP", "spec.tap" }, { "PHASE", "status.phase" },
	    { "COOKIE", "status.cookie" }, { "FLOWS", "status.flows" }, { 0 } },
	.levels = LEVEL_CLUSTER,
	.writers = RIGHT_OPERATE,
	.naming = NAMING_SUBDOMAIN,
	.read = read_port,
	.review = review_network,
	.progress = compile_progress,
};
