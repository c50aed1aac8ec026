/* Tags and platforms, in the entries of an OCI index or of the list that "docker save" writes. */
#ifndef CONF_IMAGE_INDEX_H
#define CONF_IMAGE_INDEX_H

#include <jansson.h>

#include "conf/image/digest.h"
#include "conf/yaml/json.h"

#if defined(__x86_64__)
#define INDEX_ARCHITECTURE "amd64"
#define INDEX_VARIANT "v1"
#elif defined(__aarch64__)
#define INDEX_ARCHITECTURE "arm64"
#define INDEX_VARIANT "v8"
#else
#define INDEX_ARCHITECTURE "other" /* which only an image that names none fits */
#define INDEX_VARIANT ""
#endif
#define INDEX_PLATFORM "linux/" INDEX_ARCHITECTURE

/* Takes a platform or a config. What it leaves unsaid is taken to fit. */
bool index_runs_here(const json_t *platform);
/* The tag may be a whole name, as in "alpine:3". Every entry has the tag "". */
bool index_has_tag(const json_t *entry, const char *tag);
/* The digest in the name of a saved image's config, or "". */
void index_saved_digest(const json_t *entry, char digest[DIGEST_SIZE]);
/* The one entry with that tag for this platform. If there is none or several, records the fault. */
const json_t *index_choose(const json_t *entries, const char *tag);

#endif
