/* Tokens, the replay of mutations, tasks, and the pruning of all three. */
#include <poll.h>
#include <stdio.h>

#include "conf/director/controller/controller.h"
#include "regress/unit/tenants.h"

static int
present(const char *secret)
{
	forget_caller();
	const int error = caller_authenticate(store, slice_of(secret), &caller);

	call.caller = caller;
	return error;
}

static struct model_call *
bearing(const char *secret)
{
	ck_assert_int_eq(present(secret), 0);
	return &call;
}

static json_t *
issue(const char *secret, const char *subject, int64_t seconds)
{
	return keep(model_create_token(bearing(secret), subject, seconds));
}

static int64_t
count_rows(const char *sql)
{
	struct store_rows rows;

	ck_assert_int_eq(store_query(store, &rows, sql), 0);
	const int64_t count = store_rows_number(&rows, 0, 0);

	store_rows_free(&rows);
	return count;
}

static void
assert_not_stored(const char *secret)
{
	for (const char *const *sql = WORDS("SELECT * FROM tokens", "SELECT * FROM replays",
	         "SELECT * FROM records", "SELECT * FROM objects");
	     *sql != NULL; sql++) {
		struct store_rows rows;

		ck_assert_int_eq(store_query(store, &rows, *sql), 0);
		for (size_t i = 0; i < rows.count * rows.columns; i++) {
			const struct slice cell = rows.cells[i].bytes;

			ck_assert(cell.length == 0 ||
			    memmem(cell.data, cell.length, secret + 5, 16) == NULL);
		}
		store_rows_free(&rows);
	}
}

static void
take_turn(int (*reconcile)(struct controller_turn *))
{
	struct controller_turn turn = {
		.store = store, .now = store_now(store), .everything = true
	};

	ck_assert_int_eq(reconcile(&turn), 0);
}

static void
let_time_pass(void)
{
	for (const int64_t start = store_now(store); store_now(store) < start + 2;)
		poll(NULL, 0, 1);
}

START_TEST(a_token_works_until_it_is_revoked_or_expires)
{
	const json_t *token = issue(operator_secret, "kim", 0),
	             *other = issue(operator_secret, "kim", 60);
	struct caller *connected;

	ck_assert_str_eq(
	    at(keep(model_viewer(bearing(at(token, "secret")))), "scopes"), "[\"acme/prod\"]");
	assert_not_stored(at(token, "secret"));
	ck_assert_int_eq(present(""), -EACCES);
	ck_assert_int_eq(present(at(token, "id")), -EACCES);

	ck_assert_int_eq(caller_authenticate(store, slice_of(at(token, "secret")), &connected), 0);
	ck_assert_int_eq(caller_refresh(store, connected), 0);
	ck_assert(caller_may(connected, RIGHT_EDIT, "acme/prod"));
	assert_refused(
	    model_revoke_token(as("owen"), at(token, "id")), "NOT_FOUND", "token not found");
	assert_done(keep(model_revoke_token(as("kim"), at(token, "id"))));
	ck_assert_int_eq(present(at(token, "secret")), -EACCES);
	ck_assert_int_eq(caller_refresh(store, connected), -EACCES);
	ck_assert(!caller_may(connected, RIGHT_READ, "acme/prod"));
	caller_free(connected);

	ck_assert_int_eq(present(at(other, "secret")), 0);
	ck_assert_int_eq(store_execute(store, "UPDATE tokens SET expires = expires - 60000"), 2);
	ck_assert_int_eq(present(at(other, "secret")), -EACCES);
	ck_assert_str_eq(at(keep(model_tokens(as("kim"), NULL)), ""), "[]");
	take_turn(model_prune);
	ck_assert_int_eq(count_rows("SELECT COUNT(*) FROM tokens"), 1);
}

