#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/keeper/engine.h"
#include "proxy/keeper/fetcher.h"
#include "proxy/keeper/secret.h"
#include "proxy/keeper/vault.h"
#include "proxy/keeper/vault_session.h"

#define READS_AT_ONCE 8
#define NEVER UINT64_MAX
#define UNREAD "cannot read it from Vault: "
#define TOO_OLD "its last value from Vault is too old: "

/* Zeroed before it is filled, since it is a key. */
struct place_in_vault {
	char path[VAULT_PATH_SIZE], field[POLICY_VAULT_FIELD_SIZE];
	enum vault_call call;
};

struct vault_secret {
	struct place_in_vault place;
	TAILQ_ENTRY(vault_secret) entry;
	bool needed;         /* in this round */
	bool in_policy;      /* as of the last ruleset */
	uint64_t idle_since; /* when a round first found it unneeded, or 0 */

	char *value;
	size_t length;
	uint64_t confirmed;               /* when the read that last gave the value was asked for */
	char fault[FETCH_FAILURE_SIZE];   /* of the last read */
	char failure[FETCH_FAILURE_SIZE]; /* why there is no value */
	uint64_t version;

	uint64_t tag; /* of the read under way, or 0 */
	uint64_t asked, due, backoff;
	uint64_t generation; /* of the token that the last read used */
	uint64_t forbidden;  /* if not 0, the read was refused before any later tag was given out */
};

static struct hash secrets; /* by place */
/* The one read longest ago comes first, so that none is starved. */
static TAILQ_HEAD(, vault_secret) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct config_vault settings;
static struct event *timer;
static uint64_t last_version;

static void
wipe_value(struct vault_secret *secret)
{
	if (secret->value != NULL)
		explicit_bzero(secret->value, secret->length);
	free(secret->value);
	secret->value = NULL;
	secret->length = 0;
}

/* An empty failure makes requests wait for the next read. */
static void
withdraw(struct vault_secret *secret, const char *preamble, const char *cause)
{
	char failure[FETCH_FAILURE_SIZE];

	snprintf(failure, sizeof(failure), "%s%.150s", preamble, cause);
	if (secret->value == NULL && strcmp(failure, secret->failure) == 0)
		return;
	if (failure[0] != '\0')
		log_warn("%s/%s, field %s: %s; requests that need this secret fail", settings.mount,
		    secret->place.path, secret->place.field, failure);
	wipe_value(secret);
	memcpy(secret->failure, failure, sizeof(failure));
	secret->version = ++last_version;
}

static void
record_outage(struct vault_secret *secret, const char *fault)
{
	const bool expired = strncmp(secret->failure, TOO_OLD, strlen(TOO_OLD)) == 0;

	if (secret->value == NULL)
		withdraw(secret, expired ? TOO_OLD : UNREAD, fault);
	else if (strcmp(fault, secret->fault) != 0)
		log_warn(
		    "%s/%s: cannot read it from Vault: %s; its last value serves for max_stale",
		    settings.mount, secret->place.path, fault);
	snprintf(secret->fault, sizeof(secret->fault), "%s", fault);
}

static void
accept_value(struct vault_secret *secret, struct slice value)
{
	const bool changed = !slice_equal(value, vault_state(secret).value);

	if (secret->confirmed != 0 ? changed || secret->fault[0] != '\0'
	                           : secret->failure[0] != '\0')
		log_info("%s/%s: using the value that Vault has now", settings.mount,
		    secret->place.path);
	secret->confirmed = secret->asked;
	secret->fault[0] = secret->failure[0] = '\0';
	if (!changed)
		return;
	wipe_value(secret);
	if ((secret->value = malloc(value.length)) == NULL)
		log_fatal("out of memory");
	memcpy(secret->value, value.data, value.length);
	secret->length = value.length;
	secret->version = ++last_version;
}

static uint64_t
expiry_of(const struct vault_secret *secret)
{
	return secret->value != NULL ? secret->confirmed + settings.refresh + settings.max_stale
	                             : NEVER;
}

