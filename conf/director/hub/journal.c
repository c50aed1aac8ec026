/* Many nodes' heartbeats, outcomes and reports share one transaction: one wait for the disk. */
#include <stdlib.h>

#include "conf/director/controller/controller.h"
#include "conf/director/hub/peer.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define URGENT_MS 4
#define RETRY_MS 250
#define WRITES_PER_BEAT 4
#define BATCH_PEERS 64
#define BATCH_BYTES ((size_t)256 << 10) /* of notes, each of which is 350 at least */
#define PEER_BYTES ((size_t)128 << 10)  /* with more, it is not read until they are written */
#define MARKS_8 "?, ?, ?, ?, ?, ?, ?, ?"
#define MARKS_32 MARKS_8 ", " MARKS_8 ", " MARKS_8 ", " MARKS_8
#define SESSIONS " WHERE session IN (" MARKS_32 ", " MARKS_32 ")"
#define ONE " WHERE node = ? AND kind = ? AND name = ?"

struct entry {
	struct peer *peer;
	bool current; /* its session is still the node's */
	bool barred;  /* from a lease, for now */
};

struct sitting {
	struct entry entries[BATCH_PEERS];
	size_t count;
	int64_t now, revision;
	uint32_t lease_ms;
};

static struct {
	struct turns queue;
	struct event *timer;
	uint64_t due_ms; /* or 0 */
} journal;

static void
schedule(uint64_t wait_ms)
{
	const uint64_t due = clock_ms() + wait_ms;

	if (journal.due_ms != 0 && journal.due_ms <= due)
		return;
	journal.due_ms = due;
	director_timer_set(journal.timer, wait_ms);
}

void
journal_visit(struct peer *peer, bool urgent)
{
	turn_join(&journal.queue, &peer->in_journal);
	schedule(urgent ? URGENT_MS : peer_heartbeat_ms() / WRITES_PER_BEAT);
}

void
journal_note(struct peer *peer, const struct session_outcome *heading, const char *text)
{
	const size_t size = strlen(text) + 1;
	struct note *note = malloc(sizeof(*note) + size);

	if (note == NULL)
		log_fatal("out of memory");
	note->kind = heading->kind;
	note->result = heading->result;
	note->revision = heading->revision;
	memcpy(note->name, heading->name, sizeof(note->name));
	memcpy(note->text, text, size);
	STAILQ_INSERT_TAIL(&peer->notes, note, entry);
	peer->note_bytes += sizeof(*note) + size;
	journal_visit(peer, true);
}

bool
journal_is_full(const struct peer *peer)
{
	return peer->note_bytes >= PEER_BYTES;
}

void
journal_forget(struct peer *peer)
{
	for (struct note *note; (note = STAILQ_FIRST(&peer->notes)) != NULL; free(note))
		STAILQ_REMOVE_HEAD(&peer->notes, entry);
	peer->note_bytes = 0;
	turn_leave(&journal.queue, &peer->in_journal);
}

/* Fills BATCH_PEERS values, so that a statement has one text. Returns whether any is a session. */
static bool
list_sessions(const struct sitting *sitting, bool beating, struct store_value *values)
{
	bool any = false;

	for (size_t i = 0; i < BATCH_PEERS; i++) {
		const struct peer *peer = i < sitting->count ? sitting->entries[i].peer : NULL;
		const bool listed = peer != NULL && (peer->beating || !beating);

		values[i] = STORE_TEXT(listed ? peer->member.session : "none");
		any |= listed;
	}
	return any;
}

static int
check_sessions(struct sitting *sitting)
{
	struct store_value values[BATCH_PEERS + 1] = { 0 };
	struct store_rows rows;

	list_sessions(sitting, false, values);
	const int error =
	    store_run(director.store, &rows, "SELECT session, barred FROM nodes" SESSIONS, values);

	for (size_t row = 0; row < rows.count; row++) {
		for (size_t i = 0; i < sitting->count; i++) {
			struct entry *entry = &sitting->entries[i];

			if (strcmp(entry->peer->member.session, store_rows_text(&rows, row, 0)) !=
			    0)
				continue;
			entry->current = true;
			entry->barred = store_rows_number(&rows, row, 1) > sitting->now;
		}
	}
	store_rows_free(&rows);
	return error;
}

/* Returns a count. */
static int
write_heartbeats(const struct sitting *sitting)
{
	const int64_t end = sitting->now + sitting->lease_ms;
	struct store_value values[3 + BATCH_PEERS + 1] = { STORE_NUMBER(sitting->now),
		STORE_NUMBER(end), STORE_NUMBER(end) };

	if (!list_sessions(sitting, true, values + 3))
		return 0;
	return store_run(director.store, NULL, "UPDATE nodes SET " MEMBER_HEARD SESSIONS, values);
}

