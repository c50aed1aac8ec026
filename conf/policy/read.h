/* From policy files to a compiled policy. This side needs libyaml; it does no I/O of its own. */
#ifndef CONF_POLICY_READ_H
#define CONF_POLICY_READ_H

#include "conf/policy/policy.h"
#include "conf/yaml/tree.h"

#define POLICY_FILE_MAX ((size_t)64 << 20)
#define POLICY_FILES_MAX 4096

struct policy_file {
	const char *path;
	struct slice text;
};

struct policy_source {
	const struct policy_file *files;
	size_t count;
	/*
	 * Reads certificates, a CRL or a JWKS. A relative name has been joined to the folder of the
	 * file that gave it. -EXDEV says that it lies outside the folders that novad reads from.
	 * If this is NULL there are no files, and the text itself stands where a name would.
	 */
	int (*read_file)(void *context, const char *path, struct buffer *contents);
	void *context;
	/* Where the policy is refused, this may add the faults of its objects. May be NULL. */
	void (*review)(const struct policy *policy, struct report *report);

	const struct node *documents; /* a list of more, already parsed; or NULL */
	/*
	 * A list of more rules, or NULL. These were accepted earlier: where the workload or the
	 * port that one names has gone since, that is no fault, and it lapses.
	 */
	const struct node *standing;
	/*
	 * Or NULL. This tenant is known even with no workload, and a project's name alone, at a
	 * rule's end, is in the rule's organisation.
	 */
	const char *own_tenant;
};

/* Is this entry of a policy folder read? *.yaml and *.yml are, unless hidden. */
bool policy_file_wanted(const char *name);
/* Would a rule that lists this method be valid, and allow just it? */
bool policy_method_listable(const char *method);
/* Reports every fault that it finds, and gives -EINVAL if any is an error. */
int policy_read(const struct policy_source *source, struct policy **policy, struct report *report);

#endif
