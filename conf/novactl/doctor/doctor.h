/*
 * "novactl doctor": what this host lacks for its config, and how to get it.
 *
 * The checks only look. None writes a file, loads a program into the kernel, opens a device or
 * makes an AF_VSOCK socket. All the text that they pass about lives until the command ends.
 */
#ifndef CONF_NOVACTL_DOCTOR_DOCTOR_H
#define CONF_NOVACTL_DOCTOR_DOCTOR_H

#include <sys/types.h>

#include "conf/config/config.h"

#define AS_ROOT "run novactl doctor as root"
/* lsm= replaces the kernel's own list, so a name given alone would turn AppArmor off. */
#define TO_LSM_LIST " to lsm= on the kernel's command line, after all of /sys/kernel/security/lsm"

/* How much the lack of something matters. */
enum weight {
	WEIGHT_UNUSED,  /* this config does without */
	WEIGHT_WARNING, /* the node runs, but less safely or less well; or we cannot tell */
	WEIGHT_MISSING, /* something that the config asks for will fail */
};

struct patient {
	const char *path; /* of the config; absolute */
	struct config config;
	bool places_pods;             /* for a director */
	enum weight vm, namespace;    /* of what each sandbox needs */
	enum weight hooks;            /* of what this kernel needs to judge opens and execs */
	uint64_t open_files;          /* novad's hard limit, or 0 while it is unknown */
	const char *open_files_owner; /* whose limit that is */
};

static inline enum weight
weight_at_most(enum weight weight, enum weight most)
{
	return weight < most ? weight : most;
}

/* report.c. Each check gives one result. */
const char *doctor_text(const char *format, ...) PRINTF_LIKE(1, 2);
void doctor_pass(const char *check, const char *detail);
void doctor_lack(enum weight weight, const char *check, const char *detail, const char *fix);
/* Prints the results, frees all text, and returns the exit status. */
int doctor_finish(void);

/* host.c */
enum presence {
	HOST_NO,
	HOST_YES,
	HOST_UNKNOWN,
};
/* A small file, less its final newline. Returns NULL, with errno set, if it cannot be read. */
const char *host_read(const char *path);
/* Of an absolute path. */
const char *host_parent(const char *path);
/* A path beneath the prefix of this novactl, and one in its folder of helpers. */
const char *host_installed(const char *name);
const char *host_helper(const char *name);
/* A sysctl such as "net.core.somaxconn", or -1. */
int64_t host_sysctl(const char *name);
/* The value of a line that starts with the key, such as "Delegate=", or NULL. */
const char *host_field(const char *text, const char *key);
/* Is it one of the words, which spaces or commas divide? */
bool host_lists(const char *words, const char *word);
/* Does the first "MAJOR.MINOR" in the text come up to this? */
bool host_version_reaches(const char *text, unsigned long major, unsigned long minor);
/* The path of a program in one of the folders, which end with NULL; or NULL. */
const char *host_find(const char *const *folders, const char *program);
/* Gives all that the program printed, or why it did not run. Returns whether it exited 0. */
bool host_run(const char *const *arguments, const char **output);
/* Connects to a Unix stream socket, and hangs up. */
int host_knock(const char *path);
/* The running kernel's value of an option such as "BPF_LSM": "" if unset, NULL if unknown. */
const char *host_kernel_option(const char *option);
/* Is this option built in, or its module loaded or installed? The module may be NULL. */
enum presence host_kernel_has(const char *option, const char *module);

struct kernel_feature {
	const char *option, *module;
};
/* kernel.c. One result for a list that ends with a NULL option. */
void check_features(
    enum weight weight, const char *check, const char *use, const struct kernel_feature *features);

void check_kernel(void);
void check_runtime(const struct patient *patient);   /* runtime.c */
void check_sandboxes(const struct patient *patient); /* sandbox.c */
void check_switch(const struct patient *patient);    /* switch.c */
void check_files(const struct patient *patient);     /* folders.c */
void check_uids(const struct patient *patient);      /* uids.c */
void check_service(struct patient *patient);         /* service.c */

#endif
