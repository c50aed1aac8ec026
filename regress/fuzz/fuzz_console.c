/* Lines of input are a console's frames, or grants. No run of them gets past the window. */
#include "conf/console/frame.h"
#include "conf/console/grant.h"
#include "conf/http/syntax.h"
#include "regress/fuzz/fuzz.h"

static void
check_sent(struct console_flow *flow, struct slice bytes)
{
	struct console_frame frame;

	REQUIRE(console_frame_parse(bytes, &frame) == 0 && frame.used == flow->used);
}

static void
check_grant(struct slice text)
{
	struct console_grant grant, again;

	if (console_grant_read(text, &grant) != 0)
		return;
	char *written = console_grant_write(&grant);

	REQUIRE(written != NULL && console_grant_read(slice_of(written), &again) == 0);
	REQUIRE(json_equal(grant.command, again.command));
	json_decref(grant.document);
	json_decref(again.document);
	free(written);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = { (const char *)data, size }, line;
	struct console_flow flow = { .send = check_sent };
	struct console_frame frame;

	while (rest.length > 0) {
		syntax_cut(&rest, '\n', &line);
		check_grant(line);
		if (console_flow_take(&flow, line, &frame) != 0)
			console_flow_use_up(&flow);
		else if (console_flow_room(&flow) > 0)
			console_flow_send(&flow, CONSOLE_OUTPUT, frame.payload);
		REQUIRE(flow.received - flow.told <= CONSOLE_WINDOW);
		REQUIRE(flow.sent - flow.credited <= CONSOLE_WINDOW);
	}
	return 0;
}
