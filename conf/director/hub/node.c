/* The kind Node. Its spec is the operator's, and its status the hub's. */
#include "conf/director/hub/description.h"
#include "conf/director/hub/member.h"
#include "conf/director/model/kind.h"

static void
read_subnet(const struct scope *scope, const struct node *node, json_t *spec)
{
	char text[ADDRESS_TEXT_SIZE];
	struct prefix subnet;

	if (!field_prefix(scope, node, &subnet))
		return;
	if (!description_subnet_fits(&subnet))
		field_error(scope, node,
		    "a subnet is IPv4, /8 or narrower, and not link-local or multicast");
	json_object_set_new(
	    spec, "subnet", document_built(json_string(prefix_format(&subnet, text))));
}

static void
read_node(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	static const char *const flags[] = { "unschedulable", "drain" };
	const struct node *organization = field_find(edit->node, "organization");
	const char *text = field_text(scope, organization, NAME_SIZE);

	edit->spec = document_built(json_object());
	field_map(scope, edit->node, WORDS("unschedulable", "drain", "organization", "subnet"));
	if (!session_is_node_name(edit->name))
		field_error(scope, edit->document,
		    "a node's name is a DNS name in lower case, of at most 63 bytes");
	for (size_t i = 0; i < COUNT(flags); i++) {
		bool flag = false;

		if (field_flag(scope, field_find(edit->node, flags[i]), &flag) && flag)
			json_object_set_new(edit->spec, flags[i], json_true());
	}
	if (text != NULL &&
	    (!namespace_is_valid(text) || namespace_level(text) != LEVEL_ORGANIZATION))
		field_error(scope, organization, "this is not the name of an organisation");
	else if (text != NULL)
		json_object_set_new(edit->spec, "organization", document_built(json_string(text)));
	read_subnet(scope, field_find(edit->node, "subnet"), edit->spec);
}

/* A node that is pinned to another subnet than its own is refused when it calls again. */
static int
on_written(struct batch *batch, const struct edit *edit)
{
	if (edit->outcome == EDIT_DELETED)
		return member_revoke(batch->call->store, edit->name);
	const char *pinned = document_text(edit->spec, "subnet");

	if (pinned[0] == '\0' || strcmp(pinned, document_text(edit->old_status, "subnet")) == 0)
		return 0;
	return member_end_session(batch->call->store, edit->name, NULL);
}

struct deriving {
	json_t *status;
	int64_t now;
};

static int
add_heartbeat(const struct presence *presence, void *context)
{
	const struct deriving *deriving = context;
	char time[MODEL_TIME_SIZE];

	model_time(deriving->now - presence->silent_ms, time);
	json_object_set_new(deriving->status, "heardAt", document_built(json_string(time)));
	return 0;
}

static int
derive(struct model_call *call, json_t *document)
{
	struct deriving deriving = { json_object_get(document, "status"), store_now(call->store) };

	if (json_object_get(deriving.status, "joinedAt") != NULL)
		return presence_each(call->store,
		    document_text(json_object_get(document, "metadata"), "name"), add_heartbeat,
		    &deriving);
	json_object_set_new(deriving.status, "phase", document_built(json_string("Pending")));
	return 0;
}

const struct kind kind_node = {
	.name = KIND_NODE,
	.plural = "nodes",
	.aliases = WORDS("no"),
	.columns = (const struct kind_column[]){ { "PHASE", "status.phase" },
	    { "ADDRESS", "status.address" }, { "SUBNET", "status.subnet" },
	    { "VERSION", "status.version" }, { NULL, NULL } },
	.levels = LEVEL_CLUSTER,
	.writers = RIGHT_OPERATE,
	.naming = NAMING_SUBDOMAIN,
	.read = read_node,
	.written = on_written,
	.derive = derive,
};
