/* One request at a time to nova-place, which runs only while there is something to ask. */
#include <stdio.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/place.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/placed_pod.h"

#define OFFER_MS 5000

static struct {
	struct link link;
	enum place_request asked; /* and not answered; or 0 */
	char pod[NAME_SIZE];
	uint64_t due, backoff; /* after it has failed */
} helper;

static uint64_t offer_due;

static void
take_offer(int error, struct slice images)
{
	struct placed_offer *offer = &placed.offer;

	if (offer->known && offer->can_run == (error == 0) &&
	    slice_equal(images, buffer_slice(&offer->images)))
		return;
	if (error != 0)
		log_warn(
		    "this node takes no placed pods: microVMs need " PLACE_QEMU " and the guest "
		    "image; see nova-placement(7)");
	offer->known = true;
	offer->can_run = error == 0;
	buffer_free(&offer->images);
	engine_require(buffer_append_slice(&offer->images, images));
	placed.serial++;
}

static void
take_result(struct placed_pod *pod, int error)
{
	struct placed_state state = pod->state;

	if (error != 0 && error != -EBUSY)
		log_warn("cannot attend to placed pod %s: %s", state.pod, strerror(-error));
	if (helper.asked != PLACE_CHECK || error != 0 || !placed_is_unwanted(pod))
		return;
	state.phase = PLACED_STOPPED;
	placed_set_state(pod, &state);
}

static int
handle_reply(struct link *link, struct message *reply)
{
	struct placed_pod *pod = placed_find(helper.pod);
	struct slice images = SLICE("");
	uint16_t number;

	message_get_u16(reply, &number);
	if (reply->fields > 0)
		message_get_bytes(reply, &images);
	if (message_end(reply) != 0 || helper.asked == 0)
		return -EBADMSG;
	if (helper.asked == PLACE_OFFER)
		take_offer(-number, images);
	else if (pod != NULL)
		take_result(pod, -number);
	helper.asked = 0;
	helper.backoff = 0;
	engine_review_soon();
	return 0;
}

static void
on_closed(struct link *link)
{
	if (helper.asked != 0 && helper.backoff == 0)
		log_warn("nova-place did not answer; placed pods wait");
	helper.asked = 0;
	helper.due = clock_ms() + backoff_next(&helper.backoff);
	engine_review_soon();
}

static int
seal_directive(const struct placed_pod *pod)
{
	const struct slice trust = buffer_slice(&placed.trust), body = buffer_slice(&pod->body);
	struct message message;

	message_start(&message, PLACE_START);
	message_put_bytes(&message, trust.data, trust.length);
	message_put_bytes(&message, body.data, body.length);
	engine_require(message_finish(&message));
	const int fd = file_seal("nova-directive", buffer_slice(&message.bytes));

	message_free(&message);
	return fd;
}

static int
start_helper(void)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_reply } };
	static const struct link_kind kind = { "nova-place", handlers, COUNT(handlers), on_closed };
	int fd;
	const int error = child_helper(HELPER_PLACE, &fd);

	return error != 0 ? error : link_open(&helper.link, child.base, fd, &kind);
}

/* The pod is NULL for PLACE_OFFER. */
static void
ask(enum place_request type, const struct placed_pod *pod)
{
	const int directive = type == PLACE_START ? seal_directive(pod) : -1;
	struct message request;

	helper.asked = type;
	snprintf(helper.pod, sizeof(helper.pod), "%s", pod != NULL ? pod->state.pod : "");
	message_start(&request, type);
	if (pod != NULL)
		message_put_string(&request, helper.pod);
	if (directive >= 0)
		message_put_fd(&request, directive);
	/* Without a helper the link is closed, and sending fails. */
	if (!link_is_open(&helper.link) && (type != PLACE_START || directive >= 0))
		start_helper();
	if (link_send(&helper.link, &request) != 0) {
		link_close(&helper.link);
		on_closed(&helper.link);
	}
	if (directive >= 0)
		close(directive);
}

static bool
needs_helper(const struct placed_pod *pod)
{
	if (link_is_open(&pod->link) || pod->state.phase == PLACED_STOPPED)
		return false;
	return placed_is_unwanted(pod) ||
	    (pod->wish == WISH_RUN && buffer_length(&placed.trust) > 0 && engine.stop == 0);
}

void
placed_helper_review(void)
{
	struct placed_pod *pod;

	if (helper.asked != 0 || child.retiring || !engine_reached(helper.due))
		return;
	if (engine_reached(offer_due)) {
		offer_due = clock_ms() + OFFER_MS;
		ask(PLACE_OFFER, NULL);
		return;
	}
	TAILQ_FOREACH (pod, &placed.all, entry) {
		if (needs_helper(pod) && engine_reached(pod->ask_due)) {
			pod->ask_due = clock_ms() + backoff_next(&pod->ask_backoff);
			ask(pod->wish == WISH_RUN ? PLACE_START : PLACE_CHECK, pod);
			return;
		}
	}
	link_close(&helper.link);
}
