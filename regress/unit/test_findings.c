#include <stdio.h>

#include "conf/findings/read.h"
#include "conf/findings/write.h"
#include "privsep/slice.h"
#include "regress/unit/unit.h"

#define TOKEN "0123456789abcdef0123456789abcdef"
#define HOSTILE "ghp_" TOKEN " \x1b[2J\n\xff"

static const struct finding_draft example = {
	.facts = { .count = 2,
	    .first_ms = 1700000000123,
	    .last_ms = 1700000005456,
	    .behavior = BEHAVIOR_NETWORK,
	    .pid = 41,
	    .port = 443 },
	.texts = { [FINDING_POLICY] = { "p", 1 },
	    [FINDING_TENANT] = { "t", 1 },
	    [FINDING_POD] = { "web", 3 },
	    [FINDING_UID] = { "7", 1 },
	    [FINDING_TARGET] = { "a.example", 9 } },
};

static struct finding *
make(enum finding_text which, struct slice text)
{
	struct finding_draft draft = example;

	draft.texts[which] = text;
	return finding_make(&draft);
}

/* A bar ends an argument. With no second text, the first is to stay as it is. */
static const char *const commands[][2] = {
	{ "curl|-H|Authorization: Bearer abc def|x", "curl -H Authorization: [redacted] x" },
	{ "curl|-HX-Api-Key:abc|x", "curl -HX-Api-Key:[redacted] x" },
	{ "curl|--header=Cookie: a=b; c=d|x", "curl --header=Cookie: [redacted] x" },
	{ "curl|-u|bob:pw 1|x", "curl -u bob:[redacted] x" },
	{ "curl|-ubob:abc|x", "curl -ubob:[redacted] x" },
	{ "curl|-su|bob:abc|x", "curl -su bob:[redacted] x" },
	{ "curl|--user|abc:|x", "curl --user [redacted]: x" },
	{ "curl|https://bob:abc@h/p?q=1#f", "curl https://[redacted]@h/p?[redacted]" },
	{ "git|clone|https://abc@h/r.git", "git clone https://[redacted]@h/r.git" },
	{ "psql|postgres://u:a/b@c@db/x", "psql postgres://[redacted]@db/x" },
	{ "psql|postgres://u:a#b@db/x", "psql postgres://[redacted]@db/x" },
	{ "app|root:abc@tcp(db)/x", "app root:[redacted]@tcp(db)/x" },
	{ "curl|h/p?code=abc", "curl h/p?[redacted]" },
	{ "curl|https://hooks.slack.com/services/T/B/x",
	    "curl https://hooks.slack.com/[redacted]" },
	{ "curl|-d|{\"user\":\"u\",\"password\": \"a \\\" b\"}",
	    "curl -d {\"user\":\"u\",\"password\": \"[redacted]\"}" },
	{ "curl|-d|user=u&client_secret=abc", "curl -d user=u&client_secret=[redacted]" },
	{ "app|--password=a b|x", "app --password=[redacted] x" },
	{ "app|--api-key|a b|x", "app --api-key [redacted] x" },
	{ "app|--dbPassword|abc|x", "app --dbPassword [redacted] x" },
	{ "java|-Ddb.password=abc|x", "java -Ddb.password=[redacted] x" },
	{ "env|PGPASSWORD=abc|AWS_SECRET_ACCESS_KEY=a/b|x",
	    "env PGPASSWORD=[redacted] AWS_SECRET_ACCESS_KEY=[redacted] x" },
	{ "aws|configure|set|aws_secret_access_key|abc",
	    "aws configure set aws_secret_access_key [redacted]" },
	{ "mysql|-u|root|-pabc|db", "mysql -u root -p[redacted] db" },
	{ "/usr/bin/sshpass|-p|abc|ssh", "/usr/bin/sshpass -p [redacted] ssh" },
	{ "env|API_KEYS=abc|DBPASS=abc|DBPWD=abc|app|--tokens=abc",
	    "env API_KEYS=[redacted] DBPASS=[redacted] DBPWD=[redacted] app --tokens=[redacted]" },
	{ "git|config|user.password|abc", "git config user.password [redacted]" },
	{ "curl|https://u:a'b@h/", "curl https://[redacted]@h/" },
	{ "curl|-d|{\"password\":[\"a\", \"b\"]}", "curl -d {\"password\":[redacted]}" },
	{ "sh|-c|curl -u \"bob:a b\" x", "sh -c curl -u \"bob:[redacted]\" x" },
	{ "redis-cli|-a|abc", "redis-cli -a [redacted]" },
	{ "openssl|enc|-pass|pass:abc", "openssl enc -pass [redacted]" },
	{ "sh|-c|export TOKEN='a b'; app --secret abc x",
	    "sh -c export TOKEN='[redacted]'; app --secret [redacted] x" },
	{ "sh|-c|curl -H \"Authorization: Basic abc\" x",
	    "sh -c curl -H \"Authorization: [redacted]\" x" },
	{ "psql|-c|ALTER USER u PASSWORD 'a b'", "psql -c ALTER USER u PASSWORD '[redacted]'" },
	{ "echo|-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----|x",
	    "echo [redacted] x" },
	{ "echo|eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ." TOKEN "|AKIAIOSFODNN7EXAMPLE",
	    "echo [redacted] [redacted]" },
	{ "echo|sk-proj-" TOKEN "|x%20ghp_" TOKEN, "echo [redacted] x%20[redacted]" },
	{ "echo|a:nova_stripe-live_" TOKEN, "echo a:[redacted]" },
	{ "echo|a\tb\x1b\xc2\x9b\xe2\x80\xae\xff\xc3\xa9",
	    "echo a\\x09b\\x1b\\xc2\\x9b\\xe2\\x80\\xae\\xff\xc3\xa9" },
	{ "cat /etc/passwd /run/secrets/token ./key.pem x" },
	{ "mkdir -p /tmp/a" },
	{ "app --token-file /run/t --password-stdin --keyboard us --author me" },
	{ "pip install sk-learn-extras-and-friends --region asia-southeast1-production" },
	{ "curl http://h:8080/@scope/name" },
	{ "docker pull nginx:1@sha256:" TOKEN },
};

