#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <jansson.h>

#include "conf/endpoint/read.h"
#include "conf/yaml/field.h"
#include "conf/yaml/mark.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

static const char *const spec_keys[] = { SPEC_KEYS, "held", NULL };
static const char *const port_keys[] = { "name", "port", "target_port", "mode", "protocol", NULL };
/* What "novactl endpoints --json" adds. It is the node's to say, and is passed over. */
static const char *const listed_keys[] = { "id", "reason", "origin", "packets_in", "bytes_in",
	"packets_out", "bytes_out", NULL };

struct reader {
	struct scope scope;
	struct spec_file *file;
	struct hash claims; /* of what no two entries may share, to the node that has it */
};

/* Letter case and separators do not count, so protobuf's "workloadId" is "workload_id". */
static const char *
find_key(const char *given, const char *const *keys)
{
	for (; *keys != NULL; keys++) {
		const char *one = given, *other = *keys;

		for (;; one++, other++) {
			one += strspn(one, "_-");
			other += strspn(other, "_");
			if (*other == '\0' || slice_fold(*one) != *other)
				break;
		}
		if (*one == '\0' && *other == '\0')
			return *keys;
	}
	return NULL;
}

/* A copy of the mapping with its keys respelled, less those that are listed or have no value. */
static const struct node *
respell(struct reader *reader, const struct node *map, const char *const *keys)
{
	struct arena *arena = &reader->file->tree.arena;
	struct node *copy = arena_array(arena, 1, sizeof(*copy));
	struct node *items = arena_array(arena, map->count + 1, sizeof(*items));

	*copy = *map;
	copy->items = items;
	copy->count = 0;
	for (size_t i = 0; i < map->count; i++) {
		struct node item = map->items[i];
		const char *key = find_key(item.key, keys);
		const bool empty =
		    item.kind == NODE_NULL || (item.kind == NODE_SCALAR && item.text[0] == '\0');

		if (key != NULL ? empty : keys == spec_keys && find_key(item.key, listed_keys))
			continue;
		if (key != NULL && field_find(copy, key) != NULL)
			field_error(&reader->scope, &(struct node){ .place = item.key_place },
			    "duplicate key \"%s\"; keep one of them", key);
		item.key = key != NULL ? key : item.key;
		items[copy->count++] = item;
	}
	field_map(&reader->scope, copy, keys);
	return copy;
}

static void
read_text(struct reader *reader, const struct node *node, char *value, size_t size)
{
	const char *text = field_text(&reader->scope, node, size);

	if (text != NULL)
		snprintf(value, size, "%s", text);
}

/* One more than the word's index, or 0. */
static uint32_t
read_choice(struct reader *reader, const struct node *node, const char *const *words)
{
	return field_choice(&reader->scope, node, words, UINT32_MAX) + 1;
}

static void
read_port_number(struct reader *reader, const struct node *node, uint16_t *port)
{
	uint32_t number = 0;

	field_number(&reader->scope, node, 1, UINT16_MAX, &number);
	*port = (uint16_t)number;
}

static void
read_port(struct reader *reader, const struct node *node, struct spec_port *port)
{
	if (node->kind != NODE_MAP) {
		if (word_made_of(node->text, WORD_DIGITS))
			read_port_number(reader, node, &port->port);
		else
			read_text(reader, node, port->name, sizeof(port->name));
		return;
	}
	node = respell(reader, node, port_keys);
	const struct node *protocol = field_find(node, "protocol");

	if (field_find(node, "name") == NULL && field_find(node, "port") == NULL)
		field_error(&reader->scope, node, "a port needs \"name\" or \"port\"");
	read_text(reader, field_find(node, "name"), port->name, sizeof(port->name));
	read_port_number(reader, field_find(node, "port"), &port->port);
	read_port_number(reader, field_find(node, "target_port"), &port->target_port);
	port->mode = read_choice(reader, field_find(node, "mode"), WORDS("mtls", "tls", "tcp"));
	/* The stream's "raw" is the policy's "tcp". */
	port->protocol =
	    read_choice(reader, protocol, WORDS("raw", "tcp", "http", "grpc", "http2"));
	port->protocol -= port->protocol > 1 ? 1 : 0;
}

