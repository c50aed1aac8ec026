/*
 * What each node is told, and what it has answered. The controller writes directives, within its
 * write transaction; once that commits, whichever director has the node's session sends them.
 *
 * Outcomes, reports and sessions are not in the store's change log. When one changes, the hub
 * wakes the controller, and directive_news() says which.
 */
#ifndef CONF_DIRECTOR_HUB_DIRECTIVE_H
#define CONF_DIRECTOR_HUB_DIRECTIVE_H

#include "conf/session/session.h"

#define DIRECTIVE_BUNDLE_NAME "bundle"

#define KIND_NODE "Node"

struct controller_turn;
struct store;

extern const struct kind kind_node;

struct directive_order {
	const char *node;
	enum directive_kind kind;
	const char *name;
	uint64_t revision; /* above the last; 0 for directive_next_revision() */
	struct slice body;
	/* The owner's own, never sent: such as a digest of the inputs. May be NULL. */
	const char *note;
	/* If not NULL, the node may have this workload's certificates while this stands. */
	const char *tenant, *workload;
};

enum directive_state {
	DIRECTIVE_PENDING,     /* this revision has no outcome yet */
	DIRECTIVE_APPLIED,     /* it is in force */
	DIRECTIVE_FAILED,      /* see "why" */
	DIRECTIVE_WITHDRAWING, /* the node has not yet said that it is gone */
	DIRECTIVE_REMOVED,     /* it has. The row is pruned an hour later */
};

/* Borrowed, for the length of a visit. */
struct directive {
	const char *node, *name, *note, *why;
	enum directive_kind kind;
	enum directive_state state;
	uint64_t revision;
	uint64_t applied; /* the newest revision that the node has applied, or 0 */
	struct slice
	    report; /* the node's last, a JSON object, or empty. Only "address" is checked */
};

/* A result other than 0 ends the walk, and is returned. A visitor may use the store. */
typedef int directive_visitor(const struct directive *directive, void *context);

/* The greater of the last + 1 and the database's time in milliseconds. */
int directive_next_revision(struct store *store, const char *node, enum directive_kind kind,
    const char *name, uint64_t *revision);
/*
 * Makes or replaces it, or gives -ESTALE for an old revision. The report stays, unless it had been
 * withdrawn.
 */
int directive_put(struct store *store, const struct directive_order *order);
/* Succeeds, too, if there is none or it is withdrawn already. */
int directive_withdraw(
    struct store *store, const char *node, enum directive_kind kind, const char *name);
/* A NULL node or name, or a kind of 0, matches any. */
int directive_each(struct store *store, const char *node, enum directive_kind kind,
    const char *name, directive_visitor *visit, void *context);
/* Those whose outcome or report came after the cursor, which it advances. Start it at 0. */
int directive_news(struct store *store, uint64_t *cursor, directive_visitor *visit, void *context);

/*
 * A node that has joined. Its description and "connected" are also in its Node's status, and so in
 * the change log. Deleting a Node revokes it, and drops its directives.
 */
struct presence {
	const char *node;
	bool connected;     /* it has a session that is not silent */
	int64_t silent_ms;  /* since its last heartbeat was recorded */
	int64_t overdue_ms; /* since its last lease ran out at the latest; negative until then */
	bool barred;        /* it has joined anew, and the name's last holder may have a lease */
};

typedef int presence_visitor(const struct presence *presence, void *context);

/*
 * That node, or all for NULL, by the database's clock. To fence, ask in the transaction that
 * withdraws the pod: no lease is granted between the two. A deleted node is given only by its name,
 * until an hour after its lease: its pods may run until that ends.
 */
int presence_each(struct store *store, const char *node, presence_visitor *visit, void *context);
/* Marks silent nodes, and prunes. */
int presence_reconcile(struct controller_turn *turn);

#endif
