#include "conf/director/model/document.h"
#include "conf/policy/object.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define EXACT_MAX (UINT64_C(1) << 53) /* what every reader of JSON keeps whole */

json_t *
document_string(const char *text)
{
	struct buffer clean = { 0 };
	uint32_t character;

	for (struct slice rest = slice_of(text); rest.length > 0;) {
		const size_t length = text_decode(rest, &character);

		buffer_append_slice(
		    &clean, length > 0 ? (struct slice){ rest.data, length } : SLICE("?"));
		rest = slice_after(rest, length > 0 ? length : 1);
	}
	json_t *string = json_stringn(buffer_slice(&clean).data, buffer_length(&clean));

	buffer_free(&clean);
	return document_built(string);
}

static bool
holds_text(const char *key)
{
	for (const char *const *word = WORDS("annotations", "args", "binaryData", "command",
	         "credential", "credentials", "data", "env", "image", "labels", "matchLabels",
	         "name", "nodes", "selector", "set", "tenant", "values", "workload");
	     *word != NULL; word++) {
		if (strcmp(*word, key) == 0)
			return true;
	}
	return false;
}

static json_t *
typed_scalar(const char *text)
{
	uint64_t number;

	if (word_number(slice_of(text), &number) == 0 && number < EXACT_MAX)
		return json_integer((json_int_t)number);
	if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)
		return json_boolean(text[0] == 't');
	return json_string(text);
}

static json_t *
convert(const struct node *node, bool textual)
{
	textual |= holds_text(node->key);
	if (node->kind == NODE_NULL)
		return json_null();
	if (node->kind == NODE_SCALAR)
		return document_built(textual ? json_string(node->text) : typed_scalar(node->text));
	json_t *json = document_built(node->kind == NODE_MAP ? json_object() : json_array());

	for (size_t i = 0; i < node->count; i++) {
		json_t *item = convert(&node->items[i], textual);

		if (node->kind == NODE_MAP)
			document_set(json, node->items[i].key, item);
		else
			document_append(json, item);
	}
	return json;
}

json_t *
document_json(const struct node *node)
{
	if (node == NULL || node->kind == NODE_NULL)
		return document_built(json_object());
	return convert(node, false);
}

const struct node *
document_node(struct arena *arena, const json_t *json, struct place place)
{
	struct node *node = arena_array(arena, 1, sizeof(*node));

	*node = policy_json_node(arena, json != NULL ? json : json_null(), place);
	return node;
}
