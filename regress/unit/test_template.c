/* A Workload's running half, and the signed spec and the report that are made of it. */
#include <stdio.h>

#include "conf/director/model/document.h"
#include "conf/director/place/template.h"
#include "conf/placed/state.h"
#include "regress/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* Returns the faults. What is accepted must read the same once it has been stored. */
static const char *
read_text(const char *text, struct pod_template *into)
{
	static char faults[1024];
	struct report report = { 0 };
	struct tree tree = { 0 };
	const struct scope scope = { .report = &report };
	struct pod_template stored;

	ck_assert_int_eq(tree_parse(&tree, "w", slice_of(text), &report), 0);
	template_read(&scope, &tree.documents[0], into);
	if (report.errors == 0) {
		json_t *spec = document_json(&tree.documents[0]);

		ck_assert(template_load(spec, &stored));
		ck_assert_str_eq(stored.digest, into->digest);
		template_free(&stored);
		json_decref(spec);
		template_refuse_secrets(&scope, &tree.documents[0]);
	}
	snprintf(faults, sizeof(faults), "%.*s", (int)buffer_length(&report.lines),
	    buffer_slice(&report.lines).data);
	report_free(&report);
	tree_free(&tree);
	return faults;
}

static const char *
faults_of(const char *more)
{
	static char text[PLACED_TEXT_MAX + 100];
	struct pod_template read;

	snprintf(text, sizeof(text), "%s%s", strstr(more, "image") ? "" : "image: web\n", more);
	const char *faults = read_text(text, &read);

	template_free(&read);
	return faults;
}

START_TEST(an_image_is_enough_and_without_one_nothing_runs)
{
	struct pod_template read;

	ck_assert_str_eq(read_text("image: web:1.2@" DIGEST, &read), "");
	ck_assert(read.replicas == 1 && read.run.cpus == 1 && read.run.memory == 512);
	ck_assert(read.run.grace == 10 && read.run.patience == 60 && !read.run.fenced);
	template_free(&read);
	ck_assert_str_eq(read_text("ports: []", &read), "");
	ck_assert(read.replicas == 0 && read.run.image == NULL);
	template_free(&read);
}
END_TEST

static const char *const refused[][2] = {
	{ "image: /etc", "w:1:8: image: expected NAME" },
	{ "image: ../other/web", "not a path" },
	{ "image: bolt/web", "not a path" },
	{ "image: 'web:../x'", "a tag is" },
	{ "image: web@sha256:12", "64 lower-case" },
	{ "image: orgs", "no image has that name" },
	{ "image: host", "needs a command" },
	{ "image: host:1", "no tag" },
	{ "# no image\ncommand: [a]", "w:2:10: command needs an image" },
	{ "command: python3 app.py", "give a list" },
	{ "command: [[a]]", "expected text" },
	{ "env: {A=B: c}", "a name has no" },
	{ "env: [A=b]", "env takes" },
	{ "env: [{name: A}, {name: A}]", "env has A twice" },
	{ "env: [{name: A, valueFrom: {}}]", "valueFrom" },
	{ "workdir: /a/../b", "absolute path" },
	{ "workdir: a", "absolute path" },
	{ "replicas: 1001", "1000" },
	{ "replicas: 2\nip: 10.0.0.1", "only one replica" },
	{ "size: {memory: 64m}", "from 128m" },
	{ "size: {cpus: 65}", "from 1 to 64" },
	{ "size: {cpu: 1}", "did you mean \"cpus\"" },
	{ "sandbox: namespace", "operator alone" },
	{ "stopTimeout: 6m", "at most 5m" },
	{ "env: {DB_PASSWORD: hunter2}", "w:2:20: the value of DB_PASSWORD looks like a secret" },
	{ "env: [{name: apiKey, value: hunter2}]", "apiKey looks like" },
	{ "env: {A: sk_live_hunter2hunter2}", "A looks like" },
	{ "env: {A: 'postgres://app:hunter2@db/app'}", "A looks like" },
	{ "env: {A: 'https://example.com/?a=b&token=hunter2'}", "A looks like" },
	{ "env: {A: '-----BEGIN PRIVATE KEY----- hunter2'}", "A looks like" },
	{ "env: {A_TOKEN: hunter2, B_TOKEN: x}\nnotSecret: [B_TOKEN]", "A_TOKEN looks like" },
	{ "command: [app, --password, hunter2]", "w:2:28: this argument" },
	{ "command: [curl, -H, 'Authorization: Bearer hunter2']", "this argument" },
};

START_TEST(a_fault_is_named_and_no_secret_is_quoted)
{
	const char *faults = faults_of(refused[_i][0]);

	ck_assert_msg(strstr(faults, refused[_i][1]) != NULL, "%s: %s", refused[_i][0], faults);
	ck_assert_ptr_null(strstr(faults, "hunter2"));
}
END_TEST

static const char *const accepted[] = {
	"env: {PORT: 8080, EMPTY: , LINES: \"a\\nb\", AUTH: none, USE_TOKEN: true}",
	"env: {PASSWORD_FILE: secret.txt, TLS_KEY: /etc/tls/key.pem, MAX_TOKENS: 4096}",
	"env: {URL: 'postgres://application@db/app?sslmode=require', REGION: asia-southeast1}",
	"env: {COMMIT: 0123456789abcdef0123456789abcdef01234567}",
	"env: {SORT_KEY: surname}\nnotSecret: [SORT_KEY]",
	"command: [sh, -c, 'curl -H \"Authorization: Bearer $API_KEY\" http://a/?page=2']",
	"command: [python3, -m, http.server, 8080, '']",
	"command: [app, --key, surname]\nnotSecret: command",
	"workdir: /srv/\nsize: {cpus: 0.5, memory: 1Gi}\nreplicas: 0\nnodeSelector: {rack: 7}",
};

