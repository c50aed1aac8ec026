/* Finding, extracting and replacing. In each, argument 0 is the text and 1 the pattern. */
#include "conf/cel/ext/internal.h"

enum {
	FIRST,
	ALL
};

static struct cel_search
start_search(const struct cel_call *call)
{
	return (struct cel_search){ .pattern = call->pattern, .text = call->arguments[0].text };
}

/* The count in that argument. One that is negative or absent is no limit. */
static uint64_t
limit(const struct cel_call *call, size_t argument)
{
	return call->count > argument ? (uint64_t)call->arguments[argument].integer : UINT64_MAX;
}

static struct cel_value
find(const struct cel_call *call)
{
	struct cel_search search = start_search(call);

	return cel_string(cel_search_next(call->run, &search) ? search.groups[0] : SLICE(""));
}

static struct cel_value
find_all(const struct cel_call *call)
{
	struct cel_search search = start_search(call);
	struct cel_builder found = { 0 };

	while (found.count < limit(call, 2) && cel_search_next(call->run, &search))
		cel_add_item(call->run, &found, cel_string(search.groups[0]));
	return cel_built_list(&found);
}

/* Takes the pattern's group if it has one, unless that is empty; or else the whole match. */
static struct cel_value
extract(const struct cel_call *call)
{
	const size_t group = cel_pattern_groups(call->pattern);
	struct cel_search search = start_search(call);
	struct cel_builder found = { 0 };

	if (group > 1)
		return cel_fail(call->run, "the pattern has %zu groups, and may have one", group);
	while (cel_search_next(call->run, &search)) {
		const struct cel_value text = cel_string(search.groups[group]);
		const bool counts = group == 0 || text.text.length > 0;

		if (call->variant == FIRST)
			return counts ? cel_some(call->run, text) : cel_none();
		if (counts)
			cel_add_item(call->run, &found, text);
	}
	return call->variant == FIRST ? cel_none() : cel_built_list(&found);
}

/* Returns false at a backslash that is followed by neither another nor a group's digit. */
static bool
add_replacement(const struct cel_call *call, struct cel_builder *result, const struct slice *groups)
{
	struct slice rest = call->arguments[2].text;

	while (cel_charge(call->run, 1)) {
		struct slice plain = rest;

		rest = cel_cut(&plain, '\\');
		cel_add_text(call->run, result, plain);
		if (rest.data == NULL)
			break;
		if (cel_skip(&rest, '\\')) {
			cel_add_character(call->run, result, '\\');
			continue;
		}
		const size_t group = rest.length > 0 ? (size_t)(rest.data[0] - '0') : SIZE_MAX;

		if (group > 9 || group > cel_pattern_groups(call->pattern))
			return false;
		cel_add_text(call->run, result, groups[group]);
		rest = slice_after(rest, 1);
	}
	return true;
}

static struct cel_value
replace(const struct cel_call *call)
{
	struct cel_search search = start_search(call);
	struct cel_builder result = { 0 };
	size_t copied = 0;

	for (uint64_t done = 0; done < limit(call, 3) && cel_search_next(call->run, &search);
	     done++) {
		const struct slice before = { search.text.data,
			(size_t)(search.groups[0].data - search.text.data) };

		cel_add_text(call->run, &result, slice_after(before, copied));
		if (!add_replacement(call, &result, search.groups))
			return cel_fail(call->run,
			    "in a replacement, \\ must come before \\ or the "
			    "digit of one of the pattern's groups");
		copied = before.length + search.groups[0].length;
	}
	cel_add_text(call->run, &result, slice_after(search.text, copied));
	return cel_string(cel_built_text(&result));
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("string.find(string) string", find, .pattern = 1),
	CEL_OVERLOAD("string.findAll(string) list(string)", find_all, .pattern = 1),
	CEL_OVERLOAD("string.findAll(string, int) list(string)", find_all, .pattern = 1),
	CEL_OVERLOAD("regex.extract(string, string) optional(string)", extract, .pattern = 1,
	    .variant = FIRST),
	CEL_OVERLOAD(
	    "regex.extractAll(string, string) list(string)", extract, .pattern = 1, .variant = ALL),
	CEL_OVERLOAD("regex.replace(string, string, string) string", replace, .pattern = 1),
	CEL_OVERLOAD("regex.replace(string, string, string, int) string", replace, .pattern = 1),
};

const struct cel_library cel_regex_library = { LIBRARY(overloads) };
