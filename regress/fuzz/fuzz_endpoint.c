/* Declared endpoints: the same bytes as a file, and as the stream's message. */
#include "conf/endpoint/read.h"
#include "proxy/engine/pods/stream_spec.h"
#include "regress/fuzz/fuzz.h"

static void
check_cgroup(const char *given)
{
	char path[SPEC_CGROUP_SIZE], again[SPEC_CGROUP_SIZE];

	if (spec_resolve_cgroup(given, path) != NULL)
		return;
	REQUIRE(path[0] == '/' && path[1] != '\0' && strstr(path, "/../") == NULL);
	REQUIRE(spec_resolve_cgroup(path, again) == NULL && strcmp(path, again) == 0);
}

/* What either reader accepts must reach the engine, and its path must stay in the folder. */
static void
check_spec(const struct endpoint_spec *spec)
{
	struct endpoint_spec copy;
	struct message message;
	char path[SOCKET_PATH_SIZE], again[SOCKET_PATH_SIZE];

	message_start(&message, 1);
	spec_put(&message, spec);
	REQUIRE(message_finish(&message) == 0 && message_open(&message) == 0);
	REQUIRE(spec_get(&message, &copy) == 0 && message_end(&message) == 0);
	REQUIRE(copy.port_count == spec->port_count && strcmp(copy.path, spec->path) == 0);
	REQUIRE(strcmp(copy.cgroup, spec->cgroup) == 0);
	message_free(&message);
	check_cgroup(spec->cgroup);
	if (spec_resolve_path("/vms", spec->path, path) != NULL)
		return;
	REQUIRE(strncmp(path, "/vms/", 5) == 0 && strstr(path, "/../") == NULL);
	REQUIRE(spec_resolve_path("/vms", path, again) == NULL && strcmp(path, again) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	Endpoint *endpoint = endpoint__unpack(NULL, size, data);
	struct endpoint_spec spec;
	struct spec_file file = { 0 };
	struct report report = { 0 };

	if (endpoint != NULL && stream_spec_read(endpoint, &spec) == NULL)
		check_spec(&spec);
	endpoint__free_unpacked(endpoint, NULL);

	const int error =
	    spec_file_read(&file, "f", (struct slice){ (const char *)data, size }, &report);
	REQUIRE((error != 0) == (report.errors > 0));
	for (size_t i = 0; error == 0 && i < file.count; i++) {
		check_spec(&file.entries[i]->spec);
		REQUIRE(spec_place(file.entries[i], SPEC_PORTS, 1).line > 0);
	}
	report_free(&report);
	spec_file_free(&file);
	return 0;
}
