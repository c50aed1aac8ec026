/* Reads the policy, or the bundle, that a command line names. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/bundle/bundle.h"
#include "conf/bundle/tarball.h"
#include "conf/novactl/files.h"
#include "conf/novactl/policy.h"
#include "conf/policy/read.h"
#include "conf/runtime/evaluate.h"
#include "conf/yaml/arena.h"
#include "privsep/file.h"
#include "privsep/slice.h"

struct loader {
	struct arena arena;
	struct policy_file *files;
	size_t count;
	struct report report;
};

static int
read_file(void *context, const char *path, struct buffer *contents)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return -errno;
	const int error = file_read(fd, POLICY_FILE_MAX, contents);

	close(fd);
	return error;
}

static void
add_file(struct loader *loader, const char *path)
{
	const bool piped = strcmp(path, "-") == 0;
	const struct place place = { .file = piped ? "stdin" : path };
	struct buffer contents = { 0 };
	const int error = piped ? file_read(STDIN_FILENO, POLICY_FILE_MAX, &contents)
	                        : read_file(NULL, path, &contents);

	if (error == -EFBIG) {
		report_error(&loader->report, place,
		    "larger than %zu MiB; split it into several files", POLICY_FILE_MAX >> 20);
	} else if (error != 0) {
		report_error(&loader->report, place, "cannot read it: %s", strerror(-error));
	} else {
		const struct policy_file file = { arena_text(&loader->arena, slice_of(place.file)),
			{ arena_text(&loader->arena, buffer_slice(&contents)),
			    buffer_length(&contents) } };

		ARENA_APPEND(&loader->arena, loader->files, loader->count, file);
	}
	buffer_free(&contents);
}

static void
add_folder(struct loader *loader, const char *folder)
{
	const struct place place = { .file = folder };
	const char **paths = NULL;
	const int count = files_list_yaml(&loader->arena, folder, &paths);

	if (count < 0)
		report_error(&loader->report, place, "cannot list it: %s", strerror(-count));
	else if (count == 0)
		report_warning(&loader->report, place, "no file in it is named *.yaml or *.yml");
	else if (count > POLICY_FILES_MAX)
		report_error(&loader->report, place, "more than %d files", POLICY_FILES_MAX);
	for (int i = 0; i < count && count <= POLICY_FILES_MAX; i++)
		add_file(loader, paths[i]);
}

static const struct policy_file *
find_bundle(const struct loader *loader)
{
	for (size_t i = 0; i < loader->count; i++) {
		if (tarball_is_likely(loader->files[i].text))
			return &loader->files[i];
	}
	return NULL;
}

static int
read_bundle(struct loader *loader, const struct policy_file *file, struct policy **policy,
    char trust_domain[HOST_SIZE])
{
	const struct place place = { .file = file->path };
	struct bundle bundle;

	if (trust_domain == NULL || loader->count > 1) {
		report_error(&loader->report, place, "this is a bundle, and %s",
		    trust_domain == NULL ? "the policy's own files are needed"
		                         : "cannot be read together with other files");
		return -EINVAL;
	}
	if (bundle_read(file->text, &(struct bundle_demand){ 0 }, &bundle) != BUNDLE_GOOD) {
		report_error(&loader->report, place, "%s", bundle.why);
		return -EINVAL;
	}
	report_warning(&loader->report, place,
	    "who signed this bundle is not checked here; see novactl policy verify");
	memcpy(trust_domain, bundle.trust_domain, HOST_SIZE);
	*policy = bundle.policy;
	return 0;
}

int
policy_load_paths(char *const *paths, size_t count, struct policy **policy)
{
	char unused[HOST_SIZE];

	return policy_load_for_domain(paths, count, policy, unused);
}

int
policy_load_for_domain(
    char *const *paths, size_t count, struct policy **policy, char trust_domain[HOST_SIZE])
{
	struct loader loader = { 0 };
	int error = -EINVAL;

	*policy = NULL;
	for (size_t i = 0; i < count; i++) {
		if (files_is_folder(paths[i]))
			add_folder(&loader, paths[i]);
		else
			add_file(&loader, paths[i]);
	}
	const struct policy_source source = { .files = loader.files,
		.count = loader.count,
		.read_file = read_file,
		.context = NULL,
		.review = runtime_review };
	const struct policy_file *bundle = find_bundle(&loader);

	if (loader.report.errors == 0 && bundle != NULL)
		error = read_bundle(&loader, bundle, policy, trust_domain);
	else if (loader.report.errors == 0)
		error = policy_read(&source, policy, &loader.report);
	if (error == 0)
		runtime_review(*policy, &loader.report);
	if (error == 0 && loader.report.errors > 0) {
		report_sort(&loader.report);
		policy_free(*policy);
		*policy = NULL;
		error = -EINVAL;
	}
	file_write(STDERR_FILENO, buffer_slice(&loader.report.lines));
	report_free(&loader.report);
	arena_free(&loader.arena);
	return error;
}
