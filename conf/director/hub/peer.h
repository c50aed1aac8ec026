/*
 * One connection from a node, as the hub's own files share it:
 *
 *   hub.c      its start, its limits and its end
 *   request.c  each frame that it sends
 *   journal.c  what it said, written to the database in batches
 *   deliver.c  its directives and its lease
 */
#ifndef CONF_DIRECTOR_HUB_PEER_H
#define CONF_DIRECTOR_HUB_PEER_H

#include <sys/queue.h>

#include "conf/director/child/child.h"
#include "conf/director/hub/member.h"
#include "conf/session/line.h"

#define PEER_ANONYMOUS_MAX 2048 /* a frame from one with no certificate */

enum peer_state {
	PEER_GREETING,
	PEER_LIVE,
	PEER_LEAVING, /* it has been told its last */
	PEER_GONE,    /* only the journal still has it */
};

/* What outlasts a node's sessions, so that a new one does not bring a new allowance. */
struct account {
	struct peer *live; /* or NULL */
	/* By the clock in microseconds, when what it has used will have been paid for. */
	uint64_t frames_paid, certificates_paid;
};

/* An outcome, or with a result of 0 a report, that is yet to be written. */
struct note {
	STAILQ_ENTRY(note) entry;
	uint32_t kind, result;
	uint64_t revision;
	char name[SESSION_NAME_SIZE];
	char text[];
};

/* A peer's place in a queue, which it is in at most once. */
struct turn {
	TAILQ_ENTRY(turn) entry;
	bool queued;
};

TAILQ_HEAD(turns, turn);

struct peer {
	struct line line;
	struct member member; /* with no name, it showed no certificate */
	struct account *account;
	enum peer_state state;
	struct event *timer;
	time_t expires;      /* its certificate */
	size_t answer_bytes; /* queued since its output was last empty, other than directives */
	bool throttled, warned;
	struct turn in_hub;

	/* The journal's. */
	STAILQ_HEAD(, note) notes;
	size_t note_bytes;
	bool beating; /* a heartbeat is yet to be recorded */
	uint64_t stamp;
	struct turn in_journal;

	/* Delivery's. */
	int64_t cursor; /* of the last directive sent */
	bool synced, behind, lease_due, leased;
	struct session_lease lease;
	struct turn in_delivery;
};

static inline void
turn_join(struct turns *queue, struct turn *turn)
{
	if (!turn->queued)
		TAILQ_INSERT_TAIL(queue, turn, entry);
	turn->queued = true;
}

static inline void
turn_leave(struct turns *queue, struct turn *turn)
{
	if (turn->queued)
		TAILQ_REMOVE(queue, turn, entry);
	turn->queued = false;
}

/* hub.c. Only peer_free() frees a peer, and only the journal and hub.c call it. */

/* The one that is live in this process, or NULL. */
struct peer *peer_find(struct slice node);
/* Gives it its account. False if there is no room for another session. */
bool peer_enrol(struct peer *peer);
void peer_go_live(struct peer *peer);
/* Frees the message. One that does not read its answers is cut off. */
void peer_answer(struct peer *peer, struct message *message);
/* Ends it, once what is queued has been written. */
void peer_dismiss(struct peer *peer);
/* Tells it why, and dismisses it. Of the negative errnos, only -EACCES uses the refusal. */
void peer_fail(struct peer *peer, int error, struct session_refused *refused);
/* Reads from it, or not, as its allowance and the journal permit. */
void peer_pace(struct peer *peer);
void peer_free(struct peer *peer);
uint32_t peer_heartbeat_ms(void);

/* request.c */

void request_take(struct peer *peer, struct message *message);
/* How long it must wait before its next frame is read. */
uint64_t request_debt_ms(const struct peer *peer);

/* journal.c */

void journal_start(void);
/* Writes what it can, and frees the peers that are gone. */
void journal_stop(void);
void journal_note(struct peer *peer, const struct session_outcome *heading, const char *text);
bool journal_is_full(const struct peer *peer);
/* Has its heartbeat, or its end, recorded, and its session checked. */
void journal_visit(struct peer *peer, bool urgent);
void journal_forget(struct peer *peer);

/* deliver.c */

void deliver_start(void);
void deliver_stop(void);
/* Finds the peers that are behind. */
int deliver_survey(void);
/* Sends what it lacks, and then any lease, as soon as it has read what it was sent before. */
void deliver_to(struct peer *peer);
void deliver_forget(struct peer *peer);

#endif
