#include <stdlib.h>

#include "conf/console/frame.h"
#include "conf/console/grant.h"
#include "conf/director/console/options.h"
#include "regress/unit/unit.h"

static struct console_flow near, far;
static struct buffer arrived;
static uint32_t refused, to_lose;

static void
deliver(struct console_flow *from, struct slice bytes)
{
	struct console_frame frame;

	if (to_lose > 0)
		to_lose--;
	else if (console_flow_take(from == &near ? &far : &near, bytes, &frame) != 0)
		refused++;
	else
		buffer_append_slice(&arrived, frame.payload);
}

/* The counts start just short of wrapping. */
static void
set_up(void)
{
	const uint32_t start = UINT32_MAX - 5;

	near = far =
	    (struct console_flow){ deliver, 60000, start, start, start, start, start, 0, 0 };
	refused = to_lose = 0;
}

static void
tear_down(void)
{
	buffer_free(&arrived);
}

START_TEST(a_sender_waits_for_what_it_sent_to_be_used_up)
{
	static const char bytes[CONSOLE_PAYLOAD_MAX * CONSOLE_WINDOW];

	console_flow_send(&near, CONSOLE_INPUT, (struct slice){ bytes, sizeof(bytes) });
	ck_assert_int_eq(buffer_length(&arrived), sizeof(bytes));
	ck_assert_int_eq(console_flow_room(&near), 0);
	console_flow_use_up(&far);
	ck_assert_int_eq(console_flow_room(&near), CONSOLE_WINDOW);
	ck_assert_int_eq(refused, 0);
}
END_TEST

START_TEST(a_frame_beyond_the_credit_is_refused)
{
	for (int i = 0; i <= CONSOLE_WINDOW; i++)
		console_flow_send(&near, CONSOLE_OUTPUT, SLICE("x"));
	ck_assert_int_eq(buffer_length(&arrived), CONSOLE_WINDOW);
	ck_assert_int_eq(refused, 1);
}
END_TEST

START_TEST(a_lost_frame_shows_at_the_next_sign_of_life)
{
	to_lose = 1;
	console_flow_send(&near, CONSOLE_INPUT, SLICE("lost"));
	ck_assert(console_flow_tick(&near) && refused == 0);
	near.spoke_ms -= near.silence_ms / 2;
	ck_assert(console_flow_tick(&near) && refused == 1);
	near.heard_ms -= near.silence_ms + 1;
	ck_assert(!console_flow_tick(&near));
}
END_TEST

START_TEST(credit_for_what_was_never_sent_is_refused)
{
	far.used++;
	console_flow_send(&far, CONSOLE_CREDIT, SLICE(""));
	ck_assert_int_eq(refused, 1);
}
END_TEST

START_TEST(a_grant_reads_as_it_was_written)
{
	struct console_grant grant = { NULL, "c", "u", false, json_pack("[ss]", "ls", "--"),
		.silence_ms = 9 },
	                     read;

	ck_assert_ptr_null(console_options_read(
	    SLICE("?ticket=x&rows=50&tail=3&term=screen.xterm&follow=0"), true, &grant.options));
	char *text = console_grant_write(&grant);

	ck_assert_int_eq(console_grant_read(slice_of(text), &read), 0);
	ck_assert(json_equal(read.command, grant.command) && read.silence_ms == 9 && !read.logs);
	ck_assert(read.options.terminal && !read.options.follow && read.options.tail == 3);
	ck_assert(read.options.rows == 50 && read.options.columns == 80);
	ck_assert_str_eq(read.options.term, "screen.xterm");
	ck_assert_str_eq(read.challenge, "c");
	json_decref(read.document);
	ck_assert_int_eq(console_grant_read(SLICE("{}"), &read), -EBADMSG);
	json_decref(grant.command);
	free(text);
}
END_TEST

static const char *const bad_options[] = { "?tty=2", "?rows=65536", "?columns=", "?tail=-1",
	"?term=", "?term=../x", "?term=a%00b" };

START_TEST(a_bad_option_is_refused)
{
	struct console_options options;

	ck_assert_ptr_nonnull(console_options_read(slice_of(bad_options[_i]), true, &options));
}
END_TEST

static const char *const bad_commands[] = { "{}", "[1]", "[\"\"]", "[\"a\\u0000b\"]" };

START_TEST(a_bad_command_is_refused)
{
	json_t *command = json_loads(bad_commands[_i], JSON_ALLOW_NUL, NULL);

	ck_assert_ptr_nonnull(command);
	ck_assert_ptr_nonnull(console_command_check(command));
	json_decref(command);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_sender_waits_for_what_it_sent_to_be_used_up);
	tcase_add_test(tests, a_frame_beyond_the_credit_is_refused);
	tcase_add_test(tests, a_lost_frame_shows_at_the_next_sign_of_life);
	tcase_add_test(tests, credit_for_what_was_never_sent_is_refused);
	tcase_add_test(tests, a_grant_reads_as_it_was_written);
	tcase_add_loop_test(tests, a_bad_option_is_refused, 0, COUNT(bad_options));
	tcase_add_loop_test(tests, a_bad_command_is_refused, 0, COUNT(bad_commands));
}
