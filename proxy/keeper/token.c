#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/sha.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/fetcher.h"
#include "proxy/keeper/secret.h"
#include "proxy/keeper/token.h"

#define REFRESH_LEAST_MS 250
/* A workload can provoke refusals at will, so the wait between the fetches for them grows. */
#define DOUBT_FIRST_MS 1000
#define DOUBT_MOST_MS 60000
#define DOUBT_FORGOTTEN_MS 600000

struct token {
	char name[TENANT_SIZE + NAME_SIZE];         /* TENANT/NAME */
	const struct policy_credential *credential; /* NULL while no pod needs it */
	bool needed;                                /* in this round */
	uint8_t terms[SHA256_DIGEST_LENGTH];        /* the digest of all that buys it */
	uint64_t serial; /* the fetcher knows those terms once it has applied this */

	char *value;
	char failure[FETCH_FAILURE_SIZE]; /* of the last fetch */
	uint64_t version;

	uint64_t tag; /* of the fetch under way, or 0 */
	uint64_t asked, due, expires, backoff;
	uint64_t doubted, doubt_gap;
	struct event *timer;
};

static struct hash tokens;

static void
touch(struct token *token)
{
	static uint64_t last_version;

	token->version = ++last_version;
}

static void
drop_value(struct token *token)
{
	if (token->value != NULL)
		explicit_bzero(token->value, strlen(token->value));
	free(token->value);
	token->value = NULL;
	touch(token);
}

/* With no failure on record, requests wait for the next fetch. */
static void
start_afresh(struct token *token)
{
	token->failure[0] = '\0';
	token->due = 0;
	token->serial = view.serial;
	touch(token);
}

static void
record_failure(struct token *token, const char *failure)
{
	token->due = clock_ms() + backoff_next(&token->backoff);
	if (strcmp(failure, token->failure) == 0)
		return;
	log_warn("credential %s: cannot get a token: %s", token->name, failure);
	snprintf(token->failure, sizeof(token->failure), "%s", failure);
	touch(token);
}

static void
ask(struct token *token)
{
	const uint64_t tag = fetcher_new_tag();
	const struct policy_credential *credential = token->credential;
	struct private_file file;
	struct message request;
	struct slice secret;

	if (secret_read(credential, &file, &secret) == 0) {
		message_start(&request, PEER_FETCH_TOKEN);
		request.sensitive = true;
		message_put_number(&request, tag);
		message_put_string(&request, credential->tenant);
		message_put_string(&request, credential->name);
		message_put_bytes(&request, secret.data, secret.length);
		token->asked = clock_ms();
		if (fetcher_send(&request) == 0)
			token->tag = tag;
		else
			token->due = token->asked + backoff_next(&token->backoff);
	} else {
		record_failure(token, "its client secret cannot be read");
	}
	private_wipe(&file);
}

/* Does what is due, and sets the timer for what comes next. */
static void
tend(struct token *token)
{
	const uint64_t now = clock_ms();
	uint64_t wake = UINT64_MAX;

	if (token->value != NULL && now >= token->expires)
		drop_value(token);
	if (token->credential != NULL && token->tag == 0 && fetcher_knows(token->serial) &&
	    now >= token->due)
		ask(token);
	if (token->value != NULL)
		wake = token->expires;
	if (token->tag == 0 && token->due > now && token->due < wake)
		wake = token->due;
	if (token->credential == NULL && token->tag == 0 && wake == UINT64_MAX)
		wake = now + BACKOFF_MOST_MS; /* for a sweep to forget it */
	if (wake != UINT64_MAX)
		child_timer_set(token->timer, wake - now);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	secret_review();
}

static void
digest_terms(const struct policy_credential *credential, struct slice secret_digest,
    uint8_t terms[SHA256_DIGEST_LENGTH])
{
	const char *const parts[] = { credential->oauth2.token_url.text,
		credential->oauth2.client_id, credential->oauth2.scope, credential->oauth2.audience,
		credential->oauth2.secret_in_body ? "body" : "basic" };
	struct buffer all = { 0 };

	buffer_append_slice(&all, secret_digest);
	for (size_t i = 0; i < COUNT(parts); i++)
		buffer_append(&all, parts[i], strlen(parts[i]) + 1);
	if (all.failed ||
	    SHA256((const uint8_t *)buffer_slice(&all).data, buffer_length(&all), terms) == NULL)
		log_fatal("out of memory");
	buffer_free(&all);
}

static struct token *
find_or_add(const struct policy_credential *credential)
{
	char name[TENANT_SIZE + NAME_SIZE];

	snprintf(name, sizeof(name), "%s/%s", credential->tenant, credential->name);
	struct token *token = hash_get(&tokens, name, strlen(name));
	if (token != NULL)
		return token;
	token = entry_add(&tokens, name, strlen(name), sizeof(*token));
	snprintf(token->name, sizeof(token->name), "%s", name);
	token->timer = child_timer(on_timer, NULL);
	return token;
}

