/* What the director's own processes ask of the model. None has a caller. */
#ifndef CONF_DIRECTOR_MODEL_UPKEEP_H
#define CONF_DIRECTOR_MODEL_UPKEEP_H

#include "privsep/buffer.h"

#define TOKEN_SECRET_SIZE 65

struct controller_turn;
struct store;

/* These three run inside the asker's write transaction. */

/* At the first start of a database: the organisation "default" and its project "default". */
int model_found(struct store *store);
/* Binds user:operator to the cluster, if it is not, and makes a token for it. */
int model_operator_token(struct store *store, char secret[TOKEN_SECRET_SIZE]);
/* Uses up a token of "node:NAME", and gives the name. -EACCES for any other, or a second time. */
int model_redeem_token(struct store *store, struct slice secret, char node[NAME_SIZE]);

/* Moves tasks on. */
int model_reconcile(struct controller_turn *turn);
/* Removes old tasks, replays, tokens and records. */
int model_prune(struct controller_turn *turn);

#endif
