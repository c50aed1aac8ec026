#include <inttypes.h>
#include <stdio.h>

#include "privsep/clock.h"
#include "privsep/control.h"
#include "privsep/place.h"
#include "proxy/child/frame.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/fleet/director_node.h"
#include "proxy/engine/fleet/director_policy.h"
#include "proxy/engine/fleet/placed.h"
#include "proxy/engine/vpc/overlay.h"

#define RETRY_MS 20        /* for a liaison that is behind */
#define OFFER_WAIT_MS 2000 /* for nova-place, before the node greets without its word */

static struct link liaison;
static uint64_t told_reloads; /* engine.reloads + 1, when the liaison was last configured */

/* As the liaison has told it. */
static enum liaison_state state;
static char address[HOST_SIZE + 8], failure[SESSION_TEXT_SIZE];
static uint64_t state_since, sessions;

/* Of this session. */
static json_t *described;
static bool synced;
static uint32_t last_kind; /* of its snapshot so far */
static uint64_t lease_end;

bool
director_is_configured(void)
{
	return engine.ruleset->config.director.server_count > 0;
}

static bool
send_frame(struct message *frame)
{
	if (liaison.channel.queued == 0)
		return frame_send(&liaison, frame) == 0;
	message_free(frame);
	return false;
}

static void
enter_state(enum liaison_state next)
{
	state = next;
	state_since = clock_ms();
	synced = false;
	last_kind = 0;
	if (state == LIAISON_CONNECTED) {
		sessions++;
		directives_begin_snapshot();
		placed_begin_snapshot();
	} else {
		json_decref(described);
		described = NULL;
	}
	engine_review_soon();
}

static int
handle_session(struct link *link, struct message *message)
{
	const enum liaison_state next = message_get_up_to(message, LIAISON_STATES - 1);

	message_get_string(message, address, sizeof(address));
	message_get_string(message, failure, sizeof(failure));
	if (message_end(message) != 0)
		return -EBADMSG;
	enter_state(next);
	return 0;
}

static void
refuse(const struct session_directive *news, const char *why)
{
	struct session_outcome outcome = { .kind = news->kind,
		.revision = news->revision,
		.result = news->withdrawn ? OUTCOME_REMOVED : OUTCOME_FAILED };
	struct message frame;

	memcpy(outcome.name, news->name, sizeof(outcome.name));
	snprintf(outcome.why, sizeof(outcome.why), "%s", why);
	session_put_outcome(&frame, &outcome);
	frame_send(&liaison, &frame);
}

static void
take_pod(struct directive *directive, struct slice body)
{
	if (directive->withdrawn) {
		placed_drop(directive->name);
		return;
	}
	const char *why = placed_take(directive->name, body);

	directive_answer(directive, why == NULL ? OUTCOME_APPLIED : OUTCOME_FAILED, why);
}

static void
take_directive(const struct session_directive *news)
{
	const bool known =
	    news->kind == DIRECTIVE_POD || director_policy_has(news) || overlays_has(news);
	struct directive *directive = known ? directives_enter(news) : NULL;

	last_kind = news->kind;
	if (news->kind == DIRECTIVE_NETWORK && !overlays_are_configured())
		refuse(news, "the node's novad.yaml has no key \"vpc\"");
	else if (directive == NULL)
		refuse(news,
		    known ? "the node has too many directives"
		          : "this version of novad has no such directive");
	else if (news->kind == DIRECTIVE_POD)
		take_pod(directive, news->body);
	else if (news->kind == DIRECTIVE_NETWORK)
		overlays_take(directive, news->body);
	else
		director_policy_take(directive, news->body);
}

static void
end_snapshot(void)
{
	synced = true;
	director_policy_end_snapshot();
	placed_end_snapshot();
	overlays_end_snapshot();
}

/* Before the snapshot is whole, a lease might keep up a pod that has been placed elsewhere. */
static void
take_lease(const struct session_lease *lease)
{
	if (!synced || lease->stamp > place_clock_ms())
		return;
	lease_end = lease->stamp + lease->lease_ms;
	placed_renew(lease_end);
}

/* The liaison has checked their form, so one that cannot be read is its own fault. */
static int
handle_frame(struct link *link, struct message *carrier)
{
	struct session_directive news;
	struct session_lease lease;
	struct message frame;
	int error = frame_receive(carrier, &frame);
	const uint32_t type = error == 0 && state == LIAISON_CONNECTED ? frame.type : 0;

	if (type == SESSION_DIRECTIVE && (error = session_get_directive(&frame, &news)) == 0)
		take_directive(&news);
	else if (type == SESSION_SYNCED && (error = message_end(&frame)) == 0)
		end_snapshot();
	else if (type == SESSION_LEASE && (error = session_get_lease(&frame, &lease)) == 0)
		take_lease(&lease);
	message_free(&frame);
	engine_review_soon();
	return error;
}

