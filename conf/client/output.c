/* JSON, YAML and tables. Tenants chose the text, and an operator's terminal may be reading it. */
#include <stdlib.h>
#include <strings.h>

#include <yaml.h>

#include "conf/client/client.h"
#include "conf/yaml/field.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define COLUMNS_MAX 32

void
output_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

void
output_lines(FILE *stream, const char *lead, const char *text)
{
	while (text != NULL && *text != '\0') {
		const struct slice raw = { text, strcspn(text, "\n") };
		struct buffer line = { 0 };

		command_append_printable(&line, raw);
		fprintf(
		    stream, "%s%.*s\n", lead, (int)buffer_length(&line), buffer_slice(&line).data);
		buffer_free(&line);
		text += raw.length + (text[raw.length] == '\n');
	}
}

json_t *
output_find(const json_t *value, const char *path)
{
	const size_t length = strcspn(path, ".");
	json_t *inner = json_object_getn(value, path, length);

	return path[length] == '\0' ? inner : output_find(inner, path + length + 1);
}

static void
append_literal(struct buffer *text, const json_t *value)
{
	char *literal = json_dumps(value, JSON_ENCODE_ANY);

	buffer_printf(text, "%s", literal != NULL ? literal : "null");
	free(literal);
}

/* A list reads a,b and a mapping key=a,other=b. */
static void
append_cell(struct buffer *cell, json_t *value)
{
	const char *key, *separator = "";
	json_t *inner;
	size_t index;

	json_array_foreach (value, index, inner) {
		buffer_append(cell, ",", index > 0);
		append_cell(cell, inner);
	}
	json_object_foreach (value, key, inner) {
		buffer_append_slice(cell, slice_of(separator));
		command_append_printable(cell, slice_of(key));
		buffer_append(cell, "=", 1);
		append_cell(cell, inner);
		separator = ",";
	}
	if (json_is_string(value))
		command_append_printable(cell, slice_of(json_string_value(value)));
	else if (json_is_number(value) || json_is_boolean(value))
		append_literal(cell, value);
}

/* With no row, the title. Returns its width in characters. */
static size_t
fill_cell(struct buffer *cell, const json_t *column, const json_t *row)
{
	size_t width = 0;

	append_cell(cell,
	    row != NULL ? output_find(row, document_text(column, "path"))
	                : json_object_get(column, "title"));
	buffer_append(cell, "-", buffer_length(cell) == 0);
	for (size_t i = 0; i < buffer_length(cell); i++)
		width += (buffer_slice(cell).data[i] & 0xc0) != 0x80;
	return width;
}

/* Prints the row, or else widens the columns for it. */
static void
visit_row(const json_t *columns, const json_t *row, size_t widths[COLUMNS_MAX], bool prints)
{
	for (size_t i = 0; i < json_array_size(columns) && i < COLUMNS_MAX; i++) {
		struct buffer cell = { 0 };
		const size_t width = fill_cell(&cell, json_array_get(columns, i), row);
		const bool last = i + 1 == json_array_size(columns);

		widths[i] = width > widths[i] ? width : widths[i];
		if (prints)
			printf("%.*s%*s", (int)buffer_length(&cell), buffer_slice(&cell).data,
			    last ? 0 : (int)(widths[i] - width + 2), "");
		buffer_free(&cell);
	}
	fputs(prints ? "\n" : "", stdout);
}

void
output_table(const json_t *columns, const json_t *rows)
{
	size_t widths[COLUMNS_MAX] = { 0 };

	for (int pass = 0; pass < 2; pass++) {
		visit_row(columns, NULL, widths, pass == 1);
		for (size_t i = 0; i < json_array_size(rows); i++)
			visit_row(columns, json_array_get(rows, i), widths, pass == 1);
	}
}

/* Might some reader of YAML take this text, unquoted, for a number, a date, a truth or a null? */
static bool
looks_typed(const char *text)
{
	for (const char *const *word =
	         WORDS("", "~", "null", "true", "false", "yes", "no", "on", "off", "<<", "=");
	     *word != NULL; word++) {
		if (strcasecmp(text, *word) == 0)
			return true;
	}
	return strchr(WORD_DIGITS "+-.", text[0]) != NULL;
}

static int
add_scalar(yaml_document_t *document, const char *text, yaml_scalar_style_t style)
{
	return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1, style);
}

static int
add_text(yaml_document_t *document, const char *text)
{
	if (strchr(text, '\n') != NULL)
		return add_scalar(document, text, YAML_LITERAL_SCALAR_STYLE);
	return add_scalar(document, text,
	    looks_typed(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

static int
add_node(yaml_document_t *document, json_t *value)
{
	struct buffer literal = { 0 };
	const char *key;
	json_t *inner;
	size_t index;
	int node;

	if (json_is_string(value))
		return add_text(document, json_string_value(value));
	if (json_is_array(value)) {
		node = yaml_document_add_sequence(document, NULL, YAML_ANY_SEQUENCE_STYLE);
		json_array_foreach (value, index, inner) {
			yaml_document_append_sequence_item(
			    document, node, add_node(document, inner));
		}
	} else if (json_is_object(value)) {
		node = yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE);
		json_object_foreach (value, key, inner) {
			yaml_document_append_mapping_pair(
			    document, node, add_text(document, key), add_node(document, inner));
		}
	} else {
		append_literal(&literal, value);
		node = add_scalar(document, buffer_slice(&literal).data, YAML_PLAIN_SCALAR_STYLE);
		buffer_free(&literal);
	}
	return node;
}

void
output_yaml(json_t *value)
{
	yaml_document_t document;
	yaml_emitter_t emitter;

	if (!yaml_emitter_initialize(&emitter) ||
	    !yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1))
		log_fatal("out of memory");
	yaml_emitter_set_output_file(&emitter, stdout);
	yaml_emitter_set_width(&emitter, -1);
	add_node(&document, value);
	if (!yaml_emitter_dump(&emitter, &document) || !yaml_emitter_flush(&emitter))
		log_fatal("cannot write the output: %s", emitter.problem);
	yaml_emitter_delete(&emitter);
}
