#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "conf/director/signer/keyring.h"
#include "regress/unit/signers.h"

#define SEAL SLICE("0123456789abcdef0123456789abcdef")
#define OTHER_SEAL SLICE("0123456789abcdef0123456789abcdeF")
#define DOMAIN "nova.internal"

static struct director_trust trust;

static void
configure(void)
{
	struct report report = { 0 };

	ck_assert_int_eq(director_config_read(&director.config, "test.yaml",
	                     SLICE("names: [director.example, 192.0.2.7]\n"), &report),
	    0);
	report_free(&report);
}

static void
start(enum director_role role)
{
	configure();
	signers_start(role);
	ck_assert_ptr_null(
	    director_trust_read(buffer_slice(&signers.root), signer_trust(), &trust));
}

static void
stop(void)
{
	director_trust_free(&trust);
	signers_stop();
}

static bool
chains_to(X509 *certificate, struct slice root_pem, int purpose)
{
	BIO *text = BIO_new_mem_buf(root_pem.data, (int)root_pem.length);
	X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);
	X509_STORE *store = X509_STORE_new();
	X509_STORE_CTX *context = X509_STORE_CTX_new();

	X509_STORE_add_cert(store, root);
	X509_STORE_CTX_init(context, store, certificate, NULL);
	X509_STORE_CTX_set_purpose(context, purpose);
	const bool good = X509_verify_cert(context) == 1;

	X509_STORE_CTX_free(context);
	X509_STORE_free(store);
	X509_free(root);
	BIO_free(text);
	return good;
}

static void
assert_unreadable(struct slice seal, struct slice kept, const char *domain, const char *cause)
{
	struct keyring ring;
	const char *fault = keyring_read(&ring, seal, kept, domain);

	ck_assert_msg(fault != NULL && strstr(fault, cause) != NULL, "%s", fault);
	keyring_free(&ring);
}

START_TEST(sealed_keys_open_only_whole_and_with_their_seal)
{
	struct keyring made, read;
	struct buffer kept = { 0 };

	ck_assert_ptr_null(keyring_make(&made, DOMAIN));
	ck_assert_ptr_null(keyring_write(&made, SEAL, &kept));
	const struct slice text = buffer_slice(&kept);

	ck_assert_ptr_null(memmem(text.data, text.length, "PRIVATE", 7));
	ck_assert_ptr_null(keyring_read(&read, SEAL, text, DOMAIN));
	for (size_t i = 0; i < KEYRING_USES; i++)
		ck_assert_int_eq(EVP_PKEY_eq(made.keys[i], read.keys[i]), 1);
	assert_unreadable(OTHER_SEAL, text, DOMAIN, "the seal does not open");
	assert_unreadable(SLICE(""), text, DOMAIN, "they are sealed");
	assert_unreadable(SEAL, text, "other.example", "another trust domain");
	assert_unreadable(SEAL, (struct slice){ text.data, 30 }, DOMAIN, "damaged");
	assert_unreadable(SEAL, SLICE("nova-keys 2 sealed\n"), DOMAIN, "version is unknown");
	assert_unreadable(SEAL, SLICE("nova-keys 1 plain\n"), DOMAIN, "damaged");
	kept.storage[text.length / 2] ^= 1;
	assert_unreadable(SEAL, text, DOMAIN, "the seal does not open");
	keyring_free(&made);
	keyring_free(&read);
	buffer_free(&kept);
}
END_TEST

START_TEST(a_later_seal_seals_the_same_keys_once)
{
	const struct slice seals[] = { SLICE(""), SEAL, SEAL };
	struct buffer kept[3] = { 0 }, roots[3] = { 0 };

	configure();
	for (size_t i = 0; i < COUNT(seals); i++) {
		ck_assert_int_eq(
		    answer_open(seals[i], i > 0 ? buffer_slice(&kept[i - 1]) : SLICE(""), &kept[i],
		        &roots[i]),
		    0);
		ck_assert(slice_equal(buffer_slice(&roots[i]), buffer_slice(&roots[0])));
		answer_close();
	}
	ck_assert(!keyring_is_sealed(buffer_slice(&kept[0])));
	ck_assert(keyring_is_sealed(buffer_slice(&kept[1])));
	ck_assert_uint_eq(buffer_length(&kept[2]), 0);
	for (size_t i = 0; i < COUNT(seals); i++) {
		buffer_free(&kept[i]);
		buffer_free(&roots[i]);
	}
}
END_TEST

