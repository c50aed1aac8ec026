#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "conf/director/model/document.h"
#include "conf/director/model/model.h"
#include "conf/director/publish/fold.h"
#include "conf/runtime/condition.h"

#define NODES_NAMED 3    /* in a message */
#define TEXT_SIZE 512    /* of what is kept of a node's words */
#define PODS_MAX 1000000 /* that a node is believed to have */
#define NO_PODS "NoMatchingPods"

/* In the order in which one node's word overrules another's. */
enum standing {
	ABSENT,
	IDLE, /* Unknown or False, only because the node has no such pod */
	HOLDS,
	UNKNOWN,
	FAILS,
};

struct condition {
	enum standing standing;
	char reason[NAME_SIZE];
	char message[NODES_NAMED * (NAME_SIZE + TEXT_SIZE + 4) + 32];
	size_t nodes; /* with that standing */
};

/* The keys in a shard. */
static const char *const signals[CONDITION_TYPES] = {
	[ENFORCEMENT_AVAILABLE] = "enforcementAvailable",
	[OBSERVATION_AVAILABLE] = "observationAvailable",
	[EVENT_SOURCES_AVAILABLE] = "eventSourcesAvailable",
	[PODS_MATCHED] = "podsMatched",
};

/* A node may say anything. */
static const char *
clean(const json_t *object, const char *key, char *text, size_t size)
{
	snprintf(text, size, "%s", document_text(object, key));
	for (char *byte = text; *byte != '\0'; byte++) {
		if ((uint8_t)*byte < ' ' || (uint8_t)*byte > '~')
			*byte = '?';
	}
	return text;
}

static const json_t *
find_condition(const json_t *holder, enum condition_type type)
{
	const json_t *list = json_object_get(holder, "conditions");

	for (size_t i = 0; i < json_array_size(list); i++) {
		if (strcmp(document_text(json_array_get(list, i), "type"), condition_name(type)) ==
		    0)
			return json_array_get(list, i);
	}
	return NULL;
}

static enum standing
standing_of(const json_t *condition)
{
	const char *status = document_text(condition, "status");

	if (condition == NULL)
		return ABSENT;
	if (strcmp(document_text(condition, "reason"), NO_PODS) == 0)
		return IDLE;
	return strcmp(status, "True") == 0 ? HOLDS : strcmp(status, "False") == 0 ? FAILS : UNKNOWN;
}

static void
hear(struct condition *all, enum standing standing, const char *reason, const char *node,
    const char *message)
{
	if (standing < all->standing || standing == ABSENT)
		return;
	if (standing > all->standing) {
		*all = (struct condition){ .standing = standing };
		snprintf(all->reason, sizeof(all->reason), "%s", reason);
	}
	const size_t length = strlen(all->message);

	if (standing >= UNKNOWN && all->nodes++ < NODES_NAMED)
		snprintf(all->message + length, sizeof(all->message) - length, "%snode %s%s%s",
		    length > 0 ? "; " : "", node, message[0] != '\0' ? ": " : "", message);
}

/* What must hold everywhere. Pods need match on one node only. */
static void
gather(const struct folding *folding, enum condition_type type, struct condition *all)
{
	const bool expected = type == PODS_MATCHED || type == EVENT_SOURCES_AVAILABLE ||
	    type == (folding->enforce ? ENFORCEMENT_AVAILABLE : OBSERVATION_AVAILABLE);
	char reason[NAME_SIZE], message[TEXT_SIZE];

	*all = (struct condition){ 0 };
	for (size_t i = 0; i < folding->count; i++) {
		const struct shard *shard = &folding->shards[i];
		const json_t *said = find_condition(shard->report, type);

		if (type == PODS_MATCHED && standing_of(said) == HOLDS) {
			*all = (struct condition){ .standing = HOLDS, .reason = "PodsMatched" };
			return;
		}
		if (said == NULL && expected)
			hear(all, UNKNOWN, "Pending", shard->node, "it has not reported");
		else
			hear(all, standing_of(said), clean(said, "reason", reason, sizeof(reason)),
			    shard->node, clean(said, "message", message, sizeof(message)));
	}
	if (all->nodes > NODES_NAMED)
		snprintf(all->message + strlen(all->message),
		    sizeof(all->message) - strlen(all->message), "; and %zu more",
		    all->nodes - NODES_NAMED);
	if (type == PODS_MATCHED && all->standing <= IDLE)
		*all = (struct condition){ FAILS, NO_PODS, "no node has a pod that it selects", 0 };
}

