#include <inttypes.h>
#include <stdio.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include "conf/director/signer/keyring.h"
#include "conf/session/trust.h"
#include "privsep/slice.h"

#define PLAIN "nova-keys 1 plain\n"
#define SEALED "nova-keys 1 sealed\n"
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define DAY ((time_t)86400)
#define LIFETIME (7305 * DAY)
#define URI_SIZE (sizeof("spiffe://") + HOST_SIZE)
#define DAMAGED "they are damaged"

static bool
starts_with(struct slice text, struct slice start)
{
	return text.length >= start.length && memcmp(text.data, start.data, start.length) == 0;
}

const char *
keyring_make(struct keyring *ring, const char *trust_domain)
{
	static const char *const titles[KEYRING_USES] = { "director", "workloads", "signer" };
	char domain[URI_SIZE], name[NAME_SIZE];
	const char *const uris[KEYRING_USES] = { NULL, domain, TRUST_SIGNER_URI };
	const time_t now = time(NULL);
	uint64_t mark;

	*ring = (struct keyring){ 0 };
	snprintf(domain, sizeof(domain), "spiffe://%s", trust_domain);
	/* Each fleet's roots have names of their own, so that one file can hold several. */
	if (RAND_bytes((uint8_t *)&mark, sizeof(mark)) != 1)
		return certificate_failure();
	for (enum keyring_use use = 0; use < KEYRING_USES; use++) {
		const bool root = use != KEYRING_SIGNING;

		snprintf(name, sizeof(name), "nova %s %016" PRIx64, titles[use], mark);
		ring->keys[use] = certificate_make_key();
		const struct certificate_order order = {
			.use = root ? CERTIFICATE_AUTHORITY : CERTIFICATE_SIGNER,
			.key = ring->keys[use],
			.common_name = name,
			.uri = uris[use],
			.not_before = 0, /* the date may be wrong now, or later */
			.not_after = now + LIFETIME,
		};
		ring->certificates[use] = root
		    ? certificate_make(&order, NULL, ring->keys[use])
		    : certificate_make(
		          &order, ring->certificates[KEYRING_ROOT], ring->keys[KEYRING_ROOT]);
		if (ring->certificates[use] == NULL)
			return certificate_failure();
	}
	return NULL;
}

/* The output is as long as the input. The tag is written when sealing, and otherwise checked. */
static bool
run_cipher(bool sealing, struct slice seal, const uint8_t nonce[NONCE_SIZE], struct slice input,
    uint8_t *output, uint8_t tag[TAG_SIZE])
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	int length;
	const bool done = cipher != NULL && seal.length == KEYRING_SEAL_SIZE &&
	    EVP_CipherInit_ex2(
	        cipher, EVP_aes_256_gcm(), (const uint8_t *)seal.data, nonce, sealing, NULL) == 1 &&
	    EVP_CipherUpdate(cipher, NULL, &length, (const uint8_t *)SEALED, sizeof(SEALED) - 1) ==
	        1 &&
	    EVP_CipherUpdate(
	        cipher, output, &length, (const uint8_t *)input.data, (int)input.length) == 1 &&
	    (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) == 1) &&
	    EVP_CipherFinal_ex(cipher, output + length, &length) == 1 &&
	    (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);

	EVP_CIPHER_CTX_free(cipher);
	return done;
}

static bool
append_sealed(struct buffer *kept, struct slice seal, struct slice text)
{
	uint8_t nonce[NONCE_SIZE], hidden[KEYRING_TEXT_MAX], tag[TAG_SIZE];

	if (text.length > sizeof(hidden) || RAND_bytes(nonce, sizeof(nonce)) != 1 ||
	    !run_cipher(true, seal, nonce, text, hidden, tag))
		return false;
	buffer_append_slice(kept, SLICE(SEALED));
	buffer_append(kept, nonce, sizeof(nonce));
	buffer_append(kept, hidden, text.length);
	return buffer_append(kept, tag, sizeof(tag)) == 0;
}

