/* The input is a Workload's spec, a signed spec's JSON, and a node's report. */
#include "conf/director/model/document.h"
#include "conf/director/place/template.h"
#include "conf/placed/state.h"
#include "regress/fuzz/fuzz.h"

/* Whatever a director admits, it can load again, and a node will run. */
static void
check_admitted(const struct node *document, const struct pod_template *admitted)
{
	json_t *stored = document_json(document);
	struct placed_spec run = admitted->run, received;
	struct pod_template loaded;
	struct buffer json = { 0 };

	REQUIRE(template_load(stored, &loaded));
	REQUIRE(strcmp(loaded.digest, admitted->digest) == 0);
	run.node = run.pod = run.uid = run.workload = "a";
	run.tenant = "a.a";
	if (run.image != NULL) {
		REQUIRE(placed_spec_write(&run, &json) == 0);
		REQUIRE(placed_spec_read(buffer_slice(&json), &received) == NULL);
		placed_spec_free(&received);
	}
	buffer_free(&json);
	template_free(&loaded);
	json_decref(stored);
}

static void
read_workload(struct slice text)
{
	struct report report = { 0 };
	struct tree tree = { 0 };
	const struct scope scope = { .report = &report };
	struct pod_template read;

	if (tree_parse(&tree, "w", text, &report) == 0 && tree.count > 0 &&
	    field_map(&scope, &tree.documents[0], NULL)) {
		template_read(&scope, &tree.documents[0], &read);
		if (report.errors == 0) {
			check_admitted(&tree.documents[0], &read);
			template_refuse_secrets(&scope, &tree.documents[0]);
		}
		template_free(&read);
	}
	report_free(&report);
	tree_free(&tree);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice text = { (const char *)data, size };
	json_t *report = json_loadb(text.data, size, 0, NULL);
	struct placed_state state;
	struct placed_spec spec;

	read_workload(text);
	if (placed_spec_read(text, &spec) == NULL)
		REQUIRE(strchr(spec.image, '/') == NULL && strchr(spec.tenant, '/') == NULL);
	placed_spec_free(&spec);
	if (placed_state_read(report, &state))
		REQUIRE(state.phase < PLACED_PHASES && state.reason < PLACED_REASONS);
	json_decref(report);
	return 0;
}
