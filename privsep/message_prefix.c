/* Apart from message.c, since the monitor has no use for these. */
#include <errno.h>
#include <string.h>

#include "privsep/message.h"

void
message_put_string(struct message *message, const char *text)
{
	message_put_bytes(message, text, strlen(text));
}

void
message_put_prefix(struct message *message, const struct prefix *prefix)
{
	message_put_address(message, &prefix->address);
	message_put_number(message, prefix->bits);
}

uint32_t
message_get_up_to(struct message *message, uint32_t most)
{
	uint32_t value;

	message_get_u32(message, &value);
	message->failed |= value > most;
	return message->failed ? 0 : value;
}

int
message_get_prefix(struct message *message, struct prefix *prefix)
{
	message_get_address(message, &prefix->address);
	prefix->bits = (uint8_t)message_get_up_to(message, 128);
	return message->failed ? -EBADMSG : 0;
}
