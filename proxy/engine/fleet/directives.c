#include <stdio.h>
#include <stdlib.h>

#include "privsep/clock.h"
#include "privsep/hash.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/catalog.h"
#include "proxy/child/stored.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/directives.h"

/* The file is a message of this type: for each directive, its kind, name, revision and body. */
#define FILE_VERSION 1
#define FILE_VERSION_NETWORKS 2 /* the same, while it has a VPC's objects */
/* Once for VPCs and once for the rest, so that neither can crowd out the other. */
#define BODIES_MAX (CATALOG_BYTES_MAX + ((size_t)1 << 20))
#define FILE_MAX (3 * BODIES_MAX)
#define SAVE_AGAIN_MS 1000

static TAILQ_HEAD(, directive) all = TAILQ_HEAD_INITIALIZER(all);
static struct hash by_name[DIRECTIVE_KINDS];
static size_t count, bodies, network_bodies;
static bool unsaved, owing;
static uint64_t save_due; /* after a failure */

struct directive *
directives_next(enum directive_kind kind, const struct directive *last)
{
	struct directive *next = last != NULL ? TAILQ_NEXT(last, entry) : TAILQ_FIRST(&all);

	while (next != NULL && next->kind != kind)
		next = TAILQ_NEXT(next, entry);
	return next;
}

struct directive *
directives_find(enum directive_kind kind, const char *name)
{
	return hash_get(&by_name[kind], name, strlen(name));
}

struct directive *
directives_enter(const struct session_directive *news)
{
	struct directive *directive = directives_find(news->kind, news->name);

	if (directive == NULL && count == DIRECTIVES_MAX)
		return NULL;
	if (directive == NULL) {
		directive = engine_allocate(sizeof(*directive));
		directive->kind = news->kind;
		snprintf(directive->name, sizeof(directive->name), "%s", news->name);
		engine_require(
		    hash_put(&by_name[news->kind], news->name, strlen(news->name), directive));
		TAILQ_INSERT_TAIL(&all, directive, entry);
		count++;
	}
	directive->revision = news->revision;
	directive->withdrawn = news->withdrawn;
	directive->result = 0;
	directive->doubted = directive->answer_owed = directive->report_owed = false;
	json_decref(directive->state);
	directive->state = NULL;
	return directive;
}

int
directive_keep(struct directive *directive, struct slice body)
{
	size_t *sum = directive->kind == DIRECTIVE_NETWORK ? &network_bodies : &bodies;
	const size_t others = *sum - buffer_length(&directive->body);

	if (slice_equal(body, buffer_slice(&directive->body)))
		return 0;
	if (body.length > BODIES_MAX - others)
		return -ENOSPC;
	buffer_free(&directive->body);
	engine_require(buffer_append_slice(&directive->body, body));
	*sum = others + body.length;
	unsaved = true;
	return 1;
}

static void
forget(struct directive *directive)
{
	directive_keep(directive, SLICE(""));
	hash_remove(&by_name[directive->kind], directive->name, strlen(directive->name));
	TAILQ_REMOVE(&all, directive, entry);
	count--;
	json_decref(directive->state);
	free(directive->why);
	free(directive);
}

void
directives_begin_snapshot(void)
{
	struct directive *directive;

	TAILQ_FOREACH (directive, &all, entry)
		directive->doubted = true;
}

bool
directives_end_snapshot(void)
{
	const size_t before = bodies;

	for (struct directive *each = TAILQ_FIRST(&all), *next; each != NULL; each = next) {
		next = TAILQ_NEXT(each, entry);
		if (each->doubted && each->kind != DIRECTIVE_TRUST)
			forget(each);
	}
	return bodies != before;
}

void
directive_answer(struct directive *directive, enum session_result result, const char *why)
{
	why = why != NULL ? why : "";
	if (directive->result == result && strcmp(directive->why, why) == 0)
		return;
	free(directive->why);
	directive->why = strdup(why);
	engine_require(directive->why != NULL ? 0 : -ENOMEM);
	directive->result = result;
	owing = directive->answer_owed = true;
}

void
directive_report(struct directive *directive, json_t *state)
{
	engine_require(state != NULL ? 0 : -ENOMEM);
	if (!json_equal(state, directive->state))
		owing = directive->report_owed = true;
	json_decref(directive->state);
	directive->state = state;
}

