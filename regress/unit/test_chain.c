#include <time.h>
#include <unistd.h>

#include "conf/sign/certificate.h"
#include "proxy/worker/chain.h"
#include "regress/unit/unit.h"

struct party {
	EVP_PKEY *key;
	X509 *certificate;
};

static struct party root, leaf, other;
static X509_STORE *store;

static struct party
issue(enum certificate_use use, const char *name, const struct party *issuer, time_t life)
{
	struct party party = { .key = certificate_make_key() };
	const struct certificate_order order = { .use = use,
		.key = party.key,
		.common_name = name,
		.uri = "spiffe://d/t/t/w/x",
		.not_after = time(NULL) + life };

	party.certificate = certificate_make(&order, issuer != NULL ? issuer->certificate : NULL,
	    issuer != NULL ? issuer->key : party.key);
	ck_assert_ptr_nonnull(party.certificate);
	return party;
}

static void
set_up(void)
{
	root = issue(CERTIFICATE_AUTHORITY, "root", NULL, 600);
	leaf = issue(CERTIFICATE_POD, "x", &root, 600);
	store = X509_STORE_new();
	ck_assert_int_eq(X509_STORE_add_cert(store, root.certificate), 1);
}

static int
verify(const struct party *party)
{
	return chain_verify(store, party->certificate, NULL, CHAIN_OF_CLIENT);
}

START_TEST(a_copy_with_another_signature_is_judged_apart)
{
	uint8_t encoded[2048], *end = encoded;
	const uint8_t *start = encoded;

	ck_assert_int_eq(verify(&leaf), X509_V_OK);
	const int length = i2d_X509(leaf.certificate, &end);
	end[-1] ^= 1;
	other.certificate = d2i_X509(NULL, &start, length);
	ck_assert_int_eq(verify(&other), X509_V_ERR_CERT_SIGNATURE_FAILURE);
	ck_assert_int_eq(verify(&leaf), X509_V_OK);
}
END_TEST

START_TEST(each_store_and_each_use_has_its_own_verdict)
{
	X509_STORE *empty = X509_STORE_new();

	other = issue(CERTIFICATE_CALLER, "caller", &root, 600);
	ck_assert_int_eq(verify(&other), X509_V_OK);
	ck_assert_int_eq(chain_verify(store, other.certificate, NULL, CHAIN_OF_SERVER),
	    X509_V_ERR_INVALID_PURPOSE);
	ck_assert_int_ne(chain_verify(empty, other.certificate, NULL, CHAIN_OF_CLIENT), X509_V_OK);
	ck_assert_int_ne(chain_verify(NULL, other.certificate, NULL, CHAIN_OF_CLIENT), X509_V_OK);
	X509_STORE_free(empty);
}
END_TEST

START_TEST(the_rest_of_the_chain_counts)
{
	STACK_OF(X509) *chain = sk_X509_new_null();

	other = issue(CERTIFICATE_AUTHORITY, "unrelated", NULL, 600);
	ck_assert_int_eq(chain_verify(store, other.certificate, chain, CHAIN_OF_CLIENT),
	    X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT);
	X509_free(leaf.certificate);
	EVP_PKEY_free(leaf.key);
	leaf = issue(CERTIFICATE_POD, "x", &other, 600);
	ck_assert_int_eq(verify(&leaf), X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY);
	sk_X509_push(chain, other.certificate);
	ck_assert_int_eq(chain_verify(store, leaf.certificate, chain, CHAIN_OF_CLIENT),
	    X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN);
	sk_X509_free(chain);
}
END_TEST

START_TEST(a_changed_store_is_asked_again)
{
	other = issue(CERTIFICATE_AUTHORITY, "new root", NULL, 600);
	X509_free(leaf.certificate);
	EVP_PKEY_free(leaf.key);
	leaf = issue(CERTIFICATE_POD, "x", &other, 600);
	ck_assert_int_ne(verify(&leaf), X509_V_OK);
	X509_STORE_add_cert(store, other.certificate);
	chain_forget_all();
	ck_assert_int_eq(verify(&leaf), X509_V_OK);
}
END_TEST

START_TEST(no_verdict_outlives_the_certificate)
{
	other = issue(CERTIFICATE_POD, "brief", &root, 2);
	const ASN1_TIME *end = X509_get0_notAfter(other.certificate);

	for (bool expired = false; !expired; usleep(10000)) {
		expired = X509_cmp_current_time(end) < 0;
		const int result = verify(&other);

		if (expired)
			ck_assert_int_eq(result, X509_V_ERR_CERT_HAS_EXPIRED);
		else if (X509_cmp_current_time(end) > 0)
			ck_assert_int_eq(result, X509_V_OK);
	}
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, a_copy_with_another_signature_is_judged_apart);
	tcase_add_test(tests, each_store_and_each_use_has_its_own_verdict);
	tcase_add_test(tests, the_rest_of_the_chain_counts);
	tcase_add_test(tests, a_changed_store_is_asked_again);
	tcase_add_test(tests, no_verdict_outlives_the_certificate);
}