START_TEST(a_user_cannot_outlast_or_outreach_a_token)
{
	const json_t *token = issue(operator_secret, "owen", 3600);
	const char *secret = at(token, "secret");

	for (const char *const *other = WORDS("kim", "operator", "stranger", "node:n"); *other;
	     other++)
		assert_refused(issue(secret, *other, 0), "FORBIDDEN", "only an operator");
	assert_refused(issue(secret, "owen", 3601), "INVALID", "the one that you are using");
	assert_refused(issue(operator_secret, "owen", INT64_MAX), "INVALID", "may last");
	assert_refused(issue(operator_secret, "system:director", 0), "INVALID", "must be user:ID");
	const json_t *child = issue(secret, "owen", 0);
	const json_t *grandchild = issue(at(child, "secret"), "owen", 0);

	ck_assert_str_eq(at(grandchild, "expiresAt"), at(token, "expiresAt"));
	ck_assert_int_eq(json_array_size(keep(model_tokens(as("owen"), NULL))), 3);
	ck_assert_int_eq(json_array_size(keep(model_tokens(as("gus"), "owen"))), 0);
	ck_assert_int_eq(json_array_size(keep(model_tokens(as("operator"), NULL))), 4);
	assert_done(keep(model_revoke_token(as("operator"), at(token, "id"))));
	ck_assert_int_eq(present(at(grandchild, "secret")), -EACCES);
}

START_TEST(a_join_token_joins_once_and_opens_nothing)
{
	const struct slice secret = slice_of(at(issue(operator_secret, "node:n-1", 0), "secret"));
	char node[NAME_SIZE];

	ck_assert_int_eq(present(secret.data), -EACCES);
	ck_assert_int_eq(model_redeem_token(store, slice_of(operator_secret), node), -EACCES);
	ck_assert_int_eq(model_redeem_token(store, secret, node), 0);
	ck_assert_str_eq(node, "n-1");
	ck_assert_int_eq(model_redeem_token(store, secret, node), -EACCES);
}

START_TEST(the_command_line_restores_an_operator)
{
	char secret[TOKEN_SECRET_SIZE];

	assert_done(
	    apply("operator", OBJECT("RoleBinding", "name: operator", "subject: x, role: admin")));
	ck_assert(!caller_is_operator(bearing(operator_secret)->caller));
	ck_assert_int_eq(model_operator_token(store, secret), 0);
	ck_assert(caller_is_operator(bearing(secret)->caller));
	ck_assert(caller_is_operator(as("x")->caller));
}

static json_t *
run_apply(struct model_call *inner, void *files)
{
	return model_apply(inner, files, ORDER(0));
}

static json_t *
apply_once(const char *subject, const char *client_token, const char *text)
{
	json_t *files = files_of(text);

	return keep(model_mutate(as(subject), client_token, "apply", files, run_apply, files));
}

START_TEST(a_repeat_gets_the_first_answer)
{
	const char *text = OBJECT("Project", "name: p, generation: 0", "");
	const json_t *first = apply_once("owen", "c", text);

	assert_done(erase("owen", "Project", NULL, "p", false));
	ck_assert(json_equal(apply_once("owen", "c", text), first));
	ck_assert_ptr_null(get("owen", "Project", NULL, "p"));
	assert_refused(apply_once("owen", "c", OBJECT("Project", "name: q", "")), "CONFLICT",
	    "different request");
	ck_assert_str_eq(at(apply_once("gus", "c", text), "namespace"), "globex");
	assert_refused(apply_once("owen", "d", "kind: ["), "INVALID", "");
	assert_done(apply_once("owen", "d", text));
	assert_refused(apply_once("owen", "a\nb", text), "INVALID", "clientToken");
	assert_refused(apply_once(NULL, "c", text), "UNAUTHENTICATED", "");
}

static json_t *
run_create(struct model_call *inner, void *context)
{
	return model_create_token(inner, "kim", 0);
}

static json_t *
create_once(const char *secret)
{
	return keep(model_mutate(bearing(secret), "c", "createToken", NULL, run_create, NULL));
}

START_TEST(a_secret_is_repeated_only_to_the_token_that_asked)
{
	const json_t *token = create_once(operator_secret);

	assert_done(token);
	assert_not_stored(at(token, "secret"));
	ck_assert(json_equal(create_once(operator_secret), token));
	ck_assert_int_eq(json_array_size(keep(model_tokens(as("kim"), NULL))), 1);
	assert_refused(create_once(at(issue(operator_secret, "operator", 0), "secret")), "CONFLICT",
	    "a secret");
}

