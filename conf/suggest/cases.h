/* A file of calls with the verdicts that they should get; see nova-learn(7). No I/O. */
#ifndef CONF_SUGGEST_CASES_H
#define CONF_SUGGEST_CASES_H

#include "conf/policy/claims.h"
#include "conf/yaml/tree.h"

#define CASES_FILE_MAX ((size_t)16 << 20)
#define CASES_CALL_SIZE 65536

/* Whatever was not given is NULL. */
struct policy_case {
	struct place place;
	const char *name;
	const char *method, *url, *resolved;
	const char *workload; /* the caller; or else it is outside, and is known by what follows */
	const char *address, *authority;
	const struct policy_certificate *certificate;
	const struct claims *claims;
	const char *issuer; /* of those */
	enum verdict verdict;
	const char *rule;
	const struct node *credentials; /* a list of names */
};

/* A zeroed list is empty. It borrows the names of its files. */
struct policy_cases {
	struct tree tree;
	struct policy_case *items;
	size_t count;
};

/* Adds a file's cases, one for each call. Reports every fault, and then gives -EINVAL. */
int cases_read(
    struct policy_cases *cases, const char *file, struct slice text, struct report *report);
void cases_free(struct policy_cases *cases);

#endif