/* Draws what follows for a secret from the state of the token, and from the time. */
static void
judge(struct vault_secret *secret, const struct vault_session_state *session, uint64_t now)
{
	if (settings.url[0] == '\0') {
		withdraw(secret, "", "it is in Vault, and novad.yaml has no \"vault\"");
		return;
	}
	if (secret->generation != session->generation && secret->fault[0] != '\0') {
		secret->forbidden = secret->due = 0;
	} else if (secret->forbidden != 0 && session->vouched > secret->forbidden) {
		/* The token is alive, so the refusal was meant. */
		secret->forbidden = 0;
		withdraw(secret, UNREAD, secret->fault);
	} else if (secret->forbidden != 0) {
		vault_session_doubt();
	}
	if (!session->usable && session->failure != NULL)
		record_outage(secret, session->failure);
	if (now >= expiry_of(secret))
		withdraw(
		    secret, TOO_OLD, secret->fault[0] != '\0' ? secret->fault : "no answer yet");
}

static void
start_reads(uint64_t now)
{
	struct vault_secret *secret;
	size_t reading = 0;

	TAILQ_FOREACH (secret, &queue, entry)
		reading += secret->tag != 0 ? 1 : 0;
	TAILQ_FOREACH (secret, &queue, entry) {
		if (reading == READS_AT_ONCE)
			return;
		if (secret->tag != 0 || secret->due > now)
			continue;
		secret->asked = now;
		secret->generation = vault_session_state().generation;
		secret->forbidden = 0;
		secret->tag =
		    vault_session_call(secret->place.call, secret->place.path, secret->place.field);
		reading += secret->tag != 0 ? 1 : 0;
	}
}

static uint64_t
sooner(uint64_t wake, uint64_t time, uint64_t now)
{
	return time > now && time < wake ? time : wake;
}

/* Does what is due, and sets the timer for what comes next. */
static void
tend(void)
{
	struct vault_secret *secret;
	bool outage = false;

	vault_session_tend();
	const struct vault_session_state session = vault_session_state();
	const uint64_t now = clock_ms();
	TAILQ_FOREACH (secret, &queue, entry) {
		judge(secret, &session, now);
		if (secret->value != NULL && secret->fault[0] != '\0' && secret->idle_since == 0)
			outage = true;
	}
	engine_note_outage(SUPPLIER_VAULT, outage);
	start_reads(now);
	uint64_t wake = vault_session_tend();
	TAILQ_FOREACH (secret, &queue, entry)
		wake = sooner(sooner(wake, expiry_of(secret), now), secret->due, now);
	if (wake != NEVER)
		child_timer_set(timer, wake > now ? wake - now : 0);
}

static void
forget(struct vault_secret *secret)
{
	hash_remove(&secrets, &secret->place, sizeof(secret->place));
	TAILQ_REMOVE(&queue, secret, entry);
	wipe_value(secret);
	free(secret);
}

static void
forget_idle(void)
{
	HASH_FOREACH (entry, &secrets) {
		struct vault_secret *secret = entry->value;

		if (secret->idle_since != 0 &&
		    (!secret->in_policy || clock_ms() - secret->idle_since >= settings.max_stale))
			forget(secret);
	}
}

/* Outside a round, a change has to start one. */
static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	const uint64_t before = last_version;

	forget_idle();
	tend();
	if (last_version != before)
		secret_review();
}

static struct place_in_vault *
locate(const struct policy_credential *credential, struct place_in_vault *place)
{
	memset(place, 0, sizeof(*place));
	snprintf(place->path, sizeof(place->path), "%s%s%.127s/%.255s", settings.prefix,
	    settings.prefix[0] != '\0' ? "/" : "", credential->tenant,
	    credential->vault.path != NULL ? credential->vault.path : credential->name);
	snprintf(place->field, sizeof(place->field), "%s",
	    credential->vault.field != NULL ? credential->vault.field : "value");
	place->call = credential->kind == CREDENTIAL_AWS ? VAULT_READ_RECORD : VAULT_READ;
	return place;
}

struct vault_secret *
vault_need(const struct policy_credential *credential)
{
	struct place_in_vault place;
	struct vault_secret *secret = hash_get(&secrets, locate(credential, &place), sizeof(place));

	if (secret == NULL) {
		secret = entry_add(&secrets, &place, sizeof(place), sizeof(*secret));
		memcpy(&secret->place, &place, sizeof(place));
		secret->version = ++last_version;
		TAILQ_INSERT_HEAD(&queue, secret, entry);
	}
	secret->needed = secret->in_policy = true;
	secret->idle_since = 0;
	return secret;
}

