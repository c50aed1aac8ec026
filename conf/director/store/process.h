/* What only a process's start-up and main loop need of the store. */
#ifndef CONF_DIRECTOR_STORE_PROCESS_H
#define CONF_DIRECTOR_STORE_PROCESS_H

#include "conf/director/store/store.h"

struct store_hooks {
	/* Call store_dispatch() soon, though not from within this call. */
	void (*pending)(void);
	/* On SQLite, has the signal given to store_receive() in every process. Default: in this. */
	void (*relay)(const char *topic, struct slice payload);
};

static inline bool
store_is_postgres(const char *target)
{
	return strncmp(target, "postgresql://", 13) == 0 || strncmp(target, "postgres://", 11) == 0;
}

/* 1 if it has no tables, 0 if it has. */
int store_is_empty(struct store *store);
/* Starts to hear other processes' signals. */
int store_attach(struct store *store, const struct store_hooks *hooks);
/* When it is readable, call store_dispatch(). It is -1 on SQLite. */
int store_descriptor(const struct store *store);
void store_receive(struct store *store, const char *topic, struct slice payload);
/* Calls the listeners of the signals that have come. */
void store_dispatch(struct store *store);
/* It is for good. The "pending" hook is called when it happens. */
bool store_is_lost(const struct store *store);
/* 1 if this connection is now the elected one, for as long as it lasts; 0 if another is. */
int store_elect(struct store *store);

/*
 * Copies one moment of a database to an empty one, all or nothing. Gives
 * -EEXIST if the second has tables, -ENODATA if the first is no director's, or -EPROTO.
 */
int store_copy(struct store *from, struct store *to);
/* A backup is an SQLite file with no log beside it, so that it can be read from anywhere. */
int store_make_whole(struct store *store);
/* Only to read, once it has been checked from end to end. Otherwise as store_open(). */
int store_open_backup(const char *file, struct store **store, struct buffer *why);

#endif
