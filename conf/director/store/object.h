/*
 * Versioned objects, and the log of their changes. The store knows no kind and checks no right.
 * A write outside a transaction makes one of its own. Only store.h's two errors spoil one.
 */
#ifndef CONF_DIRECTOR_STORE_OBJECT_H
#define CONF_DIRECTOR_STORE_OBJECT_H

#include <jansson.h>

#include "conf/director/store/store.h"

#define STORE_KIND_SIZE 32
#define STORE_NAMESPACE_SIZE 128 /* "", "org" or "org/project" */
#define STORE_NAME_SIZE 256
#define STORE_OWNER_SIZE 448 /* room for "Kind/org/project/name" */
#define STORE_UID_SIZE 37
#define STORE_OBJECT_MAX ((size_t)16 << 20) /* its JSON together; more gives -EFBIG */
#define STORE_CHANGES_KEPT 20000

/* A zeroed object is empty. It owns its JSON, where NULL is written as {}; none reads as NULL. */
struct store_object {
	char kind[STORE_KIND_SIZE], namespace[STORE_NAMESPACE_SIZE], name[STORE_NAME_SIZE];
	char owner[STORE_OWNER_SIZE]; /* indexed; what it means is up to the kind */
	json_t *labels, *annotations, *spec, *status;
	/* The store sets these. */
	char uid[STORE_UID_SIZE]; /* a random UUID; one given to a new object is kept */
	int64_t generation;       /* from 1; rises when the spec or the labels change */
	int64_t revision;         /* of its last change of any sort; 0 until it is stored */
	int64_t created, updated; /* in ms since 1970 */
};

/* Starts a new object, with empty JSON objects. Gives -ENAMETOOLONG, and leaves it zeroed. */
int store_object_init(
    struct store_object *object, const char *kind, const char *namespace, const char *name);
void store_object_free(struct store_object *object);

/* These give -ENOENT. On any failure the object is zeroed. */
int store_get(struct store *store, const char *kind, const char *namespace, const char *name,
    struct store_object *object);
int store_get_uid(struct store *store, const char *uid, struct store_object *object);
/*
 * With a revision of 0 it creates, or gives -EEXIST. Otherwise it replaces that very revision, or
 * gives -ESTALE, or -ENOENT. It brings the store's fields up to date. If nothing differs, nothing
 * is written, the revision stays, and nobody is woken.
 */
int store_put(struct store *store, struct store_object *object);
/* Gives -ENOENT. */
int store_delete(struct store *store, const char *kind, const char *namespace, const char *name);

/* What is NULL or 0 does not narrow it. */
struct store_filter {
	const char *kind, *namespace, *name, *owner;
	bool beneath; /* the namespace "org" takes in "org/..." too, and "" everything */
	const char *after_namespace,
	    *after_name; /* both: the last of the page before, of one kind */
	uint32_t limit;
};

struct store_list {
	struct store_object *items; /* by kind, namespace and name, bytewise */
	size_t count;
};

/* On failure the list is empty. */
int store_list(struct store *store, const struct store_filter *filter, struct store_list *list);
void store_list_free(struct store_list *list);
/* Or a negative errno. The limit does not apply. */
int64_t store_count(struct store *store, const struct store_filter *filter);

enum store_event {
	STORE_CREATED,
	STORE_UPDATED, /* its generation rose */
	STORE_TOUCHED, /* only its status, annotations or owner changed */
	STORE_DELETED,
};

struct store_change {
	int64_t revision;
	enum store_event event;
	const char *kind, *namespace, *name, *uid, *owner;
	const char *old_owner; /* before the change; the same unless it moved */
};

struct store_changes {
	struct store_change *items; /* oldest first, and only whole transactions */
	size_t count;
	int64_t revision; /* ask from this one next time */
	struct store_rows rows;
};

/*
 * What changed after that revision. -ESTALE: the log does not reach so far, so read everything
 * again; "revision" is set even then. A negative revision is always stale.
 */
int store_changes(struct store *store, int64_t since, struct store_changes *changes);
void store_changes_free(struct store_changes *changes);

#endif
