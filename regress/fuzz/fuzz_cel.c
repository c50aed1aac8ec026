/*
 * The input is an expression, and after any NUL the variable "text". Whatever it is, it is
 * refused or fails with a place, or gives a value whose every part can be read.
 */
#include "conf/cel/ext/ext.h"
#include "conf/cel/function.h"
#include "regress/fuzz/fuzz.h"

static struct cel_value
read_text(struct cel_run *run, const void *data)
{
	return cel_string(*(const struct slice *)run->context);
}

static void
run_program(const struct cel_program *program, struct slice text)
{
	struct cel_run run = { .context = &text, .cost_max = 100000, .memory_max = 1 << 20 };
	const struct cel_value value = cel_evaluate(&run, program);

	REQUIRE(run.depth == 0 && value.kind <= CEL_ERROR);
	REQUIRE(run.halted == NULL || value.kind == CEL_ERROR);
	if (value.kind == CEL_ERROR)
		REQUIRE(value.error.line > 0 && strlen(value.error.message) < CEL_MESSAGE_SIZE);
	else
		cel_equal(&run, value, value);
	cel_run_free(&run);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct cel_environment *environment;
	const struct slice input = { size > 0 ? (const char *)data : "", size };
	const struct slice source = { input.data, strnlen(input.data, size) };
	const struct slice text = slice_after(input, source.length + (source.length < size));
	struct cel_error error;

	if (environment == NULL) {
		environment = cel_environment_new(NULL);
		cel_add_extensions(environment);
		cel_add_library(environment, &cel_json_library);
		cel_add_variable(
		    environment, "text", cel_type(environment, "string"), read_text, NULL);
	}

	struct cel_program *unchecked = cel_compile_unchecked(environment, source, &error);
	if (unchecked == NULL) {
		REQUIRE(error.line > 0 && error.column > 0 && error.message[0] != '\0');
		return 0;
	}

	struct cel_program *checked = cel_compile(environment, source, &error);
	run_program(unchecked, text);
	if (checked != NULL)
		run_program(checked, text);
	cel_program_free(checked);
	cel_program_free(unchecked);
	return 0;
}
