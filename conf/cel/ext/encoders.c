/* Base64, to and from bytes. */
#include "conf/cel/ext/internal.h"
#include "privsep/base64.h"

/* Frees the buffer. */
static struct cel_value
take_buffer(struct cel_run *run, struct buffer *buffer, enum cel_kind kind)
{
	struct cel_value value = buffer->failed ? cel_halt(run, "out of memory")
	                                        : cel_copy_string(run, buffer_slice(buffer));

	if (value.kind == CEL_STRING)
		value.kind = kind;
	buffer_free(buffer);
	return value;
}

static struct cel_value
encode(const struct cel_call *call)
{
	struct buffer text = { 0 };

	if (!cel_charge(call->run, call->arguments[0].text.length / 2))
		return HALTED;
	base64_encode(&text, call->arguments[0].text);
	return take_buffer(call->run, &text, CEL_STRING);
}

/* Line breaks are passed over. The padding is whole or absent. */
struct cel_value
cel_decode_base64(struct cel_run *run, struct slice text)
{
	struct buffer bare = { 0 }, bytes = { 0 };

	if (!cel_charge(run, text.length / 2))
		return HALTED;
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] != '\r' && text.data[i] != '\n')
			buffer_append(&bare, &text.data[i], 1);
	}
	const struct slice digits = buffer_slice(&bare);
	const bool bad = (digits.length % 4 != 0 && digits.data[digits.length - 1] == '=') ||
	    base64_decode(&bytes, digits) == -EINVAL;

	bytes.failed = bytes.failed || bare.failed;
	buffer_free(&bare);
	if (!bad || bytes.failed)
		return take_buffer(run, &bytes, CEL_BYTES);
	buffer_free(&bytes);
	return cel_fail(run, "the text is not base64");
}

static struct cel_value
decode(const struct cel_call *call)
{
	return cel_decode_base64(call->run, call->arguments[0].text);
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("base64.encode(bytes) string", encode),
	CEL_OVERLOAD("base64.decode(string) bytes", decode),
};

const struct cel_library cel_encoders_library = { LIBRARY(overloads) };
