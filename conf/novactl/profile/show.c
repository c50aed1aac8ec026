/* "novactl profile show": what a profile allows, who signed it, and whether that suffices. */
#include <stdio.h>

#include <jansson.h>

#include "conf/novactl/profile/profile.h"
#include "conf/profile/rule.h"
#include "privsep/slice.h"

#define LABEL_WIDTH 11
#define LINE_WIDTH 80

struct trust {
	struct sign_keys keys[PROFILE_ROLES];
	bool given; /* without keys, a signature is only a claim */
};

static const char *const standings[] = { [PROFILE_DAMAGED] = "damaged",
	[PROFILE_STALE] = "stale",
	[PROFILE_STRANGER] = "untrusted",
	[PROFILE_FORGED] = "invalid",
	[PROFILE_PROVEN] = "valid" };

static json_t *
take_text(struct buffer *text)
{
	json_t *string = json_stringn(buffer_slice(text).data, buffer_length(text));

	buffer_free(text);
	return string;
}

static json_t *
describe_rules(const struct profile *profile, enum profile_list list)
{
	struct arena arena = { 0 };
	const struct syscall_rule **sorted = profile_sort_by_name(&profile->lists[list], &arena);
	json_t *rules = json_array();
	struct buffer text = { 0 };

	for (size_t i = 0; i < profile->lists[list].count; i++) {
		rule_append(&text, sorted[i]);
		if (sorted[i]->error != 0) {
			buffer_printf(&text, " with ");
			rule_append_error(&text, sorted[i]->error);
		}
		json_array_append_new(rules, take_text(&text));
	}
	arena_free(&arena);
	return rules;
}

static json_t *
describe_programs(const struct profile *profile)
{
	json_t *programs = profile_checks_programs(profile) ? json_array() : json_null();
	struct buffer hash = { 0 };

	for (size_t i = 0; i < profile->program_count; i++) {
		const struct profile_program *program = &profile->programs[i];

		if (program->any)
			buffer_printf(&hash, "any");
		else
			rule_append_hash(&hash, program->hash);
		json_array_append_new(programs,
		    json_pack("{ss so}", "path", program->path, "sha256", take_text(&hash)));
	}
	return programs;
}

static json_t *
describe_paths(const struct profile *profile)
{
	json_t *lists = json_object();

	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
		json_t *paths = profile->limited & right ? json_array() : json_null();

		for (size_t i = 0; i < profile->path_count; i++) {
			if (profile_listed_rights(profile, &profile->paths[i]) & right)
				json_array_append_new(paths, json_string(profile->paths[i].path));
		}
		json_object_set_new(lists, profile_right_name(right), paths);
	}
	return lists;
}

static json_t *
describe_risks(const struct profile *profile)
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(profile, risks);
	json_t *list = json_array();
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++)
		json_array_append_new(list,
		    json_pack("{ss ss}", "call", rule_call_name(risks[i].number, name), "risk",
		        risks[i].what));
	return list;
}

static json_t *
describe_signatures(const struct profile *profile, const struct trust *trust)
{
	json_t *list = json_array();

	for (size_t i = 0; i < profile->signature_count; i++) {
		struct profile_claim claim = { 0 };
		const enum profile_standing standing = profile_check_signature(profile, i,
		    &trust->keys[PROFILE_OWNER], &trust->keys[PROFILE_SECURITY], &claim);
		const bool legible = standing != PROFILE_DAMAGED;

		json_array_append_new(list,
		    json_pack("{ss ss ss}", "role", legible ? profile_role_name(claim.role) : "",
		        "key", legible ? claim.key : "", "state",
		        standing == PROFILE_STRANGER && !trust->given ? "unchecked"
		                                                      : standings[standing]));
	}
	return list;
}

/* True, false, or null where only keys could tell. */
static json_t *
judge(const struct profile *profile, const struct trust *trust, char why[PROFILE_WHY_SIZE])
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];

	if (profile_verify(
	        profile, &trust->keys[PROFILE_OWNER], &trust->keys[PROFILE_SECURITY], why))
		return json_true();
	if (trust->given || !profile_is_claimed(profile, PROFILE_OWNER))
		return json_false();
	if (profile_risks(profile, risks) > 0 && !profile_is_claimed(profile, PROFILE_SECURITY)) {
		snprintf(why, PROFILE_WHY_SIZE, "its risks need a security approver's signature");
		return json_false();
	}
	snprintf(
	    why, PROFILE_WHY_SIZE, "it has the signatures that it needs; check them with --key");
	return json_null();
}

static json_t *
describe(const struct profile *profile, const struct trust *trust)
{
	char digest[SIGN_DIGEST_SIZE], why[PROFILE_WHY_SIZE];
	json_t *approved = judge(profile, trust, why);
	struct buffer error = { 0 };

	profile_digest(profile, digest);
	rule_append_error(&error, profile->error);
	return json_pack("{ss ss ss sI ss so so so so so so so so so so ss}", "workload",
	    profile->workload, "tenant", profile->tenant, "image", profile->image, "revision",
	    (json_int_t)profile->revision, "digest", digest, "allow",
	    describe_rules(profile, PROFILE_ALLOW), "notify",
	    describe_rules(profile, PROFILE_NOTIFY), "reserved",
	    describe_rules(profile, PROFILE_RESERVED), "deny",
	    describe_rules(profile, PROFILE_DENY), "errno", take_text(&error), "exec",
	    describe_programs(profile), "paths", describe_paths(profile), "risks",
	    describe_risks(profile), "signatures", describe_signatures(profile, trust), "approved",
	    approved, "reason", why);
}

