/*
 * A director's model on a database in memory, with two organisations. In acme, owen is the owner,
 * and kim, vera and sam are the editor, viewer and security approver of prod. gus owns globex.
 */
#ifndef REGRESS_UNIT_TENANTS_H
#define REGRESS_UNIT_TENANTS_H

#include <stdlib.h>

#include "conf/director/child/child.h"
#include "conf/director/model/document.h"
#include "conf/director/model/model.h"
#include "conf/director/model/upkeep.h"
#include "regress/unit/unit.h"

#define OBJECT(kind, metadata, spec) \
	"---\nkind: " kind "\nmetadata: { " metadata " }\nspec: { " spec " }\n"
#define BINDING(user, role, scope) \
	OBJECT("RoleBinding", "name: " user, "subject: " user ", role: " role ", scope: " scope)
#define WORKLOAD(name, namespace, spec) \
	OBJECT("Workload", "name: " name ", namespace: " namespace, "image: app, " spec)
#define ORDER(...) (&(const struct model_order){ __VA_ARGS__ })

#define assert_has(text, part) \
	ck_assert_msg(strstr(text, part) != NULL, "\"%s\" lacks \"%s\"", text, part)
#define assert_refused(answer, code, part) \
	do { \
		ck_assert_msg((answer) == NULL, "it was accepted"); \
		assert_has(why(), part); \
		ck_assert_str_eq(model_refusal_code(call.refusal), code); \
	} while (0)
#define assert_done(answer) ck_assert_msg((answer) != NULL, "%s", why())

static struct store *store;
static struct caller *caller;
static struct model_call call;
static json_t *kept; /* every answer, until the test ends */
static char operator_secret[TOKEN_SECRET_SIZE];

static inline const char *
why(void)
{
	return buffer_slice(&call.message).data;
}

static inline json_t *
keep(json_t *answer)
{
	json_array_append_new(kept, answer);
	return answer;
}

static inline void
forget_caller(void)
{
	model_call_end(&call);
	caller_free(caller);
	call.caller = caller = NULL;
}

static inline struct model_call *
as(const char *subject)
{
	forget_caller();
	if (subject != NULL)
		ck_assert_int_eq(caller_load(store, subject, &caller), 0);
	call.caller = caller;
	return &call;
}

static inline json_t *
files_of(const char *text)
{
	return keep(json_pack("[{ss ss}]", "name", "f.yaml", "text", text));
}

static inline json_t *
apply_with(const char *subject, const char *text, const struct model_order *order)
{
	return keep(model_apply(as(subject), files_of(text), order));
}

static inline json_t *
apply(const char *subject, const char *text)
{
	return apply_with(subject, text, ORDER(0));
}

static inline json_t *
erase(const char *subject, const char *kind, const char *namespace, const char *name, bool force)
{
	return keep(
	    model_delete(as(subject), kind, name, ORDER(.namespace = namespace, .force = force)));
}

static inline json_t *
get(const char *subject, const char *kind, const char *namespace, const char *name)
{
	return json_object_get(keep(model_get(as(subject), kind, namespace, name)), "document");
}

/* A value by its dotted path, as text. */
static inline const char *
at(const json_t *json, const char *path)
{
	while (*path != '\0') {
		const size_t length = strcspn(path, ".");

		json = json_is_array(json) ? json_array_get(json, strtoul(path, NULL, 10))
		                           : json_object_getn(json, path, length);
		path += length + (path[length] == '.');
	}
	if (json == NULL || json_is_string(json))
		return json != NULL ? json_string_value(json) : "(absent)";
	char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
	const json_t *copy = keep(json_string(text));

	free(text);
	return json_string_value(copy);
}

/* Every page of a list, as each item's value at that path and a space. */
static inline const char *
column(const char *subject, const char *kind, const char *namespace, const char *path)
{
	struct model_query query = { .kind = kind, .namespace = namespace, .first = 2 };
	const char *all = "";

	do {
		json_t *page = keep(model_list(as(subject), &query)), *item;
		size_t index;

		assert_done(page);
		json_array_foreach (json_object_get(page, "items"), index, item)
			all = json_string_value(keep(json_sprintf("%s%s ", all, at(item, path))));
		query.after = json_string_value(json_object_get(page, "next"));
	} while (query.after != NULL);
	return all;
}

static inline void
tenants_start(void)
{
	struct report report = { 0 };
	struct buffer reason = { 0 };

	ck_assert_int_eq(director_config_read(&director.config, "/d.yaml", SLICE(""), &report), 0);
	ck_assert_int_eq(store_open(":memory:", 1000, &store, &reason), 0);
	ck_assert_int_eq(store_migrate(store), 0);
	director.store = call.store = store;
	kept = json_array();
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(model_found(store), 0);
	ck_assert_int_eq(store_end(store, model_operator_token(store, operator_secret)), 0);
	/* clang-format off */
	assert_done(apply("operator",
	    BINDING("kim", "editor", "acme/prod")
	    BINDING("vera", "viewer", "acme/prod")
	    BINDING("sam", "security", "acme/prod")
	    OBJECT("Project", "name: prod, namespace: acme", "")
	    OBJECT("Project", "name: test, namespace: acme", "")
	    OBJECT("Project", "name: prod, namespace: globex", "")
	    OBJECT("Organization", "name: acme", "owner: owen")
	    OBJECT("Organization", "name: globex", "owner: gus")));
	/* clang-format on */
	report_free(&report);
}

static inline void
tenants_stop(void)
{
	forget_caller();
	json_decref(kept);
	store_close(store);
}

#endif
