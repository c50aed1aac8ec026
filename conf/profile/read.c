/* From YAML to a profile. */
#include "conf/profile/profile.h"
#include "conf/profile/rule.h"
#include "conf/profile/search.h"
#include "privsep/slice.h"

#define SIGNATURE_SIZE 1024

struct reader {
	struct profile *profile;
	struct scope scope;
	uint64_t steps;
	bool full; /* a limit was passed, so that the rest is not read */
};

static void
check_limit(struct reader *reader, const struct node *node, int result, int limit, const char *what)
{
	if (result == -E2BIG) {
		field_error(
		    &reader->scope, node, "more than %d %s, which is the limit", limit, what);
		reader->full = true;
	}
}

static void
read_binding(struct reader *reader, const struct node *root, const char *key,
    const char *(*set)(struct profile *profile, const char *text))
{
	const struct node *node = field_require(&reader->scope, root, key);
	const char *text = field_text(&reader->scope, node, HOST_SIZE);
	const char *fault = text != NULL ? set(reader->profile, text) : NULL;

	if (fault != NULL)
		field_error(&reader->scope, node, "%s, not \"%s\"", fault, text);
}

static bool
read_conditions(struct reader *reader, const struct node *node, struct syscall_rule *rule)
{
	const struct search search = { .inside = rule, .steps = &reader->steps };
	bool valid = true;

	if (node == NULL)
		return true;
	if (field_count(node) == 0 || field_count(node) > SYSCALL_CONDITIONS_MAX) {
		field_error(
		    &reader->scope, node, "when takes 1 to %d conditions", SYSCALL_CONDITIONS_MAX);
		return false;
	}
	rule->condition_count = (uint32_t)field_count(node);
	for (size_t i = 0; i < rule->condition_count; i++)
		valid &=
		    rule_read_condition(&reader->scope, field_item(node, i), &rule->conditions[i]);
	if (valid && search_run(&search, NULL) == 0) {
		field_error(&reader->scope, node,
		    "these conditions can never all hold; for one or another, write a rule for "
		    "each");
		return false;
	}
	return valid;
}

static void
read_rule(struct reader *reader, const struct node *node, enum profile_list list)
{
	const struct scope *scope = &reader->scope;
	const struct node *name = node;
	struct syscall_rule rule = { 0 };
	bool valid = true;

	if (node->kind == NODE_MAP && list != PROFILE_RESERVED) {
		field_map(scope, node,
		    list == PROFILE_DENY ? WORDS("call", "when", "errno") : WORDS("call", "when"));
		name = field_require(scope, node, "call");
		valid = read_conditions(reader, field_find(node, "when"), &rule);
		rule_read_error(scope, field_find(node, "errno"), &rule.error);
	}
	if (!rule_read_call(scope, name, &rule.number) || !valid)
		return;
	const int result = profile_add_rule(reader->profile, list, rule);

	reader->full |= result == -E2BIG;
	if (result == -E2BIG)
		field_error(scope, node, PROFILE_FULL, PROFILE_RULES_MAX, PROFILE_FILTER_MAX);
	else if (result == -EINVAL && syscall_is_exec(rule.number))
		field_error(scope, name,
		    "%s is decided by program: list the programs under notify.exec", name->text);
	else if (result == -EINVAL)
		field_error(scope, name, "%s cannot be named on this architecture", name->text);
	else if (list != PROFILE_DENY && syscall_is_barred(rule.number))
		field_warning(scope, name, "%s is refused under every profile", name->text);
}

static void
read_rules(struct reader *reader, const struct node *node, enum profile_list list)
{
	for (size_t i = 0; i < field_count(node) && !reader->full; i++)
		read_rule(reader, field_item(node, i), list);
}

static bool
read_path(const struct scope *scope, const struct node *node, struct slice *path)
{
	const char *text = field_text(scope, node, SYSCALL_PATH_SIZE);

	if (text == NULL)
		return false;
	*path = slice_of(text);
	if (path->length > 1 && text[path->length - 1] == '/')
		path->length--;
	if (!rule_path_is_clean(*path)) {
		field_error(scope, node,
		    "\"%.200s\" must start with \"/\", and have no empty, \".\" or \"..\" step",
		    text);
		return false;
	}
	if (strchr(text, '*') != NULL)
		field_warning(scope, node, "\"*\" is no wildcard here: it stands for itself");
	return true;
}

static bool
read_hash(const struct scope *scope, const struct node *node, struct profile_program *program)
{
	const char *text = field_text(scope, node, HOST_SIZE);

	if (text == NULL)
		return false;
	program->any = slice_equal_folded(slice_of(text), SLICE("any"));
	if (program->any || rule_parse_hash(text, program->hash))
		return true;
	field_error(scope, node,
	    "sha256 must be the 64 digits that sha256sum prints, or \"any\", not \"%s\"", text);
	return false;
}

