/* Where a text holds secrets, as far as their shapes and their surroundings show. */
#ifndef CONF_FINDINGS_SECRETS_H
#define CONF_FINDINGS_SECRETS_H

#include "privsep/base.h"

#define SECRETS_MARKER "[redacted]"

/*
 * "hidden" has a zeroed place for each byte, which is set if that is part of a secret. A NUL ends
 * an argument. "known" is a secret wherever it stands, or is empty. The time taken is linear.
 */
void secrets_find(struct slice text, struct slice known, bool *hidden);

#endif
