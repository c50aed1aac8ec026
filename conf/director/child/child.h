/*
 * The start and the event loop of the director's three children.
 *
 *   director_init(DIRECTOR_SERVER, argc, argv);
 *   ... whatever must open a file, such as OpenSSL's start ...
 *   director_lock(calls, COUNT(calls));
 *   ... events on director.base ...
 *   director_run();
 *
 * A child that cannot go on exits, and the parent starts another. The signer takes the other two
 * with it, so their channel to it never changes.
 */
#ifndef CONF_DIRECTOR_CHILD_CHILD_H
#define CONF_DIRECTOR_CHILD_CHILD_H

#include "conf/director/child/config.h"
#include "conf/director/store/store.h"
#include "privsep/jail.h"
#include "privsep/link.h"

#define DIRECTOR_SEAL_SIZE 32
#define DIRECTOR_ID_SIZE 33

enum director_role {
	DIRECTOR_SIGNER,
	DIRECTOR_SERVER,
	DIRECTOR_CONTROLLER,
	DIRECTOR_ROLE_COUNT,
};

struct director {
	enum director_role role;
	struct event_base *base;
	struct director_config config;
	char id[DIRECTOR_ID_SIZE]; /* random hex: this process, among all directors' */
	char host[HOST_SIZE];      /* the machine's name */
	/* The signer has none of these three. */
	struct store *store;
	struct channel signer; /* for channel_call() */
	int listener;          /* the server's: listening, and non-blocking */
	/* Optional, and set before director_run(). */
	void (*reloaded)(void); /* the config has changed */
	void (*stop)(void);     /* in place of ending the loop at once; it has 5 s to do so */
	/* The signer's: a new channel from that child, which it now owns, in place of the last. */
	void (*peer)(enum director_role role, int fd);
};

/* The one child that this process is. A unit test may fill in what it needs. */
extern struct director director;

/* Drops capabilities, reads the config, makes the loop, and waits until the database answers. */
void director_init(enum director_role role, int argc, char **argv);
/*
 * Landlock and seccomp. These calls are allowed beside jail.h's common ones and the store's. No
 * child can make a socket, or open any file but SQLite's.
 */
void director_lock(const struct jail_call *calls, size_t count);
/* Tells the parent that it is ready, and runs the loop. Exits at event_base_loopbreak(). */
_Noreturn void director_run(void);

/* A timer on the loop, for event_free(). Both exit if memory has run out. */
struct event *director_timer(event_callback_fn callback, void *argument);
void director_timer_set(struct event *timer, uint64_t wait_ms);

/*
 * The signer calls this once, between director_lock() and director_run(). The seal has
 * DIRECTOR_SEAL_SIZE bytes, or none. "kept" is what the database holds, and is empty at the first
 * start. The opener appends the director's root in PEM, for ca.crt, and fills "keep", up to 32 KiB,
 * only to replace what is kept. No other director can do so meanwhile. One that fails logs why.
 */
typedef int director_key_opener(
    struct slice seal, struct slice kept, struct buffer *keep, struct buffer *root);
void director_open_keys(director_key_opener *opener);

#endif
