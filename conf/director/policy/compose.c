#include <stdio.h>

#include "conf/director/policy/compose.h"
#include "conf/policy/object.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define IMAGINED_PORT_FIRST 65535 /* for ports with no number; they count down */

static const char *const ends[] = { "from", "to" };

/* A workload of another project, as the rules that name it would have it. */
struct phantom {
	struct node workload, ports;
	uint32_t next_port;
};

struct draft {
	const struct project *project;
	struct arena arena;
	struct node workloads, credentials, authorities, rules, standing, documents;
	struct hash seen;
	struct phantom **phantoms;
	size_t phantom_count;
};

/* Is this the first time that the text is offered? */
static bool
is_first(struct draft *draft, const char *text)
{
	if (hash_get(&draft->seen, text, strlen(text)) != NULL)
		return false;
	arena_index(&draft->seen, text, strlen(text), draft);
	return true;
}

static struct node
start_entry(
    struct draft *draft, const char *key, const char *name, const char *tenant, struct place place)
{
	struct node entry = node_empty(NODE_MAP, "", place);

	node_add(&draft->arena, &entry, node_text(key, name, place));
	if (tenant != NULL)
		node_add(&draft->arena, &entry, node_text("tenant", tenant, place));
	return entry;
}

static void
add_entry(struct draft *draft, struct node *list, const char *key, const struct declaration *from)
{
	struct node entry = start_entry(
	    draft, key, from->name, list != &draft->authorities ? from->tenant : NULL, from->place);

	node_merge(&draft->arena, &entry, from->spec);
	node_add(&draft->arena, list, entry);
}

/* False if its VPC is not known. It is then left out, and not taken for one in no VPC. */
static bool
add_network(struct draft *draft, const struct project *project, const struct declaration *workload,
    struct node *entry)
{
	if (workload->vpc == NULL)
		return true;
	const json_int_t vni = json_integer_value(
	    json_object_get(json_object_get(project->vpcs, workload->vpc), "vni"));

	node_add(&draft->arena, entry,
	    node_text("network", node_printf(&draft->arena, "%lld", vni), workload->place));
	return vni != 0;
}

static void
add_own(struct draft *draft, bool rules)
{
	const struct declarations *lists = draft->project->lists;
	const struct declarations *credentials = &lists[DECLARED_CREDENTIAL];

	for (size_t i = 0; i < lists[DECLARED_WORKLOAD].count; i++) {
		const struct declaration *workload = &lists[DECLARED_WORKLOAD].items[i];
		struct node entry =
		    start_entry(draft, "name", workload->name, workload->tenant, workload->place);

		if (rules)
			node_merge(&draft->arena, &entry, workload->spec);
		else
			node_add(&draft->arena, &entry, *workload->labels);
		if (!rules || add_network(draft, draft->project, workload, &entry))
			node_add(&draft->arena, &draft->workloads, entry);
	}
	if (!rules)
		return;
	for (size_t i = 0; i < credentials->count; i++)
		add_entry(draft, &draft->credentials, "name", &credentials->items[i]);
	for (size_t i = 0; i < lists[DECLARED_AUTHORITY].count; i++)
		add_entry(draft, &draft->authorities, "name", &lists[DECLARED_AUTHORITY].items[i]);
	for (size_t i = 0; i < lists[DECLARED_RULE].count; i++) {
		const struct declaration *rule = &lists[DECLARED_RULE].items[i];

		add_entry(draft, rule->fresh ? &draft->rules : &draft->standing, "id", rule);
	}
}

