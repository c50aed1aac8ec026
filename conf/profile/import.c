/* The JSON is read as the YAML that it also is, which keeps its places and its 64-bit numbers. */
#include <stdio.h>

#include "conf/profile/oci.h"
#include "conf/profile/rule.h"
#include "conf/profile/search.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define KERNEL "6.1" /* whose calls a pod has */
#define NAMES_SHOWN_SIZE 500

enum action {
	ACTION_ALLOW,
	ACTION_ERRNO,
	ACTION_LOG,
	ACTION_NOTIFY,
	ACTION_OTHER, /* and all after it */
};

static const char *const actions[] = { "SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO", "SCMP_ACT_LOG",
	"SCMP_ACT_NOTIFY", "SCMP_ACT_KILL", "SCMP_ACT_KILL_THREAD", "SCMP_ACT_KILL_PROCESS",
	"SCMP_ACT_TRAP", "SCMP_ACT_TRACE", NULL };

/* Why a name is not in the result. */
enum omission {
	OMIT_UNKNOWN,
	OMIT_BARRED,
	OMIT_CAPABILITY,
	OMIT_CONTRADICTED,
	OMIT_RISK,
	OMISSIONS,
};

static const char *const omissions[OMISSIONS] = {
	[OMIT_UNKNOWN] = "left out, as unknown here or newer than Linux 6.1",
	[OMIT_BARRED] = "left out, as refused under every profile",
	[OMIT_CAPABILITY] = "left out, as allowed only with a capability",
	[OMIT_CONTRADICTED] = "denied, as the file both allows and denies them",
	[OMIT_RISK] = "denied, as on the risk list",
};

struct importer {
	struct profile *profile;
	struct profile found; /* the file's rules, before those with no effect are dropped */
	struct scope scope;
	struct place file;
	struct buffer omitted[OMISSIONS]; /* " name," for each */
	bool privileged[SYSCALL_NUMBER_LAST + 1];
	uint64_t steps;
	bool full;
};

static void
omit(struct importer *importer, enum omission why, const char *name)
{
	struct buffer *names = &importer->omitted[why];
	char item[RULE_NAME_SIZE + 2];
	const struct slice all = buffer_slice(names);

	snprintf(item, sizeof(item), " %s,", name);
	if (all.length < NAMES_SHOWN_SIZE && strstr(all.data, item) == NULL)
		buffer_printf(names, "%s", item);
}

static void
add(struct importer *importer, struct profile *profile, enum profile_list list,
    const struct syscall_rule *rule)
{
	if (!importer->full && profile_add_rule(profile, list, *rule) == -E2BIG) {
		report_error(importer->scope.report, importer->file, PROFILE_FULL,
		    PROFILE_RULES_MAX, PROFILE_FILTER_MAX);
		importer->full = true;
	}
}

static enum profile_list
read_action(const struct scope *scope, const struct node *node)
{
	const uint32_t action = field_choice(scope, node, actions, ACTION_ERRNO);

	if (action == ACTION_LOG)
		field_warning(scope, node, "%s becomes allow, which logs nothing", node->text);
	else if (action >= ACTION_OTHER)
		field_warning(scope, node, "%s becomes a denial with EPERM", node->text);
	if (action == ACTION_NOTIFY)
		return PROFILE_NOTIFY;
	return action == ACTION_ALLOW || action == ACTION_LOG ? PROFILE_ALLOW : PROFILE_DENY;
}

/* Podman prefers the name, since numbers differ among architectures. */
static uint32_t
read_error(const struct scope *scope, const struct node *action, const struct node *name,
    const struct node *number)
{
	uint32_t error = EPERM;

	if (action == NULL || !slice_equal_folded(slice_of(action->text), SLICE("SCMP_ACT_ERRNO")))
		return error;
	if (name != NULL && name->text[0] != '\0')
		rule_read_error(scope, name, &error);
	else if (field_number(scope, number, 0, SYSCALL_ERROR_MAX, &error) && error == 0)
		field_warning(scope, number, "an errno of 0, which feigns success, becomes EPERM");
	return error != 0 ? error : EPERM;
}

