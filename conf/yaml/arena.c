#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "conf/yaml/arena.h"
#include "privsep/log.h"

#ifndef ARENA_BLOCK_SIZE
#define ARENA_BLOCK_SIZE 16384
#endif

struct arena_block {
	struct arena_block *next;
	size_t size;
	alignas(uint64_t) char bytes[];
};

void *
arena_array(struct arena *arena, size_t count, size_t size)
{
	const size_t length = (count * size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);

	if (arena->blocks == NULL || length > arena->blocks->size - arena->used) {
		const size_t room = length > ARENA_BLOCK_SIZE ? length : ARENA_BLOCK_SIZE;
		struct arena_block *block = calloc(1, sizeof(*block) + room);

		if (block == NULL)
			log_fatal("out of memory");
		block->next = arena->blocks;
		block->size = room;
		*arena = (struct arena){ .blocks = block };
	}
	arena->used += length;
	return arena->blocks->bytes + arena->used - length;
}

char *
arena_text(struct arena *arena, struct slice text)
{
	return memcpy(arena_array(arena, text.length + 1, 1), text.data, text.length);
}

void *
arena_grow(struct arena *arena, const void *array, size_t count, size_t size)
{
	if (count == 0)
		return arena_array(arena, 1, size);
	/* It is full whenever its count is a power of two. */
	if ((count & (count - 1)) != 0)
		return (void *)array;
	return memcpy(arena_array(arena, 2 * count, size), array, count * size);
}

void
arena_free(struct arena *arena)
{
	while (arena->blocks != NULL) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	arena->used = 0;
}

void
arena_index(struct hash *hash, const void *key, size_t length, const void *value)
{
	if (hash_put(hash, key, length, (void *)value) != 0)
		log_fatal("out of memory");
}