struct token *
token_need(const struct policy_credential *credential, struct slice digest)
{
	struct token *token = find_or_add(credential);
	uint8_t terms[SHA256_DIGEST_LENGTH];

	digest_terms(credential, digest, terms);
	if (memcmp(terms, token->terms, sizeof(terms)) != 0) {
		memcpy(token->terms, terms, sizeof(terms));
		token->tag = token->backoff = token->doubt_gap = 0;
		drop_value(token);
		start_afresh(token);
	} else if (token->credential == NULL && token->due <= clock_ms()) {
		start_afresh(token);
	}
	token->credential = credential;
	token->needed = true;
	tend(token);
	return token;
}

void
token_sweep(void)
{
	HASH_FOREACH (entry, &tokens) {
		struct token *token = entry->value;

		if (token->needed) {
			token->needed = false;
			continue;
		}
		token->credential = NULL;
		tend(token);
		/* Its backoff is kept too, or each short-lived pod would try anew. */
		if (token->value == NULL && token->tag == 0 &&
		    token->due + BACKOFF_MOST_MS <= clock_ms()) {
			event_free(token->timer);
			free(hash_remove(&tokens, entry->key, entry->length));
		}
	}
}

void
token_end_backoffs(void)
{
	HASH_FOREACH (entry, &tokens) {
		struct token *token = entry->value;

		if (token->failure[0] != '\0') {
			token->backoff = 0;
			start_afresh(token);
		}
	}
}

struct token_state
token_state(const struct token *token)
{
	if (token->value != NULL)
		return (struct token_state){ slice_of(token->value), NULL, token->version };
	return (struct token_state){ SLICE(""), token->failure[0] != '\0' ? token->failure : NULL,
		token->version };
}

void
token_doubt(struct token *token)
{
	const uint64_t now = clock_ms();

	/* Another fetch is already under way or arranged. */
	if (token->value == NULL || token->tag != 0 || token->failure[0] != '\0' ||
	    token->doubted > now)
		return;
	if (now - token->doubted >= DOUBT_FORGOTTEN_MS)
		token->doubt_gap = 0;
	token->doubted += token->doubt_gap;
	if (token->doubted < now)
		token->doubted = now;
	token->doubt_gap = token->doubt_gap == 0 ? DOUBT_FIRST_MS : token->doubt_gap * 2;
	if (token->doubt_gap > DOUBT_MOST_MS)
		token->doubt_gap = DOUBT_MOST_MS;
	if (token->doubted < token->due)
		token->due = token->doubted;
	child_timer_set(token->timer, 0);
}

/* Its life is counted from the asking, since the server may have made it at any time after. */
static void
accept_value(struct token *token, struct slice value, uint64_t lifetime_ms)
{
	const uint64_t now = clock_ms();

	if (token->asked + lifetime_ms <= now) {
		record_failure(token, "it had expired when it arrived");
		return;
	}
	if (token->backoff != 0)
		log_info("credential %s: got a token", token->name);
	drop_value(token);
	token->value = strndup(value.data, value.length);
	if (token->value == NULL)
		log_fatal("out of memory");
	token->failure[0] = '\0';
	token->backoff = 0;
	token->expires = token->asked + lifetime_ms;
	token->due = token->expires - lifetime_ms / 4;
	if (token->due < now + REFRESH_LEAST_MS)
		token->due = now + REFRESH_LEAST_MS;
}

/* The fetcher reads what servers send, so it is not trusted to have checked this. */
static bool
fits_in_header(struct slice value)
{
	for (size_t i = 0; i < value.length; i++) {
		if (value.data[i] < ' ' || value.data[i] > '~')
			return false;
	}
	return value.length <= SECRET_MAX;
}

int
token_handle_answer(struct link *link, struct message *reply)
{
	char failure[FETCH_FAILURE_SIZE];
	struct slice value;
	uint32_t lifetime_s;
	uint64_t tag;

	reply->sensitive = true;
	message_get_u64(reply, &tag);
	message_get_string(reply, failure, sizeof(failure));
	message_get_u32(reply, &lifetime_s);
	message_get_bytes(reply, &value);
	if (message_end(reply) != 0 || tag == 0 || (failure[0] == '\0') == (value.length == 0) ||
	    !fits_in_header(value))
		return -EBADMSG;
	HASH_FOREACH (entry, &tokens) {
		struct token *token = entry->value;

		if (token->tag != tag)
			continue;
		token->tag = 0;
		if (value.length > 0)
			accept_value(token, value, lifetime_s * UINT64_C(1000));
		else
			record_failure(token, failure);
	}
	secret_review();
	return 0;
}

void
token_forget_fetches(void)
{
	HASH_FOREACH (entry, &tokens)
		((struct token *)entry->value)->tag = 0;
}
