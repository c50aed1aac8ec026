/* Between YAML's tree, whose scalars are all text, and the JSON that the store keeps. */
#ifndef CONF_DIRECTOR_MODEL_DOCUMENT_H
#define CONF_DIRECTOR_MODEL_DOCUMENT_H

#include <jansson.h>

#include "conf/yaml/field.h"
#include "conf/yaml/json.h"

/*
 * Whole numbers, true and false become JSON's own, except where users choose the text, as under
 * "labels", "env" and "command". No text is lost either way. A NULL node gives {}.
 */
json_t *document_json(const struct node *node);
/* The reverse, with every node at that place. It borrows the JSON's text. */
const struct node *document_node(struct arena *arena, const json_t *json, struct place place);
/* A string, in which what is not UTF-8 has become "?". */
json_t *document_string(const char *text);

#endif
