/*
 * Profiles in the form of container runtimes: Docker's and Podman's files, and linux.seccomp of the
 * OCI runtime specification. What cannot be carried over is a warning in the report.
 */
#ifndef CONF_PROFILE_OCI_H
#define CONF_PROFILE_OCI_H

#include "conf/profile/profile.h"

#define OCI_ENTRIES_MAX 1024 /* with conditions, in an export */

#if defined(__x86_64__)
#define OCI_MACHINE "amd64"
#define OCI_ARCHITECTURE "SCMP_ARCH_X86_64"
#elif defined(__aarch64__)
#define OCI_MACHINE "arm64"
#define OCI_ARCHITECTURE "SCMP_ARCH_AARCH64"
#else
#error "name this architecture as Go and libseccomp do"
#endif

/* By enum syscall_comparison. */
#define OCI_OPERATORS \
	"SCMP_CMP_EQ", "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE", "SCMP_CMP_GT", "SCMP_CMP_GE"
#define OCI_MASKED "SCMP_CMP_MASKED_EQ"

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
