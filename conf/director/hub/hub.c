#include <stdlib.h>
#include <unistd.h>

#include "conf/director/hub/hub.h"
#include "conf/director/hub/peer.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define STRANGERS_MAX 512 /* connections that are not sessions; the oldest makes room */
#define ANSWERS_UNREAD_MAX ((size_t)4 << 20)
#define BEATS_PER_LEASE 3
#define CHECK_MS 1000 /* the date can jump, so no timer is trusted for longer */

static struct {
	struct hash accounts; /* by name; only nodes that this fleet has certified get one */
	struct turns live, strangers;
	size_t live_count, stranger_count;
	bool running;
} hub;

uint32_t
peer_heartbeat_ms(void)
{
	const uint32_t most = member_lease_ms() / BEATS_PER_LEASE;

	return director.config.nodes_heartbeat < most ? (uint32_t)director.config.nodes_heartbeat
	                                              : most;
}

struct peer *
peer_find(struct slice node)
{
	const struct account *account = hash_get(&hub.accounts, node.data, node.length);

	return account != NULL ? account->live : NULL;
}

static void
set_state(struct peer *peer, enum peer_state state)
{
	if (peer->state == PEER_LIVE) {
		turn_leave(&hub.live, &peer->in_hub);
		hub.live_count--;
		peer->account->live = NULL;
		deliver_forget(peer);
		journal_visit(peer, true);
	} else if (peer->in_hub.queued) {
		turn_leave(&hub.strangers, &peer->in_hub);
		hub.stranger_count--;
	}
	peer->state = state;
	if (state == PEER_LIVE) {
		turn_join(&hub.live, &peer->in_hub);
		hub.live_count++;
		peer->account->live = peer;
	} else if (state != PEER_GONE) {
		turn_join(&hub.strangers, &peer->in_hub);
		hub.stranger_count++;
		director_timer_set(peer->timer, director.config.nodes_greeting);
	}
}

void
peer_free(struct peer *peer)
{
	journal_forget(peer);
	event_free(peer->timer);
	free(peer);
}

/* Only from the loop: the peer may be freed. */
static void
hang_up(struct peer *peer, const char *why)
{
	if (peer->state == PEER_LIVE)
		log_info("node %s has left: %s", peer->member.name, why);
	line_close(&peer->line);
	event_del(peer->timer);
	set_state(peer, PEER_GONE);
	if (!peer->in_journal.queued)
		peer_free(peer);
}

void
peer_dismiss(struct peer *peer)
{
	if (peer->state >= PEER_LEAVING)
		return;
	set_state(peer, PEER_LEAVING);
	line_finish(&peer->line);
}

static void
peer_refuse(struct peer *peer, const struct session_refused *refused)
{
	char address[ADDRESS_TEXT_SIZE];
	struct message message;

	if (peer->state >= PEER_LEAVING)
		return;
	log_warn("refused node %s at %s: %s",
	    peer->member.name[0] != '\0' ? peer->member.name : "with no certificate",
	    address_format(&peer->member.address, address), refused->why);
	session_put_refused(&message, refused);
	line_send(&peer->line, &message);
	peer_dismiss(peer);
}

void
peer_fail(struct peer *peer, int error, struct session_refused *refused)
{
	if (error != -EACCES)
		member_refuse(refused, REFUSED_UNAVAILABLE,
		    "this director cannot reach its database or its signer");
	peer_refuse(peer, refused);
}

static bool
is_deaf(const struct peer *peer)
{
	return peer->answer_bytes > ANSWERS_UNREAD_MAX &&
	    buffer_length(&peer->line.output) > ANSWERS_UNREAD_MAX;
}

void
peer_answer(struct peer *peer, struct message *message)
{
	struct session_refused refused;

	peer->answer_bytes += buffer_length(&message->bytes);
	line_send(&peer->line, message);
	if (is_deaf(peer))
		peer_fail(peer, member_refuse(&refused, REFUSED_INVALID, "it reads no answers"),
		    &refused);
}

bool
peer_enrol(struct peer *peer)
{
	const char *name = peer->member.name;

	peer->account = hash_get(&hub.accounts, name, strlen(name));
	if (peer->account == NULL &&
	    ((peer->account = calloc(1, sizeof(*peer->account))) == NULL ||
	        hash_put(&hub.accounts, name, strlen(name), peer->account) != 0))
		log_fatal("out of memory");
	return peer->account->live != NULL || hub.live_count < director.config.nodes_sessions;
}

void
peer_go_live(struct peer *peer)
{
	struct peer *earlier = peer->account->live;
	struct session_refused refused;

	if (earlier != NULL)
		peer_fail(
		    earlier, member_check(director.store, &earlier->member, &refused), &refused);
	set_state(peer, PEER_LIVE);
	peer->line.frame_max = SESSION_UP_MAX;
	director_timer_set(peer->timer, 0);
}

