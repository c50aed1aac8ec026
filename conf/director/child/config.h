/* nova-director.yaml(5). The parent and each child read the same text. */
#ifndef CONF_DIRECTOR_CHILD_CONFIG_H
#define CONF_DIRECTOR_CHILD_CONFIG_H

#include <limits.h>

#include "conf/yaml/report.h"
#include "privsep/address.h"

#define DIRECTOR_CONFIG_MAX 32768 /* bytes of text */
#define DIRECTOR_NAMES_MAX 32

struct director_config {
	/* These change only at a restart. */
	struct address listen;
	uint16_t port;
	char state_dir[PATH_MAX];
	char database[PATH_MAX]; /* for store_open(); it may hold a password */
	bool postgres;
	char seal[PATH_MAX]; /* or "" */
	char trust_domain[HOST_SIZE];
	/* DNS names or addresses for the server's certificate, beside the signer's own. */
	char names[DIRECTOR_NAMES_MAX][HOST_SIZE];
	uint32_t name_count;

#define DURATION(section, name, ...) uint64_t section##_##name;
#define NUMBER(section, name, ...) uint32_t section##_##name;
#define FLAG(section, name, ...) bool section##_##name;
#define TEXT(section, name, ...) char section##_##name[HOST_SIZE];
#include "conf/director/child/settings.h"
#undef DURATION
#undef NUMBER
#undef FLAG
#undef TEXT
};

/* Relative paths start at the file's folder. Gives -EINVAL. Empty text gives the defaults. */
int director_config_read(
    struct director_config *config, const char *file, struct slice text, struct report *report);
/* The first key that differs and cannot be reloaded, or NULL. */
const char *director_config_fixed_change(
    const struct director_config *old, const struct director_config *new);

#endif
