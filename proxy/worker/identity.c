#include <errno.h>
#include <string.h>

#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/child/signer.h"
#include "proxy/child/view.h"
#include "proxy/worker/identity.h"
#include "proxy/worker/leaf.h"
#include "proxy/worker/pod.h"
#include "proxy/worker/task.h"

/* A certificate, and what presenting it takes. */
struct proof {
	uint64_t keeper; /* the one that holds the key */
	X509 *certificate;
	STACK_OF(X509) * chain; /* or NULL */
	EVP_PKEY *key;
};

struct identity {
	uint32_t id;
	struct proof own;
	struct hash ports; /* the operator's proofs, by port number */
	char *lack;        /* why "own" is empty, or NULL */
};

static struct hash identities;
static size_t lacking;              /* while none is, a request costs no look-up */
static uint64_t present_keeper = 1; /* counts the keepers that this worker has known */

static struct identity *
find(uint32_t id)
{
	return hash_get(&identities, &id, sizeof(id));
}

static struct identity *
find_or_add(uint32_t id)
{
	struct identity *identity = find(id);

	if (identity != NULL)
		return identity;
	identity = calloc(1, sizeof(*identity));
	if (identity == NULL || hash_put(&identities, &id, sizeof(id), identity) != 0) {
		free(identity);
		return NULL;
	}
	identity->id = id;
	return identity;
}

static void
clear_proof(struct proof *proof)
{
	X509_free(proof->certificate);
	sk_X509_pop_free(proof->chain, X509_free);
	EVP_PKEY_free(proof->key);
	*proof = (struct proof){ 0 };
}

static void
clear_own(struct identity *identity)
{
	clear_proof(&identity->own);
	lacking -= identity->lack != NULL ? 1 : 0;
	free(identity->lack);
	identity->lack = NULL;
}

static void
free_proof(void *proof)
{
	if (proof != NULL)
		clear_proof(proof);
	free(proof);
}

static X509 *
get_certificate(struct message *message)
{
	struct slice encoded;

	if (message_get_bytes(message, &encoded) != 0)
		return NULL;
	const uint8_t *cursor = (const uint8_t *)encoded.data;
	return d2i_X509(NULL, &cursor, (long)encoded.length);
}

/* Reads a key's serial, its certificate and the rest of its chain, to the message's end. */
static int
get_proof(struct message *message, uint32_t id, struct proof *proof)
{
	uint64_t serial;

	message_get_u64(message, &serial);
	*proof =
	    (struct proof){ .keeper = present_keeper, .certificate = get_certificate(message) };
	bool sound = proof->certificate != NULL && message->fields < CHAIN_MAX &&
	    (message->fields == 0 || (proof->chain = sk_X509_new_null()) != NULL);
	while (sound && message->fields > 0) {
		X509 *issuer = get_certificate(message);

		sound = issuer != NULL && sk_X509_push(proof->chain, issuer) > 0;
		if (!sound)
			X509_free(issuer);
	}
	if (sound && message_end(message) == 0 &&
	    (proof->key = signer_key(proof->certificate, id, serial)) != NULL)
		return 0;
	clear_proof(proof);
	return -EBADMSG;
}

int
identity_handle_certificate(struct link *link, struct message *message)
{
	uint32_t id;

	if (message_get_u32(message, &id) != 0)
		return -EBADMSG;
	struct identity *identity = find_or_add(id);
	if (identity == NULL)
		return -ENOMEM;
	clear_own(identity);
	return get_proof(message, id, &identity->own);
}

int
identity_handle_lack(struct link *link, struct message *message)
{
	char lack[FETCH_FAILURE_SIZE];
	uint32_t id;

	message_get_u32(message, &id);
	message_get_string(message, lack, sizeof(lack));
	if (message_end(message) != 0)
		return -EBADMSG;
	struct identity *identity = find_or_add(id);
	if (identity == NULL)
		return -ENOMEM;
	clear_own(identity);
	if ((identity->lack = strdup(lack)) == NULL)
		return -ENOMEM;
	lacking++;
	identity->own.keeper = present_keeper;
	task_update_clock();
	pod_end_unidentified(id);
	return 0;
}

int
identity_handle_port_certificate(struct link *link, struct message *message)
{
	uint32_t id;
	uint16_t port;

	if (message_get_u32(message, &id) != 0 || message_get_u16(message, &port) != 0)
		return -EBADMSG;
	struct identity *identity = find_or_add(id);
	if (identity == NULL)
		return -ENOMEM;
	free_proof(hash_remove(&identity->ports, &port, sizeof(port)));
	/* A serial with no certificate after it withdraws the last. */
	if (message->fields == 1) {
		message_get_u64(message, &(uint64_t){ 0 });
		return message_end(message);
	}
	struct proof *proof = calloc(1, sizeof(*proof));
	int error = proof != NULL ? get_proof(message, id, proof) : -ENOMEM;
	if (error == 0)
		error = hash_put(&identity->ports, &port, sizeof(port), proof);
	if (error != 0)
		free_proof(proof);
	return error;
}

void
identity_keeper_lost(void)
{
	present_keeper++;
	leaf_forget_all();
}

void
identity_prune(void)
{
	HASH_FOREACH (entry, &identities) {
		struct identity *identity = entry->value;

		if (!view_has_lost(identity->id))
			continue;
		hash_remove(&identities, &identity->id, sizeof(identity->id));
		clear_own(identity);
		hash_free(&identity->ports, free_proof);
		free(identity);
	}
}

bool
identity_is_usable(uint32_t id)
{
	const struct identity *identity = find(id);

	return identity != NULL && identity->own.keeper == present_keeper && signer_is_connected();
}

const char *
identity_lack(uint32_t id)
{
	const struct identity *identity = lacking > 0 ? find(id) : NULL;

	return identity != NULL ? identity->lack : NULL;
}

static int
present(const struct proof *proof, SSL *tls)
{
	if (proof->certificate == NULL ||
	    SSL_use_cert_and_key(tls, proof->certificate, proof->key, proof->chain, 1) != 1)
		return -ENOKEY;
	return 0;
}

int
identity_present(uint32_t id, SSL *tls)
{
	const struct identity *identity = find(id);

	return identity != NULL ? present(&identity->own, tls) : -ENOKEY;
}

int
identity_present_port(uint32_t id, uint16_t port, SSL *tls)
{
	const struct identity *identity = find(id);
	const struct proof *proof =
	    identity != NULL ? hash_get(&identity->ports, &port, sizeof(port)) : NULL;

	return proof != NULL && proof->keeper == present_keeper ? present(proof, tls) : -ENOKEY;
}