static void
read_ports(struct reader *reader, const struct node *ports, struct endpoint_spec *spec)
{
	if (field_count(ports) > SPEC_PORTS_MAX) {
		field_error(&reader->scope, ports,
		    "ports has more than %d entries; leave it out to serve all that the policy "
		    "gives",
		    SPEC_PORTS_MAX);
		return;
	}
	for (; spec->port_count < field_count(ports); spec->port_count++)
		read_port(
		    reader, field_item(ports, spec->port_count), &spec->ports[spec->port_count]);
}

static void
read_generation(struct reader *reader, const struct node *node, struct endpoint_spec *spec)
{
	const char *text = field_text(&reader->scope, node, SPEC_TEXT_SIZE);

	spec->has_generation = text != NULL;
	if (text != NULL &&
	    (word_number(slice_of(text), &spec->generation) != 0 ||
	        spec->generation > SPEC_GENERATION_MAX))
		field_error(&reader->scope, node,
		    "generation must be a whole number from 0 to %" PRIu64 ", not \"%.64s\"",
		    SPEC_GENERATION_MAX, text);
}

/* A listing shows PENDING also for a pod that nobody holds back, and says which it is. */
static void
read_state(struct reader *reader, const struct node *map, struct endpoint_spec *spec)
{
	bool held;

	spec->state =
	    read_choice(reader, field_find(map, "state"), WORDS("pending", "ready", "draining"));
	if (!field_flag(&reader->scope, field_find(map, "held"), &held))
		return;
	if (!held && spec->state == SPEC_PENDING)
		spec->state = 0;
	else if (held && spec->state == 0)
		spec->state = SPEC_PENDING;
}

static void
claim(struct reader *reader, const struct node *node)
{
	char key[SPEC_CGROUP_SIZE + NAME_SIZE];

	if (node == NULL || node->kind != NODE_SCALAR)
		return;
	snprintf(key, sizeof(key), "%s %s", node->key, node->text);
	const struct node *first = hash_get(&reader->claims, key, strlen(key));
	if (first != NULL)
		field_error(&reader->scope, node,
		    "%.300s is also on line %u; each pod needs its own", key, first->place.line);
	else
		arena_index(&reader->claims, key, strlen(key), node);
}

static void
read_entry(struct reader *reader, const struct node *node)
{
	const struct scope *scope = &reader->scope;
	struct spec_file *file = reader->file;

	if (node->kind != NODE_MAP) {
		field_error(scope, node,
		    "an endpoint needs a mapping, such as { workload_id: x, vsock_cid: 3 }");
		return;
	}
	struct spec_entry *entry = arena_array(&file->tree.arena, 1, sizeof(*entry));
	struct endpoint_spec *spec = &entry->spec;

	entry->node = node = respell(reader, node, spec_keys);
	ARENA_APPEND(&file->tree.arena, file->entries, file->count, entry);
	if (field_find(node, "spiffe_id") == NULL)
		field_require(scope, node, "workload_id");
	read_text(reader, field_find(node, "workload_id"), spec->workload, sizeof(spec->workload));
	read_text(reader, field_find(node, "tenant"), spec->tenant, sizeof(spec->tenant));
	read_text(reader, field_find(node, "spiffe_id"), spec->spiffe_id, sizeof(spec->spiffe_id));
	read_text(reader, field_find(node, "pod_uid"), spec->pod, sizeof(spec->pod));
	read_text(reader, field_find(node, "vsock_path"), spec->path, sizeof(spec->path));
	read_text(reader, field_find(node, "cgroup"), spec->cgroup, sizeof(spec->cgroup));
	read_generation(reader, field_find(node, "generation"), spec);
	spec->has_address = field_address(scope, field_find(node, "workload_ip"), &spec->address);
	field_number(scope, field_find(node, "vsock_cid"), 0, UINT32_MAX, &spec->cid);
	read_ports(reader, field_find(node, "ports"), spec);
	spec->isolation =
	    read_choice(reader, field_find(node, "isolation"), WORDS("shared", "dedicated"));
	read_state(reader, node, spec);

	claim(reader, field_find(node, "pod_uid"));
	/* Pods with networks of their own may well have the same address in them. */
	claim(reader, field_find(node, spec->cgroup[0] != '\0' ? "cgroup" : "workload_ip"));
	claim(reader, field_find(node, "vsock_path"));
	claim(reader, spec->cid != 0 ? field_find(node, "vsock_cid") : NULL);
}

