#include <openssl/pem.h>

#include "conf/director/signer/protocol.h"
#include "conf/director/signer/signer.h"
#include "conf/sign/remote.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"

#define ERRNO_MAX 4095
#define RENEW_SECONDS 86400 /* the server's certificate */

/* What the signer has said, and will not say otherwise while this process lives. */
static struct {
	struct buffer root, text;
	struct director_trust trust;
	struct sign_key key;
} known;

static uint64_t last_tag;

static void
begin(struct message *request, enum signer_message type)
{
	message_start(request, type);
	message_put_number(request, ++last_tag);
}

/* Frees the request. Answers to earlier ones, which came too late, are passed over. */
static int
ask(struct message *request, struct buffer *answer)
{
	struct message reply;
	struct slice bytes;
	uint64_t tag = 0;
	int error = channel_send(&director.signer, request);

	watchdog_feed();
	while (
	    error == 0 && (error = channel_wait(&director.signer, &reply, SIGNER_WAIT_MS)) == 0) {
		message_get_u64(&reply, &tag);
		const int result = -(int)message_get_up_to(&reply, ERRNO_MAX);

		message_get_bytes(&reply, &bytes);
		error = message_end(&reply);
		if (error == 0 && tag == last_tag) {
			error = result != 0 ? result : buffer_append_slice(answer, bytes);
			message_free(&reply);
			return error;
		}
		message_free(&reply);
	}
	log_warn("the signer does not answer: %s", strerror(-error));
	return -ENOTCONN;
}

static int
ask_for(enum signer_message type, struct buffer *answer)
{
	struct message request;

	begin(&request, type);
	return ask(&request, answer);
}

static int
sign_remotely(const char *key_id, struct slice payload, uint8_t signature[SIGN_ES256_SIZE])
{
	struct buffer answer = { 0 };
	struct message request;

	if (payload.length > SIGNER_BODY_MAX + NAME_SIZE)
		return -EFBIG;
	begin(&request, SIGNER_TOKEN);
	message_put_string(&request, key_id != NULL ? key_id : "");
	message_put_bytes(&request, payload.data, payload.length);
	int error = ask(&request, &answer);

	if (error == 0 && buffer_length(&answer) != SIGN_ES256_SIZE)
		error = -EBADMSG;
	if (error == 0)
		memcpy(signature, buffer_slice(&answer).data, SIGN_ES256_SIZE);
	buffer_free(&answer);
	return error;
}

static bool
learn(void)
{
	if (known.key.key != NULL)
		return true;
	if (ask_for(SIGNER_ROOT, &known.root) != 0 || ask_for(SIGNER_TRUST, &known.text) != 0) {
		signer_forget();
		return false;
	}
	const char *fault =
	    director_trust_read(buffer_slice(&known.root), buffer_slice(&known.text), &known.trust);

	if (fault != NULL)
		log_fatal("the signer's own certificates do not hold: %s", fault);
	known.key = known.trust.keys.items[0];
	known.key.remote = sign_remotely;
	return true;
}

void
signer_forget(void)
{
	buffer_free(&known.root);
	buffer_free(&known.text);
	director_trust_free(&known.trust);
	known.key = (struct sign_key){ 0 };
}

const char *
signer_trust_domain(void)
{
	return learn() ? known.trust.domain : NULL;
}

struct slice
signer_trust(void)
{
	return learn() ? buffer_slice(&known.text) : SLICE("");
}

const struct sign_key *
signer_signing_key(void)
{
	return learn() ? &known.key : NULL;
}

int
signer_state(const char *start, struct slice body, struct buffer *statement)
{
	const struct sign_key key = { .remote = sign_remotely };
	struct buffer payload = { 0 };

	if (body.length > SIGNER_BODY_MAX)
		return -EFBIG;
	buffer_append_slice(&payload, slice_of(start));
	int error = buffer_append_slice(&payload, body);

	if (error == 0)
		error = sign_token(&key, NULL, buffer_slice(&payload), statement);
	buffer_free(&payload);
	return error;
}

