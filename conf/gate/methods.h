/* The methods that some rules can tell apart, numbered so that a set of them is one word. */
#ifndef CONF_GATE_METHODS_H
#define CONF_GATE_METHODS_H

#include "conf/gate/compare.h"

#define METHODS_MAX 64

struct methods {
	struct slice names[METHODS_MAX]; /* the last stands for all that no rule names */
	size_t count;
	uint64_t all, writes;
	uint64_t echoes; /* never get a credential */
};

/* False if the rules name too many. */
bool methods_collect(struct arena *arena, const struct view views[AGES], struct methods *methods);
uint64_t methods_of_rule(const struct methods *methods, const struct rule *rule);
/* Their names, between spaces. "*" is every method, and "..." those that no rule names. */
const char *methods_text(struct arena *arena, const struct methods *methods, uint64_t set);

#endif
