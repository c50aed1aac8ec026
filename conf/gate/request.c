/*
 * Which requests does a call gain? One that passes now matches some new allow pattern, and either
 * matched no old one, or matched an old deny. So each new pattern is walked alone, and again within
 * each old deny that has not been kept.
 *
 * A request passes only if all its readings do, so if it is a gain, then one of its readings is a
 * gain as plain text. Readings need a search of their own only for patterns that they change.
 */
#include "conf/gate/search.h"
#include "conf/policy/path.h"

#define SETUP_STEPS 200

static size_t
pattern_count(const struct rule *rule)
{
	return rule->paths.count > 0 ? rule->paths.count : 1;
}

/* As the evaluator has it, under the search's reading. */
static struct slice
read_pattern(struct search *search, const struct rule *rule, size_t index)
{
	const struct slice pattern = pattern_of(rule, index);

	if (search->reading == 0 || rule->deny || !rule->ambiguous_paths)
		return pattern;
	return path_read(pattern, search->reading, arena_array(&search->arena, pattern.length, 1));
}

static void *
push_mark(struct search *search, const struct mark *model, struct mark *next)
{
	struct mark *mark = arena_array(&search->arena, 1, sizeof(*mark));

	*mark = *model;
	mark->next = next;
	return mark;
}

static void
add_rule(struct search *search, enum age age, const struct entry *entry)
{
	const struct rule *rule = entry->rule;
	struct mark mark = { NULL, entry, age, methods_of_rule(&search->methods, rule), 0 };

	for (; mark.pattern < pattern_count(rule); mark.pattern++) {
		const struct slice pattern = read_pattern(search, rule, mark.pattern);
		void **tag = automaton_add(&search->automaton, pattern, false);

		gate_spend(search->gate, 10 + pattern.length);
		*tag = push_mark(search, &mark, *tag);
		if (slice_equal(pattern_of(rule, mark.pattern), EVERY_PATH))
			search->every_path = push_mark(search, &mark, search->every_path);
		if (mark.pattern < rule->plain_paths.count) {
			tag = automaton_add(
			    &search->automaton, rule->plain_paths.items[mark.pattern], true);
			*tag = push_mark(search, &mark, *tag);
		}
	}
}

/* The methods for which the other policy has this very pattern, in a rule that does no less. */
static uint64_t
find_counterparts(struct search *search, const struct mark *mark)
{
	const struct rule *rule = mark->entry->rule;
	const struct mark *other =
	    *automaton_add(&search->automaton, read_pattern(search, rule, mark->pattern), false);
	uint64_t methods = 0;

	for (; other != NULL && gate_spend(search->gate, 1); other = other->next) {
		const struct rule *its = other->entry->rule;

		if (other->age == mark->age || its->deny != rule->deny ||
		    (rule->deny && its->audit && !rule->audit))
			continue;
		if (rule->credential == NULL || !search->views[NEW].granting ||
		    (other->entry->credential == mark->entry->credential &&
		        (its->tls == TLS_OFF || rule->tls != TLS_OFF)))
			methods |= other->methods;
	}
	return methods;
}

/* The methods of an old deny that no new one covers on some path. */
struct gap {
	const struct mark *deny;
	uint64_t methods;
};

static bool
measure_gap(void *context, struct slice path, void *const *tags, size_t count)
{
	struct gap *gap = context;
	uint64_t open = gap->deny->methods;

	for (size_t i = 0; i < count; i++) {
		for (const struct mark *mark = tags[i]; mark != NULL; mark = mark->next) {
			const struct rule *rule = mark->entry->rule;

			if (mark->age == NEW && rule->deny &&
			    (!rule->audit || gap->deny->entry->rule->audit))
				open &= ~mark->methods;
		}
	}
	gap->methods |= open;
	return gap->methods != gap->deny->methods;
}

/* One walk here saves one for each allow, if the deny has only been rewritten or widened. */
static uint64_t
find_gap(struct search *search, struct mark deny)
{
	const struct rule *rule = deny.entry->rule;
	struct gap gap = { .deny = &deny };

	deny.methods &= ~find_counterparts(search, &deny);
	if (deny.methods == 0 || rule->any_path)
		return deny.methods;
	const struct walk walk = { .guide = EVERY_PATH,
		.second = rule->paths.items[deny.pattern],
		.second_plain = rule->plain_paths.items[deny.pattern],
		.visit = measure_gap,
		.context = &gap,
		.effort = &search->gate->effort };

	return automaton_walk(&search->automaton, &walk) == 0 ? gap.methods : deny.methods;
}

