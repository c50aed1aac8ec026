#include <errno.h>

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "conf/sign/certificate.h"
#include "privsep/slice.h"

#define SERIAL_BITS 127
#define SCALAR_SIZE 32
#define POINT_SIZE (1 + 2 * SCALAR_SIZE)
#define PARENT_SIZE 66 /* the scalar of the largest curve */

static const struct profile {
	const char *constraints, *usage, *purposes;
} profiles[] = {
	[CERTIFICATE_AUTHORITY] = { "critical,CA:TRUE,pathlen:0", "critical,keyCertSign,cRLSign",
	    NULL },
	[CERTIFICATE_POD] = { "critical,CA:FALSE", "critical,digitalSignature",
	    "serverAuth,clientAuth" },
	[CERTIFICATE_CALLER] = { "critical,CA:FALSE", "critical,digitalSignature", "clientAuth" },
	[CERTIFICATE_SERVER] = { "critical,CA:FALSE", "critical,digitalSignature", "serverAuth" },
	[CERTIFICATE_SIGNER] = { "critical,CA:FALSE", "critical,digitalSignature", "codeSigning" },
};

EVP_PKEY *
certificate_make_key(void)
{
	return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

/* HKDF, to 128 bits more than the order has, so that reducing it leaves no bias. */
static BIGNUM *
derive_scalar(const EVP_PKEY *parent, const char *purpose, const EC_GROUP *group, BN_CTX *scratch)
{
	uint8_t secret[PARENT_SIZE], wide[SCALAR_SIZE + 16];
	size_t length = sizeof(wide);
	EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_from_name(NULL, "HKDF", NULL);
	BIGNUM *scalar = NULL;
	const bool done = hkdf != NULL &&
	    EVP_PKEY_get_bn_param(parent, OSSL_PKEY_PARAM_PRIV_KEY, &scalar) == 1 &&
	    BN_bn2binpad(scalar, secret, sizeof(secret)) > 0 && EVP_PKEY_derive_init(hkdf) == 1 &&
	    EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()) == 1 &&
	    EVP_PKEY_CTX_set1_hkdf_key(hkdf, secret, sizeof(secret)) == 1 &&
	    EVP_PKEY_CTX_add1_hkdf_info(hkdf, (const uint8_t *)purpose, (int)strlen(purpose)) ==
	        1 &&
	    EVP_PKEY_derive(hkdf, wide, &length) == 1 &&
	    BN_bin2bn(wide, sizeof(wide), scalar) != NULL &&
	    BN_nnmod(scalar, scalar, EC_GROUP_get0_order(group), scratch) == 1;

	explicit_bzero(secret, sizeof(secret));
	explicit_bzero(wide, sizeof(wide));
	EVP_PKEY_CTX_free(hkdf);
	if (done)
		return scalar;
	BN_clear_free(scalar);
	return NULL;
}

EVP_PKEY *
certificate_derive_key(const EVP_PKEY *parent, const char *purpose)
{
	static char curve[] = "P-256";
	uint8_t private_half[SCALAR_SIZE], public_half[POINT_SIZE];
	OSSL_PARAM parts[] = {
		OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve, sizeof(curve) - 1),
		OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, private_half, sizeof(private_half)),
		OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, public_half, sizeof(public_half)),
		OSSL_PARAM_END,
	};
	EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	EC_POINT *point = group != NULL ? EC_POINT_new(group) : NULL;
	BN_CTX *scratch = point != NULL ? BN_CTX_secure_new() : NULL;
	BIGNUM *scalar = scratch != NULL ? derive_scalar(parent, purpose, group, scratch) : NULL;
	EVP_PKEY_CTX *maker = scalar != NULL ? EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL) : NULL;
	EVP_PKEY *key = NULL;

	if (maker != NULL && EC_POINT_mul(group, point, scalar, NULL, NULL, scratch) == 1 &&
	    EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, public_half,
	        sizeof(public_half), scratch) == sizeof(public_half) &&
	    BN_bn2nativepad(scalar, private_half, sizeof(private_half)) > 0 &&
	    EVP_PKEY_fromdata_init(maker) == 1)
		EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, parts);
	explicit_bzero(private_half, sizeof(private_half));
	EVP_PKEY_CTX_free(maker);
	BN_clear_free(scalar);
	BN_CTX_free(scratch);
	EC_POINT_free(point);
	EC_GROUP_free(group);
	return key;
}

static bool
set_serial(X509 *certificate)
{
	BIGNUM *serial = BN_new();
	const bool done = serial != NULL &&
	    BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
	    BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL;

	BN_free(serial);
	return done;
}

