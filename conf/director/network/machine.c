/* The kind VirtualMachine: a VM that someone else launches, as far as its network must know it. */
#include "conf/director/compile/compile.h"
#include "conf/director/network/review.h"
#include "conf/yaml/word.h"

#define KEYS_MAX 32
#define KEY_BYTES_MAX 4096
#define USER_DATA_MAX 16384 /* as EC2's */
#define VCPU_MAX 4096
#define MEMORY_MIB_MAX (1U << 26)
#define DISK_GIB_MAX (1U << 24)

static void
read_hostname(const struct scope *scope, const struct node *node, json_t *spec)
{
	const char *text = field_text(scope, node, HOST_SIZE);
	char host[HOST_SIZE];

	if (text != NULL && word_host(slice_of(text), host) == 0)
		values_set(spec, "hostname", json_string(host));
	else if (text != NULL)
		field_error(scope, node, "\"%.64s\" is not a host name", text);
}

/* No fault repeats a key: it may be the private one, by mistake. */
static void
read_keys(const struct scope *scope, const struct node *list, json_t *spec)
{
	const size_t count = values_count(scope, list, KEYS_MAX);

	if (count == 0)
		return;
	json_t *keys = document_built(json_array());

	for (size_t i = 0; i < count; i++) {
		const struct node *item = field_item(list, i);
		size_t length = strlen(item->text);

		while (length > 0 && strchr(" \t\r\n", item->text[length - 1]) != NULL)
			length--;
		json_t *key = document_built(json_stringn(item->text, length));

		if (length == 0 || length > KEY_BYTES_MAX ||
		    word_has_control(json_string_value(key)) ||
		    strstr(item->text, "PRIVATE KEY") != NULL)
			field_error(scope, item,
			    "each of \"sshKeys\" is a public key on one line, of up to %d bytes",
			    KEY_BYTES_MAX);
		json_array_append_new(keys, key);
	}
	values_set(spec, "sshKeys", keys);
}

static void
read_user_data(const struct scope *scope, const struct node *node, json_t *spec)
{
	if (node == NULL)
		return;
	if (node->kind != NODE_SCALAR || strlen(node->text) > USER_DATA_MAX)
		field_error(scope, node,
		    "\"userData\" is text of up to %d bytes: write it after \"|\"", USER_DATA_MAX);
	else
		values_set(spec, "userData", document_string(node->text));
}

static json_t *
read_interface(const struct scope *scope, const struct node *node)
{
	json_t *interface = document_built(json_object());

	if (!field_map(scope, node, WORDS("mac", "tap", "vpc")))
		return interface;
	values_read_mac(scope, values_find_text(node, "mac"), interface);
	values_read_tap(scope, values_find_text(node, "tap"), interface);
	json_t *vpc = network_read_attachment(scope, field_require(scope, node, "vpc"), true);

	if (vpc != NULL)
		values_set(interface, "vpc", vpc);
	return interface;
}

static void
read_interfaces(struct batch *batch, const struct edit *edit, const struct scope *scope)
{
	const struct node *list = field_given(edit->node, "networkInterfaces");
	const json_t *old = json_object_get(edit->old_spec, "networkInterfaces");
	const size_t count = values_count(scope, list, NETWORK_INTERFACES_MAX);
	json_t *interfaces = document_built(json_array());

	for (size_t i = 0; i < count; i++) {
		json_t *interface = read_interface(scope, field_item(list, i));

		values_reserve(batch, edit, "tap", interface, json_array_get(old, i));
		json_array_append_new(interfaces, interface);
	}
	values_set(edit->spec, "networkInterfaces", interfaces);
}

static void
read_machine(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	const struct node *node = edit->node;
	json_t *spec = edit->spec = document_built(json_object());

	if (!field_map(scope, node,
	        WORDS("node", "vcpu", "memoryMiB", "diskGiB", "hostname", "sshKeys", "userData",
	            "networkInterfaces")))
		return;
	values_read_node(scope, values_find_text(node, "node"), spec);
	values_reserve(batch, edit, "node", spec, edit->old_spec);
	values_read_number(scope, field_given(node, "vcpu"), 0, VCPU_MAX, spec);
	values_read_number(scope, field_given(node, "memoryMiB"), 0, MEMORY_MIB_MAX, spec);
	values_read_number(scope, field_given(node, "diskGiB"), 0, DISK_GIB_MAX, spec);
	read_hostname(scope, values_find_text(node, "hostname"), spec);
	read_keys(scope, field_given(node, "sshKeys"), spec);
	read_user_data(scope, values_find_text(node, "userData"), spec);
	read_interfaces(batch, edit, scope);
	edit->owner = document_text(spec, "node");
}

/* Claims or frees each address of one status that the other lacks. */
static int
settle(struct store *store, const struct edit *edit, bool claiming)
{
	const struct network_holder holder = { KIND_MACHINE, edit->namespace, edit->name };
	const json_t *own =
	    json_object_get(claiming ? edit->status : edit->old_status, "interfaces");
	const json_t *other =
	    json_object_get(claiming ? edit->old_status : edit->status, "interfaces");
	char name[STORE_NAME_SIZE];
	int error = 0;

	for (size_t i = 0; error == 0 && i < json_array_size(own); i++) {
		const char *vpc = document_text(json_array_get(own, i), "vpc");
		const uint32_t address = range_address_at(json_array_get(own, i), "address");

		if (interface_has(other, vpc, address))
			continue;
		error = claiming ? claim_insert(store, edit->namespace, vpc, address, &holder)
		                 : store_delete(store, KIND_ALLOCATION, edit->namespace,
		                       claim_name(vpc, address, name));
	}
	return error;
}

static int
on_written(struct batch *batch, const struct edit *edit)
{
	int error = settle(batch->call->store, edit, false);

	if (error == 0)
		error = settle(batch->call->store, edit, true);
	return error == 0 && edit->outcome != EDIT_CREATED ? floating_follow(batch, edit) : error;
}

static void
add_usage(const json_t *spec, const json_t *status, uint64_t amounts[METERS])
{
	amounts[METER_VMS]++;
	amounts[METER_VCPU] += (uint64_t)json_integer_value(json_object_get(spec, "vcpu"));
	amounts[METER_MEMORY_MIB] +=
	    (uint64_t)json_integer_value(json_object_get(spec, "memoryMiB"));
	amounts[METER_DISK_GIB] += (uint64_t)json_integer_value(json_object_get(spec, "diskGiB"));
}

/* For the table, whose cells cannot reach into a list. */
static int
list_addresses(struct model_call *call, json_t *document)
{
	json_t *status = json_object_get(document, "status");
	const json_t *interfaces = json_object_get(status, "interfaces");
	json_t *addresses = document_built(json_array());

	for (size_t i = 0; i < json_array_size(interfaces); i++)
		json_array_append(
		    addresses, json_object_get(json_array_get(interfaces, i), "address"));
	values_set(status, "addresses", addresses);
	return 0;
}

const struct kind kind_machine = {
	.name = KIND_MACHINE,
	.plural = "virtualmachines",
	.aliases = WORDS("vm", "vms"),
	.columns = (const struct kind_column[]){ { "NODE", "spec.node" },
	    { "ADDRESSES", "status.addresses" }, { "PHASE", "status.phase" },
	    { "MESSAGE", "status.message" }, { 0 } },
	.levels = LEVEL_PROJECT,
	.writers = RIGHT_EDIT,
	.naming = NAMING_LABEL,
	.anchored = true,
	.read = read_machine,
	.review = review_network,
	.written = on_written,
	.usage = add_usage,
	.derive = list_addresses,
	.progress = compile_progress,
};
