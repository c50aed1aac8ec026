/*
 * The signatures on bundles and profiles: P-256 keys in PEM, and compact JWS with ES256 (RFC 7515).
 *
 * A function that returns text gives NULL on success, and otherwise what is wrong, in words that
 * quote nothing of the input. None does I/O.
 */
#ifndef CONF_SIGN_SIGN_H
#define CONF_SIGN_SIGN_H

#include <openssl/evp.h>

#include "privsep/buffer.h"

#define SIGN_KEYS_MAX 64
#define SIGN_KEY_FILE_MAX ((size_t)1 << 20)
#define SIGN_TOKEN_MAX ((size_t)1 << 20)
#define SIGN_DIGEST_SIZE 65 /* SHA-256 in lower-case hexadecimal, with its NUL */
#define SIGN_ID_SIZE 17
#define SIGN_ES256_SIZE 64

struct sign_key {
	EVP_PKEY *key;
	char id[SIGN_ID_SIZE]; /* how the digest of its public half, in DER, begins */
	/* If not NULL, the private half is elsewhere, and this signs the token with those parts. */
	int (*remote)(const char *key_id, struct slice payload, uint8_t signature[SIGN_ES256_SIZE]);
};

/* A zeroed list is empty. */
struct sign_keys {
	struct sign_key items[SIGN_KEYS_MAX];
	size_t count;
};

/* key.c */

void sign_digest(struct slice bytes, char digest[SIGN_DIGEST_SIZE]);
/* PKCS #8 or SEC 1, not encrypted. Free the key with sign_key_free(). */
const char *sign_read_private(struct slice pem, struct sign_key *key);
/* Adds each public key in the text that the list lacks. A private key there is a fault. */
const char *sign_read_public(struct slice pem, struct sign_keys *keys);
/* Appends its public half, in PEM. */
int sign_write_public(const struct sign_key *key, struct buffer *pem);
void sign_key_free(struct sign_key *key);
void sign_keys_free(struct sign_keys *keys);

/* es256.c. A signature is R and S side by side. */

/* The same key and message always give the same signature (RFC 6979). */
int sign_es256(EVP_PKEY *key, struct slice message, uint8_t signature[SIGN_ES256_SIZE]);
bool sign_es256_verify(EVP_PKEY *key, struct slice message, struct slice signature);

/* token.c */

/* Appends a token. Its header has this "kid", or none for NULL. */
int sign_token(
    const struct sign_key *key, const char *key_id, struct slice payload, struct buffer *token);
/*
 * Tries every key, whatever "kid" says. Only if one has signed the token does it append the payload
 * and point "signer", which may be NULL, at that key.
 */
const char *sign_verify(const struct sign_keys *keys, struct slice token, struct buffer *payload,
    const struct sign_key **signer);
/* Appends the payload, which nothing has proven: for showing, never for deciding. */
const char *sign_peek(struct slice token, struct buffer *payload);

#endif
