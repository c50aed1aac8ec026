/*
 * Typed getters for a tree's nodes. Each reports what is wrong and lets the reader go on, so that
 * one run finds every fault. Each takes NULL for a key that is absent, and says nothing of it.
 * One that returns false, or NULL, has left its result alone.
 */
#ifndef CONF_YAML_FIELD_H
#define CONF_YAML_FIELD_H

#include "conf/yaml/tree.h"
#include "privsep/address.h"

/* A list of words that ends in NULL. */
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Where faults go, and what is being read: each starts 'rule "x-to-a": '. */
struct scope {
	struct report *report;
	const char *kind, *name; /* either may be NULL */
};

void field_error(const struct scope *scope, const struct node *node, const char *format, ...)
    PRINTF_LIKE(3, 4);
void field_warning(const struct scope *scope, const struct node *node, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Is it a mapping, or empty? Reports any key but these; NULL admits every key. */
bool field_map(const struct scope *scope, const struct node *node, const char *const *keys);
const struct node *field_find(const struct node *map, const char *key);
/* The same, but a key with no value counts as absent. */
const struct node *field_given(const struct node *map, const char *key);
const struct node *field_require(
    const struct scope *scope, const struct node *map, const char *key);

/* The items of a list. A lone value stands for a list of one. */
size_t field_count(const struct node *node);
const struct node *field_item(const struct node *node, size_t index);

/* Not empty, and shorter than "size". It lives as long as the tree. */
const char *field_text(const struct scope *scope, const struct node *node, size_t size);
bool field_number(const struct scope *scope, const struct node *node, uint32_t least, uint32_t most,
    uint32_t *value);
bool field_flag(const struct scope *scope, const struct node *node, bool *value);
/* Returns the word's index, or the fallback. */
uint32_t field_choice(const struct scope *scope, const struct node *node, const char *const *words,
    uint32_t fallback);
/* Such as 500ms or 1h30m, in milliseconds. */
bool field_duration(
    const struct scope *scope, const struct node *node, uint64_t least, uint64_t *value);
bool field_address(const struct scope *scope, const struct node *node, struct address *address);
bool field_prefix(const struct scope *scope, const struct node *node, struct prefix *prefix);

#endif
