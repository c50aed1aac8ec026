/*
 * A node as the database has it: its key, session, subnet and lease, and its Node's status.
 * Each call runs within its caller's write transaction.
 */
#ifndef CONF_DIRECTOR_HUB_MEMBER_H
#define CONF_DIRECTOR_HUB_MEMBER_H

#include "conf/director/hub/directive.h"
#include "conf/director/store/object.h"
#include "conf/sign/sign.h"

#define TOPIC_DIRECTIVES "directives" /* some were written */
#define TOPIC_SESSION "session"       /* with a node's name: its session may have been ended */
#define MEMBER_SESSION_SIZE 33
/* Takes the time, and the lease's end twice. That never moves back, though the setting may. */
#define MEMBER_HEARD "heard = ?, lease_end = CASE WHEN lease_end > ? THEN lease_end ELSE ? END"

struct member {
	char name[NAME_SIZE];
	char key[SIGN_DIGEST_SIZE]; /* of the certificate that it showed */
	char session[MEMBER_SESSION_SIZE];
	struct address address; /* from which it called */
	struct prefix subnet;
};

/* One that gives -EACCES has filled the refusal, and is to be rolled back. */

/* Spends the token, and makes the key the node's only one. */
int member_join(struct store *store, const struct session_join *join, char name[NAME_SIZE],
    struct session_refused *refused);
/* Makes this session the node's only one, and fills in its id and subnet. */
int member_admit(
    struct store *store, struct member *member, json_t *said, struct session_refused *refused);
int member_describe(struct store *store, const struct member *member, json_t *said,
    struct session_refused *refused);
/* Is the session still the node's? This one only reads. */
int member_check(struct store *store, const struct member *member, struct session_refused *refused);

/* Ends that session of the node, or for NULL any. Whichever director has it then hangs up. */
int member_end_session(struct store *store, const char *name, const char *session);
/* For a Node that is deleted. Its lease is remembered. */
int member_revoke(struct store *store, const char *name);

/* nodes.lease, within its limit. */
uint32_t member_lease_ms(void);
/* Returns -EACCES. */
int member_refuse(struct session_refused *refused, enum session_refusal code, const char *format,
    ...) PRINTF_LIKE(3, 4);

#endif