START_TEST(arguments_lose_their_secrets_and_nothing_else)
{
	const char *given = commands[_i][0], *shown = commands[_i][commands[_i][1] != NULL];
	char text[256];
	const size_t length = snprintf(text, sizeof(text), "%s", given) + 1;

	for (size_t i = 0; i < length; i++)
		text[i] = text[i] == (given == shown ? ' ' : '|') ? '\0' : text[i];
	struct finding *finding = make(FINDING_ARGUMENTS, (struct slice){ text, length });
	struct finding *again = make(FINDING_ARGUMENTS, slice_of(shown));

	ck_assert_str_eq(finding_text(finding, FINDING_ARGUMENTS), shown);
	ck_assert_str_eq(finding_text(again, FINDING_ARGUMENTS), shown);
	finding_free(finding);
	finding_free(again);
}
END_TEST

START_TEST(a_secret_on_the_next_line_is_found)
{
	struct finding *finding =
	    make(FINDING_ARGUMENTS, SLICE("app --token \\\n  abc -d {\"key\":\n\t\"abc\"}"));

	ck_assert_ptr_null(strstr(finding_text(finding, FINDING_ARGUMENTS), "abc"));
	finding_free(finding);
}
END_TEST

static const char *const targets[][2] = {
	{ "/tmp/token=abc/file", "/tmp/token=[redacted]/file" },
	{ "/tmp/ghp_" TOKEN "/x", "/tmp/[redacted]/x" },
	{ "akiaiosfodnn7example.evil.example", "[redacted].evil.example" },
	{ "/tmp/a\nb", "/tmp/a\\x0ab" },
	{ "/tmp/a\xf3\xa0\x81\x81\xc2\xad", "/tmp/a\\xf3\\xa0\\x81\\x81\\xc2\\xad" },
	{ "/home/u/.ssh/id_rsa" },
	{ "/var/run/secrets/kubernetes.io/serviceaccount/token" },
	{ "/nix/store/" TOKEN "-glibc/lib/libc.so.6" },
	{ "/usr/lib/node_modules/@types/a:b@c/api_key x?.js" },
	{ "/usr/lib/python3/dist-packages/hf_transfer_internationalization_helpers/x.py" },
	{ "auth.token.example.com" },
	{ "asia-southeast1-aiplatform.googleapis.com" },
	{ "2001:db8::1" },
	{ "tls/h2" },
};

