#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/config/vm_read.h"
#include "conf/director/model/document.h"
#include "conf/director/place/template.h"
#include "conf/sign/sign.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define DEFAULT_MEMORY 512
#define DEFAULT_START_SECONDS 60
#define DEFAULT_STOP_SECONDS 10
/* A pod that is stopping counts against no quota, so it may not linger. */
#define STOP_SECONDS_MAX 300
#define SELECTOR_MAX 32

static char *
keep_text(const struct scope *scope, const struct node *node, size_t size, struct arena *arena)
{
	const char *text = field_text(scope, node, size);

	return text != NULL ? arena_text(arena, slice_of(text)) : NULL;
}

/* Unlike most texts, an argument or a variable may be empty, or have many lines. */
static json_t *
read_any_text(const struct scope *scope, const struct node *node)
{
	json_t *text = NULL;

	if (node == NULL || node->kind == NODE_NULL || node->kind == NODE_SCALAR)
		text = json_string(node != NULL ? node->text : "");
	if (text == NULL)
		field_error(scope, node, "expected text; put it in quotes");
	return text != NULL ? text : document_built(json_string(""));
}

static void
read_image(const struct scope *scope, const struct node *node, struct pod_template *into)
{
	const char *text = keep_text(scope, node, PLACED_IMAGE_SIZE, &into->arena);
	struct placed_image image;
	const char *fault = text != NULL ? placed_image_parse(text, &image) : NULL;

	if (fault != NULL)
		field_error(scope, node, "image: %s", fault);
	else
		into->run.image = text;
}

static void
read_command(const struct scope *scope, const struct node *node, struct pod_template *into)
{
	into->run.command = document_built(json_array());
	if (node != NULL && node->kind == NODE_SCALAR && strchr(node->text, ' ') != NULL)
		field_error(scope, node,
		    "no shell reads the command; give a list, such as [sh, -c, \"...\"]");
	for (size_t i = 0; i < field_count(node); i++)
		json_array_append_new(into->run.command, read_any_text(scope, field_item(node, i)));
}

const char *
template_variable(const struct node *env, size_t index, const struct node **value)
{
	const struct node *item = &env->items[index];

	if (env->kind == NODE_MAP) {
		*value = item;
		return item->key;
	}
	const struct node *name = item->kind == NODE_MAP ? field_find(item, "name") : NULL;

	*value = item->kind == NODE_MAP ? field_find(item, "value") : NULL;
	return name != NULL ? name->text : "";
}

static void
read_variables(const struct scope *scope, const struct node *env, struct pod_template *into)
{
	into->run.variables = document_built(json_object());
	if (env == NULL || (env->kind != NODE_LIST && !field_map(scope, env, NULL)))
		return;
	for (size_t i = 0; i < env->count; i++) {
		const struct node *item = &env->items[i], *value;
		const char *name = template_variable(env, i, &value);

		if (env->kind == NODE_LIST && item->kind == NODE_MAP)
			field_map(scope, item, WORDS("name", "value"));
		if (!placed_is_variable(name))
			field_error(scope, item,
			    "env takes NAME: VALUE, or a list of { name, value }; a name has no "
			    "\"=\"");
		else if (json_object_get(into->run.variables, name) != NULL)
			field_error(scope, item, "env has %.64s twice", name);
		else
			json_object_set_new(into->run.variables, name, read_any_text(scope, value));
	}
}

static void
read_workdir(const struct scope *scope, const struct node *node, struct pod_template *into)
{
	char *path = keep_text(scope, node, PATH_MAX, &into->arena);

	if (path == NULL)
		return;
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
		path[length - 1] = '\0';
	if (!placed_is_folder(path))
		field_error(scope, node, "workdir takes an absolute path with no \".\" or \"..\"");
	into->run.workdir = path;
}

static void
read_size(const struct scope *scope, const struct node *size, struct placed_spec *run)
{
	run->cpus = 1;
	run->memory = DEFAULT_MEMORY;
	if (!field_map(scope, size, WORDS("cpus", "memory")))
		return;
	const struct node *cpus = field_find(size, "cpus"), *memory = field_find(size, "memory");

	if (cpus != NULL && config_parse_cpus(cpus->text, &run->cpus) != 0)
		field_error(scope, cpus, "cpus takes " VM_CPUS_ADVICE);
	if (memory != NULL && config_parse_memory(memory->text, &run->memory) != 0)
		field_error(scope, memory, "memory takes " VM_MEMORY_ADVICE);
}

static uint32_t
read_seconds(const struct scope *scope, const struct node *node, uint32_t usual, uint32_t most)
{
	uint64_t ms;

	if (!field_duration(scope, node, 1000, &ms))
		return usual;
	if (ms <= (uint64_t)most * 1000)
		return (uint32_t)((ms + 999) / 1000);
	field_error(scope, node, "%s is at most %um", node->key, most / 60);
	return usual;
}

static const char *
keep_name(const struct node *map, const char *key, struct arena *arena)
{
	const struct node *node = field_find(map, key);

	return node != NULL && node->kind == NODE_SCALAR ? arena_text(arena, slice_of(node->text))
	                                                 : NULL;
}

