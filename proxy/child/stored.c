#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/stored.h"

/* A novad that has yet to be upgraded would kill a child that asked for one. */
static bool
has_spares(void)
{
	return getenv(CHILD_ENV_SPARES) != NULL;
}

static bool
may_write(void)
{
	return getenv(CHILD_ENV_CHECK) == NULL;
}

static int
read_copy(const struct stored_file *file, enum slot slot, struct buffer *contents)
{
	/* A buffer that had to grow would leave its first block behind. */
	if (file->secret && buffer_reserve(contents, file->limit + 2 * FILE_READ_STEP) == NULL)
		return -ENOMEM;
	return child_read(slot, NULL, file->limit, contents);
}

static void
forget(const struct stored_file *file, struct buffer *contents)
{
	if (file->secret && contents->storage != NULL)
		explicit_bzero(contents->storage, buffer_length(contents));
	buffer_free(contents);
}

static void
renew_spare(const struct stored_file *file, const char *state_dir, struct slice good, bool damaged)
{
	const int error = child_store(SLOT_SPARE(file->slot), good);

	if (error != 0)
		log_warn("cannot write %s/%s.spare: %s", state_dir, file->name, strerror(-error));
	else if (damaged)
		log_warn(
		    "%s/%s.spare differed from its file, and is renewed", state_dir, file->name);
}

static void
restore(const struct stored_file *file, const char *state_dir, struct slice good, struct slice bad)
{
	int error = child_store(SLOT_DAMAGED(file->slot), bad);

	if (error == 0)
		error = child_store(file->slot, good);
	if (error == 0)
		log_warn("%s/%s was damaged: it is restored from its spare, and kept as %s.damaged",
		    state_dir, file->name, file->name);
	else
		log_warn("%s/%s is damaged: its spare serves, but cannot be put in its place: %s",
		    state_dir, file->name, strerror(-error));
}

int
stored_load(const struct stored_file *file, const char *state_dir, void *context)
{
	struct buffer first = { 0 }, second = { 0 };
	int error = read_copy(file, file->slot, &first);
	const bool spared = has_spares() && read_copy(file, SLOT_SPARE(file->slot), &second) == 0;
	const struct slice own = buffer_slice(&first), spare = buffer_slice(&second);
	const bool agree = error == 0 && spared && slice_equal(own, spare);

	if (error == 0)
		error = file->take(own, context);
	if (error == 0 && !agree && has_spares() && may_write()) {
		renew_spare(file, state_dir, own, spared);
	} else if ((error == -EBADMSG || error == -EIO) && !agree && spared) {
		error = file->take(spare, context);
		if (error == 0 && may_write())
			restore(file, state_dir, spare, own);
	}
	forget(file, &first);
	forget(file, &second);
	return error;
}

int
stored_save(enum slot slot, struct slice contents)
{
	const int error = has_spares() ? child_store(SLOT_SPARE(slot), contents) : 0;

	return error != 0 ? error : child_store(slot, contents);
}
