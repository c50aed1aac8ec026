#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/session/trust.h"
#include "conf/sign/certificate.h"
#include "privsep/slice.h"

#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

static X509 *
read_certificate(BIO *text)
{
	static char no_passphrase[] = ""; /* or OpenSSL would ask a terminal for one */

	return text != NULL ? PEM_read_bio_X509(text, NULL, NULL, no_passphrase) : NULL;
}

/*
 * The signing key's certificate lasts as long as the root that made it, so the date is left out:
 * the reader may be jailed, or on a node whose clock is not set yet.
 */
static const char *
check_signer(struct slice ca_pem, X509 *signer)
{
	BIO *text = BIO_new_mem_buf(ca_pem.data, (int)ca_pem.length);
	const char *fault = "there is no certificate in the director's CA file";

	for (X509 *root; fault != NULL && (root = read_certificate(text)) != NULL; X509_free(root))
		fault = X509_verify(signer, X509_get0_pubkey(root)) == 1
		    ? NULL
		    : "the director's CA did not certify the signing key";
	BIO_free(text);
	if (fault == NULL && !certificate_has_uri(signer, TRUST_SIGNER_URI))
		return "the certificate is not that of a signing key";
	return fault;
}

static const char *
read_signer(struct slice ca_pem, struct slice pem, struct sign_keys *keys)
{
	BIO *text = BIO_new_mem_buf(pem.data, (int)pem.length);
	X509 *signer = read_certificate(text);
	struct buffer key = { 0 };
	const char *fault = signer != NULL ? check_signer(ca_pem, signer)
	                                   : "the signing key's certificate is damaged";

	if (fault == NULL) {
		sign_write_public(&(struct sign_key){ .key = X509_get0_pubkey(signer) }, &key);
		fault = sign_read_public(buffer_slice(&key), keys);
	}
	buffer_free(&key);
	X509_free(signer);
	BIO_free(text);
	ERR_clear_error();
	return fault;
}

/* The trust domain on a line, and then the roots. */
static const char *
read_statement(struct slice statement, struct director_trust *trust)
{
	const char *fault = director_trust_verify(trust, STATEMENT_TRUST, statement, &trust->roots);
	const struct slice body = buffer_slice(&trust->roots);
	const char *end = memchr(body.data, '\n', body.length);

	if (fault != NULL)
		return fault;
	if (end == NULL || end == body.data || end - body.data >= HOST_SIZE)
		return "it names no trust domain";
	memcpy(trust->domain, body.data, (size_t)(end - body.data));
	buffer_consume(&trust->roots, (size_t)(end - body.data) + 1);
	return NULL;
}

const char *
director_trust_read(struct slice ca_pem, struct slice text, struct director_trust *trust)
{
	*trust = (struct director_trust){ 0 };
	if (text.length > TRUST_TEXT_MAX || ca_pem.length > SIGN_KEY_FILE_MAX)
		return "it is too long";
	const char *end = memmem(text.data, text.length, CERTIFICATE_END, strlen(CERTIFICATE_END));

	if (end == NULL)
		return "it does not start with a certificate";
	const size_t length = (size_t)(end - text.data) + strlen(CERTIFICATE_END);
	const char *fault = read_signer(ca_pem, (struct slice){ text.data, length }, &trust->keys);

	if (fault != NULL || (fault = read_statement(slice_after(text, length), trust)) != NULL)
		director_trust_free(trust);
	return fault;
}

static bool
names_annex(struct slice signed_body, struct slice annex)
{
	char wanted[sizeof(STATEMENT_ANNEX) + SIGN_DIGEST_SIZE] = STATEMENT_ANNEX;

	sign_digest(annex, wanted + strlen(STATEMENT_ANNEX));
	return slice_equal(signed_body, slice_of(wanted));
}

const char *
director_trust_verify(const struct director_trust *trust, const char *start, struct slice statement,
    struct buffer *body)
{
	struct buffer payload = { 0 };
	const char *end = memchr(statement.data, '\n', statement.length);
	const struct slice token = { statement.data,
		end != NULL ? (size_t)(end - statement.data) : statement.length };
	const char *fault = sign_verify(&trust->keys, token, &payload, NULL);
	const struct slice text = buffer_slice(&payload);
	const size_t length = strlen(start);

	if (fault == NULL && (text.length < length || memcmp(text.data, start, length) != 0))
		fault = "what was signed is a statement of another kind";
	if (fault == NULL) {
		const struct slice said = slice_after(text, length);
		const struct slice meant =
		    end != NULL ? slice_after(statement, token.length + 1) : said;

		if (end != NULL && !names_annex(said, meant))
			fault = "what follows the signature is not what was signed";
		else if (buffer_append_slice(body, meant) != 0)
			fault = "out of memory";
	}
	buffer_free(&payload);
	return fault;
}

void
director_trust_free(struct director_trust *trust)
{
	sign_keys_free(&trust->keys);
	buffer_free(&trust->roots);
	*trust = (struct director_trust){ 0 };
}