void
peer_pace(struct peer *peer)
{
	if (peer->state != PEER_LIVE)
		return;
	const uint64_t debt = request_debt_ms(peer);
	const bool paused = debt > 0 || journal_is_full(peer);

	if (debt > 0)
		director_timer_set(peer->timer, debt < CHECK_MS ? debt : CHECK_MS);
	if (debt > 0 && !peer->throttled)
		log_warn("node %s sends more than nodes.frame_rate allows, and is slowed down",
		    peer->member.name);
	peer->throttled |= debt > 0;
	/* Its silence was our doing. */
	if (peer->line.paused)
		peer->line.heard_ms = clock_ms();
	line_pause(&peer->line, paused);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	struct peer *peer = argument;
	struct session_refused refused;

	if (peer->state != PEER_LIVE) {
		hang_up(peer, "");
	} else if (!peer->line.paused && clock_ms() - peer->line.heard_ms > member_lease_ms()) {
		hang_up(peer, "it has fallen silent");
	} else if (time(NULL) > peer->expires) {
		member_refuse(&refused, REFUSED_UNAVAILABLE, "the node's certificate has expired");
		peer_refuse(peer, &refused);
	} else {
		director_timer_set(
		    peer->timer, peer_heartbeat_ms() < CHECK_MS ? peer_heartbeat_ms() : CHECK_MS);
		peer_pace(peer);
	}
}

static void
on_frame(struct line *line, struct message *message)
{
	struct peer *peer = CONTAINER_OF(line, struct peer, line);

	request_take(peer, message);
	peer_pace(peer);
}

static void
on_drained(struct line *line)
{
	struct peer *peer = CONTAINER_OF(line, struct peer, line);

	peer->answer_bytes = 0;
	deliver_to(peer);
}

static void
on_closed(struct line *line, const char *why)
{
	hang_up(CONTAINER_OF(line, struct peer, line), why);
}

/* Leaves it nameless unless the director's root has certified it as a node. */
static void
identify(struct peer *peer, const SSL *tls)
{
	const X509 *certificate = SSL_get0_peer_certificate(tls);
	char name[NAME_SIZE];
	uint8_t *der = NULL;
	struct tm end;

	if (certificate == NULL || SSL_get_verify_result(tls) != X509_V_OK ||
	    X509_NAME_get_text_by_NID(
	        X509_get_subject_name(certificate), NID_commonName, name, sizeof(name)) <= 0 ||
	    !session_is_node_name(name) ||
	    ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) != 1)
		return;
	const int length = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der);

	if (length <= 0)
		return;
	sign_digest((struct slice){ (const char *)der, (size_t)length }, peer->member.key);
	OPENSSL_free(der);
	memcpy(peer->member.name, name, sizeof(name));
	peer->expires = timegm(&end);
}

static struct peer *
first_of(const struct turns *queue)
{
	return TAILQ_EMPTY(queue) ? NULL : CONTAINER_OF(TAILQ_FIRST(queue), struct peer, in_hub);
}

void
hub_accept(int fd, SSL *tls, const struct address *peer_address)
{
	static const struct line_kind kind = { on_frame, on_drained, on_closed };
	struct peer *peer = hub.running ? calloc(1, sizeof(*peer)) : NULL;

	if (peer == NULL) {
		SSL_free(tls);
		close(fd);
		return;
	}
	while (hub.stranger_count >= STRANGERS_MAX)
		hang_up(first_of(&hub.strangers), "");
	STAILQ_INIT(&peer->notes);
	peer->member.address = *peer_address;
	peer->timer = director_timer(on_timer, peer);
	identify(peer, tls);
	if (line_open(&peer->line, director.base, tls, &kind) != 0) {
		peer_free(peer);
		return;
	}
	if (peer->member.name[0] == '\0')
		peer->line.frame_max = PEER_ANONYMOUS_MAX;
	set_state(peer, PEER_GREETING);
}

int
hub_send_console(const char *node, uint64_t id, struct slice bytes)
{
	struct peer *peer = peer_find(slice_of(node));
	struct message message;

	if (peer == NULL)
		return -ENOTCONN;
	if (bytes.length > SESSION_CONSOLE_MAX)
		return -EMSGSIZE;
	/* At half the limit, so that consoles cannot cost a node its session. */
	if (peer->answer_bytes > ANSWERS_UNREAD_MAX / 2 &&
	    buffer_length(&peer->line.output) > ANSWERS_UNREAD_MAX / 2)
		return -ENOBUFS;
	session_put_console(&message, &(struct session_console){ id, bytes });
	peer_answer(peer, &message);
	return 0;
}

static void
on_session_ended(void *argument, struct slice node)
{
	struct peer *peer = peer_find(node);

	if (peer != NULL)
		journal_visit(peer, true);
}

void
hub_start(void)
{
	TAILQ_INIT(&hub.live);
	TAILQ_INIT(&hub.strangers);
	hub.running = true;
	journal_start();
	deliver_start();
	store_listen(director.store, TOPIC_SESSION, on_session_ended, NULL);
}

void
hub_stop(void)
{
	if (!hub.running)
		return;
	hub.running = false;
	while (hub.live_count > 0)
		hang_up(first_of(&hub.live), "this director is stopping");
	while (hub.stranger_count > 0)
		hang_up(first_of(&hub.strangers), "");
	journal_stop();
	deliver_stop();
	hash_free(&hub.accounts, free);
}
