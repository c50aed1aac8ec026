/* What tells one verified bundle from another. */
#ifndef CONF_BUNDLE_STAMP_H
#define CONF_BUNDLE_STAMP_H

#include <stdint.h>

#define STAMP_DIGEST_SIZE 65
#define STAMP_SIGNER_SIZE 17
#define STAMP_REVISION_MAX ((UINT64_C(1) << 53) - 1) /* exact in JSON and in metrics */

struct bundle_stamp {
	uint64_t revision;              /* from 1 */
	char digest[STAMP_DIGEST_SIZE]; /* of its files, whoever signed and packed them */
	char signer[STAMP_SIGNER_SIZE]; /* the key's id */
};

#endif
