/* A response's errors, and the building of JSON that cannot fail. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/graphql/tree.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

void
graphql_set(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(object, key, value) != 0)
		log_fatal("out of memory");
}

json_t *
graphql_error(const char *code, const char *message)
{
	return graphql_error_of(code, slice_of(message));
}

json_t *
graphql_error_of(const char *code, struct slice message)
{
	char *text = strndup(message.data, message.length);

	if (text == NULL)
		log_fatal("out of memory");
	/* A message may have been cut in mid-character. */
	for (struct slice rest = slice_of(text); rest.length > 0;) {
		const size_t length = text_decode(rest, &(uint32_t){ 0 });

		if (length == 0)
			text[rest.data - text] = '?';
		rest = slice_after(rest, length > 0 ? length : 1);
	}
	json_t *error = json_pack("{ss s{ss}}", "message", text, "extensions", "code", code);

	free(text);
	return document_built(error);
}

void
graphql_locate(json_t *error, struct graphql_place place)
{
	if (place.line == 0)
		return;
	if (json_object_get(error, "locations") == NULL)
		graphql_set(error, "locations", json_array());
	document_append(json_object_get(error, "locations"),
	    json_pack(
	        "{sIsI}", "line", (json_int_t)place.line, "column", (json_int_t)place.column));
}

void
graphql_add_error(json_t *errors, json_t *error)
{
	bool wanted = json_array_size(errors) < GRAPHQL_ERRORS_MAX;

	for (size_t i = 0; wanted && i < json_array_size(errors); i++)
		wanted = !json_equal(json_array_get(errors, i), error);
	if (wanted)
		document_append(errors, error);
	else
		json_decref(error);
}

void
graphql_report(json_t *errors, struct graphql_place place, const char *format, ...)
{
	char message[GRAPHQL_MESSAGE_SIZE];
	va_list arguments;

	if (json_array_size(errors) >= GRAPHQL_ERRORS_MAX)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	json_t *error = graphql_error("INVALID", message);

	graphql_locate(error, place);
	graphql_add_error(errors, error);
}

json_t *
graphql_fail(struct graphql_call *call, const char *code, const char *format, ...)
{
	va_list arguments;
	char *message;

	va_start(arguments, format);
	const int length = vasprintf(&message, format, arguments);

	va_end(arguments);
	if (length < 0)
		log_fatal("out of memory");
	json_decref(call->error);
	call->error = graphql_error(code, message);
	free(message);
	return NULL;
}
