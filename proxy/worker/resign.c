#include <stdio.h>
#include <time.h>

#include "conf/http/fields.h"
#include "privsep/slice.h"
#include "proxy/worker/resign.h"

#define PAYLOAD_FIELD SLICE("X-Amz-Content-SHA256")
#define TOKEN_FIELD SLICE("X-Amz-Security-Token")

static bool
contains(struct slice text, struct slice part)
{
	return text.length > 0 && memmem(text.data, text.length, part.data, part.length) != NULL;
}

/* A presigned URL names its key in the query; the first two versions do so by another name. */
static bool
is_presigned(struct slice query, struct slice placeholder)
{
	return contains(query, placeholder) &&
	    (contains(query, SLICE("X-Amz-Credential=")) ||
	        contains(query, SLICE("AWSAccessKeyId=")));
}

/* Returns false, with the request denied, if the credential is bound to another value. */
static bool
is_within(struct exchange *exchange, const struct policy_credential *credential, const char *what,
    const char *bound, struct slice claimed)
{
	char reason[EXCHANGE_TEXT_SIZE], rule[EXCHANGE_TEXT_SIZE];

	if (bound == NULL || slice_equal(claimed, slice_of(bound)))
		return true;
	snprintf(reason, sizeof(reason), "credential \"%s\" signs for the %s %s, not %.*s",
	    credential->name, what, bound, (int)claimed.length, claimed.data);
	memcpy(rule, exchange->rule, sizeof(rule));
	exchange_set_verdict(exchange, VERDICT_DENY, rule, reason);
	exchange_deny(exchange, "see aws.region and aws.service in the credential");
	return false;
}

bool
resign_claim(struct resigning *resigning, struct exchange *exchange,
    const struct policy_credential *credential, struct slice placeholder)
{
	const struct http_head *request = &exchange->request;
	const struct http_field *field = fields_find(request, SLICE("Authorization"));
	const struct http_field *payload = fields_find(request, PAYLOAD_FIELD);
	struct sigv4_claim *claim = &resigning->claim;
	const char *fault;

	if (is_presigned(request->query, placeholder))
		fault = "it is a presigned URL";
	else if (field == NULL || !contains(field->value, placeholder))
		return false;
	else if (payload != NULL && !sigv4_payload_is_plain(payload->value))
		fault = "X-Amz-Content-SHA256 is not a hash, UNSIGNED-PAYLOAD or "
		        "STREAMING-UNSIGNED-PAYLOAD-TRAILER; a body's chunks are not signed";
	else
		fault = sigv4_parse(field->value, claim);
	if (fault != NULL) {
		exchange_fail(exchange, 400, "credential \"%s\" cannot sign this request: %s",
		    credential->name, fault);
		return false;
	}
	return is_within(exchange, credential, "region", credential->aws.region, claim->region) &&
	    is_within(exchange, credential, "service", credential->aws.service, claim->service);
}

bool
resign_needs_body(const struct exchange *exchange)
{
	return fields_find(&exchange->request, PAYLOAD_FIELD) == NULL;
}

void
resign_request(struct resigning *resigning, struct exchange *exchange, const struct aws_key *key)
{
	struct http_head *request = &exchange->request;
	const struct http_field *stated = fields_find(request, PAYLOAD_FIELD);
	char hash[SIGV4_HASH_SIZE] = "";
	const bool hashed =
	    stated != NULL || sigv4_hash(buffer_slice(&exchange->replay), hash) == 0;
	const struct slice payload = stated != NULL ? stated->value : slice_of(hash);
	struct timespec now;
	struct tm parts = { 0 };

	/* By our clock: were the signature echoed, the app must not have chosen when it is good. */
	clock_gettime(CLOCK_REALTIME, &now);
	gmtime_r(&now.tv_sec, &parts);
	strftime(resigning->date, sizeof(resigning->date), "%Y%m%dT%H%M%SZ", &parts);
	fields_set(request, SLICE("X-Amz-Date"), slice_of(resigning->date));
	if (key->parts[AWS_TOKEN] != NULL)
		fields_set(request, TOKEN_FIELD, slice_of(key->parts[AWS_TOKEN]));
	else
		fields_drop(request, TOKEN_FIELD);
	if (hashed &&
	    sigv4_sign(request, &resigning->claim, key, payload, &resigning->authorization) == 0)
		fields_set(
		    request, SLICE("Authorization"), buffer_slice(&resigning->authorization));
	else
		exchange_fail(exchange, 503, "out of memory");
}
