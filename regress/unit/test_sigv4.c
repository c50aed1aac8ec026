#include <stdlib.h>

#include "conf/http/http1.h"
#include "proxy/protocol/sigv4.h"
#include "regress/unit/unit.h"

/* The key of AWS's published test suite for Signature Version 4. */
#define SUITE_KEY \
	"aws_access_key_id=AKIDEXAMPLE\n" \
	"aws_secret_access_key=wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"
#define VANILLA "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"

static struct buffer signature;

static const char *
sign(const char *service, const char *target, const char *lines)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	const struct sigv4_claim claim = { .region = SLICE("us-east-1"),
		.service = slice_of(service),
		.signed_names = SLICE("host;my-field;keep-alive;content-length") };
	struct http_head head = { .fields = fields };
	struct buffer request = { 0 };
	struct http1_fault fault;
	struct aws_key key;
	char empty[SIGV4_HASH_SIZE];

	buffer_free(&signature);
	buffer_printf(&request,
	    "GET %s HTTP/1.1\r\nHost: example.amazonaws.com\r\n%sX-Amz-Date: "
	    "20150830T123600Z\r\n\r\n",
	    target, lines);
	ck_assert_int_eq(http1_parse_request(buffer_slice(&request), &head, &fault), 0);
	ck_assert_pstr_eq(aws_key_parse(SLICE(SUITE_KEY), &key), NULL);
	ck_assert_int_eq(sigv4_hash(SLICE(""), empty), 0);
	ck_assert_int_eq(sigv4_sign(&head, &claim, &key, slice_of(empty), &signature), 0);
	aws_key_free(&key);
	buffer_free(&request);
	return buffer_slice(&signature).data;
}

START_TEST(test_published_signatures)
{
	ck_assert_str_eq(sign("service", "/", ""),
	    "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, "
	    "SignedHeaders=host;x-amz-date, Signature=" VANILLA);
	ck_assert_ptr_nonnull(strstr(sign("service", "/?Param2=value2&Param1=value1", ""),
	    "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"));
}
END_TEST

static const struct {
	const char *service, *target, *lines, *other_target, *other_lines;
	bool same;
} pairs[] = {
	{ "service", "/a/./b/../c//", "", "/a/c/", "", true },
	{ "service", "/a/..", "", "/?", "", true },
	{ "service", "/a/", "", "/a", "", false },
	{ "service", "/a$", "", "/a%24", "", false },
	{ "s3", "/a$", "", "/a%24", "", true },
	{ "s3", "/a//b", "", "/a/b", "", false },
	{ "s3", "/?b=2&a-b&b=1&&a=%2f+%7E%", "", "/?a=/%20~%25&a-b=&b=1&b=2", "", true },
	{ "s3", "/", "My-Field: a \t b\r\nmy-field: c\r\n", "/", "MY-FIELD: a b,c\r\n", true },
	{ "s3", "/", "My-Field: a\r\nMy-Field: c\r\n", "/", "My-Field: c,a\r\n", false },
	{ "s3", "/", "Keep-Alive: 1\r\nUser-Agent: a\r\n", "/", "", true },
	{ "s3", "/", "X-Amz-Acl: private\r\n", "/", "", false },
	{ "s3", "/", "Content-Length: 00\r\n", "/", "Content-Length: 0\r\n", true },
	{ "s3", "/", "Content-Length: 0\r\n", "/", "", false },
};

START_TEST(test_spellings_that_sign_alike)
{
	char *first = strdup(sign(pairs[_i].service, pairs[_i].target, pairs[_i].lines));
	const char *second = sign(pairs[_i].service, pairs[_i].other_target, pairs[_i].other_lines);

	ck_assert_int_eq(strcmp(first, second) == 0, pairs[_i].same);
	free(first);
}
END_TEST

START_TEST(test_claims)
{
	static const char *const bad[] = { "", "Bearer x", "AWS4-HMAC-SHA256",
		"AWS4-HMAC-SHA256 Credential=k/d/r/s/aws4_request",
		"AWS4-HMAC-SHA256 Credential=k/d//s/aws4_request, SignedHeaders=host",
		"AWS4-HMAC-SHA256 Credential=k/d/r/s/x/aws4_request, SignedHeaders=host" };
	struct sigv4_claim claim;

	for (size_t i = 0; i < COUNT(bad); i++)
		ck_assert_ptr_nonnull(sigv4_parse(slice_of(bad[i]), &claim));
	ck_assert_ptr_null(sigv4_parse(
	    SLICE("AWS4-HMAC-SHA256 Credential=k/d/r/s/aws4_request,SignedHeaders=a;b,Signature=0"),
	    &claim));
	assert_slice(claim.region, "r");
	assert_slice(claim.service, "s");
	assert_slice(claim.signed_names, "a;b");
}
END_TEST

static const struct {
	const char *text, *token, *fault;
} keys[] = {
	{ "aws_access_key_id=I\naws_secret_access_key=S", NULL, NULL },
	{ "[ci]\r\n# aws_session_token = old\r\nAWS_ACCESS_KEY_ID = I \r\n"
	  "aws_secret_access_key\t= S\r\naws_session_token = T==\r\n",
	    "T==", NULL },
	{ "[a]\naws_access_key_id=x\n[default]\naws_access_key_id=I\naws_secret_access_key=S\n"
	  "[b]\naws_session_token=x",
	    NULL, NULL },
	{ "export AWS_ACCESS_KEY_ID=\"I\"\nexport AWS_SECRET_ACCESS_KEY='S'", NULL, NULL },
	{ " {\"Version\": 1, \"AccessKeyId\": \"I\", \"SecretAccessKey\": \"S\", \"Token\": \"T\"}",
	    "T", NULL },
	{ "{\"AccessKey\": {\"AccessKeyId\": \"I\", \"SecretAccessKey\": \"S\"}}", NULL, NULL },
	{ "", NULL, "no aws_access_key_id" },
	{ "aws_access_key_id=I\naws_secret_access_key=", NULL, "no aws_secret_access_key" },
	{ "aws_access_key_id=I\naws_access_key_id=J", NULL, "twice" },
	{ "[a]\n[b]", NULL, "several profiles" },
	{ "{\"AccessKeyId\": ", NULL, "JSON" },
	{ "{\"SessionToken\": \"a\\r\\nb\"}", NULL, "character" },
};

START_TEST(test_keys)
{
	struct aws_key key;
	const char *fault = aws_key_parse(slice_of(keys[_i].text), &key);

	if (keys[_i].fault != NULL)
		ck_assert(fault != NULL && strstr(fault, keys[_i].fault) != NULL);
	ck_assert_pstr_eq(key.parts[AWS_KEY_ID], keys[_i].fault == NULL ? "I" : NULL);
	ck_assert_pstr_eq(key.parts[AWS_SECRET], keys[_i].fault == NULL ? "S" : NULL);
	ck_assert_pstr_eq(key.parts[AWS_TOKEN], keys[_i].token);
	aws_key_free(&key);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, test_published_signatures);
	tcase_add_loop_test(tests, test_spellings_that_sign_alike, 0, COUNT(pairs));
	tcase_add_test(tests, test_claims);
	tcase_add_loop_test(tests, test_keys, 0, COUNT(keys));
}
