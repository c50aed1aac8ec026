/* On SQLite; or, from test_director.py, on the PostgreSQL whose URL is in NOVA_TEST_DATABASE. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "conf/director/store/driver.h"
#include "regress/unit/unit.h"

#define PATIENCE_MS 60000

static char folder[] = "/tmp/nova-store-XXXXXX";
static char target[1024];
static struct store *store;
static struct buffer heard;

static struct store *
open_at(const char *place)
{
	struct buffer why = { 0 };
	struct store *opened;

	ck_assert_msg(store_open(place, PATIENCE_MS, &opened, &why) == 0, "%s", why.storage);
	return opened;
}

/* An empty database: a file, or a schema. */
static void
make_target(const char *name, char place[1024])
{
	const char *url = getenv("NOVA_TEST_DATABASE");
	char sql[128];

	if (url == NULL) {
		snprintf(place, 1024, "%s/%s", folder, name);
		return;
	}
	struct store *server = open_at(url);
	snprintf(sql, sizeof(sql), "CREATE SCHEMA %s_%d", name, getpid());
	ck_assert_int_eq(store_script(server, sql), 0);
	store_close(server);
	snprintf(place, 1024, "%s&options=-csearch_path%%3D%s_%d", url, name, getpid());
}

static void
set_up(void)
{
	ck_assert_ptr_nonnull(mkdtemp(folder));
	make_target("first", target);
	store = open_at(target);
	ck_assert_int_eq(store_migrate(store), 0);
}

static void
tear_down(void)
{
	static const char *const names[] = { "first", "second", "backup" };
	char path[128];

	store_close(store);
	buffer_free(&heard);
	for (size_t i = 0; i < COUNT(names); i++) {
		snprintf(path, sizeof(path), "%s/%s", folder, names[i]);
		unlink(path);
	}
	ck_assert_int_eq(rmdir(folder), 0);
}

static int
create(struct store *into, const char *namespace, const char *name)
{
	struct store_object object;

	store_object_init(&object, "Thing", namespace, name);

	const int error = store_put(into, &object);
	store_object_free(&object);
	return error;
}

static int64_t
count_things(struct store *in)
{
	return store_count(in, &(struct store_filter){ .kind = "Thing" });
}

static void
assert_listed(struct store_filter filter, const char *expected)
{
	struct buffer names = { 0 };
	struct store_list list;

	ck_assert_int_eq(store_list(store, &filter, &list), 0);
	for (size_t i = 0; i < list.count; i++)
		buffer_printf(&names, "%s:%s ", list.items[i].namespace, list.items[i].name);
	assert_slice(buffer_slice(&names), expected);
	buffer_free(&names);
	store_list_free(&list);
}

START_TEST(generation_rises_only_with_spec_or_labels)
{
	struct store_object object, read;

	store_object_init(&object, "Thing", "o/p", "a");
	json_object_set_new(object.spec, "text", json_stringn("caf\xc3\xa9 '?' \0", 11));
	json_object_set_new(object.spec, "big", json_integer(INT64_MAX));
	ck_assert_int_eq(store_put(store, &object), 0);
	ck_assert(object.generation == 1 && object.revision == 1 && strlen(object.uid) == 36);
	ck_assert(llabs(object.created / 1000 - time(NULL)) < 600);

	ck_assert_int_eq(store_put(store, &object), 0);
	ck_assert_int_eq(store_revision(store), 1);
	json_object_set_new(object.status, "phase", json_string("Up"));
	ck_assert_int_eq(store_put(store, &object), 0);
	ck_assert(object.generation == 1 && object.revision == 2);
	json_object_set_new(object.labels, "team", json_string("shop"));
	ck_assert_int_eq(store_put(store, &object), 0);
	json_object_set_new(object.spec, "more", json_true());
	ck_assert_int_eq(store_put(store, &object), 0);

	ck_assert_int_eq(store_get_uid(store, object.uid, &read), 0);
	ck_assert(read.generation == 3 && read.revision == 4 && read.created == object.created);
	ck_assert(json_equal(read.spec, object.spec) && json_equal(read.status, object.status));
	store_object_free(&read);
	store_object_free(&object);
}
END_TEST

