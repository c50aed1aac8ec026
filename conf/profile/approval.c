/*
 * A signature is a compact JWS of one line: "nova-profile 1 ROLE KEY REVISION DIGEST". The digest
 * is of a text that no release may change, with calls by name so that any architecture agrees.
 */
#include <inttypes.h>
#include <stdio.h>

#include "conf/profile/profile.h"
#include "conf/profile/rule.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define STATEMENT_START "nova-profile 1 "
#define STATEMENT_SIZE 160
#define RISKS_NAMED 3

static void
append_rules(struct buffer *text, const char *list, const struct profile_rules *rules)
{
	struct arena arena = { 0 };
	const struct syscall_rule **sorted = profile_sort_by_name(rules, &arena);
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < rules->count; i++) {
		buffer_printf(text, "%s %s %u", list, rule_call_name(sorted[i]->number, name),
		    sorted[i]->error);
		for (uint32_t j = 0; j < sorted[i]->condition_count; j++) {
			const struct syscall_condition *condition = &sorted[i]->conditions[j];

			buffer_printf(text, " %u,%u,%" PRIx64 ",%" PRIx64, condition->argument,
			    condition->comparison, condition->mask, condition->value);
		}
		buffer_printf(text, "\n");
	}
	arena_free(&arena);
}

void
profile_digest(const struct profile *profile, char digest[SIGN_DIGEST_SIZE])
{
	static const char *const lists[PROFILE_LISTS] = { "deny", "allow", "notify", "reserved" };
	struct buffer text = { 0 };

	buffer_printf(&text, "for %s %s %s\nerrno %u\nlimited %u\n", profile->workload,
	    profile->tenant, profile->image, profile->error != 0 ? profile->error : EPERM,
	    profile->limited);
	for (size_t i = 0; i < PROFILE_LISTS; i++)
		append_rules(&text, lists[i], &profile->lists[i]);
	for (size_t i = 0; i < profile->program_count; i++) {
		const struct profile_program *program = &profile->programs[i];

		buffer_printf(&text, "exec %zu:%s ", strlen(program->path), program->path);
		if (!program->any)
			rule_append_hash(&text, program->hash);
		buffer_printf(&text, "\n");
	}
	for (size_t i = 0; i < profile->path_count; i++) {
		const struct syscall_path *path = &profile->paths[i];
		const uint32_t rights = profile_listed_rights(profile, path);

		if (rights != 0)
			buffer_printf(
			    &text, "path %zu:%s %u\n", strlen(path->path), path->path, rights);
	}
	if (text.failed)
		log_fatal("out of memory");
	sign_digest(buffer_slice(&text), digest);
	buffer_free(&text);
}

static struct slice
format_statement(const struct profile *profile, enum profile_role role, const char *key,
    char statement[STATEMENT_SIZE])
{
	char digest[SIGN_DIGEST_SIZE];

	profile_digest(profile, digest);
	snprintf(statement, STATEMENT_SIZE, STATEMENT_START "%s %s %u %s", profile_role_name(role),
	    key, profile->revision, digest);
	return slice_of(statement);
}

static int
parse_statement(const struct profile *profile, struct slice payload, struct profile_claim *claim)
{
	char text[STATEMENT_SIZE], role[16], wanted[STATEMENT_SIZE];

	snprintf(text, sizeof(text), "%.*s", (int)payload.length, payload.data);
	if (sscanf(text, STATEMENT_START "%15s %16[0-9a-f]", role, claim->key) != 2)
		return -EINVAL;
	claim->role =
	    strcmp(role, profile_role_name(PROFILE_OWNER)) == 0 ? PROFILE_OWNER : PROFILE_SECURITY;
	claim->current =
	    slice_equal(payload, format_statement(profile, claim->role, claim->key, wanted));
	return strcmp(role, profile_role_name(claim->role)) == 0 ? 0 : -EINVAL;
}

int
profile_read_claim(const struct profile *profile, size_t index, struct profile_claim *claim)
{
	const char *token = profile->signatures[index];
	struct buffer payload = { 0 };
	int error = -EINVAL;

	if (word_made_of(token, WORD_ALPHANUMERIC "-_.") &&
	    sign_peek(slice_of(token), &payload) == NULL)
		error = parse_statement(profile, buffer_slice(&payload), claim);
	buffer_free(&payload);
	return error;
}

static const struct sign_key *
find_key(const struct sign_keys *keys, const char *id)
{
	for (size_t i = 0; i < keys->count; i++) {
		if (strcmp(keys->items[i].id, id) == 0)
			return &keys->items[i];
	}
	return NULL;
}

