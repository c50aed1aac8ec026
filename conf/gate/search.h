/* A search of the requests that one call can carry: request.c plans it, and weigh.c judges. */
#ifndef CONF_GATE_SEARCH_H
#define CONF_GATE_SEARCH_H

#include "conf/gate/automaton.h"
#include "conf/gate/methods.h"

#define EVERY_PATH SLICE("/**")
#define GAIN_VERDICT HOLD_END /* beside the holds: it was denied, and now passes */

/* A rule, at one of its patterns. The automaton's tags are lists of these. */
struct mark {
	struct mark *next;
	const struct entry *entry;
	enum age age;
	uint64_t methods;
	size_t pattern;
};

struct search {
	struct gate *gate;
	const struct call *call;
	const struct view *views;
	struct arena arena;
	struct methods methods;
	bool open[AGES];  /* audit or learning lifts the default deny */
	uint32_t reading; /* of the path, as in path.h */
	struct automaton automaton;
	struct mark *every_path; /* the rules that match the target "*" */
	struct mark **lifted;    /* old patterns that may have held back what is now let through */
	size_t lifted_count;
	struct witnesses found;
};

/* One walk: the paths of a new pattern, perhaps within an old one. */
struct trail {
	struct search *search;
	const struct entry *entry; /* NULL for what only audit or learning lets through */
	uint64_t methods;
	struct slice pattern; /* as it was written */
	const struct mark *second;
	uint32_t possible;  /* gains and holds that it could find */
	uint32_t suspected; /* by the patterns */
	uint32_t shown;     /* by the evaluator */
	int score;          /* of the witness */
	struct witness witness;
};

static inline struct slice
pattern_of(const struct rule *rule, size_t index)
{
	return rule->paths.count > 0 ? rule->paths.items[index] : EVERY_PATH;
}

/* Does it ask for TLS, to a host outside? */
bool weigh_wants_tls(const struct view *view, const struct rule *rule);
/* A walk's visitor, whose context is a trail. */
bool weigh_path(void *context, struct slice path, void *const *tags, size_t count);

#endif
