/* libcurl, OpenSSL and jansson, set up to work in the jail and to wipe all that they free. */
#ifndef PROXY_FETCHER_LIBRARY_H
#define PROXY_FETCHER_LIBRARY_H

#include <curl/curl.h>

/* Before the jail. */
void library_init(void);
/* Zeroed. Exits if memory has run out. */
void *library_allocate(size_t size);
/* Wipes, then frees. Takes NULL. */
void library_free(void *memory);
/* Wipes what earlier calls have left on the stack, beyond the caller's frame. */
void library_wipe_stack(void);

/* For CURLOPT_SSL_CTX_FUNCTION: trusts the ruleset's upstream roots, and no others. */
CURLcode library_set_roots(CURL *easy, void *context, void *unused);
CURLcode library_set_vault_roots(CURL *easy, void *context, void *unused);
CURLcode library_set_bundle_roots(CURL *easy, void *context, void *unused);
/* The ruleset has changed. */
void library_forget_roots(void);

#endif
