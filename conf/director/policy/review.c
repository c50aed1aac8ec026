/* A batch as a change of policy: whether it is valid, and whether the gate holds it. */
#include "conf/director/child/child.h"
#include "conf/director/network/network.h"
#include "conf/director/policy/change.h"
#include "conf/director/policy/compose.h"
#include "conf/policy/reader.h"
#include "conf/runtime/evaluate.h"

#define PROJECT_VALUES_MAX 500000 /* with lists expanded; each 16 bytes of text count as one */
#define LAPSES_TOLD 10
#define RULE_KINDS \
	((1U << DECLARED_RUNTIME_POLICY) - 1) /* of a proposal: rules, and what they name */

static const size_t limits[DECLARED_KINDS] = { [DECLARED_WORKLOAD] = 5000,
	[DECLARED_CREDENTIAL] = 1000,
	[DECLARED_AUTHORITY] = 16,
	[DECLARED_RULE] = 10000,
	[DECLARED_RUNTIME_POLICY] = 256,
	[DECLARED_CONFIG_MAP] = 256,
	[DECLARED_SERVICE] = 1000,
	[DECLARED_PROJECT] = 1 };

/* The projects whose policy a batch changes. */
struct docket {
	struct batch *batch;
	struct proposal **proposals;
	size_t count;
	struct project cluster; /* as it would be */
};

struct loading {
	struct project *before, *after; /* the first may be NULL */
	struct batch *batch;
	enum declared_kind kind;
	const char *name;      /* the only one wanted, or NULL */
	const char *namespace; /* likewise */
};

static bool
bears_on_policy(const struct edit *edit)
{
	const enum declared_kind kind = declared_kind_of(edit->kind->name);

	if (kind == DECLARED_KINDS || edit->outcome != EDIT_UPDATED)
		return kind != DECLARED_KINDS && edit->outcome != EDIT_UNCHANGED;
	json_t *old = declared_essence(kind, edit->old_labels, edit->old_spec);
	json_t *new = declared_essence(kind, edit->labels, edit->spec);
	const bool differs = !json_equal(old, new);

	json_decref(old);
	json_decref(new);
	return differs;
}

/*
 * Taking a rule away leaves a policy valid. It widens something only if the rule denied, or had a
 * say in how other rules' calls go out: with TLS, with a credential, or read and not tunnelled.
 */
static bool
needs_no_look(const struct edit *edit, bool gate)
{
	const json_t *rule = edit->old_spec, *to = json_object_get(rule, "to");
	struct arena arena = { 0 };

	if (edit->kind != &kind_rule || edit->spec != NULL)
		return false;
	const bool denies = rule_denies(document_node(&arena, rule, (struct place){ 0 }));

	arena_free(&arena);
	return !gate ||
	    (!denies && json_object_get(rule, "credential") == NULL &&
	        json_object_get(to, "tls") == NULL &&
	        (json_object_get(rule, "http") == NULL ||
	            (json_object_get(to, "external") == NULL &&
	                json_object_get(to, "cidr") == NULL)));
}

static bool
is_wanted(const struct loading *loading, const char *namespace, const char *name)
{
	return (loading->name == NULL || strcmp(name, loading->name) == 0) &&
	    (loading->namespace == NULL || strcmp(namespace, loading->namespace) == 0);
}

static int
take_object(void *context, const struct batch_object *object)
{
	const struct loading *loading = context;
	const struct edit *edit = object->edit;
	const bool changed = edit != NULL && edit->outcome != EDIT_UNCHANGED;
	struct declaration_source source = { .kind = loading->kind,
		.namespace = object->namespace,
		.name = object->name,
		.labels = object->labels,
		.spec = object->spec };

	if (!is_wanted(loading, object->namespace, object->name))
		return 0;
	source.document = changed ? edit->document : NULL;
	source.node = changed ? edit->node : NULL;
	project_add(loading->after, &source);
	if (loading->before != NULL && !changed)
		project_borrow_last(loading->before, loading->after, loading->kind);
	return 0;
}

/* Those of one kind in that namespace or inside it. */
static int
load_kind(struct loading loading, enum declared_kind kind, const char *namespace)
{
	const struct batch *batch = loading.batch;

	loading.kind = kind;
	for (size_t i = 0; loading.before != NULL && i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if ((edit->outcome == EDIT_UPDATED || edit->outcome == EDIT_DELETED) &&
		    strcmp(edit->kind->name, declared_kind_names[kind]) == 0 &&
		    namespace_within(edit->namespace, namespace) &&
		    is_wanted(&loading, edit->namespace, edit->name))
			project_add(loading.before,
			    &(struct declaration_source){ .kind = kind,
			        .namespace = edit->namespace,
			        .name = edit->name,
			        .labels = edit->old_labels,
			        .spec = edit->old_spec });
	}
	return batch_list_named(loading.batch, declared_kind_names[kind], namespace, loading.name,
	    take_object, &loading);
}