START_TEST(each_role_gets_only_its_own_signatures)
{
	static const struct {
		const char *start;
		enum director_role role;
	} statements[] = { { STATEMENT_CONSOLE, DIRECTOR_SERVER },
		{ STATEMENT_POD, DIRECTOR_CONTROLLER }, { STATEMENT_NETWORK, DIRECTOR_CONTROLLER },
		{ "{\"files\":[", DIRECTOR_CONTROLLER }, { "nova-profile 1 ", DIRECTOR_CONTROLLER },
		{ STATEMENT_TRUST, DIRECTOR_SIGNER }, { "", DIRECTOR_SIGNER } };
	const enum director_role role = _i == 0 ? DIRECTOR_SERVER : DIRECTOR_CONTROLLER;

	start(role);
	for (size_t i = 0; i < COUNT(statements); i++) {
		struct buffer token = { 0 }, body = { 0 };
		const int error = signer_state(statements[i].start, SLICE("body"), &token);

		ck_assert_int_eq(error, statements[i].role == role ? 0 : -EPERM);
		if (error == 0) {
			ck_assert_ptr_nonnull(director_trust_verify(
			    &trust, STATEMENT_TRUST, buffer_slice(&token), &body));
			ck_assert_ptr_null(director_trust_verify(
			    &trust, statements[i].start, buffer_slice(&token), &body));
			assert_slice(buffer_slice(&body), "body");
		}
		buffer_free(&token);
		buffer_free(&body);
	}
	stop();
}
END_TEST

START_TEST(an_annex_of_any_length_is_signed_to_its_last_byte)
{
	static char large[2 * SIGN_TOKEN_MAX];
	struct buffer token = { 0 }, body = { 0 };

	start(DIRECTOR_CONTROLLER);
	memset(large, '\n', sizeof(large));
	const struct slice annex = { large, sizeof(large) };

	ck_assert_int_eq(signer_state_annex(STATEMENT_NETWORK, annex, &token), 0);
	const struct slice whole = buffer_slice(&token), cut = { whole.data, whole.length - 1 };

	ck_assert_ptr_nonnull(director_trust_verify(&trust, STATEMENT_POD, whole, &body));
	ck_assert_ptr_nonnull(director_trust_verify(&trust, STATEMENT_NETWORK, cut, &body));
	ck_assert_uint_eq(buffer_length(&body), 0);
	ck_assert_ptr_null(director_trust_verify(&trust, STATEMENT_NETWORK, whole, &body));
	ck_assert(slice_equal(buffer_slice(&body), annex));
	buffer_free(&token);

	/* Nor can one be added to a statement that had none. */
	ck_assert_int_eq(signer_state(STATEMENT_POD, SLICE("{}"), &token), 0);
	buffer_append_slice(&token, SLICE("\n{}"));
	ck_assert_ptr_nonnull(
	    director_trust_verify(&trust, STATEMENT_POD, buffer_slice(&token), &body));
	buffer_free(&token);
	buffer_free(&body);
	stop();
}
END_TEST

START_TEST(the_controller_gets_no_certificate)
{
	const struct session_certify pod = { .tenant = "t", .workload = "w", .seconds = 60 };
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	struct buffer issued = { 0 };

	start(DIRECTOR_CONTROLLER);
	ck_assert_int_eq(signer_issue_node("n", SLICE("key"), 60, &issued), -EPERM);
	ck_assert_int_eq(signer_issue_pod(&pod, &issued), -EPERM);
	ck_assert_int_eq(signer_serve(context), -EPERM);
	SSL_CTX_free(context);
	stop();
}
END_TEST

START_TEST(the_signing_key_signs_up_to_the_limit)
{
	static char large[SIGNER_BODY_MAX + 1];
	struct buffer token = { 0 }, payload = { 0 };

	start(DIRECTOR_CONTROLLER);
	const struct sign_key *key = signer_signing_key();

	ck_assert_int_eq(sign_token(key, key->id, SLICE("{\"files\":[]}"), &token), 0);
	ck_assert_ptr_null(sign_verify(&trust.keys, buffer_slice(&token), &payload, NULL));
	ck_assert_int_eq(
	    signer_state(STATEMENT_POD, (struct slice){ large, sizeof(large) }, &token), -EFBIG);
	ck_assert_int_eq(
	    signer_state(STATEMENT_POD, (struct slice){ large, SIGNER_BODY_MAX }, &token), 0);
	buffer_free(&token);
	buffer_free(&payload);
	stop();
}
END_TEST