static const char *
text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void
print_label(const char *label, size_t line)
{
	printf("%-*s", LABEL_WIDTH, line == 0 ? label : "");
}

static void
print_rules(const json_t *view, const char *label)
{
	const json_t *rules = json_object_get(view, label);
	size_t column = 0;

	for (size_t i = 0; i < json_array_size(rules); i++) {
		const char *rule = json_string_value(json_array_get(rules, i));

		if (i == 0 || column + strlen(rule) + 3 > LINE_WIDTH) {
			fputs(i > 0 ? ",\n" : "", stdout);
			print_label(label, i);
			column = LABEL_WIDTH;
		} else {
			column += (size_t)printf(", ");
		}
		column += (size_t)printf("%s", rule);
	}
	fputs(column > 0 ? "\n" : "", stdout);
}

/* Paths, or programs. */
static void
print_files(const char *label, const json_t *files, const char *unlimited)
{
	if (json_array_size(files) == 0)
		printf("%-*s%s\n", LABEL_WIDTH, label, json_is_null(files) ? unlimited : "none");
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		struct buffer line = { 0 };

		rule_append_path(
		    &line, json_is_string(file) ? json_string_value(file) : text_at(file, "path"));
		if (json_is_object(file))
			buffer_printf(&line, " sha256 %s", text_at(file, "sha256"));
		print_label(label, i);
		puts(buffer_slice(&line).data);
		buffer_free(&line);
	}
}

static void
print_approval(const json_t *view)
{
	const json_t *approved = json_object_get(view, "approved"), *item;
	size_t i;

	json_array_foreach (json_object_get(view, "risks"), i, item) {
		print_label("risk", i);
		printf("%s %s\n", text_at(item, "call"), text_at(item, "risk"));
	}
	json_array_foreach (json_object_get(view, "signatures"), i, item) {
		print_label("signed", i);
		if (text_at(item, "key")[0] != '\0')
			printf("as %s by key %s: ", text_at(item, "role"), text_at(item, "key"));
		puts(text_at(item, "state"));
	}
	print_label("approved", 0);
	if (json_is_true(approved))
		puts("yes");
	else
		printf("%s: %s\n", json_is_null(approved) ? "unchecked" : "no",
		    text_at(view, "reason"));
}

static void
print_view(const json_t *view)
{
	static const char *const heads[] = { "workload", "tenant", "image", "digest" };
	const json_t *paths = json_object_get(view, "paths");

	for (size_t i = 0; i < COUNT(heads); i++)
		printf("%-*s%s\n", LABEL_WIDTH, heads[i], text_at(view, heads[i]));
	printf("%-*s%lld\n", LABEL_WIDTH, "revision",
	    json_integer_value(json_object_get(view, "revision")));
	print_rules(view, "allow");
	print_rules(view, "notify");
	print_rules(view, "reserved");
	print_rules(view, "deny");
	printf("%-*sdenied with %s\n", LABEL_WIDTH, "the rest", text_at(view, "errno"));
	print_files("programs", json_object_get(view, "exec"), "not checked");
	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1)
		print_files(profile_right_name(right),
		    json_object_get(paths, profile_right_name(right)), "not limited");
	print_approval(view);
}

static int
show(char *const *paths, size_t count, const struct trust *trust)
{
	json_t *views = json_array();
	int status = 0;

	for (size_t i = 0; i < count; i++) {
		struct profile profile = { 0 };
		json_t *view =
		    profile_load(paths[i], &profile) == 0 ? describe(&profile, trust) : NULL;

		if (view == NULL ||
		    (trust->given && !json_is_true(json_object_get(view, "approved"))))
			status = 1;
		if (view != NULL && !command_json) {
			fputs(json_array_size(views) > 0 ? "\n" : "", stdout);
			print_view(view);
		}
		json_array_append_new(views, view);
		profile_free(&profile);
	}
	if (command_json) {
		json_dumpf(views, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
	}
	json_decref(views);
	return status;
}

int
command_profile_show(int argc, char **argv)
{
	static const struct option options[] = { { "key", required_argument, NULL, 'k' },
		{ "security-key", required_argument, NULL, 'S' }, COMMON_OPTIONS };
	struct trust trust = { 0 };
	int status = 0;

	for (int option; (option = command_option(argc, argv, "k:", options)) != -1;) {
		trust.given = true;
		if (files_read_public_keys(
		        optarg, &trust.keys[option == 'k' ? PROFILE_OWNER : PROFILE_SECURITY]) != 0)
			status = 1;
	}
	if (optind == argc)
		status = command_misused();
	if (status == 0)
		status = show(argv + optind, (size_t)(argc - optind), &trust);
	sign_keys_free(&trust.keys[PROFILE_OWNER]);
	sign_keys_free(&trust.keys[PROFILE_SECURITY]);
	return status;
}