static void
read_value(const struct scope *scope, const struct node *node, uint64_t *value)
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text != NULL && !rule_parse_value(text, value))
		field_error(scope, node, "%s must be a whole number of up to 64 bits, not \"%s\"",
		    node->key, text);
}

static struct syscall_condition
read_argument(const struct scope *scope, const struct node *node)
{
	struct syscall_condition condition = { .mask = UINT64_MAX };
	uint64_t second = 0;

	if (!field_map(scope, node, WORDS("index", "value", "valueTwo", "op")))
		return condition;
	field_number(
	    scope, field_given(node, "index"), 0, SYSCALL_ARGUMENTS - 1, &condition.argument);
	read_value(scope, field_given(node, "value"), &condition.value);
	read_value(scope, field_given(node, "valueTwo"), &second);
	const uint32_t choice = field_choice(
	    scope, field_require(scope, node, "op"), WORDS(OCI_OPERATORS, OCI_MASKED), 0);

	if (choice <= SYSCALL_GE) {
		condition.comparison = (enum syscall_comparison)choice;
	} else {
		condition.mask = condition.value;
		condition.value = second & condition.mask;
	}
	return condition;
}

static bool
names_this_machine(const struct scope *scope, const struct node *list)
{
	for (size_t i = 0; i < field_count(list); i++) {
		const char *name = field_text(scope, field_item(list, i), NAME_SIZE);

		if (name != NULL &&
		    slice_equal_folded(slice_of(name), slice_of(oci_machine()->name)))
			return true;
	}
	return false;
}

static bool
has_kernel(const struct scope *scope, const struct node *node)
{
	const char *text = field_text(scope, node, NAME_SIZE);
	const char *dot = text != NULL ? strchr(text, '.') : NULL;
	uint64_t number;

	if (text != NULL &&
	    (dot == NULL ||
	        word_number((struct slice){ text, (size_t)(dot - text) }, &number) != 0 ||
	        word_number(slice_of(dot + 1), &number) != 0))
		field_error(scope, node, "minKernel must be such as \"4.8\", not \"%s\"", text);
	return text != NULL && strverscmp(KERNEL, text) >= 0;
}

/* Capabilities aside: an app has none, so they exclude nothing. */
static bool
applies(const struct scope *scope, const struct node *includes, const struct node *excludes)
{
	const struct node *arches = field_given(includes, "arches"),
	                  *kernel = field_given(includes, "minKernel");

	field_map(scope, includes, WORDS("caps", "arches", "minKernel"));
	field_map(scope, excludes, WORDS("caps", "arches", "minKernel"));
	return !names_this_machine(scope, field_given(excludes, "arches")) &&
	    !has_kernel(scope, field_given(excludes, "minKernel")) &&
	    (field_count(arches) == 0 || names_this_machine(scope, arches)) &&
	    (kernel == NULL || has_kernel(scope, kernel));
}

/* Runtimes join conditions by "and", unless two are of one argument: then each stands alone. */
static void
add_variants(struct importer *importer, enum profile_list list, struct syscall_rule rule)
{
	const struct syscall_rule whole = rule;
	uint32_t seen = 0;
	bool repeated = false;

	for (uint32_t i = 0; i < whole.condition_count; i++) {
		repeated |= (seen >> whole.conditions[i].argument) & 1;
		seen |= 1U << whole.conditions[i].argument;
	}
	for (uint32_t i = 0; i < (repeated ? whole.condition_count : 1); i++) {
		const struct search search = { .inside = &rule, .steps = &importer->steps };

		if (repeated) {
			rule.condition_count = 1;
			rule.conditions[0] = whole.conditions[i];
		}
		if (search_run(&search, NULL) != 0)
			add(importer, &importer->found, list, &rule);
	}
}

static void
read_name(struct importer *importer, const struct node *node, enum profile_list list,
    struct syscall_rule rule, bool privileged)
{
	const char *name = field_text(&importer->scope, node, RULE_NAME_SIZE);

