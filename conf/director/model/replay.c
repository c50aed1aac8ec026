/* clientToken: a mutation and its answer are committed together, so a retry cannot run it twice. */
#include <stdlib.h>

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "conf/director/model/steps.h"
#include "conf/sign/sign.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

#define CLIENT_TOKEN_MAX 128
#define NONCE_SIZE 12
#define TAG_SIZE 16

struct replay {
	struct model_call *call;
	const char *token;
	char request[SIGN_DIGEST_SIZE];
};

static char *
dumped(const json_t *json)
{
	char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);

	if (text == NULL)
		log_fatal("out of memory");
	return text;
}

static void
digest_request(const char *name, const json_t *arguments, char digest[SIGN_DIGEST_SIZE])
{
	json_t *request = document_built(json_pack("[sO?]", name, arguments));
	char *text = dumped(request);

	sign_digest(slice_of(text), digest);
	free(text);
	json_decref(request);
}

/* AES-256-GCM, in place, over nonce, tag and text. */
static bool
cipher(const struct caller *caller, bool seals, uint8_t *box, size_t size)
{
	if (size < NONCE_SIZE + TAG_SIZE || (seals && RAND_bytes(box, NONCE_SIZE) != 1))
		return false;
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	uint8_t *tag = box + NONCE_SIZE, *text = tag + TAG_SIZE;
	int length;
	const bool done = context != NULL &&
	    EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, caller->key, box, seals) == 1 &&
	    EVP_CipherUpdate(context, text, &length, text, (int)size - NONCE_SIZE - TAG_SIZE) ==
	        1 &&
	    (seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) == 1) &&
	    EVP_CipherFinal_ex(context, text + length, &length) == 1 &&
	    (!seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);

	EVP_CIPHER_CTX_free(context);
	return done;
}

static bool
is_task(const json_t *answer)
{
	return json_object_get(answer, "state") != NULL && document_text(answer, "id")[0] != '\0';
}

static int
keep(const struct replay *replay, const json_t *answer)
{
	const struct caller *caller = replay->call->caller;
	const bool sealed = json_object_get(answer, "secret") != NULL;
	const size_t lead = sealed ? NONCE_SIZE + TAG_SIZE : 0;
	struct arena arena = { 0 };
	char *text = dumped(answer);
	const struct slice whole = { arena_array(&arena, lead + strlen(text), 1),
		lead + strlen(text) };
	uint8_t *box = (uint8_t *)whole.data;
	int count = -EINVAL;

	memcpy(box + lead, text, whole.length - lead);
	explicit_bzero(text, whole.length - lead);
	free(text);
	if (!sealed || (caller->token[0] != '\0' && cipher(caller, true, box, whole.length)))
		count = store_execute(replay->call->store,
		    "INSERT INTO replays (subject, client_token, request, created, sealed, answer) "
		    "VALUES (?, ?, ?, ?, ?, ?)",
		    STORE_TEXT(caller->subject), STORE_TEXT(replay->token),
		    STORE_TEXT(replay->request), STORE_NUMBER(store_now(replay->call->store)),
		    STORE_NUMBER(sealed), STORE_BYTES(whole));
	arena_free(&arena);
	return count < 0 ? count : 0;
}

/* A task that was only a dry run, or has been pruned, is shown as it first was. */
static json_t *
freshen(struct model_call *call, json_t *answer)
{
	if (!is_task(answer))
		return answer;
	json_t *task = model_task(call, document_text(answer, "id"));

	if (task == NULL && call->refusal == REFUSAL_NOT_FOUND) {
		model_call_end(call);
		return answer;
	}
	json_decref(answer);
	return task;
}

static json_t *
recall(const struct replay *replay, struct store_rows *rows)
{
	struct model_call *call = replay->call;
	struct slice text = store_rows_bytes(rows, 0, 2);

	if (strcmp(store_rows_text(rows, 0, 0), replay->request) != 0)
		return model_refuse(call, REFUSAL_CONFLICT,
		    "this clientToken was used for a different request; make a new one for each");
	if (store_rows_number(rows, 0, 1) != 0) {
		text.data = arena_text(&rows->arena, text);
		if (!cipher(call->caller, false, (uint8_t *)text.data, text.length))
			return model_refuse(call, REFUSAL_CONFLICT,
			    "the answer to this clientToken is a secret, which only the token that "
			    "first sent it can read again");
		text = slice_after(text, NONCE_SIZE + TAG_SIZE);
	}
	json_t *answer = json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);

	return answer != NULL ? freshen(call, answer) : model_fail(call, -EBADMSG);
}

static json_t *
run_once(const struct replay *replay, json_t *(*run)(struct model_call *, void *), void *context)
{
	struct model_call *call = replay->call;
	struct store_rows rows;
	json_t *answer = NULL;
	int error = store_query(call->store, &rows,
	    "SELECT request, sealed, answer FROM replays WHERE subject = ? AND client_token = ?",
	    STORE_TEXT(call->caller->subject), STORE_TEXT(replay->token));

	if (error == 0 && rows.count > 0)
		answer = recall(replay, &rows);
	else if (error == 0 && (answer = run(call, context)) != NULL)
		error = keep(replay, answer);
	store_rows_free(&rows);
	if (error == 0)
		return answer;
	json_decref(answer);
	return model_fail(call, error);
}

json_t *
model_mutate(struct model_call *call, const char *client_token, const char *name,
    const json_t *arguments, json_t *(*run)(struct model_call *call, void *context), void *context)
{
	struct replay replay = { .call = call, .token = client_token };
	const bool replays = client_token != NULL && client_token[0] != '\0';

	if (!model_has_caller(call))
		return NULL;
	if (replays && (strlen(client_token) > CLIENT_TOKEN_MAX || word_has_control(client_token)))
		return model_refuse(call, REFUSAL_INVALID,
		    "a clientToken is up to %d bytes of printable text", CLIENT_TOKEN_MAX);
	if (replays)
		digest_request(name, arguments, replay.request);
	const struct caller *asker = call->caller;
	struct caller *renewed = NULL;
	json_t *answer = NULL;
	int error = store_begin(call->store);

	if (error != 0)
		return model_fail(call, error);
	/* The writer that it waited for may have been revoking its token or its role. */
	if (asker->token[0] != '\0' && (error = caller_renew(call->store, asker, &renewed)) == 0)
		call->caller = renewed;
	if (error == -EACCES)
		model_refuse(
		    call, REFUSAL_UNAUTHENTICATED, "the token has expired or been revoked");
	else if (error != 0)
		model_fail(call, error);
	else
		answer = replays ? run_once(&replay, run, context) : run(call, context);
	call->caller = asker;
	caller_free(renewed);
	return model_conclude(call, answer);
}
