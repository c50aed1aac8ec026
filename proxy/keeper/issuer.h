/*
 * Chooses the CA that signs pods' certificates, and the trust bundle that goes with it: the
 * node's own, or with "ca: operator" the files in secrets_dir/node_ca. With a director, it takes
 * that one's roots, and signs for no pod.
 */
#ifndef PROXY_KEEPER_ISSUER_H
#define PROXY_KEEPER_ISSUER_H

#include "conf/ruleset/ruleset.h"

/* Reads the files again. Bad ones change nothing, but end the keeper if it has had no others. */
void issuer_update(const struct ruleset *ruleset);

#endif
