#include <stdlib.h>

#include "privsep/buffer.h"

#ifdef __SANITIZE_ADDRESS__
#define POOL_DEPTH 1 /* a deep pool would hide use after free */
#else
#define POOL_DEPTH 32
#endif

/* One size for heads and messages; one for 128 KiB of payload with its framing. */
static struct pool {
	size_t size, count;
	char *blocks[POOL_DEPTH];
} pools[] = { { .size = 4096 }, { .size = 139264 } };

static char *
take_block(size_t *size)
{
	for (struct pool *pool = pools; pool < pools + COUNT(pools); pool++) {
		if (*size <= pool->size) {
			*size = pool->size;
			return pool->count > 0 ? pool->blocks[--pool->count] : malloc(*size);
		}
	}
	*size = *size < BUFFER_MAX / 3 * 2 ? *size + *size / 2 : BUFFER_MAX;
	return malloc(*size);
}

static void
release_storage(struct buffer *buffer)
{
	char *block = buffer->storage;
	const size_t size = buffer->capacity;

	*buffer = (struct buffer){ .failed = buffer->failed };
	for (struct pool *pool = pools; pool < pools + COUNT(pools); pool++) {
		if (size == pool->size && pool->count < POOL_DEPTH) {
			pool->blocks[pool->count++] = block;
			return;
		}
	}
	free(block);
}

char *
buffer_make_room(struct buffer *buffer, size_t count)
{
	const struct slice held = buffer_slice(buffer);
	size_t size = held.length + count;

	if (buffer->failed || count > BUFFER_MAX - held.length) {
		buffer->failed = true;
		return NULL;
	}
	if (buffer->storage != NULL && count <= buffer->capacity - buffer->end)
		return buffer->storage + buffer->end;
	if (buffer->storage != NULL && size <= buffer->capacity) {
		memmove(buffer->storage, held.data, held.length);
	} else {
		char *block = take_block(&size);

		if (block == NULL) {
			buffer->failed = true;
			return NULL;
		}
		memcpy(block, held.data, held.length);
		release_storage(buffer);
		buffer->storage = block;
		buffer->capacity = (uint32_t)size;
	}
	buffer->start = 0;
	buffer->end = (uint32_t)held.length;
	return buffer->storage + buffer->end;
}

void
buffer_commit(struct buffer *buffer, size_t count)
{
	buffer->end += (uint32_t)count;
	if (buffer->start == buffer->end)
		release_storage(buffer);
}

void
buffer_empty_pools(void)
{
	for (struct pool *pool = pools; pool < pools + COUNT(pools); pool++) {
		while (pool->count > 0)
			free(pool->blocks[--pool->count]);
	}
}

void
buffer_free(struct buffer *buffer)
{
	if (buffer->storage != NULL)
		release_storage(buffer);
	buffer->failed = false;
}