static bool
send_report(struct directive *directive, bool (*send)(struct message *frame))
{
	struct session_report report = { .kind = directive->kind, .state = directive->state };
	struct message frame;

	memcpy(report.name, directive->name, sizeof(report.name));
	session_put_report(&frame, &report);
	return send(&frame);
}

static bool
send_answer(struct directive *directive, bool (*send)(struct message *frame))
{
	struct session_outcome outcome = { .kind = directive->kind,
		.revision = directive->revision,
		.result = directive->result };
	struct message frame;

	memcpy(outcome.name, directive->name, sizeof(outcome.name));
	snprintf(outcome.why, sizeof(outcome.why), "%s", directive->why);
	session_put_outcome(&frame, &outcome);
	return send(&frame);
}

bool
directives_flush(bool (*send)(struct message *frame))
{
	for (struct directive *each = TAILQ_FIRST(&all), *next; owing && each != NULL;
	     each = next) {
		next = TAILQ_NEXT(each, entry);
		if (each->report_owed && !send_report(each, send))
			return false;
		each->report_owed = false;
		if (each->answer_owed && !send_answer(each, send))
			return false;
		each->answer_owed = false;
		if (each->result == OUTCOME_REMOVED && each->kind != DIRECTIVE_TRUST)
			forget(each);
	}
	owing = false;
	return true;
}

static int
restore(struct message *file)
{
	while (file->fields > 0) {
		struct session_directive kept = { 0 };

		kept.kind = message_get_up_to(file, DIRECTIVE_NETWORK);
		if (kept.kind > DIRECTIVE_PROFILE &&
		    (kept.kind != DIRECTIVE_NETWORK || file->type != FILE_VERSION_NETWORKS))
			return -EBADMSG;
		message_get_string(file, kept.name, sizeof(kept.name));
		message_get_u64(file, &kept.revision);
		if (message_get_bytes(file, &kept.body) != 0)
			return -EBADMSG;
		struct directive *directive = directives_enter(&kept);

		if (directive == NULL || directive_keep(directive, kept.body) < 0)
			return -EBADMSG;
	}
	return message_end(file);
}

static void
forget_all(void)
{
	for (struct directive *each = TAILQ_FIRST(&all), *next; each != NULL; each = next) {
		next = TAILQ_NEXT(each, entry);
		forget(each);
	}
}

/* Half a file is worse than none: its trust would let in a bundle, and some profiles be missing. */
int
directives_restore(struct message *file)
{
	forget_all();
	const bool readable = message_open(file) == 0 &&
	    (file->type == FILE_VERSION || file->type == FILE_VERSION_NETWORKS);
	const int error = readable ? restore(file) : -EBADMSG;

	if (error != 0)
		forget_all();
	unsaved = false;
	return error;
}

static int
take(struct slice contents, void *context)
{
	struct message file = { .fd = -1 };

	engine_require(buffer_append_slice(&file.bytes, contents));
	const int error = directives_restore(&file);

	message_free(&file);
	return error;
}

void
directives_load(const char *state_dir)
{
	static const struct stored_file file = { SLOT_DIRECTIVES, "directives", FILE_MAX,
		.take = take };
	static bool loaded;

	if (loaded)
		return;
	loaded = true;
	const int error = stored_load(&file, state_dir, NULL);

	if (error != 0 && error != -ENOENT)
		log_warn("%s/directives: %s; the node waits for the director", state_dir,
		    error == -EBADMSG ? "it is damaged, or from another version"
		                      : strerror(-error));
}

void
directives_save(void)
{
	const struct directive *directive;
	struct message file;

	if (!unsaved || !engine_reached(save_due))
		return;
	message_start(&file, network_bodies > 0 ? FILE_VERSION_NETWORKS : FILE_VERSION);
	TAILQ_FOREACH (directive, &all, entry) {
		const struct slice body = buffer_slice(&directive->body);

		if (body.length == 0)
			continue;
		message_put_number(&file, directive->kind);
		message_put_string(&file, directive->name);
		message_put_number(&file, directive->revision);
		message_put_bytes(&file, body.data, body.length);
	}
	engine_require(message_finish(&file));
	const int error = stored_save(SLOT_DIRECTIVES, buffer_slice(&file.bytes));

	message_free(&file);
	if (error != 0 && save_due == 0)
		log_warn("cannot write %s/directives: %s; trying each second",
		    engine.ruleset->config.state_dir, strerror(-error));
	unsaved = error != 0;
	save_due = unsaved ? clock_ms() + SAVE_AGAIN_MS : 0;
	engine_reached(save_due);
}
