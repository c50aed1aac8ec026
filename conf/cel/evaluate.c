/* The evaluator. It trusts no type that the checker found: every value is looked at. */
#include <stdio.h>

#include "conf/cel/pattern.h"
#include "conf/cel/standard.h"
#include "conf/cel/tree.h"
#include "conf/cel/type.h"

#define FEW_ARGUMENTS 5

struct cel_scope {
	const struct cel_scope *outer;
	const struct cel_value *names;
};

struct cel_memo {
	struct cel_memo *next;
	const struct cel_variable *variable;
	struct cel_value value;
};

static struct cel_value evaluate(
    struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope);

static struct cel_value
read_local(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	for (uint32_t up = node->local.scopes_up; scope != NULL; scope = scope->outer) {
		if (up-- == 0)
			return scope->names[node->local.index];
	}
	return cel_halt(run, "a macro's variable is out of scope");
}

static struct cel_value
read_variable(struct cel_run *run, const struct cel_variable *variable)
{
	struct cel_memo *memo = run->memos;
	size_t passed = 0;

	for (; memo != NULL && memo->variable != variable; memo = memo->next)
		passed++;
	cel_charge(run, passed / 8);
	if (memo != NULL)
		return memo->value;

	struct cel_value value = variable->read(run, variable->data);
	/* Its place would be one in another expression. */
	if (value.kind == CEL_ERROR)
		value.error.line = 0;
	if ((memo = cel_allocate(run, 1, sizeof(*memo))) != NULL) {
		*memo = (struct cel_memo){ run->memos, variable, value };
		run->memos = memo;
	}
	return value;
}

static struct cel_value
select_in_object(
    struct cel_run *run, const struct cel_node *node, struct cel_value object, bool optional)
{
	const struct cel_class *class = object.object.class;
	const size_t field = cel_field_index(class, node->name);
	struct cel_value value = CEL_VALUE(CEL_ERROR, .error = { .message = NULL });

	if (field == class->field_count)
		return cel_fail(
		    run, "%s has no field \"%.*s\"", class->name, CEL_EXCERPT(node->name));

	const bool present = class->get(run, object.object.data, field, &value);
	if (node->kind == CEL_NODE_HAS)
		return cel_bool(present);
	if (optional && !present)
		return cel_none();
	if (value.kind == CEL_ERROR && value.error.message == NULL)
		return cel_fail(run, "the field \"%s\" is not set", class->fields[field].name);
	return optional ? cel_some(run, value) : value;
}

static struct cel_value
select_field(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	struct cel_value operand = evaluate(run, node->children[0], scope);
	const bool chained = operand.kind == CEL_OPTIONAL;

	if (chained && operand.optional == NULL)
		return node->kind == CEL_NODE_HAS ? cel_bool(false) : operand;
	if (chained)
		operand = *operand.optional;
	if (operand.kind == CEL_ERROR)
		return operand;
	if (operand.kind == CEL_OBJECT)
		return select_in_object(run, node, operand, chained || node->optional);
	if (operand.kind != CEL_MAP)
		return cel_fail(
		    run, "%s has no field \"%.*s\"", cel_type_of(operand), CEL_EXCERPT(node->name));
	if (node->kind == CEL_NODE_HAS)
		return cel_bool(cel_find(run, operand.map, cel_string(node->name)) != NULL);
	return cel_index(run, operand, cel_string(node->name), chained || node->optional);
}

static bool
takes(const struct cel_signature *signature, const struct cel_call *call)
{
	for (size_t i = 0; i < call->count; i++) {
		const struct cel_parameter *parameter = cel_parameter(signature, i);
		const struct cel_type *type = parameter->type;
		const struct cel_value *value = &call->arguments[i];

		if (parameter->role != CEL_ROLE_VALUE)
			continue;
		if (value->kind == CEL_ERROR) {
			if (!signature->overload->lenient || type->kind != CEL_PARAMETER)
				return false;
		} else if (type->kind < CEL_DYN &&
		    (value->kind != type->kind ||
		        (value->kind == CEL_OBJECT && value->object.class != type->class))) {
			return false;
		}
	}
	return true;
}

struct cel_value
cel_no_overload(const struct cel_call *call)
{
	char what[CEL_TYPE_SIZE], list[CEL_MESSAGE_SIZE] = "";
	size_t length = 0;

	for (size_t i = 0; i < call->count && length < sizeof(list); i++) {
		if (cel_parameter(call->node->call.candidates[0], i)->role == CEL_ROLE_VALUE)
			length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%s",
			    length > 0 ? ", " : "", cel_type_of(call->arguments[i]));
	}
	return cel_fail(
	    call->run, "the %s does not take (%s)", cel_describe_call(call->node, what), list);
}

static struct cel_value
invoke(struct cel_call *call, const struct cel_overload *overload)
{
	call->variant = overload->variant;
	if (overload->pattern != 0) {
		struct cel_value error;

		if (overload->pattern == call->node->call.pattern_argument)
			call->pattern = call->node->call.pattern;
		if (call->pattern == NULL)
			call->pattern = cel_pattern_compile(
			    call->run, call->arguments[overload->pattern].text, &error);
		if (call->pattern == NULL)
			return error;
	}
	return overload->function(call);
}