START_TEST(a_write_needs_the_revision_that_it_read)
{
	struct store_object one, other;

	ck_assert_int_eq(create(store, "o", "a"), 0);
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(create(store, "o", "a"), -EEXIST);
	ck_assert_int_eq(store_get(store, "Thing", "o", "a", &one), 0);
	ck_assert_int_eq(store_get(store, "Thing", "o", "a", &other), 0);
	json_object_set_new(one.spec, "by", json_string("one"));
	ck_assert_int_eq(store_put(store, &one), 0);
	ck_assert_int_eq(store_put(store, &other), -ESTALE);
	ck_assert_int_eq(store_delete(store, "Thing", "o", "a"), 0);
	ck_assert_int_eq(store_delete(store, "Thing", "o", "a"), -ENOENT);
	ck_assert_int_eq(store_put(store, &one), -ENOENT);
	ck_assert_int_eq(create(store, "o", "a"), 0);
	ck_assert_int_eq(store_commit(store), 0);
	store_object_free(&other);
	ck_assert_int_eq(store_get(store, "Thing", "o", "a", &other), 0);
	ck_assert_str_ne(one.uid, other.uid);
	store_object_free(&one);
	store_object_free(&other);
}
END_TEST

START_TEST(lists_are_bytewise_and_keep_to_their_organisation)
{
	static const char *const namespaces[] = { "ab", "a/p", "a-b", "a", "a0", "a-b/p", "a/p-q",
		"" };
	const struct store_filter under_a = { .kind = "Thing", .namespace = "a", .beneath = true };
	struct store_filter page = under_a;

	for (size_t i = 0; i < COUNT(namespaces); i++)
		ck_assert_int_eq(create(store, namespaces[i], "x"), 0);
	ck_assert_int_eq(create(store, "a/p", "Y"), 0);
	assert_listed(under_a, "a:x a/p:Y a/p:x a/p-q:x ");
	assert_listed((struct store_filter){ .namespace = "a/p", .beneath = true }, "a/p:Y a/p:x ");
	assert_listed((struct store_filter){ .namespace = "" }, ":x ");
	assert_listed((struct store_filter){ .namespace = "%", .beneath = true }, "");
	assert_listed((struct store_filter){ .name = "x' OR '1' = '1" }, "");
	ck_assert_int_eq(
	    store_count(store, &(struct store_filter){ .namespace = "", .beneath = true }), 9);
	page.after_namespace = "a/p";
	page.after_name = "Y";
	page.limit = 1;
	assert_listed(page, "a/p:x ");
}
END_TEST

START_TEST(values_read_back_alike)
{
	const struct slice bytes = SLICE("\0\\x00\xff'");
	struct store_object object;
	struct store_rows rows;

	ck_assert_int_eq(
	    store_query(store, &rows, "SELECT ?, ?, ?, ?, ?, '?', SUM(revision) + 7 FROM clock",
	        STORE_NUMBER(INT64_MIN), STORE_TEXT(""), STORE_BYTES(bytes),
	        STORE_BYTES((struct slice){ 0 }), STORE_NULL),
	    0);
	ck_assert(rows.count == 1 && store_rows_number(&rows, 0, 0) == INT64_MIN);
	ck_assert(!store_rows_null(&rows, 0, 1) && !store_rows_null(&rows, 0, 3));
	ck_assert(
	    slice_equal(store_rows_bytes(&rows, 0, 2), bytes) && store_rows_null(&rows, 0, 4));
	ck_assert_str_eq(store_rows_text(&rows, 0, 5), "?");
	ck_assert_int_eq(store_rows_number(&rows, 0, 6), 7);
	store_rows_free(&rows);

	ck_assert_int_eq(
	    store_query(store, &rows, "SELECT ?", STORE_SLICE(SLICE("a\0b"))), -EINVAL);
	ck_assert_int_eq(create(store, "o", "\xff"), -EINVAL);
	ck_assert_int_eq(store_get(store, "Thing", "o", "\xff", &object), -ENOENT);
	ck_assert_int_eq(store_fact_get(store, "f", &heard), -ENOENT);
	ck_assert_int_eq(store_fact_put(store, "f", SLICE("old")), 0);
	ck_assert_int_eq(store_fact_put(store, "f", bytes), 0);
	ck_assert_int_eq(store_fact_get(store, "f", &heard), 0);
	ck_assert(slice_equal(buffer_slice(&heard), bytes));
	ck_assert_int_eq(
	    store_execute(store, "DELETE FROM facts WHERE name <> ?", STORE_TEXT("channel")), 1);
}
END_TEST

