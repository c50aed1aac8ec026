/* From the operator's files, which the monitor opens, to a ruleset. */
#ifndef PROXY_ENGINE_POLICY_LOAD_H
#define PROXY_ENGINE_POLICY_LOAD_H

#include "conf/ruleset/ruleset.h"

/* "running" is the config in force, or NULL at start. A failure is explained in the report. */
int load_ruleset(const struct config *running, struct ruleset **ruleset, struct report *report);
/* The same with no running config: the keys that need a restart come from the first one. */
int load_upgraded(struct ruleset **ruleset, struct report *report);

/* Gives -EXDEV for a file that is not beneath the config's folder, or not named as one to read. */
int load_beside_config(const char *path, size_t limit, struct buffer *contents);
/* Offers each YAML file's name. Gives -ENOTDIR for a file, and -E2BIG if "add" refuses one. */
int load_list_folder(int fd, int (*add)(void *context, const char *name), void *context);

#endif
