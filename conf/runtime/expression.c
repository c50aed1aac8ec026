/* Until CEL's evaluator is in the tree, a policy that has an expression is refused. */
#include "conf/runtime/program.h"

void
expressions_compile(struct runtime_program *program, struct unit *unit)
{
	for (size_t i = 0; i < unit->spec.rule_count; i++) {
		const struct cursor *field = &unit->spec.rules[i].expression;

		if (field->node != NULL)
			field_error(&field->scope, field->node, "this build evaluates no CEL");
	}
}

void
expressions_free(struct runtime_program *program)
{
}

bool
expression_run(struct evaluation *evaluation, const struct cel_program *expression,
    struct buffer *texts, char why[CEL_MESSAGE_SIZE])
{
	return false;
}