START_TEST(an_inner_rollback_undoes_only_its_own)
{
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(create(store, "o", "kept"), 0);
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(create(store, "o", "undone"), 0);
	ck_assert_int_eq(store_commit(store), 0);
	store_rollback(store);
	ck_assert_int_eq(store_begin_read(store), 0);
	ck_assert_int_eq(count_things(store), 1);
	store_rollback(store);
	ck_assert_int_eq(create(store, "o", "later"), 0);
	ck_assert_int_eq(store_commit(store), 0);
	assert_listed((struct store_filter){ 0 }, "o:kept o:later ");
	ck_assert_int_eq(store_revision(store), 2);
}
END_TEST

START_TEST(a_failure_that_is_ignored_still_stops_the_commit)
{
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(create(store, "o", "a"), 0);
	ck_assert_int_eq(
	    store_execute(store, "INSERT INTO facts VALUES (?, NULL)", STORE_TEXT("f")), -EIO);
	ck_assert_int_eq(create(store, "o", "b"), -EIO);
	ck_assert_int_eq(store_commit(store), -EIO);

	ck_assert_int_eq(store_begin_read(store), 0);
	ck_assert_int_eq(create(store, "o", "c"), -EIO);
	store_rollback(store);
	ck_assert_int_eq(count_things(store), 0);
	ck_assert_int_eq(create(store, "o", "d"), 0);
}
END_TEST

START_TEST(a_reader_sees_one_moment)
{
	struct store *other = open_at(target);

	ck_assert_int_eq(store_begin_read(store), 0);
	ck_assert_int_eq(count_things(store), 0);
	ck_assert_int_eq(create(other, "o", "a"), 0);
	ck_assert(count_things(store) == 0 && store_revision(store) == 0);
	ck_assert_int_eq(store_commit(store), 0);
	ck_assert_int_eq(count_things(store), 1);
	store_close(other);
}
END_TEST

static _Noreturn void
fill_up_to(int64_t most, int writer)
{
	struct store *own = open_at(target);
	int error = 0;

	for (int i = 0; error == 0 && (error = store_begin(own)) == 0; i++) {
		char name[32];

		snprintf(name, sizeof(name), "%d-%d", writer, i);
		error = store_end(own, count_things(own) < most ? create(own, "o", name) : -EDQUOT);
	}
	store_close(own);
	_exit(error != -EDQUOT);
}

START_TEST(what_a_writer_counted_holds_until_it_commits)
{
	int status;

	/* A connection must not cross a fork. */
	store_close(store);
	for (int writer = 0; writer < 4; writer++) {
		if (fork() == 0)
			fill_up_to(40, writer);
	}
	while (wait(&status) > 0)
		ck_assert_int_eq(status, 0);
	store = open_at(target);
	ck_assert(count_things(store) == 40 && store_revision(store) == 40);
}
END_TEST

START_TEST(a_writer_waits_only_so_long)
{
	struct buffer why = { 0 };
	struct store *hasty;

	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(store_open(target, 300, &hasty, &why), 0);
	ck_assert_int_eq(create(hasty, "o", "a"), -ENOTCONN);
	ck_assert_int_eq(store_commit(store), 0);
	ck_assert_int_eq(count_things(store), 0);
	store_close(hasty);
}
END_TEST

START_TEST(a_hung_writer_loses_the_clock_the_election_and_its_write)
{
	struct buffer why = { 0 };
	struct store *hung;

	ck_assert_int_eq(store_open(target, 1000, &hung, &why), 0);
	ck_assert_int_eq(store_elect(hung), 1);
	ck_assert_int_eq(store_elect(store), 0);
	ck_assert_int_eq(store_begin(hung), 0);
	ck_assert_int_eq(create(hung, "o", "late"), 0);
	ck_assert_int_eq(create(store, "o", "prompt"), 0);
	while (store_elect(store) == 0)
		continue;
	ck_assert(store_commit(hung) == -ENOTCONN && store_is_lost(hung));
	assert_listed((struct store_filter){ 0 }, "o:prompt ");
	store_close(hung);
}
END_TEST

