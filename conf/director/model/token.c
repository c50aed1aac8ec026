/* Tokens. A secret is 236 random bits, so one round of SHA-256 hides it. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/director/child/child.h"
#include "conf/director/model/steps.h"
#include "conf/director/model/upkeep.h"
#include "conf/sign/sign.h"

#define SECRET_PREFIX "nova_"
#define TOKENS_MAX 1000 /* of one subject */
#define TOKENS_LISTED_MAX 100000
#define OPERATOR_NAME "operator"
#define OPERATOR "user:" OPERATOR_NAME
#define COLUMNS "id, subject, created, expires"

enum {
	COLUMN_ID,
	COLUMN_SUBJECT,
	COLUMN_CREATED,
	COLUMN_EXPIRES
};

struct issue {
	char id[TOKEN_ID_SIZE], subject[SUBJECT_SIZE];
	const char *parent;
	int64_t created, expires;
};

static json_t *
describe(const char *id, const char *subject, int64_t created, int64_t expires)
{
	char from[MODEL_TIME_SIZE], until[MODEL_TIME_SIZE];

	return document_built(json_pack("{ss ss ss ss}", "id", id, "subject", subject, "createdAt",
	    model_time(created, from), "expiresAt", model_time(expires, until)));
}

static json_t *
describe_row(const struct store_rows *rows, size_t row)
{
	return describe(store_rows_text(rows, row, COLUMN_ID),
	    store_rows_text(rows, row, COLUMN_SUBJECT),
	    store_rows_number(rows, row, COLUMN_CREATED),
	    store_rows_number(rows, row, COLUMN_EXPIRES));
}

int
token_find(struct store *store, const char *id, struct slice secret, struct caller *caller)
{
	char digest[SIGN_DIGEST_SIZE];
	struct store_rows rows;
	const int64_t now = store_now(store);

	if (now == 0)
		return -ENOTCONN;
	sign_digest(secret, digest);
	int error = store_query(store, &rows,
	    id != NULL ? "SELECT " COLUMNS " FROM tokens WHERE id = ? AND expires > ?"
	               : "SELECT " COLUMNS " FROM tokens WHERE digest = ? AND expires > ?",
	    STORE_TEXT(id != NULL ? id : digest), STORE_NUMBER(now));

	if (error == 0 && rows.count == 0)
		error = -EACCES;
	if (error == 0) {
		snprintf(caller->token, TOKEN_ID_SIZE, "%s", store_rows_text(&rows, 0, COLUMN_ID));
		snprintf(
		    caller->subject, SUBJECT_SIZE, "%s", store_rows_text(&rows, 0, COLUMN_SUBJECT));
		caller->expires_ms = store_rows_number(&rows, 0, COLUMN_EXPIRES);
	}
	store_rows_free(&rows);
	return error;
}

static int
issue_token(struct store *store, struct issue *issue, char secret[TOKEN_SECRET_SIZE])
{
	char digest[SIGN_DIGEST_SIZE];

	snprintf(secret, TOKEN_SECRET_SIZE, SECRET_PREFIX);
	model_random_hex(secret + strlen(SECRET_PREFIX), TOKEN_SECRET_SIZE - sizeof(SECRET_PREFIX));
	model_random_hex(issue->id, TOKEN_ID_SIZE - 1);
	sign_digest(slice_of(secret), digest);
	const int count = store_execute(store,
	    "INSERT INTO tokens (" COLUMNS ", digest, parent) VALUES (?, ?, ?, ?, ?, ?)",
	    STORE_TEXT(issue->id), STORE_TEXT(issue->subject), STORE_NUMBER(issue->created),
	    STORE_NUMBER(issue->expires), STORE_TEXT(digest), STORE_TEXT(issue->parent));

	return count < 0 ? count : 0;
}

static int
note(struct model_call *call, const char *action, const char *subject, const char *id)
{
	char name[SUBJECT_SIZE + TOKEN_ID_SIZE + 1];

	snprintf(name, sizeof(name), "%s/%s", subject, id);
	return model_record(call, action, "Token", "", name);
}

