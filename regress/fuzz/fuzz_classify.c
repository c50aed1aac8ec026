/* How a stream is cut never changes its class, and names come out printable and bounded. */
#include "proxy/protocol/classify.h"
#include "regress/fuzz/fuzz.h"

static void
require_printable(const char *text, size_t limit)
{
	REQUIRE(strlen(text) <= limit);
	for (; *text != '\0'; text++)
		REQUIRE(*text > ' ' && *text <= '~');
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct classification whole, part = { 0 };
	struct classifier state = { 0 };
	const bool decided = classify_stream(input, &whole);
	char name[HOST_SIZE];
	bool done = false;

	REQUIRE(
	    decided || size <= 25 || (whole.flow_class == FLOW_TLS && size < CLASSIFIER_BYTES_MAX));
	REQUIRE(whole.alpn[0] == '\0' || whole.flow_class == FLOW_TLS);
	require_printable(whole.alpn, CLASSIFIER_ALPN_MAX);
	for (size_t i = 0; i < size; i++) {
		done = classify_more(&state, (struct slice){ input.data + i, 1 }, &part);
		REQUIRE(
		    part.flow_class == FLOW_UNCLASSIFIED || part.flow_class == whole.flow_class);
	}
	REQUIRE(done == decided && part.flow_class == whole.flow_class);
	REQUIRE(strcmp(part.alpn, whole.alpn) == 0);

	const bool asks = classify_question(input, name);

	REQUIRE(asks == (classify_datagram(input, FLOW_UNCLASSIFIED) == FLOW_DNS));
	require_printable(name, asks ? QUESTION_NAME_MAX : 0);
	return 0;
}