START_TEST(a_target_is_exact_unless_it_was_changed)
{
	const bool changed = targets[_i][1] != NULL;
	struct finding *finding = make(FINDING_TARGET, slice_of(targets[_i][0]));

	ck_assert_str_eq(finding_text(finding, FINDING_TARGET), targets[_i][changed]);
	ck_assert(finding_facts(finding)->inexact == changed);
	finding_free(finding);
}
END_TEST

static void
write_both(struct buffer *text, struct finding *finding, uint64_t dropped)
{
	struct pile pile = { 0 };

	finding_write_line(text, finding);
	ck_assert_int_eq(pile_add(&pile, finding), 0);
	findings_write_report(text, &pile, 1, dropped);
	pile_free(&pile);
}

/* It runs for every text that there is, so a new one cannot be left out. */
START_TEST(no_text_escapes_redaction)
{
	struct finding_draft draft = example;
	char name[REPORT_NAME_SIZE];
	struct buffer text = { 0 };

	draft.texts[_i] = SLICE(HOSTILE " ../its-own-token");
	draft.secret = SLICE("its-own-token");
	struct finding *finding = finding_make(&draft);

	ck_assert_str_eq(finding_text(finding, _i), "[redacted] \\x1b[2J\\x0a\\xff ../[redacted]");
	ck_assert_ptr_null(strchr(finding_report_name(finding, name), '/'));
	write_both(&text, finding, 0);
	buffer_printf(&text, "%s", name);
	ck_assert_ptr_nonnull(strstr(text.storage, "[redacted]"));
	ck_assert_ptr_null(strstr(text.storage, TOKEN));
	ck_assert_ptr_null(strstr(text.storage, "its-own-token"));
	buffer_free(&text);
}
END_TEST

START_TEST(another_policy_has_a_finding_of_its_own)
{
	struct finding_draft draft = example;
	struct finding *first = finding_make(&draft);
	struct finding *second = finding_for_policy(first, SLICE(HOSTILE), true);

	draft.texts[FINDING_POLICY] = SLICE(HOSTILE);
	draft.facts.enforced = true;
	struct finding *direct = finding_make(&draft);

	for (size_t i = 0; i < FINDING_TEXTS; i++)
		ck_assert_str_eq(finding_text(second, i), finding_text(direct, i));
	ck_assert_str_eq(finding_fingerprint(second), finding_fingerprint(direct));
	ck_assert_str_ne(finding_fingerprint(second), finding_fingerprint(first));
	finding_free(first);
	finding_free(second);
	finding_free(direct);
}
END_TEST

START_TEST(a_report_has_a_name_that_kubernetes_takes)
{
	struct buffer text = { 0 };

	write_both(&text, make(FINDING_POD, SLICE("My_pod..1.")), 0);
	ck_assert_ptr_nonnull(strstr(text.storage, "\"name\":\"nova-my-pod--1--7\""));
	buffer_free(&text);
}
END_TEST

/* Whoever widens either must first see that no text has got past the enum. */
START_TEST(a_draft_has_no_other_way_in)
{
	ck_assert_uint_eq(sizeof(struct finding_facts), 40);
	ck_assert_uint_eq(sizeof(struct finding_draft),
	    sizeof(struct finding_facts) + (FINDING_TEXTS + 1) * sizeof(struct slice));
}
END_TEST

START_TEST(the_longest_path_is_whole_and_a_longer_text_is_cut)
{
	static char text[2 * FINDING_TEXT_MAX];

	memset(text, 1, sizeof(text));
	struct finding *whole =
	    make(FINDING_TARGET, (struct slice){ text, OBSERVATION_TARGET_MAX });
	struct finding *cut = make(FINDING_TARGET, (struct slice){ text, sizeof(text) });

	ck_assert_uint_eq(strlen(finding_text(whole, FINDING_TARGET)), 4 * OBSERVATION_TARGET_MAX);
	ck_assert_uint_lt(strlen(finding_text(cut, FINDING_TARGET)), FINDING_TEXT_MAX);
	ck_assert_ptr_nonnull(strstr(finding_text(cut, FINDING_TARGET), "\\x01..."));
	finding_free(whole);
	finding_free(cut);
}
END_TEST

