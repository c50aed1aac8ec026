/* Which values match an act. Every list and plan is sorted, so each question is a few searches. */
#include <stdlib.h>

#include "conf/runtime/model.h"
#include "privsep/slice.h"

/* A value whose text need not end in NUL. */
struct key {
	enum runtime_match match;
	struct slice text;
	struct prefix prefix;
	enum flow_class flow_class;
};

struct search {
	struct table table;
	bool entries;   /* the values are those of a plan's entries */
	uint32_t found; /* their marks, or else MARKS */
};

static struct key
key_of(const struct runtime_value *value)
{
	return (
	    struct key){ value->match, slice_of(value->text), value->prefix, value->flow_class };
}

static int
key_compare(const struct key *key, const struct runtime_value *value)
{
	if (key->match != value->match)
		return (int)key->match - (int)value->match;
	if (key->match == MATCH_PREFIX && key->prefix.bits != value->prefix.bits)
		return key->prefix.bits - value->prefix.bits;
	if (key->match == MATCH_PREFIX)
		return memcmp(&key->prefix.address, &value->prefix.address, sizeof(struct address));
	if (key->match == MATCH_CLASS && key->flow_class != value->flow_class)
		return (int)key->flow_class - (int)value->flow_class;
	const size_t length = strnlen(value->text, key->text.length);
	const int order = length > 0 ? memcmp(key->text.data, value->text, length) : 0;

	if (order != 0)
		return order;
	return length < key->text.length ? 1 : -(value->text[length] != '\0');
}

int
value_compare(const struct runtime_value *one, const struct runtime_value *other)
{
	const struct key key = key_of(one);

	return key_compare(&key, other);
}

static int
compare_values(const void *one, const void *other)
{
	return value_compare(one, other);
}

size_t
values_sort(struct runtime_value *values, size_t count)
{
	size_t kept = 0;

	if (count > 0)
		qsort(values, count, sizeof(*values), compare_values);
	for (size_t i = 0; i < count; i++) {
		if (kept == 0 || value_compare(&values[kept - 1], &values[i]) != 0)
			values[kept++] = values[i];
	}
	return kept;
}

void
prefix_narrow(struct prefix *prefix, uint8_t bits)
{
	prefix->bits = bits;
	for (size_t i = bits / 8; i < sizeof(prefix->address.bytes); i++)
		prefix->address.bytes[i] &= (uint8_t)(i == bits / 8 ? 0xff00 >> bits % 8 : 0);
}

static const struct runtime_value *
table_at(const struct table *table, size_t index)
{
	return (const void *)((const char *)table->first + index * table->stride);
}

/* Notes the value that equals the key. Returns the first that is not before it, or NULL. */
static const struct runtime_value *
look_up(struct search *search, const struct key *key)
{
	size_t low = 0, high = search->table.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (key_compare(key, table_at(&search->table, middle)) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == search->table.count)
		return NULL;
	const struct runtime_value *value = table_at(&search->table, low);

	if (key_compare(key, value) == 0)
		search->found |= search->entries
		    ? CONTAINER_OF(value, const struct runtime_entry, value)->marks
		    : MARKS;
	return value;
}

static void
look_up_text(struct search *search, enum runtime_match match, struct slice text)
{
	look_up(search, &(struct key){ .match = match, .text = text });
}

static void
search_path(struct search *search, const struct key *key)
{
	const struct slice path = key->text;
	size_t last = 0;

	if (key->match == MATCH_COMMAND || (path.length > 0 && path.data[0] == '/'))
		look_up_text(search, MATCH_TREE, SLICE("/"));
	for (size_t i = 0; i < path.length; i++) {
		if (path.data[i] != '/')
			continue;
		look_up_text(search, MATCH_TREE, (struct slice){ path.data, i });
		last = i + 1;
	}
	look_up_text(search, MATCH_TREE, path);
	if (key->match == MATCH_PATH && path.length > 0)
		look_up_text(search, MATCH_COMMAND, slice_after(path, last));
}

/* Prefixes are sorted by length first, so lengths that none has are skipped. */
static void
search_prefix(struct search *search, const struct prefix *prefix)
{
	for (uint32_t bits = address_is_ipv4(&prefix->address) ? 96 : 0; bits < prefix->bits;) {
		struct key key = { .match = MATCH_PREFIX, .prefix = *prefix };

		prefix_narrow(&key.prefix, (uint8_t)bits);
		const struct runtime_value *next = look_up(search, &key);

		if (next == NULL || next->match != MATCH_PREFIX)
			return;
		bits = next->prefix.bits > bits ? next->prefix.bits : bits + 1;
	}
}

