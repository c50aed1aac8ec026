/*
 * What one path gains, for all methods at once, going by the patterns that match it. This only
 * nominates: a gain counts once the evaluator has shown it.
 */
#include "conf/gate/search.h"
#include "conf/policy/path.h"

/* Sets of methods, for one path under one policy. */
struct tally {
	uint64_t allowed, named; /* named: by a rule with no wildcard */
	uint64_t alike;          /* allowed by the trail's very pattern */
	uint64_t denied, softly_denied;
	uint64_t carried, carried_plain; /* the trail's credential; by a rule with "tls: false" */
	uint64_t tls;
};

struct gains {
	uint64_t verdict, credential, wildcard;
};

bool
weigh_wants_tls(const struct view *view, const struct rule *rule)
{
	return !rule->deny &&
	    (rule->tls == TLS_ON ||
	        (rule->tls == TLS_UNSTATED &&
	            (rule->credential != NULL || view->connection.port == PORT_HTTPS)));
}

static void
count_mark(const struct trail *trail, const struct mark *mark, struct tally *tally)
{
	const struct rule *rule = mark->entry->rule;
	const struct slice pattern = pattern_of(rule, mark->pattern);

	if (rule->deny) {
		*(rule->audit ? &tally->softly_denied : &tally->denied) |= mark->methods;
		return;
	}
	tally->allowed |= mark->methods;
	if (slice_equal(pattern, trail->pattern))
		tally->alike |= mark->methods;
	if (strchr(pattern.data, '*') == NULL && !meaning_is_open_ended(rule))
		tally->named |= mark->methods;
	if (weigh_wants_tls(&trail->search->views[mark->age], rule))
		tally->tls |= mark->methods;
	if (trail->entry != NULL && mark->entry->credential == trail->entry->credential) {
		tally->carried |= mark->methods;
		tally->carried_plain |= rule->tls == TLS_OFF ? mark->methods : 0;
	}
}

static struct gains
find_gains(const struct trail *trail, struct tally tallies[AGES])
{
	const struct search *search = trail->search;
	uint64_t passing[AGES], granted[AGES], exposed[AGES];

	for (enum age age = OLD; age < AGES; age++) {
		const struct decision *connection = &search->views[age].connection;
		struct tally *tally = &tallies[age];

		if (connection->target != NULL)
			tally->tls = connection->tls ? UINT64_MAX : 0;
		passing[age] = (search->open[age] ? UINT64_MAX : tally->allowed) & ~tally->denied;
		granted[age] = ((tally->carried & tally->tls) | tally->carried_plain) &
		    ~(tally->denied | tally->softly_denied | search->methods.echoes);
		if (!search->views[age].granting)
			granted[age] = 0;
		exposed[age] = granted[age] & ~tally->tls;
	}
	struct gains gains = { .verdict = trail->methods & passing[NEW] & ~passing[OLD] };

	if (trail->possible & HOLD_CREDENTIAL)
		gains.credential = trail->methods &
		    ((granted[NEW] & ~granted[OLD]) | (exposed[NEW] & ~exposed[OLD]));
	if (trail->entry == NULL)
		gains.verdict &= ~tallies[NEW].allowed;
	/* What an old deny held back is for the trail that follows that deny. */
	if (trail->second == NULL || !trail->second->entry->rule->deny) {
		gains.verdict &= ~tallies[OLD].denied;
		gains.credential &= ~(tallies[OLD].denied | tallies[OLD].softly_denied);
	}
	/* A wildcard that already let this path through is not new, whatever method it gains. */
	if ((tallies[OLD].alike & ~tallies[OLD].denied) == 0)
		gains.wildcard = (gains.verdict | gains.credential) & ~tallies[NEW].named;
	return gains;
}

