#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/novactl/image/image.h"
#include "conf/novactl/novactl.h"
#include "conf/novactl/run/plan.h"
#include "conf/novactl/run/trust.h"
#include "privsep/file.h"
#include "privsep/hash.h"
#include "privsep/slice.h"

#define FOLDER "/etc/ssl/certs"
#define BUNDLE FOLDER "/ca-certificates.crt"
#define BUNDLE_MAX ((size_t)16 << 20)

/* Where the systems that images are made from keep their roots. */
static const char *const image_bundles[] = { (BUNDLE), "/etc/ssl/cert.pem",
	"/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem",
	"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem" };

static struct buffer pod_authority, upstream_roots; /* PEM */

static int
take_answer(struct message *reply, void *context)
{
	struct slice text;
	int fd;

	if (plan_take(reply))
		return 0;
	if (reply->type == CONTROL_CERTIFICATE && message_get_bytes(reply, &text) == 0) {
		buffer_append_slice(&pod_authority, text);
	} else if (reply->type == CONTROL_POD_ROOTS && message_get_fd(reply, &fd) == 0) {
		const int error = file_read_sealed(fd, &upstream_roots);

		close(fd);
		if (error != 0)
			return error;
	}
	return message_end(reply);
}

void
trust_fetch(struct channel *engine)
{
	struct message request;

	message_start(&request, CONTROL_POD_TRUST);
	if (novactl_request(engine, &request, take_answer, NULL) != 0)
		_Exit(EXIT_LAUNCH_FAILED);
}

static BIO *
open_text(const struct buffer *text)
{
	BIO *source = BIO_new_mem_buf(
	    buffer_length(text) > 0 ? buffer_slice(text).data : "", (int)buffer_length(text));

	if (source == NULL || text->failed)
		run_fail("out of memory");
	return source;
}

/* Copies each certificate once, and nothing else: an operator's file may hold a key as well. */
static void
copy_certificates(const struct buffer *text, struct hash *seen, BIO *bundle)
{
	BIO *source = open_text(text);

	while (!BIO_eof(source)) {
		char *kind = NULL, *header = NULL;
		uint8_t *der = NULL;
		long length = 0;

		if (PEM_read_bio(source, &kind, &header, &der, &length) != 1)
			continue;
		if ((strcmp(kind, PEM_STRING_X509) == 0 ||
		        strcmp(kind, PEM_STRING_X509_TRUSTED) == 0) &&
		    hash_get(seen, der, (size_t)length) == NULL &&
		    (hash_put(seen, der, (size_t)length, seen) != 0 ||
		        PEM_write_bio(bundle, kind, "", der, length) <= 0))
			run_fail("out of memory");
		OPENSSL_free(kind);
		OPENSSL_free(header);
		OPENSSL_clear_free(der, (size_t)length);
	}
	ERR_clear_error();
	BIO_free(source);
}

static void
read_system_roots(struct buffer *roots)
{
	const int fd = open(BUNDLE, O_RDONLY | O_CLOEXEC);
	const int error = fd >= 0 ? file_read(fd, BUNDLE_MAX, roots) : -errno;

	if (error != 0 && error != -ENOENT)
		run_fail("cannot read " BUNDLE ": %s", strerror(-error));
	if (fd >= 0)
		close(fd);
}

/* Adds the file's place to the list and its text to the roots, unless it is missing or listed. */
static void
read_image_bundle(
    const struct image *image, const char *path, struct texts *places, struct buffer *roots)
{
	char place[PATH_MAX];

	if (!image_find(image, path, place))
		return;
	for (size_t i = 0; i < places->count; i++) {
		if (strcmp(places->items[i], place) == 0)
			return;
	}
	if (image_read(image, place, roots))
		texts_add(places, run_format("%s", place));
}

static void
read_image_roots(const struct image *image, struct texts *places, struct buffer *roots)
{
	static const char variable[] = "SSL_CERT_FILE=";

	for (size_t i = 0; i < COUNT(image_bundles); i++)
		read_image_bundle(image, image_bundles[i], places, roots);
	for (size_t i = 0; i < image->variables.count; i++) {
		if (strncmp(image->variables.items[i], variable, strlen(variable)) == 0) {
			read_image_bundle(
			    image, image->variables.items[i] + strlen(variable), places, roots);
			break;
		}
	}
}

/* An image's roots take the place of the host's. They are passed on unparsed: this is root. */
static void
add_bundle(struct layout *layout)
{
	struct buffer system_roots = { 0 }, image_roots = { 0 };
	struct texts places = { 0 };
	struct hash seen = { 0 };
	BIO *bundle = BIO_new(BIO_s_mem());
	char *text = NULL;

	if (layout->image != NULL)
		read_image_roots(layout->image, &places, &image_roots);
	if (places.count == 0)
		read_system_roots(&system_roots);
	copy_certificates(&pod_authority, &seen, bundle);
	copy_certificates(&upstream_roots, &seen, bundle);
	copy_certificates(&system_roots, &seen, bundle);
	if (buffer_append(&image_roots, "", 1) != 0 ||
	    BIO_write(bundle, buffer_slice(&image_roots).data, (int)buffer_length(&image_roots)) <=
	        0 ||
	    BIO_get_mem_data(bundle, &text) <= 0)
		run_fail("out of memory");
	for (size_t i = 0; i < places.count; i++)
		layout_add(layout, STEP_FILE, places.items[i], text);
	layout_add(layout, STEP_FILE, BUNDLE, text);
	BIO_free(bundle);
	hash_free(&seen, NULL);
	buffer_free(&system_roots);
	buffer_free(&image_roots);
	texts_free(&places);
}

/* For clients that look an issuer up in the folder, by the hash of its name. */
static void
add_hashed_name(struct layout *layout)
{
	BIO *source = open_text(&pod_authority);
	X509 *authority = PEM_read_bio_X509(source, NULL, NULL, NULL);

	if (authority == NULL || buffer_append(&pod_authority, "", 1) != 0)
		run_fail("novad did not give the pod's CA: is it of another version?");
	char *path = run_format(FOLDER "/%08lx.0", X509_subject_name_hash(authority));
	layout_add(layout, STEP_FILE, path, buffer_slice(&pod_authority).data);
	free(path);
	X509_free(authority);
	BIO_free(source);
}

void
trust_add_files(struct layout *layout)
{
	add_bundle(layout);
	add_hashed_name(layout);
	buffer_free(&pod_authority);
	buffer_free(&upstream_roots);
}

/* For the programs that bring roots of their own, and would not look at the system's. */
const char *const *
trust_variables(void)
{
	static const char *const variables[] = {
		("SSL_CERT_FILE=" BUNDLE),
		("AWS_CA_BUNDLE=" BUNDLE),
		("CARGO_HTTP_CAINFO=" BUNDLE),
		("CURL_CA_BUNDLE=" BUNDLE),
		("DENO_CERT=" BUNDLE),
		("GIT_SSL_CAINFO=" BUNDLE),
		("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" BUNDLE),
		("HTTPLIB2_CA_CERTS=" BUNDLE),
		("NODE_EXTRA_CA_CERTS=" BUNDLE),
		("PIP_CERT=" BUNDLE),
		("REQUESTS_CA_BUNDLE=" BUNDLE),
		NULL,
	};

	return variables;
}