enum profile_standing
profile_check_signature(const struct profile *profile, size_t index, const struct sign_keys *owners,
    const struct sign_keys *security, struct profile_claim *claim)
{
	struct buffer payload = { 0 };

	if (profile_read_claim(profile, index, claim) != 0)
		return PROFILE_DAMAGED;
	if (!claim->current)
		return PROFILE_STALE;
	const struct sign_key *key =
	    find_key(claim->role == PROFILE_OWNER ? owners : security, claim->key);

	if (key == NULL)
		return PROFILE_STRANGER;
	const struct sign_keys only = { .items = { *key }, .count = 1 };
	const char *fault =
	    sign_verify(&only, slice_of(profile->signatures[index]), &payload, NULL);

	buffer_free(&payload);
	return fault == NULL ? PROFILE_PROVEN : PROFILE_FORGED;
}

int
profile_sign(struct profile *profile, enum profile_role role, const struct sign_key *key)
{
	char statement[STATEMENT_SIZE];
	struct buffer token = { 0 };
	struct profile_claim claim;
	size_t kept = 0;

	for (size_t i = 0; i < profile->signature_count; i++) {
		if (profile_read_claim(profile, i, &claim) == 0 && claim.current &&
		    (claim.role != role || strcmp(claim.key, key->id) != 0))
			profile->signatures[kept++] = profile->signatures[i];
	}
	profile->signature_count = kept;
	if (kept == PROFILE_SIGNATURES_MAX)
		return -E2BIG;
	const int error =
	    sign_token(key, NULL, format_statement(profile, role, key->id, statement), &token);

	if (error == 0)
		profile->signatures[profile->signature_count++] =
		    arena_text(&profile->arena, buffer_slice(&token));
	buffer_free(&token);
	return error;
}

/* The best standing among the signatures of one role, and whose it is. */
struct best {
	enum profile_standing standing;
	char key[SIGN_ID_SIZE];
};

static void
append_failure(struct buffer *text, const struct best *best, const char *whose)
{
	if (best->standing == PROFILE_STALE)
		buffer_printf(text, "it has changed since %s signed it", whose);
	else if (best->standing == PROFILE_STRANGER)
		buffer_printf(
		    text, "it is signed by key %s, which is not trusted as %s's", best->key, whose);
	else if (best->standing == PROFILE_FORGED)
		buffer_printf(text, "its signature in the name of key %s is not valid", best->key);
	else
		buffer_printf(text, "it is not signed by %s", whose);
}

static void
append_risks(struct buffer *text, const struct profile_risk *risks, size_t count)
{
	char name[RULE_NAME_SIZE];

	buffer_printf(text, "it allows ");
	for (size_t i = 0; i < count && i < RISKS_NAMED; i++)
		buffer_printf(
		    text, "%s%s", i > 0 ? ", " : "", rule_call_name(risks[i].number, name));
	if (count > RISKS_NAMED)
		buffer_printf(text, " and %zu more", count - RISKS_NAMED);
	buffer_printf(text, " from the risk list, and ");
}

bool
profile_verify(const struct profile *profile, const struct sign_keys *owners,
    const struct sign_keys *security, char why[PROFILE_WHY_SIZE])
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	struct best best[PROFILE_ROLES] = { 0 };
	struct profile_claim claim = { 0 };
	struct buffer text = { 0 };
	bool damaged = false, approved = false;
	size_t count = 0;

	for (size_t i = 0; i < profile->signature_count; i++) {
		const enum profile_standing standing =
		    profile_check_signature(profile, i, owners, security, &claim);

		damaged |= standing == PROFILE_DAMAGED;
		if (standing > best[claim.role].standing) {
			best[claim.role].standing = standing;
			memcpy(best[claim.role].key, claim.key, sizeof(claim.key));
		}
	}
	if (best[PROFILE_OWNER].standing != PROFILE_PROVEN) {
		append_failure(&text, &best[PROFILE_OWNER], "an owner");
	} else if (best[PROFILE_SECURITY].standing != PROFILE_PROVEN &&
	    (count = profile_risks(profile, risks)) > 0) {
		append_risks(&text, risks, count);
		append_failure(&text, &best[PROFILE_SECURITY], "a security approver");
	} else {
		approved = true;
	}
	snprintf(why, PROFILE_WHY_SIZE, "%s%s", buffer_slice(&text).data,
	    damaged && !approved ? "; one of its signatures is damaged" : "");
	buffer_free(&text);
	return approved;
}