static void
on_liaison_gone(struct link *link)
{
	snprintf(failure, sizeof(failure), "the liaison has exited; see novad's log");
	enter_state(LIAISON_CONNECTING);
}

int
director_attach(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_SESSION, handle_session },
		{ PEER_FRAME, handle_frame },
		{ PEER_CONSOLE, placed_handle_console },
	};
	static const struct link_kind kind = { "the liaison", handlers, COUNT(handlers),
		on_liaison_gone };

	told_reloads = 0;
	enter_state(LIAISON_CONNECTING);
	return link_open(&liaison, child.base, fd, &kind);
}

static void
name_directors(void)
{
	const struct config *config = &engine.ruleset->config;
	struct message message;

	if (told_reloads == engine.reloads + 1)
		return;
	told_reloads = engine.reloads + 1;
	message_start(&message, PEER_DIRECTORS);
	message_put_number(&message, config->timeouts.connect);
	message_put_number(&message, config->timeouts.handshake);
	config_put_director(&message, &config->director);
	link_send(&liaison, &message);
}

void
director_review(void)
{
	if (!director_is_configured())
		return;
	name_directors();
	/* A snapshot's profiles are taken together, and before any of its pods. */
	if (state != LIAISON_CONNECTED || synced || last_kind > DIRECTIVE_PROFILE)
		director_policy_apply();
}

/* Returns false if it is to be tried again. */
static bool
describe(void)
{
	json_t *description = director_node_describe();
	struct message frame;
	bool sent = json_equal(description, described);

	if (!sent && (state == LIAISON_CONNECTED || described == NULL)) {
		session_put_node(&frame,
		    state == LIAISON_CONNECTED ? SESSION_DESCRIBE : SESSION_HELLO, description);
		if ((sent = send_frame(&frame))) {
			json_decref(described);
			described = json_incref(description);
		}
	}
	return sent;
}

static void
answer_for_pod(void *context, const struct placed_state *pod)
{
	struct directive *directive = directives_find(DIRECTIVE_POD, pod->pod);

	if (directive == NULL)
		return;
	if (pod->phase == PLACED_STOPPED && directive->withdrawn)
		directive_answer(directive, OUTCOME_REMOVED, NULL);
	else
		directive_report(directive, placed_state_report(pod));
}

void
director_review_answers(void)
{
	static uint64_t seen_serial;
	bool done = true;

	if (!director_is_configured())
		return;
	placed_review();
	if (seen_serial != placed_serial())
		placed_visit(answer_for_pod, NULL);
	seen_serial = placed_serial();
	director_policy_answer();
	overlays_answer();
	if (state == LIAISON_CONNECTED ||
	    (state == LIAISON_GREETING &&
	        (placed_offer()->known || engine_reached(state_since + OFFER_WAIT_MS))))
		done = describe();
	if (!done || (synced && !directives_flush(send_frame)))
		engine_reached(clock_ms() + RETRY_MS);
}

void
director_send_status(struct link *client)
{
	struct message reply;

	if (!director_is_configured())
		return;
	message_start(&reply, CONTROL_DIRECTOR);
	message_put_number(&reply, synced);
	message_put_string(&reply, address);
	message_put_string(
	    &reply, director_policy_fault() != NULL ? director_policy_fault() : failure);
	link_send(client, &reply);
}

void
director_render_metrics(struct buffer *text)
{
	const uint64_t now = place_clock_ms(), left = lease_end > now ? lease_end - now : 0;

	if (!director_is_configured())
		return;
	metrics_render_head(text, "nova_director_connected", "gauge",
	    "Whether the node has a session with a director, and its snapshot.");
	buffer_printf(text, "nova_director_connected %d\n", synced);
	metrics_render_head(text, "nova_director_sessions_total", "counter", "Sessions begun.");
	buffer_printf(text, "nova_director_sessions_total %" PRIu64 "\n", sessions);
	metrics_render_head(text, "nova_director_lease_seconds", "gauge",
	    "How long fenced pods may run without another word from a director.");
	buffer_printf(text, "nova_director_lease_seconds %" PRIu64 ".%03" PRIu64 "\n", left / 1000,
	    left % 1000);
}
