/* A policy's expressions: compiling them all, and running those of its behaviors. */
#include <stdio.h>
#include <sys/param.h>

#include "conf/cel/ext/ext.h"
#include "conf/runtime/program.h"
#include "conf/runtime/value.h"

#define VARIABLE_PREFIX "variables."

static struct cel_value
read_variable(struct cel_run *run, const void *program)
{
	return cel_evaluate(run, program);
}

/* The type may be NULL, for any. */
static struct cel_program *
compile(const struct cel_environment *environment, const struct cursor *field, const char *wanted)
{
	struct cel_error error;
	struct cel_program *program = cel_compile(environment, slice_of(field->node->text), &error);
	char type[CEL_TYPE_SIZE];

	if (program == NULL) {
		field_error(&field->scope, field->node, "%s, at %u:%u of the expression",
		    error.message, error.line, error.column);
		return NULL;
	}
	if (wanted == NULL || strcmp(cel_type_format(cel_program_type(program), type), wanted) == 0)
		return program;
	const char *advice =
	    wanted[0] == 'b' ? "; compare it with true" : "; end it with .map(x, string(x))";

	field_error(&field->scope, field->node, "gives %s, and must give %s%s", type, wanted,
	    strcmp(type, "dyn") == 0 || strcmp(type, "list(dyn)") == 0 ? advice : "");
	cel_program_free(program);
	return NULL;
}

static struct cel_environment *
environment_of(struct runtime_program *program, struct unit *unit)
{
	if (program->environment == NULL) {
		program->environment = cel_environment_new(NULL);
		cel_add_extensions(program->environment);
		cel_add_library(program->environment, &cel_json_library);
		cel_add_library(program->environment, &runtime_library);
	}
	if (unit->environment == NULL)
		unit->environment = cel_environment_new(program->environment);
	return unit->environment;
}

/* Each sees those before it. After a fault the rest are not compiled: they may need that one. */
static bool
compile_variables(struct runtime_program *program, struct unit *unit)
{
	const struct spec *spec = &unit->spec;

	unit->variables = arena_array(&program->arena, spec->variable_count, sizeof(void *));
	for (size_t i = 0; i < spec->variable_count; i++) {
		struct cel_environment *environment = environment_of(program, unit);
		char name[sizeof(VARIABLE_PREFIX) + HOST_SIZE];

		unit->variables[i] = compile(environment, &spec->variables[i].expression, NULL);
		if (unit->variables[i] == NULL)
			return false;
		snprintf(name, sizeof(name), VARIABLE_PREFIX "%s", spec->variables[i].name);
		cel_add_variable(environment, name, cel_program_type(unit->variables[i]),
		    read_variable, unit->variables[i]);
	}
	return true;
}

void
expressions_compile(struct runtime_program *program, struct unit *unit)
{
	const struct spec *spec = &unit->spec;

	if (spec->filter_count > 0 && program->filtering == NULL)
		program->filtering = filter_environment();
	for (size_t i = 0; i < spec->filter_count; i++)
		cel_program_free(compile(program->filtering, &spec->filters[i].expression, "bool"));
	if (!compile_variables(program, unit))
		return;
	for (size_t i = 0; i < spec->rule_count; i++) {
		if (spec->rules[i].expression.node != NULL)
			unit->computed[i].program = compile(environment_of(program, unit),
			    &spec->rules[i].expression, "list(string)");
	}
}

void
expressions_free(struct runtime_program *program)
{
	for (struct unit *unit = program->units; unit < program->units + program->count; unit++) {
		for (size_t i = 0; i < unit->spec.rule_count; i++)
			cel_program_free(unit->computed[i].program);
		for (size_t i = 0; i < unit->spec.variable_count; i++)
			cel_program_free(unit->variables[i]);
		cel_environment_free(unit->environment);
	}
	cel_environment_free(program->environment);
	cel_environment_free(program->filtering);
}

/* Returns the list, or an error. A blank item, such as a final newline leaves, is no value. */
static struct cel_value
take_texts(struct cel_run *run, struct cel_value list, struct buffer *texts)
{
	if (list.kind != CEL_LIST)
		return cel_fail(run, "it gave %s, not a list", cel_type_of(list));
	if (list.list.count > RUNTIME_ENTRIES_MAX)
		return cel_fail(run, "it gave more than %d values", RUNTIME_ENTRIES_MAX);
	for (size_t i = 0; i < list.list.count; i++) {
		const struct cel_value *item = &list.list.items[i];

		if (item->kind != CEL_STRING)
			return cel_fail(run, "item %zu is %s, not a string", i, cel_type_of(*item));
		if (!cel_charge_bytes(run, item->text.length))
			return cel_fail(run, "%s", run->halted);
		const struct slice text = runtime_trim(item->text);

		if (buffer_length(texts) + text.length >= RUNTIME_TEXTS_MAX)
			return cel_fail(run, "it gave more than %zu MiB", RUNTIME_TEXTS_MAX >> 20);
		if (text.length == 0)
			continue;
		if (memchr(text.data, '\0', text.length) != NULL)
			return cel_fail(run, "item %zu holds a NUL character", i);
		buffer_append_slice(texts, text);
		buffer_append(texts, "", 1);
	}
	return list;
}

bool
expression_run(struct evaluation *evaluation, const struct cel_program *expression,
    struct buffer *texts, char why[CEL_MESSAGE_SIZE])
{
	const uint64_t left = RUNTIME_COST_MAX - MIN(evaluation->cost, RUNTIME_COST_MAX - 1);
	struct cel_run run = { .context = evaluation, .cost_max = MIN(left, CEL_COST_DEFAULT) };

	evaluation->fetched = evaluation->waiting = false;
	evaluation->refusal = 0;
	struct cel_value result = cel_evaluate(&run, expression);

	if (result.kind != CEL_ERROR)
		result = take_texts(&run, result, texts);
	if (result.kind == CEL_ERROR && evaluation->refusal != 0)
		snprintf(why, CEL_MESSAGE_SIZE, "http.get: the server answered %u; %s",
		    evaluation->refusal, result.error.message);
	else if (result.kind == CEL_ERROR)
		snprintf(why, CEL_MESSAGE_SIZE, "%s", result.error.message);
	evaluation->cost += run.cost;
	cel_run_free(&run);
	return result.kind != CEL_ERROR;
}
