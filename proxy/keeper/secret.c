#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/sha.h>

#include "conf/yaml/mark.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/feed.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/secret.h"
#include "proxy/keeper/token.h"
#include "proxy/keeper/vault.h"

#define POLL_MS 2000

struct secret_key {
	char tenant[TENANT_SIZE], name[NAME_SIZE];
};

/* One secret, however many pods use it. */
struct secret {
	struct secret_key key;
	uint8_t digest[SHA256_DIGEST_LENGTH];
	uint64_t version;            /* rises with each change; 0 until it is first read */
	int error;                   /* of the last reading */
	uint64_t round;              /* the last in which a pod needed it */
	struct token *token;         /* for OAuth2: what workers get instead */
	struct vault_secret *stored; /* or NULL for a file */
	uint64_t stored_version;
};

struct grant_key {
	uint32_t id, worker;
	char name[NAME_SIZE];
};

/* One pod's use of one secret. It lasts as long as the pod, so that its withdrawal is heard. */
struct grant {
	struct feed_item item;
	struct grant_key key;
	struct secret *secret;  /* NULL once the policy has withdrawn it */
	uint64_t version;       /* of the secret, when last posted */
	uint64_t token_version; /* the same for its token, or 0 */
	uint64_t round;
};

static struct hash secrets, grants;
static uint64_t this_round;

static struct slice
trim(struct slice value)
{
	value = mark_skip(value);
	if (value.length > 0 && value.data[value.length - 1] == '\n') {
		value.length--;
		if (value.length > 0 && value.data[value.length - 1] == '\r')
			value.length--;
	}
	return value;
}

static const char *
describe(int error)
{
	if (error == -ENODATA)
		return "the file is empty";
	return error == -EFBIG ? "a secret is at most 16 KiB" : strerror(-error);
}

static int
read_file(const char *tenant, const char *name, struct private_file *file, struct slice *value)
{
	const char *const names[] = { tenant, name, NULL };
	int error = private_read(SLOT_SECRET, names, file);

	*value = trim((struct slice){ file->data, file->length });
	if (error == 0 && value->length == 0)
		error = -ENODATA;
	if (error == 0 && value->length > SECRET_MAX)
		error = -EFBIG;
	if (error != 0)
		*value = SLICE("");
	return error;
}

int
secret_read(
    const struct policy_credential *credential, struct private_file *file, struct slice *value)
{
	if (!ruleset_in_vault(view.ruleset, credential))
		return read_file(credential->tenant, credential->name, file, value);
	file->length = 0;
	*value = vault_state(vault_need(credential)).value;
	return value->length > 0 ? 0 : -ENODATA;
}

/* Returns the value, which lies in the file, or nothing if there is none to use. */
static struct slice
load(struct secret *secret, struct private_file *file)
{
	const char *const names[] = { secret->key.tenant, secret->key.name };
	const char *folder = view.ruleset->config.secrets_dir;
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct slice value;
	const int error = read_file(names[0], names[1], file, &value);

	if (error != 0 && error != secret->error)
		log_warn("%s/%s/%s: %s; requests that need this secret fail until it can be read",
		    folder, names[0], names[1], describe(error));
	if (SHA256((const uint8_t *)value.data, value.length, digest) == NULL)
		log_fatal("out of memory");
	if (memcmp(digest, secret->digest, sizeof(digest)) != 0) {
		if (error == 0 && secret->version > 0)
			log_info("%s/%s/%s: using its new value", folder, names[0], names[1]);
		memcpy(secret->digest, digest, sizeof(digest));
		secret->version++;
	}
	secret->error = error;
	return value;
}

static void
write_grant(struct feed_item *item, struct message *message)
{
	const struct grant *grant = CONTAINER_OF(item, struct grant, item);
	struct private_file file = { 0 };
	struct slice value = SLICE("");
	uint32_t type = PEER_SECRET;

	if (grant->secret != NULL && grant->secret->token != NULL) {
		const struct token_state state = token_state(grant->secret->token);

		type = state.failure != NULL ? PEER_SECRET_FAILED : PEER_SECRET;
		value = state.failure != NULL ? slice_of(state.failure) : state.value;
	} else if (grant->secret != NULL && grant->secret->stored != NULL) {
		const struct vault_state state = vault_state(grant->secret->stored);

		type = state.failure != NULL ? PEER_SECRET_FAILED : PEER_SECRET;
		value = state.failure != NULL ? slice_of(state.failure) : state.value;
	} else if (grant->secret != NULL) {
		value = load(grant->secret, &file);
	}
	message_start(message, type);
	message->sensitive = true;
	message_put_number(message, item->id);
	message_put_string(message, grant->key.name);
	message_put_bytes(message, value.data, value.length);
	private_wipe(&file);
}

