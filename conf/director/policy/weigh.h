/* What a change of one project's policy needs before it may be applied. Nothing here does I/O. */
#ifndef CONF_DIRECTOR_POLICY_WEIGH_H
#define CONF_DIRECTOR_POLICY_WEIGH_H

#include "conf/director/policy/project.h"
#include "conf/sign/sign.h"

#define RULING_REASONS_MAX 200

/* Each may approve what those before it may. */
enum approver {
	APPROVER_NONE,
	APPROVER_EDITOR,
	APPROVER_SECURITY,
	APPROVER_OPERATOR,
	APPROVERS,
};

/* A zeroed ruling lets the change pass. */
struct ruling {
	enum approver approver;
	json_t *reasons; /* a line each */
	size_t unlisted;
	char digest[SIGN_DIGEST_SIZE]; /* of the unlisted */
	bool unfinished;               /* the effort was too little */
};

enum moment {
	BEFORE,
	AFTER,
	MOMENTS,
};

/* For a change of the cluster's own, the projects are the cluster, with every workload. */
struct proposal {
	struct project projects[MOMENTS];
	const struct project *cluster; /* or NULL */
	uint32_t kinds;                /* a bit for each declared_kind that it changes */
	bool runtime;                  /* it may change what RuntimePolicies select or deny */
};

extern const char *const approver_names[APPROVERS];

/* APPROVER_NONE for any other word. */
enum approver approver_of(const char *name);
void ruling_add(struct ruling *ruling, enum approver approver, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* { approver, reasons }, where a last reason stands for the unlisted. It empties the ruling. */
json_t *ruling_finish(struct ruling *ruling);

/*
 * Adds to the ruling. In a hurry it spends little and evaluates no tenant's expression, and where
 * that does not settle it, the ruling is unfinished. Otherwise such a change is held.
 */
void weigh(const struct proposal *proposal, uint64_t effort, bool hurry, struct ruling *ruling);

/* reach.c, for weigh() */

/* Does the rule of that name, or with NULL any rule, allow addresses beyond a VPC? */
bool reach_is_opened(const struct project *project, const char *id);
/* "widens" says whether the gate found any widening, held or not. */
void reach_weigh(const struct proposal *proposal, bool widens, struct ruling *ruling);

#endif
