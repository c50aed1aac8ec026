/* Reads a policy's workloads. */
#include <stdio.h>

#include "conf/policy/reader.h"
#include "privsep/pod.h"

#define LABEL_RULE "one DNS label: lower-case letters, digits and inner hyphens"

bool
read_labels(struct reader *reader, const struct node *labels)
{
	const uint32_t before = reader->scope.report->errors;

	if (!field_map(&reader->scope, labels, NULL))
		return false;
	if (labels->count > LABELS_MAX)
		field_error(&reader->scope, labels, "more than %d labels", LABELS_MAX);
	for (size_t i = 0; i < labels->count; i++) {
		if (labels->items[i].key[0] == '\0' || strlen(labels->items[i].key) >= HOST_SIZE)
			field_error(&reader->scope, &labels->items[i],
			    "a label's key takes 1 to %d bytes", HOST_SIZE - 1);
		if (labels->items[i].kind != NODE_SCALAR || labels->items[i].text[0] != '\0')
			field_text(&reader->scope, &labels->items[i], HOST_SIZE);
	}
	return reader->scope.report->errors == before;
}

struct patterns
reader_keep_labels(struct reader *reader, const struct node *labels)
{
	struct patterns kept = { 0 };

	for (size_t i = 0; labels != NULL && i < labels->count; i++) {
		struct buffer text = { 0 };

		buffer_printf(&text, "%s%c%s", labels->items[i].key, '\0', labels->items[i].text);
		reader_add_pattern(reader, &kept, buffer_slice(&text));
		buffer_free(&text);
	}
	return kept;
}

static void
join_list(struct reader *reader, const char *const *words, uint32_t number)
{
	struct numbers *list = reader_find(reader, words);

	if (list == NULL) {
		list = arena_array(reader->scratch, 1, sizeof(*list));
		reader_file(reader, words, list);
	}
	ARENA_APPEND(reader->scratch, list->items, list->count, number);
}

/* Files the workload under its name, its tenant and each of its labels. */
static void
file_workload(struct reader *reader, const struct declared *declared)
{
	const uint32_t number = (uint32_t)(declared - reader->declared);
	const char *tenant = declared->workload->tenant;

	if (reader_find(reader, WORDS("tenant", tenant)) == NULL)
		ARENA_APPEND(reader->scratch, reader->tenants, reader->tenant_count, tenant);
	join_list(reader, WORDS("tenant", tenant), number);
	join_list(reader, WORDS("named", tenant, declared->workload->name), number);
	for (size_t i = 0; declared->labels != NULL && i < declared->labels->count; i++) {
		const struct node *label = &declared->labels->items[i];

		join_list(reader, WORDS("label", tenant, label->key, label->text), number);
	}
}

/* The name of a file among the tenant's secrets, or NULL. */
static const char *
read_secret_name(struct reader *reader, const struct node *node, const struct policy_port *port)
{
	const char *name = field_text(&reader->scope, node, NAME_SIZE);

	if (name == NULL)
		return NULL;
	if (!word_made_of(name, WORD_ALPHANUMERIC "-_.") || name[0] == '.')
		field_error(&reader->scope, node,
		    "%s takes the name of a file in the tenant's folder of secrets_dir, not a path",
		    node->key);
	else if (port->mode != MODE_TLS)
		field_error(&reader->scope, node, "%s goes only with mode tls", node->key);
	return reader_keep(reader, name);
}

static void
read_port_certificate(struct reader *reader, const struct node *node, struct policy_port *port)
{
	const struct node *key = field_find(node, "key");

	port->certificate = read_secret_name(reader, field_find(node, "certificate"), port);
	port->key = key != NULL ? read_secret_name(reader, key, port) : port->certificate;
	if (key != NULL && field_find(node, "certificate") == NULL)
		field_error(&reader->scope, key, "key goes only with certificate");
}

static bool
read_port(
    struct reader *reader, const struct node *node, const char *host, struct policy_port *port)
{
	const struct scope *scope = &reader->scope;
	const struct node *named = field_find(node, "name");
	uint32_t number = 0;
	char digits[sizeof("4294967295")];