/* The denies that may be gone, and the allows that may have kept a secret under TLS. */
static void
find_lifted(struct search *search)
{
	const struct view *view = &search->views[OLD];
	const struct entries *new = &search->views[NEW].rules;
	bool plaintext = false;

	for (size_t i = 0; i < new->count && view->connection.target == NULL; i++)
		plaintext |= new->items[i]->credential != 0 && new->items[i]->rule->tls == TLS_OFF;
	for (size_t i = 0; i < view->rules.count; i++) {
		const struct entry *entry = view->rules.items[i];
		const struct rule *rule = entry->rule;

		if (!rule->deny && !(plaintext && weigh_wants_tls(view, rule)))
			continue;
		for (size_t j = 0; j < pattern_count(rule); j++) {
			struct mark mark = { NULL, entry, OLD,
				methods_of_rule(&search->methods, rule), j };

			if (rule->deny)
				mark.methods = find_gap(search, mark);
			if (mark.methods != 0)
				ARENA_APPEND(&search->arena, search->lifted, search->lifted_count,
				    push_mark(search, &mark, NULL));
		}
	}
}

/* False only if two patterns part before anything that could make them meet again. */
static bool
may_meet(struct slice one, struct slice other)
{
	for (size_t i = 1; i < one.length && i < other.length; i++) {
		const char first = slice_fold(one.data[i]), second = slice_fold(other.data[i]);

		if (first == '*' || second == '*' || first == '%' || second == '%' ||
		    (one.data[i - 1] == '/' && (first == '/' || second == '/')))
			return true;
		if (first != second)
			return false;
	}
	return true;
}

static void
keep_witness(struct search *search, const struct witness *witness)
{
	ARENA_APPEND(&search->gate->arena, search->found.items, search->found.count, *witness);
}

static void
follow(struct trail trail, struct slice guide)
{
	struct search *search = trail.search;
	struct walk walk = { .guide = guide,
		.second = SLICE(""),
		.second_plain = SLICE(""),
		.visit = weigh_path,
		.context = &trail,
		.effort = &search->gate->effort };
	const char *doubt = NULL;

	if (trail.second != NULL) {
		const struct rule *rule = trail.second->entry->rule;

		walk.second = read_pattern(search, rule, trail.second->pattern);
		if (trail.second->pattern < rule->plain_paths.count)
			walk.second_plain = rule->plain_paths.items[trail.second->pattern];
		if (!may_meet(guide, walk.second))
			return;
	}
	if ((trail.methods & search->methods.writes) == 0)
		trail.possible &= ~(uint32_t)HOLD_WRITE;
	if (automaton_walk(&search->automaton, &walk) != 0)
		doubt = "the patterns make too many kinds of path to search";
	else if (slice_equal(trail.pattern, EVERY_PATH) && trail.shown == 0 &&
	    (trail.second == NULL || trail.second->entry->rule->any_path))
		weigh_path(&trail, SLICE("*"), &(void *){ search->every_path }, 1);
	/* A pattern with no star has but one path, and that has been tried. */
	if ((trail.suspected & ~trail.shown) != 0 && strchr(trail.pattern.data, '*') != NULL)
		doubt = "it may gain paths that can be read in several ways";
	trail.witness.holds = trail.shown & ~(uint32_t)GAIN_VERDICT;
	if (trail.shown != 0)
		keep_witness(search, &trail.witness);
	if (doubt != NULL && trail.witness.holds == 0 && search->gate->effort > 0)
		keep_witness(search,
		    &(struct witness){ .rule = trail.witness.rule,
		        .pattern = trail.witness.pattern,
		        .holds = HOLD_UNDECIDED,
		        .note = doubt });
}

static void
follow_within_lifted(const struct trail *alone, struct slice guide)
{
	struct search *search = alone->search;

	for (size_t i = 0; i < search->lifted_count && gate_spend(search->gate, 2); i++) {
		const struct rule *rule = search->lifted[i]->entry->rule;
		struct trail trail = *alone;

		trail.second = search->lifted[i];
		trail.methods &= trail.second->methods;
		/* Only a deny in force could change a verdict; the rest bear on a credential. */
		if (rule->deny && !rule->audit)
			trail.possible = (trail.possible & ~(uint32_t)HOLD_WILDCARD) | HOLD_DENY;
		else if (rule->deny || (trail.entry != NULL && trail.entry->rule->tls == TLS_OFF))
			trail.possible &= HOLD_CREDENTIAL;
		else
			continue;
		if (trail.methods != 0 && trail.possible != 0)
			follow(trail, guide);
	}
}

