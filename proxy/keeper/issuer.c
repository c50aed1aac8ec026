#include <errno.h>
#include <stdio.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/bundle.h"
#include "proxy/keeper/issuer.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/uplink.h"
#include "proxy/protocol/spiffe.h"

#define FOLDER "node_ca" /* a name that no tenant has */
#define EXPIRY_NOTICE_DAYS 30

enum part {
	PART_CERTIFICATE,
	PART_KEY,
	PART_ROOTS,
	PART_COUNT,
};

static const char *const names[PART_COUNT] = { "ca.crt", "ca.key", "root.crt" };

/* What the files hold, and what is wrong with which of them. */
struct reading {
	struct keypair pair;
	X509_STORE *roots;
	struct buffer bundle;
	enum part part;
	char cause[256];
};

static bool
blame(struct reading *reading, enum part part, const char *cause, const char *detail)
{
	reading->part = part;
	snprintf(reading->cause, sizeof(reading->cause), "%s%s", cause, detail);
	return false;
}

static bool
read_roots(struct reading *reading, struct slice text)
{
	static char no_passphrase[] = "";
	BIO *source = BIO_new_mem_buf(text.data, (int)text.length);
	bool sound = true;
	X509 *root;

	if (source == NULL || (reading->roots = X509_STORE_new()) == NULL)
		log_fatal("out of memory");
	while (sound && (root = PEM_read_bio_X509(source, NULL, NULL, no_passphrase)) != NULL) {
		sound = X509_check_ca(root) != 0 &&
		    X509_STORE_add_cert(reading->roots, root) == 1 &&
		    certificate_append_der(&reading->bundle, root) == 0;
		X509_free(root);
	}
	BIO_free(source);
	if (!sound)
		return blame(reading, PART_ROOTS, "a certificate in it is not a CA's", "");
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return blame(
		    reading, PART_ROOTS, "a certificate in it is damaged or cut short", "");
	return buffer_length(&reading->bundle) > 0 ||
	    blame(reading, PART_ROOTS, "it holds no certificate in PEM", "");
}

/* Issues a pod's certificate and judges it as a peer would, so no constraint is overlooked. */
static bool
try_issuing(struct reading *reading, const char *domain)
{
	const struct keypair *pair = &reading->pair;
	char uri[SPIFFE_OWN_SIZE];
	const struct certificate_order order = { .use = CERTIFICATE_POD,
		.key = certificate_make_key(),
		.common_name = "trial",
		.uri = spiffe_format_workload(domain, "trial", "trial", uri),
		.not_before = time(NULL) - AUTHORITY_BACKDATE,
		.not_after = time(NULL) + AUTHORITY_BACKDATE };
	X509 *leaf = certificate_make(&order, pair->chain[0], pair->key);
	STACK_OF(X509) *chain = sk_X509_new_null();
	X509_STORE_CTX *context = X509_STORE_CTX_new();
	bool sound = leaf != NULL ||
	    blame(reading, PART_CERTIFICATE, "it cannot sign: ", certificate_failure());

	for (size_t i = 0; i < pair->count; i++)
		sk_X509_push(chain, pair->chain[i]);
	for (int purpose = X509_PURPOSE_SSL_CLIENT; sound && purpose <= X509_PURPOSE_SSL_SERVER;
	     purpose++) {
		if (context == NULL ||
		    X509_STORE_CTX_init(context, reading->roots, leaf, chain) != 1)
			log_fatal("out of memory");
		X509_STORE_CTX_set_flags(context, X509_V_FLAG_PARTIAL_CHAIN);
		X509_STORE_CTX_set_purpose(context, purpose);
		X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context), 2);
		sound = X509_verify_cert(context) == 1 ||
		    blame(reading, PART_CERTIFICATE, "what it signs does not verify by root.crt: ",
		        X509_verify_cert_error_string(X509_STORE_CTX_get_error(context)));
		X509_STORE_CTX_cleanup(context);
	}
	X509_STORE_CTX_free(context);
	sk_X509_free(chain);
	X509_free(leaf);
	EVP_PKEY_free(order.key);
	return sound;
}

static bool
judge(struct reading *reading, const struct slice texts[PART_COUNT], const char *domain)
{
	struct keypair *pair = &reading->pair;
	struct keypair_fault fault;

	if (keypair_parse(texts[PART_CERTIFICATE], texts[PART_KEY], time(NULL), pair, &fault) != 0)
		return blame(reading, fault.in_key ? PART_KEY : PART_CERTIFICATE, fault.cause, "");
	if (X509_check_ca(pair->chain[0]) != 1)
		return blame(reading, PART_CERTIFICATE,
		    "it is not a CA's; it needs basicConstraints CA:TRUE and keyCertSign", "");
	if (pair->count == CHAIN_MAX)
		return blame(reading, PART_CERTIFICATE, "a chain has at most 7 CAs", "");
	return read_roots(reading, texts[PART_ROOTS]) && try_issuing(reading, domain);
}

static bool
read_files(struct reading *reading, const char *domain)
{
	struct private_file files[PART_COUNT];
	struct slice texts[PART_COUNT];
	bool sound = true;

	for (enum part part = 0; part < PART_COUNT; part++) {
		const char *const path[] = { FOLDER, names[part], NULL };
		const int error = private_read(SLOT_SECRET, path, &files[part]);

		texts[part] = (struct slice){ files[part].data, files[part].length };
		if (sound && error != 0)
			sound = blame(reading, part,
			    error == -EFBIG ? "the file is over 20 KiB" : strerror(-error), "");
	}
	sound = sound && judge(reading, texts, domain);
	for (enum part part = 0; part < PART_COUNT; part++)
		private_wipe(&files[part]);
	ERR_clear_error();
	return sound;
}

/* Until the director has vouched for some, no workload is trusted. */
static void
take_director_roots(struct slice pem)
{
	struct buffer roots = { 0 };

	if (uplink_read_roots(pem, &roots) != NULL)
		buffer_free(&roots);
	bundle_set(buffer_slice(&roots));
	buffer_free(&roots);
}

void
issuer_update(const struct ruleset *ruleset)
{
	const struct config *config = &ruleset->config;
	static bool loaded;
	struct reading reading = { 0 };
	time_t soon = time(NULL) + (time_t)EXPIRY_NOTICE_DAYS * 86400;

	if (config->director.server_count > 0) {
		take_director_roots(buffer_slice(&ruleset->workload_roots));
		return;
	}
	if (!config->operator_ca) {
		bundle_set(authority_certificate());
		return;
	}
	if (read_files(&reading, config->trust_domain)) {
		if (X509_cmp_time(X509_get0_notAfter(reading.pair.chain[0]), &soon) < 0)
			log_warn("%s/" FOLDER
			         "/ca.crt expires within %d days; replace it, then reload",
			    config->secrets_dir, EXPIRY_NOTICE_DAYS);
		bundle_set(buffer_slice(&reading.bundle));
		authority_delegate(&reading.pair);
		loaded = true;
	} else if (loaded) {
		log_warn("%s/" FOLDER "/%s: %s; the last good CA and roots stay in use",
		    config->secrets_dir, names[reading.part], reading.cause);
	} else {
		log_fatal("%s/" FOLDER "/%s: %s; see nova-network(7)", config->secrets_dir,
		    names[reading.part], reading.cause);
	}
	keypair_free(&reading.pair);
	X509_STORE_free(reading.roots);
	buffer_free(&reading.bundle);
}
