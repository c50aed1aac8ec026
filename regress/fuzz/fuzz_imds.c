/* Every answer is one whole response, and without a token the only success is to be given one. */
#include "conf/http/http1.h"
#include "proxy/metadata/imds.h"
#include "proxy/metadata/token.h"
#include "proxy/metadata/tree.h"
#include "regress/fuzz/fuzz.h"
#include "regress/unit/instances.h"

static void
check_response(const struct roster_instance *instance, struct slice text, uint16_t status)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct http_head head = { .fields = fields };
	struct http1_fault fault = { 0 };
	uint32_t scanned = 0;
	const int32_t length = http1_head_length(text, &scanned, &fault);

	REQUIRE(length > 0);
	const struct slice body = slice_after(text, (size_t)length);
	text.length = (size_t)length;
	REQUIRE(http1_parse_response(text, false, &head, &fault) == 0 && head.status == status);
	REQUIRE(body.length == 0 || body.length == head.content_length);
	REQUIRE(status != 200 || token_expiry(instance, body) != 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	const struct roster_instance instance = sample_instance();
	struct imds_call call = { .network = &sample_network, .instance = &instance };
	struct buffer output = { 0 };

	REQUIRE(token_init() == 0);
	const uint16_t status = imds_answer(&call, input, &output);
	if (status != 0)
		check_response(&instance, buffer_slice(&output), status);
	else
		REQUIRE(size < IMDS_HEAD_MAX && buffer_length(&output) == 0);
	buffer_free(&output);

	/* The tree is behind a token, so the input is tried as a path too. */
	const enum tree_kind kind = tree_read(&sample_network, &instance, input, &output);
	REQUIRE((kind == TREE_MISSING) == (buffer_length(&output) == 0));
	buffer_free(&output);
	return 0;
}
