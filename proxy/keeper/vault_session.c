#include <stdio.h>

#include <openssl/sha.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/child/view.h"
#include "proxy/keeper/fetcher.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/vault_session.h"

#define POLL_MS 2000
#define RENEWAL_LEAST_MS 250
/* By default Vault locks a role out, on every node, for five bad logins with no 15 minutes' gap. */
#define REJECTED_WAIT_MS (UINT64_C(16) * 60 * 1000)
#define NEVER UINT64_MAX

static struct {
	uint64_t serial; /* the fetcher knows the settings once it has applied this */
	uint8_t file_digest[SHA256_DIGEST_LENGTH];
	uint64_t poll;

	char token[VAULT_TOKEN_MAX];
	size_t length;
	uint64_t generation, vouched;
	uint32_t longest_lease_s;
	bool fading; /* renewals no longer give it a whole lease */
	char failure[FETCH_FAILURE_SIZE];

	enum vault_call call; /* under way, or else the next */
	uint64_t tag;         /* of the call under way, or 0 */
	uint64_t asked, due, backoff;
} session;

static bool
uses_approle(void)
{
	return view.ruleset->config.vault.role_id[0] != '\0';
}

uint64_t
vault_session_retry_time(uint64_t *step)
{
	const uint64_t refresh = view.ruleset->config.vault.refresh, wait = backoff_next(step);

	return clock_ms() + (wait < refresh ? wait : refresh);
}

static void
record_failure(const char *step, const char *cause)
{
	char failure[FETCH_FAILURE_SIZE];

	snprintf(failure, sizeof(failure), "%s: %.140s", step, cause);
	if (strcmp(failure, session.failure) != 0)
		log_warn("vault: %s", failure);
	memcpy(session.failure, failure, sizeof(failure));
}

static void
set_token(struct slice token)
{
	explicit_bzero(session.token, session.length);
	memcpy(session.token, token.data, token.length);
	session.length = token.length;
	session.generation++;
	session.vouched = session.longest_lease_s = 0;
	session.fading = false;
}

static void
plan(enum vault_call call, uint64_t due)
{
	session.call = call;
	session.due = due;
}

/* The token or the secret id, which lies in the file; or nothing, with the failure recorded. */
static struct slice
read_file(struct private_file *file)
{
	const char *const names[] = { CONFIG_VAULT_FOLDER, uses_approle() ? "secret_id" : "token",
		NULL };
	struct slice text;
	const char *fault = private_read_token(names, file, &text);
	char step[NAME_SIZE];

	/* A secret id is often removed once it is spent, and a file may be caught half written. */
	snprintf(step, sizeof(step), "cannot read %s/%s in secrets_dir", names[0], names[1]);
	if (fault != NULL && session.length == 0)
		record_failure(step, fault);
	return text;
}

static void
follow_file(void)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct private_file file;
	const struct slice text = read_file(&file);

	if (SHA256((const uint8_t *)text.data, text.length, digest) == NULL)
		log_fatal("out of memory");
	if (text.length > 0 && memcmp(digest, session.file_digest, sizeof(digest)) != 0) {
		memcpy(session.file_digest, digest, sizeof(digest));
		if (!uses_approle())
			set_token(text);
		session.tag = session.backoff = 0;
		plan(uses_approle() ? VAULT_LOGIN : VAULT_LOOK_UP, 0);
	}
	private_wipe(&file);
}

static uint64_t
send_call(enum vault_call call, const char *path, const char *field, struct slice proof)
{
	const uint64_t tag = fetcher_new_tag();
	struct message request;

	message_start(&request, PEER_CALL_VAULT);
	request.sensitive = true;
	message_put_number(&request, tag);
	message_put_number(&request, call);
	message_put_string(&request, view.ruleset->config.vault.url);
	message_put_string(&request, path);
	message_put_string(&request, field);
	message_put_bytes(&request, proof.data, proof.length);
	return fetcher_send(&request) == 0 ? tag : 0;
}

uint64_t
vault_session_call(enum vault_call call, const char *path, const char *field)
{
	if (!vault_session_state().usable)
		return 0;
	return send_call(call, path, field, (struct slice){ session.token, session.length });
}