const char *
keyring_write(const struct keyring *ring, struct slice seal, struct buffer *kept)
{
	BIO *pem = BIO_new(BIO_s_secmem());
	bool done = pem != NULL;

	for (enum keyring_use use = 0; done && use < KEYRING_USES; use++)
		done = PEM_write_bio_PrivateKey(pem, ring->keys[use], NULL, NULL, 0, NULL, NULL) ==
		        1 &&
		    PEM_write_bio_X509(pem, ring->certificates[use]) == 1;
	if (done) {
		char *data = NULL;
		const size_t length = (size_t)BIO_get_mem_data(pem, &data);

		done = seal.length > 0 ? append_sealed(kept, seal, (struct slice){ data, length })
		                       : buffer_printf(kept, PLAIN "%.*s", (int)length, data) == 0;
	}
	BIO_free(pem);
	return done ? NULL : certificate_failure();
}

static const char *
read_text(struct keyring *ring, struct slice text)
{
	static char no_passphrase[] = ""; /* or OpenSSL would ask a terminal for one */
	BIO *pem = BIO_new_mem_buf(text.data, (int)text.length);
	bool sound = pem != NULL;

	for (enum keyring_use use = 0; sound && use < KEYRING_USES; use++) {
		ring->keys[use] = PEM_read_bio_PrivateKey(pem, NULL, NULL, no_passphrase);
		ring->certificates[use] = PEM_read_bio_X509(pem, NULL, NULL, no_passphrase);
		sound = ring->keys[use] != NULL && ring->certificates[use] != NULL &&
		    X509_check_private_key(ring->certificates[use], ring->keys[use]) == 1 &&
		    X509_verify(ring->certificates[use],
		        ring->keys[use == KEYRING_SIGNING ? KEYRING_ROOT : use]) == 1;
	}
	BIO_free(pem);
	return sound ? NULL : DAMAGED;
}

static const char *
read_sealed(struct keyring *ring, struct slice seal, struct slice body)
{
	uint8_t text[KEYRING_TEXT_MAX], tag[TAG_SIZE];

	if (seal.length == 0)
		return "they are sealed; set \"seal\" to the file that sealed them";
	if (body.length <= NONCE_SIZE + TAG_SIZE)
		return DAMAGED;
	const struct slice hidden = { body.data + NONCE_SIZE, body.length - NONCE_SIZE - TAG_SIZE };

	memcpy(tag, hidden.data + hidden.length, sizeof(tag));
	const char *fault = run_cipher(false, seal, (const uint8_t *)body.data, hidden, text, tag)
	    ? read_text(ring, (struct slice){ (const char *)text, hidden.length })
	    : "the seal does not open them; restore the seal that belongs to this database";

	explicit_bzero(text, sizeof(text));
	return fault;
}

const char *
keyring_read(struct keyring *ring, struct slice seal, struct slice kept, const char *trust_domain)
{
	const char *fault = "their version is unknown to this nova-director";
	char domain[URI_SIZE];

	*ring = (struct keyring){ 0 };
	if (kept.length > KEYRING_TEXT_MAX)
		return DAMAGED;
	if (keyring_is_sealed(kept))
		fault = read_sealed(ring, seal, slice_after(kept, strlen(SEALED)));
	else if (starts_with(kept, SLICE(PLAIN)))
		fault = read_text(ring, slice_after(kept, strlen(PLAIN)));
	ERR_clear_error();
	if (fault != NULL)
		return fault;
	snprintf(domain, sizeof(domain), "spiffe://%s", trust_domain);
	if (!certificate_has_uri(ring->certificates[KEYRING_WORKLOADS], domain))
		return "they are of another trust domain; set trust_domain as at the first start";
	if (X509_cmp_current_time(X509_get0_notAfter(ring->certificates[KEYRING_ROOT])) <= 0)
		return "they have expired, or the clock is wrong";
	return NULL;
}

bool
keyring_is_sealed(struct slice kept)
{
	return starts_with(kept, SLICE(SEALED));
}

void
keyring_free(struct keyring *ring)
{
	for (enum keyring_use use = 0; use < KEYRING_USES; use++) {
		EVP_PKEY_free(ring->keys[use]);
		X509_free(ring->certificates[use]);
	}
	*ring = (struct keyring){ 0 };
}
