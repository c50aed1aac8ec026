/*
 * However a body is cut, the same bytes come out, as many as went in, with no secret among them.
 * An input is a byte for the framing, a byte for the size of the pieces, a secret, "\n" and a body.
 */
#include "conf/http/syntax.h"
#include "proxy/protocol/mask_body.h"
#include "regress/fuzz/fuzz.h"

#define SECRET_LENGTH_MAX 64
#define BODY_MAX 4096

static bool
run(const struct mask_pattern *pattern, enum mask_framing framing, struct slice text, size_t step,
    struct buffer *out)
{
	struct mask_body body = { .mask = { .patterns = { pattern }, .count = 1 },
		.framing = framing };
	const char *fault = NULL;

	while (text.length > 0 && fault == NULL) {
		const size_t length = step < text.length ? step : text.length;

		fault = mask_body_feed(&body, (struct slice){ text.data, length }, out);
		text = slice_after(text, length);
	}
	if (fault == NULL)
		mask_body_end(&body, out);
	mask_body_free(&body);
	return fault == NULL;
}

static void
check_masked(struct slice secret, enum mask_framing framing, struct slice text, struct slice masked)
{
	REQUIRE(masked.length == text.length);
	for (size_t i = 0; i < text.length; i++)
		REQUIRE(masked.data[i] == text.data[i] || masked.data[i] == MASK_BYTE);
	secret = syntax_trim(secret);
	if (framing == MASK_UNFRAMED && secret.length > 0 &&
	    memchr(secret.data, MASK_BYTE, secret.length) == NULL)
		REQUIRE(memmem(masked.data, masked.length, secret.data, secret.length) == NULL);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer whole = { 0 }, pieces = { 0 };
	struct slice secret;

	if (size < 2 || size > BODY_MAX)
		return 0;
	struct slice text = { (const char *)data + 2, size - 2 };
	if (!syntax_cut(&text, '\n', &secret) || secret.length > SECRET_LENGTH_MAX)
		return 0;

	const enum mask_framing framing = data[0] % 3;
	struct mask_pattern *pattern = mask_pattern_new(secret);
	const bool passed = run(pattern, framing, text, BODY_MAX, &whole);

	REQUIRE(run(pattern, framing, text, data[1] % 16U + 1, &pieces) == passed);
	if (passed) {
		REQUIRE(slice_equal(buffer_slice(&whole), buffer_slice(&pieces)));
		check_masked(secret, framing, text, buffer_slice(&whole));
	}
	mask_pattern_free(pattern);
	buffer_free(&whole);
	buffer_free(&pieces);
	return 0;
}
