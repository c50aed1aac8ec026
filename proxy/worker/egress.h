/*
 * The calls that pods make. egress_proxy.c takes their connections and speaks SOCKS5;
 * egress.c decides each call and finds its route.
 */
#ifndef PROXY_WORKER_EGRESS_H
#define PROXY_WORKER_EGRESS_H

#include "proxy/worker/caller.h"

/* The handler for PEER_ACCEPTED. */
int egress_handle_accepted(struct link *link, struct message *message);
/* Takes up connections that came before this worker knew their pod. Returns if any still wait. */
bool egress_adopt_early(void);
void egress_send_socks_reply(struct caller *caller, uint8_t reply);
/*
 * In a tunnel whose requests are read, before each: if the caller begins TLS, this takes it back
 * to CALLER_OPENING for the handshake, or turns it away. Returns whether it did either.
 */
bool egress_intercept(struct caller *caller);

/* The caller_kind's. A tunnel from SOCKS5 has its destination already. */
void egress_start(struct exchange *exchange);
void egress_review(struct caller *caller);
void egress_review_exchange(struct exchange *exchange);
/* May the first bytes of this tunnel pass? If they never may, the exchange is ended. */
bool egress_check_opening(struct exchange *exchange);
/* Why TLS with this server name may not be ended in the caller's tunnel, or NULL. */
const char *egress_check_interception(const struct caller *caller, const char *host);
/* Audits a tunnel that was to be read but carried no request, and closes it. */
void egress_end_unused(struct caller *caller, const char *cause);
void egress_try_next_replica(struct exchange *exchange);
/* The dialer refused every address of the host. */
void egress_deny_address(struct exchange *exchange, const struct dial_answer *answer);

#endif