START_TEST(ordinary_specs_pass)
{
	ck_assert_msg(faults_of(accepted[_i])[0] == '\0', "%s", faults_of(accepted[_i]));
}
END_TEST

START_TEST(a_spec_that_could_not_be_signed_is_refused)
{
	static char text[PLACED_TEXT_MAX + 16];

	snprintf(text, sizeof(text), "env: {A: %0*d}", PLACED_TEXT_MAX, 0);
	ck_assert_ptr_nonnull(strstr(faults_of(text), "more than 32 KiB"));
}
END_TEST

START_TEST(only_what_a_pod_is_made_from_replaces_it)
{
	static const char *const others[] = {
		"image: web\nreplicas: 3\nports: [{port: 1}]\nenv: [{name: B, value: 2}, {name: "
		"A}]",
		"image: web\nenv: {A: , B: 3}",
		"image: web\nenv: {A: , B: 2}\ncredentials: [x]",
		"image: web\nenv: {A: , B: 2}\nsize: {memory: 1g}",
	};
	struct pod_template first, other;

	read_text("image: web\nenv: {A: , B: 2}", &first);
	for (size_t i = 0; i < COUNT(others); i++) {
		ck_assert_str_eq(read_text(others[i], &other), "");
		ck_assert_int_eq(strcmp(first.digest, other.digest) == 0, i == 0);
		template_free(&other);
	}
	template_free(&first);
}
END_TEST

static json_t *
write_spec(void)
{
	struct pod_template read;
	struct buffer json = { 0 };

	read_text("image: web\ncommand: [a, '']\nenv: {A: b}\nworkdir: /x\nfencing: true", &read);
	read.run.node = "node-1";
	read.run.pod = "web-1";
	read.run.uid = "uid";
	read.run.tenant = "prod.acme";
	read.run.workload = "web";
	ck_assert_int_eq(placed_spec_write(&read.run, &json), 0);
	json_t *document = json_loadb(buffer_slice(&json).data, buffer_length(&json), 0, NULL);

	template_free(&read);
	buffer_free(&json);
	return document;
}

static const char *const changes[] = {
	"{}",
	"{\"volumes\": [\"/:/host\"]}",
	"{\"image\": \"../web\"}",
	"{\"pod\": \"../web\"}",
	"{\"tenant\": \"prod../x\"}",
	"{\"tenant\": \"prod\"}",
	"{\"workdir\": \"/a/..\"}",
	"{\"cpus\": 4294967297}",
	"{\"memoryMiB\": 0}",
	"{\"command\": [1]}",
	"{\"env\": {\"A=B\": \"c\"}}",
	"{\"fenced\": null}",
};

START_TEST(a_node_reads_what_a_director_writes_and_nothing_else)
{
	json_t *document = write_spec();
	struct placed_spec spec;

	json_object_update_new(document, json_loads(changes[_i], 0, NULL));
	char *text = json_dumps(document, 0);
	const char *fault = placed_spec_read(slice_of(text), &spec);

	ck_assert_msg((fault == NULL) == (_i == 0), "%s", text);
	if (fault == NULL) {
		ck_assert(spec.fenced && spec.memory == 512 && json_array_size(spec.command) == 2);
		ck_assert_str_eq(spec.workdir, "/x");
		ck_assert_str_eq(placed_organization(spec.tenant), "acme");
	}
	placed_spec_free(&spec);
	json_decref(document);
	free(text);
}
END_TEST

START_TEST(a_report_keeps_only_the_words_that_we_know)
{
	struct placed_state sent = { "", PLACED_FAILED, PLACED_EXITED, 3, 7, { { 0 } } },
	                    got = { 0 };

	address_parse(slice_of("10.0.0.1"), &sent.address);
	json_t *report = placed_state_report(&sent);

	ck_assert(placed_state_read(report, &got) && placed_state_equal(&sent, &got));
	json_object_set_new(report, "reason", json_string("Call this number"));
	json_object_set_new(report, "restarts", json_integer(-1));
	ck_assert(placed_state_read(report, &got));
	ck_assert(got.reason == PLACED_NO_REASON && got.restarts == 0);
	json_object_set_new(report, "phase", json_integer(1));
	ck_assert(!placed_state_read(report, &got));
	json_decref(report);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, an_image_is_enough_and_without_one_nothing_runs);
	tcase_add_loop_test(tests, a_fault_is_named_and_no_secret_is_quoted, 0, COUNT(refused));
	tcase_add_loop_test(tests, ordinary_specs_pass, 0, COUNT(accepted));
	tcase_add_test(tests, a_spec_that_could_not_be_signed_is_refused);
	tcase_add_test(tests, only_what_a_pod_is_made_from_replaces_it);
	tcase_add_loop_test(
	    tests, a_node_reads_what_a_director_writes_and_nothing_else, 0, COUNT(changes));
	tcase_add_test(tests, a_report_keeps_only_the_words_that_we_know);
}
