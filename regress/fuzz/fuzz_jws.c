/*
 * Compact JWS, as bundles, profiles, a director's statements and bearer tokens have it. The input
 * is a header, a payload and an annex, parted by NULs. As it stands nothing may believe it. Signed
 * by a key that is made here, it gives back just that payload, or is refused.
 */
#include "conf/session/trust.h"
#include "conf/sign/certificate.h"
#include "privsep/base64.h"
#include "proxy/protocol/jwt.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

static struct director_trust trust;
static struct jwk own = { .algorithm = JWK_ES256 };
static struct buffer root_pem, signer_pem;

static void
make_keys(void)
{
	EVP_PKEY *root_key = certificate_make_key();
	X509 *root = certificate_make(
	    &(struct certificate_order){ .key = root_key, .common_name = "root" }, NULL, root_key);

	own.key = certificate_make_key();
	trust.keys.items[trust.keys.count++].key = own.key;
	const struct certificate_order order = { .use = CERTIFICATE_SIGNER,
		.key = own.key,
		.common_name = "s",
		.uri = TRUST_SIGNER_URI };
	X509 *signer = certificate_make(&order, root, root_key);

	REQUIRE(certificate_append_pem(&root_pem, root) == 0);
	REQUIRE(certificate_append_pem(&signer_pem, signer) == 0);
	X509_free(signer);
	X509_free(root);
	EVP_PKEY_free(root_key);
}

static bool
proves_bearer(struct slice token)
{
	struct jwt jwt;
	const bool proven = jwt_parse(token, &jwt) == NULL &&
	    jwt_verify(&jwt, &(struct jwk_set){ &own, 1 }) == JWT_PROVEN;

	REQUIRE(!proven || (jwt.algorithm == JWK_ES256 && jwt.issuer != NULL));
	jwt_free(&jwt);
	return proven;
}

static void
check_forged(struct slice token)
{
	struct buffer payload = { 0 };

	REQUIRE(sign_verify(&trust.keys, token, &payload, NULL) != NULL);
	REQUIRE(buffer_length(&payload) == 0 && !proves_bearer(token));
	sign_peek(token, &payload);
	buffer_free(&payload);
}

static void
check_statement(struct slice token, struct slice payload, struct slice annex)
{
	struct buffer text = { 0 }, body = { 0 };
	struct director_trust read;

	buffer_append_slice(&text, buffer_slice(&signer_pem));
	buffer_append_slice(&text, token);
	if (annex.length > 0)
		buffer_append_slice(&text, SLICE("\n"));
	buffer_append_slice(&text, annex);
	const struct slice statement = slice_after(buffer_slice(&text), buffer_length(&signer_pem));

	if (director_trust_verify(&trust, STATEMENT_POD, statement, &body) == NULL)
		REQUIRE(slice_equal(buffer_slice(&body),
		    annex.length > 0 ? annex : slice_after(payload, strlen(STATEMENT_POD))));
	/* Certificates are slow to read, so only for what may be such a statement. */
	if (memmem(payload.data, payload.length, STATEMENT_TRUST, strlen(STATEMENT_TRUST))) {
		const char *fault =
		    director_trust_read(buffer_slice(&root_pem), buffer_slice(&text), &read);

		REQUIRE(read.keys.count == (fault == NULL ? 1 : 0));
		REQUIRE(strlen(read.domain) < sizeof(read.domain));
		director_trust_free(&read);
	}
	buffer_free(&text);
	buffer_free(&body);
}

static void
check_signed(struct slice header, struct slice payload, struct slice annex)
{
	struct buffer token = { 0 }, taken = { 0 };
	uint8_t signature[SIGN_ES256_SIZE];

	base64_encode_url(&token, header);
	buffer_append_slice(&token, SLICE("."));
	base64_encode_url(&token, payload);
	const size_t signed_length = buffer_length(&token);

	REQUIRE(sign_es256(own.key, buffer_slice(&token), signature) == 0);
	buffer_append_slice(&token, SLICE("."));
	base64_encode_url(&token, (struct slice){ (const char *)signature, sizeof(signature) });
	proves_bearer(buffer_slice(&token));
	if (sign_verify(&trust.keys, buffer_slice(&token), &taken, NULL) == NULL) {
		REQUIRE(slice_equal(buffer_slice(&taken), payload));
		check_statement(buffer_slice(&token), payload, annex);
		token.storage[token.start + annex.length * 7 % signed_length] ^= 1;
		check_forged(buffer_slice(&token));
	}
	buffer_free(&token);
	buffer_free(&taken);
}

static void
check_key_file(struct slice text)
{
	struct sign_keys keys = { 0 };
	struct sign_key key = { 0 };

	if (memmem(text.data, text.length, "-----", 5) == NULL)
		return;
	REQUIRE(sign_read_public(text, &keys) != NULL || keys.count > 0);
	REQUIRE((sign_read_private(text, &key) == NULL) == (key.key != NULL));
	sign_keys_free(&keys);
	sign_key_free(&key);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice rest = { (const char *)data, size };

	if (own.key == NULL)
		make_keys();
	check_forged(rest);
	check_key_file(rest);
	const struct slice header = fields_cut(&rest, '\0');
	const struct slice payload = fields_cut(&rest, '\0');

	check_signed(header, payload, rest);
	return 0;
}
