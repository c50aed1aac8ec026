/* Any data.json that is taken can be decided from, sent to a worker, and written again. */
#include "conf/bundle/data.h"
#include "regress/fuzz/decisions.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *tree = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
	struct report report = { 0 };
	struct policy *policy;

	REQUIRE((data_read(tree, &policy, &report) == 0) == (report.errors == 0));
	json_decref(tree);
	report_free(&report);
	if (policy != NULL)
		decisions_check_copies(policy);
	policy_free(policy);
	return 0;
}
