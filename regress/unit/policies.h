/* Policies from text, for the tests of the reader and of the evaluator. */
#ifndef REGRESS_UNIT_POLICIES_H
#define REGRESS_UNIT_POLICIES_H

#include <errno.h>

#include "conf/policy/read.h"
#include "regress/unit/unit.h"

/* The outer frame of a certificate, which is all that the reader looks at. */
#define CERTIFICATE "-----BEGIN CERTIFICATE-----\nMIIABQECAwQF\n-----END CERTIFICATE-----\n"

static inline int
read_fixture(void *context, const char *path, struct buffer *contents)
{
	static const char *const files[][2] = {
		{ "etc/ca.crt", CERTIFICATE },
		{ "etc/pair.pem",
		    "-----BEGIN PRIVATE KEY-----\r\nAAAA\r\n-----END PRIVATE KEY-----\r\n"
		    "-----BEGIN CERTIFICATE-----\r\nMIIABQEC\r\nAwQF \r\n-----END "
		    "CERTIFICATE-----" },
		{ "etc/cut.crt",
		    "-----BEGIN CERTIFICATE-----\nMIIABQEC\n-----END CERTIFICATE-----\n" },
		{ "etc/text.crt", "hello\n" },
		{ "etc/ca.crl",
		    "-----BEGIN X509 CRL-----\r\nMIIABQECAwQF\r\n-----END X509 CRL-----" },
		{ "etc/der.crl", "\x30\x81\x05\x01\x02\x03\x04\x05" },
		{ "etc/keys.json", "\xef\xbb\xbf{\"keys\": [{\"kty\": \"OKP\"}]}\r\n" },
		{ "etc/private.json", "{\"keys\": [{\"kty\": \"OKP\", \"d\": \"AA\"}]}" },
		{ "etc/one.json", "{\"kty\": \"OKP\"}" },
	};

	for (size_t i = 0; i < COUNT(files); i++) {
		if (strcmp(path, files[i][0]) == 0)
			return buffer_append_slice(contents, slice_of(files[i][1]));
	}
	return path[0] == '/' ? -EXDEV : -ENOENT;
}

/* Returns NULL if it is refused. The report's lines end in NUL. */
static inline struct policy *
try_policy(const char *text, struct report *report)
{
	const struct policy_file file = { "etc/p.yaml", slice_of(text) };
	const struct policy_source source = {
		.files = &file, .count = 1, .read_file = read_fixture
	};
	struct policy *policy;
	const int error = policy_read(&source, &policy, report);

	ck_assert_int_eq(error, report->errors > 0 ? -EINVAL : 0);
	ck_assert_int_eq(policy == NULL, error != 0);
	return policy;
}

/* The policy as a worker gets it: read, sent and received. */
static inline struct policy *
load_policy(const char *text)
{
	struct report report = { 0 };
	struct policy *policy = try_policy(text, &report);
	struct message message;

	ck_assert_msg(policy != NULL, "%.900s", buffer_slice(&report.lines).data);
	report_free(&report);
	message_start(&message, 1);
	policy_put(&message, policy);
	policy_free(policy);
	ck_assert_int_eq(message_finish(&message), 0);
	ck_assert_int_eq(message_open(&message), 0);
	ck_assert_int_eq(policy_get(&message, &policy), 0);
	ck_assert_int_eq(message_end(&message), 0);
	message_free(&message);
	return policy;
}

#endif
