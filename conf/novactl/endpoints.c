/* "novactl endpoints" and "novactl endpoint". */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <jansson.h>

#include "conf/novactl/commands.h"

#define COUNTER_WIDTH 12

/* The table's columns. The ports and the reason follow them. */
static const struct column {
	const char *title, *key;
} columns[] = {
	{ "POD", "pod_uid" },
	{ "WORKLOAD", "workload_id" },
	{ "TENANT", "tenant" },
	{ "IP", "workload_ip" },
	{ "STATE", "state" },
	{ "ISOLATION", "isolation" },
};

/* Each of these moves the reply's next field into the object. */

static void
take_number(struct message *reply, json_t *object, const char *key)
{
	uint64_t value;

	message_get_u64(reply, &value);
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static void
take_text(struct message *reply, json_t *object, const char *key)
{
	struct slice value;

	message_get_bytes(reply, &value);
	reply->failed |=
	    json_object_set_new(object, key, json_stringn(value.data, value.length)) != 0;
}

static void
take_address(struct message *reply, json_t *object, const char *key)
{
	struct address address;
	char text[ADDRESS_TEXT_SIZE];

	message_get_address(reply, &address);
	if (!address_equal(&address, &(struct address){ 0 }))
		json_object_set_new(object, key, json_string(address_format(&address, text)));
}

static int
take_place(struct message *reply, json_t *row)
{
	bool held;

	if (row == NULL)
		return -EBADMSG;
	take_text(reply, row, "origin");
	message_get_bool(reply, &held);
	if (strcmp(json_string_value(json_object_get(row, "state")), "PENDING") == 0)
		json_object_set_new(row, "held", json_boolean(held));
	take_number(reply, row, "vsock_cid");
	take_text(reply, row, "vsock_path");
	if (json_integer_value(json_object_get(row, "vsock_cid")) == 0)
		json_object_del(row, "vsock_cid");
	if (json_string_length(json_object_get(row, "vsock_path")) == 0)
		json_object_del(row, "vsock_path");
	if (reply->fields > 0) {
		take_text(reply, row, "cgroup");
		json_object_del(row, "spiffe_id");
		json_object_del(row, "isolation");
	}
	return message_end(reply);
}

static int
take_endpoint(struct message *reply, void *list)
{
	if (reply->type == CONTROL_ENDPOINT_PLACE)
		return take_place(reply, json_array_get(list, json_array_size(list) - 1));
	json_t *row = json_object(), *ports = json_array();

	take_number(reply, row, "id");
	take_number(reply, row, "generation");
	take_text(reply, row, "pod_uid");
	take_text(reply, row, "workload_id");
	take_text(reply, row, "tenant");
	take_text(reply, row, "spiffe_id");
	take_address(reply, row, "workload_ip");
	take_text(reply, row, "isolation");
	take_text(reply, row, "state");
	take_text(reply, row, "reason");
	while (reply->fields > 0 && !reply->failed) {
		json_t *port = json_object();

		take_text(reply, port, "name");
		take_number(reply, port, "port");
		take_number(reply, port, "target_port");
		take_text(reply, port, "mode");
		take_text(reply, port, "protocol");
		json_array_append_new(ports, port);
	}
	json_object_set_new(row, "ports", ports);
	return json_array_append_new(list, row) != 0 ? -ENOMEM : message_end(reply);
}

static const char *const counters[] = { "packets_in", "bytes_in", "packets_out", "bytes_out" };

static int
take_row(struct message *reply, void *list)
{
	json_t *last = json_array_get(list, json_array_size(list) - 1);

	if (reply->type == CONTROL_ENDPOINT_NETWORK) {
		take_number(reply, last, "network");
		return message_end(reply);
	}
	if (reply->type != CONTROL_ENDPOINT_COUNTERS)
		return take_endpoint(reply, list);
	for (size_t i = 0; i < COUNT(counters); i++)
		take_number(reply, last, counters[i]);
	return message_end(reply);
}

static void
print_counters(const json_t *row)
{
	for (size_t i = 0; i < COUNT(counters); i++)
		printf("%-*" JSON_INTEGER_FORMAT "  ", COUNTER_WIDTH,
		    json_integer_value(json_object_get(row, counters[i])));
}

static const char *
text_of(const json_t *row, const char *key)
{
	const char *text = json_string_value(json_object_get(row, key));

	return text != NULL ? text : "-";
}

static void
print_ports(const json_t *row)
{
	const json_t *ports = json_object_get(row, "ports"), *port;
	size_t index;

	json_array_foreach (ports, index, port) {
		printf("%s%" JSON_INTEGER_FORMAT "/%s", index > 0 ? "," : "",
		    json_integer_value(json_object_get(port, "port")), text_of(port, "mode"));
	}
	if (json_object_get(row, "cgroup") != NULL)
		printf("-  cgroup %s", text_of(row, "cgroup"));
	else if (json_array_size(ports) == 0)
		putchar('-');
	if (text_of(row, "reason")[0] != '\0')
		printf("  (%s)", text_of(row, "reason"));
	putchar('\n');
}

static json_int_t
network_of(const json_t *row)
{
	return json_integer_value(json_object_get(row, "network"));
}

static void
print_network(const json_t *row)
{
	if (network_of(row) != 0)
		printf("vpc-%-8" JSON_INTEGER_FORMAT "  ", network_of(row));
	else
		printf("%-12s  ", "-");
}

static void
print_table(const json_t *list)
{
	const bool counted = json_object_get(json_array_get(list, 0), counters[0]) != NULL;
	int widths[COUNT(columns)];
	const json_t *row;
	size_t index;
	bool has_vpcs = false;

	json_array_foreach (list, index, row) {
		has_vpcs |= network_of(row) != 0;
	}
	for (size_t i = 0; i < COUNT(columns); i++) {
		widths[i] = (int)strlen(columns[i].title);
		json_array_foreach (list, index, row) {
			const int width = (int)strlen(text_of(row, columns[i].key));

			widths[i] = width > widths[i] ? width : widths[i];
		}
		printf("%-*s  ", widths[i], columns[i].title);
	}
	if (has_vpcs)
		printf("NETWORK       ");
	if (counted)
		printf("PACKETS_IN    BYTES_IN      PACKETS_OUT   BYTES_OUT     ");
	puts("GENERATION  PORTS");
	json_array_foreach (list, index, row) {
		for (size_t i = 0; i < COUNT(columns); i++)
			printf("%-*s  ", widths[i], text_of(row, columns[i].key));
		if (has_vpcs)
			print_network(row);
		if (counted)
			print_counters(row);
		printf("%-10" JSON_INTEGER_FORMAT "  ",
		    json_integer_value(json_object_get(row, "generation")));
		print_ports(row);
	}
}

static int
fetch_endpoints(json_t *list)
{
	struct message request;

	message_start(&request, CONTROL_ENDPOINTS);
	return command_ask(&request, take_row, list);
}

int
command_find_pod(
    uint32_t network, const struct address *address, char tenant[TENANT_SIZE], char name[NAME_SIZE])
{
	char text[ADDRESS_TEXT_SIZE];
	json_t *list = json_array();
	const int error = fetch_endpoints(list);

	address_format(address, text);
	for (size_t i = 0; error == 0 && i < json_array_size(list); i++) {
		const json_t *row = json_array_get(list, i);

		if (strcmp(text_of(row, "workload_ip"), text) != 0 || network_of(row) != network ||
		    json_object_get(row, "cgroup") != NULL)
			continue;
		snprintf(tenant, TENANT_SIZE, "%s", text_of(row, "tenant"));
		snprintf(name, NAME_SIZE, "%s", text_of(row, "workload_id"));
	}
	json_decref(list);
	return error;
}

int
command_endpoints(int argc, char **argv)
{
	if (command_option(argc, argv, "", NULL) != -1 || optind != argc)
		return command_misused();
	json_t *list = json_array();
	const int error = fetch_endpoints(list);
	if (error == 0 && command_json) {
		json_dumpf(list, stdout, JSON_INDENT(2));
		putchar('\n');
	} else if (error == 0) {
		print_table(list);
	}
	json_decref(list);
	return error == 0 ? 0 : 1;
}

static int
act_on_pod(const char *action, const char *pod)
{
	const bool drain = strcmp(action, "drain") == 0;
	struct message request;

	if (!drain && strcmp(action, "remove") != 0)
		return command_misused();
	message_start(&request, drain ? CONTROL_ENDPOINT_DRAIN : CONTROL_ENDPOINT_REMOVE);
	message_put_bytes(&request, pod, strnlen(pod, HOST_SIZE));
	return command_ask(&request, NULL, NULL) == 0 ? 0 : 1;
}

int
command_endpoint(int argc, char **argv)
{
	/* "apply -f FILE" is a habit from elsewhere. */
	int option;

	while ((option = command_option(argc, argv, "f", NULL)) == 'f')
		continue;
	if (option != -1 || argc - optind != 2)
		return command_misused();
	if (strcmp(argv[optind], "apply") == 0)
		return command_apply(argv[optind + 1]);
	if (strcmp(argv[optind], "env") == 0)
		return command_pod_detail(CONTROL_ENDPOINT_VARIABLES, argv[optind + 1]);
	if (strcmp(argv[optind], "ca") == 0)
		return command_pod_detail(CONTROL_ENDPOINT_AUTHORITY, argv[optind + 1]);
	return act_on_pod(argv[optind], argv[optind + 1]);
}

int
command_drain_or_remove(int argc, char **argv)
{
	if (command_option(argc, argv, "", NULL) != -1 || argc - optind != 1)
		return command_misused();
	return act_on_pod(argv[0], argv[optind]);
}
