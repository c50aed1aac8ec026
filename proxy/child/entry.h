/* Zeroed values in a hash table, for a child that exits when memory has run out. */
#ifndef PROXY_CHILD_ENTRY_H
#define PROXY_CHILD_ENTRY_H

#include <stdlib.h>

#include "privsep/hash.h"
#include "privsep/log.h"

/* The key must be new. The caller owns the value, which is for free(). */
static inline void *
entry_add(struct hash *hash, const void *key, size_t length, size_t size)
{
	void *value = calloc(1, size);

	if (value == NULL || hash_put(hash, key, length, value) != 0)
		log_fatal("out of memory");
	return value;
}

static inline void *
entry_find_or_add(struct hash *hash, const void *key, size_t length, size_t size)
{
	void *value = hash_get(hash, key, length);

	return value != NULL ? value : entry_add(hash, key, length, size);
}

#endif
