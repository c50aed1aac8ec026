/* Introspection. The schema is described once, as JSON whose members are the fields asked for. */
#include "conf/graphql/tree.h"
#include "privsep/slice.h"
#include "privsep/text.h"

/* __Meta holds the fields that a type has without defining them. */
const char graphql_builtin_types[] =
    "\"A signed whole number of 32 bits.\" scalar Int\n"
    "\"A finite number of double precision.\" scalar Float\n"
    "\"Unicode text with no NUL.\" scalar String\n"
    "\"True or false.\" scalar Boolean\n"
    "\"An identifier, sent as a string.\" scalar ID\n"
    "\"Leaves this out when the argument is true.\"\n"
    "directive @skip(if: Boolean!) on FIELD | FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "\"Leaves this out when the argument is false.\"\n"
    "directive @include(if: Boolean!) on FIELD | FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "\"Marks what should no longer be used.\"\n"
    "directive @deprecated(reason: String = \"No longer supported\")\n"
    "  on FIELD_DEFINITION | ARGUMENT_DEFINITION | INPUT_FIELD_DEFINITION | ENUM_VALUE\n"
    "\"Says where a scalar is specified.\"\n"
    "directive @specifiedBy(url: String!) on SCALAR\n"
    "type __Meta { __typename: String! __schema: __Schema! __type(name: String!): __Type }\n"
    "type __Schema {\n"
    "  description: String types: [__Type!]! queryType: __Type! mutationType: __Type\n"
    "  subscriptionType: __Type directives: [__Directive!]!\n"
    "}\n"
    "type __Type {\n"
    "  kind: __TypeKind! name: String description: String specifiedByURL: String\n"
    "  fields(includeDeprecated: Boolean = false): [__Field!]\n"
    "  interfaces: [__Type!] possibleTypes: [__Type!]\n"
    "  enumValues(includeDeprecated: Boolean = false): [__EnumValue!]\n"
    "  inputFields(includeDeprecated: Boolean = false): [__InputValue!]\n"
    "  ofType: __Type\n"
    "}\n"
    "enum __TypeKind { SCALAR OBJECT INTERFACE UNION ENUM INPUT_OBJECT LIST NON_NULL }\n"
    "type __Field {\n"
    "  name: String! description: String\n"
    "  args(includeDeprecated: Boolean = false): [__InputValue!]!\n"
    "  type: __Type! isDeprecated: Boolean! deprecationReason: String\n"
    "}\n"
    "type __InputValue {\n"
    "  name: String! description: String type: __Type! defaultValue: String\n"
    "  isDeprecated: Boolean! deprecationReason: String\n"
    "}\n"
    "type __EnumValue {\n"
    "  name: String! description: String isDeprecated: Boolean! deprecationReason: String\n"
    "}\n"
    "type __Directive {\n"
    "  name: String! description: String isRepeatable: Boolean!\n"
    "  locations: [__DirectiveLocation!]!\n"
    "  args(includeDeprecated: Boolean = false): [__InputValue!]!\n"
    "}\n"
    "enum __DirectiveLocation {\n"
    "  QUERY MUTATION SUBSCRIPTION FIELD FRAGMENT_DEFINITION FRAGMENT_SPREAD INLINE_FRAGMENT\n"
    "  VARIABLE_DEFINITION SCHEMA SCALAR OBJECT FIELD_DEFINITION ARGUMENT_DEFINITION INTERFACE\n"
    "  UNION ENUM ENUM_VALUE INPUT_OBJECT INPUT_FIELD_DEFINITION\n"
    "}\n";

static json_t *
resolve_current(struct graphql_call *call)
{
	json_t *all = json_object_get(call->parent, call->field), *each;
	size_t index;

	if (all == NULL || json_is_true(json_object_get(call->arguments, "includeDeprecated")))
		return json_incref(all);
	json_t *current = document_built(json_array());

	json_array_foreach (all, index, each) {
		if (!json_is_true(json_object_get(each, "isDeprecated")))
			document_append(current, json_incref(each));
	}
	return current;
}

const struct graphql_resolver graphql_builtin_resolvers[] = {
	{ "__Type.fields", resolve_current, 0 },
	{ "__Type.enumValues", resolve_current, 0 },
	{ "__Type.inputFields", resolve_current, 0 },
	{ "__Field.args", resolve_current, 0 },
	{ "__Directive.args", resolve_current, 0 },
	{ NULL, NULL, 0 },
};

static void
append_value(struct buffer *text, const struct graphql_value *value)
{
	const bool list = value->kind == VALUE_LIST;

	if (value->kind == VALUE_STRING) {
		text_append_json(text, slice_of(value->text));
		return;
	}
	if (!list && value->kind != VALUE_OBJECT) {
		buffer_append_slice(text, slice_of(value->text));
		return;
	}
	buffer_append(text, list ? "[" : "{", 1);
	for (const struct graphql_value *each = value->first; each != NULL; each = each->next) {
		if (!list)
			buffer_printf(text, "%s: ", each->name);
		append_value(text, each);
		if (each->next != NULL)
			buffer_append_slice(text, SLICE(", "));
	}
	buffer_append(text, list ? "]" : "}", 1);
}

static json_t *
describe_value(const struct graphql_value *value)
{
	struct buffer text = { 0 };

	append_value(&text, value);
	json_t *described = json_stringn(buffer_slice(&text).data, buffer_length(&text));

	buffer_free(&text);
	return described;
}

