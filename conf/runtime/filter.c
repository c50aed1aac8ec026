/* "event" and its parts are classes over one runtime_event, whose fields are made when read. */
#include "conf/runtime/filter.h"

#include "conf/cel/ext/ext.h"
#include "conf/runtime/program.h"

struct runtime_filters {
	struct arena arena;
	const struct runtime_policy *policy;
	struct cel_environment *environment;
	struct cel_program **programs;
};

/* The first are numbered as the behaviors are. */
enum event_field {
	EVENT_KIND = BEHAVIORS,
	EVENT_TIME,
	EVENT_COMM,
	EVENT_PID,
	EVENT_COUNT,
	EVENT_KERNEL_DENIED,
	EVENT_WOULD_DENY,
	EVENT_POD,
};

static const struct cel_field event_fields[] = {
	[BEHAVIOR_OPEN] = { "open", "event.Open" },
	[BEHAVIOR_EXEC] = { "exec", "event.Exec" },
	[BEHAVIOR_NETWORK] = { "net", "event.Net" },
	[BEHAVIOR_PROTOCOL] = { "protocol", "event.Protocol" },
	[BEHAVIOR_DNS] = { "dns", "event.DNS" },
	[EVENT_KIND] = { "kind", "string" },
	[EVENT_TIME] = { "time", "timestamp" },
	[EVENT_COMM] = { "comm", "string" },
	[EVENT_PID] = { "pid", "int" },
	[EVENT_COUNT] = { "count", "int" },
	[EVENT_KERNEL_DENIED] = { "kernelDenied", "bool" },
	[EVENT_WOULD_DENY] = { "wouldDeny", "bool" },
	[EVENT_POD] = { "pod", "event.Pod" },
};

/* Each getter below goes by the order of its fields. */
static const struct cel_field open_fields[] = { { "path", "string" } };
static const struct cel_field dns_fields[] = { { "qname", "string" } };
static const struct cel_field exec_fields[] = { { "filename", "string" },
	{ "argv", "list(string)" } };
static const struct cel_field net_fields[] = { { "domain", "string" }, { "destIP", "string" },
	{ "destPort", "int" } };
static const struct cel_field protocol_fields[] = { { "alpn", "string" }, { "destIP", "string" },
	{ "destPort", "int" }, { "domain", "string" }, { "protocol", "string" } };
static const struct cel_field pod_fields[] = { { "namespace", "string" }, { "name", "string" },
	{ "uid", "string" }, { "nodeName", "string" }, { "ownerKind", "string" },
	{ "ownerName", "string" }, { "serviceAccount", "string" }, { "container", "string" },
	{ "containerID", "string" }, { "labels", "map(string, string)" } };

/* As with a protocol buffer, a field is there unless it has its zero value. */
static bool
give(struct cel_value *field, struct cel_value value)
{
	*field = value;
	switch (value.kind) {
	case CEL_STRING:
		return value.text.length > 0;
	case CEL_INT:
		return value.integer != 0;
	case CEL_BOOL:
		return value.boolean;
	case CEL_LIST:
		return value.list.count > 0;
	case CEL_MAP:
		return value.map->count > 0;
	default:
		return true;
	}
}

static struct cel_value
string_of(const char *text)
{
	return cel_string(slice_of(text != NULL ? text : ""));
}

static struct cel_value
make_arguments(struct cel_run *run, struct slice rest)
{
	struct cel_builder list = { 0 };

	while (rest.length > 0) {
		const struct slice argument = { rest.data, strnlen(rest.data, rest.length) };

		if (!cel_add_item(run, &list, cel_string(argument)))
			break;
		rest = slice_after(rest, argument.length + (argument.length < rest.length));
	}
	return cel_built_list(&list);
}

static bool
get_target(struct cel_run *run, const void *data, size_t field, struct cel_value *value)
{
	const struct runtime_event *event = data;

	return give(
	    value, field == 0 ? cel_string(event->target) : make_arguments(run, event->detail));
}

static bool
get_flow(struct cel_run *run, const void *data, size_t field, struct cel_value *value)
{
	const struct runtime_event *event = data;
	struct address address;
	char text[ADDRESS_TEXT_SIZE] = "";

	switch (field) {
	case 0:
		return give(value, cel_string(event->target));
	case 1:
		memcpy(address.bytes, event->observation->address, sizeof(address.bytes));
		if (!address_equal(&address, &(struct address){ 0 }))
			address_format(&address, text);
		return give(value, cel_copy_string(run, slice_of(text)));
	case 2:
		return give(value, cel_int(event->observation->port));
	case 3:
		return give(value, cel_string(event->detail));
	default:
		return give(value, string_of(runtime_class_name(event->observation->flow_class)));
	}
}

static struct cel_value
make_labels(struct cel_run *run, const struct policy_workload *workload)
{
	struct cel_builder map = { 0 };
	const char *key, *text;

	for (size_t i = 0; workload != NULL && (key = policy_label_at(workload, i, &text)) != NULL;
	     i++)
		cel_add_entry(run, &map, (struct cel_entry){ string_of(key), string_of(text) });
	return cel_built_map(run, &map);
}