/* A user's token cannot outlast the one that made it, or a stolen one would be good for ever. */
static bool
set_term(struct model_call *call, int64_t seconds, struct issue *issue)
{
	const struct director_config *config = &director.config;
	const bool joins = strncmp(issue->subject, "node:", strlen("node:")) == 0;
	const int64_t usual = (int64_t)(joins ? config->tokens_join : config->tokens_lifetime);
	int64_t longest = (int64_t)config->tokens_longest;

	issue->created = store_now(call->store);
	issue->parent = caller_is_operator(call->caller) ? "" : call->caller->token;
	const bool capped =
	    issue->parent[0] != '\0' && call->caller->expires_ms - issue->created < longest;

	if (capped)
		longest = call->caller->expires_ms - issue->created;
	if (seconds < 0 || seconds > longest / 1000) {
		model_refuse(call, REFUSAL_INVALID,
		    "a token may last from 1 to %" PRId64 " seconds%s", longest / 1000,
		    capped ? ", when the one that you are using ends" : "");
		return false;
	}
	issue->expires = issue->created +
	    (seconds > 0              ? seconds * 1000
	            : usual < longest ? usual
	                              : longest);
	return true;
}

static int
has_room(struct store *store, const struct issue *issue)
{
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT COUNT(*) FROM tokens WHERE subject = ? AND expires > ?",
	    STORE_TEXT(issue->subject), STORE_NUMBER(issue->created));

	if (error == 0 && store_rows_number(&rows, 0, 0) >= TOKENS_MAX)
		error = -EDQUOT;
	store_rows_free(&rows);
	return error;
}

static json_t *
create(struct model_call *call, struct issue *issue, int64_t seconds)
{
	char secret[TOKEN_SECRET_SIZE];

	if (!set_term(call, seconds, issue))
		return NULL;
	int error = has_room(call->store, issue);

	if (error == -EDQUOT)
		return model_refuse(call, REFUSAL_QUOTA_EXCEEDED,
		    "%s has %d tokens, which is the limit; revoke some", issue->subject,
		    TOKENS_MAX);
	if (error != 0 || (error = issue_token(call->store, issue, secret)) != 0 ||
	    (error = note(call, "create", issue->subject, issue->id)) != 0)
		return model_fail(call, error);
	json_t *token = describe(issue->id, issue->subject, issue->created, issue->expires);

	json_object_set_new(token, "secret", document_string(secret));
	explicit_bzero(secret, sizeof(secret));
	return token;
}

static bool
read_subject(struct model_call *call, const char *text, char subject[SUBJECT_SIZE])
{
	if (subject_read(text, subject))
		return true;
	model_refuse(call, REFUSAL_INVALID,
	    "the subject \"%.64s\" must be " SUBJECT_ADVICE ", or node:NAME in lower case", text);
	return false;
}

static bool
manages(const struct caller *caller, const char *subject)
{
	return caller_is_operator(caller) || strcmp(caller->subject, subject) == 0;
}

json_t *
model_create_token(struct model_call *call, const char *subject, int64_t lifetime_seconds)
{
	struct issue issue;

	if (!model_has_caller(call) || !read_subject(call, subject, issue.subject))
		return NULL;
	/* A subject may have roles in other organisations, which its token would open. */
	if (!manages(call->caller, issue.subject))
		return model_refuse(
		    call, REFUSAL_FORBIDDEN, "only an operator can make a token for someone else");
	const int error = store_begin(call->store);

	if (error != 0)
		return model_fail(call, error);
	return model_conclude(call, create(call, &issue, lifetime_seconds));
}

static int
remove_with_descendants(struct store *store, const char *id, const char *subject)
{
	int count = store_execute(store, "DELETE FROM tokens WHERE id = ?", STORE_TEXT(id));

	while (count > 0)
		count = store_execute(store,
		    "DELETE FROM tokens WHERE subject = ? AND parent <> '' AND "
		    "parent NOT IN (SELECT id FROM tokens WHERE subject = ?)",
		    STORE_TEXT(subject), STORE_TEXT(subject));
	return count;
}

