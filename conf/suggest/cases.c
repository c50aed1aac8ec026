#include <errno.h>

#include "conf/suggest/cases.h"
#include "conf/yaml/field.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define BLANKS " \t"

static void
read_names(const struct scope *scope, const struct node *list, struct slice names[POLICY_NAMES_MAX],
    size_t *count)
{
	if (field_count(list) > POLICY_NAMES_MAX)
		field_error(scope, list, "more than %d names", POLICY_NAMES_MAX);
	for (size_t i = 0; i < field_count(list) && i < POLICY_NAMES_MAX; i++) {
		const char *name = field_text(scope, field_item(list, i), URL_SIZE);

		if (name != NULL)
			names[(*count)++] = slice_of(name);
	}
}

/* Rules compare claims as text, so every scalar may stay that. */
static json_t *
json_of(const struct node *node)
{
	if (node->kind != NODE_LIST && node->kind != NODE_MAP)
		return node->kind == NODE_SCALAR ? json_string(node->text) : json_null();
	json_t *value = node->kind == NODE_LIST ? json_array() : json_object();

	for (size_t i = 0; i < node->count; i++) {
		if (node->kind == NODE_LIST)
			json_array_append_new(value, json_of(&node->items[i]));
		else
			json_object_set_new(value, node->items[i].key, json_of(&node->items[i]));
	}
	return value;
}

static void
read_claims(struct arena *arena, const struct scope *scope, const struct node *node,
    struct policy_case *item)
{
	struct claims *kept = arena_array(arena, 1, sizeof(*kept)), flat = { 0 };

	if (!field_map(scope, node, NULL))
		return;
	json_t *object = json_of(node);

	item->issuer = field_text(scope, field_require(scope, node, "iss"), URL_SIZE);
	if (claims_flatten(object, &flat) != 0)
		field_error(scope, node, "the claims are too many, too deep or too long");
	kept->items = arena_array(arena, flat.count, sizeof(*kept->items));
	for (; kept->count < flat.count; kept->count++) {
		struct policy_claim *claim = &kept->items[kept->count];

		*claim = flat.items[kept->count];
		claim->name.data = arena_text(arena, claim->name);
		claim->value.data = arena_text(arena, claim->value);
	}
	item->claims = kept;
	claims_free(&flat);
	json_decref(object);
}

static const char *
read_address(const struct scope *scope, const struct node *node)
{
	struct address address;

	return field_address(scope, node, &address) ? node->text : NULL;
}

static void
read_caller(struct arena *arena, const struct scope *scope, const struct node *from,
    struct policy_case *item)
{
	if (from == NULL || from->kind != NODE_MAP) {
		item->workload = field_text(scope, from, HOST_SIZE);
		return;
	}
	field_map(scope, from,
	    WORDS("workload", "ip", "external_ca", "uri", "dns", "cn", "ou", "claims"));
	item->workload = field_text(scope, field_find(from, "workload"), HOST_SIZE);
	item->address = read_address(scope, field_find(from, "ip"));
	item->authority = field_text(scope, field_find(from, "external_ca"), NAME_SIZE);
	if (field_find(from, "claims") != NULL)
		read_claims(arena, scope, field_find(from, "claims"), item);
	const bool named = field_find(from, "uri") || field_find(from, "dns") ||
	    field_find(from, "cn") || field_find(from, "ou");

	if (from->count == 0)
		field_error(scope, from, "from needs a workload, or an ip, external_ca or claims");
	else if (named && field_find(from, "external_ca") == NULL)
		field_error(scope, from, "a certificate's names go only with external_ca");
	else if (item->workload != NULL && item->authority != NULL)
		field_error(scope, from, "from has both workload and external_ca");
	if (!named)
		return;
	struct policy_certificate *names = arena_array(arena, 1, sizeof(*names));

	read_names(scope, field_find(from, "uri"), names->uri, &names->uri_count);
	read_names(scope, field_find(from, "dns"), names->dns, &names->dns_count);
	read_names(scope, field_find(from, "cn"), names->cn, &names->cn_count);
	read_names(scope, field_find(from, "ou"), names->ou, &names->ou_count);
	item->certificate = names;
}

