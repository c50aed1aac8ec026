/* From the paths of requests to patterns, in which a star stands for an id. */
#ifndef CONF_SUGGEST_FOLD_H
#define CONF_SUGGEST_FOLD_H

#include "privsep/buffer.h"
#include "privsep/hash.h"

#define FOLD_DEPTH_MAX 16 /* segments in which requests are compared */
#define FOLD_ALIKE 3      /* requests that make an id of what may be one */
#define FOLD_CROWD 33     /* requests that make an id of any word */

/*
 * Appends the path with each plain id folded. Returns NULL, or why no pattern would allow the path
 * and little else.
 */
const char *fold_path(struct slice path, struct buffer *pattern);
/*
 * Takes a set of "METHOD PATTERN", each with its NUL, and folds those that differ in one segment.
 * Returns whether some were folded for their number alone.
 */
bool fold_siblings(struct hash *requests);

#endif
