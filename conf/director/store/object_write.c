/* Putting and deleting objects. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "conf/director/store/driver.h"
#include "privsep/log.h"

#define PARTS 4 /* labels, annotations, spec and status */

/* Version 4 of RFC 9562. */
static void
make_uid(char uid[STORE_UID_SIZE])
{
	uint8_t bytes[16];

	if (getrandom(bytes, sizeof(bytes), 0) != (ssize_t)sizeof(bytes))
		log_fatal("cannot get random bytes");
	bytes[6] = (uint8_t)((bytes[6] & 0x0f) | 0x40);
	bytes[8] = (uint8_t)((bytes[8] & 0x3f) | 0x80);
	for (size_t i = 0, used = 0; i < sizeof(bytes); i++)
		used += (size_t)snprintf(uid + used, STORE_UID_SIZE - used, "%s%02x",
		    i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes[i]);
}

static bool
same(const json_t *stored, const json_t *given)
{
	if (given == NULL)
		return json_is_object(stored) && json_object_size(stored) == 0;
	return json_equal(stored, given) != 0;
}

static int
write_row(struct store *store, const struct store_object *object)
{
	const json_t *const parts[PARTS] = { object->labels, object->annotations, object->spec,
		object->status };
	char *texts[PARTS];
	size_t size = 0;
	int result = 0;

	for (size_t i = 0; i < PARTS; i++) {
		texts[i] = parts[i] != NULL ? json_dumps(parts[i], JSON_COMPACT | JSON_ENCODE_ANY)
		                            : strdup("{}");
		if (texts[i] == NULL)
			result = -EINVAL;
		else
			size += strlen(texts[i]);
	}
	if (size > STORE_OBJECT_MAX)
		result = -EFBIG;
	if (result == 0)
		result = store_execute(store,
		    "INSERT INTO objects (kind, namespace, name, owner, uid, generation, revision,"
		    " created, updated, labels, annotations, spec, status)"
		    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
		    " ON CONFLICT (kind, namespace, name) DO UPDATE SET owner = excluded.owner,"
		    " generation = excluded.generation, revision = excluded.revision,"
		    " updated = excluded.updated, labels = excluded.labels,"
		    " annotations = excluded.annotations, spec = excluded.spec, status = "
		    "excluded.status",
		    STORE_TEXT(object->kind), STORE_TEXT(object->namespace),
		    STORE_TEXT(object->name), STORE_TEXT(object->owner), STORE_TEXT(object->uid),
		    STORE_NUMBER(object->generation), STORE_NUMBER(object->revision),
		    STORE_NUMBER(object->created), STORE_NUMBER(object->updated),
		    STORE_TEXT(texts[0]), STORE_TEXT(texts[1]), STORE_TEXT(texts[2]),
		    STORE_TEXT(texts[3]));
	for (size_t i = 0; i < PARTS; i++)
		free(texts[i]);
	return result < 0 ? result : 0;
}

/* "old" is zeroed if there is none. */
static int
replace(struct store *store, const struct store_object *old, struct store_object *next)
{
	struct store_change change = { 0, STORE_CREATED, next->kind, next->namespace, next->name,
		next->uid, next->owner, next->owner };

	if (old->revision != 0) {
		const bool rises = !same(old->spec, next->spec) || !same(old->labels, next->labels);

		memcpy(next->uid, old->uid, sizeof(next->uid));
		next->generation = old->generation + rises;
		next->created = old->created;
		next->updated = old->updated;
		if (!rises && same(old->status, next->status) &&
		    same(old->annotations, next->annotations) &&
		    strcmp(old->owner, next->owner) == 0)
			return 0;
		change.event = rises ? STORE_UPDATED : STORE_TOUCHED;
		change.old_owner = old->owner;
	} else {
		if (next->uid[0] == '\0')
			make_uid(next->uid);
		next->generation = 1;
		next->created = store_now(store);
	}
	next->updated = store_now(store);
	next->revision = change.revision = store_next_revision(store);

	const int error = next->revision < 0 ? (int)next->revision : write_row(store, next);
	return error != 0 ? error : store_log_change(store, &change);
}

static int
put(struct store *store, struct store_object *next)
{
	struct store_object old;
	int error = store_get(store, next->kind, next->namespace, next->name, &old);

	if (error == -ENOENT && next->revision == 0)
		error = 0;
	else if (error == 0 && old.revision != next->revision)
		error = next->revision == 0 ? -EEXIST : -ESTALE;
	if (error == 0)
		error = replace(store, &old, next);
	store_object_free(&old);
	return error;
}

int
store_put(struct store *store, struct store_object *object)
{
	/* It borrows the JSON. The caller's object changes only on success. */
	struct store_object next = *object;
	const bool alone = !store_is_writing(store);
	int error = alone ? store_begin(store) : 0;

	if (error != 0)
		return error;
	error = put(store, &next);
	if (alone)
		error = store_end(store, error);
	if (error == 0)
		*object = next;
	return error;
}

int
store_delete(struct store *store, const char *kind, const char *namespace, const char *name)
{
	const bool alone = !store_is_writing(store);
	struct store_rows gone;
	int error = alone ? store_begin(store) : 0;

	if (error != 0)
		return error;
	error = store_query(store, &gone,
	    "DELETE FROM objects WHERE kind = ? AND namespace = ? AND name = ? RETURNING uid, "
	    "owner",
	    STORE_TEXT(kind), STORE_TEXT(namespace), STORE_TEXT(name));
	if (error == -EINVAL || (error == 0 && gone.count == 0))
		error = -ENOENT;
	if (error == 0) {
		const char *owner = store_rows_text(&gone, 0, 1);
		const struct store_change change = { store_next_revision(store), STORE_DELETED,
			kind, namespace, name, store_rows_text(&gone, 0, 0), owner, owner };

		error = store_log_change(store, &change);
	}
	store_rows_free(&gone);
	return alone ? store_end(store, error) : error;
}
