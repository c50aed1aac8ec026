#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "conf/http/syntax.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/stored.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/private.h"
#include "proxy/protocol/spiffe.h"

#define FILE_NAME "authority.pem"
#define FILE_MARK "nova-authority "
#define FILE_VERSION_LINE FILE_MARK "1\n"
#define DAY ((time_t)86400)
#define LIFETIME (3650 * DAY)
#define EXPIRY_NOTICE (90 * DAY)
#define CALLER_KEY_STRENGTH 112 /* bits: RSA 2048 */

static struct {
	char domain[HOST_SIZE];
	char uri[SPIFFE_OWN_SIZE];
	EVP_PKEY *key;
	X509 *certificate;
	struct slice der;
	time_t not_before, not_after;
	struct keypair delegate; /* the operator's CA, if there is one */
	uint64_t revision;
} authority;

static struct slice
written(BIO *memory)
{
	char *data = NULL;
	const size_t length = (size_t)BIO_get_mem_data(memory, &data);

	return (struct slice){ data, length };
}

static void
create(const char *folder)
{
	char name[NAME_SIZE];
	uint64_t mark = 0;
	const time_t now = time(NULL);
	BIO *text = BIO_new(BIO_s_secmem());

	/* Each CA has a name of its own, so that one bundle can hold those of several nodes. */
	const bool marked = RAND_bytes((uint8_t *)&mark, sizeof(mark)) == 1;
	snprintf(name, sizeof(name), "nova CA %016" PRIx64, mark);
	authority.key = certificate_make_key();
	const struct certificate_order order = { .use = CERTIFICATE_AUTHORITY,
		.key = authority.key,
		.common_name = name,
		.uri = authority.uri,
		.not_before = 0, /* the date may be wrong now, or later */
		.not_after = now + LIFETIME };
	authority.certificate = certificate_make(&order, NULL, authority.key);
	if (!marked || authority.certificate == NULL || text == NULL ||
	    BIO_puts(text, FILE_VERSION_LINE) <= 0 ||
	    PEM_write_bio_PrivateKey(text, authority.key, NULL, NULL, 0, NULL, NULL) != 1 ||
	    PEM_write_bio_X509(text, authority.certificate) != 1)
		log_fatal("cannot make a CA: %s", certificate_failure());
	const int error = stored_save(SLOT_AUTHORITY, written(text));
	if (error != 0)
		log_fatal("%s/" FILE_NAME ": cannot store the CA: %s", folder, strerror(-error));
	BIO_free(text);
	log_info("created the CA of %s in %s/" FILE_NAME, authority.domain, folder);
}

/* Returns NULL, or how the text is damaged. */
static const char *
parse(struct slice contents)
{
	static char no_passphrase[] = ""; /* or OpenSSL would ask a terminal for one */
	BIO *text = BIO_new_mem_buf(contents.data, (int)contents.length);

	if (text == NULL)
		log_fatal("out of memory");
	EVP_PKEY_free(authority.key);
	X509_free(authority.certificate);
	authority.key = PEM_read_bio_PrivateKey(text, NULL, NULL, no_passphrase);
	authority.certificate = PEM_read_bio_X509(text, NULL, NULL, no_passphrase);
	BIO_free(text);
	if (authority.key == NULL || authority.certificate == NULL)
		return "damaged: it does not hold a key and then a certificate";

	EVP_PKEY_CTX *check = EVP_PKEY_CTX_new(authority.key, NULL);
	const bool sound = check != NULL && EVP_PKEY_pairwise_check(check) == 1;
	EVP_PKEY_CTX_free(check);
	if (!sound || X509_verify(authority.certificate, authority.key) != 1 ||
	    X509_check_ca(authority.certificate) != 1)
		return "damaged: its key and certificate do not make a CA";
	return NULL;
}

/* A file that is whole but will not do is the operator's to replace, and not the spare's. */
static int
take(struct slice contents, void *context)
{
	const char **fault = context;

	if (!syntax_starts_with(contents, SLICE(FILE_MARK)) ||
	    memchr(contents.data, '\n', contents.length) == NULL) {
		*fault = "damaged: it does not start with a version line";
		return -EBADMSG;
	}
	if (!syntax_starts_with(contents, SLICE(FILE_VERSION_LINE))) {
		*fault = "its version is unknown to this novad";
		return -EINVAL;
	}
	*fault = parse(contents);
	ERR_clear_error();
	if (*fault != NULL)
		return -EBADMSG;
	if (!certificate_has_uri(authority.certificate, authority.uri))
		*fault = "it is the CA of another trust domain than trust_domain";
	else if (X509_cmp_current_time(X509_get0_notAfter(authority.certificate)) <= 0)
		*fault = "the CA has expired, or the clock is wrong";
	return *fault != NULL ? -EINVAL : 0;
}

