/* Digests, and signing keys in PEM. */
#include <stdio.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "conf/sign/sign.h"

#define NOT_P256 \
	"the key is not on P-256; make one with " \
	"\"openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256\""

void
sign_digest(struct slice bytes, char digest[SIGN_DIGEST_SIZE])
{
	uint8_t raw[SHA256_DIGEST_LENGTH];

	/* A digest that was not computed must never compare equal to another. */
	if (SHA256((const uint8_t *)bytes.data, bytes.length, raw) == NULL)
		abort();
	for (size_t i = 0; i < sizeof(raw); i++)
		snprintf(digest + 2 * i, 3, "%02x", raw[i]);
}

static bool
mentions(struct slice text, const char *words)
{
	return memmem(text.data, text.length, words, strlen(words)) != NULL;
}

/* Takes the key. One point has one id, however the file wrote it. */
static const char *
adopt(EVP_PKEY *key, struct sign_key *named)
{
	char curve[NAME_SIZE], digest[SIGN_DIGEST_SIZE];
	uint8_t *der = NULL;
	int length = 0;

	if (EVP_PKEY_get_group_name(key, curve, sizeof(curve), NULL) == 1 &&
	    strcmp(curve, SN_X9_62_prime256v1) == 0 &&
	    EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING, "named_curve") == 1 &&
	    EVP_PKEY_set_utf8_string_param(
	        key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "uncompressed") == 1)
		length = i2d_PUBKEY(key, &der);
	if (length <= 0) {
		EVP_PKEY_free(key);
		return NOT_P256;
	}
	sign_digest((struct slice){ (const char *)der, (size_t)length }, digest);
	OPENSSL_free(der);
	*named = (struct sign_key){ .key = key };
	memcpy(named->id, digest, SIGN_ID_SIZE - 1);
	return NULL;
}

static BIO *
open_text(struct slice pem)
{
	return pem.length <= SIGN_KEY_FILE_MAX ? BIO_new_mem_buf(pem.data, (int)pem.length) : NULL;
}

static int
no_passphrase(char *room, int size, int writing, void *context)
{
	return -1;
}

const char *
sign_read_private(struct slice pem, struct sign_key *key)
{
	BIO *text = open_text(pem);
	EVP_PKEY *found = text ? PEM_read_bio_PrivateKey(text, NULL, no_passphrase, NULL) : NULL;
	const char *fault = "there is no private key in PEM here";

	*key = (struct sign_key){ 0 };
	if (found != NULL)
		fault = adopt(found, key);
	else if (mentions(pem, "ENCRYPTED"))
		fault = "the key is encrypted; pipe it from \"openssl pkey\"";
	else if (mentions(pem, "PUBLIC KEY-----"))
		fault = "this is a public key; signing needs the private one";
	BIO_free(text);
	ERR_clear_error();
	return fault;
}

static const char *
add_public(const uint8_t *der, long length, struct sign_keys *keys)
{
	EVP_PKEY *found = d2i_PUBKEY(NULL, &der, length);
	struct sign_key key;
	const char *fault = found != NULL ? adopt(found, &key) : "a public key is damaged";
	size_t at = 0;

	if (fault != NULL)
		return fault;
	while (at < keys->count && EVP_PKEY_eq(keys->items[at].key, key.key) != 1)
		at++;
	if (at == keys->count && at < SIGN_KEYS_MAX)
		keys->items[keys->count++] = key;
	else
		sign_key_free(&key);
	return at < SIGN_KEYS_MAX ? NULL : "there are more than 64 keys";
}

const char *
sign_read_public(struct slice pem, struct sign_keys *keys)
{
	if (mentions(pem, "PRIVATE KEY-----"))
		return "this is a private key; give only its public half, from \"openssl pkey "
		       "-pubout\"";
	BIO *text = open_text(pem);
	const char *fault = NULL;
	char *name, *header;
	uint8_t *der;
	size_t count = 0;

	ERR_clear_error();
	for (long length;
	     text && !fault && PEM_read_bio(text, &name, &header, &der, &length) == 1;) {
		fault = strcmp(name, PEM_STRING_PUBLIC) == 0
		    ? add_public(der, length, keys)
		    : "there is something other than a PUBLIC KEY here";
		count++;
		OPENSSL_free(name);
		OPENSSL_free(header);
		OPENSSL_free(der);
	}
	if (fault == NULL && text && ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		fault = "a public key is damaged";
	else if (count == 0)
		fault = "there is no public key in PEM here";
	BIO_free(text);
	ERR_clear_error();
	return fault;
}

int
sign_write_public(const struct sign_key *key, struct buffer *pem)
{
	BIO *output = BIO_new(BIO_s_mem());
	char *text = NULL;
	const long length = output != NULL && PEM_write_bio_PUBKEY(output, key->key) == 1
	    ? BIO_get_mem_data(output, &text)
	    : 0;
	const int error = length > 0 ? buffer_append(pem, text, (size_t)length) : -ENOMEM;

	BIO_free(output);
	return error;
}

void
sign_key_free(struct sign_key *key)
{
	EVP_PKEY_free(key->key);
	*key = (struct sign_key){ 0 };
}

void
sign_keys_free(struct sign_keys *keys)
{
	while (keys->count > 0)
		sign_key_free(&keys->items[--keys->count]);
}
