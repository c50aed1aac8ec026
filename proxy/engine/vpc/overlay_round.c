/*
 * A round gives one VPC's plan to nova-links and then to nova-overlay. Pruning is a round too: it
 * gives them the list of VPCs, in the other order. Each request has a helper of its own.
 *
 * There is one round at a time, since the helpers take turns on the host anyway. Changes go first.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/backoff.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/vpc/overlay_vpc.h"

#define REST_MOST_MS 1000
#define ANSWER_MS 125000 /* the monitor has ended the helper by then */
#define SOON_MS 200      /* after a repair: a new router announces itself once it is plugged in */
#define PRUNING 0        /* in place of a VNI */

struct round {
	bool running;
	bool routine; /* nothing is known to have changed */
	uint32_t vni;
	enum helper_kind helper; /* that has been asked */
	struct link link;
	uint64_t start, asked;
	struct finding finding;
	bool linked, relinked; /* nova-links went through the plan; and changed something */
	uint64_t removals;     /* as a pruning began */
	uint32_t kept[OVERLAY_VPCS_MAX], kept_count; /* the VNIs that it spares */
};

static uint64_t prune_due, prune_backoff, prune_tried;
static uint64_t rest_end; /* after a routine round, there is as long a pause */

static const char *
helper_name(const struct round *round)
{
	return round->helper == HELPER_LINKS ? "nova-links" : "nova-overlay";
}

static uint64_t
next_due(bool failed, uint64_t *backoff)
{
	const uint64_t check = engine.ruleset->config.vpc_check;
	const uint64_t wait = failed ? backoff_next(backoff) : check;

	if (!failed)
		*backoff = 0;
	return clock_ms() + MIN(wait, check);
}

static void
finish_pruning(const struct round *round)
{
	const char *fault = round->finding.fault;

	if (fault[0] != '\0' && strcmp(fault, overlays.prune_fault) != 0)
		log_warn("cannot remove what is left of former VPCs: %s", fault);
	memcpy(overlays.prune_fault, fault, sizeof(overlays.prune_fault));
	if (fault[0] == '\0')
		overlays.pruned = round->removals;
	prune_due = next_due(fault[0] != '\0', &prune_backoff);
}

static bool
is_same_text(const char *one, const char *other)
{
	return one == NULL || other == NULL ? one == other : strcmp(one, other) == 0;
}

static bool
is_same_finding(const struct finding *one, const struct finding *other)
{
	if (one->edition != other->edition || one->summary.flows != other->summary.flows ||
	    strcmp(one->fault, other->fault) != 0)
		return false;
	for (size_t i = 0; i < one->edition->objects.count; i++) {
		const struct object_state *left = &one->states[i], *right = &other->states[i];

		if (left->cookie != right->cookie || left->flows != right->flows ||
		    !is_same_text(left->why, right->why))
			return false;
	}
	return true;
}

static void
note_links(struct vpc *vpc, const struct round *round)
{
	static uint64_t epochs;

	if (!round->linked) {
		vpc->unsure = true;
		return;
	}
	if (round->relinked || vpc->unsure || vpc->epoch == 0)
		vpc->epoch = ++epochs;
	vpc->unsure = false;
	edition_release(vpc->linked);
	vpc->linked = edition_hold(round->finding.edition);
}

static void
finish_vpc(struct vpc *vpc, struct round *round)
{
	const struct finding *finding = &round->finding;
	const struct overlay_summary *summary = &finding->summary;
	const bool first = finding->edition != vpc->found.edition;
	const bool rewrote = summary->added != 0 || summary->removed != 0;

	note_links(vpc, round);
	/* A passing fault, such as a TAP that another VPC still has, should fail no task. */
	if (first && finding->flawed && !vpc->retried && !vpc->changed) {
		vpc->retried = true;
		vpc->due = clock_ms() + SOON_MS;
		return;
	}
	if (round->routine && (rewrote || summary->repaired != 0)) {
		overlays.repairs++;
		log_info("%s had drifted: %u flows added, %u removed, %u other repairs", vpc->name,
		    summary->added, summary->removed, summary->repaired);
	}
	if (first || rewrote) {
		vpc->added = summary->added;
		vpc->removed = summary->removed;
	}
	if (rewrote || !is_same_finding(finding, &vpc->found))
		vpc->told = false;
	vpc->due = next_due(finding->flawed, &vpc->backoff);
	/* One that is slow to fail must not fill the others' time. */
	if (finding->flawed)
		vpc->due += clock_ms() - round->start;
	if (round->relinked && !vpc->hurried)
		vpc->due = MIN(vpc->due, clock_ms() + SOON_MS);
	vpc->hurried = round->relinked;
	finding_free(&vpc->found);
	vpc->found = *finding;
	round->finding = (struct finding){ 0 };
}

