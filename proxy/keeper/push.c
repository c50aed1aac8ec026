#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/sign/certificate.h"
#include "conf/yaml/report.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/keeper/key.h"
#include "proxy/keeper/keypair.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/push.h"

#define ANSWERS_UNREAD_MAX 16

struct identity {
	struct key key;
	struct buffer roots, chain; /* certificates in DER, one after another */
	uint8_t digests[PUSH_FILES][SHA256_DIGEST_LENGTH];
};

static struct link observer;
static struct identity current; /* the last good one */

static void
forget(struct identity *identity)
{
	key_forget(&identity->key);
	buffer_free(&identity->roots);
	buffer_free(&identity->chain);
	*identity = (struct identity){ 0 };
}

/* Only certificates are passed on, whatever else the file holds. Returns the fault, or NULL. */
static const char *
parse_roots(struct slice text, struct buffer *roots)
{
	BIO *source = BIO_new_mem_buf(text.data, (int)text.length);
	X509 *root;

	/* The empty passphrase keeps OpenSSL from asking a terminal for one. */
	while (source != NULL &&
	    (root = PEM_read_bio_X509_AUX(source, NULL, NULL, (void *)"")) != NULL) {
		certificate_append_der(roots, root);
		X509_free(root);
	}
	BIO_free(source);
	const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;

	ERR_clear_error();
	if (!whole || roots->failed)
		return "a certificate in it is damaged or cut short";
	return buffer_length(roots) > 0 ? NULL : "it holds no certificate in PEM";
}

static int
blame(const struct config_push *config, enum push_file file, const char *cause, int error,
    char why[PUSH_WHY_SIZE])
{
	snprintf(why, PUSH_WHY_SIZE, CONFIG_PUSH_FOLDER "/%s: %s", config->files[file], cause);
	return error;
}

static int
parse(const struct config_push *config, const struct slice texts[PUSH_FILES],
    struct identity *identity, char why[PUSH_WHY_SIZE])
{
	const char *cause = parse_roots(texts[PUSH_CA], &identity->roots);
	struct keypair_fault fault;
	struct keypair pair;

	if (cause != NULL)
		return blame(config, PUSH_CA, cause, -EINVAL, why);
	int error =
	    keypair_parse(texts[PUSH_CERTIFICATE], texts[PUSH_KEY], time(NULL), &pair, &fault);

	if (error != 0)
		return blame(
		    config, fault.in_key ? PUSH_KEY : PUSH_CERTIFICATE, fault.cause, error, why);
	error = key_adopt(&identity->key, pair.key);
	for (size_t i = 0; error == 0 && i < pair.count; i++)
		error = certificate_append_der(&identity->chain, pair.chain[i]);
	keypair_free(&pair);
	return error != 0 ? blame(config, PUSH_KEY, certificate_failure(), error, why) : 0;
}

/* Gives -ETIME if only the date is against the files. Forget the identity, whatever the result. */
static int
load(const struct config_push *config, struct identity *identity, char why[PUSH_WHY_SIZE])
{
	struct private_file files[PUSH_FILES];
	struct slice texts[PUSH_FILES];
	int error = 0;

	for (enum push_file each = 0; each < PUSH_FILES; each++) {
		const char *const path[] = { CONFIG_PUSH_FOLDER, config->files[each], NULL };
		const int result = private_read(SLOT_SECRET, path, &files[each]);

		texts[each] = (struct slice){ files[each].data, files[each].length };
		if (result != 0 && error == 0)
			error = blame(config, each,
			    result == -EFBIG ? "the file is over 20 KiB" : strerror(-result),
			    result, why);
		if (SHA256((const uint8_t *)texts[each].data, texts[each].length,
		        identity->digests[each]) == NULL)
			log_fatal("out of memory");
	}
	if (error == 0)
		error = parse(config, texts, identity, why);
	for (size_t i = 0; i < PUSH_FILES; i++)
		private_wipe(&files[i]);
	return error;
}

