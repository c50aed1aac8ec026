#include <inttypes.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/status_bundle.h"
#include "privsep/slice.h"
#include "privsep/text.h"

int
status_bundle_take(struct message *reply, struct bundle_status *status)
{
	message_get_string(reply, status->source, sizeof(status->source));
	message_get_u64(reply, &status->stamp.revision);
	message_get_string(reply, status->stamp.digest, sizeof(status->stamp.digest));
	message_get_string(reply, status->stamp.signer, sizeof(status->stamp.signer));
	message_get_bool(reply, &status->listed);
	message_get_bool(reply, &status->kept);
	message_get_string(reply, status->refusal, sizeof(status->refusal));
	message_get_string(reply, status->fetch_failure, sizeof(status->fetch_failure));
	return message_end(reply);
}

void
status_bundle_json(struct buffer *text, const struct bundle_status *status)
{
	const char *const strings[][2] = { { "source", status->source },
		{ "digest", status->stamp.digest }, { "key", status->stamp.signer },
		{ "refused", status->refusal }, { "fetch_failure", status->fetch_failure } };

	if (status->source[0] == '\0')
		return;
	buffer_printf(text, ",\"bundle\":{\"revision\":%" PRIu64, status->stamp.revision);
	for (size_t i = 0; i < COUNT(strings); i++) {
		buffer_printf(text, ",\"%s\":", strings[i][0]);
		text_append_json(text, slice_of(strings[i][1]));
	}
	buffer_printf(text, ",\"key_listed\":%s,\"kept\":%s}", status->listed ? "true" : "false",
	    status->kept && status->stamp.revision != 0 ? "true" : "false");
}

void
status_bundle_text(struct buffer *text, const struct bundle_status *status)
{
	const char *const lines[][2] = { { "source", status->source },
		{ "refused", status->refusal }, { "no answer", status->fetch_failure },
		{ "warning", status->listed ? "" : "its key is no longer listed" },
		{ "warning", status->kept ? "" : "it could not be kept in state_dir" } };

	if (status->source[0] == '\0')
		return;
	if (status->stamp.revision == 0)
		buffer_printf(text, "  bundle        none\n");
	else
		buffer_printf(text, "  bundle        revision %" PRIu64 ", signed by key %s\n",
		    status->stamp.revision, status->stamp.signer);
	for (size_t i = 0; i < COUNT(lines); i++) {
		if (lines[i][1][0] == '\0')
			continue;
		buffer_printf(text, "    %-11s ", lines[i][0]);
		command_append_printable(text, slice_of(lines[i][1]));
		buffer_printf(text, "\n");
	}
}
