/* All that one load of the operator's files yields, and its passage between processes. */
#ifndef CONF_RULESET_RULESET_H
#define CONF_RULESET_RULESET_H

#include "conf/bundle/stamp.h"
#include "conf/config/config.h"
#include "conf/policy/policy.h"
#include "conf/runtime/set.h"

/* On a node that takes its policy from bundles. */
struct ruleset_bundle {
	struct bundle_stamp stamp; /* of the one in force; the revision is 0 if there is none */
	struct buffer keys;        /* PEM: who may sign the next */
	struct buffer roots;       /* PEM: its server's or the director's; or empty */
};

struct ruleset {
	struct config config;
	struct policy *policy;
	struct runtime_set *runtime; /* NULL if there is no RuntimePolicy */
	uint64_t load;               /* with that: the same until the files are loaded again */
	struct slice upstream_roots; /* PEM */
	struct slice vault_roots;    /* the same; empty if Vault goes by upstream_roots */
	struct slice profiles;       /* their catalog; it lies where the roots do */
	struct ruleset_bundle bundle;
	struct buffer workload_roots; /* PEM, as a director has vouched for them */

	/* Where the roots lie: in the files as they were read, or else in the sealed ruleset. */
	struct buffer upstream_file, vault_file, profiles_file;
	struct slice mapping;
};

/* Returns a sealed descriptor, or a negative errno. */
int ruleset_seal(const struct ruleset *ruleset);
int ruleset_load(int fd, struct ruleset **ruleset);
/* After the roots of a loaded ruleset have been read: they need no longer be resident. */
void ruleset_release_roots(const struct ruleset *ruleset);
void ruleset_free(struct ruleset *ruleset);
/* Does its secret come from Vault, and not from secrets_dir? */
bool ruleset_in_vault(const struct ruleset *ruleset, const struct policy_credential *credential);

#endif
