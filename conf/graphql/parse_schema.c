/* The schema definition language. An extension follows the type that it extends. */
#include "conf/graphql/parser.h"

static const char *const keywords[] = { [TYPE_SCALAR] = "scalar",
	[TYPE_OBJECT] = "type",
	[TYPE_INTERFACE] = "interface",
	[TYPE_UNION] = "union",
	[TYPE_ENUM] = "enum",
	[TYPE_INPUT_OBJECT] = "input",
	[TYPE_DIRECTIVE] = "directive" };

static const char *
parse_description(struct graphql_parser *parser)
{
	const char *text = parser->text;

	if (parser->token != LEXEME_STRING)
		return NULL;
	graphql_advance(parser);
	return text;
}

static const char *
parse_new_name(struct graphql_parser *parser)
{
	if (parser->reserves && strncmp(parser->text, "__", 2) == 0)
		graphql_refuse(
		    parser, parser->place, "a name with \"__\" first is introspection's");
	return graphql_parse_name(parser);
}

/* Adds to the fields of a type of that kind. Arguments are written as an input object's are. */
static void
parse_fields(struct graphql_parser *parser, struct graphql_field **fields,
    enum graphql_type_kind kind, const char *end)
{
	struct graphql_field **last = fields;

	do {
		struct graphql_field *field = GRAPHQL_NEW(parser->arena, graphql_field);

		field->description = parse_description(parser);
		field->place = parser->place;
		field->name = parse_new_name(parser);
		if (graphql_find_field(*fields, field->name) != NULL)
			graphql_refuse(
			    parser, field->place, "\"%s\" is defined twice", field->name);
		if (kind == TYPE_OBJECT || kind == TYPE_INTERFACE) {
			if (graphql_take(parser, "("))
				parse_fields(parser, &field->arguments, TYPE_INPUT_OBJECT, ")");
			graphql_expect(parser, ":");
			field->type = graphql_parse_type(parser);
		}
		if (kind == TYPE_INPUT_OBJECT)
			graphql_parse_input(parser, field);
		else
			field->directives = graphql_parse_directives(parser, true);
		while (*last != NULL)
			last = &(*last)->next;
		*last = field;
	} while (graphql_until(parser, end));
}

static void
parse_related(struct graphql_parser *parser, struct graphql_type *type, const char *separator)
{
	struct graphql_reference **last = &type->related;

	graphql_take(parser, separator);
	do {
		while (*last != NULL)
			last = &(*last)->next;
		*last = graphql_parse_named_type(parser);
	} while (graphql_take(parser, separator));
}

static void
parse_body(struct graphql_parser *parser, struct graphql_type *type)
{
	struct graphql_directive **directives = &type->directives;

	if (type->kind == TYPE_DIRECTIVE) {
		if (graphql_take(parser, "("))
			parse_fields(parser, &type->fields, TYPE_INPUT_OBJECT, ")");
		type->repeatable = graphql_take(parser, "repeatable");
		graphql_expect(parser, "on");
		parse_related(parser, type, "|");
		return;
	}
	if ((type->kind == TYPE_OBJECT || type->kind == TYPE_INTERFACE) &&
	    graphql_take(parser, "implements"))
		parse_related(parser, type, "&");
	while (*directives != NULL)
		directives = &(*directives)->next;
	*directives = graphql_parse_directives(parser, true);
	if (type->kind == TYPE_UNION && graphql_take(parser, "="))
		parse_related(parser, type, "|");
	else if (type->kind != TYPE_UNION && type->kind != TYPE_SCALAR && graphql_take(parser, "{"))
		parse_fields(parser, &type->fields, type->kind, "}");
}

static void
parse_roots(struct graphql_parser *parser, struct graphql_schema *schema)
{
	graphql_expect(parser, "{");
	do {
		size_t root = 0;

		while (root < GRAPHQL_SUBSCRIPTION && !graphql_at(parser, graphql_root_words[root]))
			root++;
		graphql_expect(parser, graphql_root_words[root]);
		graphql_expect(parser, ":");
		schema->root_names[root] = graphql_parse_name(parser);
	} while (graphql_until(parser, "}"));
}

static struct graphql_type *
add_type(struct graphql_schema *schema, const struct graphql_type *head)
{
	struct graphql_type **last = &schema->types;

	while (*last != NULL)
		last = &(*last)->next;
	*last = GRAPHQL_NEW(&schema->arena, graphql_type);
	**last = *head;
	arena_index(&schema->index, head->name, strlen(head->name), *last);
	return *last;
}

static void
parse_definition(struct graphql_parser *parser, struct graphql_schema *schema)
{
	struct graphql_type head = { .description = parse_description(parser) };
	const bool extends = head.description == NULL && graphql_take(parser, "extend");

	if (graphql_take(parser, "schema")) {
		schema->description = extends ? schema->description : head.description;
		parse_roots(parser, schema);
		return;
	}
	while (!graphql_take(parser, keywords[head.kind])) {
		if (head.kind == TYPE_DIRECTIVE) {
			graphql_expected(parser, "a definition");
			return;
		}
		head.kind++;
	}
	head.place = parser->place;
	head.name = head.kind == TYPE_DIRECTIVE ? graphql_parse_directive_name(parser)
	                                        : parse_new_name(parser);
	struct graphql_type *type = graphql_find_type(schema, head.name);

	if (!extends && type != NULL)
		graphql_refuse(parser, head.place, "\"%s\" is defined twice", head.name);
	else if (extends && (type == NULL || type->kind != head.kind))
		graphql_refuse(parser, head.place, "there is no %s \"%s\" to extend",
		    keywords[head.kind], head.name);
	else
		parse_body(parser, extends ? type : add_type(schema, &head));
}

bool
graphql_parse_schema(struct graphql_schema *schema, struct slice text, json_t *errors)
{
	struct graphql_parser parser = { .arena = &schema->arena,
		.errors = errors,
		.rest = text,
		.tokens_left = SIZE_MAX,
		.reserves = schema->types != NULL };

	graphql_advance(&parser);
	do
		parse_definition(&parser, schema);
	while (parser.token != LEXEME_END);
	return !parser.failed;
}
