#include "conf/director/hub/description.h"
#include "regress/unit/unit.h"

/* Sends it through a frame. */
static struct message *
carried(struct message *message)
{
	struct buffer wire = { 0 };

	ck_assert_int_eq(session_frame_append(&wire, message), 0);
	ck_assert_int_eq(session_frame_take(&wire, SESSION_UP_MAX, message), 0);
	ck_assert_uint_eq(buffer_length(&wire), 0);
	return message;
}

START_TEST(a_frame_has_these_bytes_and_is_taken_only_whole)
{
	const struct slice bytes = SLICE("\0\0\0\x0b\xdd\0\0\0\x04\x01\x25\x07\xcd\x3a\x98");
	struct buffer wire = { 0 };
	struct session_lease lease;
	struct message message;

	session_put_lease(&message, &(struct session_lease){ 7, 15000 });
	session_frame_append(&wire, &message);
	ck_assert(slice_equal(buffer_slice(&wire), bytes));
	buffer_free(&wire);
	for (size_t i = 0; i < bytes.length; i++) {
		ck_assert_int_eq(session_frame_take(&wire, 11, &message), -EAGAIN);
		buffer_append(&wire, bytes.data + i, 1);
	}
	ck_assert_int_eq(session_frame_take(&wire, 11, &message), 0);
	ck_assert_int_eq(session_get_lease(&message, &lease), 0);
	ck_assert(lease.stamp == 7 && lease.lease_ms == 15000);
	message_free(&message);
	buffer_append(&wire, bytes.data, 4);
	ck_assert_int_eq(session_frame_take(&wire, 10, &message), -EMSGSIZE);
	buffer_free(&wire);
	buffer_append(&wire, "\0\0\0\0", 4);
	ck_assert_int_eq(session_frame_take(&wire, 10, &message), -EBADMSG);
}
END_TEST

START_TEST(what_a_node_writes_stays_printable)
{
	struct session_outcome outcome = { DIRECTIVE_POD, "pod", 1, OUTCOME_FAILED,
		"caf\xc3\xa9\n\x1b[2J\xff\xc2\x9b" };
	struct message message;

	session_put_outcome(&message, &outcome);
	ck_assert_int_eq(session_get_outcome(carried(&message), &outcome), 0);
	ck_assert_str_eq(outcome.why, "caf\xc3\xa9??[2J???");
	message_free(&message);
}
END_TEST

static const struct session_outcome bad_outcomes[] = {
	{ DIRECTIVE_POD, "", 1, OUTCOME_APPLIED, "" },
	{ DIRECTIVE_POD, "a\nb", 1, OUTCOME_APPLIED, "" },
	{ DIRECTIVE_POD, "pod", UINT64_MAX, OUTCOME_APPLIED, "" },
	{ DIRECTIVE_POD, "pod", 1, 0, "" },
	{ DIRECTIVE_POD, "pod", 1, OUTCOME_REMOVED + 1, "" },
};

START_TEST(a_bad_outcome_is_refused)
{
	struct session_outcome outcome;
	struct message message;

	session_put_outcome(&message, &bad_outcomes[_i]);
	ck_assert_int_eq(session_get_outcome(carried(&message), &outcome), -EBADMSG);
	message_free(&message);
}
END_TEST

/* Two readers must not find two addresses in one report. */
static const char *const bad_states[] = { "", "[]", "{", "{\"address\":1,\"address\":2}",
	"{\"a\":\"\\u0000\"}" };

START_TEST(a_report_is_one_plain_object)
{
	struct session_report report;
	struct message message;

	message_start(&message, SESSION_REPORT);
	message_put_number(&message, DIRECTIVE_POD);
	message_put_string(&message, "pod");
	message_put_string(&message, bad_states[_i]);
	ck_assert_int_eq(session_get_report(carried(&message), &report), -EBADMSG);
	ck_assert_ptr_null(report.state);
	message_free(&message);
}
END_TEST

START_TEST(a_node_has_a_dns_name)
{
	static const char *const good[] = { "a", "node-1", "n1.rack-2.example", "7" };
	static const char *const bad[] = { "", "A", "-a", "a-", "a..b", "a.-b", "a-.b", ".a", "a_b",
		"a/b", "a234567890123456789012345678901234567890123456789012345678901234" };

	for (size_t i = 0; i < COUNT(good); i++)
		ck_assert_msg(session_is_node_name(good[i]), "%s", good[i]);
	for (size_t i = 0; i < COUNT(bad); i++)
		ck_assert_msg(!session_is_node_name(bad[i]), "%s", bad[i]);
}
END_TEST

#define SUBNET "{\"subnet\":\"10.1.0.0/24\""
static const struct {
	const char *said, *kept_or_why;
} descriptions[] = {
	{ SUBNET ",\"connected\":false,\"later\":1}", SUBNET "}" },
	{ SUBNET ",\"images\":[\"a\",{\"name\":\"b\"}]}",
	    SUBNET ",\"images\":[\"a\",{\"name\":\"b\"}]}" },
	{ "{}", "subnet must be" },
	{ "{\"subnet\":\"0.0.0.0/0\"}", "subnet must be" },
	{ "{\"subnet\":\"8.0.0.0/7\"}", "subnet must be" },
	{ "{\"subnet\":\"fd00::/120\"}", "subnet must be" },
	{ "{\"subnet\":\"169.254.7.0/24\"}", "subnet must be" },
	{ "{\"subnet\":\"169.0.0.0/8\"}", "subnet must be" },
	{ "{\"subnet\":\"224.0.0.0/24\"}", "subnet must be" },
	{ SUBNET ",\"capacity\":{\"pods\":-1}}", "\"capacity\" must be" },
	{ SUBNET ",\"capacity\":{\"pods\":9223372036854775807}}", "\"capacity\" must be" },
	{ SUBNET ",\"capabilities\":\"vm\"}", "\"capabilities\" must be" },
	{ SUBNET ",\"version\":\"\\u001b\"}", "\"version\" must be" },
	{ SUBNET ",\"images\":[{}]}", "\"images\" must be" },
};

START_TEST(a_description_is_cut_down_or_refused)
{
	json_t *said = json_loads(descriptions[_i].said, 0, NULL);
	json_t *wanted = json_loads(descriptions[_i].kept_or_why, 0, NULL);
	char why[SESSION_TEXT_SIZE] = "";
	struct prefix subnet;
	json_t *kept = description_read(said, &subnet, why);

	if (wanted != NULL)
		ck_assert(json_equal(kept, wanted));
	else
		ck_assert_msg(kept == NULL && strstr(why, descriptions[_i].kept_or_why), "%s", why);
	json_decref(said);
	json_decref(wanted);
	json_decref(kept);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_frame_has_these_bytes_and_is_taken_only_whole);
	tcase_add_test(tests, what_a_node_writes_stays_printable);
	tcase_add_loop_test(tests, a_bad_outcome_is_refused, 0, COUNT(bad_outcomes));
	tcase_add_loop_test(tests, a_report_is_one_plain_object, 0, COUNT(bad_states));
	tcase_add_test(tests, a_node_has_a_dns_name);
	tcase_add_loop_test(tests, a_description_is_cut_down_or_refused, 0, COUNT(descriptions));
}
