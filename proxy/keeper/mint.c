#include <errno.h>
#include <stdlib.h>

#include "conf/http/http.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/view.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/mint.h"

#define LONG_NAME "a host with a long name" /* the subject, where the host does not fit it */

struct mint {
	uint32_t id;
	EVP_PKEY *authority_key;
	X509 *authority;
	EVP_PKEY *leaf_key; /* of all its leaves; made with the first */
	struct key key;
};

static struct hash mints; /* by endpoint id */

static void
free_mint(struct mint *mint)
{
	EVP_PKEY_free(mint->authority_key);
	X509_free(mint->authority);
	EVP_PKEY_free(mint->leaf_key);
	key_forget(&mint->key);
	free(mint);
}

static struct mint *
find_or_add(const struct endpoint *endpoint)
{
	struct mint *mint = hash_get(&mints, &endpoint->id, sizeof(endpoint->id));

	if (mint != NULL || (mint = calloc(1, sizeof(*mint))) == NULL)
		return mint;
	mint->id = endpoint->id;
	mint->authority = authority_derive(endpoint, &mint->authority_key);
	if (mint->authority != NULL && hash_put(&mints, &mint->id, sizeof(mint->id), mint) == 0)
		return mint;
	free_mint(mint);
	return NULL;
}

void
mint_update(void)
{
	HASH_FOREACH (entry, &mints) {
		const struct mint *mint = entry->value;

		if (table_find(&view.table, mint->id) == NULL)
			free_mint(hash_remove(&mints, &mint->id, sizeof(mint->id)));
	}
}

int
mint_export(uint32_t id, struct buffer *answer)
{
	const struct endpoint *endpoint = view.complete ? table_find(&view.table, id) : NULL;

	if (endpoint == NULL) {
		buffer_append_slice(answer, SLICE("the pod was removed as it started"));
		return -ENOENT;
	}
	const struct mint *mint = find_or_add(endpoint);
	return certificate_append_pem(answer, mint != NULL ? mint->authority : NULL);
}

/* The worker has asked the same, but a worker may be lying. */
static bool
is_read(const struct endpoint *endpoint, const struct authority *host, uint16_t port)
{
	struct egress_query query = {
		.source = view_workload(endpoint), .host = host->host, .port = port
	};
	struct decision decision;

	if (host->is_address) {
		const struct endpoint *owner =
		    table_find_address(&view.table, endpoint->network, &host->address);

		query.address = &host->address;
		query.owner = owner != NULL ? view_workload(owner) : NULL;
	}
	policy_decide_egress(view.ruleset->policy, &query, &decision);
	return decision.verdict != VERDICT_DENY && decision.inspect && decision.port == port;
}

static X509 *
make_leaf(struct mint *mint, const struct authority *host)
{
	const time_t now = time(NULL);
	const time_t lifetime = (time_t)((view.ruleset->config.certificate_lifetime + 999) / 1000);

	if (mint->leaf_key == NULL)
		mint->leaf_key = certificate_make_key();
	if (mint->key.signer == NULL && key_adopt(&mint->key, mint->leaf_key) != 0)
		return NULL;
	const struct certificate_order order = { .use = CERTIFICATE_SERVER,
		.key = mint->leaf_key,
		.common_name = strlen(host->host) <= ub_common_name ? host->host : LONG_NAME,
		.hosts = { host->is_address ? NULL : host->host },
		.address = host->is_address ? host->host : NULL,
		.not_before = now - AUTHORITY_BACKDATE,
		.not_after = now + 1 + lifetime };
	return certificate_make(&order, mint->authority, mint->authority_key);
}

uint32_t
mint_issue(const struct endpoint *endpoint, struct slice host, uint16_t port, struct buffer *answer)
{
	struct authority named;

	if (authority_parse_host(host, &named) != 0 || !is_read(endpoint, &named, port))
		return 0;
	struct mint *mint = find_or_add(endpoint);
	X509 *leaf = mint != NULL ? make_leaf(mint, &named) : NULL;
	const int error = certificate_append_der(answer, leaf);

	X509_free(leaf);
	if (mint != NULL && error == 0)
		return mint->key.serial;
	log_warn("pod %s: cannot issue a certificate for %s: %s", endpoint->pod, named.host,
	    certificate_failure());
	return 0;
}

size_t
mint_sign(uint32_t id, uint64_t serial, struct slice digest, uint8_t signature[KEY_SIGNATURE_MAX])
{
	const struct mint *mint = hash_get(&mints, &id, sizeof(id));

	return mint != NULL ? key_sign(&mint->key, serial, digest, signature) : 0;
}
