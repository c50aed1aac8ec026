/*
 * One HTTPS request, on a connection of its own from the dialer. It follows no redirect, and its
 * size and time are bounded. None waits for another.
 */
#ifndef PROXY_FETCHER_FETCH_H
#define PROXY_FETCHER_FETCH_H

#include "conf/policy/policy.h"

#define FETCH_BODY_MAX 65536

struct fetch;

/* All of it lasts only for the call. */
struct fetch_result {
	const char *failure; /* NULL if the status is 200 and the body is whole */
	struct slice body;   /* with a failure too, if there was a reply */
	struct slice cache_control, etag, content_type;
	uint32_t status; /* or 0 if there was no reply */
};

/* Called once, from the loop. The fetch is freed on return. */
typedef void fetch_done(void *owner, const struct fetch_result *result);

/* Before the jail. */
void fetch_init(void);
/* Takes the channel to a new dialer, and asks it for every connection that is still wanted. */
int fetch_attach_dialer(int fd);

/* Starts a GET. The view must be complete. */
struct fetch *fetch_start(const struct policy_url *url, fetch_done *done, void *owner);
/* Straight after the start, these make it a POST, by default of a form, and add to its head. */
void fetch_set_body(struct fetch *fetch, const char *body);
void fetch_add_header(struct fetch *fetch, const char *name, struct slice value);
void fetch_set_basic(struct fetch *fetch, const char *user, const char *password);
/*
 * Trusts Vault's own roots, if it has any, and allows the plain HTTP that it may use on loopback.
 */
void fetch_set_vault(struct fetch *fetch);
/* Writes the body to fd, and allows plain HTTP. */
void fetch_set_sink(struct fetch *fetch, int fd, size_t limit);
/* The same for the bundle server, which may have roots of its own, and may hold the request. */
void fetch_set_bundle(struct fetch *fetch, int fd, size_t limit);
/* Frees it without a call. Takes NULL. */
void fetch_cancel(struct fetch *fetch);

#endif
