#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/directives.h"
#include "proxy/engine/pods/confine.h"
#include "proxy/engine/policy/load.h"
#include "proxy/engine/policy/profiles.h"
#include "proxy/reader/settings.h"

#define COPY(to, from) snprintf(to, sizeof(to), "%s", from)

struct survey {
	const char *folder;
	struct sign_keys owners, security;
	struct arena arena;
	const char **names;
	size_t name_count, bytes;
	struct catalog catalog;
	struct report *report;
};

static int
read_keys(char *const *paths, struct sign_keys *keys, struct report *report)
{
	int result = 0;

	for (; *paths != NULL; paths++) {
		struct buffer text = { 0 };
		const int error = load_beside_config(*paths, SIGN_KEY_FILE_MAX, &text);
		const char *fault = error == 0 ? sign_read_public(buffer_slice(&text), keys) : NULL;

		if (error == -EXDEV)
			fault = "a key for profiles must be in a .pem or .pub file beneath the "
			        "config's folder, and outside secrets_dir";
		if (fault != NULL)
			report_error(report, (struct place){ *paths, 0, 0 }, "%s", fault);
		else if (error != 0)
			settings_unreadable(report, *paths, "a key for profiles", error);
		if (error != 0 || fault != NULL)
			result = -EINVAL;
		buffer_free(&text);
	}
	return result;
}

static int
add_name(void *context, const char *name)
{
	struct survey *survey = context;

	if (survey->name_count == CATALOG_FILES_MAX) {
		report_error(survey->report, (struct place){ survey->folder, 0, 0 },
		    "more than %d profiles; remove those of old images", CATALOG_FILES_MAX);
		return -E2BIG;
	}
	ARENA_APPEND(&survey->arena, survey->names, survey->name_count,
	    arena_text(&survey->arena, slice_of(name)));
	return 0;
}

