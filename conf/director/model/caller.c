#include <stdio.h>
#include <stdlib.h>

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "conf/director/model/steps.h"
#include "conf/yaml/word.h"

static struct caller_grant everything = {
	.rights = RIGHT_READ | RIGHT_EDIT | RIGHT_SECURE | RIGHT_ADMINISTER | RIGHT_OPERATE,
};

const struct caller caller_system = {
	.subject = "system:director",
	.grants = &everything,
	.count = 1,
};

bool
subject_read(const char *text, char subject[SUBJECT_SIZE])
{
	const int length =
	    snprintf(subject, SUBJECT_SIZE, "%s%s", strchr(text, ':') != NULL ? "" : "user:", text);

	if (length < 0 || length >= SUBJECT_SIZE)
		return false;
	const char *id = strchr(subject, ':') + 1;

	if (strncmp(subject, "node:", strlen("node:")) == 0)
		return strlen(id) < NAME_SIZE && word_made_of(id, WORD_LOWER WORD_DIGITS "-.") &&
		    strchr("-.", id[0]) == NULL;
	return strncmp(subject, "user:", strlen("user:")) == 0 &&
	    word_made_of(id, WORD_ALPHANUMERIC "-_.@+");
}

static int
compare_grants(const void *one, const void *other)
{
	return strcmp(
	    ((const struct caller_grant *)one)->scope, ((const struct caller_grant *)other)->scope);
}

static void
grant(struct caller *caller, const char *scope, uint32_t rights)
{
	struct caller_grant *next = &caller->grants[caller->count++];

	snprintf(next->scope, sizeof(next->scope), "%.127s", scope);
	next->rights = scope[0] == '\0' ? rights : rights & ~(uint32_t)RIGHT_OPERATE;
}

/* Leaves one grant for each scope. */
static void
fold_grants(struct caller *caller)
{
	size_t count = 0;

	qsort(caller->grants, caller->count, sizeof(*caller->grants), compare_grants);
	for (size_t i = 0; i < caller->count; i++) {
		if (count > 0 &&
		    compare_grants(&caller->grants[count - 1], &caller->grants[i]) == 0)
			caller->grants[count - 1].rights |= caller->grants[i].rights;
		else if (caller->grants[i].rights != 0)
			caller->grants[count++] = caller->grants[i];
	}
	caller->count = count;
}

/*
 * A binding's owner in the store is its subject, and so is an organisation's. Any tenant can bind
 * any subject, so only what is needed is read.
 */
static int
load_grants(struct store *store, struct caller *caller)
{
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT namespace, spec FROM objects WHERE owner = ? AND kind = ? UNION ALL "
	    "SELECT name, '{\"role\": \"admin\"}' FROM objects WHERE owner = ? AND kind = ?",
	    STORE_TEXT(caller->subject), STORE_TEXT(kind_role_binding.name),
	    STORE_TEXT(caller->subject), STORE_TEXT(kind_organization.name));

	if (error == 0 &&
	    (caller->grants = calloc(rows.count + 1, sizeof(*caller->grants))) == NULL)
		error = -ENOMEM;
	for (size_t i = 0; error == 0 && i < rows.count; i++) {
		json_t *spec = json_loads(store_rows_text(&rows, i, 1), 0, NULL);

		grant(caller, store_rows_text(&rows, i, 0),
		    binding_rights(document_text(spec, "role")));
		json_decref(spec);
	}
	if (error == 0)
		fold_grants(caller);
	store_rows_free(&rows);
	return error;
}

static int
admit(struct store *store, const char *id, struct slice secret, struct caller *caller)
{
	const int error = token_find(store, id, secret, caller);

	if (error != 0)
		return error;
	if (strncmp(caller->subject, "user:", strlen("user:")) != 0)
		return -EACCES;
	return load_grants(store, caller);
}

static int
keep_unless(int error, struct caller **caller)
{
	if (error != 0) {
		caller_free(*caller);
		*caller = NULL;
	}
	return error;
}

int
caller_authenticate(struct store *store, struct slice bearer, struct caller **caller)
{
	static const uint8_t purpose[] = "nova-director replay";

	if ((*caller = calloc(1, sizeof(**caller))) == NULL)
		return -ENOMEM;
	int error = admit(store, NULL, bearer, *caller);

	if (error == 0 &&
	    HMAC(EVP_sha256(), purpose, sizeof(purpose), (const uint8_t *)bearer.data,
	        bearer.length, (*caller)->key, NULL) == NULL)
		error = -ENOMEM;
	return keep_unless(error, caller);
}

int
caller_refresh(struct store *store, struct caller *caller)
{
	free(caller->grants);
	caller->grants = NULL;
	caller->count = 0;
	const int error = caller->token[0] != '\0' ? admit(store, caller->token, SLICE(""), caller)
	                                           : load_grants(store, caller);

	if (error != 0)
		caller->subject[0] = '\0';
	return error;
}

int
caller_renew(struct store *store, const struct caller *old, struct caller **caller)
{
	if ((*caller = malloc(sizeof(**caller))) == NULL)
		return -ENOMEM;
	**caller = *old;
	(*caller)->grants = NULL;
	return keep_unless(caller_refresh(store, *caller), caller);
}

int
caller_load(struct store *store, const char *subject, struct caller **caller)
{
	if ((*caller = calloc(1, sizeof(**caller))) == NULL)
		return -ENOMEM;
	if (!subject_read(subject, (*caller)->subject))
		return keep_unless(-EACCES, caller);
	return keep_unless(load_grants(store, *caller), caller);
}

void
caller_free(struct caller *caller)
{
	if (caller == NULL)
		return;
	OPENSSL_cleanse(caller->key, sizeof(caller->key));
	free(caller->grants);
	free(caller);
}

bool
caller_may(const struct caller *caller, uint32_t rights, const char *namespace)
{
	for (size_t i = 0; caller != NULL && i < caller->count; i++) {
		if ((caller->grants[i].rights & rights) != 0 &&
		    namespace_within(namespace, caller->grants[i].scope))
			return true;
	}
	return false;
}

bool
caller_knows(const struct caller *caller, const char *namespace)
{
	for (size_t i = 0; caller != NULL && i < caller->count; i++) {
		if (namespace_within(namespace, caller->grants[i].scope) ||
		    namespace_within(caller->grants[i].scope, namespace))
			return true;
	}
	return false;
}

bool
caller_is_operator(const struct caller *caller)
{
	return caller_may(caller, RIGHT_OPERATE, "");
}

/* A role in a project also shows that project, its organisation, and that one's quota. */
bool
caller_sees(
    const struct caller *caller, const struct kind *kind, const char *namespace, const char *name)
{
	char domain[NAMESPACE_SIZE];

	if (caller_may(caller, RIGHT_READ, namespace))
		return true;
	if (kind == &kind_quota)
		return namespace[0] != '\0' && caller_knows(caller, namespace);
	return organization_domain(kind, namespace, name, domain)[0] != '\0' &&
	    caller_knows(caller, domain);
}