START_TEST(no_certificate_passes_for_another_kind)
{
	struct session_certify order = {
		.tenant = "web.acme", .workload = "api", .seconds = UINT32_MAX
	};
	struct buffer der = { 0 }, issued[2] = { 0 };
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	EVP_PKEY *key = certificate_make_key();
	time_t most = time(NULL) + 86400 + 120;

	start(DIRECTOR_SERVER);
	order.key = signers_public(key, &der);
	address_parse(SLICE("10.1.0.5"), &order.address);
	ck_assert_int_eq(signer_issue_pod(&order, &issued[0]), 0);
	ck_assert_int_eq(signer_issue_node("localhost", order.key, 60, &issued[1]), 0);
	ck_assert_int_eq(signer_serve(context), 0);
	X509 *pod = signers_certificate(buffer_slice(&issued[0]));
	X509 *node = signers_certificate(buffer_slice(&issued[1]));
	X509 *server = SSL_CTX_get0_certificate(context);
	const struct slice root = buffer_slice(&signers.root),
	                   workloads = buffer_slice(&trust.roots);

	ck_assert(certificate_has_uri(pod, "spiffe://" DOMAIN "/t/web.acme/w/api"));
	ck_assert_int_eq(X509_check_host(pod, "api.web.acme.nova", 0, 0, NULL), 1);
	ck_assert_int_eq(X509_check_ip_asc(pod, "10.1.0.5", 0), 1);
	ck_assert_int_lt(X509_cmp_time(X509_get0_notAfter(pod), &most), 0);
	ck_assert(chains_to(pod, workloads, X509_PURPOSE_SSL_CLIENT));
	ck_assert(!chains_to(pod, root, X509_PURPOSE_SSL_CLIENT));
	ck_assert(chains_to(node, root, X509_PURPOSE_SSL_CLIENT));
	ck_assert(!chains_to(node, root, X509_PURPOSE_SSL_SERVER));
	ck_assert(!chains_to(node, workloads, X509_PURPOSE_SSL_CLIENT));
	ck_assert(chains_to(server, root, X509_PURPOSE_SSL_SERVER));
	ck_assert(!chains_to(server, root, X509_PURPOSE_SSL_CLIENT));
	ck_assert_int_eq(X509_check_host(server, "director.example", 0, 0, NULL), 1);
	ck_assert_int_eq(X509_check_ip_asc(server, "192.0.2.7", 0), 1);
	strcpy(order.tenant, "a/w/b");
	ck_assert_int_eq(signer_issue_pod(&order, &issued[0]), -EINVAL);
	ck_assert_int_eq(signer_issue_node("Node", order.key, 60, &issued[1]), -EINVAL);
	der.storage[buffer_length(&der) - 1] ^= 1; /* off the curve */
	ck_assert_int_eq(signer_issue_node("node", order.key, 60, &issued[1]), -EINVAL);
	X509_free(pod);
	X509_free(node);
	EVP_PKEY_free(key);
	SSL_CTX_free(context);
	buffer_free(&der);
	buffer_free(&issued[0]);
	buffer_free(&issued[1]);
	stop();
}
END_TEST

/* A node's certificate comes from the same root as the signing key's. */
START_TEST(only_the_signing_key_of_this_root_is_believed)
{
	struct buffer der = { 0 }, issued = { 0 }, text = { 0 }, other = { 0 };
	struct sign_key key = { .key = certificate_make_key() };
	struct director_trust believed;
	struct keyring stranger;

	start(DIRECTOR_SERVER);
	ck_assert_str_eq(trust.domain, DOMAIN);
	ck_assert_int_eq(signer_issue_node("node", signers_public(key.key, &der), 60, &issued), 0);
	X509 *node = signers_certificate(buffer_slice(&issued));

	certificate_append_pem(&text, node);
	sign_token(&key, NULL, SLICE(STATEMENT_TRUST DOMAIN "\n"), &text);
	ck_assert_str_eq(
	    director_trust_read(buffer_slice(&signers.root), buffer_slice(&text), &believed),
	    "the certificate is not that of a signing key");
	ck_assert_ptr_null(keyring_make(&stranger, DOMAIN));
	certificate_append_pem(&other, stranger.certificates[KEYRING_ROOT]);
	ck_assert_str_eq(director_trust_read(buffer_slice(&other), signer_trust(), &believed),
	    "the director's CA did not certify the signing key");
	ck_assert_uint_eq(believed.keys.count, 0);
	buffer_append_slice(&other, buffer_slice(&signers.root));
	ck_assert_ptr_null(director_trust_read(buffer_slice(&other), signer_trust(), &believed));
	director_trust_free(&believed);
	keyring_free(&stranger);
	X509_free(node);
	sign_key_free(&key);
	buffer_free(&der);
	buffer_free(&issued);
	buffer_free(&text);
	buffer_free(&other);
	stop();
}
END_TEST

START_TEST(a_ca_file_reads_as_people_save_it)
{
	struct buffer saved = { 0 };
	struct director_trust believed;

	start(DIRECTOR_SERVER);
	const struct slice root = buffer_slice(&signers.root);

	buffer_append_slice(&saved, SLICE("\xef\xbb\xbf"));
	for (size_t i = 0; i < root.length; i++)
		buffer_append_slice(&saved,
		    root.data[i] == '\n' ? SLICE(" \r\n") : (struct slice){ root.data + i, 1 });
	ck_assert_ptr_null(director_trust_read(buffer_slice(&saved), signer_trust(), &believed));
	director_trust_free(&believed);
	buffer_free(&saved);
	stop();
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, sealed_keys_open_only_whole_and_with_their_seal);
	tcase_add_test(tests, a_later_seal_seals_the_same_keys_once);
	tcase_add_loop_test(tests, each_role_gets_only_its_own_signatures, 0, 2);
	tcase_add_test(tests, an_annex_of_any_length_is_signed_to_its_last_byte);
	tcase_add_test(tests, the_controller_gets_no_certificate);
	tcase_add_test(tests, the_signing_key_signs_up_to_the_limit);
	tcase_add_test(tests, no_certificate_passes_for_another_kind);
	tcase_add_test(tests, only_the_signing_key_of_this_root_is_believed);
	tcase_add_test(tests, a_ca_file_reads_as_people_save_it);
}
