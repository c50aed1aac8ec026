/* The input stands before a good certificate, and in place of its key. No key is in the corpus. */
#include <openssl/pem.h>

#include "conf/sign/certificate.h"
#include "proxy/keeper/keypair.h"
#include "regress/fuzz/fuzz.h"

#define NOW 1800000000

static EVP_PKEY *own_key;
static struct buffer own_certificate;
static struct slice own_key_text;

static void
make_own_pair(void)
{
	static BIO *text;
	char *data;

	own_key = certificate_make_key();
	X509 *certificate = certificate_make(
	    &(struct certificate_order){
	        .key = own_key, .common_name = "own", .not_before = NOW - 1, .not_after = NOW + 1 },
	    NULL, own_key);
	text = BIO_new(BIO_s_mem());
	REQUIRE(certificate_append_pem(&own_certificate, certificate) == 0);
	REQUIRE(PEM_write_bio_PrivateKey(text, own_key, NULL, NULL, 0, NULL, NULL) == 1);
	own_key_text.length = (size_t)BIO_get_mem_data(text, &data);
	own_key_text.data = data;
	X509_free(certificate);
}

static void
check(struct slice certificates, struct slice key)
{
	struct keypair_fault fault;
	struct keypair pair;

	if (keypair_parse(certificates, key, NOW, &pair, &fault) != 0) {
		REQUIRE(fault.cause != NULL && pair.key == NULL && pair.count == 0);
		return;
	}
	REQUIRE(pair.count > 0 && pair.count <= CHAIN_MAX);
	REQUIRE(X509_check_private_key(pair.chain[0], own_key) == 1);
	keypair_free(&pair);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };
	struct buffer joined = { 0 };

	if (own_key == NULL)
		make_own_pair();
	buffer_append_slice(&joined, input);
	buffer_append_slice(&joined, buffer_slice(&own_certificate));
	check(buffer_slice(&joined), own_key_text);
	check(input, own_key_text);
	check(buffer_slice(&own_certificate), input);
	buffer_free(&joined);
	return 0;
}
