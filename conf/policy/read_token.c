/* A caller that is known by a JWT: whose keys sign it, and what it must claim. */
#include <stdlib.h>

#include <jansson.h>

#include "conf/policy/claims.h"
#include "conf/policy/reader.h"
#include "conf/yaml/mark.h"

#define CLAIMS_MAX 64 /* of one rule */

/* Returns what is wrong with a JWKS, or NULL. Whoever verifies tokens reads the keys themselves. */
static const char *
check_keys(const json_t *root)
{
	const json_t *keys = json_object_get(root, "keys");

	if (json_array_size(keys) == 0)
		return "has no keys; a JWKS looks like {\"keys\": [{\"kty\": ...}]}";
	for (size_t i = 0; i < json_array_size(keys); i++) {
		const json_t *key = json_array_get(keys, i);

		if (!json_is_string(json_object_get(key, "kty")))
			return "has a key with no \"kty\"";
		if (json_object_get(key, "d") != NULL || json_object_get(key, "k") != NULL)
			return "holds a private or a shared key; give the public keys alone";
	}
	return NULL;
}

static struct slice
read_keys(struct reader *reader, const struct node *node)
{
	struct buffer contents = { 0 };
	const char *path = reader_load(reader, node, ".json or .jwks", &contents);
	struct slice text = buffer_slice(&contents);
	json_error_t error;

	text = mark_skip(text);
	/* Left to itself, the library would open a device, which the engine's jail forbids. */
	json_object_seed(arc4random() | 1);
	json_t *root = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, &error);
	const char *fault = check_keys(root);

	/* The library's own words would quote the file, which may be a private key. */
	if (path != NULL && root == NULL)
		field_error(&reader->scope, node, "%s:%d:%d: not JSON, or a key is there twice",
		    path, error.line, error.column);
	else if (path != NULL && fault != NULL)
		field_error(&reader->scope, node, "%s %s", path, fault);
	text = reader_keep_bytes(reader, text);
	json_decref(root);
	buffer_free(&contents);
	return text;
}

/* Rules that name one issuer and one source of keys share a set. */
static bool
use_key_set(struct reader *reader, const struct node *jwt, uint32_t *number)
{
	struct policy *policy = reader->policy;
	const struct node *node = field_require(&reader->scope, jwt, "jwks");
	const char *text = node != NULL ? node->text : "";
	const bool is_text =
	    reader->source->read_file == NULL && text[strspn(text, " \t\r\n")] == '{';
	const char *source = is_text ? text : field_text(&reader->scope, node, URL_SIZE);
	const char *issuer =
	    field_text(&reader->scope, field_require(&reader->scope, jwt, "issuer"), URL_SIZE);

	if (node == NULL || source == NULL || issuer == NULL)
		return false;
	const bool remote = !is_text && strstr(source, "://") != NULL;
	const char *const *words =
	    WORDS("key set", issuer, source, remote || is_text ? "" : node->place.file);
	struct policy_key_set *set = reader_find(reader, words);

	if (set == NULL && policy->key_set_count == POLICY_KEY_SETS_MAX) {
		field_error(&reader->scope, node, "more than %d pairs of issuer and jwks",
		    POLICY_KEY_SETS_MAX);
		return false;
	}
	if (set == NULL) {
		set = &policy->key_sets[policy->key_set_count++];
		*set = (struct policy_key_set){ .issuer = reader_keep(reader, issuer),
			.keys = remote ? SLICE("") : read_keys(reader, node) };
		if (remote)
			set->url = read_url(reader, node, "a JWKS is public");
		reader_file(reader, words, set);
	}
	*number = (uint32_t)(set - policy->key_sets);
	return true;
}

static void
add_claim(struct reader *reader, const struct node *list, const char *name, struct rule *rule)
{
	struct claim claim = { .name = slice_of(reader_keep(reader, name)) };

	for (size_t i = 0, count = read_choices(reader, list); i < count; i++) {
		const struct node *node = field_item(list, i);

		if (!read_pattern(reader, node))
			continue;
		if (claims_has_words(claim.name) && strchr(node->text, ' ') != NULL)
			field_error(&reader->scope, node,
			    "can never match: each word of %s is a value; give one, or a list of "
			    "which any will do",
			    name);
		reader_add_pattern(reader, &claim.values, slice_of(node->text));
	}
	ARENA_APPEND(&reader->policy->arena, rule->claims, rule->claim_count, claim);
}

bool
read_token(struct reader *reader, const struct node *jwt, struct rule *rule)
{
	const struct scope *scope = &reader->scope;
	const struct node *claims = field_find(jwt, "claims");

	rule->parties[SIDE_FROM].kind = PARTY_TOKEN;
	if (!field_map(scope, jwt, WORDS("issuer", "audience", "jwks", "claims")))
		return false;
	/* Without it, a token that was meant for any other service would pass here. */
	add_claim(reader, field_require(scope, jwt, "audience"), "aud", rule);
	if (field_map(scope, claims, NULL) && claims->count > CLAIMS_MAX)
		field_error(scope, claims, "more than %d claims", CLAIMS_MAX);
	for (size_t i = 0; claims != NULL && claims->kind == NODE_MAP && i < claims->count; i++) {
		const struct node *claim = &claims->items[i];

		if (claim->key[0] == '\0' || strlen(claim->key) >= HOST_SIZE)
			field_error(
			    scope, claim, "a claim's name takes 1 to %d bytes", HOST_SIZE - 1);
		else if (claim->kind == NODE_MAP)
			field_error(scope, claim, "name a member of %s as %s.MEMBER", claim->key,
			    claim->key);
		else
			add_claim(reader, claim, claim->key, rule);
	}
	return use_key_set(reader, jwt, &rule->parties[SIDE_FROM].number);
}