/* Other readers report what is wrong with "nodes", "ip" and "vpc". */
static void
read_whereabouts(const struct scope *scope, const struct node *spec, struct pod_template *into)
{
	const struct node *selector = field_find(spec, "nodeSelector");
	const struct node *nodes = field_find(spec, "nodes"), *ip = field_find(spec, "ip");
	const struct node *sandbox = field_find(spec, "sandbox");
	const size_t labels = field_map(scope, selector, NULL) ? selector->count : 0;

	into->selector = document_built(json_object());
	into->nodes = document_built(json_array());
	if (labels > SELECTOR_MAX)
		field_error(scope, selector, "nodeSelector has more than %d labels", SELECTOR_MAX);
	for (size_t i = 0; i < labels; i++)
		json_object_set_new(into->selector, selector->items[i].key,
		    read_any_text(scope, &selector->items[i]));
	for (size_t i = 0; i < field_count(nodes); i++)
		json_array_append_new(into->nodes, json_string(field_item(nodes, i)->text));
	into->vpc = keep_name(field_find(spec, "vpc"), "name", &into->arena);
	into->subnet = keep_name(field_find(spec, "vpc"), "subnet", &into->arena);
	into->has_ip = ip != NULL && address_parse(slice_of(ip->text), &into->ip) == 0;
	into->run.needs_vm = sandbox != NULL;
	if (sandbox != NULL && strcmp(sandbox->text, "vm") != 0)
		field_error(scope, sandbox,
		    "sandbox takes only vm; a node's operator alone can choose namespaces");
}

/* A pod learns its credentials' placeholders, its worker and its address only as it starts. */
static void
take_digest(const struct scope *scope, const struct node *spec, struct pod_template *into)
{
	const struct placed_spec *run = &into->run;
	json_t *whole = document_built(json_pack("[s? s? s? O O i i i i b b b O O o o o]",
	    run->image, run->entrypoint, run->workdir, run->command, run->variables, (int)run->cpus,
	    (int)run->memory, (int)run->grace, (int)run->patience, run->needs_vm,
	    run->needs_profile, run->fenced, into->selector, into->nodes,
	    document_json(field_find(spec, "credentials")),
	    document_json(field_find(spec, "isolation")), document_json(field_find(spec, "ip"))));

	/* Its groups are the switch's business, and can change under it. */
	if (into->vpc != NULL)
		json_array_append_new(whole, json_pack("[s s?]", into->vpc, into->subnet));
	char *text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS), digest[SIGN_DIGEST_SIZE];

	if (text == NULL || strlen(text) > PLACED_TEXT_MAX)
		field_error(scope, spec, "command and env together take more than %d KiB",
		    PLACED_TEXT_MAX >> 10);
	sign_digest(slice_of(text != NULL ? text : ""), digest);
	snprintf(into->digest, sizeof(into->digest), "%.*s", TEMPLATE_DIGEST_SIZE - 1, digest);
	free(text);
	json_decref(whole);
}

static void
check_whole(const struct scope *scope, const struct node *spec, const struct pod_template *read)
{
	const struct placed_spec *run = &read->run;
	const struct node *image = field_find(spec, "image");

	for (const char *const *key = WORDS(TEMPLATE_KEYS); image == NULL && *key != NULL; key++) {
		if (field_find(spec, *key) != NULL) {
			field_error(
			    scope, field_find(spec, *key), "%s needs an image to run", *key);
			return;
		}
	}
	if (run->image != NULL && strcmp(run->image, PLACE_IMAGE_HOST) == 0 &&
	    json_array_size(run->command) == 0 && run->entrypoint == NULL)
		field_error(scope, image, "the image \"host\" needs a command");
	if (read->has_ip && read->replicas > 1)
		field_error(scope, field_find(spec, "replicas"),
		    "with a fixed ip there is only one replica");
}

void
template_read(const struct scope *scope, const struct node *spec, struct pod_template *into)
{
	struct placed_spec *run = &into->run;

	*into = (struct pod_template){ .replicas = 1 };
	read_image(scope, field_find(spec, "image"), into);
	run->entrypoint = keep_text(scope, field_find(spec, "entrypoint"), PATH_MAX, &into->arena);
	read_command(scope, field_find(spec, "command"), into);
	read_variables(scope, field_find(spec, "env"), into);
	read_workdir(scope, field_find(spec, "workdir"), into);
	read_size(scope, field_find(spec, "size"), run);
	field_number(
	    scope, field_find(spec, "replicas"), 0, TEMPLATE_REPLICAS_MAX, &into->replicas);
	field_flag(scope, field_find(spec, "fencing"), &run->fenced);
	field_flag(scope, field_find(spec, "requireProfile"), &run->needs_profile);
	run->patience = read_seconds(
	    scope, field_find(spec, "startTimeout"), DEFAULT_START_SECONDS, PLACED_SECONDS_MAX);
	run->grace = read_seconds(
	    scope, field_find(spec, "stopTimeout"), DEFAULT_STOP_SECONDS, STOP_SECONDS_MAX);
	read_whereabouts(scope, spec, into);
	check_whole(scope, spec, into);
	take_digest(scope, spec, into);
	if (run->image == NULL)
		into->replicas = 0;
}

bool
template_load(const json_t *spec, struct pod_template *into)
{
	struct report report = { 0 };
	struct arena arena = { 0 };

	template_read(&(struct scope){ .report = &report },
	    document_node(&arena, spec, (struct place){ 0 }), into);
	const bool good = report.errors == 0;

	report_free(&report);
	arena_free(&arena);
	return good;
}

void
template_free(struct pod_template *pod_template)
{
	json_decref(pod_template->run.command);
	json_decref(pod_template->run.variables);
	json_decref(pod_template->selector);
	json_decref(pod_template->nodes);
	arena_free(&pod_template->arena);
	*pod_template = (struct pod_template){ 0 };
}
