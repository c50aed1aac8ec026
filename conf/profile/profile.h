/*
 * Syscall profiles, as nova-profile(5) describes them: reading, writing, approval, and what one
 * means for a pod. Nothing here does I/O.
 *
 * Order has no meaning. A deny rule beats an allow rule, which beats a notify rule.
 */
#ifndef CONF_PROFILE_PROFILE_H
#define CONF_PROFILE_PROFILE_H

#include "conf/sign/sign.h"
#include "conf/yaml/tree.h"
#include "privsep/syscalls.h"

#define PROFILE_VERSION 1
#define PROFILE_FILE_MAX ((size_t)4 << 20)
#define PROFILE_RULES_MAX (SYSCALL_RULES_MAX - SYSCALL_TABLE_MAX - 2) /* of all the lists */
#define PROFILE_FILTER_MAX 3700 /* instructions; the rest of the kernel's 4,096 are the shim's */
#define PROFILE_FULL "more than %d rules, or %d instructions of the filter, which are the limits"
#define PROFILE_PROGRAMS_MAX 4096
#define PROFILE_SIGNATURES_MAX 16
#define PROFILE_IMAGE_SIZE 136
#define PROFILE_HOST "host"     /* the image of a pod that has the host's system folders */
#define PROFILE_FOLDER "folder" /* that of a pod on a root folder, which no profile can name */
#define PROFILE_WHY_SIZE 256

enum profile_list {
	PROFILE_DENY,
	PROFILE_ALLOW,
	PROFILE_NOTIFY,
	PROFILE_RESERVED, /* in the notify tier, but refused until a later revision has a rule */
	PROFILE_LISTS,
};

enum profile_role {
	PROFILE_OWNER,
	PROFILE_SECURITY,
	PROFILE_ROLES,
};

struct profile_rules {
	struct syscall_rule *items;
	size_t count;
};

struct profile_program {
	const char *path;
	bool any; /* whatever the file holds */
	uint8_t hash[SYSCALL_HASH_SIZE];
};

/* A zeroed profile is empty, and denies all. Its arena holds all that it points to. */
struct profile {
	struct arena arena;
	char workload[NAME_SIZE], tenant[TENANT_SIZE], image[PROFILE_IMAGE_SIZE];
	struct profile_rules lists[PROFILE_LISTS];
	uint32_t error; /* for a call that no rule matches; 0 stands for EPERM */
	struct profile_program *programs;
	struct syscall_path *paths;
	size_t program_count, path_count;
	uint32_t limited;  /* the rights that are confined to the paths */
	uint32_t revision; /* of the last approval, or 0 */
	const char *signatures[PROFILE_SIGNATURES_MAX];
	size_t signature_count;
};

/* read.c */

/*
 * Fills a zeroed profile, which the caller frees whatever the result. After a failure it still has
 * the workload, tenant and image, where those could be read.
 */
int profile_read(
    struct profile *profile, const char *file, struct slice text, struct report *report);
/* The same, from a document that has been parsed. */
int profile_read_node(struct profile *profile, const struct node *root, struct report *report);

/* write.c */

/* Appends it as YAML, in a fixed order. A proposal should first set signature_count to 0. */
void profile_write(const struct profile *profile, struct buffer *text);
/* The "approval" key alone, or nothing for a profile that never had one. */
void profile_write_approval(
    const struct profile *profile, struct buffer *text, const char *newline);
/* As many pointers as the list has rules. */
const struct syscall_rule **profile_sort_by_name(
    const struct profile_rules *rules, struct arena *arena);

/* profile.c. What adds returns 1, or 0 if the profile had as much, or a negative errno. */

/* Each gives NULL, or what is wrong with the text. */
const char *profile_set_workload(struct profile *profile, const char *text);
const char *profile_set_tenant(struct profile *profile, const char *text);
const char *profile_set_image(struct profile *profile, const char *text);
/* Gives -E2BIG past a limit, and -EINVAL for a call with no name or a notify rule for exec. */
int profile_add_rule(struct profile *profile, enum profile_list list, struct syscall_rule rule);
/* Adds syscall_core() to the allow tier. */
int profile_add_core(struct profile *profile);
/*
 * These two give -EINVAL for a path that is not absolute, clean and UTF-8. A hash of NULL is any.
 * Nothing is added to a profile whose allow tier has exec, since it checks no program.
 */
