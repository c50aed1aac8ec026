#include <stdio.h>
#include <stdlib.h>

#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "proxy/child/table.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/placed_pod.h"

#define PLACED_MAX ((size_t)2 * ENDPOINTS_MAX) /* a full node, and as many that are leaving */

struct placed placed = { .all = TAILQ_HEAD_INITIALIZER(placed.all) };

struct placed_pod *
placed_find(const char *name)
{
	return hash_get(&placed.by_name, name, strlen(name));
}

struct placed_pod *
placed_enter(const char *name)
{
	struct placed_pod *pod = placed_find(name);

	engine_review_soon();
	if (pod != NULL || !word_is_label(slice_of(name)) || placed.by_name.count >= PLACED_MAX)
		return pod;
	pod = engine_allocate(sizeof(*pod));
	snprintf(pod->state.pod, sizeof(pod->state.pod), "%s", name);
	pod->wish = placed.synced ? WISH_STRAY : WISH_UNKNOWN;
	TAILQ_INSERT_TAIL(&placed.all, pod, entry);
	engine_require(hash_put(&placed.by_name, name, strlen(name), pod));
	return pod;
}

static void
forget(struct placed_pod *pod)
{
	hash_remove(&placed.by_name, pod->state.pod, strlen(pod->state.pod));
	TAILQ_REMOVE(&placed.all, pod, entry);
	link_close(&pod->link);
	buffer_free(&pod->body);
	free(pod);
}

void
placed_set_state(struct placed_pod *pod, const struct placed_state *state)
{
	if (placed_state_equal(&pod->state, state))
		return;
	pod->state = *state;
	placed.serial++;
}

static void
set_wish(struct placed_pod *pod, enum placed_wish wish)
{
	if (wish != pod->wish)
		pod->ask_due = pod->ask_backoff = 0;
	pod->wish = wish;
	pod->doubted = false;
	buffer_free(&pod->body);
	placed.serial++;
}

void
placed_take_trust(struct slice text)
{
	buffer_free(&placed.trust);
	engine_require(buffer_append_slice(&placed.trust, text));
	engine_review_soon();
}

void
placed_begin_snapshot(void)
{
	struct placed_pod *pod;

	placed.synced = false;
	TAILQ_FOREACH (pod, &placed.all, entry)
		pod->doubted = true;
}

void
placed_end_snapshot(void)
{
	struct placed_pod *pod;

	placed.synced = true;
	TAILQ_FOREACH (pod, &placed.all, entry) {
		if (pod->doubted || pod->wish == WISH_UNKNOWN)
			set_wish(pod, WISH_STRAY);
	}
	engine_review_soon();
}

const char *
placed_take(const char *name, struct slice body)
{
	struct placed_pod *pod = placed_enter(name);

	if (pod == NULL)
		return "its name is malformed, or the node is full";
	set_wish(pod, WISH_RUN);
	if (pod->state.phase == PLACED_STOPPED)
		pod->state.phase = PLACED_CREATING;
	engine_require(buffer_append_slice(&pod->body, body));
	return NULL;
}

void
placed_drop(const char *name)
{
	struct placed_pod *pod = placed_enter(name);

	if (pod != NULL)
		set_wish(pod, WISH_WITHDRAWN);
}

void
placed_renew(uint64_t until)
{
	placed.lease_end = until;
	engine_review_soon();
}

uint64_t
placed_serial(void)
{
	return placed.serial;
}

void
placed_visit(placed_visit_fn *visit, void *context)
{
	for (struct placed_pod *pod = TAILQ_FIRST(&placed.all), *next; pod != NULL; pod = next) {
		next = TAILQ_NEXT(pod, entry);
		if (pod->wish != WISH_RUN && pod->wish != WISH_WITHDRAWN)
			continue;
		visit(context, &pod->state);
		if (pod->state.phase == PLACED_STOPPED)
			forget(pod);
	}
}

const struct placed_offer *
placed_offer(void)
{
	return &placed.offer;
}

void
placed_review(void)
{
	for (struct placed_pod *pod = TAILQ_FIRST(&placed.all), *next; pod != NULL; pod = next) {
		next = TAILQ_NEXT(pod, entry);
		if (pod->wish == WISH_STRAY && pod->state.phase == PLACED_STOPPED)
			forget(pod);
	}
	placed_wardens_review();
	placed_helper_review();
}
