#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "privsep/hash.h"
#include "privsep/slice.h"
#include "proxy/child/signer.h"
#include "proxy/worker/leaf.h"

#define KEY_SIZE (HOST_SIZE + 16)
#define CLOCK_SLIP 30 /* seconds that the date may go back: less than a leaf is backdated by */

struct leaf {
	TAILQ_ENTRY(leaf) entry;
	X509 *certificate;
	EVP_PKEY *key;
	time_t minted, stale; /* by the date, which is what certificates go by */
	char name[];
};

static struct hash leaves;
static TAILQ_HEAD(, leaf) by_use = TAILQ_HEAD_INITIALIZER(by_use); /* the oldest first */

static void
free_leaf(void *value)
{
	struct leaf *leaf = value;

	X509_free(leaf->certificate);
	EVP_PKEY_free(leaf->key);
	free(leaf);
}

static void
forget(struct leaf *leaf)
{
	TAILQ_REMOVE(&by_use, leaf, entry);
	free_leaf(hash_remove(&leaves, leaf->name, strlen(leaf->name)));
}

void
leaf_forget_all(void)
{
	hash_free(&leaves, free_leaf);
	TAILQ_INIT(&by_use);
}

static struct leaf *
mint(const char *name, uint32_t id, const char *host, uint16_t port)
{
	struct leaf *leaf = calloc(1, sizeof(*leaf) + strlen(name) + 1);
	int days, seconds;

	if (leaf == NULL)
		return NULL;
	memcpy(leaf->name, name, strlen(name) + 1);
	leaf->certificate = signer_mint(id, host, port, &leaf->key);
	if (leaf->certificate == NULL ||
	    ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(leaf->certificate)) != 1 ||
	    hash_put(&leaves, name, strlen(name), leaf) != 0) {
		free_leaf(leaf);
		return NULL;
	}
	leaf->minted = time(NULL);
	leaf->stale = leaf->minted + ((time_t)days * 86400 + seconds) / 2;
	return leaf;
}

int
leaf_present(uint32_t id, const char *host, uint16_t port, SSL *tls)
{
	char name[KEY_SIZE];
	const size_t length = (size_t)snprintf(name, sizeof(name), "%u/%s", id, host);
	struct leaf *leaf = hash_get(&leaves, name, length);
	const time_t now = time(NULL);

	if (leaf != NULL && now < leaf->stale && now >= leaf->minted - CLOCK_SLIP) {
		TAILQ_REMOVE(&by_use, leaf, entry);
	} else {
		if (leaf != NULL || leaves.count >= LEAVES_MAX)
			forget(leaf != NULL ? leaf : TAILQ_FIRST(&by_use));
		if ((leaf = mint(name, id, host, port)) == NULL)
			return -ENOKEY;
	}
	TAILQ_INSERT_TAIL(&by_use, leaf, entry);
	return SSL_use_cert_and_key(tls, leaf->certificate, leaf->key, NULL, 1) == 1 ? 0 : -ENOKEY;
}
