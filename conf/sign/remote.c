/* Key methods are deprecated, and their successor is a whole provider. They stay in this file. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include <string.h>

#include <openssl/ec.h>
#include <openssl/rsa.h>

#include "conf/sign/remote.h"
#include "privsep/log.h"

static remote_signer *sign;
static EC_KEY_METHOD *ec_method;
static RSA_METHOD *rsa_method;
static int ec_name_index, rsa_name_index;

static int
sign_ecdsa(int type, const unsigned char *digest, int length, unsigned char *out,
    unsigned int *out_length, const BIGNUM *inverse, const BIGNUM *r, EC_KEY *key)
{
	*out_length = (unsigned int)sign(EC_KEY_get_ex_data(key, ec_name_index), digest,
	    (size_t)length, out, (size_t)ECDSA_size(key));
	return *out_length > 0;
}

/* PSS comes already padded. The keeper takes either kind of block, and no other. */
static int
sign_rsa(int length, const unsigned char *input, unsigned char *out, RSA *key, int padding)
{
	const int size = RSA_size(key);

	if (padding == RSA_NO_PADDING && length == size)
		memcpy(out, input, (size_t)size);
	else if (padding != RSA_PKCS1_PADDING ||
	    RSA_padding_add_PKCS1_type_1(out, size, input, length) != 1)
		return -1;
	const size_t made =
	    sign(RSA_get_ex_data(key, rsa_name_index), out, (size_t)size, out, (size_t)size);
	return made == (size_t)size ? size : -1;
}

static void
free_name(void *key, void *name, CRYPTO_EX_DATA *data, int index, long number, void *pointer)
{
	free(name);
}

void
remote_init(remote_signer *signer)
{
	sign = signer;
	ec_method = EC_KEY_METHOD_new(EC_KEY_OpenSSL());
	rsa_method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
	ec_name_index = EC_KEY_get_ex_new_index(0, NULL, NULL, NULL, free_name);
	rsa_name_index = RSA_get_ex_new_index(0, NULL, NULL, NULL, free_name);
	if (ec_method == NULL || rsa_method == NULL || ec_name_index < 0 || rsa_name_index < 0)
		log_fatal("out of memory");
	EC_KEY_METHOD_set_sign(ec_method, sign_ecdsa, NULL, NULL);
	RSA_meth_set_priv_enc(rsa_method, sign_rsa);
}

/* These two take the name only if they succeed. */
static bool
assign_ec(EVP_PKEY *key, EVP_PKEY *public_key, struct remote_name *name)
{
	const EC_KEY *point = EVP_PKEY_get0_EC_KEY(public_key);
	EC_KEY *remote = point != NULL ? EC_KEY_dup(point) : NULL;

	if (remote != NULL && EC_KEY_set_method(remote, ec_method) == 1 &&
	    EVP_PKEY_assign_EC_KEY(key, remote) == 1)
		return EC_KEY_set_ex_data(remote, ec_name_index, name) == 1;
	EC_KEY_free(remote);
	return false;
}

static bool
assign_rsa(EVP_PKEY *key, EVP_PKEY *public_key, struct remote_name *name)
{
	const RSA *numbers = EVP_PKEY_get0_RSA(public_key);
	RSA *remote = numbers != NULL ? RSAPublicKey_dup(numbers) : NULL;

	if (remote != NULL && RSA_set_method(remote, rsa_method) == 1 &&
	    EVP_PKEY_assign_RSA(key, remote) == 1)
		return RSA_set_ex_data(remote, rsa_name_index, name) == 1;
	RSA_free(remote);
	return false;
}

EVP_PKEY *
remote_key(X509 *certificate, struct remote_name wanted)
{
	EVP_PKEY *public_key = X509_get0_pubkey(certificate);
	struct remote_name *name = malloc(sizeof(*name));
	EVP_PKEY *key = EVP_PKEY_new();

	if (public_key != NULL && name != NULL && key != NULL) {
		*name = wanted;
		if (EVP_PKEY_is_a(public_key, "RSA") ? assign_rsa(key, public_key, name)
		                                     : assign_ec(key, public_key, name))
			return key;
	}
	EVP_PKEY_free(key);
	free(name);
	return NULL;
}
