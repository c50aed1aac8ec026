#include <errno.h>

#include "conf/endpoint/read.h"
#include "conf/policy/policy.h"
#include "regress/unit/unit.h"

static const struct {
	const char *text, *error;
} faults[] = {
	{ "# nothing", "e.yaml: it holds no endpoint" },
	{ "vsock_cid: 3", "e.yaml:1:1: \"workload_id\" is missing" },
	{ "workload_id: x\nvsock_pth: a", "2:1: unknown key \"vsock_pth\" (did you mean" },
	{ "workload_id: x\nworkloadId: y", "2:1: duplicate key \"workload_id\"" },
	{ "- { workload_id: x, cgroup: /a }\n- { workload_id: y, cgroup: /a }",
	    "2:29: cgroup /a is also on line 1" },
	{ "workload_id: x\ngeneration: -1", "2:13: generation must be a whole number" },
	{ "workload_id: x\ngeneration: 9223372036854775807", "generation must be" },
	{ "workload_id: x\nvsock_cid: 4294967299", "vsock_cid must be a whole number" },
	{ "workload_id: x\nworkload_ip: 10.0.0.1/32", "is not an address" },
	{ "workload_id: x\nstate: running", "2:8: unknown state" },
	{ "workload_id: x\nports: [{ mode: tls }]", "2:9: a port needs \"name\" or \"port\"" },
	{ "workload_id: x\nports: [65536]", "from 1 to 65535" },
	{ "- x", "1:3: an endpoint needs a mapping" },
	{ "- { workload_id: x, vsock_cid: 3 }\n- { workload_id: y, vsock_cid: 3 }",
	    "2:32: vsock_cid 3 is also on line 1" },
	{ "{\"workload_id\": \"x\"}\n\n {\"workload_id\": \"x\"} {\"workload_id\": []}",
	    "3:39: workload_id needs a single value" },
};

/* Each declares the same two pods. */
static const char *const spellings[] = {
	"- workload_id: a\n  generation: 7\n  vsock_cid: 9\n  state: pending\n"
	"  ports: [{ port: 443, mode: tls, protocol: tcp }]\n- workload_id: b\n",
	"\xef\xbb\xbfWorkload_ID: a \r\ngeneration: 7\r\nvsock-cid: 9\r\nstate: PENDING\r\n"
	"ports: { port: 443, mode: TLS, protocol: RAW }\r\n---\r\nworkload_id: b\r\n---\r\n",
	"{\"endpoints\": [{\"workloadId\": \"a\", \"generation\": \"7\", \"vsockCid\": 9, "
	"\"state\": \"PENDING\", \"ports\": [{\"port\": 443, \"mode\": \"TLS\", "
	"\"protocol\": \"RAW\"}]}, {\"workloadId\": \"b\", \"vsockPath\": \"\", \"ports\": null}]}",
	"{\"id\": 1, \"workload_id\": \"a\", \"generation\": 7, \"vsock_cid\": 9, \"held\": true,\n"
	"\t\"ports\": [{\"port\": 443, \"mode\": \"tls\", \"protocol\": \"tcp\"}]}\r\n"
	"{\"workload_id\": \"b\", \"state\": \"PENDING\", \"held\": false, \"reason\": \"\"}\r\n",
};

struct spelling {
	const char *given, *result;
};

static const struct spelling cgroups[] = {
	{ "/a.slice/b.service", "/a.slice/b.service" },
	{ "a.slice//./b.service/", "/a.slice/b.service" },
	{ "0::/a.slice", "/a.slice" },
	{ "/a\\x2db.scope", "/a\\x2db.scope" },
	{ "/", "is the root" },
	{ "0::/.", "is the root" },
	{ "/a/../b", "cannot hold" },
	{ "/a\tb", "printable" },
};

static const struct spelling paths[] = {
	{ "a/v.sock", "/vms/a/v.sock" },
	{ "//vms/./a//v.sock", "/vms/a/v.sock" },
	{ "..v", "/vms/..v" },
	{ "/vms", "is not beneath" },
	{ "/", "is not beneath" },
	{ "/vms2/v.sock", "is not beneath" },
	{ "/vms/a/../v.sock", "cannot hold" },
	{ "a/", "names a folder" },
	{ "a/.", "names a folder" },
	{ "a\nb", "printable" },
	{ "a/v.sock_3128", "calls out to" },
};

