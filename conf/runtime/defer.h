/* A policy whose http.get has not been answered may be far stricter than it is meant to be. */
#ifndef CONF_RUNTIME_DEFER_H
#define CONF_RUNTIME_DEFER_H

#include "conf/runtime/set.h"

/*
 * Gives that policy the values that it has in the earlier set, or none if it is not there in the
 * same mode. The set must be new, and borrows from the earlier one, which may be NULL.
 */
void runtime_set_defer(struct runtime_set *set, size_t index, const struct runtime_set *earlier);

#endif