static void
search_rule(struct search *search, size_t place)
{
	const struct view *views = search->views;
	const struct entry *entry = views[NEW].rules.items[place];
	const struct rule *rule = entry->rule;
	const bool carries = rule->credential != NULL && views[NEW].granting;
	const bool rewrapped = views[NEW].connection.target != NULL &&
	    views[NEW].connection.tls != views[OLD].connection.tls;
	struct mark mark = { NULL, entry, NEW, methods_of_rule(&search->methods, rule), 0 };

	for (; mark.pattern < pattern_count(rule) && search->gate->effort > 0; mark.pattern++) {
		const struct slice pattern = pattern_of(rule, mark.pattern);
		const struct slice guide = read_pattern(search, rule, mark.pattern);
		struct trail trail = { .search = search,
			.entry = entry,
			.methods = mark.methods,
			.pattern = pattern,
			.possible = GAIN_VERDICT | HOLD_WRITE | (carries ? HOLD_CREDENTIAL : 0),
			.witness = { .rule = place, .pattern = pattern } };

		if (search->reading != 0 && slice_equal(guide, pattern))
			continue;
		if (strchr(pattern.data, '*') != NULL || meaning_is_open_ended(rule))
			trail.possible |= HOLD_WILDCARD;
		if ((carries && (rewrapped || !views[OLD].granting)) ||
		    ((carries || !search->open[OLD]) &&
		        (mark.methods & ~find_counterparts(search, &mark)) != 0))
			follow(trail, guide);
		follow_within_lifted(&trail, guide);
	}
}

static size_t
find_audit(const struct view *view)
{
	for (size_t i = 0; i < view->rules.count; i++) {
		if (view->rules.items[i]->rule->audit && !view->rules.items[i]->rule->deny)
			return i;
	}
	return SIZE_MAX;
}

static void
search_open(struct search *search)
{
	const size_t audit = find_audit(&search->views[NEW]);
	const struct trail trail = { .search = search,
		.methods = search->methods.all,
		.pattern = EVERY_PATH,
		.possible = GAIN_VERDICT | (audit != SIZE_MAX ? HOLD_AUDIT : HOLD_LEARN),
		.witness = { .rule = audit, .pattern = SLICE("") } };

	if (!search->open[OLD])
		follow(trail, EVERY_PATH);
	follow_within_lifted(&trail, EVERY_PATH);
}

static void
search_reading(struct search *search)
{
	const struct entries *new = &search->views[NEW].rules;

	for (enum age age = OLD; age < AGES; age++) {
		for (size_t i = 0; i < search->views[age].rules.count; i++)
			add_rule(search, age, search->views[age].rules.items[i]);
	}
	find_lifted(search);
	for (size_t i = 0; i < new->count; i++) {
		if (!new->items[i]->rule->deny &&
		    (i == 0 || new->items[i]->rank != new->items[i - 1]->rank))
			search_rule(search, i);
	}
	if (search->open[NEW] && search->reading == 0)
		search_open(search);
	automaton_free(&search->automaton);
	search->every_path = NULL;
	search->lifted = NULL;
	search->lifted_count = 0;
}

static void
search_all(struct search *search)
{
	const struct entries *new = &search->views[NEW].rules;
	uint32_t steps = 0;

	if (!methods_collect(&search->arena, search->views, &search->methods)) {
		keep_witness(search,
		    &(struct witness){ .rule = SIZE_MAX,
		        .pattern = SLICE(""),
		        .holds = HOLD_UNDECIDED,
		        .note = "the rules for this call name too many methods to search" });
		return;
	}
	for (size_t i = 0; i < new->count; i++) {
		const struct rule *rule = new->items[i]->rule;

		for (size_t j = 0; !rule->deny && rule->ambiguous_paths && j < rule->paths.count;
		     j++)
			steps |= path_steps(rule->paths.items[j]);
	}
	do
		search_reading(search);
	while ((search->reading = path_next_reading(search->reading, steps)) != 0 &&
	    search->gate->effort > 0);
}

/* Calls with the same rules gain the same requests, so a selector's pairs share one search. */
struct witnesses
request_search(struct gate *gate, const struct call *call, const struct view views[AGES])
{
	struct search search = { .gate = gate, .call = call, .views = views };
	uint64_t key[AGES + 1] = { views[OLD].sum, views[NEW].sum, call->ingress };

	for (enum age age = OLD; age < AGES; age++) {
		const struct decision *connection = &views[age].connection;
		const bool flags[] = { views[age].learning, connection->target != NULL,
			connection->target != NULL ? connection->tls
			                           : connection->port == PORT_HTTPS };

		for (size_t i = 0; i < COUNT(flags); i++)
			key[AGES] = key[AGES] << 1 | flags[i];
		search.open[age] = views[age].learning || find_audit(&views[age]) != SIZE_MAX;
	}
	struct witnesses *known = hash_get(&gate->searches, key, sizeof(key));

	if (known != NULL)
		return *known;
	gate_spend(gate, SETUP_STEPS);
	search_all(&search);
	arena_free(&search.arena);
	known = arena_array(&gate->arena, 1, sizeof(*known));
	*known = search.found;
	arena_index(&gate->searches, key, sizeof(key), known);
	return *known;
}
