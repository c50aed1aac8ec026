/* TLS sessions, set up for each of their uses. Each function returns NULL on failure. */
#ifndef PROXY_WORKER_TLS_H
#define PROXY_WORKER_TLS_H

#include <openssl/ssl.h>

#include "conf/http/http.h"
#include "conf/policy/policy.h"

/* Judges the other end's certificate during the handshake. Returns an X509_V_ code. */
struct tls_verifier {
	int (*verify)(void *owner, X509 *leaf, STACK_OF(X509) * chain);
};

/* Before the jail. */
void tls_init(void);
/*
 * As the endpoint with this id, or with the port's own certificate if it has one. Demands a
 * certificate of the caller if there is a verifier.
 */
SSL *tls_new_server(
    uint32_t id, const struct policy_port *port, const struct tls_verifier *verifier, void *owner);
/* As this host, to the endpoint with this id, which alone trusts the certificate. */
SSL *tls_new_interceptor(uint32_t id, const char *host, uint16_t port);
/* As the endpoint with this id, to the workload with this name. */
SSL *tls_new_workload_client(
    uint32_t id, const char *host, const struct tls_verifier *verifier, void *owner);
/* To a host outside: verified by upstream_ca, and given no certificate. */
SSL *tls_new_public_client(const struct authority *destination);

#endif
