/*
 * The input is a policy file; after a NUL, a second; and after another, any file that they name.
 * It is refused with a cause, or decides the same in a worker and from a bundle.
 */
#include "conf/policy/read.h"
#include "regress/fuzz/decisions.h"
#include "regress/fuzz/faults.h"
#include "regress/fuzz/fields.h"

static int
read_named(void *named, const char *path, struct buffer *contents)
{
	if (path[0] == '/')
		return -EXDEV;
	return buffer_append_slice(contents, *(const struct slice *)named);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = { (const char *)data, size };
	struct policy_file files[2] = { { .path = "a.yaml" }, { .path = "b.yaml" } };
	const struct policy_source source = {
		.files = files, .count = COUNT(files), .read_file = read_named, .context = &rest
	};
	struct report report = { 0 };
	struct policy *policy;

	for (size_t i = 0; i < COUNT(files); i++)
		files[i].text = fields_cut(&rest, '\0');
	const int error = policy_read(&source, &policy, &report);

	REQUIRE((error != 0) == (policy == NULL));
	faults_check(error, &report);
	if (policy != NULL)
		decisions_check_copies(policy);
	policy_free(policy);
	return 0;
}