START_TEST(a_fault_gets_one_clear_error)
{
	struct spec_file file = { 0 };
	struct report report = { 0 };

	ck_assert_int_eq(
	    spec_file_read(&file, "e.yaml", slice_of(faults[_i].text), &report), -EINVAL);
	ck_assert_int_eq(buffer_append(&report.lines, "", 1), 0);
	const char *lines = buffer_slice(&report.lines).data;
	ck_assert_msg(report.errors == 1 && strstr(lines, faults[_i].error) != NULL, "%s", lines);
	report_free(&report);
	spec_file_free(&file);
}

START_TEST(every_spelling_reads_the_same)
{
	struct spec_file file = { 0 };
	struct report report = { 0 };

	ck_assert_int_eq(spec_file_read(&file, "e.yaml", slice_of(spellings[_i]), &report), 0);
	ck_assert_uint_eq(file.count, 2);
	const struct endpoint_spec *one = &file.entries[0]->spec, *two = &file.entries[1]->spec;
	ck_assert_str_eq(one->workload, "a");
	ck_assert(one->has_generation && one->generation == 7 && one->cid == 9);
	ck_assert(one->state == SPEC_PENDING && one->port_count == 1 && one->ports[0].port == 443);
	ck_assert(one->ports[0].mode == MODE_TLS + 1 && one->ports[0].protocol == PROTOCOL_TCP + 1);
	ck_assert_str_eq(two->workload, "b");
	ck_assert(!two->has_generation && two->state == 0 && two->port_count == 0);
	report_free(&report);
	spec_file_free(&file);
}

static void
check_spelling(const struct spelling *spelling, const char *fault, const char *path)
{
	if (spelling->result[0] == '/')
		ck_assert_msg(fault == NULL && strcmp(path, spelling->result) == 0, "%s", path);
	else
		ck_assert(fault != NULL && strstr(fault, spelling->result) != NULL);
}

START_TEST(a_path_has_one_spelling_beneath_the_folder)
{
	char path[SOCKET_PATH_SIZE];

	check_spelling(&paths[_i], spec_resolve_path("/vms", paths[_i].given, path), path);
}

START_TEST(a_cgroup_has_one_spelling)
{
	char path[SPEC_CGROUP_SIZE];

	check_spelling(&cgroups[_i], spec_resolve_cgroup(cgroups[_i].given, path), path);
}

START_TEST(a_cgroup_is_never_cut_short)
{
	char given[SPEC_CGROUP_SIZE] = "", path[SPEC_CGROUP_SIZE];

	memset(given, 'a', SPEC_CGROUP_SIZE - 2);
	ck_assert_ptr_null(spec_resolve_cgroup(given, path));
	given[SPEC_CGROUP_SIZE - 2] = 'a';
	ck_assert_ptr_nonnull(spec_resolve_cgroup(given, path));
}

START_TEST(a_path_is_never_cut_short)
{
	char given[SOCKET_PATH_SIZE + 1] = "", path[SOCKET_PATH_SIZE];

	memset(given, 'a', SOCKET_NAME_MAX);
	ck_assert_ptr_null(spec_resolve_path("/vms", given, path));
	given[SOCKET_NAME_MAX] = 'a';
	ck_assert_ptr_nonnull(spec_resolve_path("/vms", given, path));
	memset(given, 'a', 250);
	given[200] = '/';
	ck_assert_ptr_null(spec_resolve_path("/vms", given, path));
	given[250] = 'a';
	ck_assert_ptr_nonnull(spec_resolve_path("/vms", given, path));
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_fault_gets_one_clear_error, 0, COUNT(faults));
	tcase_add_loop_test(tests, every_spelling_reads_the_same, 0, COUNT(spellings));
	tcase_add_loop_test(tests, a_path_has_one_spelling_beneath_the_folder, 0, COUNT(paths));
	tcase_add_test(tests, a_path_is_never_cut_short);
	tcase_add_loop_test(tests, a_cgroup_has_one_spelling, 0, COUNT(cgroups));
	tcase_add_test(tests, a_cgroup_is_never_cut_short);
}