START_TEST(the_log_tells_each_change_in_order)
{
	static const enum store_event events[] = { STORE_CREATED, STORE_TOUCHED, STORE_UPDATED,
		STORE_DELETED };
	struct store_changes changes;
	struct store_object object;

	store_object_init(&object, "Thing", "o", "a");
	strcpy(object.owner, "n1");
	ck_assert_int_eq(store_put(store, &object), 0);
	strcpy(object.owner, "n2");
	ck_assert_int_eq(store_put(store, &object), 0);
	assert_listed((struct store_filter){ .owner = "n2" }, "o:a ");
	json_object_set_new(object.spec, "x", json_null());
	ck_assert_int_eq(store_put(store, &object), 0);
	ck_assert_int_eq(store_delete(store, "Thing", "o", "a"), 0);

	ck_assert_int_eq(store_changes(store, 0, &changes), 0);
	ck_assert(changes.count == COUNT(events) && changes.revision == 4);
	for (size_t i = 0; i < COUNT(events); i++)
		ck_assert(changes.items[i].event == events[i] &&
		    strcmp(changes.items[i].uid, object.uid) == 0);
	ck_assert_str_eq(changes.items[1].old_owner, "n1");
	ck_assert_str_eq(changes.items[3].owner, "n2");
	store_changes_free(&changes);
	ck_assert(
	    store_changes(store, 4, &changes) == 0 && changes.count == 0 && changes.revision == 4);
	ck_assert(store_changes(store, 5, &changes) == -ESTALE && changes.revision == 4);
	ck_assert(store_changes(store, -1, &changes) == -ESTALE && changes.revision == 4);
	store_object_free(&object);
}
END_TEST

START_TEST(the_log_is_bounded_and_says_when_it_has_forgotten)
{
	struct store_changes changes;

	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_ge(
	    store_execute(store,
	        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
	        " INSERT INTO object_changes SELECT i, 0, '', '', '', '', '', '' FROM n",
	        STORE_NUMBER(STORE_CHANGES_KEPT + 10)),
	    0);
	while (store_next_revision(store) < STORE_CHANGES_KEPT + 10)
		continue;
	ck_assert_int_eq(store_commit(store), 0);
	ck_assert_int_eq(store_changes(store, 9, &changes), -ESTALE);
	ck_assert_int_eq(store_changes(store, 10, &changes), 0);
	ck_assert_int_eq(changes.count, STORE_CHANGES_KEPT);
	ck_assert_int_eq(
	    store_number(store, "SELECT COUNT(*) FROM object_changes", NULL), STORE_CHANGES_KEPT);
	store_changes_free(&changes);
}
END_TEST

static void
on_signal(void *argument, struct slice payload)
{
	buffer_append_slice(&heard, payload.length > 0 ? payload : SLICE("(changed)"));
}

START_TEST(signals_follow_their_transactions)
{
	static char large[STORE_SIGNAL_MAX + 1];

	ck_assert_int_eq(store_attach(store, &(struct store_hooks){ 0 }), 0);
	store_listen(store, "topic", on_signal, NULL);
	store_listen(store, STORE_CHANGED, on_signal, NULL);
	ck_assert_int_eq(store_begin(store), 0);
	store_signal(store, "topic", SLICE("undone"));
	store_rollback(store);
	ck_assert_int_eq(store_begin(store), 0);
	store_signal(store, "topic", SLICE("a"));
	store_signal(store, "other", SLICE("unheard"));
	ck_assert_int_eq(store_begin(store), 0);
	store_signal(store, "topic", SLICE("undone"));
	store_rollback(store);
	store_signal(store, "topic", SLICE("a"));
	ck_assert_int_eq(create(store, "o", "a"), 0);
	ck_assert_int_eq(store_commit(store), 0);
	ck_assert_int_eq(store_signal(store, "to pic", SLICE("")), -EINVAL);
	ck_assert_int_eq(
	    store_signal(store, "topic", (struct slice){ large, sizeof(large) }), -EMSGSIZE);
	ck_assert_int_eq(
	    store_signal(store, "topic", (struct slice){ large, STORE_SIGNAL_MAX }), 0);
	ck_assert_int_eq(buffer_length(&heard), 0);
	for (store_dispatch(store); buffer_length(&heard) < STORE_SIGNAL_MAX; store_dispatch(store))
		poll(&(struct pollfd){ store_descriptor(store), POLLIN, 0 }, 1, 100);
	ck_assert_str_eq(heard.storage, "aa(changed)");
	ck_assert_int_eq(buffer_length(&heard), strlen("aa(changed)") + STORE_SIGNAL_MAX);
}
END_TEST

