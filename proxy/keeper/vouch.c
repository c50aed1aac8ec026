#include <string.h>

#include <openssl/err.h>

#include "proxy/keeper/vouch.h"

X509 *
vouch_read(struct slice der, const EVP_PKEY *key)
{
	const uint8_t *next = (const uint8_t *)der.data, *const end = next + der.length;
	X509 *certificate = key != NULL ? d2i_X509(NULL, &next, end - next) : NULL;

	if (certificate != NULL && next == end && X509_check_private_key(certificate, key) == 1)
		return certificate;
	X509_free(certificate);
	ERR_clear_error();
	return NULL;
}

bool
vouch_is_signed(X509 *certificate, struct slice roots)
{
	const uint8_t *next = (const uint8_t *)roots.data, *const end = next + roots.length;
	bool found = false;

	for (X509 *root; !found && (root = d2i_X509(NULL, &next, end - next)) != NULL;
	     X509_free(root))
		found = X509_verify(certificate, X509_get0_pubkey(root)) == 1;
	ERR_clear_error();
	return found;
}

bool
vouch_is_named(const X509 *certificate, const char *name)
{
	char given[HOST_SIZE];

	return X509_NAME_get_text_by_NID(
	           X509_get_subject_name(certificate), NID_commonName, given, sizeof(given)) > 0 &&
	    strcmp(given, name) == 0;
}

static time_t
as_date(const ASN1_TIME *moment)
{
	struct tm parts;

	return ASN1_TIME_to_tm(moment, &parts) == 1 ? timegm(&parts) : 0;
}

time_t
vouch_start(const X509 *certificate)
{
	return as_date(X509_get0_notBefore(certificate));
}

time_t
vouch_end(const X509 *certificate)
{
	return as_date(X509_get0_notAfter(certificate));
}

struct slice
vouch_public_key(const EVP_PKEY *key, uint8_t room[SESSION_KEY_MAX])
{
	uint8_t *next = room;
	const int length = key != NULL ? i2d_PUBKEY(key, NULL) : 0;

	if (length <= 0 || length > SESSION_KEY_MAX || i2d_PUBKEY(key, &next) != length)
		return SLICE("");
	return (struct slice){ (const char *)room, (size_t)length };
}
