#include <stdlib.h>
#include <string.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/feed.h"
#include "proxy/keeper/identity.h"

#define CHECK_MS 1000       /* the date can jump, so no timer is trusted for longer */
#define RENEWALS_PER_TURN 8 /* handshakes wait while keys are made */

/* Times are milliseconds of the date, which is what certificates go by. */
struct term {
	struct key key;
	int64_t issued, expires;
	uint64_t lifetime, authority;
};

struct identity {
	struct feed_item item;
	struct endpoint endpoint;
	struct term current, previous;
	struct buffer chain[CHAIN_MAX]; /* DER, the current key's certificate first */
	bool failing;
};

static struct hash identities; /* by endpoint id */
static struct event *timer;

static void
free_chain(struct buffer chain[CHAIN_MAX])
{
	for (size_t i = 0; i < CHAIN_MAX; i++)
		buffer_free(&chain[i]);
}

static void
renew(struct identity *identity, int64_t now)
{
	const uint64_t lifetime = view.ruleset->config.certificate_lifetime;
	const time_t not_after = (now + (int64_t)lifetime + 999) / 1000;
	EVP_PKEY *key = certificate_make_key();
	X509 *certificate = authority_issue_pod(&identity->endpoint, key, not_after);
	struct key adopted = { 0 };
	struct buffer chain[CHAIN_MAX] = { 0 };
	bool issued =
	    certificate_append_der(&chain[0], certificate) == 0 && key_adopt(&adopted, key) == 0;

	for (size_t i = 1; issued && i < CHAIN_MAX && authority_chain(i - 1) != NULL; i++)
		issued = certificate_append_der(&chain[i], authority_chain(i - 1)) == 0;
	X509_free(certificate);
	EVP_PKEY_free(key);
	if (!issued) {
		const char *cause = certificate_failure();

		if (!identity->failing)
			log_warn("pod %s: cannot issue a certificate: %s; trying each second",
			    identity->endpoint.pod, cause);
		identity->failing = true;
		key_forget(&adopted);
		free_chain(chain);
		return;
	}
	key_forget(&identity->previous.key);
	identity->previous = identity->current;
	identity->current =
	    (struct term){ adopted, now, not_after * 1000, lifetime, authority_revision() };
	free_chain(identity->chain);
	memcpy(identity->chain, chain, sizeof(chain));
	identity->failing = false;
	feed_post(&identity->item);
}

/* Milliseconds until the key is to be replaced; 0 or less if that is due. */
static int64_t
time_left(const struct term *term, int64_t now)
{
	const uint64_t wanted = view.ruleset->config.certificate_lifetime;

	if (term->authority != authority_revision())
		return 0;
	/* The date has gone back so far that the certificate may not be valid yet. */
	if (term->key.signer == NULL || now < term->issued - AUTHORITY_BACKDATE * 1000 / 2)
		return 0;
	return term->issued + (int64_t)(wanted < term->lifetime ? wanted : term->lifetime) / 2 -
	    now;
}

static void
on_check(evutil_socket_t fd, short events, void *argument)
{
	const int64_t now = (int64_t)clock_date_ms();
	int64_t wait = CHECK_MS;
	uint32_t budget = RENEWALS_PER_TURN;

	HASH_FOREACH (entry, &identities) {
		struct identity *identity = entry->value;

		if (now >= identity->previous.expires)
			key_forget(&identity->previous.key);
		if (budget > 0 && time_left(&identity->current, now) <= 0) {
			renew(identity, now);
			budget -= identity->failing ? 0 : 1;
		}
		const int64_t left = time_left(&identity->current, now);
		if (left < wait && !identity->failing)
			wait = left > 0 ? left : 0;
	}
	feed_flush();
	child_timer_set(timer, (uint64_t)wait);
}

static void
write_identity(struct feed_item *item, struct message *message)
{
	const struct identity *identity = CONTAINER_OF(item, struct identity, item);

	message_start(message, PEER_IDENTITY);
	message_put_number(message, item->id);
	message_put_number(message, identity->current.key.serial);
	for (size_t i = 0; i < CHAIN_MAX && buffer_length(&identity->chain[i]) > 0; i++) {
		const struct slice der = buffer_slice(&identity->chain[i]);

		message_put_bytes(message, der.data, der.length);
	}
}

static void
add_identity(const struct endpoint *endpoint)
{
	struct identity *identity =
	    entry_add(&identities, &endpoint->id, sizeof(endpoint->id), sizeof(*identity));

	identity->item = (struct feed_item){ .id = endpoint->id, .write = write_identity };
	identity->endpoint = *endpoint;
	renew(identity, (int64_t)clock_date_ms());
}

static void
remove_identity(struct identity *identity)
{
	hash_remove(&identities, &identity->item.id, sizeof(identity->item.id));
	feed_retract(&identity->item);
	key_forget(&identity->current.key);
	key_forget(&identity->previous.key);
	free_chain(identity->chain);
	free(identity);
}

void
identity_update(void)
{
	HASH_FOREACH (entry, &identities) {
		struct identity *identity = entry->value;
		const struct endpoint *endpoint = table_find(&view.table, identity->item.id);

		if (endpoint == NULL || endpoint->worker != identity->endpoint.worker)
			remove_identity(identity);
	}
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];

		if (hash_get(&identities, &endpoint->id, sizeof(endpoint->id)) == NULL)
			add_identity(endpoint);
	}
	if (timer == NULL)
		timer = child_timer(on_check, NULL);
	child_timer_set(timer, 0);
}

size_t
identity_sign(
    uint32_t id, uint64_t serial, struct slice digest, uint8_t signature[KEY_SIGNATURE_MAX])
{
	const struct identity *identity = hash_get(&identities, &id, sizeof(id));

	if (identity == NULL)
		return 0;
	const struct term *term =
	    serial == identity->current.key.serial ? &identity->current : &identity->previous;
	return (int64_t)clock_date_ms() < term->expires
	    ? key_sign(&term->key, serial, digest, signature)
	    : 0;
}
