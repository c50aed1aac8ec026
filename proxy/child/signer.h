/*
 * Private keys that are not here. A signer key holds only the public half, and has the keeper
 * make each signature. This is the one place where its user waits: for at most SIGNER_WAIT_MS, and
 * not again until the keeper has caught up.
 */
#ifndef PROXY_WORKER_SIGNER_H
#define PROXY_WORKER_SIGNER_H

#include <openssl/x509.h>

#include "privsep/message.h"
#include "proxy/child/peers.h"

#define SIGNER_WAIT_MS 1000

void signer_init(void);
/* Takes fd, in place of any earlier channel. */
void signer_connect(int fd);
bool signer_is_connected(void);
/* Starts a question for the keeper, with a tag and that id. */
void signer_start(struct message *question, enum peer_message type, uint32_t id);
/* Replaces the question with its answer, read as far as the tag. The caller frees it anyway. */
int signer_ask(struct message *reply, enum peer_message expected);
/* The key for a certificate of that endpoint, or NULL. */
EVP_PKEY *signer_key(X509 *certificate, uint32_t id, uint64_t serial);
/* A certificate with which to intercept that endpoint's call, and its key; or NULL. */
X509 *signer_mint(uint32_t id, const char *host, uint16_t port, EVP_PKEY **key);

#endif