	if (name == NULL)
		return;
	if (!rule_call_number(name, &rule.number) || rule.number > SYSCALL_NUMBER_LAST) {
		if (list != PROFILE_DENY && !privileged)
			omit(importer, OMIT_UNKNOWN, name);
	} else if (rule.number < 0) {
		return;
	} else if (privileged) {
		importer->privileged[rule.number] |= list != PROFILE_DENY;
	} else if (syscall_is_barred(rule.number)) {
		if (list != PROFILE_DENY)
			omit(importer, OMIT_BARRED, name);
	} else {
		add_variants(importer, list, rule);
	}
}

static void
read_entry(struct importer *importer, const struct node *node)
{
	const struct scope *scope = &importer->scope;
	const struct node *arguments = field_given(node, "args"),
	                  *includes = field_given(node, "includes");
	const struct node *names = field_given(node, "names");
	struct syscall_rule rule = { 0 };

	if (!field_map(scope, node,
	        WORDS("names", "name", "action", "args", "comment", "includes", "excludes",
	            "errnoRet", "errno")))
		return;
	if (names == NULL && (names = field_given(node, "name")) == NULL)
		field_require(scope, node, "names");
	const struct node *action = field_require(scope, node, "action");
	const enum profile_list list = read_action(scope, action);

	rule.error =
	    read_error(scope, action, field_given(node, "errno"), field_given(node, "errnoRet"));
	if (field_count(arguments) > SYSCALL_CONDITIONS_MAX) {
		field_error(scope, arguments, "more than %d args", SYSCALL_CONDITIONS_MAX);
		return;
	}
	for (size_t i = 0; i < field_count(arguments); i++)
		rule.conditions[rule.condition_count++] =
		    read_argument(scope, field_item(arguments, i));
	if (!applies(scope, includes, field_given(node, "excludes")))
		return;
	for (size_t i = 0; i < field_count(names) && !importer->full; i++)
		read_name(importer, field_item(names, i), list, rule,
		    field_count(field_given(includes, "caps")) > 0);
}

static bool
names(const struct profile *profile, int32_t number)
{
	return profile_count_rules(profile, PROFILE_ALLOW, number, false) > 0 ||
	    profile_count_rules(profile, PROFILE_NOTIFY, number, false) > 0;
}

/* A profile denies by default, so any other default is spelt out. */
static void
add_default(struct importer *importer, enum profile_list list)
{
	char name[RULE_NAME_SIZE];

	for (int32_t number = 0; list != PROFILE_DENY && number <= SYSCALL_NUMBER_LAST; number++) {
		if (rule_call_name(number, name)[0] != '\0' && !syscall_is_barred(number) &&
		    profile_count_rules(&importer->found, PROFILE_DENY, number, true) == 0)
			add(importer, &importer->found,
			    profile_count_rules(&importer->found, PROFILE_NOTIFY, number, false) > 0
			        ? PROFILE_NOTIFY
			        : list,
			    &(struct syscall_rule){ .number = number });
	}
}

static void
deny_risks(struct importer *importer)
{
	struct profile_risk lifted[SYSCALL_TABLE_MAX];
	struct syscall_rule risks[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(&importer->found, lifted), total = syscall_risks(risks);
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++) {
		omit(importer, OMIT_RISK, rule_call_name(lifted[i].number, name));
		for (size_t j = 0; j < total; j++) {
			if (risks[j].number == lifted[i].number)
				add(importer, &importer->found, PROFILE_DENY, &risks[j]);
		}
	}
}

/* Keeps the rules that have an effect. */
static void
settle(struct importer *importer)
{
	const struct profile *found = &importer->found;
	struct profile *profile = importer->profile;

	for (enum profile_list list = PROFILE_ALLOW; list <= PROFILE_NOTIFY; list++) {
		for (size_t i = 0; i < found->lists[list].count; i++) {
			const struct syscall_rule *rule = &found->lists[list].items[i];

			if (profile_count_rules(found, PROFILE_DENY, rule->number, true) == 0)
				add(importer, profile, list, rule);
		}
	}
	for (size_t i = 0; i < found->lists[PROFILE_DENY].count; i++) {
		const struct syscall_rule *rule = &found->lists[PROFILE_DENY].items[i];

		if (names(profile, rule->number) || syscall_is_exec(rule->number) ||
		    (rule->error != 0 ? rule->error : EPERM) != profile->error)
			add(importer, profile, PROFILE_DENY, rule);
	}
}