void
authority_start(const struct config *config)
{
	static const struct stored_file file = { SLOT_AUTHORITY, FILE_NAME, PRIVATE_FILE_MAX,
		.secret = true, .take = take };
	const char *fault = NULL;
	struct tm start, end;
	uint8_t *der = NULL;

	if (authority.certificate != NULL)
		return;
	snprintf(authority.domain, sizeof(authority.domain), "%s", config->trust_domain);
	snprintf(authority.uri, sizeof(authority.uri), "spiffe://%s", config->trust_domain);
	const int error = stored_load(&file, config->state_dir, &fault);
	if (error == -ENOENT)
		create(config->state_dir);
	else if (error != 0)
		log_fatal("%s/" FILE_NAME ": %s; restore the file, or move it away to start a new "
		          "CA for %s, which callers outside must then be given",
		    config->state_dir, fault != NULL ? fault : strerror(-error), authority.domain);

	const int length = i2d_X509(authority.certificate, &der);
	if (length <= 0 ||
	    ASN1_TIME_to_tm(X509_get0_notBefore(authority.certificate), &start) != 1 ||
	    ASN1_TIME_to_tm(X509_get0_notAfter(authority.certificate), &end) != 1)
		log_fatal("cannot use the CA: %s", certificate_failure());
	authority.der = (struct slice){ (const char *)der, (size_t)length };
	authority.not_before = timegm(&start);
	authority.not_after = timegm(&end);
	if (authority.not_after - time(NULL) < EXPIRY_NOTICE)
		log_warn("%s/" FILE_NAME ": the CA expires within %d days; move the file away and "
		         "restart to make a new one",
		    config->state_dir, (int)(EXPIRY_NOTICE / DAY));
}

bool
authority_is_current(void)
{
	const time_t now = time(NULL);

	return authority.certificate == NULL ||
	    (now >= authority.not_before && now < authority.not_after);
}

struct slice
authority_certificate(void)
{
	return authority.der;
}

void
authority_delegate(struct keypair *pair)
{
	bool same = pair->count == authority.delegate.count;

	for (size_t i = 0; same && i < pair->count; i++)
		same = X509_cmp(pair->chain[i], authority.delegate.chain[i]) == 0;
	authority.revision += !same;
	keypair_free(&authority.delegate);
	authority.delegate = *pair;
	*pair = (struct keypair){ 0 };
}

uint64_t
authority_revision(void)
{
	return authority.revision;
}

const X509 *
authority_chain(size_t index)
{
	X509 *issuer = index < authority.delegate.count ? authority.delegate.chain[index] : NULL;

	/* A peer that lacks the root would gain nothing from a copy. */
	return issuer != NULL && (X509_get_extension_flags(issuer) & EXFLAG_SS) == 0 ? issuer
	                                                                             : NULL;
}

static X509 *
issue_delegated(struct certificate_order *order)
{
	X509 *issuer = authority.delegate.chain[0];
	struct tm end;

	if (ASN1_TIME_to_tm(X509_get0_notAfter(issuer), &end) != 1)
		return NULL;
	order->not_before = time(NULL) - AUTHORITY_BACKDATE;
	if (order->not_after > timegm(&end))
		order->not_after = timegm(&end);
	return certificate_make(order, issuer, authority.delegate.key);
}

static X509 *
issue(struct certificate_order *order)
{
	order->not_before = time(NULL) - AUTHORITY_BACKDATE;
	if (order->not_after > authority.not_after)
		order->not_after = authority.not_after;
	return certificate_make(order, authority.certificate, authority.key);
}

