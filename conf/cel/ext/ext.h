/* The functions that CEL has beyond its standard definitions. See nova-cel-library(7). */
#ifndef CONF_CEL_EXT_EXT_H
#define CONF_CEL_EXT_EXT_H

#include "conf/cel/cel.h"

/* All but the next. */
void cel_add_extensions(struct cel_environment *environment);

/* json.unmarshal, which is for behaviors and too slow for filters. */
extern const struct cel_library cel_json_library;

#endif