static int
load_library(void *context, const char *namespace)
{
	const struct loading *loading = context;
	const int error = load_kind(*loading, DECLARED_CONFIG_MAP, namespace);

	return error != 0 ? error : load_kind(*loading, DECLARED_SERVICE, namespace);
}

static int
load_cluster(struct loading loading)
{
	loading.namespace = "";
	const int error = load_kind(loading, DECLARED_RUNTIME_POLICY, "");

	loading.namespace = NULL;
	return error != 0 ? error : project_each_library(loading.after, load_library, &loading);
}

/* Writers wait while it reads. Only expressions read ConfigMaps, but the review counts them. */
static bool
needs_kind(const struct proposal *proposal, enum declared_kind kind, bool gate)
{
	if (kind <= DECLARED_RULE)
		return kind != DECLARED_RULE || (proposal->kinds & RULE_KINDS) != 0;
	if (kind != DECLARED_CONFIG_MAP || !proposal->runtime)
		return proposal->runtime;
	return (!gate && (proposal->kinds & ~RULE_KINDS) != 0) ||
	    project_evaluates(&proposal->projects[BEFORE]) ||
	    project_evaluates(&proposal->projects[AFTER]) || project_evaluates(proposal->cluster);
}

/* Before and after, a VPC has the same number, which is all that a comparison needs of it. */
static int
take_vpc(void *context, const struct batch_object *object)
{
	struct proposal *proposal = context;

	for (enum moment moment = BEFORE; moment < MOMENTS; moment++) {
		json_t *vpcs = proposal->projects[moment].vpcs;

		json_object_set_new(vpcs, object->name,
		    document_built(
		        json_pack("{sI ss}", "vni", (json_int_t)json_object_size(vpcs) + 1, "cidr",
		            document_text(object->spec, "cidr"))));
	}
	return 0;
}

static int
load_vpcs(struct batch *batch, struct proposal *proposal)
{
	const char *namespace = proposal->projects[AFTER].namespace;

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->outcome == EDIT_DELETED && strcmp(edit->kind->name, KIND_VPC) == 0 &&
		    strcmp(edit->namespace, namespace) == 0)
			take_vpc(proposal,
			    &(struct batch_object){ .name = edit->name, .spec = edit->old_spec });
	}
	return batch_list(batch, KIND_VPC, namespace, take_vpc, proposal);
}

static int
load_proposal(struct batch *batch, struct proposal *proposal, bool both)
{
	struct project *after = &proposal->projects[AFTER];
	struct loading loading = {
		.batch = batch, .before = both ? &proposal->projects[BEFORE] : NULL, .after = after
	};
	int error = 0;

	if (after->namespace[0] == '\0') {
		if ((error = load_cluster(loading)) != 0 || !both ||
		    (error = load_kind(loading, DECLARED_WORKLOAD, "")) != 0)
			return error;
		return load_kind(loading, DECLARED_PROJECT, "");
	}
	error = load_vpcs(batch, proposal);
	for (enum declared_kind kind = 0; kind < DECLARED_PROJECT && error == 0; kind++)
		error = needs_kind(proposal, kind, both)
		    ? load_kind(loading, kind, after->namespace)
		    : 0;
	loading.name = after->namespace + strlen(after->organization) + 1;
	return error != 0 ? error : load_kind(loading, DECLARED_PROJECT, after->organization);
}

static int
docket_load(struct docket *docket, struct batch *batch, bool both)
{
	struct hash homes = { 0 };
	bool runtime = false;
	int error = 0;

	*docket = (struct docket){ .batch = batch };
	project_init(&docket->cluster, "");
	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];
		const enum declared_kind kind = declared_kind_of(edit->kind->name);
		char home[NAMESPACE_SIZE];

		if (!bears_on_policy(edit) || needs_no_look(edit, both))
			continue;
		declared_home(kind, edit->namespace, edit->name, home);
		struct proposal *proposal = hash_get(&homes, home, strlen(home));

		if (proposal == NULL) {
			proposal = arena_array(&batch->arena, 1, sizeof(*proposal));
			project_init(&proposal->projects[BEFORE], home);
			project_init(&proposal->projects[AFTER], home);
			proposal->cluster = home[0] != '\0' ? &docket->cluster : NULL;
			arena_index(&homes, home, strlen(home), proposal);
			ARENA_APPEND(&batch->arena, docket->proposals, docket->count, proposal);
		}
		proposal->kinds |= 1U << kind;
		proposal->runtime |= kind == DECLARED_WORKLOAD || kind >= DECLARED_RUNTIME_POLICY;
		runtime |= proposal->runtime;
	}
	hash_free(&homes, NULL);
	if (both && runtime)
		error = load_cluster((struct loading){ .batch = batch, .after = &docket->cluster });
	for (size_t i = 0; i < docket->count && error == 0; i++)
		error = load_proposal(batch, docket->proposals[i], both);
	return error;
}

