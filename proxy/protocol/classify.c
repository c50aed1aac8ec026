#include "proxy/protocol/classify.h"
#include "privsep/slice.h"

bool
classify_more(struct classifier *state, struct slice input, struct classification *result)
{
	if (input.length > CLASSIFIER_BYTES_MAX)
		input.length = CLASSIFIER_BYTES_MAX;
	for (size_t i = 0; i < input.length && state->step != CLASSIFY_DONE;) {
		classifier_take(state, (uint8_t)input.data[i++]);
		i += classifier_skip(state, (uint32_t)(input.length - i));
	}
	*result = (struct classification){ .flow_class = state->flow_class };
	if (state->step != CLASSIFY_DONE)
		return false;
	memcpy(result->alpn, state->alpn, state->alpn_length);
	return true;
}

bool
classify_stream(struct slice input, struct classification *result)
{
	return classify_more(&(struct classifier){ 0 }, input, result);
}

bool
classify_question(struct slice message, char name[HOST_SIZE])
{
	const uint8_t *bytes = (const uint8_t *)message.data;
	struct name_reader reader = { 0 };
	enum name_step step = NAME_MORE;
	size_t offset = QUESTION_HEADER;

	name[0] = '\0';
	if (message.length < QUESTION_HEADER || !question_header_fits(bytes))
		return false;
	while (step == NAME_MORE && offset < message.length)
		step = name_take(&reader, bytes[offset++]);
	if (step != NAME_DONE || message.length - offset < QUESTION_TRAILER)
		return false;
	memcpy(name, reader.text, reader.length);
	name[reader.length] = '\0';
	return true;
}

enum flow_class
classify_datagram(struct slice datagram, enum flow_class earlier)
{
	char name[HOST_SIZE];

	if (earlier == FLOW_QUIC)
		return FLOW_QUIC;
	if (classify_question(datagram, name))
		return FLOW_DNS;
	return datagram.length >= QUIC_HEADER && classifier_is_quic((const uint8_t *)datagram.data)
	    ? FLOW_QUIC
	    : FLOW_UNCLASSIFIED;
}
