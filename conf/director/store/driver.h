/* The store's own: its state, and what differs between the two databases. */
#ifndef CONF_DIRECTOR_STORE_DRIVER_H
#define CONF_DIRECTOR_STORE_DRIVER_H

#include "conf/director/store/object.h"
#include "conf/director/store/process.h"

#define STORE_DEPTH_MAX 8
#define STORE_CHANNEL_FACT "channel"

struct store_driver {
	int (*open)(struct store *store, const char *target, struct buffer *why);
	void (*close)(struct store *store);
	/* As store_run(), with values that have been checked. */
	int (*run)(struct store *store, struct store_rows *rows, const char *sql,
	    const struct store_value *values, size_t count);
	/* Any number of statements, with no values and no result. */
	int (*script)(struct store *store, const char *sql);
	/* Optional. Passes what has come to store_receive(). */
	void (*poll)(struct store *store);
	/* Optional. The database carries signals itself. */
	int (*notify)(struct store *store, const char *topic, struct slice payload);

	const char *begin, *begin_read, *begin_migration;
	const char *take_clock; /* gives the revision */
	const char *now, *elect, *listen;
	const char *tables; /* gives their names */
	const char *text_type, *bytes_type;
};

extern const struct store_driver store_sqlite, store_postgres;

/* What an inner rollback goes back to. */
struct store_level {
	bool writes, changed;
	int64_t revision;
	size_t outbox_length;
};

struct store_subscription {
	const char *topic;
	store_listener *listener;
	void *argument;
};

struct store {
	const struct store_driver *driver;
	void *connection;
	int fd;
	uint64_t patience_ms;
	bool read_only, lost;

	/* The open transaction. */
	uint32_t depth;
	struct store_level levels[STORE_DEPTH_MAX];
	int spoiled;
	bool changed; /* an object */
	int64_t revision, now;

	struct buffer outbox, inbox; /* of signals */
	struct store_hooks hooks;
	struct store_subscription *subscriptions;
	size_t subscription_count;
	struct arena arena;
};

/* Copies the value. A driver sets "columns" first, and counts each row once it is whole. */
void store_rows_add(struct store_rows *rows, size_t column, struct store_value value);
int store_script(struct store *store, const char *sql);
/* The first cell of the result, or a negative errno. */
int64_t store_number(struct store *store, const char *sql, const struct store_value *values);
/* Starts an outermost transaction with this SQL, and without the clock. */
int store_begin_with(struct store *store, const char *sql, bool writes);
bool store_is_writing(const struct store *store);
void store_lose(struct store *store, const char *reason);

/* Sends what the outbox holds, and empties it. */
int store_send_signals(struct store *store);

int store_log_change(struct store *store, const struct store_change *change);
int store_prune_changes(struct store *store);

/* Within a migration's transaction: applies those that "like" has, or all if that is NULL. */
int store_apply_migrations(struct store *store, struct store *like);

#endif
