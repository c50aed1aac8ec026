/* The seal, and the sealed keys on their way between the database and the signer. */
#include <ctype.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/sha.h>

#include "conf/director/child/parent.h"
#include "conf/director/model/upkeep.h"
#include "conf/director/parent/parent.h"
#include "conf/director/store/process.h"
#include "conf/yaml/mark.h"
#include "privsep/base64.h"
#include "privsep/file.h"
#include "privsep/log.h"

#define KEYS_FACT "keys"
#define SEAL_FILE "seal.key"
#define SEAL_TEXT_MAX 4096
#define SIGNER_START_MS 30000

_Static_assert(DIRECTOR_SEAL_SIZE == SHA256_DIGEST_LENGTH, "a seal is its file's digest");

static uint8_t seal[DIRECTOR_SEAL_SIZE];
static size_t seal_length;
static struct buffer kept;

/* An editor's byte order mark and line end do not count. */
static void
take_seal(const char *path, struct slice text)
{
	text = mark_skip(text);
	while (text.length > 0 && isspace((uint8_t)text.data[text.length - 1]))
		text.length--;
	if (text.length < DIRECTOR_SEAL_SIZE)
		log_fatal("the seal %s is too short; make one with: openssl rand -base64 32", path);
	SHA256((const uint8_t *)text.data, text.length, seal);
	seal_length = sizeof(seal);
}

static void
read_seal(const char *path)
{
	struct buffer text = { 0 };
	struct stat status;
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	const int error =
	    fd < 0 || fstat(fd, &status) != 0 ? -errno : file_read(fd, SEAL_TEXT_MAX, &text);

	if (fd < 0 || error != 0)
		log_fatal("cannot read the seal %s: %s", path, strerror(-error));
	if ((status.st_mode & S_IRWXO) != 0)
		log_fatal("the seal %s is open to every account: chmod 600 it", path);
	close(fd);
	take_seal(path, buffer_slice(&text));
	explicit_bzero(text.storage, buffer_length(&text));
	buffer_free(&text);
}

/* A seal that is made here is written only if it comes to be used: "fresh" gets its text. */
static void
find_seal(struct buffer *fresh)
{
	char path[PATH_MAX], bytes[DIRECTOR_SEAL_SIZE];

	if (director.config.seal[0] != '\0') {
		read_seal(director.config.seal);
	} else if (director.config.postgres) {
		log_warn("the private keys are not sealed: whoever reads the database has them. "
		         "Give every director the same \"seal\"; see nova-director.yaml(5)");
	} else if (access(state_path(SEAL_FILE, path), F_OK) == 0) {
		read_seal(path);
	} else {
		if (getrandom(bytes, sizeof(bytes), 0) != (ssize_t)sizeof(bytes))
			log_fatal("cannot get random bytes");
		base64_encode(fresh, (struct slice){ bytes, sizeof(bytes) });
		buffer_append(fresh, "\n", 1);
		take_seal(path, buffer_slice(fresh));
	}
}

static int
ask_signer(struct channel *signer, struct buffer *keep, struct buffer *root)
{
	struct message message;
	struct slice parts[2];

	message_start(&message, PARENT_KEYS);
	message.sensitive = true;
	message_put_bytes(&message, seal, seal_length);
	message_put_bytes(&message, buffer_slice(&kept).data, buffer_length(&kept));

	int error = channel_call(signer, &message, SIGNER_START_MS);
	if (error != 0)
		return error;
	message_get_bytes(&message, &parts[0]);
	message_get_bytes(&message, &parts[1]);
	error =
	    message.type == PARENT_KEYS && parts[1].length > 0 ? message_end(&message) : -EBADMSG;
	if (error == 0 && (error = buffer_append_slice(keep, parts[0])) == 0)
		error = buffer_append_slice(root, parts[1]);
	message_free(&message);
	return error;
}

int
keys_hand_over(struct channel *signer)
{
	struct buffer keep = { 0 }, root = { 0 };
	const int error = ask_signer(signer, &keep, &root);

	buffer_free(&keep);
	buffer_free(&root);
	return error;
}

static void
require_stored(int error)
{
	if (error != 0)
		log_fatal("cannot prepare the database: %s", strerror(-error));
}

/* All in one write, so that of two directors that start at once, one founds and one follows. */
void
keys_establish(struct channel *signer)
{
	struct buffer fresh = { 0 }, keep = { 0 }, root = { 0 }, token = { 0 };
	char path[PATH_MAX];

	state_mend(SEAL_FILE, 0600);
	state_mend("ca.crt", 0644);
	find_seal(&fresh);

	/* ca.crt is written last, and marks a first start as done. A removed token stays so. */
	const bool first = access(state_path("ca.crt", path), F_OK) != 0;
	struct store *store = state_open(director.config.database);
	if (!first && store_is_empty(store) == 1)
		log_fatal("the database is empty, but %s is of an earlier one: restore a backup, "
		          "or remove that file to begin a new fleet",
		    path);
	state_migrate(store);
	require_stored(store_begin(store));

	const int found = store_fact_get(store, KEYS_FACT, &kept);
	require_stored(found == -ENOENT ? model_found(store) : found);
	if (ask_signer(signer, &keep, &root) != 0)
		log_fatal("the signer cannot open the keys%s",
		    buffer_length(&fresh) > 0 && found == 0 ? ", and state_dir has no " SEAL_FILE
		                                            : "");
	/* Also because the server could have put keys of its own in the database. */
	if (!first && !state_holds("ca.crt", buffer_slice(&root)))
		log_fatal(
		    "%s is not this database's root; remove it only if you meant to change fleets",
		    path);
	if (buffer_length(&keep) > 0) {
		if (buffer_length(&fresh) > 0)
			state_write(SEAL_FILE, buffer_slice(&fresh), 0600);
		buffer_free(&kept);
		kept = keep;
		require_stored(store_fact_put(store, KEYS_FACT, buffer_slice(&kept)));
	}
	require_stored(store_end(store, first ? state_make_token(store, &token) : 0));
	store_close(store);
	if (first) {
		state_write("operator.token", buffer_slice(&token), 0600);
		state_write("ca.crt", buffer_slice(&root), 0644);
		log_info("wrote ca.crt and %s", state_path("operator.token", path));
	}
	/* Only now, when the keys have been opened with them. */
	state_keep_spare(SEAL_FILE);
	state_keep_spare("ca.crt");
	buffer_free(&fresh);
	buffer_free(&root);
	buffer_free(&token);
}
