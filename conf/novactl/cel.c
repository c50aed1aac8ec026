/* "novactl cel": evaluates an expression, or one for each JSON line. It needs no daemon. */
#include <ctype.h>
#include <stdio.h>

#include <jansson.h>

#include "conf/cel/ext/ext.h"
#include "conf/cel/function.h"
#include "conf/novactl/cel_value.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/files.h"
#include "privsep/log.h"
#include "privsep/text.h"

#define FAULT_SIZE (CEL_MESSAGE_SIZE + 96)

/* One expression, with the variables that it may use. */
struct trial {
	struct cel_environment *environment;
	struct cel_run run;
	bool checked, typed;
	struct buffer output;
	char fault[FAULT_SIZE]; /* empty while there is none */
};

static struct cel_value
read_binding(struct cel_run *run, const void *value)
{
	return *(const struct cel_value *)value;
}

/* With a type of NULL, it is dyn. */
static void
bind_value(
    struct trial *trial, const char *name, const struct cel_type *type, struct cel_value value)
{
	const struct cel_value boxed = cel_some(&trial->run, value);

	if (boxed.kind == CEL_ERROR)
		snprintf(
		    trial->fault, FAULT_SIZE, "variable \"%.64s\": %s", name, boxed.error.message);
	else
		cel_add_variable(trial->environment, name,
		    type != NULL ? type : cel_type(trial->environment, "dyn"), read_binding,
		    boxed.optional);
}

static void
fail_at(struct trial *trial, uint32_t line, uint32_t column, const char *message)
{
	snprintf(trial->fault, FAULT_SIZE, "%u:%u: %s", line, column, message);
}

static void
evaluate(struct trial *trial, struct slice source)
{
	struct cel_error error = { 0 };
	struct cel_program *program = (trial->checked ? cel_compile : cel_compile_unchecked)(
	    trial->environment, source, &error);

	if (program == NULL) {
		fail_at(trial, error.line, error.column, error.message);
		return;
	}

	const struct cel_value value = cel_evaluate(&trial->run, program);
	if (value.kind == CEL_ERROR) {
		fail_at(trial, value.error.line, value.error.column, value.error.message);
	} else {
		struct cel_run printing = { 0 };

		(trial->typed ? cel_print_typed : cel_print_plain)(
		    &printing, &trial->output, value);
		if (printing.halted != NULL || trial->output.failed)
			snprintf(trial->fault, FAULT_SIZE, "the result is too large to print");
		cel_run_free(&printing);
	}
	cel_program_free(program);
}

/* Prints the result, and ends the trial. Returns whether there was no fault. */
static bool
finish(struct trial *trial)
{
	const bool good = trial->fault[0] == '\0';

	if (!good && trial->typed) {
		buffer_free(&trial->output);
		buffer_printf(&trial->output, "{\"error\": ");
		text_append_json(&trial->output, slice_of(trial->fault));
		buffer_printf(&trial->output, "}");
	}
	if (good || trial->typed) {
		const struct slice line = buffer_slice(&trial->output);

		fwrite(line.data, 1, line.length, stdout);
		putchar('\n');
	} else {
		log_info("%s", trial->fault);
	}
	buffer_free(&trial->output);
	cel_run_free(&trial->run);
	cel_environment_free(trial->environment);
	return good;
}

/* Binds the line's variables. Returns its expression, or NULL with a fault. */
static const json_t *
read_request(struct trial *trial, const json_t *request)
{
	const json_t *source = json_object_get(request, "expr");
	json_t *bindings = json_object_get(request, "bindings"), *value;
	const char *name;

	if (!json_is_string(source))
		snprintf(trial->fault, FAULT_SIZE, "expected an object with the string \"expr\"");
	else if (bindings != NULL && !json_is_object(bindings) && !json_is_null(bindings))
		snprintf(trial->fault, FAULT_SIZE, "\"bindings\" must be an object");
	json_object_foreach (bindings, name, value) {
		bind_value(trial, name, NULL, cel_read_typed(&trial->run, value));
	}
	return trial->fault[0] == '\0' ? source : NULL;
}

/* Returns whether the line was a valid request, whatever its expression gave. */
static bool
answer(struct trial *trial, struct slice line, size_t number)
{
	json_error_t error;
	json_t *request = json_loadb(line.data, line.length, JSON_ALLOW_NUL, &error);
	const json_t *source = NULL;

	if (line.length > FILES_LINE_MAX)
		snprintf(
		    trial->fault, FAULT_SIZE, "the line is longer than %zu bytes", FILES_LINE_MAX);
	else if (request == NULL)
		snprintf(trial->fault, FAULT_SIZE, "not a JSON object: %s", error.text);
	else
		source = read_request(trial, request);
	if (source != NULL)
		evaluate(
		    trial, (struct slice){ json_string_value(source), json_string_length(source) });
	else
		log_info("line %zu: %s", number, trial->fault);
	finish(trial);
	json_decref(request);
	return source != NULL;
}

