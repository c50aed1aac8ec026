/* The one port: accepting, and the TLS that clients and nodes share. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/rand.h>

#include "conf/director/child/child.h"
#include "conf/director/server/server.h"
#include "conf/director/signer/signer.h"
#include "privsep/log.h"

#define ACCEPTS_A_TURN 16
#define PAUSE_MS 250
/* In the kernel, which would hold megabytes for whoever does not read. */
#define UNSENT_MAX 131072
#define GROUPS "X25519:P-256:P-384"
#define SUITES_1_2 "ECDHE+AESGCM:ECDHE+CHACHA20"

static SSL_CTX *context;
static struct event *acceptor, *resumer;

bool
listener_is_for_hub(const SSL *tls)
{
	const uint8_t *name;
	unsigned int length;

	SSL_get0_alpn_selected(tls, &name, &length);
	return slice_equal((struct slice){ (const char *)name, length }, SLICE(SESSION_ALPN));
}

/* Only a node is asked for a certificate: a browser would ask its user to choose one. */
static int
choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *length, const uint8_t *offered,
    unsigned int size, void *unused)
{
	for (size_t at = 0; at < size && offered[at] < size - at; at += 1 + (size_t)offered[at]) {
		const struct slice name = { (const char *)offered + at + 1, offered[at] };

		if (slice_equal(name, SLICE(SESSION_ALPN)) && SSL_version(tls) >= TLS1_3_VERSION)
			SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
		else if (!slice_equal(name, SLICE("http/1.1")) &&
		    !slice_equal(name, SLICE("http/1.0")))
			continue;
		*chosen = offered + at + 1;
		*length = offered[at];
		return SSL_TLSEXT_ERR_OK;
	}
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

void
listener_prepare(void)
{
	uint8_t byte;

	if (OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
	            OPENSSL_INIT_LOAD_SSL_STRINGS | OPENSSL_INIT_LOAD_CRYPTO_STRINGS,
	        NULL) != 1 ||
	    RAND_bytes(&byte, 1) != 1 || (context = SSL_CTX_new(TLS_server_method())) == NULL ||
	    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
	    SSL_CTX_set1_groups_list(context, GROUPS) != 1 ||
	    SSL_CTX_set_cipher_list(context, SUITES_1_2) != 1)
		log_fatal("cannot set up TLS: %s", ERR_reason_error_string(ERR_peek_error()));
	SSL_CTX_set_security_level(context, 2);
	SSL_CTX_set_mode(context,
	    SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_ENABLE_PARTIAL_WRITE |
	        SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	/* No session is resumed, so each node's certificate is judged afresh. */
	SSL_CTX_set_options(
	    context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
}

static void
admit(int fd, const struct sockaddr_storage *from)
{
	const int on = 1, unsent = UNSENT_MAX;
	struct address peer;
	uint16_t port;
	SSL *tls = SSL_new(context);

	if (tls == NULL || SSL_set_fd(tls, fd) != 1 ||
	    address_from_socket(from, &peer, &port) != 0) {
		SSL_free(tls);
		close(fd);
		return;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof(unsent));
	connection_accept(fd, tls, &peer);
}

static void
accept_some(evutil_socket_t listener, short what, void *unused)
{
	for (int i = 0; i < ACCEPTS_A_TURN; i++) {
		struct sockaddr_storage from;
		socklen_t length = sizeof(from);
		const int fd = accept4(
		    listener, (struct sockaddr *)&from, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			admit(fd, &from);
			continue;
		}
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
			log_warn("cannot accept a connection: %s", strerror(errno));
			event_del(acceptor);
			director_timer_set(resumer, PAUSE_MS);
		}
		return;
	}
}

static void
resume(evutil_socket_t fd, short what, void *unused)
{
	if (acceptor == NULL || event_add(acceptor, NULL) != 0)
		log_fatal("cannot wait for connections");
}

void
listener_start(void)
{
	const int error = signer_serve(context);

	if (error != 0)
		log_fatal("cannot get a certificate from the signer: %s", strerror(-error));
	acceptor =
	    event_new(director.base, director.listener, EV_READ | EV_PERSIST, accept_some, NULL);
	resumer = director_timer(resume, NULL);
	resume(-1, 0, NULL);
}

void
listener_stop(void)
{
	event_free(acceptor);
	event_free(resumer);
}