	if (node->kind != NODE_MAP) {
		field_error(
		    scope, node, "a port needs a mapping, such as { name: https, port: 443 }");
		return false;
	}
	field_map(scope, node,
	    WORDS("name", "port", "target_port", "mode", "protocol", "certificate", "key",
	        "proxy_protocol"));
	field_number(scope, field_require(scope, node, "port"), 1, UINT16_MAX, &number);
	port->port = (uint16_t)number;
	snprintf(digits, sizeof(digits), "%u", number);
	if (number != 0)
		reader_claim(reader, WORDS("port number", host, digits), field_find(node, "port"));
	field_number(scope, field_find(node, "target_port"), 1, UINT16_MAX, &number);
	port->target_port = (uint16_t)number;
	if (number == POD_PROXY_PORT)
		field_warning(scope, node,
		    "%d is the pod's own proxy, so no call reaches the app there; set target_port",
		    POD_PROXY_PORT);
	port->mode =
	    field_choice(scope, field_find(node, "mode"), WORDS("mtls", "tls", "tcp"), MODE_MTLS);
	port->protocol =
	    field_choice(scope, field_find(node, "protocol"), WORDS("tcp", "http", "grpc", "http2"),
	        port->mode == MODE_TCP ? PROTOCOL_TCP : PROTOCOL_HTTP);
	field_flag(scope, field_find(node, "proxy_protocol"), &port->proxy_protocol);
	read_port_certificate(reader, node, port);

	const char *name = field_text(scope, named, NAME_SIZE);
	port->name = reader_keep(reader, name != NULL ? name : digits);
	if (name == NULL || strcmp(name, digits) == 0)
		return true;
	if (!word_made_of(name, WORD_ALPHANUMERIC "-_.") || word_made_of(name, WORD_DIGITS))
		field_error(scope, named,
		    "a port's name takes letters, digits, \".\", \"-\" and \"_\", and not digits "
		    "alone");
	reader_claim(reader, WORDS("port name", host, name), named);
	return true;
}

static void
check_raw_port(struct reader *reader, const struct node *list,
    const struct policy_workload *workload, const struct policy_port *raw)
{
	for (size_t i = 0; i < workload->port_count; i++) {
		const struct policy_port *other = &workload->ports[i];

		if (other->proxy_protocol && other->target_port == raw->target_port) {
			field_warning(&reader->scope, list,
			    "a caller on port \"%s\" could forge the PROXY header of port \"%s\"; "
			    "give it proxy_protocol too, or another target_port",
			    raw->name, other->name);
			return;
		}
	}
}

static void
read_ports(struct reader *reader, const struct node *list, struct policy_workload *workload)
{
	struct policy_port *ports =
	    arena_array(&reader->policy->arena, field_count(list), sizeof(*ports));

	if (field_count(list) > PORTS_MAX)
		field_error(&reader->scope, list, "more than %d ports", PORTS_MAX);
	workload->ports = ports;
	for (size_t i = 0; i < field_count(list); i++)
		workload->port_count += read_port(
		    reader, field_item(list, i), workload->host, &ports[workload->port_count]);
	for (size_t i = 0; i < workload->port_count && workload->port_count <= PORTS_MAX; i++) {
		if (ports[i].protocol == PROTOCOL_TCP && !ports[i].proxy_protocol)
			check_raw_port(reader, list, workload, &ports[i]);
	}
}

static bool
read_address(struct reader *reader, const struct node *node, const struct policy_workload *workload,
    struct address *address)
{
	char text[ADDRESS_TEXT_SIZE], network[sizeof("4294967295")];

	if (!field_address(&reader->scope, node, address))
		return false;
	address_format(address, text);
	if (!policy_address_usable(address)) {
		field_error(&reader->scope, node,
		    "%s is link-local, multicast or unspecified, and cannot be a workload's", text);
		return false;
	}
	snprintf(network, sizeof(network), "%u", workload->network);
	const struct policy_workload *rival = reader_find(reader, WORDS("address", network, text));

	if (rival != NULL && rival != workload)
		field_warning(&reader->scope, node,
		    "%s also belongs to %s, and is judged as only one of them", text, rival->host);
	reader_file(reader, WORDS("address", network, text), workload);
	return true;
}