int
signer_state_annex(const char *start, struct slice body, struct buffer *statement)
{
	char name[sizeof(STATEMENT_ANNEX) + SIGN_DIGEST_SIZE] = STATEMENT_ANNEX;

	if (body.length > STATEMENT_ANNEX_MAX)
		return -EFBIG;
	sign_digest(body, name + strlen(STATEMENT_ANNEX));
	int error = signer_state(start, slice_of(name), statement);

	if (error == 0)
		error = buffer_append_slice(statement, SLICE("\n"));
	return error != 0 ? error : buffer_append_slice(statement, body);
}

static size_t
sign_handshake(
    const struct remote_name *name, const uint8_t *input, size_t length, uint8_t *out, size_t room)
{
	struct buffer answer = { 0 };
	struct message request;

	begin(&request, SIGNER_HANDSHAKE);
	message_put_bytes(&request, input, length);
	const size_t made = ask(&request, &answer) == 0 && buffer_length(&answer) <= room
	    ? buffer_length(&answer)
	    : 0;

	memcpy(out, buffer_slice(&answer).data, made);
	buffer_free(&answer);
	return made;
}

static int
renew(SSL_CTX *context)
{
	struct buffer der = { 0 };
	const int error = ask_for(SIGNER_SERVER, &der);
	const uint8_t *next = (const uint8_t *)buffer_slice(&der).data;
	X509 *certificate = error == 0 ? d2i_X509(NULL, &next, (long)buffer_length(&der)) : NULL;
	EVP_PKEY *key =
	    certificate != NULL ? remote_key(certificate, (struct remote_name){ 0 }) : NULL;
	const bool done =
	    key != NULL && SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1) == 1;

	EVP_PKEY_free(key);
	X509_free(certificate);
	buffer_free(&der);
	return error != 0 || done ? error : -EIO;
}

/* By the date, which may jump either way, as certificates go by it. */
static int
on_handshake(SSL *tls, void *argument)
{
	static time_t renewed;
	SSL_CTX *context = argument;
	const time_t now = time(NULL);

	if ((now < renewed || now >= renewed + RENEW_SECONDS) && renew(context) == 0)
		renewed = now;
	X509 *newest = SSL_CTX_get0_certificate(context);

	return SSL_get_certificate(tls) == newest ||
	    SSL_use_cert_and_key(tls, newest, SSL_CTX_get0_privatekey(context), NULL, 1) == 1;
}

int
signer_serve(SSL_CTX *context)
{
	static bool started;

	if (!learn())
		return -ENOTCONN;
	if (!started)
		remote_init(sign_handshake);
	started = true;
	BIO *pem = BIO_new_mem_buf(buffer_slice(&known.root).data, (int)buffer_length(&known.root));
	X509 *root = pem != NULL ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;
	const bool trusted =
	    root != NULL && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) == 1;

	X509_free(root);
	BIO_free(pem);
	SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_cert_cb(context, on_handshake, context);
	return trusted ? renew(context) : -EIO;
}

int
signer_issue_node(const char *node, struct slice key, uint32_t seconds, struct buffer *issued)
{
	struct message request;

	begin(&request, SIGNER_NODE);
	message_put_string(&request, node);
	message_put_number(&request, seconds);
	message_put_bytes(&request, key.data, key.length);
	return ask(&request, issued);
}

int
signer_issue_pod(const struct session_certify *wanted, struct buffer *issued)
{
	struct message request;

	begin(&request, SIGNER_POD);
	message_put_string(&request, wanted->tenant);
	message_put_string(&request, wanted->workload);
	message_put_address(&request, &wanted->address);
	message_put_number(&request, wanted->seconds);
	message_put_bytes(&request, wanted->key.data, wanted->key.length);
	return ask(&request, issued);
}
