#include <errno.h>
#include <stdio.h>

#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/signer.h"
#include "proxy/child/uplink_tls.h"

#define SUITES_1_2 "ECDHE+AESGCM:ECDHE+CHACHA20"

static const struct uplink_protocol *protocol;
static SSL_CTX *context;
static uint64_t context_serial; /* of its key */
static struct buffer context_roots;
static SSL *session;
static char fault[FETCH_FAILURE_SIZE];

void
uplink_tls_init(const struct uplink_protocol *wanted)
{
	protocol = wanted;
	if (OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) != 1)
		log_fatal("cannot start OpenSSL");
	signer_init();
}

static X509 *
take_certificate(struct slice *rest)
{
	const uint8_t *start = (const uint8_t *)rest->data, *cursor = start;
	X509 *certificate = d2i_X509(NULL, &cursor, (long)rest->length);

	*rest = slice_after(*rest, (size_t)(cursor - start));
	return certificate;
}

static bool
add_roots(SSL_CTX *made, struct slice roots)
{
	X509_STORE *store = SSL_CTX_get_cert_store(made);
	bool added = X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN) == 1;

	while (added && roots.length > 0) {
		X509 *root = take_certificate(&roots);

		added = root != NULL && X509_STORE_add_cert(store, root) == 1;
		X509_free(root);
	}
	return added;
}

static bool
add_chain(SSL_CTX *made, struct slice chain, uint64_t serial)
{
	X509 *leaf = take_certificate(&chain);
	EVP_PKEY *key = leaf != NULL ? signer_key(leaf, 0, serial) : NULL;
	bool added = key != NULL && SSL_CTX_use_cert_and_key(made, leaf, key, NULL, 1) == 1;

	X509_free(leaf);
	EVP_PKEY_free(key);
	while (added && chain.length > 0) {
		X509 *issuer = take_certificate(&chain);

		added = issuer != NULL && SSL_CTX_add1_chain_cert(made, issuer) == 1;
		X509_free(issuer);
	}
	return added;
}

static int
replace_context(struct slice roots, struct slice chain, uint64_t serial, char why[PUSH_WHY_SIZE])
{
	SSL_CTX *made = SSL_CTX_new(TLS_client_method());
	char alpn[NAME_SIZE];
	const int alpn_length =
	    snprintf(alpn, sizeof(alpn), "%c%s", (char)strlen(protocol->alpn), protocol->alpn);

	if (made == NULL)
		log_fatal("out of memory");
	SSL_CTX_set_security_level(made, 2);
	SSL_CTX_set_verify(made, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_options(
	    made, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(made,
	    SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
	        SSL_MODE_NO_AUTO_CHAIN);
	if (SSL_CTX_set_min_proto_version(made, protocol->least_version) != 1 ||
	    SSL_CTX_set_cipher_list(made, SUITES_1_2) != 1 ||
	    SSL_CTX_set_alpn_protos(made, (const uint8_t *)alpn, (unsigned int)alpn_length) != 0 ||
	    !add_roots(made, roots) || (chain.length > 0 && !add_chain(made, chain, serial))) {
		const char *cause = ERR_reason_error_string(ERR_peek_error());

		snprintf(why, PUSH_WHY_SIZE, "cannot set up TLS: %s",
		    cause != NULL ? cause : "no cause");
		ERR_clear_error();
		SSL_CTX_free(made);
		return -EINVAL;
	}
	SSL_CTX_free(context);
	context = made;
	context_serial = serial;
	buffer_free(&context_roots);
	buffer_append_slice(&context_roots, roots);
	return 1;
}

int
uplink_tls_refresh(uint64_t view_serial, char why[PUSH_WHY_SIZE])
{
	struct slice roots, chain;
	struct message message;
	uint64_t serial;
	int result = -EAGAIN;

	signer_start(&message, PEER_UPLINK_IDENTITY, 0);
	message_put_number(&message, view_serial);
	if (signer_ask(&message, PEER_UPLINK_IDENTITY) == 0 &&
	    message_get_string(&message, why, PUSH_WHY_SIZE) == 0 &&
	    message_get_u64(&message, &serial) == 0 && message_get_bytes(&message, &roots) == 0 &&
	    message_get_bytes(&message, &chain) == 0 && message_end(&message) == 0) {
		if (serial == 0)
			result = why[0] == '\0' ? -EAGAIN : -EINVAL;
		else if (serial == context_serial &&
		    slice_equal(roots, buffer_slice(&context_roots)))
			result = 0;
		else
			result = replace_context(roots, chain, serial, why);
	}
	message_free(&message);
	return result;
}

int
uplink_tls_start(int fd, const char *host)
{
	struct address address;

	uplink_tls_end();
	if ((session = SSL_new(context)) == NULL || SSL_set_fd(session, fd) != 1)
		return -ENOMEM;
	SSL_set_connect_state(session);
	SSL_set_hostflags(
	    session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	if (address_parse(slice_of(host), &address) == 0)
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) == 1 ? 0
		                                                                         : -ENOMEM;
	if (SSL_set1_host(session, host) != 1 || SSL_set_tlsext_host_name(session, host) != 1)
		return -ENOMEM;
	return 0;
}

/* For a call that did not succeed: the event to wait for, or -EPROTO. */
static int
judge(int result)
{
	const int error = SSL_get_error(session, result);
	const long verdict = SSL_get_verify_result(session);
	const char *cause = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
		return error == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE;
	if (verdict != X509_V_OK)
		snprintf(fault, sizeof(fault), "its certificate is refused: %s",
		    X509_verify_cert_error_string(verdict));
	else if (error == SSL_ERROR_SSL && cause != NULL)
		snprintf(fault, sizeof(fault), "TLS failed: %s", cause);
	return -EPROTO;
}

int
uplink_tls_handshake(void)
{
	const uint8_t *chosen;
	unsigned int length;
	const int result = SSL_do_handshake(session);

	if (result != 1)
		return judge(result);
	SSL_get0_alpn_selected(session, &chosen, &length);
	if (slice_equal((struct slice){ (const char *)chosen, length }, slice_of(protocol->alpn)))
		return 0;
	snprintf(fault, sizeof(fault), "%s", protocol->missing);
	return -EPROTO;
}

static ssize_t
as_system_call(int result)
{
	if (result > 0)
		return result;
	errno = judge(result) > 0 ? EAGAIN : EPROTO;
	return -1;
}

ssize_t
uplink_tls_send(const void *data, size_t length)
{
	return as_system_call(SSL_write(session, data, (int)length));
}

/* With no read-ahead and room for a whole record, nothing is left where poll cannot see it. */
ssize_t
uplink_tls_receive(void *data, size_t room)
{
	return as_system_call(SSL_read(session, data, (int)room));
}

SSL *
uplink_tls_release(void)
{
	SSL *released = session;

	session = NULL;
	return released;
}

const char *
uplink_tls_fault(void)
{
	return fault[0] != '\0' ? fault : NULL;
}

void
uplink_tls_end(void)
{
	SSL_free(session);
	session = NULL;
	fault[0] = '\0';
}
