/* nova-director itself: it holds the listener, prepares the database, and keeps the children. */
#ifndef CONF_DIRECTOR_PARENT_PARENT_H
#define CONF_DIRECTOR_PARENT_PARENT_H

#include "conf/director/child/child.h"

/* The config itself is director.config, as in the children. */
struct parent {
	char file[PATH_MAX]; /* the config's, from the root */
	struct buffer text;
	bool verbose;
	struct event_base *base;
	int listener;
};

extern struct parent parent;

/* state.c. What fails here ends the process, and says why. */

/* Makes state_dir. On SQLite it is then this process's alone. */
void state_claim(void);
/* Returns path. */
const char *state_path(const char *name, char path[PATH_MAX]);
/* Durably, and all at once. */
void state_write(const char *name, struct slice contents, mode_t mode);
bool state_holds(const char *name, struct slice contents);
/* Copies the file to NAME.spare; a link, or no file, has none. A failure is only logged. */
void state_keep_spare(const char *name);
/* Restores a file that is the beginning of its spare, and so has been cut short. */
void state_mend(const char *name, mode_t mode);
void state_sync_folder_of(const char *path);
struct store *state_open(const char *target);
void state_migrate(struct store *store);
/* Appends a new operator's token and a newline. Within a write. */
int state_make_token(struct store *store, struct buffer *line);

/* keys.c */

/* Has the first signer open or make the keys, and writes what a first start writes. */
void keys_establish(struct channel *signer);
/* Gives a later signer the same. */
int keys_hand_over(struct channel *signer);

/* children.c */

/* It calls back once, when all three are ready. */
void children_start(void (*ready)(void));
void children_reap(void);
void children_reload(void);
/* Ends the loop when the last has gone. */
void children_stop(void);

/* commands.c. Each returns an exit status. */
int command_backup(const char *file);
int command_restore(const char *file);
int command_token(const char *none);

#endif
