#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/http/fields.h"
#include "conf/http/syntax.h"
#include "privsep/base64.h"
#include "proxy/child/child.h"
#include "proxy/protocol/swap.h"
#include "proxy/worker/caller.h"
#include "proxy/worker/credential.h"
#include "proxy/worker/hold.h"
#include "proxy/worker/resign.h"
#include "proxy/worker/screen.h"
#include "proxy/worker/secret.h"

#define FIELDS_ADDED (POLICY_GRANTS_MAX + RESIGN_FIELDS + SCREEN_FIELDS)

/* One credential of a request. */
struct use {
	char name[NAME_SIZE];
	const struct policy_credential *credential; /* only within advance(): a reload frees it */
	struct secret *secret;                      /* held; or NULL */
	bool is_token;
	struct buffer field; /* the name, then the value, of the field that it sets */
};

struct grant {
	struct exchange *exchange;
	uint32_t id;
	struct use uses[POLICY_GRANTS_MAX];
	size_t count;
	bool unused; /* the request has left, or is leaving, with no secret */

	struct hold hold;
	struct event *timer; /* only if it has had to wait for a token */
	LIST_ENTRY(grant) waiter;

	struct buffer swapped;
	struct resigning resigning;
	struct screen screen;
	struct http_field fields[]; /* the request's, with room for more */
};

static LIST_HEAD(, grant) waiters = LIST_HEAD_INITIALIZER(waiters);

static void advance(struct exchange *exchange);

static const struct http_head *
filter_head(struct exchange *exchange, const struct http_head *response)
{
	struct grant *grant = exchange->grant;

	for (size_t i = 0; i < grant->count && response->status == 401 && !grant->unused; i++) {
		if (grant->uses[i].is_token)
			secret_report_refused(grant->uses[i].secret);
	}
	return screen_head(&grant->screen, response);
}

static struct slice
filter_data(struct exchange *exchange, const struct leg *from, struct slice data)
{
	return from == exchange->back ? screen_data(&exchange->grant->screen, data) : data;
}

static const struct http_head *
filter_end(struct exchange *exchange, const struct leg *from, const struct http_head *trailers)
{
	return from == exchange->back ? screen_end(&exchange->grant->screen, trailers) : trailers;
}

static void
fail_for_lack(struct exchange *exchange, const struct use *use)
{
	if (secret_failure(use->secret) != NULL)
		exchange_fail(exchange, 502, "credential \"%s\" has no %s: %s", use->name,
		    use->credential->kind == CREDENTIAL_OAUTH2 ? "token" : "secret",
		    secret_failure(use->secret));
	else
		exchange_fail(
		    exchange, 502, "credential \"%s\" has no secret in secrets_dir", use->name);
}

static void
fail_for_unfit(struct exchange *exchange)
{
	exchange_fail(exchange, 502, "the credential's secret cannot stand in a header");
}

static struct slice
placeholder_of(const struct grant *grant, size_t index)
{
	static char placeholders[POLICY_GRANTS_MAX][PLACEHOLDER_SIZE];

	return slice_of(endpoint_placeholder(
	    &grant->exchange->caller->pod->endpoint, grant->uses[index].name, placeholders[index]));
}

static void
swap_placeholders(struct grant *grant)
{
	struct swap swaps[POLICY_GRANTS_MAX] = { 0 };
	const struct use *lacking = grant->uses;
	size_t count = 0;

	for (size_t i = 0; i < grant->count; i++) {
		const struct use *use = &grant->uses[i];

		if (use->credential->kind == CREDENTIAL_AWS)
			continue;
		swaps[count++] = (struct swap){ use->credential, placeholder_of(grant, i),
			secret_value(use->secret) };
		if (secret_value(use->secret).length == 0)
			lacking = use;
	}
	const int32_t result =
	    swap_request(&grant->exchange->request, swaps, count, &grant->swapped);
	if (result == -ENOKEY)
		fail_for_lack(grant->exchange, lacking);
	else if (result == -EILSEQ)
		fail_for_unfit(grant->exchange);
	else if (result < 0)
		exchange_fail(
		    grant->exchange, 431, "the request's head is too large with its secrets");
	grant->unused &= result == 0;
}