static struct cel_value
call_function(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	const struct cel_signature *const *candidates = node->call.candidates;
	struct cel_value few[FEW_ARGUMENTS], *arguments = few;
	const struct cel_value *error = NULL;

	if (node->count > FEW_ARGUMENTS &&
	    (arguments = cel_allocate(run, node->count, sizeof(*arguments))) == NULL)
		return cel_halted(run);
	for (size_t i = 0; i < node->count; i++) {
		if (cel_parameter(candidates[0], i)->role != CEL_ROLE_VALUE) {
			arguments[i] = cel_null();
			continue;
		}
		arguments[i] = evaluate(run, node->children[i], scope);
		if (arguments[i].kind == CEL_ERROR && error == NULL)
			error = &arguments[i];
	}
	if (error != NULL && run->halted != NULL)
		return *error;

	struct cel_call call = { run, arguments, node->count, .node = node, .scope = scope };
	for (size_t i = 0; i < node->call.count; i++) {
		if (takes(candidates[i], &call))
			return invoke(&call, candidates[i]->overload);
	}
	return error != NULL ? *error : cel_no_overload(&call);
}

struct cel_value
cel_apply(const struct cel_call *call, size_t argument, const struct cel_value *names)
{
	const struct cel_scope scope = { call->scope, names };

	return evaluate(call->run, call->node->children[argument], &scope);
}

struct cel_value
cel_condition(struct cel_run *run, struct cel_value value)
{
	if (value.kind == CEL_BOOL || value.kind == CEL_ERROR)
		return value;
	return cel_fail_type(run, CEL_BAD_CONDITION, value);
}

/* A term that decides the result does so whatever errors the others give. */
static struct cel_value
combine(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	const bool decisive = node->kind == CEL_NODE_OR;
	struct cel_value result = cel_bool(!decisive);

	for (size_t i = 0; i < node->count && run->halted == NULL; i++) {
		const struct cel_value term =
		    cel_condition(run, evaluate(run, node->children[i], scope));

		if (term.kind == CEL_BOOL && term.boolean == decisive)
			return term;
		if (term.kind == CEL_ERROR && result.kind != CEL_ERROR)
			result = term;
	}
	return result;
}

static struct cel_value
choose(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	const struct cel_value condition =
	    cel_condition(run, evaluate(run, node->children[0], scope));

	if (condition.kind == CEL_ERROR)
		return condition;
	return evaluate(run, node->children[condition.boolean ? 1 : 2], scope);
}

/* Returns false for an entry that is to be left out. */
static bool
evaluate_item(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope,
    struct cel_value *item)
{
	*item = evaluate(run, node, scope);
	if (!node->omissible || item->kind == CEL_ERROR)
		return true;
	if (item->kind != CEL_OPTIONAL)
		*item = cel_fail_type(run, CEL_BAD_OMISSIBLE, *item);
	else if (item->optional != NULL)
		*item = *item->optional;
	else
		return false;
	return true;
}

static struct cel_value
make_list(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	struct cel_value *items = cel_allocate(run, node->count, sizeof(*items));
	size_t count = 0;

	if (items == NULL)
		return cel_halted(run);
	for (size_t i = 0; i < node->count; i++) {
		if (!evaluate_item(run, node->children[i], scope, &items[count]))
			continue;
		if (items[count].kind == CEL_ERROR)
			return items[count];
		count++;
	}
	return cel_list(items, count);
}

static struct cel_value
make_map(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	struct cel_entry *entries = cel_allocate(run, node->count / 2, sizeof(*entries));
	size_t count = 0;

	if (entries == NULL)
		return cel_halted(run);
	for (size_t i = 0; i < node->count; i += 2) {
		struct cel_entry *entry = &entries[count];

		entry->key = evaluate(run, node->children[i], scope);
		if (entry->key.kind == CEL_ERROR)
			return entry->key;
		if (!evaluate_item(run, node->children[i + 1], scope, &entry->value))
			continue;
		if (entry->value.kind == CEL_ERROR)
			return entry->value;
		count++;
	}
	return cel_map(run, entries, count);
}

static struct cel_value
operate(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	if (node->constant)
		return node->value;
	switch (node->kind) {
	case CEL_NODE_LOCAL:
		return read_local(run, node, scope);
	case CEL_NODE_VARIABLE:
		if (node->optional)
			return cel_some(run, read_variable(run, node->variable));
		return read_variable(run, node->variable);
	case CEL_NODE_SELECT:
	case CEL_NODE_HAS:
		return select_field(run, node, scope);
	case CEL_NODE_AND:
	case CEL_NODE_OR:
		return combine(run, node, scope);
	case CEL_NODE_CHOICE:
		return choose(run, node, scope);
	case CEL_NODE_LIST:
		return make_list(run, node, scope);
	case CEL_NODE_MAP:
		return make_map(run, node, scope);
	default:
		return call_function(run, node, scope);
	}
}

static struct cel_value
evaluate(struct cel_run *run, const struct cel_node *node, const struct cel_scope *scope)
{
	struct cel_value value = cel_null();

	if (cel_charge(run, 1) && cel_enter(run)) {
		value = operate(run, node, scope);
		cel_leave(run);
	}
	if (run->halted != NULL && (value.kind != CEL_ERROR || value.error.message != run->halted))
		value = cel_halted(run);
	if (value.kind == CEL_ERROR && value.error.line == 0) {
		value.error.line = node->place.line;
		value.error.column = node->place.column;
	}
	return value;
}

struct cel_value
cel_evaluate(struct cel_run *run, const struct cel_program *program)
{
	return evaluate(run, program->root, NULL);
}
