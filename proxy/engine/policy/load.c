#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/policy/read.h"
#include "conf/runtime/evaluate.h"
#include "conf/sign/sign.h"
#include "privsep/file.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director_policy.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/policy/load.h"
#include "proxy/engine/policy/profiles.h"
#include "proxy/engine/policy/push.h"
#include "proxy/reader/settings.h"

#define BESIDE_FILE_MAX ((size_t)16 << 20)
#define ROOTS_FILE_MAX ((size_t)16 << 20)
#define RESOLVERS_FILE_MAX ((size_t)64 << 10)
#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"

/* A path as its components, with "." and ".." worked out. */
struct path {
	char text[PATH_MAX];
	const char *names[PATH_MAX / 2 + 1];
	size_t count;
};

struct loader {
	const char *policy;
	bool is_folder;
	struct policy_file files[POLICY_FILES_MAX]; /* it owns the paths */
	size_t count;
	struct buffer texts; /* of all the files, in order */
	struct report *report;
};

static void
split_path(const char *text, struct path *path)
{
	char *rest = path->text;

	snprintf(path->text, sizeof(path->text), "%s", text);
	path->count = 0;
	for (const char *name; (name = strsep(&rest, "/")) != NULL;) {
		if (strcmp(name, "..") == 0)
			path->count -= path->count > 0 ? 1 : 0;
		else if (name[0] != '\0' && strcmp(name, ".") != 0)
			path->names[path->count++] = name;
	}
	path->names[path->count] = NULL;
}

/* The names that lead to the file from the anchor or its folder, or NULL if none do. */
static const char *const *
names_beneath(const struct path *file, const char *anchor, bool is_folder)
{
	struct path folder = { 0 };

	split_path(anchor, &folder);
	const size_t depth = folder.count - (is_folder || folder.count == 0 ? 0 : 1);
	if (file->count <= depth || file->count - depth > SLOT_NAMES_MAX)
		return NULL;
	for (size_t i = 0; i < file->count; i++) {
		if (i < depth ? strcmp(file->names[i], folder.names[i]) != 0
		              : strlen(file->names[i]) > NAME_MAX)
			return NULL;
	}
	return file->names + depth;
}

static int
read_beside(void *context, const char *path, struct buffer *contents)
{
	const struct loader *loader = context;
	struct path file = { 0 };

	split_path(path, &file);
	const char *const *names = names_beneath(&file, loader->policy, loader->is_folder);
	if (names != NULL)
		return child_read(SLOT_BESIDE_POLICY, names, BESIDE_FILE_MAX, contents);
	names = names_beneath(&file, settings_path(), false);
	if (names != NULL)
		return child_read(SLOT_BESIDE_CONFIG, names, BESIDE_FILE_MAX, contents);
	return -EXDEV;
}

static int
add_file(void *context, const char *name)
{
	struct loader *loader = context;
	const size_t size = strlen(loader->policy) + strlen(name) + 2;

	if (loader->count == POLICY_FILES_MAX) {
		report_error(loader->report, (struct place){ loader->policy, 0, 0 },
		    "more than %d policy files; merge some", POLICY_FILES_MAX);
		return -E2BIG;
	}
	char *path = engine_allocate(size);
	snprintf(path, size, "%s%s%s", loader->policy, name[0] != '\0' ? "/" : "", name);
	loader->files[loader->count++].path = path;
	return 0;
}

/* readdir(3) would need fstat and more of the jail. */
int
load_list_folder(int fd, int (*add)(void *context, const char *name), void *context)
{
	_Alignas(struct dirent64) char bytes[8192];
	ssize_t length;

	while ((length = getdents64(fd, bytes, sizeof(bytes))) > 0) {
		for (ssize_t offset = 0; offset < length;) {
			const struct dirent64 *entry = (void *)(bytes + offset);

			if (policy_file_wanted(entry->d_name) && add(context, entry->d_name) != 0)
				return -E2BIG;
			offset += entry->d_reclen;
		}
	}
	return length < 0 ? -errno : 0;
}

static int
compare_files(const void *one, const void *other)
{
	return strcmp(
	    ((const struct policy_file *)one)->path, ((const struct policy_file *)other)->path);
}

