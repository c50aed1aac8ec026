/*
 * A node is sent all that it lacks at once, as one statement sees it, and no more until it has read
 * that. So a slow node skips revisions instead of queueing them.
 */
#include <stdio.h>

#include "conf/director/hub/peer.h"
#include "conf/director/signer/signer.h"

#define PEERS_PER_TURN 32
#define UNREAD_MAX ((size_t)256 << 10)
#define RETRY_MS 250

static struct {
	struct turns queue;
	struct event *timer; /* NULL once stopped */
	int64_t cursor;      /* of the last directive that a survey saw */
	bool stale;          /* some were written since */
} delivery;

static void
send_lease(struct peer *peer)
{
	struct message message;

	if (!peer->lease_due)
		return;
	peer->lease_due = false;
	peer->leased = true;
	session_put_lease(&message, &peer->lease);
	peer_answer(peer, &message);
}

static void
send_directive(struct peer *peer, struct session_directive *directive, const char *name)
{
	struct message message;

	snprintf(directive->name, sizeof(directive->name), "%s", name);
	session_put_directive(&message, directive);
	line_send(&peer->line, &message);
}

static void
send_rows(struct peer *peer, const struct store_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++) {
		const int64_t written = store_rows_number(rows, i, 4);
		struct session_directive directive = {
			.kind = (uint32_t)store_rows_number(rows, i, 0),
			.revision = (uint64_t)store_rows_number(rows, i, 2),
			.withdrawn = store_rows_number(rows, i, 3) == DIRECTIVE_WITHDRAWING,
			.body = store_rows_bytes(rows, i, 5),
		};

		send_directive(peer, &directive, store_rows_text(rows, i, 1));
		if (written > peer->cursor)
			peer->cursor = written;
	}
}

/* The session is checked in the same moment: an empty snapshot would stop the node's pods. */
static int
read_lacking(const struct peer *peer, struct store_rows *rows, struct session_refused *refused)
{
	int error = store_begin_read(director.store);

	*rows = (struct store_rows){ 0 };
	if (error != 0)
		return error;
	if ((error = member_check(director.store, &peer->member, refused)) == 0)
		error = store_query(director.store, rows,
		    "SELECT kind, name, revision, state, written, body FROM directives"
		    " LEFT JOIN directive_bodies USING (node, kind, name)"
		    " WHERE node = ? AND written > ? AND state <= ? ORDER BY kind, written",
		    STORE_TEXT(peer->member.name), STORE_NUMBER(peer->cursor),
		    STORE_NUMBER(DIRECTIVE_WITHDRAWING));
	return store_end(director.store, error);
}

static void
catch_up(struct peer *peer)
{
	struct session_directive trust = { DIRECTIVE_TRUST, .revision = 1, .body = signer_trust() };
	struct session_refused refused;
	struct store_rows rows;
	struct message message;
	const int error = read_lacking(peer, &rows, &refused);

	if (error != 0 || trust.body.length == 0) {
		store_rows_free(&rows);
		peer_fail(peer, error, &refused);
		return;
	}
	if (!peer->synced)
		send_directive(peer, &trust, "trust");
	send_rows(peer, &rows);
	store_rows_free(&rows);
	if (!peer->synced) {
		message_start(&message, SESSION_SYNCED);
		line_send(&peer->line, &message);
	}
	peer->synced = true;
	peer->behind = false;
	send_lease(peer);
}

void
deliver_to(struct peer *peer)
{
	if (peer->state != PEER_LIVE)
		return;
	if (!peer->behind) {
		send_lease(peer);
	} else if (buffer_length(&peer->line.output) < UNREAD_MAX) {
		turn_join(&delivery.queue, &peer->in_delivery);
		director_timer_set(delivery.timer, 0);
	}
}

void
deliver_forget(struct peer *peer)
{
	turn_leave(&delivery.queue, &peer->in_delivery);
}

int
deliver_survey(void)
{
	struct store_rows rows;
	const int error = store_query(director.store, &rows,
	    "SELECT node, written FROM directives WHERE written > ? ORDER BY written",
	    STORE_NUMBER(delivery.cursor));

	for (size_t i = 0; i < rows.count; i++) {
		struct peer *peer = peer_find(slice_of(store_rows_text(&rows, i, 0)));

		delivery.cursor = store_rows_number(&rows, i, 1);
		if (peer != NULL && delivery.cursor > peer->cursor) {
			peer->behind = true;
			deliver_to(peer);
		}
	}
	store_rows_free(&rows);
	delivery.stale &= error != 0;
	return error;
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	if (delivery.stale)
		deliver_survey();
	for (uint32_t i = 0; i < PEERS_PER_TURN && !TAILQ_EMPTY(&delivery.queue); i++) {
		struct peer *peer =
		    CONTAINER_OF(TAILQ_FIRST(&delivery.queue), struct peer, in_delivery);

		deliver_forget(peer);
		catch_up(peer);
	}
	if (!TAILQ_EMPTY(&delivery.queue))
		director_timer_set(delivery.timer, 0);
	else if (delivery.stale)
		director_timer_set(delivery.timer, RETRY_MS);
}

static void
on_written(void *argument, struct slice payload)
{
	delivery.stale = true;
	if (delivery.timer != NULL)
		director_timer_set(delivery.timer, 0);
}

void
deliver_start(void)
{
	TAILQ_INIT(&delivery.queue);
	delivery.timer = director_timer(on_timer, NULL);
	delivery.cursor = 0;
	store_listen(director.store, TOPIC_DIRECTIVES, on_written, NULL);
}

void
deliver_stop(void)
{
	event_free(delivery.timer);
	delivery.timer = NULL;
}
