/*
 * What state_dir keeps of bundles: the last that was in force, and a record of its revision. The
 * record stands apart, so that damage to the bundle or a change of keys lets in no older one.
 */
#ifndef PROXY_ENGINE_POLICY_KEPT_H
#define PROXY_ENGINE_POLICY_KEPT_H

#include "conf/bundle/stamp.h"
#include "privsep/buffer.h"

#define KEPT_BUNDLE "bundle.tar.gz"

/* Zeroes the stamp if there is no record. Exits if there is one that it cannot read. */
void kept_read_record(const char *state_dir, struct bundle_stamp *stamp);
int kept_write(struct slice archive, const struct bundle_stamp *stamp);

#endif
