/*
 * What the director has told this node, and what the node says of each thing in return.
 *
 * The trust, the profiles and VPCs' objects are kept in state_dir/directives, for a start while the
 * node is cut off. The bundle is kept as any other is, and placed pods outlive novad by themselves.
 */
#ifndef PROXY_ENGINE_FLEET_DIRECTIVES_H
#define PROXY_ENGINE_FLEET_DIRECTIVES_H

#include <sys/queue.h>

#include "conf/session/session.h"

#define DIRECTIVES_MAX 16384

struct directive {
	TAILQ_ENTRY(directive) entry;
	enum directive_kind kind;
	char name[SESSION_NAME_SIZE];
	uint64_t revision;
	bool withdrawn;     /* it stays until the director has been told that it is removed */
	struct buffer body; /* if it is kept. Nothing in it is proven by being here */

	/* The rest is for directives.c. */
	enum session_result result; /* of this revision, or 0 */
	char *why;
	json_t *state;
	bool doubted, answer_owed, report_owed;
};

/* Reads what was kept, once. A file that cannot be used is only warned of. */
void directives_load(const char *state_dir);
/* The same from its bytes, in place of all that there is. After a failure there is nothing. */
int directives_restore(struct message *file);
/* Writes the file, if a body has changed. */
void directives_save(void);

/* Oldest first: the one after that, or the first after NULL. */
struct directive *directives_next(enum directive_kind kind, const struct directive *last);
struct directive *directives_find(enum directive_kind kind, const char *name);
/* Enters it, or gives it its new revision, with no answer yet. NULL if the table is full. */
struct directive *directives_enter(const struct session_directive *news);
/* An empty body is none. Returns 1 if it has changed, 0 if not, or -ENOSPC. */
int directive_keep(struct directive *directive, struct slice body);

/* Those that are not entered again between these two go, but for the trust. */
void directives_begin_snapshot(void);
/* Returns whether a body went with them. */
bool directives_end_snapshot(void);

/* Only a change is sent. "why" may be NULL. The second takes the object. */
void directive_answer(struct directive *directive, enum session_result result, const char *why);
void directive_report(struct directive *directive, json_t *state);
/* Sends what is owed for as long as "send" returns true. Returns whether that was all. */
bool directives_flush(bool (*send)(struct message *frame));

#endif
