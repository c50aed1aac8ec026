/* From a workload's name, or a selector, to a group. Equal selectors share one. */
#include "conf/policy/reader.h"

static const char *
tenant_of(const struct end *end, const char *fallback)
{
	return end->tenant[0] != '\0' ? end->tenant : fallback;
}

/* The shortest list that holds every workload selected, or NULL. */
static const struct numbers *
find_shortlist(const struct reader *reader, const struct end *end, const char *tenant)
{
	if (end->name[0] != '\0')
		return reader_find(reader, WORDS("named", tenant, end->name));
	const struct numbers *shortest = reader_find(reader, WORDS("tenant", tenant));

	for (size_t i = 0; i < end->subject->count && shortest != NULL; i++) {
		const struct node *label = &end->subject->items[i];
		const struct numbers *list =
		    reader_find(reader, WORDS("label", tenant, label->key, label->text));

		if (list == NULL || list->count < shortest->count)
			shortest = list;
	}
	return shortest;
}

/* A name has no items, and so asks for no label. */
static bool
has_labels(const struct declared *declared, const struct node *selector)
{
	for (size_t i = 0; i < selector->count; i++) {
		const struct node *label = field_find(declared->labels, selector->items[i].key);

		if (label == NULL || strcmp(label->text, selector->items[i].text) != 0)
			return false;
	}
	return true;
}

bool
reader_can_select(const struct reader *reader, const struct end *end, const char *tenant)
{
	const struct numbers *shortlist = find_shortlist(reader, end, tenant_of(end, tenant));

	for (size_t i = 0; shortlist != NULL && i < shortlist->count; i++) {
		if (has_labels(&reader->declared[shortlist->items[i]], end->subject))
			return true;
	}
	return false;
}

static void
report_unknown_workload(struct reader *reader, const struct end *end, const char *tenant)
{
	struct nearest nearest = { .wanted = end->name };
	const char *elsewhere = NULL;

	for (size_t i = 0; i < reader->policy->workload_count && reader_advises(reader); i++) {
		const struct policy_workload *workload = reader->declared[i].workload;

		if (strcmp(workload->tenant, tenant) == 0)
			nearest_offer(&nearest, workload->name);
		else if (strcmp(workload->name, end->name) == 0)
			elsewhere = workload->host;
	}
	if (elsewhere != NULL)
		nearest.best = elsewhere;
	field_error(&reader->scope, end->subject, "unknown workload \"%s\" in tenant %s%s",
	    end->name, tenant,
	    nearest.best != NULL ? nearest_advice(&nearest) : "; declare it under workloads");
}

/* Offers the values in use for this label's key; or, if there are none, the keys in use. */
static void
advise_on_label(const struct reader *reader, const char *tenant, const struct node *label,
    struct nearest *advice)
{
	const struct numbers *all = reader_find(reader, WORDS("tenant", tenant));
	struct nearest key = { .wanted = label->key };
	bool key_known = false;

	*advice = (struct nearest){ .wanted = label->text };
	for (size_t i = 0; all != NULL && i < all->count && reader_advises(reader); i++) {
		const struct node *labels = reader->declared[all->items[i]].labels;

		for (size_t j = 0; labels != NULL && j < labels->count; j++) {
			const bool same = strcmp(labels->items[j].key, label->key) == 0;

			key_known |= same;
			nearest_offer(same ? advice : &key,
			    same ? labels->items[j].text : labels->items[j].key);
		}
	}
	if (!key_known)
		*advice = key;
}

static void
report_empty_selector(struct reader *reader, const struct node *selector, const char *tenant)
{
	struct nearest advice;

	for (size_t i = 0; i < selector->count; i++) {
		const struct node *label = &selector->items[i];

		if (reader_find(reader, WORDS("label", tenant, label->key, label->text)) != NULL)
			continue;
		advise_on_label(reader, tenant, label, &advice);
		field_error(&reader->scope, label,
		    "can never match: no workload in tenant %s has the label %s: %s%s", tenant,
		    label->key, label->text, nearest_advice(&advice));
		return;
	}
	field_error(&reader->scope, selector,
	    "can never match: no workload in tenant %s has all of these labels", tenant);
}

static uint32_t
make_group(struct reader *reader, const struct end *end, const char *tenant)
{
	const struct numbers *shortlist = find_shortlist(reader, end, tenant);
	struct policy *policy = reader->policy;
	struct numbers group = { 0 };

	for (size_t i = 0; i < shortlist->count; i++) {
		if (has_labels(&reader->declared[shortlist->items[i]], end->subject))
			ARENA_APPEND(&policy->arena, group.items, group.count, shortlist->items[i]);
	}
	if (group.count == 1) {
		struct declared *only = &reader->declared[group.items[0]];

		if (only->has_group)
			return only->group;
		only->has_group = true;
		only->group = (uint32_t)policy->group_count;
	}
	for (size_t i = 0; i < group.count && group.count > 1; i++) {
		struct declared *member = &reader->declared[group.items[i]];

		if (++member->selector_count == SELECTORS_MAX + 1)
			field_error(&reader->scope, end->subject,
			    "more than %d different selectors match %s; let rules share them",
			    SELECTORS_MAX, member->workload->name);
	}
	ARENA_APPEND(&policy->arena, policy->groups, policy->group_count, group);
	return (uint32_t)policy->group_count - 1;
}

bool
reader_select(struct reader *reader, const struct end *end, const char *tenant, uint32_t *group)
{
	const char *words[3 + 2 * LABELS_MAX + 1] = { "group", tenant_of(end, tenant), end->name };

	tenant = words[1];
	for (size_t i = 0; i < end->subject->count; i++) {
		words[3 + 2 * i] = end->subject->items[i].key;
		words[4 + 2 * i] = end->subject->items[i].text;
	}
	uint32_t *known = reader_find(reader, words);

	if (known == NULL && reader_can_select(reader, end, tenant)) {
		known = arena_array(reader->scratch, 1, sizeof(*known));
		*known = make_group(reader, end, tenant);
		reader_file(reader, words, known);
	}
	if (known != NULL)
		*group = *known;
	else if (reader_lapses(reader))
		return false;
	else if (!reader->incomplete && end->name[0] != '\0')
		report_unknown_workload(reader, end, tenant);
	else if (!reader->incomplete)
		report_empty_selector(reader, end->subject, tenant);
	return known != NULL;
}