static void
finish(struct round *round)
{
	struct vpc *vpc = overlays_get(round->vni);
	const uint64_t now = clock_ms();

	overlays.rounds++;
	overlays.failures += round->finding.flawed;
	overlays.flows_added += round->finding.summary.added;
	overlays.flows_removed += round->finding.summary.removed;
	if (round->routine)
		rest_end = now + MIN(now - round->start, REST_MOST_MS);
	if (round->vni == PRUNING)
		finish_pruning(round);
	else if (vpc != NULL && vpc->wanted != NULL)
		finish_vpc(vpc, round);
	finding_free(&round->finding);
	*round = (struct round){ 0 };
	engine_review_soon();
}

/* The second helper is asked in any case: a port must be shut though a device fails. */
static void
go_on(struct round *round, const char *fault)
{
	struct finding *finding = &round->finding;

	link_close(&round->link);
	if (fault != NULL && finding->fault[0] == '\0') {
		snprintf(
		    finding->fault, sizeof(finding->fault), "%s: %s", helper_name(round), fault);
		finding->flawed = true;
	}
	engine_review_soon();
}

static int
take_result(struct finding *finding, const struct overlay_result *result)
{
	const struct host_objects *objects = &finding->edition->objects;
	const struct host_object *object = host_objects_owner(objects, result->index);

	if (object == NULL)
		return -EBADMSG;
	struct object_state *state = &finding->states[object - objects->objects];
	const struct slice why = { result->why, strnlen(result->why, sizeof(result->why)) };

	if (result->cookie != 0) {
		state->cookie = result->cookie;
		state->flows = result->flows;
	}
	if (result->error != 0 && state->why == NULL) {
		state->why = arena_text(
		    &finding->arena, why.length > 0 ? why : slice_of(strerror((int)result->error)));
		finding->flawed = true;
	}
	return 0;
}

static int
take_results(struct round *round, int fd)
{
	struct overlay_summary summary = { 0 }, *sum = &round->finding.summary;
	struct overlay_result result;
	struct buffer bytes = { 0 };
	int error = file_read_sealed(fd, &bytes);
	struct slice rest = buffer_slice(&bytes);

	if (rest.length < sizeof(summary) || (rest.length - sizeof(summary)) % sizeof(result) != 0)
		error = error != 0 ? error : -EBADMSG;
	if (error == 0) {
		memcpy(&summary, rest.data, sizeof(summary));
		rest = slice_after(rest, sizeof(summary));
	}
	for (; error == 0 && rest.length > 0; rest = slice_after(rest, sizeof(result))) {
		memcpy(&result, rest.data, sizeof(result));
		error = take_result(&round->finding, &result);
	}
	buffer_free(&bytes);
	if (round->helper == HELPER_LINKS) {
		round->linked = error == 0;
		round->relinked = summary.repaired != 0;
	} else {
		sum->flows = summary.flows;
		sum->added = summary.added;
		sum->removed = summary.removed;
	}
	sum->repaired += summary.repaired;
	return error;
}

static int
handle_reply(struct link *link, struct message *reply)
{
	struct round *round = CONTAINER_OF(link, struct round, link);
	struct slice words = SLICE("");
	char fault[SWITCH_FAULT_SIZE];
	uint16_t number;
	int fd = -1;

	message_get_u16(reply, &number);
	if (reply->fields > 0)
		message_get_bytes(reply, &words);
	if (reply->fd >= 0 || reply->lost_fd)
		message_get_fd(reply, &fd);
	int error = message_end(reply) != 0 ? -EBADMSG : -number;

	if (error == 0 && round->vni != PRUNING)
		error = take_results(round, fd);
	if (fd >= 0)
		close(fd);
	if (words.length == 0)
		words = slice_of(strerror(-error));
	snprintf(fault, sizeof(fault), "%.*s", (int)words.length, words.data);
	go_on(round, error != 0 ? fault : NULL);
	return 0;
}

static void
on_closed(struct link *link)
{
	go_on(CONTAINER_OF(link, struct round, link), "it ended with no answer; see novad's log");
}

/* Returns a descriptor, or a negative errno. A port whose device was refused is shut. */
static int
seal_plan(const struct finding *finding)
{
	const struct host_objects *objects = &finding->edition->objects;
	const size_t size = objects->record_count * sizeof(objects->records[0]);
	struct overlay_record *records = memcpy(engine_allocate(size), objects->records, size);

	for (size_t i = 0; i < objects->count; i++) {
		if (objects->objects[i].kind == HOST_PORT && finding->states[i].why != NULL)
			records[objects->objects[i].first].port.flags |= OVERLAY_PORT_BLOCKED;
	}
	const int fd = file_seal("nova-vpc-plan", (struct slice){ (const char *)records, size });

	free(records);
	return fd;
}