static bool
get_pod(struct cel_run *run, const void *data, size_t field, struct cel_value *value)
{
	const struct runtime_event *event = data;
	const struct policy_workload *workload = event->workload;
	const char *owner = workload != NULL ? workload->name : NULL;
	const char *const texts[COUNT(pod_fields) - 1] = {
		workload != NULL ? workload->tenant : NULL, event->pod, event->uid, event->node,
		owner != NULL ? "Workload" : NULL, owner, owner
	};

	return give(
	    value, field < COUNT(texts) ? string_of(texts[field]) : make_labels(run, workload));
}

#define CLASS(title, table, getter) \
	{ \
		.name = (title), .fields = (table), .field_count = COUNT(table), .get = (getter) \
	}

static const struct cel_class pod_class = CLASS("event.Pod", pod_fields, get_pod);
static const struct cel_class act_classes[BEHAVIORS] = {
	[BEHAVIOR_OPEN] = CLASS("event.Open", open_fields, get_target),
	[BEHAVIOR_EXEC] = CLASS("event.Exec", exec_fields, get_target),
	[BEHAVIOR_NETWORK] = CLASS("event.Net", net_fields, get_flow),
	[BEHAVIOR_PROTOCOL] = CLASS("event.Protocol", protocol_fields, get_flow),
	[BEHAVIOR_DNS] = CLASS("event.DNS", dns_fields, get_target),
};

static bool
get_event(struct cel_run *run, const void *data, size_t field, struct cel_value *value)
{
	const struct runtime_event *event = data;
	const struct observation *seen = event->observation;

	switch (field) {
	case EVENT_KIND:
		return give(value, string_of(event_fields[seen->behavior].name));
	case EVENT_TIME:
		return give(value,
		    cel_timestamp(run, (int64_t)(event->time_ms / 1000),
		        (int64_t)(event->time_ms % 1000) * 1000000));
	case EVENT_COMM:
		return give(value,
		    cel_string(((struct slice){
		        seen->command, strnlen(seen->command, sizeof(seen->command)) })));
	case EVENT_PID:
		return give(value, cel_int(seen->pid));
	case EVENT_COUNT:
		return give(value, cel_int(seen->count));
	case EVENT_KERNEL_DENIED:
		return give(value, cel_bool((seen->flags & OBSERVATION_DENIED) != 0));
	case EVENT_WOULD_DENY:
		return give(value, cel_bool(seen->behavior != BEHAVIOR_DNS));
	case EVENT_POD:
		return give(value, cel_object(&pod_class, event));
	default:
		/* Reading the part of another kind stays an error. */
		return field == seen->behavior &&
		    give(value, cel_object(&act_classes[field], event));
	}
}

static const struct cel_class event_class = CLASS("event.Event", event_fields, get_event);

static struct cel_value
read_event(struct cel_run *run, const void *data)
{
	return cel_object(&event_class, run->context);
}

struct cel_environment *
filter_environment(void)
{
	struct cel_environment *environment = cel_environment_new(NULL);

	cel_add_extensions(environment);
	for (size_t i = 0; i < BEHAVIORS; i++)
		cel_add_class(environment, &act_classes[i]);
	cel_add_class(environment, &pod_class);
	cel_add_class(environment, &event_class);
	cel_add_variable(
	    environment, "event", cel_type(environment, event_class.name), read_event, NULL);
	return environment;
}

int
runtime_filters_compile(
    const struct runtime_policy *policy, struct runtime_filters **filters, struct report *report)
{
	struct arena arena = { 0 };

	*filters = NULL;
	if (policy->filter_count == 0)
		return 0;
	struct runtime_filters *made = arena_array(&arena, 1, sizeof(*made));

	made->programs = arena_array(&arena, policy->filter_count, sizeof(void *));
	made->arena = arena;
	made->policy = policy;
	made->environment = filter_environment();
	for (size_t i = 0; i < policy->filter_count; i++) {
		const struct runtime_filter *filter = &policy->filters[i];
		struct cel_error error;

		made->programs[i] =
		    cel_compile(made->environment, slice_of(filter->expression), &error);
		if (made->programs[i] != NULL)
			continue;
		report_error(report, (struct place){ 0 },
		    "RuntimePolicy \"%s\": spec.monitorFilter.expressions[%zu].expression: %s",
		    policy->name, i, error.message);
		runtime_filters_free(made);
		return -EINVAL;
	}
	*filters = made;
	return 0;
}

void
runtime_filters_free(struct runtime_filters *filters)
{
	if (filters == NULL)
		return;
	struct arena arena = filters->arena;

	for (size_t i = 0; i < filters->policy->filter_count; i++)
		cel_program_free(filters->programs[i]);
	cel_environment_free(filters->environment);
	arena_free(&arena);
}

bool
runtime_filters_pass(
    struct runtime_filters *filters, const struct runtime_event *event, const char **failed)
{
	struct cel_run run = { .context = (void *)event,
		.cost_max = RUNTIME_FILTER_COST_MAX,
		.memory_max = RUNTIME_FILTER_MEMORY_MAX };
	bool passes = true;

	*failed = NULL;
	if (filters == NULL)
		return true;
	for (size_t i = 0; i < filters->policy->filter_count && passes && *failed == NULL; i++) {
		const struct cel_value result = cel_evaluate(&run, filters->programs[i]);

		if (result.kind == CEL_BOOL)
			passes = result.boolean;
		else
			*failed = filters->policy->filters[i].name;
	}
	cel_run_free(&run);
	return passes;
}
