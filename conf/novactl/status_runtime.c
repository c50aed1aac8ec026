#include <inttypes.h>
#include <time.h>

#include "conf/novactl/commands.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define TIME_SIZE 32
#define TYPE_WIDTH 23
#define STATUS_WIDTH 9
#define SOURCE_WIDTH 12
#define STATE_WIDTH 11

static struct slice
next_text(struct message *reply)
{
	struct slice text;

	return message_get_bytes(reply, &text) == 0 ? text : SLICE("");
}

static uint64_t
next_number(struct message *reply)
{
	uint64_t number;

	message_get_u64(reply, &number);
	return number;
}

static bool
has_more(const struct message *reply)
{
	return reply->fields > 0 && !reply->failed;
}

static void
append_member(struct buffer *json, const char *before, const char *key, struct slice value)
{
	buffer_printf(json, "%s\"%s\":", before, key);
	text_append_json(json, value);
}

static void
append_column(struct buffer *line, struct slice text, size_t width)
{
	command_append_printable(line, text);
	buffer_printf(line, "%*s", (int)(text.length < width ? width - text.length : 1), "");
}

static void
append_detail(struct buffer *line, struct slice detail)
{
	buffer_printf(line, "%s", detail.length > 0 ? ": " : "");
	command_append_printable(line, detail);
	buffer_printf(line, "\n");
}

/* "" for 0. */
static const char *
format_time(uint64_t seconds, char text[TIME_SIZE])
{
	const time_t when = (time_t)seconds;
	struct tm parts;

	if (seconds == 0 || gmtime_r(&when, &parts) == NULL ||
	    strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts) == 0)
		return "";
	return text;
}

static void
policy_json(struct message *reply, struct buffer *json)
{
	static const char *const keys[] = { "type", "status", "reason", "message" };
	char text[TIME_SIZE];

	append_member(json, "{", "name", next_text(reply));
	append_member(json, ",", "mode", next_text(reply));
	buffer_printf(json, ",\"pods\":%" PRIu64, next_number(reply));
	const char *evaluated = format_time(next_number(reply), text);

	if (evaluated[0] != '\0')
		append_member(json, ",", "last_evaluated", slice_of(evaluated));
	buffer_printf(json, ",\"conditions\":[");
	for (const char *opening = "{"; has_more(reply); opening = ",{") {
		for (size_t i = 0; i < COUNT(keys); i++)
			append_member(json, i == 0 ? opening : ",", keys[i], next_text(reply));
		buffer_printf(json, "}");
	}
	buffer_printf(json, "]}");
}

static void
policy_text(struct message *reply, struct buffer *lines)
{
	char text[TIME_SIZE];

	buffer_printf(lines, "RuntimePolicy ");
	command_append_printable(lines, next_text(reply));
	buffer_printf(lines, ": ");
	command_append_printable(lines, next_text(reply));
	const uint64_t count = next_number(reply);
	const char *evaluated = format_time(next_number(reply), text);

	buffer_printf(lines, ", %" PRIu64 " pod%s%s%s\n", count, count == 1 ? "" : "s",
	    evaluated[0] != '\0' ? ", evaluated " : "", evaluated);
	while (has_more(reply)) {
		buffer_printf(lines, "  ");
		append_column(lines, next_text(reply), TYPE_WIDTH);
		append_column(lines, next_text(reply), STATUS_WIDTH);
		command_append_printable(lines, next_text(reply));
		append_detail(lines, next_text(reply));
	}
}

static void
source_json(struct message *reply, struct buffer *json)
{
	append_member(json, "{", "name", next_text(reply));
	append_member(json, ",", "state", next_text(reply));
	append_member(json, ",", "reason", next_text(reply));
	buffer_printf(json, ",\"events\":%" PRIu64 ",\"dropped\":{", next_number(reply));
	for (const char *before = ""; has_more(reply); before = ",") {
		buffer_printf(json, "%s", before);
		text_append_json(json, next_text(reply));
		buffer_printf(json, ":%" PRIu64, next_number(reply));
	}
	buffer_printf(json, "}}");
}

static void
source_text(struct message *reply, struct buffer *lines)
{
	buffer_printf(lines, "  ");
	append_column(lines, next_text(reply), SOURCE_WIDTH);
	append_column(lines, next_text(reply), STATE_WIDTH);
	const struct slice why = next_text(reply);
	const uint64_t events = next_number(reply);

	buffer_printf(lines, "%" PRIu64 " event%s", events, events == 1 ? "" : "s");
	for (const char *before = "; lost "; has_more(reply); before = ", ") {
		const struct slice reason = next_text(reply);

		buffer_printf(lines, "%s%" PRIu64 " ", before, next_number(reply));
		command_append_printable(lines, reason);
	}
	append_detail(lines, why);
}

int
status_runtime_take(struct message *reply, struct runtime_status *status)
{
	const bool is_policy = reply->type == CONTROL_RUNTIME_POLICY;
	struct buffer *text = is_policy ? &status->policies : &status->sources;

	if (command_json && buffer_length(text) > 0)
		buffer_printf(text, ",");
	if (is_policy)
		(command_json ? policy_json : policy_text)(reply, text);
	else
		(command_json ? source_json : source_text)(reply, text);
	return text->failed ? -ENOMEM : message_end(reply);
}

void
status_runtime_format(struct buffer *text, const struct runtime_status *status)
{
	if (buffer_length(&status->policies) == 0)
		return;
	buffer_printf(text, "%s", command_json ? ",\"runtime\":{\"policies\":[" : "");
	buffer_append_slice(text, buffer_slice(&status->policies));
	buffer_printf(text, "%s", command_json ? "],\"sources\":[" : "Event sources\n");
	buffer_append_slice(text, buffer_slice(&status->sources));
	buffer_printf(text, "%s", command_json ? "]}" : "");
}

void
status_runtime_free(struct runtime_status *status)
{
	buffer_free(&status->policies);
	buffer_free(&status->sources);
}