static int
compare_names(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static int
list_names(struct survey *survey)
{
	int fd;
	int error = child_open(SLOT_PROFILES, NULL, &fd);

	if (error == 0) {
		error = load_list_folder(fd, add_name, survey);
		close(fd);
	}
	if (error != 0 && error != -E2BIG)
		settings_unreadable(
		    survey->report, survey->folder, "the folder of profiles", error);
	if (survey->name_count > 0)
		qsort(survey->names, survey->name_count, sizeof(*survey->names), compare_names);
	return error;
}

/* For a file that is no longer YAML, so that its workload is not left to the baseline. */
static void
guess_workload(struct slice text, char workload[NAME_SIZE])
{
	const struct slice key = SLICE("\nworkload:");
	const char *found = memmem(text.data, text.length, key.data, key.length);
	size_t length = 0;

	if (found == NULL)
		return;
	text = slice_after(text, (size_t)(found - text.data) + key.length);
	while (text.length > 0 && strchr(" \t\"'", text.data[0]) != NULL)
		text = slice_after(text, 1);
	while (length < text.length && length < NAME_SIZE - 1 && text.data[length] != '\0' &&
	    strchr(WORD_LOWER WORD_DIGITS "-", text.data[length]) != NULL)
		length++;
	snprintf(workload, NAME_SIZE, "%.*s", (int)length, text.data);
}

/* Fills in all but the file's name. */
static void
examine(struct survey *survey, const char *path, struct slice text, struct catalog_entry *entry)
{
	struct profile profile = { 0 };
	struct report faults = { 0 };
	char why[PROFILE_WHY_SIZE];

	if (profile_read(&profile, path, text, &faults) != 0) {
		const struct slice lines = buffer_slice(&faults.lines);
		const char *end = memchr(lines.data, '\n', lines.length);

		entry->damaged = true;
		if (end != NULL)
			snprintf(entry->fault, sizeof(entry->fault), "%.*s",
			    (int)(end - lines.data), lines.data);
		else
			snprintf(entry->fault, sizeof(entry->fault), "%s: it is not valid", path);
	} else if (!profile_verify(&profile, &survey->owners, &survey->security, why)) {
		snprintf(entry->fault, sizeof(entry->fault), "%s: %s", path, why);
		entry->damaged = profile.signature_count > 0 && !profile_is_signed(&profile);
	} else if (survey->bytes + text.length > CATALOG_BYTES_MAX) {
		snprintf(entry->fault, sizeof(entry->fault),
		    "%s: the profiles are over %zu MiB together", path, CATALOG_BYTES_MAX >> 20);
	} else {
		survey->bytes += text.length;
		entry->text = (struct slice){ arena_text(&survey->arena, text), text.length };
		entry->revision = profile.revision;
		profile_digest(&profile, entry->digest);
	}
	COPY(entry->tenant, profile.tenant);
	COPY(entry->workload, profile.workload);
	COPY(entry->image, profile.image);
	if (entry->workload[0] == '\0')
		guess_workload(text, entry->workload);
	report_free(&faults);
	profile_free(&profile);
}

static void
add_entry(struct survey *survey, const struct catalog_entry *entry)
{
	ARENA_APPEND(&survey->arena, survey->catalog.entries, survey->catalog.count, *entry);
}

static void
add_file(struct survey *survey, const char *name)
{
	struct catalog_entry entry = { 0 };
	struct buffer path = { 0 }, text = { 0 };
	const int error =
	    child_read(SLOT_PROFILES, (const char *const[]){ name, NULL }, PROFILE_FILE_MAX, &text);

	COPY(entry.file, name);
	entry.damaged = error != 0;
	engine_require(buffer_printf(&path, "%s/%s", survey->folder, name));
	if (error == 0)
		examine(survey, buffer_slice(&path).data, buffer_slice(&text), &entry);
	else
		snprintf(entry.fault, sizeof(entry.fault), "%s: cannot read it: %s",
		    buffer_slice(&path).data,
		    error == -EXDEV ? "it leads out of its folder" : strerror(-error));
	if (entry.fault[0] != '\0')
		report_warning(
		    survey->report, (struct place){ 0 }, "a profile is refused: %s", entry.fault);
	add_entry(survey, &entry);
	buffer_free(&text);
	buffer_free(&path);
}

/* An old approval stays good, so putting its file back must not undo a newer one. */
static void
keep_if_newer(struct survey *survey, const struct catalog_entry *before)
{
	const struct catalog_key key = { before->tenant, before->workload, before->image };
	const struct catalog_entry *in_force, *next;
	struct catalog_entry kept = { 0 };
	struct buffer why = { 0 };

	catalog_choose(confine_catalog(), key, &in_force, &why);
	if (in_force == before && catalog_choose(&survey->catalog, key, &next, &why) == 0 &&
	    next->revision < before->revision) {
		COPY(kept.file, before->file);
		examine(survey, before->file, before->text, &kept);
		if (kept.fault[0] == '\0') {
			report_warning(survey->report, (struct place){ 0 },
			    "the profile %s is revision %u, so revision %u stays in force; to go "
			    "back, approve the old rules as a new revision",
			    next->file, next->revision, before->revision);
			add_entry(survey, &kept);
		}
	}
	buffer_free(&why);
}

static void
write_catalog(const struct catalog *catalog, struct ruleset *ruleset)
{
	struct message message;

	message_start(&message, PEER_CATALOG);
	for (size_t i = 0; i < catalog->count; i++)
		catalog_put(&message, &catalog->entries[i]);
	engine_require(message_finish(&message));
	engine_require(buffer_append_slice(&ruleset->profiles_file, buffer_slice(&message.bytes)));
	ruleset->profiles = buffer_slice(&ruleset->profiles_file);
	message_free(&message);
}

/* The monitor's bounds have the folder of the first config, even if that had no "profiles". */
static void
keep_folder(struct config_profiles *profiles, struct report *report)
{
	struct config first = { 0 };
	struct buffer text = { 0 };
	struct report repeated = { 0 };

	if (settings_read(SLOT_FIRST_CONFIG, &text, &first, &repeated) == 0 &&
	    strcmp(first.profiles.dir, profiles->dir) != 0) {
		report_warning(report, (struct place){ 0 },
		    "profiles.dir changes only with a restart; the old value stays until then");
		COPY(profiles->dir, first.profiles.dir);
	}
	report_free(&repeated);
	buffer_free(&text);
	config_free(&first);
}

/* One at fault is named for its workload by its directive, and so bars no other tenant's pods. */
static void
add_directive(struct survey *survey, const struct directive *directive)
{
	struct catalog_entry entry = { 0 };

	snprintf(entry.file, sizeof(entry.file), "director:%.240s", directive->name);
	examine(survey, entry.file, buffer_slice(&directive->body), &entry);
	if (entry.fault[0] != '\0') {
		const size_t length = strcspn(directive->name, "/");
		const char *rest = directive->name + length + (directive->name[length] == '/');

		snprintf(entry.tenant, sizeof(entry.tenant), "%.*s", (int)length, directive->name);
		snprintf(
		    entry.workload, sizeof(entry.workload), "%.*s", (int)strcspn(rest, "/"), rest);
		entry.damaged = false;
		report_warning(
		    survey->report, (struct place){ 0 }, "a profile is refused: %s", entry.fault);
	}
	add_entry(survey, &entry);
}

/* The director has had them approved, and signs in both roles. */
static void
take_directives(struct survey *survey, struct ruleset *ruleset)
{
	const struct directive *each = NULL;

	sign_read_public(buffer_slice(&ruleset->bundle.keys), &survey->owners);
	sign_read_public(buffer_slice(&ruleset->bundle.keys), &survey->security);
	while ((each = directives_next(DIRECTIVE_PROFILE, each)) != NULL) {
		if (buffer_length(&each->body) > 0)
			add_directive(survey, each);
	}
}

static int
take_files(struct survey *survey, struct config_profiles *config)
{
	const struct catalog *before = confine_catalog();

	keep_folder(config, survey->report);
	const int error = read_keys(config->keys, &survey->owners, survey->report);

	if (read_keys(config->security_keys, &survey->security, survey->report) != 0 ||
	    list_names(survey) != 0 || error != 0)
		return -EINVAL;
	for (size_t i = 0; i < survey->name_count; i++)
		add_file(survey, survey->names[i]);
	for (size_t i = 0; i < before->count; i++)
		keep_if_newer(survey, &before->entries[i]);
	return 0;
}

int
profiles_load(struct ruleset *ruleset, struct report *report)
{
	struct config_profiles *config = &ruleset->config.profiles;
	struct survey survey = { .folder = config->dir, .report = report };
	int error = 0;

	if (!config->enabled)
		return 0;
	if (ruleset->config.bundle.source == SOURCE_DIRECTOR)
		take_directives(&survey, ruleset);
	else
		error = take_files(&survey, config);
	if (error == 0)
		write_catalog(&survey.catalog, ruleset);
	sign_keys_free(&survey.owners);
	sign_keys_free(&survey.security);
	arena_free(&survey.arena);
	return error;
}