static void
docket_free(struct docket *docket)
{
	for (size_t i = 0; i < docket->count; i++) {
		project_free(&docket->proposals[i]->projects[BEFORE]);
		project_free(&docket->proposals[i]->projects[AFTER]);
	}
	project_free(&docket->cluster);
}

static uint64_t
count_values(const struct node *node)
{
	uint64_t count = 1 + (strlen(node->key) + strlen(node->text)) / 16;

	for (size_t i = 0; i < node->count; i++)
		count += count_values(&node->items[i]);
	return count;
}

/* Each variant of a rule has its own copy of all but the lists that it was chosen from. */
static uint64_t
count_rule_values(const struct node *rule)
{
	struct arena arena = { 0 };
	const struct node variant = variant_of(&arena, rule, 0);
	const uint64_t count =
	    count_values(rule) + (variant_count(rule) - 1) * count_values(&variant);

	arena_free(&arena);
	return count;
}

static bool
check_size(struct batch *batch, const struct project *project)
{
	const char *who = project->namespace[0] != '\0' ? project->namespace : "the cluster";
	uint64_t rules = 0, objects = 0; /* apart, since a change may load only one of them */

	for (enum declared_kind kind = 0; kind < DECLARED_KINDS; kind++) {
		const struct declarations *list = &project->lists[kind];

		if (list->count > limits[kind]) {
			batch_refuse(batch, NULL, REFUSAL_INVALID,
			    "%s would have %zu objects of the kind %s, and the limit is %zu", who,
			    list->count, declared_kind_names[kind], limits[kind]);
			return false;
		}
		for (size_t i = 0; i < list->count; i++)
			*(kind <= DECLARED_RULE ? &rules : &objects) +=
			    count_values(list->items[i].labels) +
			    (kind == DECLARED_RULE ? count_rule_values : count_values)(
			        list->items[i].spec);
	}
	if (objects > PROJECT_VALUES_MAX)
		batch_refuse(batch, NULL, REFUSAL_INVALID,
		    "the RuntimePolicies, ConfigMaps and Services of %s would have more than %d "
		    "values, where 16 bytes of text are one",
		    who, PROJECT_VALUES_MAX);
	if (rules > PROJECT_VALUES_MAX)
		batch_refuse(batch, NULL, REFUSAL_INVALID,
		    "the policy of %s would have more than %d values, with its rules' lists "
		    "expanded; select by labels, or use several projects",
		    who, PROJECT_VALUES_MAX);
	return rules <= PROJECT_VALUES_MAX && objects <= PROJECT_VALUES_MAX;
}

static void
tell_of_lapses(const struct project *project, const struct policy *policy, struct report *report)
{
	const struct declarations *rules = &project->lists[DECLARED_RULE];
	struct hash ids = { 0 };
	const char *id;

	for (size_t i = 0; (id = policy_rule_id(policy, i)) != NULL; i++)
		arena_index(&ids, id, strlen(id), id);
	for (size_t i = 0, told = 0; i < rules->count && told < LAPSES_TOLD; i++) {
		id = rules->items[i].name;
		if (hash_get(&ids, id, strlen(id)) != NULL)
			continue;
		report_warning(report, rules->items[i].place,
		    "rule \"%s\" has no effect, since a workload or a port that it names is gone",
		    id);
		told++;
	}
	hash_free(&ids, NULL);
}

/* A warning about a stored object was given when that was applied. */
static void
pass_on(struct report *found, const struct project *project, struct report *report)
{
	struct slice rest = buffer_slice(&found->lines);
	struct buffer stale = { 0 };

	buffer_printf(
	    &stale, "%s: warning: ", project->namespace[0] ? project->namespace : "cluster");
	while (rest.length > 0) {
		const char *end = memchr(rest.data, '\n', rest.length);
		const struct slice line = { rest.data,
			end != NULL ? (size_t)(end - rest.data) + 1 : rest.length };

		if (line.length > buffer_length(&stale) &&
		    memcmp(line.data, buffer_slice(&stale).data, buffer_length(&stale)) == 0)
			found->warnings--;
		else
			buffer_append_slice(&report->lines, line);
		rest = slice_after(rest, line.length);
	}
	report->errors += found->errors;
	report->warnings += found->warnings;
	buffer_free(&stale);
	report_free(found);
}

