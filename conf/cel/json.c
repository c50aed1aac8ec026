/* JSON as CEL's values. */
#include <jansson.h>

#include "conf/cel/cel.h"
#include "conf/cel/scan.h"
#include "conf/yaml/mark.h"

static struct cel_value
copy_array(struct cel_run *run, const json_t *array)
{
	const size_t count = json_array_size(array);
	struct cel_value *items = cel_allocate(run, count, sizeof(*items));

	if (items == NULL)
		return cel_halted(run);
	for (size_t i = 0; i < count && run->halted == NULL; i++)
		items[i] = cel_from_json(run, json_array_get(array, i));
	return cel_list(items, count);
}

static struct cel_value
copy_object(struct cel_run *run, json_t *object)
{
	struct cel_entry *entries = cel_allocate(run, json_object_size(object), sizeof(*entries));
	size_t count = 0;

	if (entries == NULL)
		return cel_halted(run);
	for (void *each = json_object_iter(object); each != NULL && run->halted == NULL;
	     each = json_object_iter_next(object, each), count++) {
		entries[count].key = cel_copy_string(run,
		    (struct slice){ json_object_iter_key(each), json_object_iter_key_len(each) });
		entries[count].value = cel_from_json(run, json_object_iter_value(each));
	}
	return cel_map(run, entries, count);
}

static struct cel_value
copy(struct cel_run *run, const json_t *json)
{
	if (json_is_object(json))
		return copy_object(run, (json_t *)json);
	if (json_is_array(json))
		return copy_array(run, json);
	if (json_is_string(json))
		return cel_copy_string(
		    run, (struct slice){ json_string_value(json), json_string_length(json) });
	if (json_is_integer(json))
		return cel_int(json_integer_value(json));
	if (json_is_real(json))
		return cel_double(json_real_value(json));
	return json_is_boolean(json) ? cel_bool(json_is_true(json)) : cel_null();
}

struct cel_value
cel_from_json(struct cel_run *run, const json_t *json)
{
	if (!cel_charge(run, 1) || !cel_enter(run))
		return cel_halted(run);

	const struct cel_value value = copy(run, json);
	cel_leave(run);
	return run->halted == NULL ? value : cel_halted(run);
}

/* About what jansson's tree will take, which the run's own count would miss. */
static size_t
estimate_tree(struct slice text)
{
	size_t size = text.length;
	bool quoted = false;

	for (size_t i = 0; i < text.length; i++) {
		const char byte = text.data[i];

		if (byte == '"')
			quoted = !quoted;
		else if (quoted)
			i += byte == '\\';
		else if (byte == '{' || byte == '[')
			size += 256;
		else if (byte == ',' || byte == ':')
			size += 80;
	}
	return size;
}

struct cel_value
cel_parse_json(struct cel_run *run, struct slice text)
{
	json_error_t fault;

	text = mark_skip(text);
	if (!cel_charge(run, text.length / 2) || !cel_has_room(run, estimate_tree(text), 1))
		return cel_halted(run);

	json_t *json = json_loadb(text.length > 0 ? text.data : "", text.length,
	    JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
	if (json == NULL) {
		/* What follows is a piece of the text, which may be a secret. */
		const char *quote = strstr(fault.text, " near ");

		return cel_fail(run, "not JSON: line %d, column %d: %.*s", fault.line, fault.column,
		    (int)(quote != NULL ? (size_t)(quote - fault.text) : strlen(fault.text)),
		    fault.text);
	}

	const struct cel_value value = cel_from_json(run, json);
	json_decref(json);
	return value;
}
