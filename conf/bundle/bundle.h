/* Signed OPA bundles: from a policy to a .tar.gz and back. See nova-bundle(7). None does I/O. */
#ifndef CONF_BUNDLE_BUNDLE_H
#define CONF_BUNDLE_BUNDLE_H

#include "conf/bundle/data.h"
#include "conf/bundle/stamp.h"
#include "conf/sign/sign.h"

#define BUNDLE_FILE_MAX ((size_t)32 << 20)
#define BUNDLE_WHY_SIZE 512

enum bundle_result {
	BUNDLE_GOOD,
	BUNDLE_MALFORMED, /* not the archive that a bundle is */
	BUNDLE_FORGED,    /* no trusted key has signed just these files */
	BUNDLE_MISPLACED, /* for another node or trust domain */
	BUNDLE_OLDER,
	BUNDLE_CONFLICTING, /* the same revision, with other contents */
	BUNDLE_INVALID,     /* signed, but no policy that this version reads */
	BUNDLE_RESULTS,
};

struct bundle_order {
	struct data_selection selection;
	uint64_t revision;
	const struct sign_key *key;
	const char *key_id; /* by which OPA looks the key up; NULL for the key's own */
};

/* What a bundle must be. Whatever is NULL goes unchecked: with no keys, even its signature. */
struct bundle_demand {
	const struct sign_keys *keys;
	const char *node, *trust_domain;
	const struct bundle_stamp *newest; /* of those taken so far */
};

struct bundle {
	struct bundle_stamp stamp; /* with no signer, if no keys were demanded */
	char node[HOST_SIZE];      /* empty: any */
	char trust_domain[HOST_SIZE];
	struct policy *policy;     /* the caller's to free; NULL unless it is good */
	char why[BUNDLE_WHY_SIZE]; /* if it is not: one line of printable ASCII */
};

/* The same policy and order always give the same bytes. A failure is explained in the report. */
int bundle_write(const struct policy *policy, const struct bundle_order *order,
    struct buffer *archive, struct report *report);
/* The same, from what data_write() gave. Of the selection, only its node counts. */
int bundle_write_data(const json_t *data, const struct bundle_order *order, struct buffer *archive);
enum bundle_result bundle_read(
    struct slice archive, const struct bundle_demand *demand, struct bundle *bundle);

#endif
