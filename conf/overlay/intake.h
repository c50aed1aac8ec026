/*
 * What the files that read a host's objects share. The first fault in an object sticks, and later
 * getters give zeros, so a function may read all its fields and leave the check to its caller.
 */
#ifndef CONF_OVERLAY_INTAKE_H
#define CONF_OVERLAY_INTAKE_H

#include <jansson.h>

#include "conf/overlay/objects.h"

#define INTAKE_WHY_SIZE 256
#define INTAKE_KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct intake {
	const struct overlay_settings *settings;
	struct host_objects *objects;
	struct host_object *object;  /* that is being read */
	char why[INTAKE_WHY_SIZE];   /* what is wrong with it, or empty */
	size_t room;                 /* for records */
	struct overlay_record spare; /* takes what is read after a fault */
	struct hash ports, segments; /* for leases: a VM's address, or a range -> its record */
};

/* intake.c. "what" names the value in a fault. A value that is NULL is missing. */

void intake_fail(struct intake *intake, const char *format, ...) PRINTF_LIKE(2, 3);
/* An unknown key may be a limit that a later director means, so it is a fault. */
void intake_keys(struct intake *intake, json_t *map, const char *what, const char *const *keys);
/* NULL if it is absent or null. */
json_t *intake_find(const json_t *map, const char *key);
/* One that is absent is empty. */
const json_t *intake_list(struct intake *intake, const json_t *map, const char *key);
bool intake_flag(struct intake *intake, const json_t *map, const char *key, bool fallback);
/* Never NULL; with no NUL or control character, and shorter than "size". */
const char *intake_text(struct intake *intake, const json_t *value, const char *what, size_t size);
uint32_t intake_number(
    struct intake *intake, const json_t *value, const char *what, uint32_t least, uint32_t most);
uint32_t intake_address(struct intake *intake, const json_t *value, const char *what);
/* ADDRESS/LENGTH, or a bare address. The second allows no bit past the length. */
struct overlay_range intake_interface(struct intake *intake, const json_t *value, const char *what);
struct overlay_range intake_range(struct intake *intake, const json_t *value, const char *what);
void intake_mac(struct intake *intake, const json_t *value, const char *what, uint8_t mac[6]);
/* Adds a zeroed record to the present object. It may move when the next is added. */
struct overlay_record *intake_add(struct intake *intake, enum overlay_kind kind);

/* port.c and lease.c. Leases are read last, against the plan as it has been checked. */

void intake_port(struct intake *intake, json_t *spec);
void intake_index_plan(struct intake *intake);
void intake_lease(struct intake *intake, json_t *spec);

#endif
