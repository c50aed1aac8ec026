/* What the keeper takes for an operator's certificate and key, and what it will do with the key. */
#include <errno.h>

#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "conf/sign/certificate.h"
#include "proxy/keeper/key.h"
#include "proxy/keeper/keypair.h"
#include "regress/unit/unit.h"

#define START 1800000000
#define END (START + 3600)

static struct buffer chain, secret;

static X509 *
make(EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key)
{
	const struct certificate_order order = {
		.use = issuer != NULL ? CERTIFICATE_SERVER : CERTIFICATE_AUTHORITY,
		.key = key,
		.common_name = issuer != NULL ? "leaf" : "root",
		.not_before = START,
		.not_after = END,
	};

	return certificate_make(&order, issuer, issuer_key);
}

/* Frees the key. The chain is its certificate, signed with that hash, and then the root. */
static void
write_pair(EVP_PKEY *key, const EVP_MD *hash, const char *passphrase)
{
	EVP_PKEY *root_key = certificate_make_key();
	X509 *root = make(root_key, NULL, root_key), *leaf = make(key, root, root_key);
	BIO *text = BIO_new(BIO_s_mem());
	char *data;

	buffer_free(&chain);
	buffer_free(&secret);
	ck_assert_int_gt(X509_sign(leaf, root_key, hash), 0);
	ck_assert_int_eq(certificate_append_pem(&chain, leaf), 0);
	ck_assert_int_eq(certificate_append_pem(&chain, root), 0);
	ck_assert(PEM_write_bio_PrivateKey(text, key, passphrase != NULL ? EVP_aes_128_cbc() : NULL,
	    NULL, 0, NULL, (void *)passphrase));
	const size_t length = BIO_get_mem_data(text, &data);
	buffer_append(&secret, data, length);
	BIO_free(text);
	X509_free(leaf);
	X509_free(root);
	EVP_PKEY_free(root_key);
	EVP_PKEY_free(key);
}

/* The number of certificates, or an error whose cause must hold these words. */
static int
parse(struct slice certificates, time_t now, const char *words)
{
	struct keypair_fault fault;
	struct keypair pair;
	const int error = keypair_parse(certificates, buffer_slice(&secret), now, &pair, &fault);
	const int count = pair.count;

	ck_assert_msg(error == 0 || strstr(fault.cause, words) != NULL, "%s", fault.cause);
	keypair_free(&pair);
	return error != 0 ? error : count;
}

START_TEST(pair_is_good_between_its_dates)
{
	write_pair(certificate_make_key(), EVP_sha256(), NULL);
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, ""), 2);
	ck_assert_int_eq(parse(buffer_slice(&chain), START - 1, "not valid yet"), -ETIME);
	ck_assert_int_eq(parse(buffer_slice(&chain), END + 1, "expired"), -ETIME);
}

START_TEST(chain_that_is_cut_within_a_certificate_is_refused)
{
	write_pair(certificate_make_key(), EVP_sha256(), NULL);
	const struct slice whole = buffer_slice(&chain);
	const struct slice end = SLICE("END CERTIFICATE-----");

	for (size_t length = 0; length < whole.length; length++) {
		const size_t trimmed = length - (length > 0 && whole.data[length - 1] == '\n');
		const bool between = trimmed > end.length &&
		    memcmp(whole.data + trimmed - end.length, end.data, end.length) == 0;

		ck_assert_msg(
		    (parse((struct slice){ whole.data, length }, START + 1, "") > 0) == between,
		    "cut at %zu", length);
	}
}

START_TEST(chain_has_a_limit)
{
	struct buffer copies = { 0 };

	write_pair(certificate_make_key(), EVP_sha256(), NULL);
	for (size_t i = 0; i < CHAIN_MAX / 2; i++)
		buffer_append_slice(&copies, buffer_slice(&chain));
	ck_assert_int_eq(parse(buffer_slice(&copies), START + 1, ""), CHAIN_MAX);
	buffer_append_slice(&copies, buffer_slice(&chain));
	ck_assert_int_eq(parse(buffer_slice(&copies), START + 1, "at most 8"), -EINVAL);
	buffer_free(&copies);
}

START_TEST(pair_that_no_worker_could_use_is_refused)
{
	write_pair(certificate_make_key(), EVP_sha1(), NULL);
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, "hash that is weak"), -EINVAL);
	write_pair(certificate_make_key(), EVP_sha256(), "open sesame");
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, "passphrase"), -EINVAL);
	write_pair(EVP_RSA_gen(1024), EVP_sha256(), NULL);
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, "must be RSA"), -EINVAL);
	write_pair(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"), EVP_sha256(), NULL);
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, "must be RSA"), -EINVAL);
	write_pair(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "secp256k1"), EVP_sha256(), NULL);
	ck_assert_int_eq(parse(buffer_slice(&chain), START + 1, "must be RSA"), -EINVAL);
}

START_TEST(rsa_key_signs_only_what_is_padded_for_a_signature)
{
	uint8_t block[256], signature[KEY_SIGNATURE_MAX];
	struct slice input = { (const char *)block, sizeof(block) };
	EVP_PKEY *private_key = EVP_RSA_gen(2048);
	struct key key;

	ck_assert_int_eq(key_adopt(&key, private_key), 0);
	memset(block, 0xff, sizeof(block));
	block[0] = 0;
	block[1] = 1;
	ck_assert_int_eq(key_sign(&key, key.serial, input, signature), sizeof(block));
	ck_assert_int_eq(key_sign(&key, key.serial + 1, input, signature), 0);
	block[100] = 0;
	ck_assert_int_eq(key_sign(&key, key.serial, input, signature), 0);
	block[sizeof(block) - 1] = 0xbc;
	ck_assert_int_eq(key_sign(&key, key.serial, input, signature), 0);
	input.length = 32;
	ck_assert_int_eq(key_sign(&key, key.serial, input, signature), 0);
	key_forget(&key);
	EVP_PKEY_free(private_key);
}

START_TEST(derived_key_follows_from_its_parent_and_its_purpose)
{
	EVP_PKEY *parent = certificate_make_key(), *stranger = certificate_make_key();
	EVP_PKEY *keys[] = { certificate_derive_key(parent, "a"),
		certificate_derive_key(parent, "a"), certificate_derive_key(parent, "b"),
		certificate_derive_key(stranger, "a"), parent, stranger };

	for (size_t i = COUNT(keys); i-- > 0;) {
		ck_assert_ptr_nonnull(keys[i]);
		ck_assert_int_eq(EVP_PKEY_eq(keys[0], keys[i]), i < 2);
		EVP_PKEY_free(keys[i]);
	}
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, pair_is_good_between_its_dates);
	tcase_add_test(tests, chain_that_is_cut_within_a_certificate_is_refused);
	tcase_add_test(tests, chain_has_a_limit);
	tcase_add_test(tests, pair_that_no_worker_could_use_is_refused);
	tcase_add_test(tests, rsa_key_signs_only_what_is_padded_for_a_signature);
	tcase_add_test(tests, derived_key_follows_from_its_parent_and_its_purpose);
}