/* "[METHOD] URL". A method is read in upper case, as a rule's is. */
static bool
read_call(struct arena *arena, const struct scope *scope, const struct node *node,
    struct policy_case *item)
{
	const char *text = field_text(scope, node, CASES_CALL_SIZE);
	char *words[3] = { 0 }, *rest = NULL;

	if (text == NULL)
		return false;
	for (size_t i = 0; i < COUNT(words); i++)
		words[i] =
		    strtok_r(i == 0 ? arena_text(arena, slice_of(text)) : NULL, BLANKS "\n", &rest);
	if (words[0] == NULL || words[2] != NULL ||
	    (words[1] != NULL && !word_made_of(words[0], WORD_TOKEN))) {
		field_error(scope, node,
		    "a call is [METHOD] URL or HOST:PORT, such as GET http://service-a/v1/orders");
		return false;
	}
	for (char *letter = words[0]; words[1] != NULL && *letter != '\0'; letter++)
		*letter = (char)(*letter >= 'a' && *letter <= 'z' ? *letter - 'a' + 'A' : *letter);
	item->method = words[1] != NULL ? words[0] : NULL;
	item->url = words[1] != NULL ? words[1] : words[0];
	item->place = node->place;
	return true;
}

static void
read_case(struct policy_cases *cases, struct report *report, const struct node *node)
{
	static const enum verdict verdicts[] = { VERDICT_ALLOW, VERDICT_DENY, VERDICT_WOULD_DENY };
	struct arena *arena = &cases->tree.arena;
	struct scope scope = { .report = report };
	struct policy_case item = { 0 };

	if (node->kind != NODE_MAP) {
		field_error(&scope, node, "each test needs a mapping, with from, call and expect");
		return;
	}
	scope.name = item.name = field_text(&scope, field_find(node, "name"), URL_SIZE);
	scope.kind = item.name != NULL ? "test" : NULL;
	field_map(&scope, node,
	    WORDS("name", "from", "call", "resolves_to", "expect", "rule", "credentials"));
	read_caller(arena, &scope, field_require(&scope, node, "from"), &item);
	item.resolved = read_address(&scope, field_find(node, "resolves_to"));
	item.verdict = verdicts[field_choice(&scope, field_require(&scope, node, "expect"),
	    WORDS("allow", "deny", "would_deny"), 0)];
	item.rule = field_text(&scope, field_find(node, "rule"), POLICY_ID_SIZE);
	item.credentials = field_find(node, "credentials");
	for (size_t i = 0; i < field_count(item.credentials); i++)
		field_text(&scope, field_item(item.credentials, i), NAME_SIZE);

	const struct node *calls = field_require(&scope, node, "call");

	if (calls != NULL && field_count(calls) == 0)
		field_error(&scope, calls, "call is empty");
	for (size_t i = 0; i < field_count(calls); i++) {
		if (read_call(arena, &scope, field_item(calls, i), &item))
			ARENA_APPEND(arena, cases->items, cases->count, item);
	}
}

static void
read_document(struct policy_cases *cases, struct report *report, const struct node *list)
{
	const struct scope scope = { .report = report };

	if (list->kind == NODE_MAP && field_find(list, "call") == NULL) {
		field_map(&scope, list, WORDS("tests"));
		list = field_find(list, "tests");
	}
	if (list != NULL && list->kind != NODE_LIST && list->kind != NODE_NULL) {
		field_error(&scope, list, "tests belong in a list: start each with \"- \"");
		return;
	}
	for (size_t i = 0; i < field_count(list); i++)
		read_case(cases, report, field_item(list, i));
}

int
cases_read(struct policy_cases *cases, const char *file, struct slice text, struct report *report)
{
	const size_t documents = cases->tree.count, count = cases->count;
	const uint32_t errors = report->errors;

	if (tree_parse(&cases->tree, file, text, report) != 0)
		return -EINVAL;
	for (size_t i = documents; i < cases->tree.count; i++)
		read_document(cases, report, &cases->tree.documents[i]);
	if (report->errors == errors && cases->count == count)
		report_error(report, (struct place){ .file = file }, "it has no tests");
	return report->errors == errors ? 0 : -EINVAL;
}

void
cases_free(struct policy_cases *cases)
{
	tree_free(&cases->tree);
	*cases = (struct policy_cases){ 0 };
}
