/*
 * A message is one flat msgpack array, [version, type, field...], and at most one descriptor.
 *
 * Getters read fields in order. The first failure sticks and zeroes every later result, so a
 * handler may read all its fields and check message_end() alone, before it acts on any.
 */
#ifndef PRIVSEP_MESSAGE_H
#define PRIVSEP_MESSAGE_H

#include "privsep/address.h"
#include "privsep/buffer.h"

#define MESSAGE_VERSION 1

struct message {
	struct buffer bytes;
	size_t offset;   /* of the next field to read */
	uint32_t fields; /* written so far, or left to read */
	uint32_t type;
	int fd;       /* or -1; borrowed when writing, owned when reading */
	bool owns_fd; /* the message was received */
	bool lost_fd; /* one was sent, but this process had no room for it */
	bool failed;
	bool sensitive; /* wiped when freed; put the secret last, since growing leaves a copy */
};

void message_start(struct message *message, uint32_t type);
void message_put_number(struct message *message, uint64_t value);
void message_put_bytes(struct message *message, const void *data, size_t length);
void message_put_string(struct message *message, const char *text);
void message_put_address(struct message *message, const struct address *address);
void message_put_prefix(struct message *message, const struct prefix *prefix);
/* The caller keeps its descriptor, and may close it once the message is sent. */
void message_put_fd(struct message *message, int fd);
/* Completes "bytes", for a caller that stores the message instead of sending it. */
int message_finish(struct message *message);

/* Reads the version and type from "bytes". Returns -EPROTONOSUPPORT for another version. */
int message_open(struct message *message);
int message_get_u64(struct message *message, uint64_t *value);
int message_get_u32(struct message *message, uint32_t *value);
/* Returns the number, or 0 once the message has failed. */
uint32_t message_get_up_to(struct message *message, uint32_t most);
int message_get_u16(struct message *message, uint16_t *value);
int message_get_bool(struct message *message, bool *value);
/* The slice lives as long as the message. */
int message_get_bytes(struct message *message, struct slice *value);
/* Fails on a NUL within the text, and on text that does not fit. */
int message_get_string(struct message *message, char *text, size_t size);
/* Fails on bytes of any other length. */
int message_get_exact(struct message *message, void *data, size_t size);
int message_get_address(struct message *message, struct address *address);
int message_get_prefix(struct message *message, struct prefix *prefix);
/* The caller now owns it. A lost descriptor gives -EMFILE and -1, and is not the sender's fault. */
int message_get_fd(struct message *message, int *fd);
/* Succeeds only if every field and the descriptor were read, each with the right type. */
int message_end(const struct message *message);

void message_free(struct message *message);

#endif
