/* Apart from buffer.c, since the monitor has no use for it. */
#include "privsep/buffer.h"

void
buffer_consume(struct buffer *buffer, size_t count)
{
	buffer->start += (uint32_t)(count < buffer_length(buffer) ? count : buffer_length(buffer));
	buffer_commit(buffer, 0); /* which gives back the storage of an empty one */
}
