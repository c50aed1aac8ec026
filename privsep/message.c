#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <msgpack.h>

#include "privsep/message.h"

/* Always the 32-bit array form, so that the count can be filled in last. */
static const uint8_t array_header[5] = { 0xdd };

static int
pack_into(void *buffer, const char *data, size_t length)
{
	return buffer_append(buffer, data, length);
}

void
message_start(struct message *message, uint32_t type)
{
	*message = (struct message){ .type = type, .fd = -1 };
	buffer_append(&message->bytes, array_header, sizeof(array_header));
	message_put_number(message, MESSAGE_VERSION);
	message_put_number(message, type);
}

void
message_put_number(struct message *message, uint64_t value)
{
	msgpack_packer packer = { &message->bytes, pack_into };

	msgpack_pack_uint64(&packer, value);
	message->fields++;
}

void
message_put_bytes(struct message *message, const void *data, size_t length)
{
	msgpack_packer packer = { &message->bytes, pack_into };

	msgpack_pack_bin_with_body(&packer, data, length);
	message->fields++;
}

void
message_put_address(struct message *message, const struct address *address)
{
	message_put_bytes(message, address->bytes, sizeof(address->bytes));
}

void
message_put_fd(struct message *message, int fd)
{
	message->fd = fd;
}

int
message_finish(struct message *message)
{
	const uint32_t count = htonl(message->fields);

	if (message->bytes.failed)
		return -ENOMEM;
	memcpy(message->bytes.storage + 1, &count, sizeof(count));
	return 0;
}

static int
check(struct message *message, bool good)
{
	message->failed |= !good;
	return message->failed ? -EBADMSG : 0;
}

/* Returns the next field, or a zeroed one if it is not of that type. */
static msgpack_object
next_field(struct message *message, msgpack_object_type type)
{
	const struct slice all = buffer_slice(&message->bytes);
	msgpack_object field = { 0 };
	msgpack_unpacked unpacked;

	if (check(message, message->fields > 0 && message->offset < all.length) != 0)
		return field;
	/* The library sees only unsigned numbers and bytes: it would allocate for a container. */
	const uint8_t tag = (uint8_t)all.data[message->offset];
	if (check(message, tag < 0x80 || (tag >= 0xc4 && tag <= 0xc6) || (tag & 0xfc) == 0xcc) != 0)
		return field;
	msgpack_unpacked_init(&unpacked);
	const bool whole = msgpack_unpack_next(&unpacked, all.data, all.length, &message->offset) ==
	    MSGPACK_UNPACK_SUCCESS;
	if (check(message, whole && unpacked.data.type == type) == 0)
		field = unpacked.data;
	msgpack_unpacked_destroy(&unpacked);
	message->fields--;
	return field;
}

static uint64_t
next_number(struct message *message, uint64_t most)
{
	const uint64_t value = next_field(message, MSGPACK_OBJECT_POSITIVE_INTEGER).via.u64;

	return check(message, value <= most) == 0 ? value : 0;
}

int
message_open(struct message *message)
{
	const struct slice all = buffer_slice(&message->bytes);

	if (all.length < sizeof(array_header) || (uint8_t)all.data[0] != array_header[0])
		return check(message, false);
	memcpy(&message->fields, all.data + 1, sizeof(message->fields));
	message->fields = ntohl(message->fields);
	message->offset = sizeof(array_header);
	if (next_number(message, UINT32_MAX) != MESSAGE_VERSION && !message->failed)
		return -EPROTONOSUPPORT;
	return message_get_u32(message, &message->type);
}

int
message_get_u64(struct message *message, uint64_t *value)
{
	*value = next_number(message, UINT64_MAX);
	return check(message, true);
}

int
message_get_u32(struct message *message, uint32_t *value)
{
	*value = (uint32_t)next_number(message, UINT32_MAX);
	return check(message, true);
}

int
message_get_u16(struct message *message, uint16_t *value)
{
	*value = (uint16_t)next_number(message, UINT16_MAX);
	return check(message, true);
}

int
message_get_bool(struct message *message, bool *value)
{
	*value = next_number(message, 1) == 1;
	return check(message, true);
}

int
message_get_bytes(struct message *message, struct slice *value)
{
	const msgpack_object_bin field = next_field(message, MSGPACK_OBJECT_BIN).via.bin;

	*value = field.size > 0 ? (struct slice){ field.ptr, field.size } : SLICE("");
	return check(message, true);
}

int
message_get_string(struct message *message, char *text, size_t size)
{
	struct slice field;

	text[0] = '\0';
	message_get_bytes(message, &field);
	if (check(message, field.length < size && memchr(field.data, 0, field.length) == NULL) != 0)
		return -EBADMSG;
	memcpy(text, field.data, field.length);
	text[field.length] = '\0';
	return 0;
}

int
message_get_exact(struct message *message, void *data, size_t size)
{
	struct slice field;

	memset(data, 0, size);
	message_get_bytes(message, &field);
	if (check(message, field.length == size) != 0)
		return -EBADMSG;
	memcpy(data, field.data, size);
	return 0;
}

int
message_get_address(struct message *message, struct address *address)
{
	return message_get_exact(message, address->bytes, sizeof(address->bytes));
}

int
message_get_fd(struct message *message, int *fd)
{
	*fd = -1;
	if (check(message, message->fd >= 0 || message->lost_fd) != 0)
		return -EBADMSG;
	*fd = message->fd;
	message->fd = -1;
	return *fd >= 0 ? 0 : -EMFILE;
}

int
message_end(const struct message *message)
{
	if (message->failed || message->fields != 0 || message->fd >= 0 ||
	    message->offset != buffer_length(&message->bytes))
		return -EBADMSG;
	return 0;
}

void
message_free(struct message *message)
{
	if (message->owns_fd && message->fd >= 0)
		close(message->fd);
	if (message->sensitive && message->bytes.storage != NULL)
		explicit_bzero(message->bytes.storage, message->bytes.end);
	buffer_free(&message->bytes);
	*message = (struct message){ .fd = -1 };
}
