/*
 * Any bytes, as what a node keeps of its director: directives, node.pem, and a certificate in
 * svids. No key is in the corpus, so the input is also laid over a good node.pem.
 */
#include <errno.h>
#include <sys/param.h>

#include "conf/sign/certificate.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/directives.h"
#include "proxy/keeper/member_file.h"
#include "proxy/keeper/vouch.h"
#include "regress/fuzz/fuzz.h"

struct engine engine;

static struct member_file own;
static struct buffer own_text, own_der, written;

/* What directives.c asks of the engine. */

void *
engine_allocate(size_t size)
{
	return calloc(1, size);
}

void
engine_require(int error)
{
	REQUIRE(error == 0);
}

bool
engine_reached(uint64_t deadline)
{
	return true;
}

int
child_read(enum slot slot, const char *const *names, size_t limit, struct buffer *contents)
{
	return -ENOENT;
}

int
child_store(enum slot slot, struct slice contents)
{
	buffer_free(&written);
	return buffer_append_slice(&written, contents);
}

static void
make_own(void)
{
	char *data;

	own.key = certificate_make_key();
	own.certificate = certificate_make(
	    &(struct certificate_order){ .key = own.key, .common_name = "own" }, NULL, own.key);
	sign_digest(SLICE("a token"), own.spent);
	BIO *text = member_file_write(&own);
	const size_t length = (size_t)BIO_get_mem_data(text, &data);

	REQUIRE(buffer_append(&own_text, data, length) == 0);
	REQUIRE(certificate_append_der(&own_der, own.certificate) == 0);
	BIO_free(text);
}

static int
restore(struct slice bytes)
{
	struct message file = { .fd = -1 };

	buffer_append_slice(&file.bytes, bytes);
	const int error = directives_restore(&file);

	message_free(&file);
	return error;
}

/* A file is taken whole or not at all, and what is taken can be stored and taken again. */
static void
check_directives(struct slice input)
{
	const int error = restore(input);
	struct directive *first = directives_next(DIRECTIVE_PROFILE, NULL);

	REQUIRE(error == 0 || (first == NULL && directives_next(DIRECTIVE_TRUST, NULL) == NULL));
	REQUIRE(directives_next(DIRECTIVE_POD, NULL) == NULL);
	if (first == NULL || directive_keep(first, SLICE("changed")) <= 0)
		return;
	directives_save();
	REQUIRE(restore(buffer_slice(&written)) == 0);
	first = directives_next(DIRECTIVE_PROFILE, NULL);
	REQUIRE(first != NULL && slice_equal(buffer_slice(&first->body), SLICE("changed")));
}

static void
check_node(struct slice text)
{
	struct member_file file;

	if (member_file_read(text, &file) != NULL) {
		REQUIRE(file.key == NULL && file.certificate == NULL);
		return;
	}
	REQUIRE(file.certificate != NULL ? X509_check_private_key(file.certificate, file.key) == 1
	                                 : file.spent[0] == '\0');
	EVP_PKEY_free(file.key);
	X509_free(file.certificate);
}

static void
check_svid(struct slice der)
{
	X509 *certificate = vouch_read(der, own.key);

	if (certificate != NULL && vouch_is_signed(certificate, buffer_slice(&own_der)))
		REQUIRE(vouch_is_named(certificate, "own") && vouch_end(certificate) == 0);
	X509_free(certificate);
}

/* Its first two bytes say where the rest goes. */
static void
lay_over(struct slice good, struct slice input, void (*check)(struct slice text))
{
	const uint8_t *bytes = (const uint8_t *)input.data;
	const size_t at = (size_t)(bytes[0] << 8 | bytes[1]) % good.length;
	struct buffer text = { 0 };

	buffer_append(&text, good.data, at);
	buffer_append_slice(&text, slice_after(input, 2));
	buffer_append_slice(&text, slice_after(good, MIN(at + input.length - 2, good.length)));
	check(buffer_slice(&text));
	buffer_free(&text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct slice input = { (const char *)data, size };

	if (own.key == NULL)
		make_own();
	check_directives(input);
	check_node(input);
	if (size >= 2) {
		lay_over(buffer_slice(&own_text), input, check_node);
		lay_over(buffer_slice(&own_der), input, check_svid);
	}
	return 0;
}