/* Each statement touches only a directive of that node, and only to change it. Returns a count. */
static int
write_note(const struct sitting *sitting, const char *node, const struct note *note)
{
	const struct store_value news = STORE_NUMBER(sitting->revision),
	                         text = STORE_TEXT(note->text), owner = STORE_TEXT(node),
	                         kind = STORE_NUMBER(note->kind), name = STORE_TEXT(note->name),
	                         revision = STORE_NUMBER(note->revision),
	                         withdrawing = STORE_NUMBER(DIRECTIVE_WITHDRAWING),
	                         applied = STORE_NUMBER(DIRECTIVE_APPLIED),
	                         failed = STORE_NUMBER(DIRECTIVE_FAILED);

	switch (note->result) {
	case OUTCOME_APPLIED: /* perhaps of a revision that has been replaced since */
		return store_execute(director.store,
		    "UPDATE directives SET answered = ?, applied = ?, why = '',"
		    " state = CASE WHEN revision = ? THEN ? ELSE state END" ONE
		    " AND ((revision = ? AND state < ? AND state <> ?)"
		    " OR (revision > ? AND applied < ? AND state = ?))",
		    news, revision, revision, applied, owner, kind, name, revision, withdrawing,
		    applied, revision, revision, STORE_NUMBER(DIRECTIVE_PENDING));
	case OUTCOME_FAILED:
		return store_execute(director.store,
		    "UPDATE directives SET answered = ?, state = ?, why = ?" ONE
		    " AND revision = ? AND state < ? AND (state <> ? OR why <> ?)",
		    news, failed, text, owner, kind, name, revision, withdrawing, failed, text);
	case OUTCOME_REMOVED:
		return store_execute(director.store,
		    "UPDATE directives SET answered = ?, state = ?, removed = ?" ONE
		    " AND revision = ? AND state = ?",
		    news, STORE_NUMBER(DIRECTIVE_REMOVED), STORE_NUMBER(sitting->now), owner, kind,
		    name, revision, withdrawing);
	default:
		return store_execute(director.store,
		    "UPDATE directives SET answered = ?, report = ?" ONE
		    " AND state <= ? AND report <> ?",
		    news, text, owner, kind, name, withdrawing, text);
	}
}

static int
write_entries(struct sitting *sitting)
{
	bool news = false;
	int error = check_sessions(sitting);

	if (error == 0)
		error = write_heartbeats(sitting);
	for (size_t i = 0; error >= 0 && i < sitting->count; i++) {
		const struct peer *peer = sitting->entries[i].peer;
		const struct note *note;

		if (!sitting->entries[i].current)
			continue;
		STAILQ_FOREACH (note, &peer->notes, entry) {
			if (sitting->revision == 0)
				sitting->revision = store_next_revision(director.store);
			if ((error = write_note(sitting, peer->member.name, note)) < 0)
				return error;
			news |= error > 0;
		}
		if (peer->state != PEER_LIVE)
			error = member_end_session(
			    director.store, peer->member.name, peer->member.session);
	}
	if (error < 0)
		return error;
	return news ? controller_wake(director.store) : 0;
}

static void
conclude(const struct sitting *sitting, const struct entry *entry, bool surveyed)
{
	struct peer *peer = entry->peer;
	struct session_refused refused;

	journal_forget(peer);
	if (peer->state == PEER_GONE) {
		peer_free(peer);
	} else if (peer->state == PEER_LIVE && !entry->current) {
		peer_fail(peer, member_check(director.store, &peer->member, &refused), &refused);
	} else if (peer->state == PEER_LIVE) {
		if (peer->beating && surveyed) {
			peer->lease = (struct session_lease){ peer->stamp,
				entry->barred ? 0 : sitting->lease_ms };
			peer->lease_due = true;
			deliver_to(peer);
		}
		peer->beating = false;
		peer_pace(peer);
	}
}

/* After a failure, all is still queued. */
static int
sit(void)
{
	struct sitting sitting = { .lease_ms = member_lease_ms() };
	struct turn *turn;
	size_t bytes = 0;

	TAILQ_FOREACH (turn, &journal.queue, entry) {
		struct peer *peer = CONTAINER_OF(turn, struct peer, in_journal);

		sitting.entries[sitting.count++].peer = peer;
		bytes += peer->note_bytes;
		if (sitting.count == BATCH_PEERS || bytes >= BATCH_BYTES)
			break;
	}
	int error = sitting.count > 0 ? store_begin(director.store) : 0;

	if (error != 0 || sitting.count == 0)
		return error;
	sitting.now = store_now(director.store);
	if ((error = store_end(director.store, write_entries(&sitting))) != 0)
		return error;
	/* A lease must not overtake the withdrawal of a pod that has been placed elsewhere. */
	const bool surveyed = deliver_survey() == 0;

	for (size_t i = 0; i < sitting.count; i++)
		conclude(&sitting, &sitting.entries[i], surveyed);
	return 0;
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	journal.due_ms = 0;
	if (sit() != 0)
		schedule(RETRY_MS);
	else if (!TAILQ_EMPTY(&journal.queue))
		schedule(1);
}

void
journal_start(void)
{
	TAILQ_INIT(&journal.queue);
	journal.timer = director_timer(on_timer, NULL);
	journal.due_ms = 0;
}

void
journal_stop(void)
{
	while (!TAILQ_EMPTY(&journal.queue) && sit() == 0)
		continue;
	while (!TAILQ_EMPTY(&journal.queue))
		peer_free(CONTAINER_OF(TAILQ_FIRST(&journal.queue), struct peer, in_journal));
	event_free(journal.timer);
}
