/* Key methods are deprecated, and their successor is a whole provider. They stay in this file. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include <errno.h>
#include <string.h>

#include <openssl/ec.h>
#include <openssl/rsa.h>

#include "privsep/channel.h"
#include "privsep/log.h"
#include "proxy/child/signer.h"

struct key_name {
	uint32_t id;
	uint64_t serial;
};

static struct channel keeper = { .fd = -1 };
static uint64_t tag; /* of the last question */
static bool answer_overdue;
static EC_KEY_METHOD *ec_method;
static RSA_METHOD *rsa_method;
static int ec_name_index, rsa_name_index;

/* Returns whether the keeper owes us nothing. */
static bool
catch_up(void)
{
	struct message late;

	if (answer_overdue && channel_receive(&keeper, &late) == 0) {
		message_free(&late);
		answer_overdue = false;
	}
	return !answer_overdue;
}

void
signer_start(struct message *question, enum peer_message type, uint32_t id)
{
	message_start(question, type);
	message_put_number(question, ++tag);
	message_put_number(question, id);
}

int
signer_ask(struct message *reply, enum peer_message expected)
{
	uint64_t answered;

	if (!signer_is_connected() || !catch_up())
		return -ENOTCONN;
	const int error = channel_call(&keeper, reply, SIGNER_WAIT_MS);
	if (error == -ETIMEDOUT) {
		log_warn("the keeper is not answering: handshakes fail until it does");
		answer_overdue = true;
	} else if (error != 0) {
		channel_close(&keeper);
	}
	if (error != 0)
		return error;
	message_get_u64(reply, &answered);
	return reply->type == expected && answered == tag ? 0 : -EBADMSG;
}

/* Returns the signature's length, or 0. */
static size_t
sign(const struct key_name *name, const uint8_t *input, size_t length, uint8_t *out, size_t room)
{
	struct message message;
	struct slice signature = { 0 };

	signer_start(&message, PEER_SIGN, name->id);
	message_put_number(&message, name->serial);
	message_put_bytes(&message, input, length);
	const bool signed_well = signer_ask(&message, PEER_SIGNATURE) == 0 &&
	    message_get_bytes(&message, &signature) == 0 && message_end(&message) == 0 &&
	    signature.length > 0 && signature.length <= room;
	if (signed_well)
		memcpy(out, signature.data, signature.length);
	message_free(&message);
	return signed_well ? signature.length : 0;
}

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
signer_init(void)
{
	ec_method = EC_KEY_METHOD_new(EC_KEY_OpenSSL());
	rsa_method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
	ec_name_index = EC_KEY_get_ex_new_index(0, NULL, NULL, NULL, free_name);
	rsa_name_index = RSA_get_ex_new_index(0, NULL, NULL, NULL, free_name);
	if (ec_method == NULL || rsa_method == NULL || ec_name_index < 0 || rsa_name_index < 0)
		log_fatal("out of memory");
	EC_KEY_METHOD_set_sign(ec_method, sign_ecdsa, NULL, NULL);
	RSA_meth_set_priv_enc(rsa_method, sign_rsa);
}

void
signer_connect(int fd)
{
	channel_close(&keeper);
	channel_init(&keeper, fd);
	answer_overdue = false;
}

bool
signer_is_connected(void)
{
	return keeper.fd >= 0;
}

/* These two take the name only if they succeed. */
static bool
assign_ec(EVP_PKEY *key, EVP_PKEY *public_key, struct key_name *name)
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
assign_rsa(EVP_PKEY *key, EVP_PKEY *public_key, struct key_name *name)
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
signer_key(X509 *certificate, uint32_t id, uint64_t serial)
{
	EVP_PKEY *public_key = X509_get0_pubkey(certificate);
	struct key_name *name = malloc(sizeof(*name));
	EVP_PKEY *key = EVP_PKEY_new();

	if (public_key != NULL && name != NULL && key != NULL) {
		*name = (struct key_name){ id, serial };
		if (EVP_PKEY_is_a(public_key, "RSA") ? assign_rsa(key, public_key, name)
		                                     : assign_ec(key, public_key, name))
			return key;
	}
	EVP_PKEY_free(key);
	free(name);
	return NULL;
}

X509 *
signer_mint(uint32_t id, const char *host, uint16_t port, EVP_PKEY **key)
{
	struct message message;
	struct slice encoded;
	X509 *certificate = NULL;
	uint64_t serial = 0;

	signer_start(&message, PEER_MINT, id);
	message_put_string(&message, host);
	message_put_number(&message, port);
	if (signer_ask(&message, PEER_MINTED) == 0 && message_get_u64(&message, &serial) == 0 &&
	    message_get_bytes(&message, &encoded) == 0 && message_end(&message) == 0 &&
	    encoded.length > 0) {
		const uint8_t *cursor = (const uint8_t *)encoded.data;

		certificate = d2i_X509(NULL, &cursor, (long)encoded.length);
	}
	message_free(&message);
	*key = certificate != NULL ? signer_key(certificate, id, serial) : NULL;
	if (*key != NULL)
		return certificate;
	X509_free(certificate);
	return NULL;
}
