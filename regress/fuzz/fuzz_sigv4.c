/* Any input is tried as an access key and as a request. What is signed can be read back. */
#include "conf/http/fields.h"
#include "conf/http/http1.h"
#include "conf/http/syntax.h"
#include "proxy/protocol/sigv4.h"
#include "regress/fuzz/fuzz.h"

static void
try_key(struct slice text)
{
	struct aws_key key;
	const bool read = aws_key_parse(text, &key) == NULL;

	REQUIRE(read == (key.parts[AWS_KEY_ID] != NULL) && read == (key.parts[AWS_SECRET] != NULL));
	for (size_t i = 0; i < AWS_PARTS; i++)
		REQUIRE(key.parts[i] == NULL || syntax_all(slice_of(key.parts[i]), SYNTAX_TEXT));
	aws_key_free(&key);
}

static void
try_request(struct slice text)
{
	static struct http_field fields[HTTP_FIELDS_MAX + 1];
	static char id[] = "ID", secret[] = "SECRET";
	const struct aws_key key = { { id, secret, NULL } };
	struct http_head head = { .fields = fields };
	struct sigv4_claim claim, again;
	struct buffer signature = { 0 };
	struct http1_fault fault;

	if (text.length > HTTP_HEAD_MAX || http1_parse_request(text, &head, &fault) != 0)
		return;
	const struct http_field *field = fields_find(&head, SLICE("Authorization"));
	if (field == NULL || sigv4_parse(field->value, &claim) != NULL)
		return;
	fields_set(&head, SLICE("X-Amz-Date"), SLICE("20200101T000000Z"));
	REQUIRE(sigv4_sign(&head, &claim, &key, SLICE("UNSIGNED-PAYLOAD"), &signature) == 0);
	REQUIRE(syntax_all(buffer_slice(&signature), SYNTAX_TEXT));
	REQUIRE(sigv4_parse(buffer_slice(&signature), &again) == NULL ||
	    again.signed_names.length > SIGV4_NAMES_MAX);
	REQUIRE(
	    slice_equal(again.region, claim.region) && slice_equal(again.service, claim.service));
	buffer_free(&signature);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_key((struct slice){ (const char *)data, size });
	try_request((struct slice){ (const char *)data, size });
	return 0;
}
