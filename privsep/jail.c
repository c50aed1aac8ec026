#include <errno.h>
#include <grp.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "privsep/jail.h"
#include "privsep/log.h"

static void
require(bool done, const char *layer)
{
	if (!done)
		log_fatal("cannot enter the jail: %s: %s", layer, strerror(errno));
}

void
jail_drop_root(uid_t uid, int root_fd)
{
	errno = EINVAL;
	require(uid != 0, "uid");
	if (root_fd >= 0)
		require(fchdir(root_fd) == 0 && chroot(".") == 0 && close(root_fd) == 0, "chroot");
	require(chdir("/") == 0, "chdir");
	/* Under an ordinary user's "novad -n" there is no root to give up. */
	if (getuid() != uid || geteuid() != uid) {
		for (cap_value_t value = 0; value < cap_max_bits(); value++)
			require(cap_drop_bound(value) == 0, "capabilities");
		require(setgroups(0, NULL) == 0 && setresgid(uid, uid, uid) == 0, "gid");
		require(setresuid(uid, uid, uid) == 0, "uid");
	}
	jail_drop_capabilities();
	require(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }) == 0, "rlimit");
}

void
jail_drop_capabilities(void)
{
	const struct rlimit none = { 0, 0 };
	cap_t empty = cap_init();

	require(empty != NULL && cap_set_proc(empty) == 0, "capabilities");
	cap_free(empty);
	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no_new_privs");
	require(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0, "dumpable");
	require(setrlimit(RLIMIT_CORE, &none) == 0, "rlimit");
}

/* A ruleset that handles every right this kernel knows, and grants only those given. */
static void
lock_landlock(bool uses_tcp, int folder, uint64_t rights)
{
	/* By ABI version. Debian 12's headers stop at 2, hence the bare masks. */
	static const uint64_t file_rights[] = { 0, 0x1fff, 0x3fff, 0x7fff, 0x7fff, 0xffff };
	const int64_t abi =
	    syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	require(abi >= 1, "Landlock");
	const uint64_t handled[] = {
		file_rights[abi < 5 ? abi : 5],
		abi >= 4 && !uses_tcp ? 0x3 : 0, /* TCP bind and connect */
		abi >= 6 ? 0x3 : 0,              /* abstract sockets and signals */
	};
	const int ruleset = (int)syscall(SYS_landlock_create_ruleset, handled, sizeof(handled), 0);
	const struct landlock_path_beneath_attr rule = { rights & handled[0], folder };
	require(ruleset >= 0, "Landlock");
	require(folder < 0 ||
	        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0,
	    "Landlock");
	require(syscall(SYS_landlock_restrict_self, ruleset, 0) == 0, "Landlock");
	close(ruleset);
}

void
jail_lock(const struct jail_profile *profile)
{
	jail_lock_beneath(profile, -1, 0);
}

void
jail_lock_beneath(const struct jail_profile *profile, int folder, uint64_t rights)
{
	lock_landlock(profile->uses_tcp, folder, rights);
	jail_lock_calls(profile);
}