static int
run_batch(const struct cel_environment *environment, bool checked)
{
	struct buffer room = { 0 };
	struct slice line;
	bool valid = true;

	/* Each answer leaves at once, for a caller that waits for it before it asks again. */
	for (size_t number = 1; fflush(stdout) == 0 && files_next_line(&room, &line); number++) {
		if (line.length == 0)
			continue;

		struct trial trial = { cel_environment_new(environment), .checked = checked,
			.typed = true };
		valid &= answer(&trial, line, number);
	}
	buffer_free(&room);
	return valid && !ferror(stdin) ? 0 : 1;
}

/* NAME=EXPRESSION. The program is kept, as its value and its type may borrow from it. */
static struct cel_program *
define(struct trial *trial, const char *definition)
{
	const size_t length = strcspn(definition, "=");
	const char *name = arena_text(&trial->run.arena, (struct slice){ definition, length });
	struct cel_error error = { .message = "--var takes NAME=EXPRESSION" };
	struct cel_program *program = NULL;

	if (length > 0 && definition[length] == '=')
		program =
		    cel_compile(trial->environment, slice_of(definition + length + 1), &error);
	if (program == NULL)
		bind_value(trial, name, NULL, cel_fail(&trial->run, "%s", error.message));
	else
		bind_value(
		    trial, name, cel_program_type(program), cel_evaluate(&trial->run, program));
	return program;
}

struct options {
	bool batch, check, no_check;
	const char *source;
	struct arena arena;
	const char **definitions;
	size_t definition_count;
};

static int
run_one(const struct cel_environment *environment, struct options *options)
{
	struct trial trial = { cel_environment_new(environment), .checked = !options->no_check,
		.typed = command_json };
	struct cel_program **programs =
	    arena_array(&options->arena, options->definition_count, sizeof(struct cel_program *));
	struct slice source = slice_of(options->source);
	struct buffer input = { 0 };

	if (slice_equal(source, SLICE("-"))) {
		if (files_read("-", CEL_SOURCE_MAX, &input) != 0)
			snprintf(trial.fault, FAULT_SIZE, "there is no expression to evaluate");
		source = buffer_slice(&input);
	}
	for (size_t i = 0; i < options->definition_count && trial.fault[0] == '\0'; i++)
		programs[i] = define(&trial, options->definitions[i]);
	if (trial.fault[0] == '\0')
		evaluate(&trial, source);

	const bool good = finish(&trial);
	for (size_t i = 0; i < options->definition_count; i++)
		cel_program_free(programs[i]);
	buffer_free(&input);
	return good ? 0 : 1;
}

/* Such as -1 or -size(x), which getopt would take for options. */
static bool
is_negation(const char *argument)
{
	const size_t minuses = strspn(argument, "-");

	if (minuses == 0 || argument[minuses] == '\0')
		return false;
	if (minuses == 1)
		return strcmp(argument, "-h") != 0 && strcmp(argument, "-s") != 0;
	return !isalpha((uint8_t)argument[minuses]);
}

static bool
read_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = { { "batch", no_argument, NULL, 'b' },
		{ "check", no_argument, NULL, 'c' }, { "no-check", no_argument, NULL, 'n' },
		{ "var", required_argument, NULL, 'v' }, COMMON_OPTIONS };
	int option;

	for (int i = 1; i < argc && options->source == NULL; i++) {
		if (!is_negation(argv[i]))
			continue;
		options->source = argv[i];
		memmove(argv + i, argv + i + 1, (size_t)(argc-- - i) * sizeof(char *));
	}
	while ((option = command_option(argc, argv, "", known)) != -1) {
		options->batch |= option == 'b';
		options->check |= option == 'c';
		options->no_check |= option == 'n';
		if (option == 'v')
			ARENA_APPEND(&options->arena, options->definitions,
			    options->definition_count, optarg);
	}
	if (options->source == NULL && optind < argc)
		options->source = argv[optind++];
	if (optind < argc || (options->check && options->no_check))
		return false;
	if (options->batch)
		return options->source == NULL && options->definition_count == 0;
	return options->source != NULL;
}

int
command_cel(int argc, char **argv)
{
	struct cel_environment *environment = cel_environment_new(NULL);
	struct options options = { 0 };
	int status;

	cel_add_extensions(environment);
	cel_add_library(environment, &cel_json_library);
	if (!read_options(argc, argv, &options))
		status = command_misused();
	else if (options.batch)
		status = run_batch(environment, options.check);
	else
		status = run_one(environment, &options);
	arena_free(&options.arena);
	cel_environment_free(environment);
	return status;
}
