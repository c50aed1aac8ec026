/* One value of a behavior, as a policy spells it. See nova-runtimepolicy(5). */
#ifndef CONF_RUNTIME_VALUE_H
#define CONF_RUNTIME_VALUE_H

#include "privsep/runtime.h"

#define RUNTIME_VALUE_SIZE (OBSERVATION_TARGET_MAX + 2) /* a folder has a final "/" */
#define RUNTIME_CLUSTER_SUFFIX ".svc.cluster.local"

/* Less the white space at its ends, and a byte order mark. */
struct slice runtime_trim(struct slice text);
/* Is it "*", which is no value? */
bool runtime_is_all(struct slice text);
/*
 * Returns why it cannot be enforced, to follow the value in a sentence; or NULL. The value's text
 * is then in "room". A Service's name is left as a name.
 */
const char *runtime_value_parse(enum behavior behavior, struct slice text,
    struct runtime_value *value, char room[RUNTIME_VALUE_SIZE]);
/* The reverse. Returns "text". */
const char *runtime_value_format(const struct runtime_value *value, char text[RUNTIME_VALUE_SIZE]);
/* What comes before the suffix, or nothing if the name does not end so. */
struct slice runtime_name_before(const char *name, const char *suffix);

#endif
