/* For the libraries that make objects of text. */
#include "conf/cel/ext/internal.h"

struct cel_value
cel_new_object(struct cel_run *run, const struct cel_class *class, const void *data, size_t size)
{
	void *copy = cel_allocate(run, 1, size);

	return copy == NULL ? HALTED : cel_object(class, memcpy(copy, data, size));
}

struct cel_value
cel_refusal(const struct cel_call *call, const char *what, const char *fault)
{
	if (call->variant == PARSE_TEST)
		return cel_bool(fault == NULL);
	return cel_fail(
	    call->run, "\"%.*s\" is not %s: %s", CEL_EXCERPT(call->arguments[0].text), what, fault);
}

struct cel_value
cel_ordering(const struct cel_call *call, int order)
{
	if (call->variant == ORDER_COMPARE)
		return cel_int((order > 0) - (order < 0));
	return cel_bool(call->variant == ORDER_IS_LESS ? order < 0 : order > 0);
}

size_t
cel_span(struct slice text, const char *set)
{
	size_t length = 0;

	while (length < text.length && text.data[length] != '\0' &&
	    strchr(set, text.data[length]) != NULL)
		length++;
	return length;
}

bool
cel_skip(struct slice *text, char byte)
{
	if (text->length == 0 || text->data[0] != byte)
		return false;
	*text = slice_after(*text, 1);
	return true;
}

struct slice
cel_cut(struct slice *text, char byte)
{
	const char *found = text->length > 0 ? memchr(text->data, byte, text->length) : NULL;

	if (found == NULL)
		return (struct slice){ 0 };
	const struct slice rest = slice_after(*text, (size_t)(found - text->data) + 1);

	text->length -= rest.length + 1;
	return rest;
}
