/*
 * Many path patterns as one automaton, and a walk through the classes of paths that they make.
 *
 * A walk follows a guide: one pattern, or the paths that it shares with a deny's. Where the guide
 * leaves a byte free, only a slash and a byte that no pattern awaits are tried. Any other byte
 * could only make more patterns match, so a walk meets every least set of them that a path of the
 * guide's can have.
 */
#ifndef CONF_GATE_AUTOMATON_H
#define CONF_GATE_AUTOMATON_H

#include "conf/yaml/arena.h"

#define AUTOMATON_EFFORT_MAX 50000000 /* steps in one walk, which bounds its memory too */

/* A zeroed automaton is empty. */
struct automaton {
	struct automaton_node *nodes;
	uint32_t count, room;
};

struct walk {
	struct slice guide;
	struct slice second, second_plain; /* or empty; the plain form is a deny's, as in path.h */
	/* Gets a path, and the tag of each pattern that matches it. Returns false to stop. */
	bool (*visit)(void *context, struct slice path, void *const *tags, size_t count);
	void *context;
	uint64_t *effort; /* is counted down */
};

/*
 * Returns the place of the pattern's tag, valid until the next call. A plain pattern meets a path
 * as a deny does: decoded and folded, then with slashes merged, then without a final one.
 */
void **automaton_add(struct automaton *automaton, struct slice pattern, bool plain);
/* Short and ordinary paths come first. Gives -E2BIG if the effort runs out. */
int automaton_walk(struct automaton *automaton, const struct walk *walk);
void automaton_free(struct automaton *automaton);

#endif
