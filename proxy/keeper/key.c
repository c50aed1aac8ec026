#include <errno.h>
#include <string.h>

#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "conf/sign/certificate.h"
#include "privsep/log.h"
#include "proxy/keeper/key.h"

#define DIGEST_MIN 32
#define DIGEST_INFO_MAX 83 /* SHA-512, and the DER that names it */
#define PSS_TRAILER 0xbc

/* From a random start, so that a serial from before a restart does not name a new key. */
static uint32_t
next_serial(void)
{
	static uint32_t serial;

	if (serial == 0 && RAND_bytes((uint8_t *)&serial, sizeof(serial)) != 1)
		log_fatal("no random numbers: %s", certificate_failure());
	serial = serial % INT32_MAX + 1;
	return serial;
}

int
key_adopt(struct key *key, EVP_PKEY *private_key)
{
	EVP_PKEY_CTX *signer = private_key != NULL ? EVP_PKEY_CTX_new(private_key, NULL) : NULL;

	if (signer == NULL || EVP_PKEY_sign_init(signer) != 1 ||
	    (EVP_PKEY_is_a(private_key, "RSA") &&
	        EVP_PKEY_CTX_set_rsa_padding(signer, RSA_NO_PADDING) != 1)) {
		EVP_PKEY_CTX_free(signer);
		return -EIO;
	}
	*key = (struct key){ signer, next_serial() };
	return 0;
}

void
key_forget(struct key *key)
{
	EVP_PKEY_CTX_free(key->signer);
	*key = (struct key){ 0 };
}

/* RFC 8017, 9.2: 00 01, then FF as far as the digest. */
static bool
is_pkcs1_block(const uint8_t *block, size_t length)
{
	for (size_t i = 2; i < length - DIGEST_INFO_MAX - 1; i++) {
		if (block[i] != 0xff)
			return false;
	}
	return block[0] == 0 && block[1] == 1;
}

/* RFC 8017, 9.1: zeros come first, under a mask that follows from the hash before the trailer. */
static bool
is_pss_block(const uint8_t *block, size_t length, const EVP_MD *hash)
{
	const size_t size = (size_t)EVP_MD_get_size(hash);
	uint8_t seed[EVP_MAX_MD_SIZE + sizeof(uint32_t)] = { 0 }, mask[EVP_MAX_MD_SIZE];

	memcpy(seed, block + length - 1 - size, size);
	return block[length - 1] == PSS_TRAILER &&
	    EVP_Digest(seed, size + sizeof(uint32_t), mask, NULL, hash, NULL) == 1 &&
	    memcmp(block + 1, mask + 1, size - 1) == 0;
}

/* The bare RSA operation would decrypt as readily as it signs. */
static bool
is_signature_block(const EVP_PKEY *key, struct slice input)
{
	const uint8_t *block = (const uint8_t *)input.data;
	const size_t spare = EVP_PKEY_get_bits(key) % 8 == 1; /* PSS leaves the top bit out */

	if (input.length != (size_t)EVP_PKEY_get_size(key))
		return false;
	return is_pkcs1_block(block, input.length) ||
	    is_pss_block(block + spare, input.length - spare, EVP_sha256()) ||
	    is_pss_block(block + spare, input.length - spare, EVP_sha384()) ||
	    is_pss_block(block + spare, input.length - spare, EVP_sha512());
}

size_t
key_sign(const struct key *key, uint64_t serial, struct slice input,
    uint8_t signature[KEY_SIGNATURE_MAX])
{
	size_t length = KEY_SIGNATURE_MAX;

	if (key->signer == NULL || key->serial != serial)
		return 0;
	const EVP_PKEY *private_key = EVP_PKEY_CTX_get0_pkey(key->signer);
	if (EVP_PKEY_get_base_id(private_key) == EVP_PKEY_RSA
	        ? !is_signature_block(private_key, input)
	        : input.length < DIGEST_MIN || input.length > EVP_MAX_MD_SIZE)
		return 0;
	if (EVP_PKEY_sign(
	        key->signer, signature, &length, (const uint8_t *)input.data, input.length) == 1)
		return length;
	log_warn("cannot sign: %s", certificate_failure());
	return 0;
}