/* What can be mended comes before a selector that matches nothing. */
static void
derive_applied(struct condition all[CONDITION_TYPES], bool enforce)
{
	const struct condition said = all[APPLIED];
	const struct condition *const gates[] = {
		&all[enforce ? ENFORCEMENT_AVAILABLE : OBSERVATION_AVAILABLE],
		enforce ? &said : &all[EVENT_SOURCES_AVAILABLE], &said, &all[PODS_MATCHED]
	};

	all[APPLIED] = (struct condition){ .standing = HOLDS };
	snprintf(all[APPLIED].reason, NAME_SIZE, "%s", enforce ? "Enforcing" : "Monitoring");
	for (size_t i = 0; i < COUNT(gates); i++) {
		if (gates[i]->standing > all[APPLIED].standing)
			all[APPLIED] = *gates[i];
	}
}

static json_t *
make_condition(
    const struct folding *folding, enum condition_type type, const struct condition *condition)
{
	const json_t *earlier = find_condition(folding->earlier, type);
	const char *status = condition->standing == HOLDS ? "True"
	    : condition->standing == FAILS                ? "False"
	                                                  : "Unknown";
	char time[MODEL_TIME_SIZE];

	return document_built(
	    json_pack("{ss ss ss ss ss}", "type", condition_name(type), "status", status, "reason",
	        condition->reason, "message", condition->message, "lastTransitionTime",
	        strcmp(document_text(earlier, "status"), status) == 0
	            ? document_text(earlier, "lastTransitionTime")
	            : model_time(folding->now, time)));
}

static json_int_t
pods_of(const json_t *report)
{
	const json_int_t value = json_integer_value(json_object_get(report, "pods"));

	return value < 0 ? 0 : MIN(value, PODS_MAX);
}

/* In seconds, or 0. */
static json_int_t
evaluated_at(const json_t *report)
{
	struct tm parts = { 0 };

	return strptime(document_text(report, "last_evaluated"), "%Y-%m-%dT%H:%M:%SZ", &parts) !=
	        NULL
	    ? timegm(&parts)
	    : 0;
}

static void
set_time(json_t *object, json_int_t seconds)
{
	char time[MODEL_TIME_SIZE];

	if (seconds > 0)
		json_object_set_new(
		    object, "lastEvaluatedTime", json_string(model_time(seconds * 1000, time)));
}

static json_t *
make_shard(const struct shard *shard)
{
	json_t *made = document_built(
	    json_pack("{ss sI}", "nodeName", shard->node, "pods", pods_of(shard->report)));
	char message[TEXT_SIZE];

	for (enum condition_type type = ENFORCEMENT_AVAILABLE; type < CONDITION_TYPES; type++) {
		const json_t *said = find_condition(shard->report, type);
		const enum standing standing = standing_of(said);

		if (standing == HOLDS || standing == FAILS ||
		    (standing == IDLE && type == PODS_MATCHED))
			json_object_set_new(made, signals[type], json_boolean(standing == HOLDS));
		if (standing == FAILS && json_object_get(made, "message") == NULL)
			json_object_set_new(made, "message",
			    json_string(clean(said, "message", message, sizeof(message))));
	}
	if (shard->report == NULL)
		json_object_set_new(made, "message", json_string("it has not reported"));
	return made;
}

json_t *
fold_status(const struct folding *folding)
{
	json_t *conditions = document_built(json_array()), *nodes = document_built(json_array());
	json_int_t pods = 0, newest = 0;
	struct condition all[CONDITION_TYPES];

	for (enum condition_type type = 0; type < CONDITION_TYPES; type++)
		gather(folding, type, &all[type]);
	derive_applied(all, folding->enforce);
	for (enum condition_type type = 0; type < CONDITION_TYPES; type++) {
		if (all[type].standing != ABSENT)
			json_array_append_new(
			    conditions, make_condition(folding, type, &all[type]));
	}
	for (size_t i = 0; i < folding->count; i++) {
		const json_t *report = folding->shards[i].report;
		const json_int_t evaluated = evaluated_at(report);
		json_t *shard = make_shard(&folding->shards[i]);

		set_time(shard, evaluated);
		json_array_append_new(nodes, shard);
		pods += pods_of(report);
		newest = MAX(newest, evaluated);
	}
	json_t *status = document_built(json_pack("{ss ss sI so so}", "applied",
	    document_text(json_array_get(conditions, 0), "status"), "reason", all[APPLIED].reason,
	    "pods", pods, "conditions", conditions, "nodes", nodes));

	set_time(status, newest);
	return status;
}