static struct node
make_metadata(struct draft *draft, enum declared_kind kind, const struct declaration *from)
{
	struct arena *arena = &draft->arena;
	const struct place place = from->place;
	struct node metadata = node_empty(NODE_MAP, "metadata", place);
	struct node labels = node_empty(NODE_MAP, "labels", place);
	const char *name = kind == DECLARED_PROJECT ? from->tenant : from->name;

	if (kind == DECLARED_RUNTIME_POLICY && from->tenant[0] != '\0') {
		struct node annotations = node_empty(NODE_MAP, "annotations", place);

		name = node_printf(arena, "%s.%s", from->name, from->tenant);
		node_add(arena, &annotations, node_text(OBJECT_OWNER_KEY, from->tenant, place));
		node_add(arena, &metadata, annotations);
	} else if (kind == DECLARED_PROJECT) {
		node_add(arena, &labels, node_text("nova/project", from->name, place));
		node_add(arena, &labels,
		    node_text("nova/organization", from->tenant + strlen(from->name) + 1, place));
	} else if (kind != DECLARED_RUNTIME_POLICY) {
		node_add(arena, &metadata, node_text("namespace", from->tenant, place));
	}
	node_merge(arena, &labels, from->labels);
	node_add(arena, &metadata, node_text("name", name, place));
	if (labels.count > 0)
		node_add(arena, &metadata, labels);
	return metadata;
}

static void
add_object(struct draft *draft, enum declared_kind kind, const struct declaration *from)
{
	struct node document = node_empty(NODE_MAP, "", from->place), spec = *from->spec;
	const char *name = kind == DECLARED_PROJECT ? "Namespace" : declared_kind_names[kind];

	node_add(&draft->arena, &document, node_text("kind", name, from->place));
	node_add(&draft->arena, &document, make_metadata(draft, kind, from));
	spec.key = "spec";
	if (kind == DECLARED_CONFIG_MAP)
		node_merge(&draft->arena, &document, from->spec);
	else if (kind != DECLARED_PROJECT)
		node_add(&draft->arena, &document, spec);
	node_add(&draft->arena, &draft->documents, document);
}

/* An operator who writes a project alone means one of the organisation "default". */
static void
add_alias(struct draft *draft, enum declared_kind kind, struct declaration object)
{
	const char *dot = strchr(object.tenant, '.');

	if (dot == NULL || strcmp(dot, ".default") != 0)
		return;
	object.tenant = arena_text(
	    &draft->arena, (struct slice){ object.tenant, (size_t)(dot - object.tenant) });
	add_object(draft, kind, &object);
}

static void
add_objects(struct draft *draft, const struct project *project, enum declared_kind first)
{
	for (enum declared_kind kind = first; kind < DECLARED_KINDS; kind++) {
		for (size_t i = 0; i < project->lists[kind].count; i++) {
			const struct declaration *object = &project->lists[kind].items[i];

			/* What the operator reads of this very project is there already. */
			if (project == draft->project || kind == DECLARED_RUNTIME_POLICY ||
			    strcmp(object->tenant, draft->project->tenant) != 0)
				add_object(draft, kind, object);
			if (project->namespace[0] == '\0' &&
			    (kind == DECLARED_CONFIG_MAP || kind == DECLARED_SERVICE))
				add_alias(draft, kind, *object);
		}
	}
}

/* A peer shows what its callers must know. Its fixed address is just one more of its own. */
static void
add_peer(struct draft *draft, const struct project *peer, const struct declaration *workload)
{
	struct node entry =
	    start_entry(draft, "name", workload->name, workload->tenant, workload->place);
	struct node addresses = node_empty(NODE_LIST, "addresses", workload->place);

	node_add(&draft->arena, &entry, *workload->labels);
	if (field_find(workload->spec, "ports") != NULL)
		node_add(&draft->arena, &entry, *field_find(workload->spec, "ports"));
	for (const char *const *key = WORDS("ip", "addresses"); *key != NULL; key++) {
		const struct node *list = field_find(workload->spec, *key);

		for (size_t i = 0; i < field_count(list); i++)
			node_add(&draft->arena, &addresses, *field_item(list, i));
	}
	node_add(&draft->arena, &entry, addresses);
	if (add_network(draft, peer, workload, &entry))
		node_add(&draft->arena, &draft->workloads, entry);
}

static void
mark_mentioned(const struct project *peer, const struct node *rule, const char *end, bool *marks)
{
	const struct declarations *workloads = &peer->lists[DECLARED_WORKLOAD];

	for (size_t i = 0; i < mention_count(rule, end); i++) {
		const struct mention mention = mention_at(peer, rule, end, i);

		for (size_t j = 0; j < workloads->count; j++)
			marks[j] = marks[j] || mention_selects(&mention, &workloads->items[j]);
	}
}

