/* Getters, as in field.h, for what several network kinds hold. Each sets the node's key in JSON. */
#ifndef CONF_DIRECTOR_NETWORK_VALUES_H
#define CONF_DIRECTOR_NETWORK_VALUES_H

#include "conf/director/model/batch.h"

/* As field_given(), and a key whose value is "" is absent too. */
const struct node *values_find_text(const struct node *map, const char *key);
/* As field_count(), but 0 and a fault if it has more than that. */
size_t values_count(const struct scope *scope, const struct node *list, size_t most);
/* Takes the value. */
void values_set(json_t *object, const char *key, json_t *value);
/* Whether the text under that key is this. */
bool values_is(const json_t *object, const char *key, const char *text);
bool values_list_has(const json_t *list, const char *text);

/* One DNS label; or NULL. */
const char *values_name(const struct scope *scope, const struct node *node);
void values_read_name(const struct scope *scope, const struct node *node, json_t *object);
void values_read_number(const struct scope *scope, const struct node *node, uint32_t least,
    uint32_t most, json_t *object);
void values_read_mac(const struct scope *scope, const struct node *node, json_t *object);
void values_read_tap(const struct scope *scope, const struct node *node, json_t *object);
void values_read_node(const struct scope *scope, const struct node *node, json_t *object);
void values_read_ranges(
    const struct scope *scope, const struct node *node, size_t most, json_t *object);
/* "cidr" and "gateway", of a Subnet or a public pool. */
void values_read_segment(const struct scope *scope, const struct node *map, json_t *spec);

/* For a key that names part of a host: all but operators may only repeat it, or leave it out. */
void values_reserve(struct batch *batch, const struct edit *edit, const char *key, json_t *object,
    const json_t *old);

/* Sets edit->status to a copy of what is stored, or to the phase Pending. */
void values_start_status(struct edit *edit);

#endif