static void
ask(struct round *round, enum helper_kind helper)
{
	static const struct link_handler handlers[] = { { REQUEST_REPLY, handle_reply } };
	static const struct link_kind kind = { "a VPC's helper", handlers, COUNT(handlers),
		on_closed };
	struct message request;
	int end, plan = -1, error = 0;

	round->helper = helper;
	round->asked = clock_ms();
	engine_reached(round->asked + ANSWER_MS);
	message_start(&request, round->vni == PRUNING ? OVERLAY_KEEP : OVERLAY_APPLY);
	for (size_t i = 0; i < round->kept_count; i++)
		message_put_number(&request, round->kept[i]);
	if (round->vni != PRUNING && (plan = seal_plan(&round->finding)) < 0)
		error = plan;
	if (plan >= 0)
		message_put_fd(&request, plan);
	if (error != 0 || (error = child_helper(helper, &end)) != 0 ||
	    (error = link_open(&round->link, child.base, end, &kind)) != 0 ||
	    (error = link_send(&round->link, &request)) != 0)
		go_on(round, strerror(-error));
	message_free(&request);
	if (plan >= 0)
		close(plan);
}

/* A VPC whose directive was refused is kept too: what it had stands until there is a better. */
static void
start_pruning(struct round *round)
{
	const struct overlay_settings *settings = &engine.ruleset->config.vpc;
	struct vpc *vpc;

	round->removals = prune_tried = overlays.removals;
	TAILQ_FOREACH (vpc, &overlays.all, entry) {
		if (vpc->vni >= settings->vni_start && vpc->vni <= settings->vni_end)
			round->kept[round->kept_count++] = vpc->vni;
	}
	ask(round, HELPER_OVERLAY);
}

static void
start_vpc(struct round *round, struct vpc *vpc)
{
	struct finding *finding = &round->finding;

	round->vni = vpc->vni;
	vpc->changed = false;
	finding->edition = edition_hold(vpc->wanted);
	finding->states =
	    arena_array(&finding->arena, vpc->wanted->objects.count, sizeof(finding->states[0]));
	ask(round, HELPER_LINKS);
}

/* In these two, NULL stands for pruning. */
static bool
is_routine(const struct vpc *vpc)
{
	return vpc == NULL ? prune_tried == overlays.removals
	                   : !vpc->changed && vpc->wanted == vpc->found.edition;
}

/* The lowest goes first, and UINT64_MAX not yet. Routine waits for changes, for one interval. */
static uint64_t
rank_of(const struct vpc *vpc)
{
	if (vpc == NULL ? !overlays.known : vpc->wanted == NULL)
		return UINT64_MAX;
	if (!is_routine(vpc) && vpc == NULL)
		return 0;
	if (!is_routine(vpc) && vpc->changed)
		return vpc->changed_at;
	const uint64_t due = vpc == NULL ? prune_due : vpc->due;

	if (!is_routine(vpc))
		return engine_reached(due) ? due : UINT64_MAX;
	return engine_reached(MAX(due, rest_end)) ? due + engine.ruleset->config.vpc_check
	                                          : UINT64_MAX;
}

static void
start_next(struct round *round)
{
	struct vpc *vpc, *chosen = NULL;
	uint64_t best = rank_of(NULL);

	TAILQ_FOREACH (vpc, &overlays.all, entry) {
		const uint64_t rank = rank_of(vpc);

		if (rank < best) {
			best = rank;
			chosen = vpc;
		}
	}
	if (best == UINT64_MAX)
		return;
	round->running = true;
	round->routine = is_routine(chosen);
	round->start = clock_ms();
	if (chosen == NULL)
		start_pruning(round);
	else
		start_vpc(round, chosen);
}

static void
attend(struct round *round)
{
	const enum helper_kind last = round->vni == PRUNING ? HELPER_LINKS : HELPER_OVERLAY;

	if (link_is_open(&round->link) && engine_reached(round->asked + ANSWER_MS))
		go_on(round, "it does not answer");
	if (link_is_open(&round->link))
		return;
	if (round->helper == last)
		finish(round);
	else
		ask(round, last);
}

void
overlay_rounds_review(void)
{
	static struct round round;

	if (round.running)
		attend(&round);
	if (!round.running && !child.retiring)
		start_next(&round);
}