static void
read_addresses(struct reader *reader, const struct node *node, struct policy_workload *workload)
{
	const struct node *ip = field_find(node, "ip"), *list = field_find(node, "addresses");
	struct address *addresses =
	    arena_array(&reader->policy->arena, field_count(list) + 1, sizeof(*addresses));

	field_number(
	    &reader->scope, field_find(node, "network"), 1, POLICY_NETWORK_MAX, &workload->network);
	if (ip != NULL && workload->network != 0)
		field_error(&reader->scope, ip,
		    "a workload in a VPC has no fixed ip; the director gives each pod its address");
	else if (ip != NULL &&
	    (ip->kind != NODE_SCALAR || reader_claim(reader, WORDS("ip", ip->text), ip)) &&
	    read_address(reader, ip, workload, addresses)) {
		workload->ip = addresses++;
		if (!address_is_ipv4(workload->ip) || strchr(ip->text, ':') != NULL)
			field_error(&reader->scope, ip, "ip must be an IPv4 address");
	}
	workload->addresses = addresses;
	for (size_t i = 0; i < field_count(list); i++)
		workload->address_count += read_address(
		    reader, field_item(list, i), workload, &addresses[workload->address_count]);
}

static void
read_nodes(struct reader *reader, const struct node *list, struct policy_workload *workload)
{
	const char **names = arena_array(&reader->policy->arena, field_count(list), sizeof(*names));

	if (list != NULL && field_count(list) == 0)
		field_error(
		    &reader->scope, list, "nodes is empty; leave it out to run on any node");
	for (size_t i = 0; i < field_count(list); i++) {
		const char *name = field_text(&reader->scope, field_item(list, i), HOST_SIZE);

		if (name != NULL && word_made_of(name, WORD_ALPHANUMERIC "-_."))
			names[workload->node_count++] = reader_keep(reader, name);
		else if (name != NULL)
			field_error(&reader->scope, field_item(list, i),
			    "a node's name takes letters, digits, \".\", \"-\" and \"_\"");
	}
	workload->nodes = names;
}

static void
read_workload(struct reader *reader, const struct node *node)
{
	struct policy *policy = reader->policy;
	const char *name = reader_enter(reader, node, "workload",
	    WORDS("name", "tenant", "labels", "credentials", "isolation", "ip", "addresses",
	        "ports", "limits", "learn", "nodes", "network"),
	    NAME_SIZE);
	const char *tenant = read_tenant(reader, field_find(node, "tenant"));

	if (tenant == NULL)
		tenant = DEFAULT_TENANT;
	if (name == NULL ||
	    !reader_claim(reader, WORDS("workload", tenant, name), field_find(node, "name")))
		return;
	if (!word_is_label(slice_of(name)))
		field_error(
		    &reader->scope, field_find(node, "name"), "the name must be " LABEL_RULE);

	struct declared *declared = &reader->declared[policy->workload_count];
	struct workload *whole = &policy->workloads[policy->workload_count++];
	struct policy_workload *workload = &whole->public;

	*declared = (struct declared){ .workload = workload, .node = node };
	workload->name = reader_keep(reader, name);
	workload->tenant = reader_keep(reader, tenant);
	workload->host = policy_workload_host(policy, tenant, name);
	workload->dedicated = field_choice(
	    &reader->scope, field_find(node, "isolation"), WORDS("shared", "dedicated"), 0);
	if (read_labels(reader, field_find(node, "labels")))
		declared->labels = field_find(node, "labels");
	whole->labels = reader_keep_labels(reader, declared->labels);
	whole->knows_labels = true;
	field_map(&reader->scope, field_find(node, "limits"), WORDS(CAPS_KEYS));
	caps_read(&reader->scope, field_find(node, "limits"), &workload->caps);
	field_flag(&reader->scope, field_find(node, "learn"), &workload->learn);
	if (workload->learn)
		field_warning(&reader->scope, field_find(node, "learn"),
		    "it is learning, so its calls pass with no rule, and it is granted no "
		    "credential; keep this to staging");
	read_nodes(reader, field_find(node, "nodes"), workload);
	read_addresses(reader, node, workload);
	read_ports(reader, field_find(node, "ports"), workload);
	file_workload(reader, declared);
}

void
read_workloads(struct reader *reader, const struct nodes *nodes)
{
	struct policy *policy = reader->policy;

	policy->workloads = arena_array(&policy->arena, nodes->count, sizeof(*policy->workloads));
	reader->declared = arena_array(reader->scratch, nodes->count, sizeof(*reader->declared));
	for (size_t i = 0; i < nodes->count; i++)
		read_workload(reader, nodes->items[i]);
}