static void
make_call(void)
{
	session.asked = clock_ms();
	if (session.call == VAULT_LOGIN) {
		struct private_file file;
		const struct slice secret_id = read_file(&file);

		if (secret_id.length > 0)
			session.tag = send_call(VAULT_LOGIN, "", "", secret_id);
		private_wipe(&file);
	} else {
		session.tag = vault_session_call(session.call, "", "");
	}
	if (session.tag == 0)
		session.due = vault_session_retry_time(&session.backoff);
}

uint64_t
vault_session_tend(void)
{
	const uint64_t now = clock_ms();

	if (view.ruleset->config.vault.url[0] == '\0')
		return NEVER;
	if (now >= session.poll) {
		follow_file();
		session.poll = now + POLL_MS;
	}
	if (session.tag != 0 || !fetcher_knows(session.serial))
		return session.poll;
	if (now >= session.due)
		make_call();
	return session.tag == 0 && session.due < session.poll ? session.due : session.poll;
}

/* At half its lease, a token is renewed; or, if that would gain little, replaced. */
static void
accept_lease(const struct vault_reply *reply)
{
	const uint64_t half = reply->lease_s * UINT64_C(500);
	const uint64_t due = session.asked + (half > RENEWAL_LEAST_MS ? half : RENEWAL_LEAST_MS);
	const bool fading = !reply->renewable ||
	    (session.call == VAULT_RENEW && reply->lease_s <= session.longest_lease_s / 2);

	if (session.failure[0] != '\0')
		log_info("vault: the token is good");
	session.failure[0] = '\0';
	session.vouched = reply->tag;
	if (reply->lease_s > session.longest_lease_s)
		session.longest_lease_s = reply->lease_s;
	if (reply->lease_s == 0 && session.call != VAULT_RENEW) {
		plan(VAULT_LOOK_UP, NEVER);
		return;
	}
	if (fading && !session.fading && !uses_approle())
		log_warn("vault: the token cannot be renewed past its lease; put another in "
		         "%s/token before it ends",
		    CONFIG_VAULT_FOLDER);
	session.fading = fading;
	if (fading && uses_approle())
		plan(VAULT_LOGIN, due);
	else
		plan(VAULT_RENEW, reply->renewable ? due : NEVER);
}

bool
vault_session_take(const struct vault_reply *reply)
{
	static const char *const steps[] = { [VAULT_LOGIN] = "cannot log in",
		[VAULT_LOOK_UP] = "cannot look up the token",
		[VAULT_RENEW] = "cannot renew the token" };

	if (reply->tag != session.tag)
		return false;
	session.tag = 0;
	if (reply->outcome == VAULT_DONE && session.call != VAULT_LOGIN) {
		session.backoff = 0;
		accept_lease(reply);
	} else if (reply->outcome == VAULT_DONE && vault_is_token(reply->value)) {
		set_token(reply->value);
		accept_lease(reply);
	} else {
		record_failure(steps[session.call], reply->fault);
		session.due = reply->outcome == VAULT_REJECTED
		    ? clock_ms() + REJECTED_WAIT_MS
		    : vault_session_retry_time(&session.backoff);
		if (reply->outcome == VAULT_FORBIDDEN && uses_approle())
			session.call = VAULT_LOGIN;
	}
	return true;
}

void
vault_session_doubt(void)
{
	/* After a failure, the next call is arranged already. */
	if (session.tag == 0 && session.failure[0] == '\0')
		plan(VAULT_LOOK_UP, 0);
}

void
vault_session_configure(bool moved)
{
	if (moved) {
		set_token(SLICE(""));
		memset(session.file_digest, 0, sizeof(session.file_digest));
		session.tag = 0;
		plan(VAULT_LOOK_UP, NEVER);
	} else if (session.failure[0] != '\0' && session.due != NEVER) {
		session.due = 0;
	}
	if (session.length == 0)
		session.failure[0] = '\0';
	session.serial = view.serial;
	session.poll = session.backoff = 0;
}

struct vault_session_state
vault_session_state(void)
{
	return (struct vault_session_state){
		.usable = session.length > 0 && fetcher_knows(session.serial),
		.failure = session.failure[0] != '\0' ? session.failure : NULL,
		.generation = session.generation,
		.vouched = session.vouched,
	};
}

void
vault_session_forget_call(void)
{
	session.tag = 0;
}
