#include <sys/random.h>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "privsep/base64.h"
#include "proxy/metadata/token.h"

struct token {
	uint64_t expiry;
	uint8_t proof[SHA256_DIGEST_LENGTH];
};

static uint8_t key[SHA256_DIGEST_LENGTH];

static int
prove(const struct roster_instance *instance, struct token *token)
{
	struct buffer claim = { 0 };

	buffer_append(&claim, &token->expiry, sizeof(token->expiry));
	buffer_append(&claim, &instance->address, sizeof(instance->address));
	buffer_append(&claim, instance->mac, sizeof(instance->mac));
	const bool done = buffer_append_slice(&claim, instance->id) == 0 &&
	    HMAC(EVP_sha256(), key, sizeof(key), (const uint8_t *)buffer_slice(&claim).data,
	        buffer_length(&claim), token->proof, NULL) != NULL;

	buffer_free(&claim);
	return done ? 0 : -ENOMEM;
}

int
token_init(void)
{
	if (getrandom(key, sizeof(key), 0) != sizeof(key) ||
	    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) != 1)
		return -EIO;
	return 0;
}

int
token_issue(const struct roster_instance *instance, uint64_t expiry, struct buffer *text)
{
	struct token token = { .expiry = expiry };
	const int error = prove(instance, &token);

	if (error == 0)
		base64_encode_url(text, (struct slice){ (const char *)&token, sizeof(token) });
	return text->failed ? -ENOMEM : error;
}

uint64_t
token_expiry(const struct roster_instance *instance, struct slice text)
{
	struct buffer bytes = { 0 };
	struct token expected = { 0 };
	bool genuine = false;

	if (base64_decode_url(&bytes, text) == 0 && buffer_length(&bytes) == sizeof(expected)) {
		const char *given = buffer_slice(&bytes).data;

		memcpy(&expected.expiry, given, sizeof(expected.expiry));
		genuine = prove(instance, &expected) == 0 &&
		    CRYPTO_memcmp(&expected, given, sizeof(expected)) == 0;
	}
	buffer_free(&bytes);
	return genuine ? expected.expiry : 0;
}