int
push_handle_check(struct link *link, struct message *request)
{
	struct config_push config = { 0 };
	struct identity trial = { 0 };
	char answer[1 + PUSH_WHY_SIZE] = "";
	int fd = -1;

	for (size_t i = 0; i < PUSH_FILES; i++)
		message_get_string(request, config.files[i], sizeof(config.files[i]));
	message_get_fd(request, &fd);
	const int error = message_end(request);

	if (error == 0 && fd >= 0) {
		answer[0] = (char)-load(&config, &trial, answer + 1);
		file_write(fd, (struct slice){ answer, sizeof(answer) });
	}
	forget(&trial);
	close(fd);
	return error;
}

_Noreturn void
push_check_and_exit(void)
{
	struct identity trial = { 0 };
	struct report report = { 0 };
	char why[PUSH_WHY_SIZE];
	struct ruleset *ruleset;

	if (ruleset_load(CHILD_FD_CHECKED, &ruleset) != 0)
		log_fatal("cannot read the engine's ruleset");
	const char *folder = ruleset->config.secrets_dir;
	const int error = load(&ruleset->config.runtime.push, &trial, why);

	if (error == -ETIME || error == -EACCES)
		report_warning(&report, (struct place){ 0 }, "runtime.push: %s/%s%s", folder, why,
		    error == -EACCES ? "; run this as root to check it" : "");
	else if (error != 0)
		report_error(&report, (struct place){ 0 }, "runtime.push: %s/%s", folder, why);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	_exit(report.errors != 0);
}

/* Files that are being replaced do not match for a moment, so the last good ones serve on. */
static void
refresh(char why[PUSH_WHY_SIZE])
{
	static char logged[PUSH_WHY_SIZE];
	struct identity next = { 0 };
	const int error = load(&view.ruleset->config.runtime.push, &next, why);
	const bool changed = memcmp(next.digests, current.digests, sizeof(next.digests)) != 0;

	if (changed ? error == 0 : error == -ETIME)
		forget(&current);
	if (changed && error == 0)
		current = next;
	else
		forget(&next);
	if (error != 0 && current.key.signer != NULL && strcmp(why, logged) != 0)
		log_warn("%s; the push keeps its last good certificate", why);
	memcpy(logged, why, sizeof(logged));
}

static bool
pushes(void)
{
	return view.complete && view.ruleset->config.runtime.push.port != 0;
}

static int
send_answer(struct message *reply)
{
	const int error = link_send(&observer, reply);

	return observer.channel.queued < ANSWERS_UNREAD_MAX ? error : -ENOBUFS;
}

static int
handle_identity(struct link *link, struct message *request)
{
	static const struct identity none;
	char why[PUSH_WHY_SIZE] = "";
	struct message reply;
	uint64_t tag, serial;
	uint32_t id;

	message_get_u64(request, &tag);
	message_get_u32(request, &id);
	message_get_u64(request, &serial);
	if (message_end(request) != 0)
		return -EBADMSG;
	const bool ready = pushes() && view.serial >= serial;
	const struct identity *given = ready ? &current : &none;

	if (ready)
		refresh(why);
	message_start(&reply, PEER_PUSH_IDENTITY);
	message_put_number(&reply, tag);
	message_put_string(&reply, why);
	message_put_number(&reply, given->key.serial);
	message_put_bytes(&reply, buffer_slice(&given->roots).data, buffer_length(&given->roots));
	message_put_bytes(&reply, buffer_slice(&given->chain).data, buffer_length(&given->chain));
	return send_answer(&reply);
}

static int
handle_sign(struct link *link, struct message *request)
{
	uint8_t signature[KEY_SIGNATURE_MAX];
	struct message reply;
	struct slice digest;
	uint64_t tag, serial;
	uint32_t id;

	message_get_u64(request, &tag);
	message_get_u32(request, &id);
	message_get_u64(request, &serial);
	message_get_bytes(request, &digest);
	if (message_end(request) != 0)
		return -EBADMSG;
	const size_t length = pushes() ? key_sign(&current.key, serial, digest, signature) : 0;

	message_start(&reply, PEER_SIGNATURE);
	message_put_number(&reply, tag);
	message_put_bytes(&reply, signature, length);
	return send_answer(&reply);
}

int
push_attach_observer(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_PUSH_IDENTITY, handle_identity },
		{ PEER_SIGN, handle_sign },
	};
	static const struct link_kind kind = { "the observer", handlers, COUNT(handlers), NULL };

	return link_open(&observer, child.base, fd, &kind);
}
