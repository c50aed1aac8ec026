#include <errno.h>
#include <stdio.h>

#include "proxy/child/dialled.h"

int
dialled_read(struct message *message, struct dialled *answer)
{
	struct slice reason, rule;
	struct address address;

	*answer = (struct dialled){ .fd = -1 };
	message_get_u64(message, &answer->tag);
	message_get_u32(message, &answer->result);
	message_get_bytes(message, &reason);
	message_get_bytes(message, &rule);
	message_get_address(message, &address);
	if (answer->result == DIAL_DONE && message_get_fd(message, &answer->fd) == -EMFILE)
		reason = SLICE("out of descriptors");
	const int error = message_end(message);

	if (error == 0)
		snprintf(answer->cause, sizeof(answer->cause), "cannot connect: %.*s",
		    (int)reason.length, reason.data);
	return error;
}