START_TEST(migrations_apply_once_and_a_later_release_is_refused)
{
	ck_assert_int_eq(create(store, "o", "a"), 0);
	ck_assert_int_eq(store_migrate(store), 0);
	ck_assert_int_eq(store_execute(store, "INSERT INTO migrations VALUES (999, 0)"), 1);
	ck_assert_int_eq(store_migrate(store), -EPROTO);
	ck_assert_int_eq(count_things(store), 1);
}
END_TEST

/* The first migration alone stands for an earlier release. */
START_TEST(an_earlier_schema_is_copied_as_it_is_and_then_migrated)
{
	const int64_t all = store_number(store, "SELECT COUNT(*) FROM migrations", NULL);
	char path[128], place[1024], name[16];
	struct store_changes changes;

	snprintf(path, sizeof(path), "%s/backup", folder);
	make_target("second", place);

	struct store *backup = open_at(path), *restored = open_at(place);
	ck_assert_int_eq(store_copy(backup, restored), -ENODATA);
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_gt(store_execute(store, "DELETE FROM migrations WHERE number > 1"), 0);
	for (int i = 0; i < 150; i++) {
		snprintf(name, sizeof(name), "%d", i);
		ck_assert_int_eq(create(store, "o", name), 0);
	}
	ck_assert_int_eq(store_fact_put(store, "f", SLICE("\0\xff")), 0);
	ck_assert_int_eq(store_commit(store), 0);

	ck_assert_int_eq(store_copy(store, backup), 0);
	ck_assert_int_eq(store_copy(backup, restored), 0);
	ck_assert_int_eq(store_copy(backup, restored), -EEXIST);
	ck_assert_int_eq(store_number(restored, "SELECT COUNT(*) FROM migrations", NULL), 1);
	ck_assert_int_eq(store_migrate(restored), 0);
	ck_assert_int_eq(store_number(restored, "SELECT COUNT(*) FROM migrations", NULL), all);
	ck_assert_int_eq(count_things(restored), 150);
	ck_assert_int_eq(store_fact_get(restored, "f", &heard), 0);
	ck_assert(slice_equal(buffer_slice(&heard), SLICE("\0\xff")));
	ck_assert_int_eq(store_changes(restored, 150, &changes), -ESTALE);
	store_close(backup);
	store_close(restored);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, generation_rises_only_with_spec_or_labels);
	tcase_add_test(tests, a_write_needs_the_revision_that_it_read);
	tcase_add_test(tests, lists_are_bytewise_and_keep_to_their_organisation);
	tcase_add_test(tests, values_read_back_alike);
	tcase_add_test(tests, an_inner_rollback_undoes_only_its_own);
	tcase_add_test(tests, a_failure_that_is_ignored_still_stops_the_commit);
	tcase_add_test(tests, a_reader_sees_one_moment);
	tcase_add_test(tests, what_a_writer_counted_holds_until_it_commits);
	tcase_add_test(tests, a_writer_waits_only_so_long);
	/* SQLite has no second director to take over. */
	if (getenv("NOVA_TEST_DATABASE") != NULL)
		tcase_add_test(tests, a_hung_writer_loses_the_clock_the_election_and_its_write);
	tcase_add_test(tests, the_log_tells_each_change_in_order);
	tcase_add_test(tests, the_log_is_bounded_and_says_when_it_has_forgotten);
	tcase_add_test(tests, signals_follow_their_transactions);
	tcase_add_test(tests, migrations_apply_once_and_a_later_release_is_refused);
	tcase_add_test(tests, an_earlier_schema_is_copied_as_it_is_and_then_migrated);
}
