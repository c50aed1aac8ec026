#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>

#include "privsep/log.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/library.h"

#define STACK_USED_MAX 65536

static X509_STORE *public_roots, *vault_roots, *bundle_roots;

void *
library_allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (memory == NULL)
		log_fatal("out of memory");
	return memory;
}

void
library_free(void *memory)
{
	if (memory != NULL)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

void
library_wipe_stack(void)
{
	char used[STACK_USED_MAX];

	explicit_bzero(used, sizeof(used));
}

static void *
resize(void *memory, size_t size)
{
	const size_t held = malloc_usable_size(memory);

	if (memory != NULL && size <= held)
		return memory;
	void *larger = library_allocate(size);
	if (memory != NULL)
		memcpy(larger, memory, held);
	library_free(memory);
	return larger;
}

static void *
allocate_at(size_t size, const char *file, int line)
{
	return malloc(size);
}

static void *
resize_at(void *memory, size_t size, const char *file, int line)
{
	return resize(memory, size);
}

static void
free_at(void *memory, const char *file, int line)
{
	library_free(memory);
}

void
library_init(void)
{
	json_set_alloc_funcs(malloc, library_free);
	/* Left to its first use, this would open /dev/urandom. */
	json_object_seed(0);
	if (CRYPTO_set_mem_functions(allocate_at, resize_at, free_at) != 1 ||
	    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) != 1 ||
	    RAND_status() != 1)
		log_fatal("cannot start OpenSSL");
	if (curl_global_sslset(CURLSSLBACKEND_OPENSSL, NULL, NULL) != CURLSSLSET_OK ||
	    curl_global_init_mem(
	        CURL_GLOBAL_DEFAULT, malloc, library_free, resize, strdup, calloc) != CURLE_OK)
		log_fatal("cannot start libcurl, which must be built with OpenSSL");
}

/* Once for a ruleset, since decoding a system's roots takes far longer than a fetch. */
static X509_STORE *
load_roots(struct slice text)
{
	X509_STORE *roots = X509_STORE_new();
	BIO *input = BIO_new_mem_buf(text.data, (int)text.length);
	X509 *certificate;

	if (roots == NULL || input == NULL)
		log_fatal("out of memory");
	while ((certificate = PEM_read_bio_X509_AUX(input, NULL, NULL, NULL)) != NULL) {
		X509_STORE_add_cert(roots, certificate);
		X509_free(certificate);
	}
	X509_STORE_set_flags(roots, X509_V_FLAG_PARTIAL_CHAIN);
	ERR_clear_error();
	BIO_free(input);
	return roots;
}

static CURLcode
set_roots(SSL_CTX *context, X509_STORE **roots, struct slice text)
{
	if (*roots == NULL)
		*roots = load_roots(text);
	SSL_CTX_set_security_level(context, 2);
	return SSL_CTX_set1_verify_cert_store(context, *roots) == 1 ? CURLE_OK
	                                                            : CURLE_OUT_OF_MEMORY;
}

CURLcode
library_set_roots(CURL *easy, void *context, void *unused)
{
	return set_roots(context, &public_roots, view.ruleset->upstream_roots);
}

CURLcode
library_set_vault_roots(CURL *easy, void *context, void *unused)
{
	return set_roots(context, &vault_roots, view.ruleset->vault_roots);
}

CURLcode
library_set_bundle_roots(CURL *easy, void *context, void *unused)
{
	return set_roots(context, &bundle_roots, buffer_slice(&view.ruleset->bundle.roots));
}

void
library_forget_roots(void)
{
	X509_STORE_free(public_roots);
	X509_STORE_free(vault_roots);
	X509_STORE_free(bundle_roots);
	public_roots = vault_roots = bundle_roots = NULL;
}