/* An echo meets no ingress check, so the caller's node must know the callee's word on it. */
static bool
bears_on_echo(const struct node *rule)
{
	const struct node *to = field_find(rule, "to"), *protocol = field_find(to, "protocol");

	return protocol != NULL ? strcasecmp(protocol->text, "icmp") == 0
	                        : rule_denies(rule) && field_find(rule, "http") == NULL;
}

static void
add_consent(struct draft *draft, const struct project *peer)
{
	const struct declarations *rules = &peer->lists[DECLARED_RULE];
	const struct declarations *workloads = &peer->lists[DECLARED_WORKLOAD];
	bool *marks = arena_array(&draft->arena, workloads->count + 1, sizeof(*marks));

	for (size_t i = 0; i < rules->count; i++) {
		struct declaration rule = rules->items[i];

		for (size_t side = 0; side < COUNT(ends); side++) {
			if (!mention_reaches(peer, rule.spec, ends[side], draft->project->tenant))
				continue;
			if (!rule_denies(rule.spec))
				mark_mentioned(peer, rule.spec, ends[1 - side], marks);
			if (side != 0 || !bears_on_echo(rule.spec))
				continue;
			rule.name = node_printf(
			    &draft->arena, "%.100s/%u", peer->tenant, draft->standing.count);
			add_entry(draft, &draft->standing, "id", &rule);
		}
	}
	for (size_t i = 0; i < workloads->count; i++) {
		if (marks[i])
			add_peer(draft, peer, &workloads->items[i]);
	}
}

static void
imagine_port(struct draft *draft, struct phantom *phantom, const char *word, const char *mode,
    const char *protocol)
{
	struct arena *arena = &draft->arena;
	const struct place place = phantom->workload.place;
	struct node port = node_empty(NODE_MAP, "ports", place);
	const char *number = word;
	uint64_t value;

	if (word_made_of(word, WORD_DIGITS)
	        ? word_number(slice_of(word), &value) != 0 || value == 0 || value > UINT16_MAX
	        : !word_made_of(word, WORD_ALPHANUMERIC "-_.") || strlen(word) >= NAME_SIZE)
		return;
	if (!is_first(draft, node_printf(arena, "%p %s", (void *)phantom, word)))
		return;
	if (!word_made_of(word, WORD_DIGITS)) {
		do
			number = node_printf(arena, "%u", phantom->next_port--);
		while (!is_first(draft, node_printf(arena, "%p %s", (void *)phantom, number)));
		node_add(arena, &port, node_text("name", word, place));
	}
	node_add(arena, &port, node_text("port", number, place));
	node_add(arena, &port, node_text("mode", mode, place));
	node_add(arena, &port, node_text("protocol", protocol, place));
	node_add(arena, &phantom->ports, port);
}

static struct phantom *
find_phantom(struct draft *draft, const struct mention *mention, struct place place)
{
	struct arena *arena = &draft->arena;
	struct buffer key = { 0 };

	buffer_printf(&key, "%s/%s", mention->tenant, mention->name);
	for (size_t i = 0; mention->selector != NULL && i < mention->selector->count; i++)
		buffer_printf(&key, "%c%s%c%s", '\0', mention->selector->items[i].key, '\0',
		    mention->selector->items[i].text);
	const struct slice text = buffer_slice(&key);
	struct phantom *phantom = hash_get(&draft->seen, text.data, text.length);

	if (phantom == NULL) {
		const char *name = mention->selector != NULL
		    ? node_printf(arena, "some-selected-%zu", draft->phantom_count + 1)
		    : arena_text(arena, slice_of(mention->name));

		phantom = arena_array(arena, 1, sizeof(*phantom));
		*phantom =
		    (struct phantom){ start_entry(draft, "name", name,
			                  arena_text(arena, slice_of(mention->tenant)), place),
			    node_empty(NODE_LIST, "ports", place), IMAGINED_PORT_FIRST };
		if (mention->selector != NULL && mention->selector->kind == NODE_MAP)
			node_add(arena, &phantom->workload, *mention->selector);
		arena_index(&draft->seen, text.data, text.length, phantom);
		ARENA_APPEND(arena, draft->phantoms, draft->phantom_count, phantom);
	}
	buffer_free(&key);
	return phantom;
}

