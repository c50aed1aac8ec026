/* A VPC's network namespaces. Each is mounted on a file, so that it outlives every process. */
#ifndef MONITOR_LINKS_SPACE_H
#define MONITOR_LINKS_SPACE_H

#include "monitor/links/links.h"

#define SPACE_HOST (-1) /* in place of a descriptor: the namespace in which novad runs */
#define SPACE_PATH_SIZE (PATH_MAX + 64)
#define SPACE_RULES ".rules" /* follows a namespace's path, for ruleset_settle() */

void space_init(void);
/* Returns a lock. The helper of an engine that has died may still be at work. */
int space_take_turn(void);
void space_path(char path[SPACE_PATH_SIZE], enum space kind, uint32_t vni, const char *suffix);
/*
 * These two return a descriptor of the present VPC's. The first gives -ENOENT, and notes nothing.
 */
int space_open(enum space kind);
int space_make(enum space kind);
/* To go on in the wrong namespace would harm the host, so a failure is fatal. */
void space_enter(int space);
/* Removes the namespaces of our VNI range that are not wanted. */
int space_prune(bool (*is_wanted)(enum space kind, uint32_t vni));

#endif
