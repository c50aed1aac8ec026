/* Compiling, from source to program. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/cel/scan.h"
#include "conf/cel/tree.h"
#include "conf/cel/type.h"
#include "conf/yaml/mark.h"
#include "privsep/log.h"

bool
cel_refuse(struct cel_compiler *compiler, struct cel_place place, const char *format, ...)
{
	va_list arguments;

	if (compiler->failed)
		return false;
	compiler->failed = true;
	compiler->error->line = place.line;
	compiler->error->column = place.column;
	va_start(arguments, format);
	vsnprintf(compiler->error->message, sizeof(compiler->error->message), format, arguments);
	va_end(arguments);
	return false;
}

const char *
cel_describe_call(const struct cel_node *call, char text[CEL_TYPE_SIZE])
{
	char symbol[8] = "";
	size_t length = 0;

	if (call->name.length >= sizeof(symbol) || isalpha((uint8_t)call->name.data[0])) {
		snprintf(text, CEL_TYPE_SIZE, "%s \"%.*s\"", call->method ? "method" : "function",
		    CEL_EXCERPT(call->name));
		return text;
	}
	for (size_t i = 0; i < call->name.length; i++) {
		if (call->name.data[i] != '_' && call->name.data[i] != ' ')
			symbol[length++] = call->name.data[i];
	}
	snprintf(text, CEL_TYPE_SIZE, "operator \"%s\"", symbol);
	return text;
}

static void
build(struct cel_compiler *compiler, struct cel_program *program, struct slice source)
{
	const struct cel_place start = { 1, 1 };

	if (source.length > CEL_SOURCE_MAX) {
		cel_refuse(compiler, start, "the expression is longer than the limit of %d bytes",
		    CEL_SOURCE_MAX);
		return;
	}
	source = mark_skip(source);
	source.data = source.length > 0 ? arena_text(&program->store.arena, source) : "";
	program->root = cel_parse(compiler, source);
	if (program->root == NULL || !cel_resolve(compiler, program->root))
		return;
	program->type =
	    compiler->checked ? cel_check(compiler, program->root) : cel_plain_type(CEL_DYN);
	if (program->store.halted != NULL)
		cel_refuse(compiler, start, "%s", program->store.halted);
}

static struct cel_program *
compile(const struct cel_environment *environment, struct slice source, struct cel_error *error,
    bool checked)
{
	struct cel_program *program = calloc(1, sizeof(*program));

	if (program == NULL)
		log_fatal("out of memory");

	*error = (struct cel_error){ 0 };
	struct cel_compiler compiler = { environment, &program->store, error, .checked = checked };
	build(&compiler, program, source);
	if (!compiler.failed)
		return program;
	cel_program_free(program);
	return NULL;
}

struct cel_program *
cel_compile(const struct cel_environment *environment, struct slice source, struct cel_error *error)
{
	return compile(environment, source, error, true);
}

struct cel_program *
cel_compile_unchecked(
    const struct cel_environment *environment, struct slice source, struct cel_error *error)
{
	return compile(environment, source, error, false);
}

void
cel_program_free(struct cel_program *program)
{
	if (program != NULL)
		cel_run_free(&program->store);
	free(program);
}

const struct cel_type *
cel_program_type(const struct cel_program *program)
{
	return program->type;
}