static json_t *
revoke_token(struct model_call *call, const char *id)
{
	struct store_rows rows;
	json_t *token = NULL;
	int error = store_query(
	    call->store, &rows, "SELECT " COLUMNS " FROM tokens WHERE id = ?", STORE_TEXT(id));
	const char *subject = rows.count > 0 ? store_rows_text(&rows, 0, COLUMN_SUBJECT) : NULL;

	if (error == 0 && (subject == NULL || !manages(call->caller, subject)))
		model_refuse(call, REFUSAL_NOT_FOUND, "token not found");
	else if (error != 0 || (error = remove_with_descendants(call->store, id, subject)) != 0 ||
	    (error = note(call, "revoke", subject, id)) != 0)
		model_fail(call, error);
	else
		token = describe_row(&rows, 0);
	store_rows_free(&rows);
	return token;
}

json_t *
model_revoke_token(struct model_call *call, const char *id)
{
	if (!model_has_caller(call))
		return NULL;
	const int error = store_begin(call->store);

	return error != 0 ? model_fail(call, error) : model_conclude(call, revoke_token(call, id));
}

json_t *
model_tokens(struct model_call *call, const char *subject)
{
	char wanted[SUBJECT_SIZE] = "";
	struct store_rows rows;

	if (!model_has_caller(call) || (subject != NULL && !read_subject(call, subject, wanted)))
		return NULL;
	if (subject == NULL && !caller_is_operator(call->caller))
		snprintf(wanted, sizeof(wanted), "%s", call->caller->subject);
	if (!manages(call->caller, wanted))
		return document_built(json_array());
	const int error = store_query(call->store, &rows,
	    wanted[0] != '\0' ? "SELECT " COLUMNS " FROM tokens WHERE subject = ? AND expires > ? "
	                        "ORDER BY created, id LIMIT ?"
	                      : "SELECT " COLUMNS " FROM tokens WHERE subject > ? AND expires > ? "
	                        "ORDER BY subject, created, id LIMIT ?",
	    STORE_TEXT(wanted), STORE_NUMBER(store_now(call->store)),
	    STORE_NUMBER(TOKENS_LISTED_MAX));
	json_t *tokens = error == 0 ? document_built(json_array()) : model_fail(call, error);

	for (size_t i = 0; error == 0 && i < rows.count; i++)
		json_array_append_new(tokens, describe_row(&rows, i));
	store_rows_free(&rows);
	return tokens;
}

int
model_redeem_token(struct store *store, struct slice secret, char node[NAME_SIZE])
{
	struct caller bearer = { 0 };
	struct model_call call = { .store = store, .caller = &bearer };
	int error = token_find(store, NULL, secret, &bearer);

	if (error == 0 && strncmp(bearer.subject, "node:", strlen("node:")) != 0)
		return -EACCES;
	if (error != 0 ||
	    (error = remove_with_descendants(store, bearer.token, bearer.subject)) != 0)
		return error;
	snprintf(node, NAME_SIZE, "%.63s", bearer.subject + strlen("node:"));
	return note(&call, "join", bearer.subject, bearer.token);
}

static int
bind_operator(struct store *store)
{
	char name[NAME_SIZE] = OPERATOR_NAME;
	struct store_object binding;
	int error = store_get(store, kind_role_binding.name, "", name, &binding);

	store_object_free(&binding);
	if (error == 0) {
		name[strlen(OPERATOR_NAME)] = '-';
		model_random_hex(name + sizeof(OPERATOR_NAME), 8);
	} else if (error != -ENOENT) {
		return error;
	}
	if ((error = store_object_init(&binding, kind_role_binding.name, "", name)) != 0)
		return error;
	snprintf(binding.owner, sizeof(binding.owner), OPERATOR);
	json_object_update_new(binding.spec,
	    document_built(
	        json_pack("{ss ss ss}", "subject", OPERATOR, "role", "admin", "scope", "")));
	error = store_put(store, &binding);
	store_object_free(&binding);
	return error;
}

int
model_operator_token(struct store *store, char secret[TOKEN_SECRET_SIZE])
{
	struct model_call call = { .store = store, .caller = &caller_system };
	struct issue issue = { .subject = OPERATOR, .parent = "", .created = store_now(store) };
	struct caller *bound;
	int error = caller_load(store, OPERATOR, &bound);

	if (error == 0 && !caller_is_operator(bound))
		error = bind_operator(store);
	caller_free(bound);
	issue.expires = issue.created + (int64_t)director.config.tokens_longest;
	if (error != 0 || (error = issue_token(store, &issue, secret)) != 0)
		return error;
	return note(&call, "create", OPERATOR, issue.id);
}