static uint32_t
holds_of(const struct trail *trail, const struct gains *gains, uint64_t method)
{
	uint32_t holds = 0;

	if (gains->verdict & method)
		holds |= GAIN_VERDICT | HOLD_DENY | HOLD_AUDIT | HOLD_LEARN;
	if (gains->verdict & method & trail->search->methods.writes)
		holds |= HOLD_WRITE;
	if (gains->credential & method)
		holds |= HOLD_CREDENTIAL;
	if (gains->wildcard & method)
		holds |= HOLD_WILDCARD;
	return holds & trail->possible;
}

/* Keeps those of the holds that the evaluator bears out. */
static uint32_t
confirm(const struct trail *trail, const struct policy_request *request, uint32_t holds)
{
	const struct search *search = trail->search;
	const struct policy_credential *credential =
	    trail->entry ? trail->entry->rule->credential : NULL;
	struct decision old, new;

	ask_decision(search->gate, OLD, search->call, request, &old);
	ask_decision(search->gate, NEW, search->call, request, &new);
	if (new.verdict == VERDICT_DENY || old.verdict != VERDICT_DENY)
		holds &= HOLD_CREDENTIAL | HOLD_WILDCARD;
	if (!ask_grants(&new, credential) ||
	    (ask_grants(&old, credential) && (new.tls || !old.tls) &&
	        credential_widening(search->gate, credential) == NULL))
		holds &= ~(uint32_t)HOLD_CREDENTIAL;
	return holds & (GAIN_VERDICT | HOLD_CREDENTIAL) ? holds : 0;
}

static void
try_path(struct trail *trail, struct slice path, const struct gains *gains)
{
	const struct methods *methods = &trail->search->methods;
	struct arena *arena = &trail->search->gate->arena;

	for (size_t i = 0; i < methods->count; i++) {
		uint32_t holds = holds_of(trail, gains, UINT64_C(1) << i);
		const struct policy_request request = { methods->names[i], path };

		trail->suspected |= holds;
		if ((holds & ~trail->shown) == 0 && __builtin_popcount(holds) <= trail->score)
			continue;
		holds = confirm(trail, &request, holds);
		trail->shown |= holds;
		if (__builtin_popcount(holds) <= trail->score)
			continue;
		trail->score = __builtin_popcount(holds);
		trail->witness.request.method = slice_of(arena_text(arena, request.method));
		trail->witness.request.path = slice_of(arena_text(arena, path));
		trail->witness.methods =
		    methods_text(arena, methods, gains->verdict | gains->credential);
		trail->witness.credential = (holds & HOLD_CREDENTIAL) != 0;
	}
}

/* The walk has given a reading. These are paths of the pattern's own that may be read so. */
static void
try_as_written(struct trail *trail, struct slice read, const struct gains *gains)
{
	const struct slice pattern = trail->pattern;
	const struct slice head = { pattern.data, strcspn(pattern.data, "*") };
	char room[PATH_PATTERN_SIZE];
	const size_t length = path_read(head, trail->search->reading, room).length;
	struct buffer path = { 0 };

	buffer_append_slice(&path, head);
	if (length < read.length)
		buffer_append_slice(&path, slice_after(read, length));
	try_path(trail, buffer_slice(&path), gains);
	buffer_free(&path);
	for (size_t i = 0; i < pattern.length; i++)
		room[i] = (char)(pattern.data[i] == '*' ? 'x' : pattern.data[i]);
	try_path(trail, (struct slice){ room, pattern.length }, gains);
}

bool
weigh_path(void *context, struct slice path, void *const *tags, size_t count)
{
	struct trail *trail = context;
	struct tally tallies[AGES] = { { 0 } };

	for (size_t i = 0; i < count; i++) {
		for (const struct mark *mark = tags[i]; mark != NULL; mark = mark->next) {
			gate_spend(trail->search->gate, 1);
			count_mark(trail, mark, &tallies[mark->age]);
		}
	}
	const struct gains gains = find_gains(trail, tallies);

	if ((gains.verdict | gains.credential) == 0)
		return true;
	if (trail->search->reading != 0)
		try_as_written(trail, path, &gains);
	else
		try_path(trail, path, &gains);
	return trail->shown != trail->possible;
}