static void
append_basic(struct buffer *out, const char *user, struct slice password)
{
	struct buffer pair = { 0 };

	buffer_printf(&pair, "%s:", user);
	buffer_append_slice(&pair, password);
	buffer_append_slice(out, SLICE("Basic "));
	base64_encode(out, buffer_slice(&pair));
	out->failed |= pair.failed;
	buffer_free(&pair);
}

static void
set_field(struct grant *grant, struct use *use)
{
	const struct policy_credential *credential = use->credential;
	const struct slice secret = secret_value(use->secret);
	const size_t name_length = strlen(credential->set.header);

	buffer_append(&use->field, credential->set.header, name_length);
	if (credential->set.user != NULL) {
		append_basic(&use->field, credential->set.user, secret);
	} else {
		buffer_append_slice(&use->field, slice_of(credential->set.prefix));
		buffer_append_slice(&use->field, syntax_trim(secret));
	}
	const struct slice field = buffer_slice(&use->field);
	if (secret.length == 0)
		fail_for_lack(grant->exchange, use);
	else if (use->field.failed)
		exchange_fail(grant->exchange, 503, "out of memory");
	else if (!syntax_all(field, SYNTAX_TEXT))
		fail_for_unfit(grant->exchange);
	else
		fields_set(&grant->exchange->request, (struct slice){ field.data, name_length },
		    syntax_trim(slice_after(field, name_length)));
	grant->unused = false;
}

/* A response is searched even if its request has no secret, since the server may have kept one. */
static void
watch_response(struct grant *grant)
{
	static const struct filter_ops filter = { filter_head, filter_data, filter_end };
	struct exchange *exchange = grant->exchange;

	for (size_t i = 0; i < grant->count && !exchange->over; i++) {
		const struct use *use = &grant->uses[i];

		if (!use->credential->unmasked &&
		    screen_add(&grant->screen, use->secret, use->credential, use->name) != 0)
			exchange_fail(exchange, 503, "out of memory");
	}
	screen_begin(&grant->screen, exchange);
	exchange->filter = &filter;
}

/* Takes today's credentials and secrets. Returns false, with the exchange ended, if one is gone. */
static bool
look_up(struct grant *grant)
{
	const struct policy_workload *workload = grant->exchange->caller->pod->workload;

	for (size_t i = 0; i < grant->count; i++) {
		struct use *use = &grant->uses[i];

		use->credential = NULL;
		for (size_t j = 0; workload != NULL && j < workload->credential_count; j++) {
			if (strcmp(workload->credentials[j]->name, use->name) == 0)
				use->credential = workload->credentials[j];
		}
		if (use->credential == NULL) {
			exchange_fail(grant->exchange, 502, "credential \"%s\" has been withdrawn",
			    use->name);
			return false;
		}
		secret_release(use->secret);
		use->secret = secret_hold(secret_find(grant->id, use->name));
		use->is_token = use->credential->kind == CREDENTIAL_OAUTH2 &&
		    secret_value(use->secret).length > 0;
	}
	return true;
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	const struct grant *grant = argument;

	task_update_clock();
	if (!grant->exchange->over)
		advance(grant->exchange);
}

static void
stop_waiting(struct grant *grant)
{
	if (grant->timer == NULL)
		return;
	LIST_REMOVE(grant, waiter);
	event_free(grant->timer);
	grant->timer = NULL;
}

/* Returns false if the request is to wait, or has waited too long. */
static bool
has_tokens(struct grant *grant)
{
	const struct config_timeouts *limits = &view.ruleset->config.timeouts;
	struct exchange *exchange = grant->exchange;
	const uint64_t deadline = exchange->started + limits->connect + limits->handshake;

	for (size_t i = 0; i < grant->count; i++) {
		const struct use *use = &grant->uses[i];
		const bool is_token = use->credential->kind == CREDENTIAL_OAUTH2;

		if (use->secret != NULL ||
		    !(is_token || ruleset_in_vault(view.ruleset, use->credential)))
			continue;
		if (task_now >= deadline) {
			exchange_fail(exchange, 504, "credential \"%s\" got no %s in time",
			    use->name, is_token ? "token" : "secret from Vault");
			return false;
		}
		if (grant->timer == NULL) {
			grant->timer = child_timer(on_timer, grant);
			LIST_INSERT_HEAD(&waiters, grant, waiter);
		}
		child_timer_set(grant->timer, deadline - task_now);
		hold_wait(&grant->hold, exchange);
		return false;
	}
	stop_waiting(grant);
	return true;
}

