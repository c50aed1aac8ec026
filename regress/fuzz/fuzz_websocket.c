/* A WebSocket gives the same messages however its bytes are cut, and none that is too large. */
#include "conf/websocket/websocket.h"
#include "regress/fuzz/fuzz.h"

#define MOST 300

static void
transcribe(bool is_server, struct slice bytes, size_t step, struct buffer *transcript)
{
	struct buffer input = { 0 }, output = { 0 };
	struct websocket_message message;
	struct websocket socket;
	int error = -EAGAIN;

	REQUIRE(websocket_open(&socket, is_server, &input, &output, MOST) == 0);
	while (error == -EAGAIN && bytes.length > 0) {
		const size_t count = bytes.length < step ? bytes.length : step;

		buffer_append(&input, bytes.data, count);
		bytes = slice_after(bytes, count);
		while ((error = websocket_receive(&socket, &message)) == 0) {
			REQUIRE(message.bytes.length <= MOST);
			buffer_printf(transcript, "%d %zu ", message.is_text, message.bytes.length);
			buffer_append_slice(transcript, message.bytes);
		}
	}
	websocket_free(&socket);
	buffer_free(&input);
	buffer_free(&output);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice bytes = { (const char *)data, size };

	for (int is_server = 0; is_server < 2; is_server++) {
		struct buffer whole = { 0 }, cut = { 0 };

		transcribe(is_server, bytes, SIZE_MAX, &whole);
		transcribe(is_server, bytes, 3, &cut);
		REQUIRE(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
		buffer_free(&whole);
		buffer_free(&cut);
	}
	return 0;
}
