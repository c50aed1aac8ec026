#include <openssl/pem.h>

#include "conf/sign/sign.h"
#include "regress/unit/unit.h"

static void
append_pem(struct buffer *pem, EVP_PKEY *key, bool private)
{
	BIO *text = BIO_new(BIO_s_mem());
	char *bytes;

	ck_assert(private ? PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)
	                  : PEM_write_bio_PUBKEY(text, key));
	const long length = BIO_get_mem_data(text, &bytes);

	buffer_append(pem, bytes, length);
	BIO_free(text);
}

/* The public half goes to the list, if there is one. */
static struct sign_key
make_key(struct sign_keys *trusted)
{
	EVP_PKEY *made = EVP_EC_gen("P-256");
	struct buffer private = { 0 }, public = { 0 };
	struct sign_key key;

	append_pem(&private, made, true);
	append_pem(&public, made, false);
	ck_assert_pstr_eq(sign_read_private(buffer_slice(&private), &key), NULL);
	if (trusted != NULL)
		ck_assert_pstr_eq(sign_read_public(buffer_slice(&public), trusted), NULL);
	buffer_free(&private);
	buffer_free(&public);
	EVP_PKEY_free(made);
	return key;
}

/* The example in RFC 6979, A.2.5. */
START_TEST(signatures_are_those_of_rfc_6979)
{
	long size;
	uint8_t *der =
	    OPENSSL_hexstr2buf("30310201010420"
	                       "C9AFA9D845BA75166B5C215767B1D6934E50C3DB36E89B127B8A622B120F6721"
	                       "A00A06082A8648CE3D030107",
	        &size);
	const uint8_t *at = der;
	EVP_PKEY *key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &at, size);
	uint8_t signature[SIGN_ES256_SIZE];
	char text[2 * SIGN_ES256_SIZE + 1];

	ck_assert_int_eq(sign_es256(key, SLICE("sample"), signature), 0);
	OPENSSL_buf2hexstr_ex(text, sizeof(text), NULL, signature, sizeof(signature), '\0');
	ck_assert_str_eq(text,
	    "EFD48B2AACB6A8FD1140DD9CD45E81D69D2C877B56AAF991C34D0EA84EAF3716"
	    "F7CB1C942D657C41D436C7A1B6E29F65F3E900DBB9AFF4064DC4AB2F843ACDA8");
	EVP_PKEY_free(key);
	OPENSSL_free(der);
}
END_TEST

START_TEST(a_token_names_the_trusted_key_that_signed_it)
{
	struct sign_keys trusted = { 0 };
	struct sign_key old = make_key(&trusted), new = make_key(&trusted), other = make_key(NULL);
	struct buffer token = { 0 }, again = { 0 }, forged = { 0 }, payload = { 0 };
	const struct sign_key *signer = NULL;

	ck_assert_int_eq(sign_token(&new, old.id, SLICE("{\"a\":\"~~~???~\"}"), &token), 0);
	ck_assert_int_eq(sign_token(&new, old.id, SLICE("{\"a\":\"~~~???~\"}"), &again), 0);
	ck_assert(slice_equal(buffer_slice(&token), buffer_slice(&again)));
	ck_assert_pstr_eq(sign_verify(&trusted, buffer_slice(&token), &payload, &signer), NULL);
	assert_slice(buffer_slice(&payload), "{\"a\":\"~~~???~\"}");
	ck_assert_str_eq(signer->id, new.id);
	buffer_free(&payload);

	ck_assert_int_eq(sign_token(&other, new.id, SLICE("{}"), &forged), 0);
	ck_assert_pstr_eq(sign_verify(&trusted, buffer_slice(&forged), &payload, NULL),
	    "no trusted key made this signature");
	/* The last digit has bits that stand for nothing. */
	for (size_t i = 0; i + 1 < buffer_length(&token); i++) {
		token.storage[i] ^= 1;
		ck_assert_ptr_nonnull(sign_verify(&trusted, buffer_slice(&token), &payload, NULL));
		token.storage[i] ^= 1;
	}
	ck_assert_ptr_nonnull(
	    sign_verify(&trusted, SLICE("eyJhbGciOiJub25lIn0.e30."), &payload, NULL));
	ck_assert_uint_eq(buffer_length(&payload), 0);
	buffer_free(&token);
	buffer_free(&again);
	buffer_free(&forged);
	sign_key_free(&old);
	sign_key_free(&new);
	sign_key_free(&other);
	sign_keys_free(&trusted);
}
END_TEST

START_TEST(keys_read_as_people_save_them)
{
	struct sign_key key = make_key(NULL), read;
	struct buffer clean = { 0 }, saved = { 0 };
	struct sign_keys keys = { 0 };

	append_pem(&clean, key.key, _i);
	append_pem(&clean, key.key, _i);
	buffer_append_slice(&saved, SLICE("\xef\xbb\xbf"));
	for (size_t i = 0; i < buffer_length(&clean); i++) {
		if (clean.storage[i] == '\n')
			buffer_append_slice(&saved, SLICE("  \r"));
		buffer_append(&saved, clean.storage + i, 1);
	}
	if (_i) {
		ck_assert_pstr_eq(sign_read_private(buffer_slice(&saved), &read), NULL);
		ck_assert_str_eq(read.id, key.id);
		ck_assert(strstr(sign_read_public(buffer_slice(&saved), &keys), "a private key"));
	} else {
		ck_assert_pstr_eq(sign_read_public(buffer_slice(&saved), &keys), NULL);
		ck_assert_uint_eq(keys.count, 1);
		ck_assert_str_eq(keys.items[0].id, key.id);
		ck_assert(strstr(sign_read_private(buffer_slice(&saved), &read), "a public key"));
		clean.end -= 40;
		ck_assert(strstr(sign_read_public(buffer_slice(&clean), &keys), "damaged"));
	}
	buffer_free(&clean);
	buffer_free(&saved);
	sign_key_free(&key);
	sign_key_free(&read);
	sign_keys_free(&keys);
}
END_TEST

START_TEST(other_curves_and_empty_files_are_refused)
{
	EVP_PKEY *key = _i ? EVP_EC_gen("P-384") : EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	struct buffer private = { 0 }, public = { 0 };
	struct sign_keys keys = { 0 };
	struct sign_key read;

	append_pem(&private, key, true);
	append_pem(&public, key, false);
	ck_assert(strstr(sign_read_private(buffer_slice(&private), &read), "not on P-256"));
	ck_assert(strstr(sign_read_public(buffer_slice(&public), &keys), "not on P-256"));
	ck_assert(strstr(sign_read_private(SLICE(""), &read), "no private key"));
	ck_assert(strstr(sign_read_public(SLICE(""), &keys), "no public key"));
	ck_assert_uint_eq(keys.count, 0);
	buffer_free(&private);
	buffer_free(&public);
	EVP_PKEY_free(key);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, signatures_are_those_of_rfc_6979);
	tcase_add_test(tests, a_token_names_the_trusted_key_that_signed_it);
	tcase_add_loop_test(tests, keys_read_as_people_save_them, 0, 2);
	tcase_add_loop_test(tests, other_curves_and_empty_files_are_refused, 0, 2);
}