void
vault_sweep(void)
{
	struct vault_secret *secret;

	TAILQ_FOREACH (secret, &queue, entry) {
		if (!secret->needed && secret->idle_since == 0)
			secret->idle_since = clock_ms();
		secret->needed = false;
	}
	if (settings.url[0] != '\0' || secrets.count > 0)
		child_timer_set(timer, 0);
}

static void
mark_those_in_policy(void)
{
	const struct policy_workload *workload;
	struct place_in_vault place;

	for (size_t i = 0; (workload = policy_workload(view.ruleset->policy, i)) != NULL; i++) {
		for (size_t j = 0; j < workload->credential_count; j++) {
			const struct policy_credential *credential = workload->credentials[j];
			struct vault_secret *secret =
			    hash_get(&secrets, locate(credential, &place), sizeof(place));

			if (secret != NULL && ruleset_in_vault(view.ruleset, credential))
				secret->in_policy = true;
		}
	}
}

void
vault_configure(void)
{
	const struct config_vault *next = &view.ruleset->config.vault;
	const bool other_server = strcmp(next->url, settings.url) != 0 ||
	    strcmp(next->namespace, settings.namespace) != 0;
	const bool other_store = other_server || strcmp(next->mount, settings.mount) != 0;
	struct vault_secret *secret;

	if (timer == NULL)
		timer = child_timer(on_timer, NULL);
	vault_session_configure(other_server || strcmp(next->role_id, settings.role_id) != 0 ||
	    strcmp(next->approle_mount, settings.approle_mount) != 0);
	settings = *next;
	TAILQ_FOREACH (secret, &queue, entry) {
		if (other_store)
			secret->tag = 0;
		if (other_store || secret->value == NULL)
			withdraw(secret, "", "");
		secret->due = secret->backoff = 0;
		secret->in_policy = false;
	}
	if (secrets.count > 0)
		mark_those_in_policy();
}

struct vault_state
vault_state(const struct vault_secret *secret)
{
	if (secret->value != NULL)
		return (
		    struct vault_state){ { secret->value, secret->length }, NULL, secret->version };
	return (struct vault_state){ SLICE(""), secret->failure[0] != '\0' ? secret->failure : NULL,
		secret->version };
}

static void
take_read(struct vault_secret *secret, const struct vault_reply *reply)
{
	secret->tag = 0;
	TAILQ_REMOVE(&queue, secret, entry);
	TAILQ_INSERT_TAIL(&queue, secret, entry);
	if (reply->outcome == VAULT_DONE && reply->value.length > 0) {
		accept_value(secret, reply->value);
		secret->backoff = 0;
		secret->due = secret->asked + settings.refresh;
		return;
	}
	secret->due = vault_session_retry_time(&secret->backoff);
	if (reply->outcome == VAULT_ABSENT)
		withdraw(secret, "not in Vault: ", reply->fault);
	else
		record_outage(secret, reply->fault);
	if (reply->outcome == VAULT_FORBIDDEN)
		secret->forbidden = fetcher_new_tag();
}

int
vault_handle_answer(struct link *link, struct message *message)
{
	const uint64_t before = last_version;
	struct vault_secret *secret = NULL;
	struct vault_reply reply;
	uint32_t outcome;

	message->sensitive = true;
	message_get_u64(message, &reply.tag);
	message_get_u32(message, &outcome);
	message_get_string(message, reply.fault, sizeof(reply.fault));
	message_get_u32(message, &reply.lease_s);
	message_get_bool(message, &reply.renewable);
	message_get_bytes(message, &reply.value);
	if (message_end(message) != 0 || reply.tag == 0 || outcome > VAULT_FAILED ||
	    reply.value.length > SECRET_MAX || !view.complete)
		return -EBADMSG;
	reply.outcome = outcome;
	if (!vault_session_take(&reply))
		secret = TAILQ_FIRST(&queue);
	while (secret != NULL && secret->tag != reply.tag)
		secret = TAILQ_NEXT(secret, entry);
	if (secret != NULL)
		take_read(secret, &reply);
	if (last_version != before)
		secret_review();
	child_timer_set(timer, 0);
	return 0;
}

void
vault_forget_calls(void)
{
	struct vault_secret *secret;

	vault_session_forget_call();
	TAILQ_FOREACH (secret, &queue, entry)
		secret->tag = 0;
}
