/* "novactl ca". A caller's key is made here, so the daemon sees only its public half. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/ec.h>
#include <openssl/pem.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/files.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define LIFETIME_DEFAULT "30d"

static int
take_certificate(struct message *reply, void *pem)
{
	struct slice text;

	message_get_bytes(reply, &text);
	return message_end(reply) != 0 ? -EBADMSG : buffer_append_slice(pem, text);
}

static int
print(struct slice text)
{
	const int error = file_write(STDOUT_FILENO, text);

	if (error != 0)
		log_info("cannot write the output: %s", strerror(-error));
	return error;
}

/* Replaces the file whole, so that a key never sits in one that others could already read. */
static int
save(const char *prefix, const char *suffix, mode_t mode, struct slice text)
{
	char path[PATH_MAX + 1];

	snprintf(path, sizeof(path), "%s%s", prefix, suffix);
	return files_replace(path, mode, text);
}

static int
export_bundle(void)
{
	struct buffer pem = { 0 };
	struct message request;

	message_start(&request, CONTROL_CA_EXPORT);
	int error = command_ask(&request, take_certificate, &pem);
	if (error == 0)
		error = print(buffer_slice(&pem));
	buffer_free(&pem);
	return error;
}

static int
deliver(const char *prefix, struct slice certificate, struct slice key)
{
	if (prefix == NULL)
		return print(certificate) != 0 ? -EIO : print(key);
	return save(prefix, ".key", 0600, key) != 0 ? -EIO
	                                            : save(prefix, ".crt", 0644, certificate);
}

static int
issue(const char *name, uint64_t seconds, const char *prefix)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
	BIO *private_pem = BIO_new(BIO_s_secmem());
	uint8_t *public_der = NULL;
	const int length = key != NULL ? i2d_PUBKEY(key, &public_der) : 0;
	struct buffer certificate = { 0 };
	struct message request;
	char *text;
	int error = -EIO;

	if (length <= 0 || private_pem == NULL ||
	    PEM_write_bio_PrivateKey(private_pem, key, NULL, NULL, 0, NULL, NULL) != 1) {
		log_info("OpenSSL cannot make a P-256 key");
		goto done;
	}
	message_start(&request, CONTROL_CA_ISSUE);
	message_put_bytes(&request, name, strnlen(name, HOST_SIZE));
	message_put_bytes(&request, public_der, (size_t)length);
	message_put_number(&request, seconds);
	error = command_ask(&request, take_certificate, &certificate);
	if (error == 0) {
		const size_t size = (size_t)BIO_get_mem_data(private_pem, &text);

		error = deliver(prefix, buffer_slice(&certificate), (struct slice){ text, size });
	}
done:
	buffer_free(&certificate);
	OPENSSL_free(public_der);
	BIO_free(private_pem);
	EVP_PKEY_free(key);
	return error;
}

int
command_ca(int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
		{ "lifetime", required_argument, NULL, 'l' }, COMMON_OPTIONS };
	const char *prefix = NULL, *lifetime = NULL;
	uint64_t milliseconds;

	for (int option; (option = command_option(argc, argv, "o:", options)) != -1;)
		*(option == 'o' ? &prefix : &lifetime) = optarg;
	if (argc - optind == 1 && strcmp(argv[optind], "export") == 0 && !prefix && !lifetime)
		return export_bundle() == 0 ? 0 : 1;
	if (argc - optind != 2 || strcmp(argv[optind], "issue") != 0)
		return command_misused();
	if (!command_read_duration(
	        "--lifetime", lifetime != NULL ? lifetime : LIFETIME_DEFAULT, &milliseconds))
		return EXIT_USAGE;
	return issue(argv[optind + 1], milliseconds / 1000, prefix) == 0 ? 0 : 1;
}
