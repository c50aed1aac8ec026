#include <errno.h>
#include <inttypes.h>

#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/stored.h"
#include "proxy/engine/policy/kept.h"

/* A record is this line, and then "REVISION DIGEST\n". */
#define RECORD_HEAD "nova bundle revision 1\n"
#define RECORD_MAX 4096

static bool
parse_record(struct slice text, struct bundle_stamp *stamp)
{
	const struct slice head = SLICE(RECORD_HEAD);
	const size_t tail = 1 + STAMP_DIGEST_SIZE;

	if (text.length <= head.length + tail || memcmp(text.data, head.data, head.length) != 0)
		return false;
	const struct slice number = { text.data + head.length, text.length - head.length - tail };
	const char *space = number.data + number.length;

	memcpy(stamp->digest, space + 1, STAMP_DIGEST_SIZE - 1);
	return word_number(number, &stamp->revision) == 0 && *space == ' ' &&
	    space[tail - 1] == '\n' &&
	    strspn(stamp->digest, WORD_DIGITS "abcdef") == STAMP_DIGEST_SIZE - 1;
}

static int
take_record(struct slice text, void *stamp)
{
	return parse_record(text, stamp) ? 0 : -EBADMSG;
}

void
kept_read_record(const char *state_dir, struct bundle_stamp *stamp)
{
	static const struct stored_file file = { SLOT_BUNDLE_REVISION, "bundle.revision",
		RECORD_MAX, .take = take_record };

	*stamp = (struct bundle_stamp){ 0 };
	const int error = stored_load(&file, state_dir, stamp);

	if (error == -EBADMSG)
		log_fatal(
		    "%s/bundle.revision is damaged, or from another version of novad; restore "
		    "it, or remove it to go by " KEPT_BUNDLE " alone",
		    state_dir);
	if (error != 0 && error != -ENOENT)
		log_fatal("cannot read %s/bundle.revision: %s", state_dir, strerror(-error));
}

/* The bundle goes first: after a crash, one that is ahead of its record still serves. */
int
kept_write(struct slice archive, const struct bundle_stamp *stamp)
{
	const int first = stored_save(SLOT_BUNDLE, archive);
	struct buffer text = { 0 };
	int error =
	    buffer_printf(&text, RECORD_HEAD "%" PRIu64 " %s\n", stamp->revision, stamp->digest);

	if (error == 0)
		error = stored_save(SLOT_BUNDLE_REVISION, buffer_slice(&text));
	buffer_free(&text);
	return first != 0 ? first : error;
}