START_TEST(repeats_are_one_finding_and_the_stalest_goes_first)
{
	struct finding_draft later = example;
	struct pile pile = { 0 };

	later.facts.first_ms = later.facts.last_ms = example.facts.last_ms + 1;
	later.facts.port = 80;
	pile_add(&pile, finding_make(&example));
	pile_add(&pile, make(FINDING_POLICY, SLICE("q")));
	pile_add(&pile, make(FINDING_TARGET, SLICE("/token=one")));
	pile_add(&pile, make(FINDING_TARGET, SLICE("/token=two")));
	pile_add(&pile, finding_make(&later));
	ck_assert_uint_eq(pile.entries.count, 3);
	ck_assert_uint_eq(pile_trim(&pile, 1, SIZE_MAX), 6);
	const struct finding_facts *facts = finding_facts(pile.oldest->finding);

	ck_assert(facts->count == 4 && facts->port == 80);
	ck_assert(
	    facts->first_ms == example.facts.first_ms && facts->last_ms == later.facts.last_ms);
	ck_assert_uint_eq(pile_trim(&pile, 1, 1), 4);
	pile_free(&pile);
}
END_TEST

static int
take_line(struct finding *finding, void *lines)
{
	finding_write_line(lines, finding);
	finding_free(finding);
	return 0;
}

START_TEST(a_line_and_a_report_read_back_the_same)
{
	struct buffer text = { 0 }, lines = { 0 }, expected = { 0 };
	struct findings_reader reader = { .take = take_line, .context = &lines };
	struct finding_draft draft = example;

	for (size_t i = 0; i < FINDING_TEXTS; i++)
		draft.texts[i] = slice_after(SLICE("abcdefghijklmnop\"\\ " HOSTILE), i);
	draft.facts.enforced = true;
	take_line(finding_make(&draft), &expected);
	take_line(finding_make(&draft), &expected);
	buffer_append_slice(&text, SLICE("\xef\xbb\xbf[]\r\n"));
	write_both(&text, finding_make(&draft), 9);
	ck_assert_int_eq(findings_read(buffer_slice(&text), &reader), 0);
	ck_assert_str_eq(lines.storage, expected.storage);
	ck_assert_uint_eq(reader.dropped, 9);
	buffer_free(&text);
	buffer_free(&lines);
	buffer_free(&expected);
}
END_TEST

static const struct {
	const char *text, *why;
	int error;
} damage[] = {
	{ "[]\n\n{\"a\":", "line 3: this is not JSON", -EBADMSG },
	{ "[3]", "line 1, finding 1: \"behavior\" is missing or invalid", -EBADMSG },
	{ "{\"behavior\":\"dns\",\"count\":-1}",
	    "line 1, finding 1: \"count\" is missing or invalid", -EBADMSG },
	{ "{\"behavior\":\"dns\",\"count\":1,\"first_time\":\"today\"}",
	    "line 1, finding 1: \"first_time\" is missing or invalid", -EBADMSG },
	{ "{\"apiVersion\":\"openreports.io/v1alpha1\",\"metadata\":{\"annotations\":"
	  "{\"nova-runtime/format\":\"2\"}}}",
	    "line 1: this is not a report with nova-runtime/format 1", -EPROTONOSUPPORT },
};

START_TEST(damage_is_named_with_its_place)
{
	struct findings_reader reader = { .take = take_line };

	ck_assert_int_eq(findings_read(slice_of(damage[_i].text), &reader), damage[_i].error);
	ck_assert_str_eq(reader.why, damage[_i].why);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(
	    tests, arguments_lose_their_secrets_and_nothing_else, 0, COUNT(commands));
	tcase_add_loop_test(tests, a_target_is_exact_unless_it_was_changed, 0, COUNT(targets));
	tcase_add_loop_test(tests, no_text_escapes_redaction, 0, FINDING_TEXTS);
	tcase_add_test(tests, another_policy_has_a_finding_of_its_own);
	tcase_add_test(tests, a_report_has_a_name_that_kubernetes_takes);
	tcase_add_test(tests, a_secret_on_the_next_line_is_found);
	tcase_add_test(tests, a_draft_has_no_other_way_in);
	tcase_add_test(tests, the_longest_path_is_whole_and_a_longer_text_is_cut);
	tcase_add_test(tests, repeats_are_one_finding_and_the_stalest_goes_first);
	tcase_add_test(tests, a_line_and_a_report_read_back_the_same);
	tcase_add_loop_test(tests, damage_is_named_with_its_place, 0, COUNT(damage));
}