static void
review_project(struct batch *batch, const struct proposal *proposal)
{
	const struct project *project = &proposal->projects[AFTER];
	struct report found = { 0 };
	struct policy *policy;

	if (!check_size(batch, project))
		return;
	if (compose_policy(&(struct composition){ .project = project,
	                       .without_runtime = !proposal->runtime,
	                       .imagined = { project } },
	        &policy, &found) == 0) {
		runtime_review(policy, &found);
		if (proposal->runtime)
			tell_of_lapses(project, policy, &batch->report);
	}
	pass_on(&found, project, &batch->report);
	policy_free(policy);
}

int
policy_review(struct batch *batch)
{
	struct docket docket;
	int error = docket_load(&docket, batch, false);

	for (size_t i = 0; i < docket.count && error == 0 && (error = batch_check_time(batch)) == 0;
	     i++)
		review_project(batch, docket.proposals[i]);
	docket_free(&docket);
	return error;
}

static void
digest_docket(const struct docket *docket, char digest[SIGN_DIGEST_SIZE])
{
	json_t *all = document_built(json_pack("[O]", docket->cluster.kept));

	for (size_t i = 0; i < docket->count; i++) {
		json_array_append(all, docket->proposals[i]->projects[BEFORE].kept);
		json_array_append(all, docket->proposals[i]->projects[AFTER].kept);
		if (json_object_size(docket->proposals[i]->projects[AFTER].vpcs) > 0)
			json_array_append(all, docket->proposals[i]->projects[AFTER].vpcs);
	}
	digest_json(all, "", digest);
	json_decref(all);
}

/* The docket, with what the profiles of its batch need. */
struct hearing {
	struct docket docket;
	struct ruling ruling;
};

static json_t *
weigh_in_full(void *context)
{
	struct hearing *hearing = context;

	for (size_t i = 0; i < hearing->docket.count; i++)
		weigh(hearing->docket.proposals[i], director.config.gate_steps, false,
		    &hearing->ruling);
	return ruling_finish(&hearing->ruling);
}

/* NULL if it would keep a server too long. */
static json_t *
weigh_in_a_hurry(const struct hearing *hearing)
{
	const struct docket *docket = &hearing->docket;
	struct ruling ruling = hearing->ruling;

	ruling.reasons = json_copy(ruling.reasons);
	for (size_t i = 0; i < docket->count && !ruling.unfinished; i++)
		weigh(docket->proposals[i], director.config.gate_server_steps / docket->count + 1,
		    true, &ruling);
	if (!ruling.unfinished)
		return ruling_finish(&ruling);
	json_decref(ruling.reasons);
	return NULL;
}

/* One that was made earlier holds as long as the policies are the same. */
static json_t *
recall_ruling(const struct resumption *resumption, const char *digest)
{
	const json_t *const made[] = { resumption->ruling, resumption->change->status };

	for (size_t i = 0; i < COUNT(made); i++) {
		if (strcmp(document_text(made[i], "weighed"), digest) == 0)
			return json_incref((json_t *)made[i]);
	}
	return NULL;
}

static int
rule_on(struct batch *batch, struct hearing *hearing)
{
	const struct resumption *resumption = batch->approval;
	json_t *ruling = weigh_in_a_hurry(hearing);
	char digest[SIGN_DIGEST_SIZE] = "";
	int error = 0;

	if (ruling == NULL)
		digest_docket(&hearing->docket, digest);
	if (ruling == NULL && resumption != NULL)
		ruling = recall_ruling(resumption, digest);
	if (ruling == NULL && resumption != NULL && resumption->offer != NULL)
		resumption->offer(resumption->owner, digest, weigh_in_full, hearing);
	if (ruling != NULL && approver_of(document_text(ruling, "approver")) == APPROVER_NONE)
		profiles_stamp(batch, "");
	else if (ruling != NULL && resumption != NULL && change_grants(resumption->change, ruling))
		profiles_stamp(batch, document_text(resumption->change->status, "decidedBy"));
	else
		error = change_hold(batch, ruling, digest);
	json_decref(ruling);
	return error;
}

int
policy_hold(struct batch *batch)
{
	struct hearing hearing = { 0 };
	int error = docket_load(&hearing.docket, batch, true);

	if (error == 0)
		error = profiles_weigh(batch, &hearing.ruling);
	if (error == 0)
		error = rule_on(batch, &hearing);
	json_decref(hearing.ruling.reasons);
	docket_free(&hearing.docket);
	return error;
}
