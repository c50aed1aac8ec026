/* The grammar of requests. The lexer bounds the nesting of brackets, and so this recursion. */
#include "conf/graphql/parser.h"

const char *const graphql_root_words[] = { "query", "mutation", "subscription" };

bool
graphql_at(const struct graphql_parser *parser, const char *word)
{
	return (parser->token == LEXEME_MARK || parser->token == LEXEME_NAME) &&
	    graphql_same(parser->text, word);
}

bool
graphql_take(struct graphql_parser *parser, const char *word)
{
	if (!graphql_at(parser, word))
		return false;
	graphql_advance(parser);
	return true;
}

void
graphql_expected(struct graphql_parser *parser, const char *what)
{
	if (parser->token == LEXEME_END || parser->token == LEXEME_STRING)
		graphql_refuse(parser, parser->place, "expected %s, not %s", what,
		    parser->token == LEXEME_END ? "the end" : "a string");
	else
		graphql_refuse(
		    parser, parser->place, "expected %s, not \"%s\"", what, parser->text);
}

void
graphql_expect(struct graphql_parser *parser, const char *word)
{
	char quoted[16];

	if (graphql_take(parser, word))
		return;
	snprintf(quoted, sizeof(quoted), "\"%s\"", word);
	graphql_expected(parser, quoted);
}

bool
graphql_until(struct graphql_parser *parser, const char *word)
{
	return !parser->failed && !graphql_take(parser, word);
}

const char *
graphql_parse_name(struct graphql_parser *parser)
{
	const char *name = parser->text;

	if (parser->token != LEXEME_NAME)
		graphql_expected(parser, "a name");
	graphql_advance(parser);
	return name;
}

const char *
graphql_parse_directive_name(struct graphql_parser *parser)
{
	graphql_expect(parser, "@");
	const char *bare = graphql_parse_name(parser);
	char *name = arena_array(parser->arena, strlen(bare) + 2, 1);

	snprintf(name, strlen(bare) + 2, "@%s", bare);
	return name;
}

static struct graphql_value *parse_value(struct graphql_parser *parser, bool constant);

static struct graphql_value *
parse_member(struct graphql_parser *parser, bool constant)
{
	const struct graphql_place place = parser->place;
	const char *name = graphql_parse_name(parser);

	graphql_expect(parser, ":");
	struct graphql_value *value = parse_value(parser, constant);

	value->name = name;
	value->name_place = place;
	return value;
}

static enum graphql_value_kind
kind_of_token(const struct graphql_parser *parser)
{
	if (parser->token == LEXEME_INT)
		return VALUE_INT;
	if (parser->token == LEXEME_FLOAT)
		return VALUE_FLOAT;
	if (parser->token == LEXEME_STRING)
		return VALUE_STRING;
	if (graphql_at(parser, "true") || graphql_at(parser, "false"))
		return VALUE_BOOLEAN;
	return graphql_at(parser, "null") ? VALUE_NULL : VALUE_ENUM;
}

static struct graphql_value *
parse_value(struct graphql_parser *parser, bool constant)
{
	struct graphql_value *value = GRAPHQL_NEW(parser->arena, graphql_value);
	struct graphql_value **last = &value->first;

	value->place = parser->place;
	value->text = "";
	if (graphql_take(parser, "[")) {
		value->kind = VALUE_LIST;
		for (; graphql_until(parser, "]"); last = &(*last)->next)
			*last = parse_value(parser, constant);
	} else if (graphql_take(parser, "{")) {
		value->kind = VALUE_OBJECT;
		for (; graphql_until(parser, "}"); last = &(*last)->next)
			*last = parse_member(parser, constant);
	} else if (!constant && graphql_take(parser, "$")) {
		value->kind = VALUE_VARIABLE;
		value->text = graphql_parse_name(parser);
	} else if (parser->token == LEXEME_MARK || parser->token == LEXEME_END) {
		graphql_expected(parser, constant ? "a constant" : "a value");
	} else {
		value->kind = kind_of_token(parser);
		value->text = parser->text;
		graphql_advance(parser);
	}
	return value;
}

static struct graphql_value *
parse_arguments(struct graphql_parser *parser, bool constant)
{
	struct graphql_value *first = NULL, **last = &first;

	if (!graphql_take(parser, "("))
		return NULL;
	do {
		*last = parse_member(parser, constant);
		last = &(*last)->next;
	} while (graphql_until(parser, ")"));
	return first;
}

struct graphql_directive *
graphql_parse_directives(struct graphql_parser *parser, bool constant)
{
	struct graphql_directive *first = NULL;

	for (struct graphql_directive **last = &first; graphql_at(parser, "@");
	     last = &(*last)->next) {
		*last = GRAPHQL_NEW(parser->arena, graphql_directive);
		(*last)->place = parser->place;
		(*last)->name = graphql_parse_directive_name(parser);
		(*last)->arguments = parse_arguments(parser, constant);
	}
	return first;
}

