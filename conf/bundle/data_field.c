#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conf/bundle/data_field.h"
#include "conf/yaml/url.h"

static const struct place data_file = { .file = "data.json" };

/* json_null() for the zero value. */
static json_t *
put_field(const struct data_field *field, const void *member)
{
	const struct slice *slice = member;
	const char *const *text = member;
	uint32_t number = 0;

	switch (field->kind) {
	case DATA_FLAG:
		return *(const bool *)member ? json_true() : json_null();
	case DATA_U16:
	case DATA_U32:
		number =
		    field->kind == DATA_U16 ? *(const uint16_t *)member : *(const uint32_t *)member;
		return number != 0 ? json_integer(number) : json_null();
	case DATA_CHOICE:
		return json_string(field->words[*(const uint32_t *)member]);
	case DATA_URL:
		text = &((const struct policy_url *)member)->text;
		return *text != NULL ? json_string(*text) : json_null();
	case DATA_TEXT:
		return *text != NULL ? json_string(*text) : json_null();
	case DATA_LINE:
		return *text != NULL && **text != '\0' ? json_string(*text) : json_null();
	case DATA_SLICE:
		return slice->length > 0 ? json_stringn(slice->data, slice->length) : json_null();
	default:
		return json_null();
	}
}

json_t *
data_put_fields(const struct data_field *fields, const void *base)
{
	json_t *object = json_object();

	for (const struct data_field *field = fields; field->key != NULL; field++) {
		json_t *value = put_field(field, (const char *)base + field->offset);

		if (!json_is_null(value) && json_object_set_new(object, field->key, value) != 0) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

void
data_enter(struct data_reader *reader, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reader->place, sizeof(reader->place), format, arguments);
	va_end(arguments);
	reader->rule = NULL;
}

void
data_fail(struct data_reader *reader, const char *key, const char *format, ...)
{
	char cause[HOST_SIZE];
	va_list arguments;

	if (reader->failed)
		return;
	reader->failed = true;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	if (reader->rule != NULL)
		report_error(reader->report, data_file, "%s: rule \"%.128s\": %.64s %s",
		    reader->place, reader->rule, key, cause);
	else
		report_error(reader->report, data_file, "%s: %.64s %s", reader->place, key, cause);
}

json_t *
data_get_list(struct data_reader *reader, const json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);

	if (value != NULL && !json_is_array(value))
		data_fail(reader, key, "must be an array");
	return reader->failed ? NULL : value;
}

json_t *
data_get_object(struct data_reader *reader, const json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);

	if (!json_is_object(value))
		data_fail(reader, key, "must be an object");
	return reader->failed ? NULL : value;
}

const char *
data_get_text(
    struct data_reader *reader, const json_t *value, const char *key, const struct data_form *form)
{
	const char *text = json_string_value(value);

	if (text == NULL || strlen(text) != json_string_length(value) ||
	    strlen(text) >= form->size || (form->valid != NULL && !form->valid(text))) {
		data_fail(reader, key, "must be %s, of under %zu bytes", form->name, form->size);
		return "";
	}
	return arena_text(&reader->policy->arena, slice_of(text));
}

uint64_t
data_get_below(struct data_reader *reader, const json_t *value, const char *key, uint64_t limit)
{
	const json_int_t number = json_integer_value(value);

	if (json_is_integer(value) && number >= 0 && (uint64_t)number < limit)
		return (uint64_t)number;
	data_fail(reader, key, "must be a whole number below %" PRIu64, limit);
	return 0;
}

static struct slice
text_of(const json_t *value)
{
	return (struct slice){ json_string_value(value), json_string_length(value) };
}

/* OPA compares some of these as text, so only one spelling will do. */
struct address
data_get_address(struct data_reader *reader, const json_t *value, const char *key)
{
	char text[ADDRESS_TEXT_SIZE];
	struct address address;

	if (address_parse(text_of(value), &address) != 0 ||
	    !slice_equal(text_of(value), slice_of(address_format(&address, text))))
		data_fail(reader, key, "must be an address, in its shortest form");
	return address;
}

