/* Between nova-director and its children. A child's only argument is "start", or "verbose". */
#ifndef CONF_DIRECTOR_CHILD_PARENT_H
#define CONF_DIRECTOR_CHILD_PARENT_H

#define DIRECTOR_ROLE_NAMES "signer", "server", "controller"
#define DIRECTOR_STOP_MS 5000

enum {
	DIRECTOR_FD_PARENT = 3,
	DIRECTOR_FD_LISTENER, /* the server's only */
};

enum parent_message {
	/* To a child. */
	PARENT_CONFIG = 1, /* the file's name, its text. The first message, and at each reload */
	PARENT_KEYS,       /* seal, kept. The signer answers with the same type: keep, root */
	PARENT_PEER,       /* the other end's role, descriptor. It answers PARENT_CONNECTED too */
	/* From a child. */
	PARENT_CONNECTED, /* to the database, so whoever had this role may go */
	PARENT_READY,
	PARENT_LOST, /* the database. The child goes on refusing until another has connected */
	/* Both ways, on SQLite. */
	PARENT_SIGNAL, /* topic, payload */
};

#endif