/* Returns whether it has a value. */
static bool
follow_vault(struct secret *secret, const struct policy_credential *credential)
{
	secret->stored = vault_need(credential);
	const struct vault_state state = vault_state(secret->stored);

	if (state.version != secret->stored_version) {
		if (SHA256((const uint8_t *)state.value.data, state.value.length, secret->digest) ==
		    NULL)
			log_fatal("out of memory");
		secret->stored_version = state.version;
		secret->version++;
	}
	return state.value.length > 0;
}

static void
follow_file(struct secret *secret, bool read_all)
{
	struct private_file file;

	/* Workers must hear of a move from Vault, even if there is no value before or after. */
	if (secret->stored != NULL)
		memset(secret->digest, 0, sizeof(secret->digest));
	if (secret->version == 0 || read_all) {
		load(secret, &file);
		private_wipe(&file);
	}
	secret->stored = NULL;
	secret->stored_version = 0;
}

static struct secret *
need_secret(const struct policy_credential *credential, bool read_all)
{
	struct secret_key key = { 0 };

	snprintf(key.tenant, sizeof(key.tenant), "%s", credential->tenant);
	snprintf(key.name, sizeof(key.name), "%s", credential->name);
	struct secret *secret = entry_find_or_add(&secrets, &key, sizeof(key), sizeof(*secret));
	if (secret->round == this_round)
		return secret;
	secret->key = key;
	bool buys_token = credential->kind == CREDENTIAL_OAUTH2;
	if (ruleset_in_vault(view.ruleset, credential))
		buys_token &= follow_vault(secret, credential);
	else
		follow_file(secret, read_all);
	const struct slice digest = { (const char *)secret->digest, sizeof(secret->digest) };
	secret->token = buys_token ? token_need(credential, digest) : NULL;
	secret->round = this_round;
	return secret;
}

static void
need_grant(const struct endpoint *endpoint, struct secret *secret)
{
	struct grant_key key = { .id = endpoint->id, .worker = endpoint->worker };
	const uint64_t token_version =
	    secret->token != NULL ? token_state(secret->token).version : 0;

	memcpy(key.name, secret->key.name, sizeof(key.name));
	struct grant *grant = entry_find_or_add(&grants, &key, sizeof(key), sizeof(*grant));
	grant->round = this_round;
	if (grant->secret == secret && grant->version == secret->version &&
	    grant->token_version == token_version)
		return;
	grant->item.id = endpoint->id;
	grant->item.write = write_grant;
	grant->key = key;
	grant->secret = secret;
	grant->version = secret->version;
	grant->token_version = token_version;
	feed_post(&grant->item);
}

static void
drop_unneeded(void)
{
	HASH_FOREACH (entry, &grants) {
		struct grant *grant = entry->value;
		const struct endpoint *endpoint = table_find(&view.table, grant->key.id);

		if (endpoint == NULL || endpoint->worker != grant->key.worker) {
			feed_retract(&grant->item);
			free(hash_remove(&grants, &grant->key, sizeof(grant->key)));
		} else if (grant->round != this_round && grant->secret != NULL) {
			grant->secret = NULL;
			feed_post(&grant->item);
		}
	}
	HASH_FOREACH (entry, &secrets) {
		const struct secret *secret = entry->value;

		if (secret->round != this_round)
			free(hash_remove(&secrets, &secret->key, sizeof(secret->key)));
	}
}

void
secret_doubt_token(const struct endpoint *endpoint, const char *name)
{
	struct grant_key key = { .id = endpoint->id, .worker = endpoint->worker };

	snprintf(key.name, sizeof(key.name), "%s", name);
	const struct grant *grant = hash_get(&grants, &key, sizeof(key));
	if (grant != NULL && grant->secret != NULL && grant->secret->token != NULL)
		token_doubt(grant->secret->token);
}

static void
on_poll(evutil_socket_t fd, short events, void *argument)
{
	secret_update(true);
	feed_flush();
}

void
secret_update(bool read_all)
{
	static struct event *timer;

	this_round++;
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];
		const struct policy_workload *workload = view_workload(endpoint);

		for (size_t j = 0; workload != NULL && j < workload->credential_count; j++)
			need_grant(endpoint, need_secret(workload->credentials[j], read_all));
	}
	drop_unneeded();
	token_sweep();
	vault_sweep();
	if (timer == NULL)
		timer = child_timer(on_poll, NULL);
	if (secrets.count > 0 && !evtimer_pending(timer, NULL))
		child_timer_set(timer, POLL_MS);
}

void
secret_review(void)
{
	if (!view.complete)
		return;
	secret_update(false);
	feed_flush();
}
