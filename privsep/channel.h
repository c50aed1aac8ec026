/*
 * A channel carries messages over a SOCK_SEQPACKET socket. Only channel_call() and channel_wait()
 * block: what the socket will not take yet is queued, up to CHANNEL_QUEUE_MAX messages.
 */
#ifndef PRIVSEP_CHANNEL_H
#define PRIVSEP_CHANNEL_H

#include <sys/queue.h>

#include "privsep/message.h"

#define CHANNEL_MESSAGE_MAX 73728
#define CHANNEL_QUEUE_MAX 16384

struct channel {
	int fd;
	uint32_t queued; /* when not 0, call channel_flush() once fd is writable */
	STAILQ_HEAD(, channel_packet) queue;
};

/* The channel owns fd, and must not be moved afterwards. */
void channel_init(struct channel *channel, int fd);
void channel_close(struct channel *channel);
/* Frees the message, whatever the result. */
int channel_send(struct channel *channel, struct message *message);
int channel_flush(struct channel *channel);
/* Returns -EAGAIN, -EPIPE at the end, or -EBADMSG. On success the caller frees the message. */
int channel_receive(const struct channel *channel, struct message *message);

/*
 * These two are in channel_wait.c. A wait of -1 has no limit; otherwise they can give -ETIMEDOUT.
 */
int channel_wait(struct channel *channel, struct message *message, int32_t wait_ms);
/* Sends the message and replaces it with the next one received. */
int channel_call(struct channel *channel, struct message *message, int32_t wait_ms);

#endif
