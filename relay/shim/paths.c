/* The plan's paths, as a Landlock ruleset. */
#include <glob.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "privsep/hash.h"
#include "relay/shim/confine.h"

#define TRUNCATE (1U << 14) /* Debian 12's headers stop at ABI 2 */
#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define EXECUTING LANDLOCK_ACCESS_FS_EXECUTE
#define OF_FILES \
	(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | EXECUTING | TRUNCATE)
/* The kernel opens a program's loader as it does the program. These are glibc's and musl's. */
#define LOADERS "/lib*/ld-*.so*"

static const char *const devices[] = { "/dev/null", "/dev/zero", "/dev/full", "/dev/random",
	"/dev/urandom", "/dev/tty", "/dev/pts" };

static int ruleset = -1;
static uint64_t handled;
static struct hash executable, loaders; /* sets of paths */

static uint64_t
access_for(uint32_t rights)
{
	return ((rights & SYSCALL_READ) ? READING : 0) |
	    ((rights & SYSCALL_WRITE) ? handled & ~(READING | EXECUTING) : 0) |
	    ((rights & SYSCALL_EXECUTE) ? EXECUTING : 0);
}

static void
remember(struct hash *set, const char *name)
{
	char path[SYSCALL_PATH_SIZE];

	if (realpath(name, path) != NULL)
		REQUIRE(hash_put(set, path, strlen(path), set) == 0, "limit the app to %s", name);
}

static void
grant(const char *path, uint64_t access)
{
	const int fd = open(path, O_PATH | O_CLOEXEC);
	struct stat status;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP))
		return;
	REQUIRE(fd >= 0 && fstat(fd, &status) == 0, "open the profile's path %s", path);
	const struct landlock_path_beneath_attr rule = {
		S_ISDIR(status.st_mode) ? access : access & OF_FILES & handled, fd
	};
	REQUIRE(rule.allowed_access == 0 ||
	        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0,
	    "limit the app to %s", path);
	/* A rule belongs to an inode, and 9p makes a new one for a file that nobody holds. */
	if (confinement.folder >= 0)
		close(fd);
}

static void
find_loaders(void)
{
	glob_t found = { 0 };

	glob(LOADERS, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		remember(&loaders, found.gl_pathv[i]);
		if (ruleset >= 0)
			grant(found.gl_pathv[i], READING | EXECUTING);
	}
	globfree(&found);
}

static void
create_ruleset(void)
{
	static const uint64_t by_abi[] = { 0, 0x1fff, 0x3fff, 0x7fff };
	const int64_t abi =
	    syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	REQUIRE(abi >= 1, "use Landlock");
	handled = by_abi[abi < 3 ? abi : 3];
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	REQUIRE(ruleset >= 0, "use Landlock");
}

void
paths_prepare(const struct syscall_plan *plan)
{
	if (plan->limited != 0)
		create_ruleset();
	if (plan->limited != 0 || confinement.record >= 0)
		find_loaders();
	if (plan->limited == 0)
		return;
	/* Granted, rather than left unhandled, or no file could move from one folder to another. */
	grant("/", access_for(SYSCALL_RIGHTS & ~plan->limited));
	for (size_t i = 0; i < COUNT(devices); i++)
		grant(devices[i], access_for(SYSCALL_READ | SYSCALL_WRITE));
	for (const struct syscall_path *each = plan->paths; each < plan->paths + plan->path_count;
	     each++) {
		if (each->rights != 0)
			grant(each->path, access_for(each->rights | SYSCALL_READ));
		if (each->rights & SYSCALL_EXECUTE)
			remember(&executable, each->path);
	}
}

int
paths_enter(void)
{
	return ruleset < 0 ? 0 : (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}

bool
paths_is_loader(const char *path)
{
	return hash_get(&loaders, path, strlen(path)) != NULL;
}

bool
paths_allow_exec(const char *path)
{
	if (!(confinement.plan.limited & SYSCALL_EXECUTE) || paths_is_loader(path))
		return true;
	for (size_t length = strlen(path); length > 0; length--) {
		if ((length == 1 || path[length] == '/' || path[length] == '\0') &&
		    hash_get(&executable, path, length) != NULL)
			return true;
	}
	return false;
}
