/*
 * state_dir/endpoints: the pods, the last id, the generations and the cooldowns. It is one
 * message, whose type is the format's version, followed by its checksum.
 */
#ifndef PROXY_ENGINE_PODS_STORE_H
#define PROXY_ENGINE_PODS_STORE_H

#include <stdint.h>

/* Exits, leaving the file alone, if neither it nor its spare can be understood. */
void store_load(void);
/* Writes only if something has changed. Logs a failure. */
int store_save(void);
/* Tries again after a failure. */
void store_review(void);
/* Counts the next ids as given, so that many new pods cost one write. 0 ends that. */
void store_reserve_ids(uint32_t count);
/* Makes sure that the file counts a new pod's id as given. */
int store_cover_id(uint32_t id);

#endif