struct prefix
data_get_prefix(struct data_reader *reader, const json_t *value, const char *key)
{
	char text[ADDRESS_TEXT_SIZE];
	struct prefix prefix;

	if (prefix_parse(text_of(value), &prefix) != 0 ||
	    !slice_equal(text_of(value), slice_of(prefix_format(&prefix, text))))
		data_fail(reader, key, "must be ADDRESS/BITS, in its shortest form");
	return prefix;
}

static uint32_t
get_choice(struct data_reader *reader, const json_t *value, const struct data_field *field)
{
	for (uint32_t i = 0; field->words[i] != NULL; i++) {
		if (slice_equal(text_of(value), slice_of(field->words[i])))
			return i;
	}
	data_fail(reader, field->key, "must be a word such as \"%s\"", field->words[0]);
	return 0;
}

static struct policy_url
get_url(struct data_reader *reader, const json_t *value, const struct data_field *field)
{
	const struct node node = { .kind = NODE_SCALAR,
		.key = field->key,
		.text = data_get_text(reader, value, field->key, field->form) };
	struct report unused = { 0 };
	struct url url = { 0 };

	if (!url_read(&(struct scope){ .report = &unused }, &node, "https", "", &url))
		data_fail(reader, field->key, "must be an https URL, with no user");
	report_free(&unused);
	return (struct policy_url){ node.text,
		arena_text(&reader->policy->arena, slice_of(url.host)), url.port };
}

static void
get_field(
    struct data_reader *reader, const json_t *value, const struct data_field *field, void *member)
{
	switch (field->kind) {
	case DATA_FLAG:
		if (!json_is_true(value))
			data_fail(reader, field->key, "must be true, or left out");
		*(bool *)member = true;
		break;
	case DATA_U16:
	case DATA_U32:
		if (json_is_integer(value) && json_integer_value(value) == 0)
			data_fail(reader, field->key, "cannot be 0");
		if (field->kind == DATA_U16)
			*(uint16_t *)member =
			    (uint16_t)data_get_below(reader, value, field->key, UINT16_MAX + 1);
		else
			*(uint32_t *)member =
			    (uint32_t)data_get_below(reader, value, field->key, UINT32_MAX);
		break;
	case DATA_CHOICE:
		*(uint32_t *)member = get_choice(reader, value, field);
		break;
	case DATA_TEXT:
	case DATA_LINE:
		*(const char **)member = data_get_text(reader, value, field->key, field->form);
		break;
	case DATA_SLICE:
		*(struct slice *)member =
		    slice_of(data_get_text(reader, value, field->key, field->form));
		break;
	case DATA_URL:
		*(struct policy_url *)member = get_url(reader, value, field);
		break;
	default:
		break;
	}
}

bool
data_get_fields(
    struct data_reader *reader, json_t *object, const struct data_field *fields, void *base)
{
	const struct data_field *field;
	const char *key;
	json_t *value;

	if (!json_is_object(object))
		data_fail(reader, "each entry", "must be an object");
	json_object_foreach (object, key, value) {
		for (field = fields; field->key != NULL && strcmp(field->key, key) != 0; field++)
			continue;
		if (field->key == NULL)
			data_fail(reader, key, "is an unknown key");
	}
	for (field = fields; field->key != NULL && !reader->failed; field++) {
		value = json_object_get(object, field->key);
		if (value == NULL && field->required)
			data_fail(reader, field->key, "is missing");
		if (field->kind == DATA_OTHER)
			continue;
		void *member = (char *)base + field->offset;

		if (value != NULL)
			get_field(reader, value, field, member);
		else if (field->kind == DATA_LINE)
			*(const char **)member = "";
		else if (field->kind == DATA_SLICE)
			*(struct slice *)member = SLICE("");
	}
	return !reader->failed;
}