static void
imagine_end(struct draft *draft, const struct declaration *rule, const char *end)
{
	const struct node *map = field_find(rule->spec, end), *tls = field_find(map, "tls");
	const struct node *ports = field_find(map, "port");
	const char *mode = tls != NULL && strcasecmp(tls->text, "false") == 0 ? "tcp" : "mtls";

	for (size_t i = 0; i < mention_count(rule->spec, end); i++) {
		const struct mention mention = mention_at(draft->project, rule->spec, end, i);

		if (mention.tenant[0] == '\0' || strcmp(mention.tenant, rule->tenant) == 0)
			continue;
		struct phantom *phantom = find_phantom(draft, &mention, rule->place);

		for (size_t j = 0; j < field_count(ports); j++)
			imagine_port(draft, phantom, field_item(ports, j)->text, mode, "http");
	}
}

static void
add_phantoms(struct draft *draft, const struct project *const projects[2])
{
	for (size_t i = 0; i < 2; i++) {
		const struct declarations *rules =
		    projects[i] != NULL ? &projects[i]->lists[DECLARED_RULE] : NULL;

		for (size_t j = 0; rules != NULL && j < rules->count; j++) {
			imagine_end(draft, &rules->items[j], "to");
			imagine_end(draft, &rules->items[j], "from");
		}
	}
	for (size_t i = 0; i < draft->phantom_count; i++) {
		struct phantom *phantom = draft->phantoms[i];

		/* These stand for the ports that no rule names. */
		imagine_port(draft, phantom, "other", "mtls", "http");
		imagine_port(draft, phantom, "other-plain", "tcp", "http");
		imagine_port(draft, phantom, "other-tcp", "tcp", "tcp");
		node_add(&draft->arena, &phantom->workload, phantom->ports);
		node_add(&draft->arena, &draft->workloads, phantom->workload);
	}
}

int
compose_policy(const struct composition *composition, struct policy **policy, struct report *report)
{
	const struct place nowhere = { 0 };
	const struct project *project = composition->project;
	struct node sections = node_empty(NODE_MAP, "", nowhere);
	struct draft draft = { .project = project,
		.workloads = node_empty(NODE_LIST, "workloads", nowhere),
		.credentials = node_empty(NODE_LIST, "credentials", nowhere),
		.authorities = node_empty(NODE_LIST, "authorities", nowhere),
		.rules = node_empty(NODE_LIST, "rules", nowhere),
		.standing = node_empty(NODE_LIST, "rules", nowhere),
		.documents = node_empty(NODE_LIST, "", nowhere) };

	add_own(&draft, !composition->without_rules);
	add_objects(&draft, project, DECLARED_RUNTIME_POLICY + composition->without_runtime);
	if (composition->cluster != NULL)
		add_objects(&draft, composition->cluster, DECLARED_RUNTIME_POLICY);
	for (size_t i = 0; i < composition->peer_count; i++)
		add_consent(&draft, composition->peers[i]);
	add_phantoms(&draft, composition->imagined);
	node_add(&draft.arena, &sections, draft.workloads);
	node_add(&draft.arena, &sections, draft.credentials);
	node_add(&draft.arena, &sections, draft.authorities);
	node_add(&draft.arena, &sections, draft.rules);
	node_add(&draft.arena, &draft.documents, sections);

	const int error =
	    policy_read(&(struct policy_source){ .documents = &draft.documents,
	                    .standing = &draft.standing,
	                    .own_tenant = project->tenant[0] ? project->tenant : NULL },
	        policy, report);

	hash_free(&draft.seen, NULL);
	arena_free(&draft.arena);
	return error;
}
