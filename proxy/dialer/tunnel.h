/*
 * Calls through the upstream proxy, by CONNECT. The asker gets the socket with the head of the
 * proxy's answer read and not a byte more, and uses it as if it led straight to the server.
 */
#ifndef PROXY_DIALER_TUNNEL_H
#define PROXY_DIALER_TUNNEL_H

#include "proxy/dialer/dial.h"
#include "proxy/dialer/resolver.h"

struct tunnel;

/* There is a new ruleset. */
void tunnel_configure(void);
/* Is there a proxy, and is this host outside the names that bypass it? */
bool tunnel_covers(const char *host);
/* Is this address dialled directly? "by_name" says that the proxy would hear only a name. */
bool tunnel_bypasses(const struct endpoint *caller, const struct address *address, bool by_name);

/* These finish the dial, but never before they return. The first asks for each address in turn. */
struct tunnel *tunnel_start(struct dial *dial, const struct address_list *list, uint16_t port);
/* The host is borrowed. "known", which may be zeros, is reported as the address reached. */
struct tunnel *tunnel_start_named(
    struct dial *dial, const char *host, const struct address *known, uint16_t port);
void tunnel_free(struct tunnel *tunnel); /* takes NULL */

#endif
