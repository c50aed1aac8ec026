/*
 * One apply or delete, as a kind's hooks see it. While they run the store is as it was before, and
 * batch_get() and batch_list() show it as it would be after.
 */
#ifndef CONF_DIRECTOR_MODEL_BATCH_H
#define CONF_DIRECTOR_MODEL_BATCH_H

#include "conf/director/model/document.h"
#include "conf/director/model/model.h"
#include "conf/director/store/object.h"

#define BATCH_EDITS_MAX 10000

struct kind;

enum edit_outcome {
	EDIT_UNCHANGED,
	EDIT_CREATED,
	EDIT_UPDATED,
	EDIT_DELETED,
};

/* The batch owns all of it. */
struct edit {
	const struct kind *kind;
	const char *namespace, *name;
	/* The whole document, or the entry of a policy file. Never NULL, so it places any fault. */
	const struct node *document;
	/* Its spec, never NULL. A policy file's entry comes without name, id, tenant and labels. */
	const struct node *node;
	json_t *labels, *spec;                      /* NULL in a deletion */
	json_t *status;                             /* NULL keeps what is stored */
	const char *owner;                          /* for the store's index, or NULL */
	json_t *old_labels, *old_spec, *old_status; /* NULL if it is new */
	enum edit_outcome outcome;                  /* known after "read" */
	int64_t generation;                         /* as stored, or 0; once written, the new one */
	const char *uid;                            /* likewise, or "" */

	/* The model's own. */
	const struct node *written_namespace; /* or NULL */
	bool listed;  /* an entry of a policy file, whose namespace is a tenant */
	bool missing; /* it was to be deleted, and is not there */
	int64_t wanted_generation;
	const char *wanted_uid;
	json_t *annotations;
	struct store_object stored;
};

struct batch {
	struct model_call *call; /* with the store, and the author as its caller */
	struct model_order order;
	struct edit **edits;
	size_t count;
	struct arena arena;
	struct report report;  /* an error here is INVALID, unless batch_refuse() put it there */
	const char *task;      /* the id that its task has, or will have */
	const char *namespace; /* the narrowest that holds all its edits */
	const void *approval;  /* what batch_resume() was given, or NULL */

	/* The model's own. */
	enum refusal refusal;
	uint32_t refusals;
	size_t breadth; /* how many namespaces it touches */
	struct hash index;
	struct tree tree;
	const char *change, *held_for;
	bool waiting;
};

/* The edit may be NULL. Returns 0, so that a hook can end with it and other faults are found. */
int batch_refuse(struct batch *batch, const struct edit *edit, enum refusal refusal,
    const char *format, ...) PRINTF_LIKE(4, 5);
/*
 * Gives -ETIME, to be returned, once a batch of several namespaces has had its time. One of a
 * single namespace cannot be split, and may be a revocation, so it always runs to its end.
 */
int batch_check_time(const struct batch *batch);
/* Or NULL. */
struct edit *batch_find(
    const struct batch *batch, const char *kind, const char *namespace, const char *name);

/* An object as it would be. Nothing in it outlives the visit. */
struct batch_object {
	const char *namespace, *name;
	const json_t *labels, *spec;
	const struct edit *edit; /* which has its nodes and their places; NULL if it is as stored */
};

/* Visits each in that namespace or inside it, until a visit returns other than 0. */
int batch_list(struct batch *batch, const char *kind, const char *namespace,
    int (*visit)(void *context, const struct batch_object *object), void *context);
/* The same, but only those of that name, unless it is NULL. */
int batch_list_named(struct batch *batch, const char *kind, const char *namespace, const char *name,
    int (*visit)(void *context, const struct batch_object *object), void *context);
/* Gives -ENOENT, or a spec to free; "spec" may be NULL. */
int batch_get(
    struct batch *batch, const char *kind, const char *namespace, const char *name, json_t **spec);

/*
 * From a "hold" hook: nothing of the batch is written, and its task names that Change, which the
 * hook stores with batch_save() in it. The task is WAITING for a person, or else PENDING while the
 * controller weighs it.
 */
void batch_hold(struct batch *batch, const char *change, bool waiting, const char *message);
/*
 * { subject, task, edits: [{ kind, metadata, spec }, or with "remove": true] }, of the edits that
 * change something. Each is bound to the object that it would replace, by uid and generation.
 */
json_t *batch_save(const struct batch *batch);

/*
 * Takes a saved batch through every step again, "hold" included, as its author with the roles that
 * they have now, and gives its task. Hooks find "approval" in the batch. An object that has
 * changed since is a CONFLICT. A refusal leaves the task as it was, and has written nothing.
 */
json_t *batch_resume(struct model_call *call, const json_t *saved, const void *approval);
/* Moves a held task to "WAITING" or "FAILED", and gives it. It does not ask who the caller is. */
json_t *task_settle(
    struct model_call *call, const char *id, const char *state, const char *message);

#endif
