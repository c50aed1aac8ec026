#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <openssl/sha.h>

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
#include "proxy/keeper/uplink.h"

struct identity {
	struct key key;
	struct buffer roots, chain; /* certificates in DER, one after another */
	uint8_t digests[PUSH_FILES][SHA256_DIGEST_LENGTH];
};

static struct identity current; /* the last good one */

static void
forget(struct identity *identity)
{
	key_forget(&identity->key);
	buffer_free(&identity->roots);
	buffer_free(&identity->chain);
	*identity = (struct identity){ 0 };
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
	const char *cause = uplink_read_roots(texts[PUSH_CA], &identity->roots);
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

static void
identify(struct uplink_identity *identity)
{
	if (!pushes())
		return;
	refresh(identity->why);
	identity->serial = current.key.serial;
	identity->roots = buffer_slice(&current.roots);
	identity->chain = buffer_slice(&current.chain);
}

static const struct key *
signing_key(void)
{
	return pushes() ? &current.key : NULL;
}

int
push_attach_observer(int fd)
{
	static struct uplink_service service = { .identify = identify, .key = signing_key };

	return uplink_attach(&service, fd);
}
