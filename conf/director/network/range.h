/* IPv4 addresses as numbers in host order, and ranges of them, as the network kinds spell both. */
#ifndef CONF_DIRECTOR_NETWORK_RANGE_H
#define CONF_DIRECTOR_NETWORK_RANGE_H

#include "conf/director/model/document.h"

struct range {
	uint32_t first, length; /* the second is the prefix's, 0 to 32 */
};

/* Of stored text, where a bare address is a range of one. Other text gives 0.0.0.0/32. */
struct range range_parse(const char *text);
/* The same of the text under that key; and the address alone. */
struct range range_at(const json_t *object, const char *key);
uint32_t range_address_at(const json_t *object, const char *key);

uint32_t range_last(struct range range);
bool range_has(struct range range, uint32_t address);
bool range_within(struct range inner, struct range outer);
bool range_overlaps(struct range one, struct range other);
/* In it, and neither its first address nor its last. */
bool range_has_host(struct range range, uint32_t address);
/* Does it touch 0/8, loopback, link-local, multicast or what lies above that? */
bool range_is_special(struct range range);
#define RANGE_SPECIAL "is loopback, link-local, multicast or reserved"

/* Returns text. */
const char *range_format_address(uint32_t address, char text[ADDRESS_TEXT_SIZE]);
json_t *range_address_json(uint32_t address);
json_t *range_json(struct range range);

/* Getters, as in field.h. */
bool range_read(const struct scope *scope, const struct node *node, struct range *range);
bool range_read_address(const struct scope *scope, const struct node *node, uint32_t *address);

#endif
