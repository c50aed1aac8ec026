/* "novactl networks". */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include <jansson.h>

#include "conf/novactl/commands.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define COLUMNS 7

static const struct column {
	const char *title, *key, *other_key;
} vpc_columns[COLUMNS] = {
	{ "NAME", "name", "" },
	{ "BRIDGE", "bridge", "" },
	{ "PHASE", "phase", "" },
	{ "OBJECTS", "objects", "" },
	{ "FLOWS", "flows", "" },
	{ "REVISION", "revision", "" },
	{ "MESSAGE", "message", "" },
}, object_columns[COLUMNS] = {
	{ "KIND", "kind", "" },
	{ "NAME", "name", "" },
	{ "PHASE", "phase", "" },
	{ "ADDRESS", "address", "" },
	{ "PORT", "tap", "pod" },
	{ "COOKIE", "cookie", "" },
	{ "MESSAGE", "message", "" },
};

/* A list shows as its length. */
static void
append_cell(struct buffer *line, const json_t *row, const struct column *column)
{
	const json_t *value = json_object_get(row, column->key);

	if (value == NULL)
		value = json_object_get(row, column->other_key);
	if (row == NULL)
		buffer_printf(line, "%s", column->title);
	else if (json_is_integer(value))
		buffer_printf(line, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_array(value))
		buffer_printf(line, "%zu", json_array_size(value));
	else if (json_string_length(value) > 0)
		command_append_printable(line, slice_of(json_string_value(value)));
	else
		buffer_printf(line, "-");
}

/* Row 0 has the titles. The first pass only measures. */
static void
print_table(const json_t *rows, const struct column *columns)
{
	int widths[COLUMNS] = { 0 };

	for (int pass = 0; pass < 2; pass++) {
		for (size_t cell = 0; cell < (json_array_size(rows) + 1) * COLUMNS; cell++) {
			const size_t row = cell / COLUMNS, column = cell % COLUMNS;
			const bool last = column == COLUMNS - 1;
			struct buffer text = { 0 };

			append_cell(&text, row > 0 ? json_array_get(rows, row - 1) : NULL,
			    &columns[column]);
			const int length = (int)buffer_length(&text);

			widths[column] = MAX(widths[column], length);
			if (pass == 1)
				printf("%-*.*s%s", last ? 0 : widths[column], length,
				    buffer_slice(&text).data, last ? "\n" : "  ");
			buffer_free(&text);
		}
	}
}

static int
take_list(struct message *reply, void *context)
{
	json_t **list = context;
	struct buffer text = { 0 };
	int fd;

	if (message_get_fd(reply, &fd) == 0) {
		json_decref(*list);
		file_read_sealed(fd, &text);
		*list = json_loadb(buffer_slice(&text).data, buffer_length(&text), 0, NULL);
		buffer_free(&text);
		close(fd);
	}
	return json_is_array(*list) ? message_end(reply) : -EBADMSG;
}

static json_t *
find_vpc(const json_t *list, const char *word)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *vpc = json_array_get(list, i);
		const char *bridge = json_string_value(json_object_get(vpc, "bridge"));
		const char *name = json_string_value(json_object_get(vpc, "name"));

		if (name != NULL && bridge != NULL &&
		    (strcmp(word, name) == 0 || strcmp(word, bridge) == 0 ||
		        strcmp(word, name + strcspn(name, "0123456789")) == 0))
			return vpc;
	}
	log_info("this node has no VPC \"%s\"; \"novactl networks\" lists those that it has", word);
	return NULL;
}

int
command_networks(int argc, char **argv)
{
	struct message request;
	json_t *list = NULL;

	if (command_option(argc, argv, "", NULL) != -1)
		return command_misused();
	message_start(&request, CONTROL_NETWORKS);
	bool sound = command_ask(&request, take_list, &list) == 0;
	json_t *chosen = optind == argc ? json_incref(list) : json_array(), *objects = json_array();

	for (int i = optind; sound && i < argc; i++) {
		json_t *vpc = find_vpc(list, argv[i]);

		sound = json_array_append(chosen, vpc) == 0;
		json_array_extend(objects, json_object_get(vpc, "objects"));
	}
	if (sound && command_json) {
		json_dumpf(chosen, stdout, JSON_INDENT(2));
		putchar('\n');
	} else if (sound) {
		print_table(chosen, vpc_columns);
		if (optind < argc) {
			putchar('\n');
			print_table(objects, object_columns);
		}
	}
	json_decref(objects);
	json_decref(chosen);
	json_decref(list);
	return sound ? 0 : 1;
}