/* The access key whose placeholder the app signed with, or NULL. It may end the exchange. */
static const struct aws_key *
find_signer(struct grant *grant)
{
	struct exchange *exchange = grant->exchange;
	const char *fault;

	for (size_t i = 0; i < grant->count && !exchange->over; i++) {
		const struct use *use = &grant->uses[i];

		if (use->credential->kind != CREDENTIAL_AWS ||
		    !resign_claim(
		        &grant->resigning, exchange, use->credential, placeholder_of(grant, i)))
			continue;
		if (secret_value(use->secret).length == 0) {
			fail_for_lack(exchange, use);
			return NULL;
		}
		const struct aws_key *key = secret_aws_key(use->secret, &fault);
		if (key == NULL)
			exchange_fail(exchange, 502,
			    "credential \"%s\" is not an AWS access key: %s", use->name, fault);
		return key;
	}
	return NULL;
}

/* Until it has all that it needs, it leaves the request alone, and so may be called again. */
static void
advance(struct exchange *exchange)
{
	struct grant *grant = exchange->grant;

	if (!look_up(grant) || !has_tokens(grant))
		return;
	const struct aws_key *key = find_signer(grant);
	if (exchange->over)
		return;
	if (key != NULL && resign_needs_body(exchange) && !exchange->request_ended) {
		hold_gather(&grant->hold, exchange, advance);
		return;
	}
	hold_leave(&grant->hold, exchange);
	grant->unused = key == NULL;
	swap_placeholders(grant);
	for (size_t i = 0; i < grant->count && !exchange->over; i++) {
		if (grant->uses[i].credential->set.header != NULL)
			set_field(grant, &grant->uses[i]);
	}
	watch_response(grant);
	/* Last, since it covers the fields that the others change. */
	if (key != NULL && !exchange->over)
		resign_request(&grant->resigning, exchange, key);
	if (!exchange->over)
		exchange_forward(exchange);
}

void
credential_forward(struct exchange *exchange, const struct decision *decision)
{
	struct http_head *request = &exchange->request;
	struct grant *grant = calloc(
	    1, sizeof(*grant) + (request->field_count + FIELDS_ADDED) * sizeof(*grant->fields));

	if (grant == NULL) {
		exchange_fail(exchange, 503, "out of memory");
		return;
	}
	exchange->grant = grant;
	grant->exchange = exchange;
	grant->id = exchange->caller->pod->endpoint.id;
	grant->count = decision->grant_count;
	for (size_t i = 0; i < grant->count; i++)
		snprintf(grant->uses[i].name, NAME_SIZE, "%s", decision->grants[i]->name);
	memcpy(grant->fields, request->fields, request->field_count * sizeof(*grant->fields));
	request->fields = grant->fields;
	advance(exchange);
}

static bool
is_granted(const struct decision *decision, const char *name)
{
	for (size_t i = 0; i < decision->grant_count; i++) {
		if (strcmp(decision->grants[i]->name, name) == 0)
			return true;
	}
	return false;
}

bool
credential_stands(const struct exchange *exchange, const struct decision *decision)
{
	const struct grant *grant = exchange->grant;

	for (size_t i = 0; grant != NULL && !grant->unused && i < grant->count; i++) {
		if (!is_granted(decision, grant->uses[i].name))
			return false;
	}
	return true;
}

void
credential_wake(uint32_t id)
{
	const struct grant *grant;

	LIST_FOREACH (grant, &waiters, waiter) {
		if (grant->id == id)
			child_timer_set(grant->timer, 0);
	}
}

void
credential_release(struct grant *grant)
{
	if (grant == NULL)
		return;
	stop_waiting(grant);
	hold_free(&grant->hold);
	screen_free(&grant->screen);
	buffer_free(&grant->resigning.authorization);
	buffer_free(&grant->swapped);
	for (size_t i = 0; i < grant->count; i++) {
		secret_release(grant->uses[i].secret);
		buffer_free(&grant->uses[i].field);
	}
	free(grant);
}