static json_t *
describe_named(const struct graphql_schema *schema, const char *name)
{
	return json_incref(json_object_get(schema->described_types, name));
}

static json_t *
describe_reference(const struct graphql_schema *schema, const struct graphql_reference *reference)
{
	json_t *type = reference->element == NULL
	    ? describe_named(schema, reference->name)
	    : json_pack("{ssso}", "kind", "LIST", "ofType",
	          describe_reference(schema, reference->element));

	return reference->required ? json_pack("{ssso}", "kind", "NON_NULL", "ofType", type) : type;
}

/* The directive's one argument, or its default; NULL without the directive. */
static const char *
directive_text(const struct graphql_schema *schema, const struct graphql_directive *directives,
    const char *name)
{
	const struct graphql_directive *directive = graphql_find_directive(directives, name);

	if (directive == NULL)
		return NULL;
	if (directive->arguments == NULL)
		return graphql_find_type(schema, name)->fields->fallback->text;
	return directive->arguments->kind == VALUE_STRING ? directive->arguments->text : NULL;
}

static json_t *
describe_fields(const struct graphql_schema *schema, const struct graphql_field *fields)
{
	json_t *all = document_built(json_array());

	for (const struct graphql_field *field = fields; field != NULL; field = field->next) {
		const char *reason = directive_text(schema, field->directives, "@deprecated");
		json_t *described =
		    json_pack("{ss ss* so sb ss*}", "name", field->name, "description",
		        field->description, "args", describe_fields(schema, field->arguments),
		        "isDeprecated", reason != NULL, "deprecationReason", reason);

		document_append(all, described);
		if (field->type != NULL)
			graphql_set(described, "type", describe_reference(schema, field->type));
		if (field->fallback != NULL)
			graphql_set(described, "defaultValue", describe_value(field->fallback));
	}
	return all;
}

static json_t *
describe_related(const struct graphql_schema *schema, const struct graphql_type *type)
{
	json_t *all = document_built(json_array());

	for (const struct graphql_reference *each = type->related; each != NULL; each = each->next)
		document_append(all,
		    type->kind == TYPE_DIRECTIVE ? json_string(each->name)
		                                 : describe_named(schema, each->name));
	return all;
}

static json_t *
describe_implementers(const struct graphql_schema *schema, const struct graphql_type *interface)
{
	json_t *all = document_built(json_array());

	for (const struct graphql_type *type = schema->types; type != NULL; type = type->next) {
		if (type->kind == TYPE_OBJECT && graphql_covers(interface, type))
			document_append(all, describe_named(schema, type->name));
	}
	return all;
}

static void
describe_type(const struct graphql_schema *schema, const struct graphql_type *type)
{
	static const struct {
		const char *kind, *fields, *related;
	} members[] = {
		[TYPE_SCALAR] = { "SCALAR", NULL, NULL },
		[TYPE_OBJECT] = { "OBJECT", "fields", "interfaces" },
		[TYPE_INTERFACE] = { "INTERFACE", "fields", "interfaces" },
		[TYPE_UNION] = { "UNION", NULL, "possibleTypes" },
		[TYPE_ENUM] = { "ENUM", "enumValues", NULL },
		[TYPE_INPUT_OBJECT] = { "INPUT_OBJECT", "inputFields", NULL },
		[TYPE_DIRECTIVE] = { "DIRECTIVE", "args", "locations" },
	};
	json_t *described = json_object_get(schema->described_types, type->name);
	const char *url = directive_text(schema, type->directives, "@specifiedBy");
	const bool directive = type->kind == TYPE_DIRECTIVE;

	graphql_set(described, "kind", json_string(members[type->kind].kind));
	graphql_set(described, "name", json_string(type->name + directive));
	graphql_set(described, "description", json_pack("s?", type->description));
	graphql_set(described, "specifiedByURL", json_pack("s?", url));
	graphql_set(described, "isRepeatable", json_boolean(type->repeatable));
	if (members[type->kind].fields != NULL)
		graphql_set(
		    described, members[type->kind].fields, describe_fields(schema, type->fields));
	if (members[type->kind].related != NULL)
		graphql_set(described, members[type->kind].related, describe_related(schema, type));
	if (type->kind == TYPE_INTERFACE)
		graphql_set(described, "possibleTypes", describe_implementers(schema, type));
	document_append(json_object_get(schema->described, directive ? "directives" : "types"),
	    json_incref(described));
}

void
graphql_describe(struct graphql_schema *schema)
{
	static const char *const roots[] = { "queryType", "mutationType", "subscriptionType" };
	const struct graphql_type *type;

	schema->described_types = document_built(json_object());
	schema->described = document_built(
	    json_pack("{ss? s[] s[]}", "description", schema->description, "types", "directives"));
	for (type = schema->types; type != NULL; type = type->next) {
		if (!type->hidden)
			graphql_set(schema->described_types, type->name, json_object());
	}
	for (type = schema->types; type != NULL; type = type->next) {
		if (!type->hidden)
			describe_type(schema, type);
	}
	for (size_t i = 0; i < COUNT(roots); i++) {
		if (schema->roots[i] != NULL)
			graphql_set(schema->described, roots[i],
			    describe_named(schema, schema->roots[i]->name));
	}
}