/* Finds the values that match all that the key does. */
static void
search_around(struct search *search, const struct key *key)
{
	if (search->table.count == 0)
		return;
	look_up(search, key);
	if (key->match == MATCH_PREFIX) {
		search_prefix(search, &key->prefix);
	} else if (key->match == MATCH_CLASS) {
		look_up(
		    search, &(struct key){ .match = MATCH_CLASS, .flow_class = key->flow_class });
	} else if (key->match == MATCH_NAME || key->match == MATCH_BENEATH) {
		for (size_t i = 1; i < key->text.length; i++) {
			if (key->text.data[i] == '.')
				look_up_text(search, MATCH_BENEATH, slice_after(key->text, i + 1));
		}
	} else {
		search_path(search, key);
	}
}

static uint32_t
search_address(struct search search, struct address address)
{
	search_around(&search, &(struct key){ .match = MATCH_PREFIX, .prefix = { address, 128 } });
	return search.found;
}

static void
search_aliases(struct search *search, struct slice aliases)
{
	for (const char *end; aliases.length > 1 &&
	     (end = memchr(aliases.data + 1, '\0', aliases.length - 1)) != NULL;) {
		const struct slice text = { aliases.data + 1, (size_t)(end - aliases.data) - 1 };

		if ((uint8_t)aliases.data[0] <= MATCH_COMMAND)
			look_up_text(search, (uint8_t)aliases.data[0], text);
		aliases = slice_after(aliases, text.length + 2);
	}
}

/* An IPv4 address that an IPv6 one carries can count against the act, but never for it. */
static uint32_t
search_act(struct search search, const struct runtime_act *act)
{
	static const enum runtime_match matches[BEHAVIORS] = { [BEHAVIOR_OPEN] = MATCH_PATH,
		[BEHAVIOR_EXEC] = MATCH_PATH,
		[BEHAVIOR_NETWORK] = MATCH_NAME,
		[BEHAVIOR_PROTOCOL] = MATCH_CLASS,
		[BEHAVIOR_DNS] = MATCH_NAME };
	const struct key key = {
		.match = matches[act->behavior], .text = act->text, .flow_class = act->flow_class
	};

	search_around(&search, &key);
	search_aliases(&search, act->aliases);
	if (act->behavior != BEHAVIOR_NETWORK || act->address == NULL)
		return search.found;
	const struct address carried = policy_address_judged(act->address);

	search.found = search_address(search, *act->address);
	if (!address_equal(&carried, act->address))
		search.found |= search_address(search, carried) & (MARK_DENY | MARK_REPORT);
	return search.found;
}

uint32_t
entries_around(struct table entries, const struct runtime_value *value)
{
	struct search search = { .table = entries, .entries = true };
	const struct key key = key_of(value);

	search_around(&search, &key);
	return search.found;
}

bool
runtime_list_covers(const struct runtime_list *list, const struct runtime_value *value)
{
	struct search search = { .table = table_of(list) };
	const struct key key = key_of(value);

	search_around(&search, &key);
	return search.found != 0;
}

uint32_t
runtime_marks(const struct runtime_rules *rules, const struct runtime_act *act)
{
	const size_t *starts = &((const struct merged *)rules)->starts[act->behavior];
	const uint32_t marks = rules->plan.marks[act->behavior];

	if (starts[0] == starts[1])
		return marks;
	const struct table entries = { &rules->plan.entries[starts[0]].value, starts[1] - starts[0],
		sizeof(struct runtime_entry) };

	return marks | search_act((struct search){ .table = entries, .entries = true }, act);
}

static bool
list_has(const struct runtime_list *list, const struct runtime_act *act, uint32_t mark)
{
	return (search_act((struct search){ .table = table_of(list) }, act) & mark) != 0;
}

bool
policy_watches(const struct runtime_policy *policy, enum behavior behavior)
{
	const struct runtime_list *allow = &policy->allow[behavior],
	                          *deny = &policy->deny[behavior];

	if (behavior == BEHAVIOR_DNS)
		return deny->all || (allow->count > 0 && !allow->all);
	return deny->unknown || (deny->all && !allow->all);
}

bool
runtime_objects(const struct runtime_policy *policy, const struct runtime_act *act)
{
	const struct runtime_list *deny = &policy->deny[act->behavior];

	if (list_has(deny, act, MARK_DENY) || (act->behavior == BEHAVIOR_DNS && deny->all))
		return true;
	return policy_watches(policy, act->behavior) &&
	    !list_has(&policy->allow[act->behavior], act, MARK_ALLOW);
}

const struct runtime_policy *
runtime_denier(const struct runtime_rules *rules, const struct runtime_act *act)
{
	const struct runtime_policy *closer = NULL;

	for (size_t i = 0; i < rules->count; i++) {
		const struct runtime_policy *policy = rules->policies[i];

		if (policy->enforce && list_has(&policy->deny[act->behavior], act, MARK_DENY))
			return policy;
		if (policy->enforce && closer == NULL && policy_watches(policy, act->behavior))
			closer = policy;
	}
	return marks_deny(runtime_marks(rules, act)) ? closer : NULL;
}