static void
read_program(struct reader *reader, const struct node *node)
{
	const struct scope *scope = &reader->scope;
	struct profile_program program = { 0 };
	struct slice path;

	if (node->kind != NODE_MAP) {
		field_error(scope, node, "a program is { path: PATH, sha256: DIGITS }");
		return;
	}
	field_map(scope, node, WORDS("path", "sha256"));
	const bool named = read_path(scope, field_require(scope, node, "path"), &path);

	if (read_hash(scope, field_require(scope, node, "sha256"), &program) && named)
		check_limit(reader, node,
		    profile_add_program(reader->profile, path, program.any ? NULL : program.hash),
		    PROFILE_PROGRAMS_MAX, "programs");
}

static void
read_notify(struct reader *reader, const struct node *node)
{
	const struct node *programs = field_find(node, "exec");

	if (!field_map(&reader->scope, node, WORDS("exec", "calls", "reserved")))
		return;
	read_rules(reader, field_find(node, "calls"), PROFILE_NOTIFY);
	read_rules(reader, field_find(node, "reserved"), PROFILE_RESERVED);
	if (field_count(programs) > 0 && !profile_checks_programs(reader->profile))
		field_error(&reader->scope, programs,
		    "these programs would never be checked: take execve and execveat out of allow");
	for (size_t i = 0; i < field_count(programs) && !reader->full; i++)
		read_program(reader, field_item(programs, i));
}

static void
read_paths(struct reader *reader, const struct node *node)
{
	struct slice path;

	if (!field_map(&reader->scope, node, WORDS("read", "write", "execute")))
		return;
	for (uint32_t right = SYSCALL_READ; right <= SYSCALL_EXECUTE; right <<= 1) {
		const struct node *list = field_find(node, profile_right_name(right));

		if (list != NULL)
			reader->profile->limited |= right;
		for (size_t i = 0; i < field_count(list) && !reader->full; i++) {
			if (read_path(&reader->scope, field_item(list, i), &path))
				check_limit(reader, field_item(list, i),
				    profile_add_exact_path(reader->profile, path, right),
				    SYSCALL_PATHS_MAX, "paths");
		}
	}
}

static void
read_approval(struct reader *reader, const struct node *node)
{
	const struct node *list = field_find(node, "signatures");
	struct profile *profile = reader->profile;

	if (!field_map(&reader->scope, node, WORDS("revision", "signatures")))
		return;
	field_number(&reader->scope, field_require(&reader->scope, node, "revision"), 1, UINT32_MAX,
	    &profile->revision);
	if (field_count(list) > PROFILE_SIGNATURES_MAX) {
		check_limit(reader, list, -E2BIG, PROFILE_SIGNATURES_MAX, "signatures");
		return;
	}
	for (size_t i = 0; i < field_count(list); i++) {
		const char *text = field_text(&reader->scope, field_item(list, i), SIGNATURE_SIZE);

		if (text != NULL)
			profile->signatures[profile->signature_count++] =
			    arena_text(&profile->arena, slice_of(text));
	}
}

static void
read_document(struct reader *reader, const struct node *root)
{
	const struct scope *scope = &reader->scope;
	uint32_t version = 0;

	if (!field_map(scope, root, NULL))
		return;
	if (field_find(root, "defaultAction") != NULL) {
		field_error(scope, root,
		    "this is a container runtime's profile: convert it by \"novactl profile "
		    "import\"");
		return;
	}
	read_binding(reader, root, "workload", profile_set_workload);
	read_binding(reader, root, "tenant", profile_set_tenant);
	read_binding(reader, root, "image", profile_set_image);
	field_number(scope, field_require(scope, root, "version"), 1, UINT32_MAX, &version);
	if (version > PROFILE_VERSION) {
		field_error(scope, field_find(root, "version"),
		    "version %u is newer than this release, which reads %d", version,
		    PROFILE_VERSION);
		return;
	}
	field_map(scope, root,
	    WORDS("version", "workload", "tenant", "image", "allow", "notify", "deny", "errno",
	        "paths", "approval"));
	read_rules(reader, field_find(root, "allow"), PROFILE_ALLOW);
	read_rules(reader, field_find(root, "deny"), PROFILE_DENY);
	read_notify(reader, field_find(root, "notify"));
	rule_read_error(scope, field_find(root, "errno"), &reader->profile->error);
	read_paths(reader, field_find(root, "paths"));
	read_approval(reader, field_find(root, "approval"));
}

int
profile_read_node(struct profile *profile, const struct node *root, struct report *report)
{
	const uint32_t errors = report->errors;

	read_document(&(struct reader){ .profile = profile, .scope.report = report }, root);
	return report->errors > errors ? -EINVAL : 0;
}

int
profile_read(struct profile *profile, const char *file, struct slice text, struct report *report)
{
	const struct place place = { .file = file };
	const uint32_t errors = report->errors;
	struct tree tree = { 0 };

	if (text.length > PROFILE_FILE_MAX) {
		report_error(report, place, "larger than %zu MiB", PROFILE_FILE_MAX >> 20);
	} else if (tree_parse(&tree, file, text, report) == 0) {
		if (tree.count == 0)
			report_error(report, place, "it holds no profile");
		else
			profile_read_node(profile, &tree.documents[0], report);
		if (tree.count > 1)
			report_error(report, tree.documents[1].place,
			    "a file holds one profile; put this document in another");
	}
	tree_free(&tree);
	return report->errors > errors ? -EINVAL : 0;
}