/* Reads every file that was listed, or for a policy of one file, the descriptor. */
static int
read_files(struct loader *loader, int fd)
{
	int result = 0;

	qsort(loader->files, loader->count, sizeof(*loader->files), compare_files);
	for (struct policy_file *file = loader->files; file < loader->files + loader->count;
	     file++) {
		const char *const names[] = { strrchr(file->path, '/') + 1, NULL };
		const size_t before = buffer_length(&loader->texts);
		const int error = loader->is_folder
		    ? child_read(SLOT_BESIDE_POLICY, names, POLICY_FILE_MAX, &loader->texts)
		    : file_read(fd, POLICY_FILE_MAX, &loader->texts);

		if (error != 0)
			result =
			    settings_unreadable(loader->report, file->path, "the policy", error);
		file->text.length = buffer_length(&loader->texts) - before;
	}
	const char *text = buffer_slice(&loader->texts).data;
	for (size_t i = 0; i < loader->count; text += loader->files[i++].text.length)
		loader->files[i].text.data = text;
	return result;
}

/* The default policy need not exist. One that was in force must not be lost by accident. */
static bool
may_lack_policy(const struct config *config)
{
	return !config->policy_given &&
	    (engine.ruleset == NULL || policy_workload(engine.ruleset->policy, 0) == NULL);
}

static int
load_policy(struct ruleset *ruleset, struct report *report)
{
	struct loader *loader = engine_allocate(sizeof(*loader));
	int fd;

	loader->policy = ruleset->config.policy;
	loader->report = report;
	int error = child_open(SLOT_POLICY, NULL, &fd);
	if (error == 0) {
		error = load_list_folder(fd, add_file, loader);
		loader->is_folder = error != -ENOTDIR;
		if (!loader->is_folder)
			error = add_file(loader, "");
		if (error == 0)
			error = read_files(loader, fd);
		close(fd);
	} else if (error == -ENOENT && may_lack_policy(&ruleset->config)) {
		report_warning(report, (struct place){ loader->policy, 0, 0 },
		    "there is no such file, so no workload can run; write it, then reload");
		error = 0;
	}
	if (error == 0) {
		const struct policy_source source = { .files = loader->files,
			.count = loader->count,
			.read_file = read_beside,
			.context = loader,
			.review = runtime_review };

		error = policy_read(&source, &ruleset->policy, report);
	}
	if (error != 0 && report->errors == 0)
		settings_unreadable(report, loader->policy, "the policy", error);
	for (size_t i = 0; i < loader->count; i++)
		free((void *)loader->files[i].path);
	buffer_free(&loader->texts);
	free(loader);
	return error;
}

static int
load_roots(struct ruleset *ruleset, struct report *report)
{
	const char *path = ruleset->config.upstream_ca;
	const struct place place = { path, 0, 0 };
	const struct slice mark = SLICE("CERTIFICATE-----");
	const int error =
	    child_read(SLOT_UPSTREAM_CA, NULL, ROOTS_FILE_MAX, &ruleset->upstream_file);
	const struct slice roots = buffer_slice(&ruleset->upstream_file);

	ruleset->upstream_roots = roots;
	if (error != 0 && (error != -ENOENT || strcmp(path, SYSTEM_ROOTS) != 0))
		return settings_unreadable(report, path, "upstream_ca", error);
	if (memmem(roots.data, roots.length, mark.data, mark.length) == NULL)
		report_warning(report, place,
		    "no PEM certificate here, so TLS to hosts outside will fail; "
		    "install ca-certificates, or set upstream_ca");
	return 0;
}

int
load_beside_config(const char *path, size_t limit, struct buffer *contents)
{
	struct path file = { 0 };

	split_path(path, &file);
	const char *const *names = names_beneath(&file, settings_path(), false);
	const int error =
	    names != NULL ? child_read(SLOT_BESIDE_CONFIG, names, limit, contents) : -EXDEV;

	return error == -EMEDIUMTYPE ? -EXDEV : error;
}

