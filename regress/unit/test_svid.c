#include <errno.h>

#include "conf/sign/certificate.h"
#include "proxy/keeper/svid.h"
#include "regress/unit/unit.h"

#define ID "spiffe://d/t/t/w/x"
#define NOW 1800000000

struct offer {
	Spire__Api__Agent__Delegatedidentity__V1__SvidWithKey whole;
	Spire__Api__Agent__Delegatedidentity__V1__Svid svid;
	ProtobufCBinaryData chain[2];
};

static struct offer offers[2];

static void
make_offer(struct offer *offer, const char *id, enum certificate_use use, time_t leaf_end,
    time_t issuer_end)
{
	EVP_PKEY *key = certificate_make_key(), *issuer_key = certificate_make_key();
	const struct certificate_order above = { .use = CERTIFICATE_AUTHORITY,
		.key = issuer_key,
		.common_name = "ca",
		.not_after = issuer_end };
	const struct certificate_order order = {
		.use = use, .key = key, .common_name = "x", .uri = id, .not_after = leaf_end
	};
	X509 *issuer = certificate_make(&above, NULL, issuer_key);
	X509 *leaf = certificate_make(&order, issuer, issuer_key);

	offer->chain[0].len = i2d_X509(leaf, &offer->chain[0].data);
	offer->chain[1].len = i2d_X509(issuer, &offer->chain[1].data);
	offer->whole.x509_svid_key.len = i2d_PrivateKey(key, &offer->whole.x509_svid_key.data);
	offer->svid.cert_chain = offer->chain;
	offer->svid.n_cert_chain = 2;
	offer->whole.x509_svid = &offer->svid;
	X509_free(leaf);
	X509_free(issuer);
	EVP_PKEY_free(key);
	EVP_PKEY_free(issuer_key);
}

/* Returns when the chosen one expires, or the error. */
static int64_t
choose(size_t count)
{
	Spire__Api__Agent__Delegatedidentity__V1__SvidWithKey *list[] = { &offers[0].whole,
		&offers[1].whole };
	const svid_reply reply = { .n_x509_svids = count, .x509_svids = list };
	const char *cause;
	struct svid svid;
	const int error = svid_choose(&reply, ID, NOW, &svid, &cause);

	keypair_free(&svid.pair);
	return error != 0 ? error : svid.expires;
}

START_TEST(the_longest_lived_is_chosen_and_ends_with_its_issuer)
{
	make_offer(&offers[_i], ID, CERTIFICATE_POD, NOW + 90, NOW + 10);
	make_offer(&offers[1 - _i], ID, CERTIFICATE_POD, NOW + 30, NOW + 20);
	ck_assert_int_eq(choose(2), NOW + 20);
}
END_TEST

START_TEST(only_the_exact_id_counts)
{
	make_offer(&offers[0], ID "y", CERTIFICATE_POD, NOW + 90, NOW + 90);
	make_offer(&offers[1], ID, CERTIFICATE_POD, NOW + 30, NOW + 90);
	ck_assert_int_eq(choose(0), -ENOENT);
	ck_assert_int_eq(choose(1), -ENOENT);
	ck_assert_int_eq(choose(2), NOW + 30);
}
END_TEST

/* Refused, and not absent: only the second withdraws the last good one. */
START_TEST(an_unsound_one_is_refused)
{
	make_offer(&offers[0], ID, _i == 0 ? CERTIFICATE_AUTHORITY : CERTIFICATE_POD,
	    NOW + (_i == 1 ? -1 : 9), NOW + (_i == 2 ? -1 : 9));
	offers[0].chain[0].len -= _i == 3;
	offers[0].chain[1].len -= _i == 4;
	offers[0].whole.x509_svid_key.len -= _i == 5;
	ck_assert_int_eq(choose(1), -EINVAL);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_longest_lived_is_chosen_and_ends_with_its_issuer, 0, 2);
	tcase_add_test(tests, only_the_exact_id_counts);
	tcase_add_loop_test(tests, an_unsound_one_is_refused, 0, 6);
}