int profile_add_program(struct profile *profile, struct slice path, const uint8_t *hash);
/* It leaves "limited" to the caller. Rights that are not limited are never written. */
int profile_add_path(struct profile *profile, struct slice path, uint32_t rights);
/* The same, even beneath a folder that has those rights: the path may be a link. */
int profile_add_exact_path(struct profile *profile, struct slice path, uint32_t rights);
/* What the paths grant there, going by their text. */
uint32_t profile_rights_at(const struct profile *profile, struct slice path);
/* The lists under which one of its paths is written. */
uint32_t profile_listed_rights(const struct profile *profile, const struct syscall_path *path);
/* Of one call; with "bare", only those with no condition. */
size_t profile_count_rules(
    const struct profile *profile, enum profile_list list, int32_t number, bool bare);
bool profile_checks_programs(const struct profile *profile);
const char *profile_right_name(uint32_t right);
const char *profile_role_name(enum profile_role role);
/* For qsort(3). */
int profile_compare_conditions(const void *first, const void *second);
void profile_free(struct profile *profile);

/* decide.c */

struct profile_risk {
	int32_t number;
	const char *what;
};

/* The calls of the risk list that it lets through, or may once a notify rule is added. */
size_t profile_risks(const struct profile *profile, struct profile_risk found[SYSCALL_TABLE_MAX]);
/* The plan lives in the profile's arena: do not give it to syscall_plan_free(). */
void profile_compile(struct profile *profile, struct syscall_plan *plan);
/* The first of that list that matches, or NULL. */
const struct syscall_rule *profile_find_rule(
    const struct profile *profile, enum profile_list list, const struct syscall_call *call);
/*
 * Answers a question of the notify tier: 0 lets it go on, and anything else is the app's errno.
 * On a refusal, "why" gets fixed words for the log, and "file" the file at fault, or NULL.
 */
uint32_t profile_decide(const struct profile *profile, const struct syscall_event *question,
    const char **why, const struct syscall_file **file);

/* approval.c */

/* From the worst to the best. */
enum profile_standing {
	PROFILE_DAMAGED,
	PROFILE_STALE,    /* of another meaning or revision */
	PROFILE_STRANGER, /* of a key that is not among those for its role */
	PROFILE_FORGED,
	PROFILE_PROVEN,
};

/* What a signature says of itself. Only profile_check_signature() proves it. */
struct profile_claim {
	enum profile_role role;
	char key[SIGN_ID_SIZE];
	bool current; /* it is of this meaning and revision */
};

/* Of the meaning alone: not of the order, the layout, the revision or the signatures. */
void profile_digest(const struct profile *profile, char digest[SIGN_DIGEST_SIZE]);
int profile_read_claim(const struct profile *profile, size_t index, struct profile_claim *claim);
enum profile_standing profile_check_signature(const struct profile *profile, size_t index,
    const struct sign_keys *owners, const struct sign_keys *security, struct profile_claim *claim);
/* Signs it at its revision. Drops stale signatures, and that key's earlier one in that role. */
int profile_sign(struct profile *profile, enum profile_role role, const struct sign_key *key);
/* Has an owner approved it, and a security approver if it lifts a risk? If not, says why. */
bool profile_verify(const struct profile *profile, const struct sign_keys *owners,
    const struct sign_keys *security, char why[PROFILE_WHY_SIZE]);

/* revise.c */

/* Does it have a signature that says it is of this role, meaning and revision? */
bool profile_is_claimed(const struct profile *profile, enum profile_role role);
bool profile_is_signed(const struct profile *profile); /* the same, in either role */
/*
 * Readies it for profile_sign(). It keeps its revision and signatures if it is as it was signed, or
 * takes those of the profile that it replaces, which may be empty, if that means the same.
 * Otherwise it gets the revision that is wanted, or for 0 the next. Gives -ERANGE if that would not
 * rise.
 */
int profile_revise(struct profile *profile, const struct profile *replaced, uint32_t wanted);
/* Appends the text that it was read from, with its new approval, or else writes it anew. */
void profile_rewrite(const struct profile *profile, struct slice original, struct buffer *text);

#endif