/* The length of the JSON object or array that starts the text, with the space after it; or 0. */
static size_t
json_length(struct slice text)
{
	json_error_t error;
	json_t *value = json_loadb(text.data, text.length, JSON_DISABLE_EOF_CHECK, &error);
	size_t length = value != NULL ? (size_t)error.position : 0;

	json_decref(value);
	while (length > 0 && length < text.length && isspace((unsigned char)text.data[length]))
		length++;
	return length;
}

/*
 * JSON values in a row, as jq(1) prints them, lack the lines that part YAML's documents. Each is
 * parsed by itself, after as much blank as keeps its line and column.
 */
static int
parse(struct tree *tree, const char *name, struct slice text, struct report *report)
{
	struct buffer piece = { 0 };
	uint32_t lines = 0, column = 0;
	int error = 0;

	text = mark_skip(text);
	do {
		size_t length = json_length(text);

		if (length == 0 || length == text.length ||
		    (text.data[length] != '{' && text.data[length] != '[') ||
		    tree->count >= SPEC_ENTRIES_MAX)
			length = text.length;
		char *blank = buffer_reserve(&piece, (size_t)lines + column + 1);
		if (blank != NULL) {
			memset(blank, '\n', lines);
			memset(blank + lines, ' ', column);
			buffer_commit(&piece, (size_t)lines + column);
		}
		if (buffer_append(&piece, text.data, length) != 0 || blank == NULL) {
			report_error(report, (struct place){ .file = name }, "out of memory");
			error = -ENOMEM;
		} else {
			error = tree_parse(tree, name, buffer_slice(&piece), report);
		}
		buffer_free(&piece);
		for (size_t i = 0; i < length; i++) {
			lines += text.data[i] == '\n';
			column = text.data[i] == '\n' ? 0 : column + 1;
		}
		text = slice_after(text, length);
	} while (error == 0 && text.length > 0);
	return error;
}

static void
read_document(struct reader *reader, const struct node *node)
{
	if (node->count == 1 && field_find(node, "endpoints") != NULL)
		node = field_find(node, "endpoints");
	for (size_t i = 0; i < field_count(node); i++) {
		if (reader->file->count == SPEC_ENTRIES_MAX) {
			field_error(&reader->scope, field_item(node, i),
			    "a file holds at most %d endpoints", SPEC_ENTRIES_MAX);
			return;
		}
		read_entry(reader, field_item(node, i));
	}
}

int
spec_file_read(struct spec_file *file, const char *name, struct slice text, struct report *report)
{
	struct reader reader = { .scope = { .report = report }, .file = file };
	const uint32_t before = report->errors;

	if (parse(&file->tree, name, text, report) == 0) {
		if (file->tree.count == 0)
			report_error(
			    report, (struct place){ .file = name }, "it holds no endpoint");
		for (size_t i = 0; i < file->tree.count; i++)
			read_document(&reader, &file->tree.documents[i]);
	}
	hash_free(&reader.claims, NULL);
	report_sort(report);
	return report->errors > before ? -EINVAL : 0;
}

void
spec_file_free(struct spec_file *file)
{
	tree_free(&file->tree);
	*file = (struct spec_file){ 0 };
}

struct place
spec_place(const struct spec_entry *entry, enum spec_field field, size_t index)
{
	const struct node *node =
	    field < SPEC_WHOLE ? field_find(entry->node, spec_keys[field]) : NULL;

	if (field == SPEC_PORTS && index < field_count(node))
		node = field_item(node, index);
	return (node != NULL ? node : entry->node)->place;
}
