/* What jansson lacks, for all that reads or builds JSON. Running out of memory ends the process. */
#ifndef CONF_YAML_JSON_H
#define CONF_YAML_JSON_H

#include <jansson.h>

#include "privsep/log.h"

/* The text under that key, or "". */
static inline const char *
document_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL ? text : "";
}

/* The same, with any NUL that it holds. */
static inline struct slice
document_slice(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	if (!json_is_string(value))
		return SLICE("");
	return (struct slice){ json_string_value(value), json_string_length(value) };
}

/* For what jansson's constructors return. */
static inline json_t *
document_built(json_t *value)
{
	if (value == NULL)
		log_fatal("out of memory");
	return value;
}

/* These two take the value. */
static inline void
document_set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) != 0)
		log_fatal("out of memory");
}

static inline void
document_append(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) != 0)
		log_fatal("out of memory");
}

#endif
