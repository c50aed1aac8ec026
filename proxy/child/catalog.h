/*
 * The catalog: what the engine made of each file in profiles.dir. It travels in the ruleset, and
 * from there to the syscall supervisor. Nothing here does I/O.
 */
#ifndef PROXY_CHILD_CATALOG_H
#define PROXY_CHILD_CATALOG_H

#include <limits.h>

#include "conf/profile/profile.h"

#define CATALOG_FILES_MAX 4096
#define CATALOG_BYTES_MAX ((size_t)64 << 20) /* of the approved profiles together */
#define CATALOG_FAULT_SIZE 512

/* What a pod's shim was given when it started. The numbers are stored. */
enum confinement {
	CONFINEMENT_NONE, /* it has no shim that reports to us */
	CONFINEMENT_BASELINE,
	CONFINEMENT_PROFILE,
	CONFINEMENT_RECORDING,
	CONFINEMENTS,
};

struct catalog_entry {
	char file[NAME_MAX + 1];
	/* In a file at fault, any of these may be empty, and none is proven. */
	char tenant[TENANT_SIZE], workload[NAME_SIZE], image[PROFILE_IMAGE_SIZE];
	char fault[CATALOG_FAULT_SIZE]; /* or empty: it is approved, and has the rest */
	uint32_t revision;
	char digest[SIGN_DIGEST_SIZE];
	struct slice text;
	bool damaged; /* it is no profile, or not the one that was signed: it may misname itself */
};

/* A zeroed catalog is empty. */
struct catalog {
	struct catalog_entry *entries;
	size_t count;
};

struct catalog_key {
	const char *tenant, *workload, *image;
};

void catalog_put(struct message *message, const struct catalog_entry *entry);
/* The texts lie in the message. The caller frees the catalog, whatever the result. */
int catalog_get(struct message *message, struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* Does a file at fault name this workload, or have its name? The key's image is not used. */
bool catalog_blames(const struct catalog_entry *entry, struct catalog_key key);
/*
 * Finds the approved profile with the highest revision. Failing that it says why, and gives -ENOENT
 * if no file is about the workload, or -EPERM if one is, so that the baseline will not do.
 */
int catalog_choose(const struct catalog *catalog, struct catalog_key key,
    const struct catalog_entry **chosen, struct buffer *why);

#endif
