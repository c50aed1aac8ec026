/* What the model's files share, and no other part calls. */
#ifndef CONF_DIRECTOR_MODEL_STEPS_H
#define CONF_DIRECTOR_MODEL_STEPS_H

#include "conf/director/model/kind.h"

#define SPEC_MAX ((size_t)1 << 20) /* with its labels and annotations, as JSON */
#define ANNOTATIONS_FREE 4096
#define DEFAULT_NAME "default"
#define PHASE_ACTIVE "Active"
#define PHASE_SUSPENDED "Suspended"

/* A task's owner, so that the store's index finds those of one sort. */
#define TASK_RUNNING "task:running"
#define TASK_HELD "task:held"
#define TASK_ENDED "task:ended"

/* call.c */

/* Refuses a call that has no caller. */
bool model_has_caller(struct model_call *call);
/* Ends a transaction: commits it if there is an answer, which it returns unless that fails. */
json_t *model_conclude(struct model_call *call, json_t *answer);
/* The same words for what is hidden and what is absent. */
const char *model_absence(const char *namespace, char *text, size_t size);
#define ABSENCE_SIZE (NAMESPACE_SIZE + 64)
/* The roles that have one of these rights, in words. */
const char *model_roles(uint32_t rights);
/* That many digits, and a NUL. */
void model_random_hex(char *text, size_t digits);
/* Refuses a word that is no kind's. */
const struct kind *model_kind(struct model_call *call, const char *word);

/* caller.c */

/* A copy, with its token and roles as they are now. */
int caller_renew(struct store *store, const struct caller *old, struct caller **caller);
/* May it see the object, if there is one? */
bool caller_sees(
    const struct caller *caller, const struct kind *kind, const char *namespace, const char *name);

/* binding.c */

/* 0 for a word that is no role. */
uint32_t binding_rights(const char *role);
bool binding_read_user(
    const struct scope *scope, const struct node *node, char subject[SUBJECT_SIZE]);

/* token.c. Fills all of the caller but its grants and key. */

int token_find(struct store *store, const char *id, struct slice secret, struct caller *caller);

/* batch.c */

void batch_free(struct batch *batch);
/* Adds an edit with no namespace yet. */
struct edit *batch_add(struct batch *batch, const struct kind *kind, const struct node *document);
/* Files an edit whose namespace is settled, for batch_find(). Refuses a second of one object. */
void batch_index(struct batch *batch, struct edit *edit);
/* Reads the object that the edit would replace, if there is one. */
int batch_load(struct batch *batch, struct edit *edit);

/* parse.c. These do no I/O, and their faults go to the batch's report. */

void parse_files(struct batch *batch, const json_t *files);
/* One object. It borrows the JSON. */
void parse_json(struct batch *batch, const json_t *document);

/* locate.c */

/* Settles each edit's namespace, and indexes it. */
int locate_edits(struct batch *batch);
/* The namespace that the caller means by none: -ENOENT if they have none, -ENOTUNIQ if several. */
int locate_default(
    struct model_call *call, const char *within, uint32_t levels, char namespace[NAMESPACE_SIZE]);

/* permit.c */

int permit_breadth(struct batch *batch);
int permit_scopes(struct batch *batch);
/* It is asked before the specs are read, and again after. */
int permit_phases(struct batch *batch, bool read);

/* keys.c */

/* Where to look for objects of one kind. What is NULL does not narrow it. */
struct key_range {
	const char *namespace, *name;
	bool beneath;
	const char *after_namespace, *after_name;
	uint32_t limit;
};

/* Rows of namespace and name, in that order, which cost nothing of the objects' size. */
int keys_list(struct store *store, const struct kind *kind, const struct key_range *range,
    struct store_rows *rows);

/* cascade.c */

/* Adds an edit for all that goes with a deleted organisation or project. */
int cascade_expand(struct batch *batch);
/* Once they are deleted: clears away what the director kept in them. */
int cascade_sweep(struct batch *batch);

/* organization.c */

/* The namespace that an Organization or a Project is. Other kinds give "". */
char *organization_domain(
    const struct kind *kind, const char *namespace, const char *name, char domain[NAMESPACE_SIZE]);
/* 0, -ENOENT or another error. With a batch, as things would be after it. */
int organization_find(struct store *store, struct batch *batch, const char *namespace);

/* quota.c */

int quota_check(struct batch *batch);
/* Sets "used" in a status. The limits may be NULL. */
int quota_describe(
    struct store *store, const char *namespace, const json_t *limits, json_t *status);

/* apply.c */

/* Takes parsed edits through every step, and frees the batch. */
json_t *apply_batch(struct batch *batch);

/* task.c */

/* Stores the task of a batch that was written or held, unless it is a dry run, and gives it. */
json_t *task_start(struct batch *batch);
int task_store(struct store *store, struct store_object *task, const char *state, uint32_t percent,
    const char *message);

/* record.c */

int record_edit(struct batch *batch, const struct edit *edit);
/* Hands the records of a deleted namespace to its parent, so that no later namesake reads them. */
int record_bequeath(struct store *store, const char *namespace);

#endif
