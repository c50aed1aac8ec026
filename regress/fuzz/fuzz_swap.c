/* Whatever a request holds, a secret lands only where its credential says, and breaks no line. */
#include <errno.h>

#include "conf/http/http1.h"
#include "proxy/protocol/swap.h"
#include "regress/fuzz/fuzz.h"

static const char *const names[] = { "key" };
static const struct policy_credential credential = {
	.headers = names, .query = names, .header_count = 1, .query_count = 1
};

static size_t
count_separators(struct slice text)
{
	size_t count = 0;

	for (size_t i = 0; i < text.length; i++)
		count += strchr("&;=# \r\n", text.data[i]) != NULL;
	return count;
}

static void
check_field(const struct http_field *before, const struct http_field *after)
{
	REQUIRE(memchr(after->value.data, '\n', after->value.length) == NULL);
	REQUIRE(slice_equal(before->value, after->value) || before->kind == FIELD_AUTHORIZATION ||
	    (before->kind == FIELD_OTHER && slice_equal_folded(before->name, SLICE("key"))));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct http_field fields[HTTP_FIELDS_MAX], before[HTTP_FIELDS_MAX];
	const struct swap swaps[] = { { &credential, SLICE("ONE"), SLICE("a&b=TWO #c") },
		{ &credential, SLICE("TWO"), SLICE("line\r\nbreak") } };
	struct http_head head = { .fields = fields };
	struct buffer storage = { 0 };
	struct http1_fault fault;

	if (size > HTTP_HEAD_MAX ||
	    http1_parse_request((struct slice){ (const char *)data, size }, &head, &fault) != 0)
		return 0;
	memcpy(before, fields, head.field_count * sizeof(fields[0]));

	const struct slice query = head.query;
	const int32_t swapped = swap_request(&head, swaps, COUNT(swaps), &storage);

	REQUIRE(swapped >= 0 || swapped == -EILSEQ || swapped == -E2BIG);
	if (swapped >= 0) {
		REQUIRE(count_separators(head.query) == count_separators(query));
		REQUIRE(swapped > 0 || slice_equal(head.query, query));
		for (size_t i = 0; i < head.field_count; i++)
			check_field(&before[i], &fields[i]);
	}
	buffer_free(&storage);
	return 0;
}
