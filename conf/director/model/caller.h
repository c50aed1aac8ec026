/* Who is asking, and what their roles let them do. See nova-tenancy(7). */
#ifndef CONF_DIRECTOR_MODEL_CALLER_H
#define CONF_DIRECTOR_MODEL_CALLER_H

#include "conf/director/model/namespace.h"

#define SUBJECT_SIZE 256
#define TOKEN_ID_SIZE 17
#define CALLER_KEY_SIZE 32

struct store;

enum right {
	RIGHT_READ = 1,       /* every role */
	RIGHT_EDIT = 2,       /* editor, admin: workloads, rules, consoles */
	RIGHT_SECURE = 4,     /* security, admin: runtime policies, and approving */
	RIGHT_ADMINISTER = 8, /* admin: projects and bindings */
	RIGHT_OPERATE = 16,   /* admin of the cluster: organisations, quotas, nodes, tokens */
};

struct caller_grant {
	char scope[NAMESPACE_SIZE];
	uint32_t rights;
};

struct caller {
	char subject[SUBJECT_SIZE];
	char token[TOKEN_ID_SIZE];    /* its id, which is no secret; "" if there is none */
	int64_t expires_ms;           /* of the token */
	uint8_t key[CALLER_KEY_SIZE]; /* made from the token's secret, and stored nowhere */
	struct caller_grant *grants;  /* one for each scope, in their order */
	size_t count;
};

/* For the director's own work. It may do what an operator may. */
extern const struct caller caller_system;

/* These give -EACCES for a token that is unknown, expired, revoked or a node's. */
int caller_authenticate(struct store *store, struct slice bearer, struct caller **caller);
/* Reads its token and roles again, for a long connection. After a failure it may do nothing. */
int caller_refresh(struct store *store, struct caller *caller);
/* With no token: for work that goes on in the subject's name. */
int caller_load(struct store *store, const char *subject, struct caller **caller);
void caller_free(struct caller *caller);

/* Has it any of these rights there? A right in the namespace "" holds everywhere. NULL has none. */
bool caller_may(const struct caller *caller, uint32_t rights, const char *namespace);
/* Has it a role in that namespace, above it or inside it? Then it knows that it exists. */
bool caller_knows(const struct caller *caller, const char *namespace);
bool caller_is_operator(const struct caller *caller);

/* "user:ID" or "node:NAME", where no colon means a user. False if it is neither. */
bool subject_read(const char *text, char subject[SUBJECT_SIZE]);
#define SUBJECT_ADVICE "user:ID, where ID is letters, digits and \"-_.@+\""

#endif