START_TEST(a_revocation_stops_a_mutation_that_was_waiting_for_it)
{
	const char *secret = at(issue(operator_secret, "kim", 0), "secret");
	json_t *files = files_of(WORKLOAD("w", "acme/prod", ""));

	bearing(secret);
	ck_assert_int_eq(store_delete(store, "RoleBinding", "acme/prod", "kim"), 0);
	assert_refused(
	    model_mutate(&call, NULL, "apply", files, run_apply, files), "NOT_FOUND", "");

	/* Its child would have outlived it. */
	bearing(secret);
	ck_assert_int_eq(store_execute(store, "DELETE FROM tokens WHERE subject = 'user:kim'"), 1);
	assert_refused(model_mutate(&call, NULL, "createToken", NULL, run_create, NULL),
	    "UNAUTHENTICATED", "revoked");
}

START_TEST(a_task_says_why_it_waits_and_ends_in_time)
{
	const char *text = WORKLOAD("w", "acme/prod", "");
	const char *id = at(apply_once("kim", "c", text), "id");

	take_turn(model_reconcile);
	ck_assert_str_eq(at(keep(model_task(as("vera"), id)), "state"), "RUNNING");
	assert_has(at(keep(model_task(as("vera"), id)), "message"), "Workload w: ");
	assert_refused(model_task(as("gus"), id), "NOT_FOUND", "task not found");
	assert_refused(model_task(as("kim"), at(get("kim", "Workload", NULL, "w"), "metadata.uid")),
	    "NOT_FOUND", "");
	ck_assert_str_eq(at(get("kim", "Task", NULL, id), "spec.revision"), "(absent)");

	director.config.keep_tasks = director.config.timeouts_task = 1;
	let_time_pass();
	take_turn(model_reconcile);
	ck_assert_str_eq(at(apply_once("kim", "c", text), "state"), "FAILED");
	let_time_pass();
	const char *running = at(apply("kim", text), "id");

	let_time_pass();
	take_turn(model_prune);
	assert_refused(model_task(as("kim"), id), "NOT_FOUND", "");
	assert_done(keep(model_task(as("kim"), running)));
	ck_assert_int_eq(count_rows("SELECT COUNT(*) FROM replays"), 0);
	ck_assert_int_gt(count_rows("SELECT COUNT(*) FROM records"), 0);
	director.config.keep_records = 1;
	take_turn(model_prune);
	ck_assert_int_eq(count_rows("SELECT COUNT(*) FROM records"), 0);
}

START_TEST(a_busy_tenant_keeps_a_bounded_number_of_tasks)
{
	const char *text = OBJECT("Project", "name: test", "");
	const char *others = at(apply("gus", text), "id"), *first = at(apply("owen", text), "id");
	char client_token[16];

	let_time_pass();
	for (int i = 0; i < 1010; i++) {
		snprintf(client_token, sizeof(client_token), "%d", i);
		assert_done(apply_once("owen", client_token, text));
	}
	assert_has(at(keep(model_task(as("owen"), first)), "message"), "no longer followed");
	ck_assert_str_eq(at(keep(model_task(as("gus"), others)), "state"), "RUNNING");
	director.config.limits_objects = 5;
	for (int i = 0; i < 3; i++)
		take_turn(model_prune);
	ck_assert_int_eq(
	    count_rows("SELECT COUNT(*) FROM objects WHERE kind = 'Task' AND namespace = 'acme'"),
	    1005);
	ck_assert_int_eq(count_rows("SELECT COUNT(*) FROM replays"), 5);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, tenants_start, tenants_stop);
	tcase_add_test(tests, a_token_works_until_it_is_revoked_or_expires);
	tcase_add_test(tests, a_user_cannot_outlast_or_outreach_a_token);
	tcase_add_test(tests, a_join_token_joins_once_and_opens_nothing);
	tcase_add_test(tests, the_command_line_restores_an_operator);
	tcase_add_test(tests, a_repeat_gets_the_first_answer);
	tcase_add_test(tests, a_secret_is_repeated_only_to_the_token_that_asked);
	tcase_add_test(tests, a_revocation_stops_a_mutation_that_was_waiting_for_it);
	tcase_add_test(tests, a_task_says_why_it_waits_and_ends_in_time);
	tcase_add_test(tests, a_busy_tenant_keeps_a_bounded_number_of_tasks);
}