static void
find_omissions(struct importer *importer)
{
	char name[RULE_NAME_SIZE];

	for (int32_t number = 0; number <= SYSCALL_NUMBER_LAST; number++) {
		if (!names(&importer->found, number)) {
			if (importer->privileged[number])
				omit(importer, OMIT_CAPABILITY, rule_call_name(number, name));
		} else if (profile_count_rules(&importer->found, PROFILE_DENY, number, true) > 0) {
			omit(importer, OMIT_CONTRADICTED, rule_call_name(number, name));
		}
	}
}

static void
report_omissions(struct importer *importer, const struct node *root)
{
	struct report *report = importer->scope.report;

	for (size_t i = 0; i < OMISSIONS; i++) {
		const struct slice all = buffer_slice(&importer->omitted[i]);

		if (all.length > 0)
			report_warning(report, importer->file, "%s:%.*s%s", omissions[i],
			    (int)all.length - 1, all.data,
			    all.length >= NAMES_SHOWN_SIZE ? ", and perhaps more" : "");
	}
	if (field_count(field_given(root, "archMap")) > 0 ||
	    field_count(field_given(root, "architectures")) > 1)
		report_warning(report, importer->file,
		    "only the calls of %s are kept: a pod can make no others", oci_machine()->name);
	if (field_count(field_given(root, "flags")) > 0)
		field_warning(
		    &importer->scope, field_given(root, "flags"), "flags are not carried over");
	if (field_given(root, "listenerPath") != NULL)
		field_warning(&importer->scope, field_given(root, "listenerPath"),
		    "the listener is not carried over: the supervisor allows each notified call");
	if (!profile_checks_programs(importer->profile))
		report_warning(report, importer->file,
		    "it allows any program and limits no path; see notify.exec and paths in "
		    "nova-profile(5)");
	else
		report_warning(report, importer->file,
		    "no program can run until it is listed under notify.exec");
}

static void
read_root(struct importer *importer, const struct node *root, bool drop_risks)
{
	const struct scope *scope = &importer->scope;
	const struct node *entries = field_given(root, "syscalls");

	if (!field_map(scope, root, NULL))
		return;
	const struct node *action = field_require(scope, root, "defaultAction");

	if (action == NULL)
		return;
	field_map(scope, root,
	    WORDS("defaultAction", "defaultErrnoRet", "defaultErrno", "architectures", "archMap",
	        "flags", "listenerPath", "listenerMetadata", "syscalls", "comment", "$schema"));
	importer->profile->error = read_error(
	    scope, action, field_given(root, "defaultErrno"), field_given(root, "defaultErrnoRet"));
	for (size_t i = 0; i < field_count(entries) && !importer->full; i++)
		read_entry(importer, field_item(entries, i));
	add_default(importer, read_action(scope, action));
	find_omissions(importer);
	if (drop_risks)
		deny_risks(importer);
	settle(importer);
	if (scope->report->errors == 0)
		report_omissions(importer, root);
}

int
oci_import(struct profile *profile, const char *file, struct slice text, bool drop_risks,
    struct report *report)
{
	struct importer importer = {
		.profile = profile, .scope.report = report, .file.file = file
	};
	const uint32_t errors = report->errors;
	struct tree tree = { 0 };

	if (tree_parse(&tree, file, text, report) == 0 && tree.count != 1)
		report_error(report, importer.file, "it must hold one JSON object");
	if (report->errors == errors) {
		const struct node *inner =
		    field_given(field_given(&tree.documents[0], "linux"), "seccomp");

		read_root(&importer, inner != NULL ? inner : &tree.documents[0], drop_risks);
	}
	for (size_t i = 0; i < OMISSIONS; i++)
		buffer_free(&importer.omitted[i]);
	profile_free(&importer.found);
	tree_free(&tree);
	return report->errors > errors ? -EINVAL : 0;
}