struct graphql_reference *
graphql_parse_named_type(struct graphql_parser *parser)
{
	struct graphql_reference *reference = GRAPHQL_NEW(parser->arena, graphql_reference);

	reference->place = parser->place;
	reference->name = graphql_parse_name(parser);
	return reference;
}

struct graphql_reference *
graphql_parse_type(struct graphql_parser *parser)
{
	const struct graphql_place place = parser->place;
	struct graphql_reference *reference;

	if (graphql_take(parser, "[")) {
		reference = GRAPHQL_NEW(parser->arena, graphql_reference);
		reference->place = place;
		reference->element = graphql_parse_type(parser);
		graphql_expect(parser, "]");
	} else {
		reference = graphql_parse_named_type(parser);
	}
	reference->required = graphql_take(parser, "!");
	return reference;
}

void
graphql_parse_input(struct graphql_parser *parser, struct graphql_field *field)
{
	graphql_expect(parser, ":");
	field->type = graphql_parse_type(parser);
	if (graphql_take(parser, "="))
		field->fallback = parse_value(parser, true);
	field->directives = graphql_parse_directives(parser, true);
}

static struct graphql_selection *parse_selections(struct graphql_parser *parser);

static struct graphql_selection *
parse_selection(struct graphql_parser *parser)
{
	struct graphql_selection *selection = GRAPHQL_NEW(parser->arena, graphql_selection);

	selection->place = parser->place;
	if (!graphql_take(parser, "...")) {
		selection->key = graphql_parse_name(parser);
		selection->name =
		    graphql_take(parser, ":") ? graphql_parse_name(parser) : selection->key;
		selection->arguments = parse_arguments(parser, false);
	} else if (graphql_take(parser, "on")) {
		selection->kind = SELECTION_INLINE;
		selection->condition = graphql_parse_named_type(parser);
	} else if (parser->token == LEXEME_NAME) {
		selection->kind = SELECTION_SPREAD;
		selection->name = graphql_parse_name(parser);
	} else {
		selection->kind = SELECTION_INLINE;
	}
	selection->directives = graphql_parse_directives(parser, false);
	if (selection->kind == SELECTION_INLINE ||
	    (selection->kind == SELECTION_FIELD && graphql_at(parser, "{")))
		selection->first = parse_selections(parser);
	return selection;
}

static struct graphql_selection *
parse_selections(struct graphql_parser *parser)
{
	struct graphql_selection *first = NULL, **last = &first;

	graphql_expect(parser, "{");
	do {
		*last = parse_selection(parser);
		last = &(*last)->next;
	} while (graphql_until(parser, "}"));
	return first;
}

static struct graphql_field *
parse_variables(struct graphql_parser *parser)
{
	struct graphql_field *first = NULL, **last = &first;

	if (!graphql_take(parser, "("))
		return NULL;
	do {
		*last = GRAPHQL_NEW(parser->arena, graphql_field);
		(*last)->place = parser->place;
		graphql_expect(parser, "$");
		(*last)->name = graphql_parse_name(parser);
		graphql_parse_input(parser, *last);
		last = &(*last)->next;
	} while (graphql_until(parser, ")"));
	return first;
}

static void
parse_operation_head(struct graphql_parser *parser, struct graphql_definition *operation)
{
	while (!graphql_take(parser, graphql_root_words[operation->root])) {
		if (operation->root == GRAPHQL_SUBSCRIPTION) {
			graphql_expected(parser, "a query, mutation, subscription or fragment");
			return;
		}
		operation->root++;
	}
	if (parser->token == LEXEME_NAME)
		operation->name = graphql_parse_name(parser);
	operation->variables = parse_variables(parser);
}

static struct graphql_definition *
parse_definition(struct graphql_parser *parser)
{
	struct graphql_definition *definition = GRAPHQL_NEW(parser->arena, graphql_definition);

	definition->place = parser->place;
	if (graphql_take(parser, "fragment")) {
		if (graphql_at(parser, "on"))
			graphql_expected(parser, "the fragment's name");
		definition->name = graphql_parse_name(parser);
		graphql_expect(parser, "on");
		definition->condition = graphql_parse_named_type(parser);
	} else if (!graphql_at(parser, "{")) {
		parse_operation_head(parser, definition);
	}
	definition->directives = graphql_parse_directives(parser, false);
	definition->first = parse_selections(parser);
	return definition;
}

bool
graphql_parse_request(struct graphql_request *request, struct slice text, json_t *errors)
{
	struct graphql_parser parser = { .arena = &request->arena,
		.errors = errors,
		.rest = text,
		.tokens_left = GRAPHQL_TOKENS_MAX };
	struct graphql_definition **last = &request->definitions;

	graphql_advance(&parser);
	do {
		*last = parse_definition(&parser);
		last = &(*last)->next;
	} while (parser.token != LEXEME_END);
	return !parser.failed;
}
