/*
 * The director's signer, asked by a hostile server or controller. The input's first line is the
 * asker and the type, and each other is a field as in fields.h, where "key" is a good public key
 * and
 * "|" a newline. Or it is "@OFFSET TEXT", to be laid over the fleet's stored keys.
 */
#include <openssl/x509v3.h>

#include "conf/director/signer/keyring.h"
#include "conf/director/signer/protocol.h"
#include "conf/session/trust.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

static struct buffer kept, root;
static uint8_t *key;
static int key_length;

static void
start(void)
{
	EVP_PKEY *pair = certificate_make_key();
	struct report report = { 0 };

	REQUIRE(director_config_read(&director.config, "/d.yaml", SLICE(""), &report) == 0);
	REQUIRE(answer_open(SLICE(""), SLICE(""), &kept, &root) == 0);
	REQUIRE((key_length = i2d_PUBKEY(pair, &key)) > 0);
	EVP_PKEY_free(pair);
}

static void
put_line(struct message *request, struct slice line)
{
	char *text = malloc(line.length + 1);

	for (size_t i = 0; i < line.length; i++)
		text[i] = line.data[i] == '|' ? '\n' : line.data[i];
	if (slice_equal(line, SLICE("key")))
		message_put_bytes(request, key, (size_t)key_length);
	else
		fields_put_word(request, (struct slice){ text, line.length });
	free(text);
}

/* Only the server gets certificates, and none of them could sign for the fleet. */
static void
check_certificate(enum director_role asker, struct slice der)
{
	const uint8_t *next = (const uint8_t *)der.data;
	X509 *certificate = d2i_X509(NULL, &next, (long)der.length);

	REQUIRE(asker == DIRECTOR_SERVER && certificate != NULL);
	REQUIRE(
	    X509_check_ca(certificate) == 0 && !certificate_has_uri(certificate, TRUST_SIGNER_URI));
	X509_free(certificate);
}

static void
check_request(struct slice input)
{
	struct slice head = fields_cut(&input, '\n'), answer;
	const enum director_role asker =
	    fields_cut_number(&head) % 2 == 0 ? DIRECTOR_SERVER : DIRECTOR_CONTROLLER;
	const uint32_t type = (uint32_t)fields_cut_number(&head);
	struct message request, reply;
	uint64_t tag, error;

	message_start(&request, type);
	while (input.length > 0)
		put_line(&request, fields_cut(&input, '\n'));
	fields_deliver(&request);
	if (answer_request(asker, &request, &reply) == 0) {
		fields_deliver(&reply);
		message_get_u64(&reply, &tag);
		message_get_u64(&reply, &error);
		message_get_bytes(&reply, &answer);
		REQUIRE(message_end(&reply) == 0 && (error == 0) == (answer.length > 0));
		if (error == 0 &&
		    (type == SIGNER_NODE || type == SIGNER_POD || type == SIGNER_SERVER))
			check_certificate(asker, answer);
		message_free(&reply);
	}
	message_free(&request);
}

static void
check_keyring(struct slice damage)
{
	const struct slice seal = SLICE("thirty-two bytes, to seal a ring");
	struct buffer text = { 0 };
	struct keyring ring;

	fields_overwrite(&text, buffer_slice(&kept), damage);
	if (keyring_read(&ring, seal, buffer_slice(&text), director.config.trust_domain) == NULL) {
		for (size_t i = 0; i < KEYRING_USES; i++)
			REQUIRE(X509_check_private_key(ring.certificates[i], ring.keys[i]) == 1);
	}
	keyring_free(&ring);
	buffer_free(&text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };

	if (key == NULL)
		start();
	if (size > 0 && data[0] == '@')
		check_keyring(slice_after(input, 1));
	else
		check_request(input);
	return 0;
}