X509 *
authority_issue_pod(const struct endpoint *endpoint, EVP_PKEY *key, time_t not_after)
{
	char uri[SPIFFE_OWN_SIZE], host[HOST_SIZE], address[ADDRESS_TEXT_SIZE];
	struct certificate_order order = { .use = CERTIFICATE_POD,
		.key = key,
		.common_name = endpoint->workload,
		.uri = uri,
		.hosts = { host, endpoint->workload },
		.address = address_format(&endpoint->address, address),
		.not_after = not_after };

	spiffe_format_workload(authority.domain, endpoint->tenant, endpoint->workload, uri);
	snprintf(host, sizeof(host), "%s.%s.nova", endpoint->workload, endpoint->tenant);
	return authority.delegate.key != NULL ? issue_delegated(&order) : issue(&order);
}

EVP_PKEY *
authority_derive_key(const char *purpose)
{
	return certificate_derive_key(authority.key, purpose);
}

X509 *
authority_derive(const struct endpoint *endpoint, EVP_PKEY **key)
{
	char purpose[NAME_SIZE], name[NAME_SIZE];
	uint8_t digest[SHA256_DIGEST_LENGTH];

	snprintf(purpose, sizeof(purpose), "nova pod CA %s", endpoint->token);
	*key = authority_derive_key(purpose);
	/* The name is the pod's own, but does not give its token away. */
	if (SHA256((const uint8_t *)purpose, strlen(purpose), digest) == NULL)
		return NULL;
	snprintf(name, sizeof(name), "nova pod CA %u-%02x%02x%02x%02x", endpoint->id, digest[0],
	    digest[1], digest[2], digest[3]);
	const struct certificate_order order = { .use = CERTIFICATE_AUTHORITY,
		.key = *key,
		.common_name = name,
		.not_before = authority.not_before,
		.not_after = authority.not_after };
	return certificate_make(&order, NULL, *key);
}

static int
refuse(struct buffer *answer, int error, const char *cause)
{
	buffer_append_slice(answer, slice_of(cause));
	return error;
}

int
authority_export(struct buffer *answer)
{
	if (authority.certificate == NULL)
		return refuse(answer, -EAGAIN, "the CA is still loading; try again");
	return certificate_append_pem(answer, authority.certificate);
}

/* One path segment, and not a dot segment: no reading of the URI can leave /external/. */
static bool
is_caller_name(struct slice name)
{
	for (size_t i = 0; i < name.length; i++) {
		const uint8_t byte = (uint8_t)name.data[i];

		if (!isalnum(byte) && (i == 0 || (byte != '.' && byte != '-' && byte != '_')))
			return false;
	}
	return name.length > 0 && name.length < NAME_SIZE;
}

/* Returns NULL unless the DER is exactly one key that is fit to sign a handshake. */
static EVP_PKEY *
parse_caller_key(struct slice der)
{
	const uint8_t *next = (const uint8_t *)der.data;
	EVP_PKEY *key = d2i_PUBKEY(NULL, &next, (int32_t)der.length);

	if (key != NULL && next == (const uint8_t *)der.data + der.length &&
	    EVP_PKEY_can_sign(key) && EVP_PKEY_get_security_bits(key) >= CALLER_KEY_STRENGTH)
		return key;
	EVP_PKEY_free(key);
	certificate_failure();
	return NULL;
}

int
authority_issue_caller(
    struct slice name, struct slice public_key, uint64_t seconds, struct buffer *answer)
{
	char common_name[NAME_SIZE], uri[SPIFFE_OWN_SIZE];

	if (authority.certificate == NULL)
		return authority_export(answer);
	if (!is_caller_name(name))
		return refuse(answer, -EINVAL,
		    "a caller's name is 1 to 63 letters, digits, dots, hyphens and underscores, "
		    "and starts with a letter or digit");
	if (seconds == 0)
		return refuse(answer, -EINVAL, "the lifetime must be at least a second");
	snprintf(common_name, sizeof(common_name), "%.*s", (int)name.length, name.data);
	struct certificate_order order = { .use = CERTIFICATE_CALLER,
		.key = parse_caller_key(public_key),
		.common_name = common_name,
		.uri = spiffe_format_external(authority.domain, common_name, uri),
		.not_after = time(NULL) + (seconds < LIFETIME ? (time_t)seconds : LIFETIME) };
	if (order.key == NULL)
		return refuse(answer, -EINVAL,
		    "the public key is unreadable or weak; use P-256, Ed25519 or RSA of 2048 bits");

	X509 *certificate = issue(&order);
	const int error = certificate_append_pem(answer, certificate);
	if (error == 0)
		log_info("issued a certificate for %s", uri);
	X509_free(certificate);
	EVP_PKEY_free(order.key);
	return error;
}
