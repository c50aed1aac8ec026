/* What the writer and the reader of bundles agree on. */
#ifndef CONF_BUNDLE_LAYOUT_H
#define CONF_BUNDLE_LAYOUT_H

#define LAYOUT_VERSION 1
#define LAYOUT_HASH "SHA-256"

/* In the archive's order. The last signs the others. */
enum layout_file {
	FILE_MANIFEST,
	FILE_REGO,
	FILE_DATA,
	FILE_SIGNATURES,
	FILE_COUNT,
};

/* An array of struct tarball_file. */
/* clang-format off */
#define LAYOUT_FILES { \
	{ .name = ".manifest" }, { .name = "authz.rego" }, { .name = "data.json" }, \
	{ .name = ".signatures.json" } }
/* clang-format on */

#endif
