#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "privsep/bpf/hooks_plan.h"
#include "regress/unit/unit.h"

static const char *const folders[] = { "usr", "usr/bin", "proc", "open" };
static const char *const links[][2] = {
	{ "bin", "usr/bin" },
	{ "usr/bin/sh", "dash" },
	{ "usr/bin/awk", "/bin/../bin/./mawk" },
	{ "top", "/" },
	{ "out", "../../../etc" },
	{ "loop", "loop" },
	{ "proc/self", "12" },
	{ "proc/mounts", "self/mounts" },
	{ "open/link", "/usr" },
};

static const struct {
	const char *path, *resolved; /* NULL if it leads nowhere */
	bool firm;
} cases[] = {
	{ "/", "/", true },
	{ "/usr/bin/dash", "/usr/bin/dash", true },
	{ "/bin/sh", "/usr/bin/dash", true },
	{ "/bin/awk", "/usr/bin/mawk", true },
	{ "/bin/not/there", "/usr/bin/not/there", true },
	{ "/top", "/", true },
	{ "/out/passwd", "/etc/passwd", true },
	{ "/proc/mounts", "/proc/self/mounts", true },
	{ "/open/link/bin/sh", "/usr/bin/dash", false },
	{ "/loop", NULL, false },
};

static char folder[] = "/tmp/nova-unit-XXXXXX";
static int root;

static void
make_root(void)
{
	ck_assert_ptr_nonnull(mkdtemp(folder));
	root = open(folder, O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < COUNT(folders); i++)
		ck_assert_int_eq(mkdirat(root, folders[i], 0755), 0);
	ck_assert_int_eq(fchmodat(root, "open", 0777, 0), 0);
	for (size_t i = 0; i < COUNT(links); i++)
		ck_assert_int_eq(symlinkat(links[i][1], root, links[i][0]), 0);
}

static int
remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static void
remove_root(void)
{
	close(root);
	ck_assert_int_eq(nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
}

START_TEST(links_are_followed_within_the_root)
{
	char resolved[PATH_MAX];

	ck_assert_int_eq(hooks_path_resolve(root, cases[_i].path, true, resolved), cases[_i].firm);
	ck_assert_int_eq(
	    hooks_path_resolve(root, cases[_i].path, false, resolved), cases[_i].resolved != NULL);
	if (cases[_i].resolved != NULL)
		ck_assert_str_eq(resolved, cases[_i].resolved);
}
END_TEST

START_TEST(a_path_that_outgrows_the_kernels_limit_leads_nowhere)
{
	char path[PATH_MAX] = "/bin", resolved[PATH_MAX];
	const size_t longest = PATH_MAX - 1 - strlen("/usr");

	for (size_t i = strlen(path); i < longest; i++)
		path[i] = i % 100 == 4 ? '/' : 'n';
	ck_assert(hooks_path_resolve(root, path, false, resolved));
	ck_assert_uint_eq(strlen(resolved), PATH_MAX - 1);
	path[longest] = 'n';
	ck_assert(!hooks_path_resolve(root, path, false, resolved));
}
END_TEST

/* The kernel would follow it. A pod could make root do so for each value, at every change. */
START_TEST(a_maze_leads_nowhere)
{
	char target[PATH_MAX] = "", resolved[PATH_MAX];

	for (size_t at = 0; at < 500 * strlen("usr/../"); at += strlen("usr/../"))
		memcpy(target + at, "usr/../", sizeof("usr/../"));
	ck_assert_int_eq(symlinkat(target, root, "maze"), 0);
	ck_assert(!hooks_path_resolve(root, "/maze/maze/usr", false, resolved));
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_unchecked_fixture(tests, make_root, remove_root);
	tcase_add_loop_test(tests, links_are_followed_within_the_root, 0, COUNT(cases));
	tcase_add_test(tests, a_path_that_outgrows_the_kernels_limit_leads_nowhere);
	tcase_add_test(tests, a_maze_leads_nowhere);
}
