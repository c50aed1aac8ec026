/*
 * Profiles in the form of container runtimes: Docker's and Podman's files, and linux.seccomp of the
 * OCI runtime specification. What cannot be carried over is a warning in the report.
 */
#ifndef CONF_PROFILE_OCI_H
#define CONF_PROFILE_OCI_H

#include "conf/profile/profile.h"

/* Of an export. libseccomp spends up to 6 instructions on each, and the kernel takes 4,096. */
#define OCI_CONDITIONS_MAX 600

/* By enum syscall_comparison. */
#define OCI_OPERATORS \
	"SCMP_CMP_EQ", "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE", "SCMP_CMP_GT", "SCMP_CMP_GE"
#define OCI_MASKED "SCMP_CMP_MASKED_EQ"

struct oci_machine {
	uint32_t token;
	const char *name, *architecture; /* as Go has it, and as libseccomp does */
};

/* This one. If it is not known, its names are "". */
const struct oci_machine *oci_machine(void);
/*
 * Gives rules to a profile that has none, as the file would to an app with no capabilities on this
 * architecture. With "drop_risks", what is on the risk list stays denied.
 */
int oci_import(struct profile *profile, const char *file, struct slice text, bool drop_risks,
    struct report *report);
/* Appends JSON. With no listener's path, what the notify tier may allow is allowed. */
int oci_export(const struct profile *profile, const char *file, const char *listener,
    struct buffer *text, struct report *report);

#endif
