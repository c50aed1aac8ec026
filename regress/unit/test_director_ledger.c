/* The ledger across midnights, at times of the test's choosing. */
#include "conf/director/child/child.h"
#include "conf/director/ledger/ledger.h"
#include "regress/unit/unit.h"

#define HOUR INT64_C(3600000)
#define FIRST (10957 * LEDGER_DAY_MS) /* 2000-01-01 */

static struct store *store;
static struct store_object project;

static void
set_up(void)
{
	struct buffer why = { 0 };

	ck_assert_int_eq(store_open(":memory:", 1000, &store, &why), 0);
	ck_assert_int_eq(store_migrate(store), 0);
	ck_assert_int_eq(store_object_init(&project, "Project", "acme", "prod"), 0);
	ck_assert_int_eq(store_put(store, &project), 0);
	director.config.ledger_days = 400;
}

static void
tear_down(void)
{
	store_object_free(&project);
	store_close(store);
}

/* Pods of 2 processors and 512 MiB. */
static void
adjust(int64_t hours, int64_t pods)
{
	const int64_t change[LEDGER_METERS] = { pods, 2 * pods, 512 * pods };

	ck_assert_int_eq(
	    ledger_adjust(store, "acme/prod", project.uid, FIRST + hours * HOUR, change), 0);
}

static void
reconcile(int64_t hours)
{
	struct controller_turn turn = { store, FIRST + hours * HOUR, .everything = true };

	ck_assert_int_eq(ledger_reconcile(&turn), 0);
}

/* Or -1 if that day has no row. */
static int64_t
pod_hours(const char *date)
{
	struct store_object usage;

	ck_assert_int_eq(store_object_init(&usage, kind_usage.name, "acme/prod", date), 0);
	const int error = kind_usage.fetch(store, &usage);
	const int64_t seconds = json_integer_value(json_object_get(usage.status, "vmSeconds"));

	ck_assert(error == 0 || error == -ENOENT);
	ck_assert_int_eq(
	    json_integer_value(json_object_get(usage.status, "vcpuSeconds")), 2 * seconds);
	ck_assert_int_eq(
	    json_integer_value(json_object_get(usage.status, "memoryMiBSeconds")), 512 * seconds);
	store_object_free(&usage);
	return error == 0 ? seconds / 3600 : -1;
}

START_TEST(each_day_gets_its_part_though_no_controller_ran)
{
	adjust(20, 1);
	adjust(22, 2);
	adjust(50, -3);
	adjust(100, 1);
	adjust(101, -1);
	ck_assert_int_eq(pod_hours("2000-01-01"), 2 + 3 * 2);
	ck_assert_int_eq(pod_hours("2000-01-02"), 3 * 24);
	ck_assert_int_eq(pod_hours("2000-01-03"), 3 * 2);
	ck_assert_int_eq(pod_hours("2000-01-04"), -1);
	ck_assert_int_eq(pod_hours("2000-01-05"), 1);
}
END_TEST

START_TEST(a_running_pod_is_counted_once_however_often_the_day_is_opened)
{
	adjust(23, 1);
	ck_assert_int_eq(pod_hours("2000-01-01"), 1);
	reconcile(25);
	reconcile(26);
	adjust(30, -1);
	ck_assert_int_eq(pod_hours("2000-01-01"), 1);
	ck_assert_int_eq(pod_hours("2000-01-02"), 6);
}
END_TEST

START_TEST(a_clock_that_goes_back_takes_nothing_away)
{
	adjust(25, 1);
	adjust(27, 1);
	adjust(20, -1);
	adjust(28, -1);
	ck_assert_int_eq(pod_hours("2000-01-01"), -1);
	ck_assert_int_eq(pod_hours("2000-01-02"), 3);
}
END_TEST

START_TEST(old_days_are_removed)
{
	director.config.ledger_days = 2;
	adjust(0, 1);
	reconcile(3 * 24);
	ck_assert_int_eq(pod_hours("2000-01-01"), -1);
	ck_assert_int_eq(pod_hours("2000-01-02"), 24);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, each_day_gets_its_part_though_no_controller_ran);
	tcase_add_test(tests, a_running_pod_is_counted_once_however_often_the_day_is_opened);
	tcase_add_test(tests, a_clock_that_goes_back_takes_nothing_away);
	tcase_add_test(tests, old_days_are_removed);
}
