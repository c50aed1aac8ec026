#include <openssl/err.h>

#include "conf/sign/sign.h"
#include "privsep/base64.h"
#include "privsep/slice.h"
#include "proxy/protocol/jwt.h"

/* A name given twice is refused, since the app might read the other value. */
static json_t *
decode_object(struct slice text)
{
	struct buffer bytes = { 0 };
	json_t *object = NULL;

	if (base64_decode_url(&bytes, text) == 0)
		object = json_loadb(
		    buffer_slice(&bytes).data, buffer_length(&bytes), JSON_REJECT_DUPLICATES, NULL);
	buffer_free(&bytes);
	if (json_is_object(object))
		return object;
	json_decref(object);
	return NULL;
}

/* The header's jku, jwk, x5u and x5c are never read: only the policy says where keys come from. */
static const char *
read_members(struct jwt *jwt)
{
	const json_t *expires = json_object_get(jwt->claims, "exp");
	const json_t *not_before = json_object_get(jwt->claims, "nbf");

	jwt->algorithm =
	    jwk_algorithm_named(json_string_value(json_object_get(jwt->header, "alg")));
	jwt->key_id = json_string_value(json_object_get(jwt->header, "kid"));
	jwt->issuer = json_string_value(json_object_get(jwt->claims, "iss"));
	jwt->subject = json_string_value(json_object_get(jwt->claims, "sub"));
	jwt->period =
	    (struct jwt_period){ json_number_value(not_before), json_number_value(expires) };
	if (jwt->algorithm == JWK_ALGORITHMS)
		return "the token's algorithm is not RS256, ES256 or EdDSA";
	if (json_object_get(jwt->header, "crit") != NULL)
		return "the token needs extensions that are not known here";
	if (jwt->issuer == NULL)
		return "the token names no issuer";
	if (jwt->subject == NULL && json_object_get(jwt->claims, "sub") != NULL)
		return "the token's sub is not a string";
	if (!json_is_number(expires) || (not_before != NULL && !json_is_number(not_before)))
		return "the token needs an exp, and any nbf, as a number";
	return NULL;
}

const char *
jwt_parse(struct slice text, struct jwt *jwt)
{
	static const char malformed[] = "the bearer token is not a signed JWT";
	const char *first = memchr(text.data, '.', text.length);
	const char *last = memrchr(text.data, '.', text.length);

	*jwt = (struct jwt){ 0 };
	if (text.length > JWT_LENGTH_MAX)
		return "the bearer token is too long";
	if (first == last)
		return malformed;
	jwt->signed_part = (struct slice){ text.data, (size_t)(last - text.data) };
	jwt->header = decode_object((struct slice){ text.data, (size_t)(first - text.data) });
	jwt->claims = decode_object((struct slice){ first + 1, (size_t)(last - first - 1) });
	if (jwt->header == NULL || jwt->claims == NULL ||
	    base64_decode_url(&jwt->signature, slice_after(text, jwt->signed_part.length + 1)) != 0)
		return malformed;
	return read_members(jwt);
}

void
jwt_free(struct jwt *jwt)
{
	json_decref(jwt->header);
	json_decref(jwt->claims);
	buffer_free(&jwt->signature);
	*jwt = (struct jwt){ 0 };
}

static bool
is_signed_by(const struct jwt *jwt, const struct jwk *jwk)
{
	const struct slice signature = buffer_slice(&jwt->signature);

	if (jwk->algorithm == JWK_ES256)
		return sign_es256_verify(jwk->key, jwt->signed_part, signature);
	const EVP_MD *digest = jwk->algorithm == JWK_EDDSA ? NULL : EVP_sha256();
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	const bool good = context != NULL &&
	    EVP_DigestVerifyInit(context, NULL, digest, NULL, jwk->key) == 1 &&
	    EVP_DigestVerify(context, (const uint8_t *)signature.data, signature.length,
	        (const uint8_t *)jwt->signed_part.data, jwt->signed_part.length) == 1;

	EVP_MD_CTX_free(context);
	ERR_clear_error();
	return good;
}

enum jwt_proof
jwt_verify(const struct jwt *jwt, const struct jwk_set *set)
{
	enum jwt_proof proof = JWT_NO_KEY;

	for (size_t i = 0; i < set->count && proof != JWT_PROVEN; i++) {
		const struct jwk *jwk = &set->keys[i];

		if (jwk->algorithm == jwt->algorithm &&
		    (jwk->id == NULL || jwt->key_id == NULL || strcmp(jwk->id, jwt->key_id) == 0))
			proof = is_signed_by(jwt, jwk) ? JWT_PROVEN : JWT_FORGED;
	}
	return proof;
}

const char *
jwt_check_period(const struct jwt_period *period, int64_t now)
{
	if ((double)(now - JWT_LEEWAY_S) >= period->expires)
		return "the token has expired";
	return (double)(now + JWT_LEEWAY_S) < period->not_before ? "the token is not yet valid"
	                                                         : NULL;
}
