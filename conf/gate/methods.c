#include "conf/gate/methods.h"

/* In the order in which they make a good example. */
static const char *const common[] = { "POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS" };
/* Any other may change something. */
static const char *const reads[] = { "GET", "HEAD", "OPTIONS", "QUERY", "TRACE", "TRACK" };

static uint64_t
bit_of(const struct methods *methods, struct slice name)
{
	for (size_t i = 0; i < methods->count; i++) {
		if (slice_equal(methods->names[i], name))
			return UINT64_C(1) << i;
	}
	return 0;
}

static bool
add(struct methods *methods, struct slice name)
{
	if (bit_of(methods, name) != 0)
		return true;
	if (methods->count == METHODS_MAX)
		return false;
	methods->all |= UINT64_C(1) << methods->count;
	methods->names[methods->count++] = name;
	return true;
}

bool
methods_collect(struct arena *arena, const struct view views[AGES], struct methods *methods)
{
	struct slice other = SLICE("PURGE");
	bool fits = true;

	*methods = (struct methods){ 0 };
	for (size_t i = 0; i < COUNT(common); i++)
		add(methods, slice_of(common[i]));
	for (enum age age = OLD; age < AGES; age++) {
		for (size_t i = 0; i < views[age].rules.count; i++) {
			const struct patterns *named = &views[age].rules.items[i]->rule->methods;

			for (size_t j = 0; j < named->count; j++)
				fits &= add(methods, named->items[j]);
		}
	}
	for (size_t i = 1; bit_of(methods, other) != 0; i++)
		other = slice_of(gate_printf(arena, "OTHER%zu", i));
	fits &= add(methods, other);
	methods->writes = methods->all;
	for (size_t i = 0; i < COUNT(reads); i++)
		methods->writes &= ~bit_of(methods, slice_of(reads[i]));
	methods->echoes = bit_of(methods, SLICE("TRACE")) | bit_of(methods, SLICE("TRACK"));
	return fits;
}

uint64_t
methods_of_rule(const struct methods *methods, const struct rule *rule)
{
	uint64_t set = rule->methods.count == 0 ? methods->all : 0;

	for (size_t i = 0; i < rule->methods.count; i++)
		set |= bit_of(methods, rule->methods.items[i]);
	if (rule->deny && (set & bit_of(methods, SLICE("GET"))) != 0)
		set |= bit_of(methods, SLICE("HEAD"));
	return set;
}

const char *
methods_text(struct arena *arena, const struct methods *methods, uint64_t set)
{
	struct buffer text = { 0 };

	if (set == methods->all)
		return "*";
	for (size_t i = 0; i < methods->count; i++) {
		if ((set >> i & 1) == 0)
			continue;
		if (buffer_length(&text) > 0)
			buffer_append(&text, " ", 1);
		buffer_append_slice(
		    &text, i + 1 < methods->count ? methods->names[i] : SLICE("..."));
	}
	const char *kept = arena_text(arena, buffer_slice(&text));

	buffer_free(&text);
	return kept;
}
