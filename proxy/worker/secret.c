#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "conf/http/escape.h"
#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/worker/credential.h"
#include "proxy/worker/secret.h"

#define KEY_SIZE (NAME_SIZE + 16)
#define REPORT_EVERY_MS 1000

struct secret {
	uint32_t id, holders;
	char name[NAME_SIZE];
	bool inherited; /* from an earlier keeper */
	bool failed;    /* the text says why, and is no value */
	uint64_t next_report;

	/* Each is made when it is first needed. */
	struct mask_pattern *pattern, *query_pattern, *aws_patterns[AWS_PARTS];
	struct aws_key aws_key;
	const char *aws_fault;

	size_t length;
	char text[]; /* with a NUL after it */
};

static struct hash secrets;
static struct link *keeper_link;

void
secret_init(struct link *keeper)
{
	keeper_link = keeper;
	/* Jansson opens /dev/urandom for this. */
	json_object_seed(0);
}

struct secret *
secret_hold(struct secret *secret)
{
	if (secret != NULL)
		secret->holders++;
	return secret;
}

void
secret_release(struct secret *secret)
{
	if (secret == NULL || --secret->holders > 0)
		return;
	mask_pattern_free(secret->pattern);
	mask_pattern_free(secret->query_pattern);
	for (size_t i = 0; i < AWS_PARTS; i++)
		mask_pattern_free(secret->aws_patterns[i]);
	aws_key_free(&secret->aws_key);
	explicit_bzero(secret->text, secret->length);
	free(secret);
}

static size_t
make_key(char key[KEY_SIZE], uint32_t id, const char *credential)
{
	return (size_t)snprintf(key, KEY_SIZE, "%u/%.*s", id, NAME_SIZE, credential);
}

static void
forget(const void *key, size_t length)
{
	secret_release(hash_remove(&secrets, key, length));
}

int
secret_handle(struct link *link, struct message *message)
{
	char name[NAME_SIZE] = "", key[KEY_SIZE];
	const bool failed = message->type == PEER_SECRET_FAILED;
	struct slice text;
	uint32_t id;

	message->sensitive = true;
	message_get_u32(message, &id);
	message_get_string(message, name, sizeof(name));
	message_get_bytes(message, &text);
	if (message_end(message) != 0)
		return -EBADMSG;
	const size_t length = make_key(key, id, name);
	forget(key, length);
	if (text.length == 0 && !failed)
		return 0;
	struct secret *secret = calloc(1, sizeof(*secret) + text.length + 1);
	if (secret == NULL || hash_put(&secrets, key, length, secret) != 0) {
		free(secret);
		return -ENOMEM;
	}
	*secret =
	    (struct secret){ .id = id, .holders = 1, .failed = failed, .length = text.length };
	memcpy(secret->name, name, sizeof(name));
	memcpy(secret->text, text.data, text.length);
	credential_wake(id);
	return 0;
}

void
secret_keeper_lost(void)
{
	HASH_FOREACH (entry, &secrets)
		((struct secret *)entry->value)->inherited = true;
}

void
secret_keeper_settled(void)
{
	HASH_FOREACH (entry, &secrets) {
		if (((const struct secret *)entry->value)->inherited)
			forget(entry->key, entry->length);
	}
}

void
secret_prune(void)
{
	HASH_FOREACH (entry, &secrets) {
		if (view_has_lost(((const struct secret *)entry->value)->id))
			forget(entry->key, entry->length);
	}
}

struct secret *
secret_find(uint32_t id, const char *credential)
{
	char key[KEY_SIZE];

	return hash_get(&secrets, key, make_key(key, id, credential));
}

struct slice
secret_value(const struct secret *secret)
{
	if (secret == NULL || secret->failed)
		return SLICE("");
	return (struct slice){ secret->text, secret->length };
}

const char *
secret_failure(const struct secret *secret)
{
	return secret != NULL && secret->failed ? secret->text : NULL;
}

const struct aws_key *
secret_aws_key(struct secret *secret, const char **fault)
{
	if (secret->aws_fault == NULL && secret->aws_key.parts[AWS_KEY_ID] == NULL)
		secret->aws_fault = aws_key_parse(secret_value(secret), &secret->aws_key);
	*fault = secret->aws_fault;
	return *fault == NULL ? &secret->aws_key : NULL;
}

static int
add_pattern(struct mask *mask, struct mask_pattern **pattern, struct slice text)
{
	if (*pattern == NULL)
		*pattern = mask_pattern_new(text);
	if (*pattern == NULL || mask->count == MASK_PATTERNS_MAX)
		return -ENOMEM;
	mask->patterns[mask->count++] = *pattern;
	return 0;
}

/* A server that puts our URL inside another encodes what the query has already encoded. */
static int
add_query_pattern(struct secret *secret, struct mask *mask)
{
	struct buffer text = { 0 };
	int result = 0;

	escape_percent(&text, secret_value(secret), "");
	if (text.failed)
		result = -ENOMEM;
	else if (buffer_length(&text) > secret->length)
		result = add_pattern(mask, &secret->query_pattern, buffer_slice(&text));
	if (text.storage != NULL)
		explicit_bzero(text.storage, text.end);
	buffer_free(&text);
	return result;
}

int
secret_add_to_mask(
    struct secret *secret, const struct policy_credential *credential, struct mask *mask)
{
	const char *fault;
	int result = 0;

	if (secret_value(secret).length == 0)
		return 0;
	if (credential->kind != CREDENTIAL_AWS) {
		result = add_pattern(mask, &secret->pattern, secret_value(secret));
		return result == 0 && credential->query_count > 0 ? add_query_pattern(secret, mask)
		                                                  : result;
	}
	/* A key's id is no secret, and AWS's own listings and logs have it. */
	const struct aws_key *key = secret_aws_key(secret, &fault);
	for (size_t i = AWS_SECRET; key != NULL && i < AWS_PARTS && result == 0; i++) {
		if (key->parts[i] != NULL)
			result =
			    add_pattern(mask, &secret->aws_patterns[i], slice_of(key->parts[i]));
	}
	return result;
}

void
secret_report_refused(struct secret *secret)
{
	struct message report;

	if (secret_find(secret->id, secret->name) != secret || task_now < secret->next_report)
		return;
	secret->next_report = task_now + REPORT_EVERY_MS;
	message_start(&report, PEER_TOKEN_REFUSED);
	message_put_number(&report, secret->id);
	message_put_string(&report, secret->name);
	link_send(keeper_link, &report);
}
