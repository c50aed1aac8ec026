#include <inttypes.h>
#include <stdio.h>

#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/observer.h"

static struct source_health sources[SOURCES];
static struct losses ring_losses; /* as they were last told */
static uint64_t asked, answered;
static bool is_wanted, was_wanted;
static bool dismissed; /* the one on the link is to exit, even if another is wanted by then */

const struct source_health *
observer_source(enum event_source source)
{
	return &sources[source];
}

const char *
observer_source_name(enum event_source source)
{
	static const char *const names[SOURCES] = { SOURCE_NAMES };

	return names[source];
}

const char *
observer_state_name(enum source_state state)
{
	static const char *const names[SOURCE_STATES] = { SOURCE_STATE_NAMES };

	return names[state];
}

const char *
observer_drop_name(enum drop drop)
{
	static const char *const names[DROPS] = { DROP_NAMES };

	return names[drop];
}

static void
set_all(enum source_state state, const char *why)
{
	for (struct source_health *source = sources; source < sources + SOURCES; source++) {
		source->state = state;
		snprintf(source->why, sizeof(source->why), "%s", why);
	}
}

void
observer_want(bool wanted)
{
	struct message request;

	if (wanted != is_wanted)
		set_all(wanted ? SOURCE_STARTING : SOURCE_IDLE, "");
	dismissed |= !wanted && link_is_open(publish_link(ROLE_OBSERVER, 0));
	is_wanted = wanted;
	was_wanted |= wanted;
	message_start(&request, REQUEST_OBSERVER);
	message_put_number(&request, wanted);
	engine_require(child_call(&request, NULL));
}

void
observer_forget(void)
{
	if (is_wanted && !dismissed) {
		sources[SOURCE_REPORTS].drops[DROP_OBSERVER_DIED]++;
		sources[SOURCE_PUSH].drops[DROP_OBSERVER_DIED] +=
		    engine.ruleset->config.runtime.push.port != 0;
	}
	dismissed = false;
	if (is_wanted)
		set_all(SOURCE_FAILED, "the observer has exited; see novad's log");
	answered = asked;
	engine_review_soon();
}

int
observer_handle_source(struct link *link, struct message *message)
{
	struct source_health news = { 0 };
	struct source_health *source = &sources[message_get_up_to(message, SOURCES - 1)];

	news.state = message_get_up_to(message, SOURCE_STATES - 1);
	message_get_string(message, news.why, sizeof(news.why));
	message_get_u64(message, &news.events);
	for (size_t i = 0; i < DROPS; i++)
		message_get_u64(message, &news.drops[i]);
	if (message_end(message) != 0)
		return -EBADMSG;
	for (char *byte = news.why; *byte != '\0'; byte++)
		*byte = (char)(*byte >= ' ' && *byte <= '~' ? *byte : '?');
	news.events += source->events;
	for (size_t i = 0; i < DROPS; i++)
		news.drops[i] += source->drops[i];
	if (!is_wanted)
		news.state = SOURCE_IDLE;
	if (news.state != source->state)
		engine_review_soon();
	*source = news;
	return 0;
}

/* The kernel's counts outlive an observer. One that has fallen is from a new map. */
int
observer_handle_ring_losses(struct link *link, struct message *message)
{
	for (size_t probe = 0; probe < PROBES; probe++) {
		for (size_t loss = 0; loss < LOSSES; loss++) {
			const uint64_t before = ring_losses.counts[probe][loss];
			uint64_t count;

			if (message_get_u64(message, &count) != 0)
				return -EBADMSG;
			sources[probe].drops[loss] += count >= before ? count - before : count;
			ring_losses.counts[probe][loss] = count;
		}
	}
	return message_end(message);
}

static uint64_t
ask(enum peer_message type)
{
	struct link *link = publish_link(ROLE_OBSERVER, 0);
	struct message message;

	if (!link_is_open(link))
		return answered;
	if (link->channel.queued > 0)
		return asked;
	message_start(&message, type);
	message_put_number(&message, asked + 1);
	return link_send(link, &message) == 0 ? ++asked : answered;
}

uint64_t
observer_collect(void)
{
	return ask(PEER_COLLECT);
}

bool
observer_has_answered(uint64_t serial)
{
	return answered >= serial;
}

int
observer_handle_collected(struct link *link, struct message *message)
{
	uint64_t serial;

	message_get_u64(message, &serial);
	if (message_end(message) != 0 || serial > asked)
		return -EBADMSG;
	answered = serial > answered ? serial : answered;
	engine_review_soon();
	return 0;
}

/* What is stored is worth showing even if it is not the latest. */
static void
resume_findings(struct client *client)
{
	const struct source_health *reports = &sources[SOURCE_REPORTS];
	const bool late = !observer_has_answered(client->serial);
	char line[SOURCE_WHY_SIZE + 64];

	if (late && !engine_reached(client->deadline))
		return;
	if (late || reports->state == SOURCE_FAILED) {
		snprintf(line, sizeof(line), "warning: the latest findings may be missing: %s",
		    late ? "the observer has not answered" : reports->why);
		client_send_text(client, CONTROL_MESSAGE, slice_of(line));
	}
	client_send_text(client, CONTROL_STATE_FOLDER, slice_of(engine.ruleset->config.state_dir));
	client_done(client);
}

int
observer_handle_findings(struct client *client, struct message *request)
{
	if (message_end(request) != 0)
		return -EBADMSG;
	client_wait(client, resume_findings, ask(PEER_FLUSH));
	return 0;
}

void
observer_render_metrics(struct buffer *text)
{
	if (!was_wanted)
		return;
	metrics_render_head(text, "nova_events_total", "counter", "Events taken, by source.");
	for (enum event_source each = 0; each < SOURCES; each++)
		buffer_printf(text, "nova_events_total{source=\"%s\"} %" PRIu64 "\n",
		    observer_source_name(each), sources[each].events);
	metrics_render_head(
	    text, "nova_events_dropped_total", "counter", "Events lost, by source and reason.");
	for (enum event_source each = 0; each < SOURCES; each++) {
		for (enum drop drop = 0; drop < DROPS; drop++)
			buffer_printf(text,
			    "nova_events_dropped_total{source=\"%s\",reason=\"%s\"} %" PRIu64 "\n",
			    observer_source_name(each), observer_drop_name(drop),
			    sources[each].drops[drop]);
	}
}
