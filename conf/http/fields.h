/* Finding and replacing the fields of a parsed head by name, in any letter case. */
#ifndef CONF_HTTP_FIELDS_H
#define CONF_HTTP_FIELDS_H

#include "conf/http/http.h"

/* The first of that name, or NULL. */
const struct http_field *fields_find(const struct http_head *head, struct slice name);
/* Removes all of that name. */
void fields_drop(struct http_head *head, struct slice name);
/* The same, then adds this one. The head must have room for it, and borrows both slices. */
void fields_set(struct http_head *head, struct slice name, struct slice value);

#endif