static bool
add_subject(X509 *certificate, int nid, const char *text)
{
	return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_ASC,
	           (const uint8_t *)text, -1, -1, 0) == 1;
}

static bool
add_name(GENERAL_NAMES *names, int type, const char *text)
{
	GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);

	if (name != NULL && sk_GENERAL_NAME_push(names, name) > 0)
		return true;
	GENERAL_NAME_free(name);
	return false;
}

static int
type_of(const char *host)
{
	ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
	const int type = address != NULL ? GEN_IPADD : GEN_DNS;

	ASN1_OCTET_STRING_free(address);
	return type;
}

/* Name by name, and not in OpenSSL's list syntax, where a comma in one would start another. */
static bool
add_alternative_names(X509 *certificate, const struct certificate_order *order)
{
	const struct {
		int type;
		const char *text;
	} wanted[] = { { GEN_URI, order->uri }, { GEN_DNS, order->hosts[0] },
		{ GEN_DNS, order->hosts[1] }, { GEN_IPADD, order->address } };
	GENERAL_NAMES *names = GENERAL_NAMES_new();
	bool done = names != NULL;

	for (size_t i = 0; done && i < COUNT(wanted); i++)
		done = wanted[i].text == NULL || add_name(names, wanted[i].type, wanted[i].text);
	for (const char *const *name = order->names; done && name != NULL && *name != NULL; name++)
		done = add_name(names, type_of(*name), *name);
	if (done && sk_GENERAL_NAME_num(names) > 0)
		done = X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
	GENERAL_NAMES_free(names);
	return done;
}

static bool
add_extensions(X509 *certificate, X509 *issuer, const struct profile *profile)
{
	const struct {
		int nid;
		const char *value;
	} wanted[] = {
		{ NID_basic_constraints, profile->constraints },
		{ NID_key_usage, profile->usage },
		{ NID_ext_key_usage, profile->purposes },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
	};
	X509V3_CTX context = { 0 };
	bool done = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (size_t i = 0; done && i < COUNT(wanted); i++) {
		if (wanted[i].value == NULL)
			continue;
		X509_EXTENSION *extension =
		    X509V3_EXT_nconf_nid(NULL, &context, wanted[i].nid, wanted[i].value);
		done = extension != NULL && X509_add_ext(certificate, extension, -1) == 1;
		X509_EXTENSION_free(extension);
	}
	return done;
}

X509 *
certificate_make(const struct certificate_order *order, X509 *issuer, EVP_PKEY *issuer_key)
{
	X509 *certificate = X509_new();

	if (issuer == NULL)
		issuer = certificate;
	if (certificate != NULL && order->key != NULL &&
	    X509_set_version(certificate, X509_VERSION_3) == 1 && set_serial(certificate) &&
	    add_subject(certificate, NID_commonName, order->common_name) &&
	    X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
	    ASN1_TIME_set(X509_getm_notBefore(certificate), order->not_before) != NULL &&
	    ASN1_TIME_set(X509_getm_notAfter(certificate), order->not_after) != NULL &&
	    X509_set_pubkey(certificate, order->key) == 1 &&
	    add_extensions(certificate, issuer, &profiles[order->use]) &&
	    add_alternative_names(certificate, order) &&
	    X509_sign(certificate, issuer_key, EVP_sha256()) > 0)
		return certificate;
	X509_free(certificate);
	return NULL;
}

bool
certificate_has_uri(const X509 *certificate, const char *uri)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	bool found = false;

	for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		if (name->type != GEN_URI)
			continue;
		const struct slice text = { (const char *)ASN1_STRING_get0_data(name->d.ia5),
			(size_t)ASN1_STRING_length(name->d.ia5) };
		found = slice_equal(text, slice_of(uri));
	}
	GENERAL_NAMES_free(names);
	return found;
}

int
certificate_append_pem(struct buffer *answer, const X509 *certificate)
{
	BIO *text = BIO_new(BIO_s_mem());
	char *data = NULL;
	int error = -EIO;

	if (certificate != NULL && text != NULL && PEM_write_bio_X509(text, certificate) == 1) {
		const size_t length = (size_t)BIO_get_mem_data(text, &data);

		error = buffer_append(answer, data, length);
	} else {
		buffer_append_slice(answer, slice_of(certificate_failure()));
	}
	BIO_free(text);
	return error;
}

int
certificate_append_der(struct buffer *answer, const X509 *certificate)
{
	uint8_t *der = NULL;
	const int length = certificate != NULL ? i2d_X509(certificate, &der) : 0;
	const int error = length > 0 ? buffer_append(answer, der, (size_t)length) : -EIO;

	OPENSSL_free(der);
	return error;
}

const char *
certificate_failure(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return reason != NULL ? reason : "unknown failure in OpenSSL";
}
