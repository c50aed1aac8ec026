/* The messages that carry JSON. They are apart so that the keeper links no parser of it. */
#include <errno.h>
#include <stdlib.h>

#include "conf/session/session.h"

static void
put_object(struct message *message, const json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT);

	message->bytes.failed |= text == NULL;
	message_put_string(message, text != NULL ? text : "");
	free(text);
}

/* As the last field. */
static int
end_with_object(struct message *message, bool good, json_t **object)
{
	struct slice text;

	*object = NULL;
	message_get_bytes(message, &text);
	if (!good || message_end(message) != 0)
		return -EBADMSG;
	*object = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
	if (json_is_object(*object))
		return 0;
	json_decref(*object);
	*object = NULL;
	return -EBADMSG;
}

void
session_put_node(struct message *message, enum session_type type, const json_t *description)
{
	message_start(message, type);
	message_put_number(message, SESSION_VERSION);
	put_object(message, description);
}

int
session_get_node(struct message *message, struct session_node *node)
{
	message_get_u32(message, &node->version);
	return end_with_object(message, true, &node->description);
}

void
session_put_report(struct message *message, const struct session_report *report)
{
	message_start(message, SESSION_REPORT);
	message_put_number(message, report->kind);
	message_put_string(message, report->name);
	put_object(message, report->state);
}

int
session_get_report(struct message *message, struct session_report *report)
{
	message_get_u32(message, &report->kind);
	message_get_string(message, report->name, sizeof(report->name));
	return end_with_object(message, session_is_directive_name(report->name), &report->state);
}
