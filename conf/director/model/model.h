/*
 * What the API may ask of the director's objects. Each call checks its caller, and answers in the
 * API's own shape with JSON that is the asker's to free; or with NULL, having filled the refusal.
 * What the caller may not see reads exactly as what is not there. A namespace may be NULL.
 * A call that writes is one transaction, which may be inside the asker's.
 */
#ifndef CONF_DIRECTOR_MODEL_MODEL_H
#define CONF_DIRECTOR_MODEL_MODEL_H

#include <jansson.h>

#include "conf/director/model/caller.h"
#include "privsep/buffer.h"

#define MODEL_PAGE_DEFAULT 200
#define MODEL_PAGE_MAX 1000
#define MODEL_TIME_SIZE 32
#define MODEL_ANY_GENERATION (-1)

enum refusal {
	REFUSAL_NONE,
	REFUSAL_UNAUTHENTICATED,
	REFUSAL_NOT_FOUND,
	REFUSAL_FORBIDDEN, /* only for what the caller can see */
	REFUSAL_FAILED_PRECONDITION,
	REFUSAL_INVALID,
	REFUSAL_CONFLICT,
	REFUSAL_QUOTA_EXCEEDED,
	REFUSAL_RATE_LIMITED,
	REFUSAL_UNAVAILABLE,
	REFUSAL_INTERNAL,
};

/* Set the store and the caller, and zero the rest. Afterwards, model_call_end(). */
struct model_call {
	struct store *store;
	const struct caller *caller; /* NULL is refused */
	uint64_t deadline;           /* by model_work_ms(), or 0 for none */
	enum refusal refusal;
	struct buffer message; /* a line for each fault; it ends in a NUL, outside its length */
};

/* call.c */

/* Each returns NULL. The first refusal stands. */
json_t *model_refuse(struct model_call *call, enum refusal refusal, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For a negative errno from the store. */
json_t *model_fail(struct model_call *call, int error);
/* This process's CPU time. Unlike the clock's, none of it was spent waiting for other tenants. */
uint64_t model_work_ms(void);
/* Whether it has had its share of the server, and should begin nothing more. */
bool model_is_late(const struct model_call *call);
/* As extensions.code has it. */
const char *model_refusal_code(enum refusal refusal);
/* Forgets the refusal; the call may be used again. */
void model_call_end(struct model_call *call);
/* RFC 3339, in UTC. */
char *model_time(int64_t ms, char text[MODEL_TIME_SIZE]);
/*
 * Refuses with NOT_FOUND, FORBIDDEN or FAILED_PRECONDITION (suspended), in that order, unless the
 * namespace exists and the caller has one of those rights in it. RIGHT_READ ignores suspension.
 */
bool model_permit(struct model_call *call, uint32_t rights, const char *namespace);
/* 1 if the namespace's organisation is suspended, 0 if not, or a negative errno. */
int model_suspended(struct store *store, const char *namespace);

/* read.c */

/* [{ name plural aliases scope columns{title path} }] */
json_t *model_kinds(void);
/* { subject operator scopes expiresAt } */
json_t *model_viewer(struct model_call *call);
/* The project that is meant: the one given, or else the caller's only one. */
bool model_project(struct model_call *call, const char *given, char namespace[NAMESPACE_SIZE]);
/*
 * { kind name namespace generation document }, where a document is { kind, metadata: { name,
 * namespace, uid, generation, labels, creationTimestamp }, spec, status }. NOT_FOUND if not there.
 */
json_t *model_get(
    struct model_call *call, const char *kind, const char *namespace, const char *name);

struct model_query {
	const char *kind;      /* its name, plural or alias */
	const char *namespace; /* with all that is inside it */
	const char *name;      /* or NULL */
	const char *after;     /* a page's "next", or NULL */
	int64_t first;         /* 0 for the default */
};

/* { items: [as model_get() gives], next }. A namespace that is not there has no items. */
json_t *model_list(struct model_call *call, const struct model_query *query);

/* apply.c. Each gives a task. */

struct model_order {
	const char *namespace; /* of whatever names none */
	bool dry_run;
	bool force;      /* a deleted organisation or project takes its contents along */
	bool must_match; /* ifMatchGeneration was given, for an order of one object */
	int64_t generation;
	bool must_exist, merge; /* for a typed update: keep the keys of a spec that are left out */
};

/* The files are [{ name, text }]. */
json_t *model_apply(struct model_call *call, const json_t *files, const struct model_order *order);
/* One document, for a typed mutation. */
json_t *model_apply_document(
    struct model_call *call, const json_t *document, const struct model_order *order);
json_t *model_delete(
    struct model_call *call, const char *kind, const char *name, const struct model_order *order);
json_t *model_delete_documents(
    struct model_call *call, const json_t *files, const struct model_order *order);

/* replay.c */

/*
 * Runs any mutation in one write transaction, which a NULL from "run" undoes, and in which the
 * caller's token and roles are read again. With a clientToken (it may be NULL), a repeat gets the
 * first answer and runs nothing, and the same token with another name or other arguments is a
 * CONFLICT. An answer with a "secret" is stored under the caller's key. One with an "id" and a
 * "state" is a task, and a repeat shows it as it is by then.
 */
json_t *model_mutate(struct model_call *call, const char *client_token, const char *name,
    const json_t *arguments, json_t *(*run)(struct model_call *call, void *context), void *context);

/* task.c */

/*
 * { id state progress message namespace subject createdAt change{id} warnings
 *   results{kind namespace name generation outcome} }
 * An outcome is CREATED, UPDATED, UNCHANGED or DELETED; a task that is held has HELD for each.
 * It is the object of the kind Task whose name is the id, so the store's log shows its changes.
 */
json_t *model_task(struct model_call *call, const char *id);

/* token.c. A token is { id subject createdAt expiresAt }, and a new one has its "secret" too. */

/* A lifetime of 0 is the default. */
json_t *model_create_token(struct model_call *call, const char *subject, int64_t lifetime_seconds);
json_t *model_revoke_token(struct model_call *call, const char *id);
json_t *model_tokens(struct model_call *call, const char *subject);

/* record.c */

/* Notes who did what, inside the transaction that does it. Apply and delete note their own. */
int model_record(struct model_call *call, const char *action, const char *kind,
    const char *namespace, const char *name);

#endif
