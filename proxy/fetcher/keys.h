/* The policy's JWKS URLs: each is fetched, kept fresh, and given to every worker. */
#ifndef PROXY_FETCHER_KEYS_H
#define PROXY_FETCHER_KEYS_H

#include "privsep/base.h"

/* Takes the new channel to a worker, which then hears everything again. */
int keys_attach_worker(uint32_t index, int fd);
/* Follows a new ruleset. Unless its URLs are the same, each must be fetched at once. */
void keys_update(bool refetch);

#endif
