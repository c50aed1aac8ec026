/* A frame of the director's session, on its way between the liaison and another child. */
#ifndef PROXY_CHILD_FRAME_H
#define PROXY_CHILD_FRAME_H

#include "privsep/link.h"

/* Sends PEER_FRAME with the bytes of a frame that was received. */
int frame_forward(struct link *link, const struct message *frame);
/* The same for one that was just put together, which it frees. */
int frame_send(struct link *link, struct message *frame);
/* Reads PEER_FRAME, and opens the frame in it. The caller frees that, whatever the result. */
int frame_receive(struct message *carrier, struct message *frame);

#endif
