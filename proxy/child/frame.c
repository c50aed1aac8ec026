#include <unistd.h>

#include "privsep/file.h"
#include "proxy/child/frame.h"
#include "proxy/child/peers.h"

#define INLINE_MAX 65536

int
frame_forward(struct link *link, const struct message *frame)
{
	const struct slice bytes = buffer_slice(&frame->bytes);
	const bool fits = bytes.length <= INLINE_MAX;
	const int fd = fits ? -1 : file_seal("nova-frame", bytes);
	struct message carrier;

	if (!fits && fd < 0)
		return fd;
	message_start(&carrier, PEER_FRAME);
	carrier.sensitive = frame->sensitive;
	message_put_bytes(&carrier, bytes.data, fits ? bytes.length : 0);
	message_put_fd(&carrier, fd);
	const int error = link_send(link, &carrier);

	if (!fits)
		close(fd);
	return error;
}

int
frame_send(struct link *link, struct message *frame)
{
	int error = message_finish(frame);

	if (error == 0)
		error = frame_forward(link, frame);
	message_free(frame);
	return error;
}

int
frame_receive(struct message *carrier, struct message *frame)
{
	struct slice bytes;
	int fd;
	int error = message_get_bytes(carrier, &bytes);

	*frame = (struct message){ .fd = -1 };
	if (error == 0 && bytes.length > 0) {
		error = buffer_append_slice(&frame->bytes, bytes);
	} else if (error == 0 && (error = message_get_fd(carrier, &fd)) == 0) {
		error = file_read_sealed(fd, &frame->bytes);
		close(fd);
	}
	if (error == 0)
		error = message_end(carrier);
	return error != 0 ? error : message_open(frame);
}