static int
load_server_roots(const char *path, const char *what, struct buffer *file, struct report *report)
{
	const struct slice mark = SLICE("CERTIFICATE-----");

	if (path == NULL || path[0] == '\0')
		return 0;
	const int error = load_beside_config(path, ROOTS_FILE_MAX, file);
	const struct slice roots = buffer_slice(file);

	if (error != 0 && error != -EXDEV)
		return settings_unreadable(report, path, what, error);
	if (error == 0 && memmem(roots.data, roots.length, mark.data, mark.length) != NULL)
		return 0;
	report_error(report, (struct place){ path, 0, 0 },
	    "%s must be certificates in PEM, in a .crt or .pem file beneath the config's "
	    "folder and outside secrets_dir",
	    what);
	return -EINVAL;
}

static int
load_vault_roots(struct ruleset *ruleset, struct report *report)
{
	const int error =
	    load_server_roots(ruleset->config.vault.ca, "Vault's ca", &ruleset->vault_file, report);

	ruleset->vault_roots = buffer_slice(&ruleset->vault_file);
	return error;
}

/* Adds the file's keys to the list, and to the text that stands for it. */
static int
load_bundle_keys(
    const char *path, struct sign_keys *keys, struct buffer *pem, struct report *report)
{
	struct buffer file = { 0 };
	const int error = load_beside_config(path, SIGN_KEY_FILE_MAX, &file);
	const size_t known = keys->count;
	const char *fault = error == 0
	    ? sign_read_public(buffer_slice(&file), keys)
	    : "a bundle's key must be in a .pub or .pem file beneath the config's folder and "
	      "outside secrets_dir";

	buffer_free(&file);
	if (error != 0 && error != -EXDEV)
		return settings_unreadable(report, path, "a bundle's key", error);
	if (fault != NULL) {
		report_error(report, (struct place){ path, 0, 0 }, "%s", fault);
		return -EINVAL;
	}
	for (size_t i = known; i < keys->count; i++)
		engine_require(sign_write_public(&keys->items[i], pem));
	return 0;
}

static int
load_bundle(struct ruleset *ruleset, struct report *report)
{
	const struct config_bundle *config = &ruleset->config.bundle;
	struct sign_keys keys = { 0 };
	int error = config->source == SOURCE_DIRECTOR
	    ? director_policy_load(ruleset, report)
	    : load_server_roots(config->ca, "the bundle's ca", &ruleset->bundle.roots, report);

	for (size_t i = 0; i < COUNT(config->keys) && config->keys[i] != NULL; i++) {
		if (load_bundle_keys(config->keys[i], &keys, &ruleset->bundle.keys, report) != 0)
			error = -EINVAL;
	}
	sign_keys_free(&keys);
	return error != 0 ? error : bundles_load(ruleset, report);
}

int
load_ruleset(const struct config *running, struct ruleset **ruleset, struct report *report)
{
	struct ruleset *next = engine_allocate(sizeof(*next));
	struct buffer text = { 0 };
	int error = settings_read(
	    running != NULL ? SLOT_CONFIG : SLOT_FIRST_CONFIG, &text, &next->config, report);

	buffer_free(&text);
	if (error == 0 && running != NULL)
		error = config_keep_fixed(&next->config, running, report);
	if (error == 0) {
		/* Like the C library, do without a resolv.conf that cannot be read. */
		child_read(SLOT_RESOLV_CONF, NULL, RESOLVERS_FILE_MAX, &text);
		config_read_resolvers(&next->config, buffer_slice(&text));
		buffer_free(&text);
		error = next->config.bundle.source == SOURCE_POLICY ? load_policy(next, report)
		                                                    : load_bundle(next, report);
		if (load_roots(next, report) != 0 || load_vault_roots(next, report) != 0)
			error = -EINVAL;
		if (profiles_load(next, report) != 0)
			error = -EINVAL;
		/* The first load comes before there is a keeper to ask. */
		if (engine.ruleset != NULL && push_check(&next->config, report) != 0)
			error = -EINVAL;
	}
	child_close_opener();
	if (error != 0)
		ruleset_free(next);
	*ruleset = error == 0 ? next : NULL;
	return error;
}

int
load_upgraded(struct ruleset **ruleset, struct report *report)
{
	struct config first = { 0 };
	struct buffer text = { 0 };
	int error = settings_read(SLOT_FIRST_CONFIG, &text, &first, report);

	*ruleset = NULL;
	if (error == 0)
		error = load_ruleset(&first, ruleset, report);
	buffer_free(&text);
	config_free(&first);
	return error;
}
