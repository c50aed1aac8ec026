/* An instance's metadata, laid out as EC2's. It does no I/O. */
#ifndef PROXY_METADATA_TREE_H
#define PROXY_METADATA_TREE_H

#include "proxy/metadata/roster.h"

enum tree_kind {
	TREE_MISSING,
	TREE_TEXT, /* a value, or a folder's listing */
	TREE_BYTES,
};

/* Appends what the path names. Every version of the API has the same tree. */
enum tree_kind tree_read(const struct roster_network *network,
    const struct roster_instance *instance, struct slice path, struct buffer *body);

#endif
