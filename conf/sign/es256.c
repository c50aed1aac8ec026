/* OpenSSL 3.0 draws each nonce at random, and takes ours only through a deprecated call. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "conf/sign/sign.h"

#define HALF 32 /* bytes in a digest, a scalar and a coordinate */
#define DER_MAX 72

/* RFC 6979, section 3.2. The fields from "value" on are, in order, what it gives to HMAC. */
struct generator {
	uint8_t key[HALF];
	uint8_t value[HALF], round, secret[HALF], digest[HALF];
};
_Static_assert(sizeof(struct generator) == 4 * HALF + 1, "no padding");

static bool
mix(struct generator *generator, size_t length, uint8_t *into)
{
	const uint8_t *input = (const uint8_t *)generator + offsetof(struct generator, value);
	uint8_t output[HALF];
	const bool good = HMAC(EVP_sha256(), generator->key, HALF, input, length, output, NULL);

	memcpy(into, output, HALF);
	OPENSSL_cleanse(output, HALF);
	return good;
}

static bool
stir(struct generator *generator, uint8_t round, bool seeded)
{
	generator->round = round;
	return mix(generator, HALF + 1 + (seeded ? 2 * HALF : 0), generator->key) &&
	    mix(generator, HALF, generator->value);
}

static bool
choose_nonce(const EC_KEY *key, const uint8_t digest[HALF], BIGNUM *nonce, BN_CTX *context)
{
	const BIGNUM *order = EC_GROUP_get0_order(EC_KEY_get0_group(key));
	struct generator generator = { 0 };

	memset(generator.value, 1, HALF);
	bool good = BN_bin2bn(digest, HALF, nonce) && BN_nnmod(nonce, nonce, order, context) &&
	    BN_bn2binpad(nonce, generator.digest, HALF) == HALF &&
	    BN_bn2binpad(EC_KEY_get0_private_key(key), generator.secret, HALF) == HALF &&
	    stir(&generator, 0, true) && stir(&generator, 1, true);

	BN_set_flags(nonce, BN_FLG_CONSTTIME);
	while (good) {
		good = mix(&generator, HALF, generator.value) &&
		    BN_bin2bn(generator.value, HALF, nonce);
		if (!good || (!BN_is_zero(nonce) && BN_cmp(nonce, order) < 0))
			break;
		good = stir(&generator, 0, false);
	}
	OPENSSL_cleanse(&generator, sizeof(generator));
	return good;
}

/* The order is prime, so a power gives the nonce's inverse, in constant time. */
static ECDSA_SIG *
sign_digest_with(EC_KEY *key, const uint8_t digest[HALF], BN_CTX *context)
{
	const EC_GROUP *group = EC_KEY_get0_group(key);
	const BIGNUM *order = EC_GROUP_get0_order(group);
	EC_POINT *point = EC_POINT_new(group);
	ECDSA_SIG *signature = NULL;

	BN_CTX_start(context);
	BIGNUM *nonce = BN_CTX_get(context), *power = BN_CTX_get(context);
	BIGNUM *inverse = BN_CTX_get(context), *r = BN_CTX_get(context);

	if (point != NULL && r != NULL && choose_nonce(key, digest, nonce, context) &&
	    EC_POINT_mul(group, point, nonce, NULL, NULL, context) &&
	    EC_POINT_get_affine_coordinates(group, point, r, NULL, context) &&
	    BN_nnmod(r, r, order, context) && BN_copy(power, order) && BN_sub_word(power, 2) &&
	    BN_mod_exp_mont_consttime(inverse, nonce, power, order, context, NULL))
		signature = ECDSA_do_sign_ex(digest, HALF, inverse, r, key);
	BN_CTX_end(context);
	EC_POINT_free(point);
	return signature;
}

int
sign_es256(EVP_PKEY *key, struct slice message, uint8_t signature[SIGN_ES256_SIZE])
{
	EC_KEY *pair = EVP_PKEY_get1_EC_KEY(key);
	BN_CTX *context = BN_CTX_secure_new();
	ECDSA_SIG *made = NULL;
	uint8_t digest[HALF];

	if (pair != NULL && EC_KEY_get0_private_key(pair) != NULL && context != NULL &&
	    SHA256((const uint8_t *)message.data, message.length, digest) != NULL)
		made = sign_digest_with(pair, digest, context);
	const bool good = made != NULL &&
	    BN_bn2binpad(ECDSA_SIG_get0_r(made), signature, HALF) == HALF &&
	    BN_bn2binpad(ECDSA_SIG_get0_s(made), signature + HALF, HALF) == HALF &&
	    sign_es256_verify(
	        key, message, (struct slice){ (const char *)signature, SIGN_ES256_SIZE });

	ECDSA_SIG_free(made);
	BN_CTX_free(context);
	EC_KEY_free(pair);
	ERR_clear_error();
	return good ? 0 : -EINVAL;
}

/* Returns the length, or 0 on failure. */
static size_t
encode_der(struct slice raw, uint8_t der[DER_MAX])
{
	if (raw.length != SIGN_ES256_SIZE)
		return 0;
	BIGNUM *r = BN_bin2bn((const uint8_t *)raw.data, HALF, NULL);
	BIGNUM *s = BN_bin2bn((const uint8_t *)raw.data + HALF, HALF, NULL);
	ECDSA_SIG *signature = ECDSA_SIG_new();
	uint8_t *end = der;

	if (signature != NULL && ECDSA_SIG_set0(signature, r, s) == 1) {
		i2d_ECDSA_SIG(signature, &end);
	} else {
		BN_free(r);
		BN_free(s);
	}
	ECDSA_SIG_free(signature);
	return (size_t)(end - der);
}

bool
sign_es256_verify(EVP_PKEY *key, struct slice message, struct slice signature)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	uint8_t der[DER_MAX];
	const size_t length = encode_der(signature, der);
	const bool good = length > 0 && context != NULL &&
	    EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
	    EVP_DigestVerify(context, der, length, (const uint8_t *)message.data, message.length) ==
	        1;

	EVP_MD_CTX_free(context);
	ERR_clear_error();
	return good;
}
