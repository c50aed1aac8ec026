/* A schema: its types linked and checked, and its resolvers bound to their fields. */
#include "conf/graphql/tree.h"
#include "privsep/slice.h"

static const char *const type_locations[] = { "SCALAR", "OBJECT", "INTERFACE", "UNION", "ENUM",
	"INPUT_OBJECT", "" };

static void
link_fields(struct graphql_schema *schema, struct graphql_field *fields, bool input, json_t *errors)
{
	for (struct graphql_field *field = fields; field != NULL; field = field->next) {
		const struct graphql_type *type = graphql_link(schema, field->type, errors);

		if (type != NULL &&
		    (input ? !graphql_is_input(type) : type->kind == TYPE_INPUT_OBJECT))
			graphql_report(errors, field->type->place, "%s is not an %s type",
			    type->name, input ? "input" : "output");
		link_fields(schema, field->arguments, true, errors);
	}
}

static void
link_type(struct graphql_schema *schema, struct graphql_type *type, json_t *errors)
{
	const struct graphql_type *locations = graphql_find_type(schema, "__DirectiveLocation");
	const enum graphql_type_kind wanted =
	    type->kind == TYPE_UNION ? TYPE_OBJECT : TYPE_INTERFACE;

	if (type->kind == TYPE_UNION
	        ? type->related == NULL
	        : type->kind != TYPE_SCALAR && type->kind != TYPE_DIRECTIVE && type->fields == NULL)
		graphql_report(errors, type->place, "%s is empty", type->name);
	if (type->kind != TYPE_ENUM)
		link_fields(schema, type->fields, !graphql_is_composite(type), errors);
	for (struct graphql_reference *each = type->related; each != NULL; each = each->next) {
		if (type->kind == TYPE_DIRECTIVE) {
			if (graphql_find_field(locations->fields, each->name) == NULL)
				graphql_report(
				    errors, each->place, "%s is no location", each->name);
		} else if (graphql_link(schema, each, errors) != NULL &&
		    each->type->kind != wanted) {
			graphql_report(errors, each->place, "%s is not an %s", each->name,
			    wanted == TYPE_OBJECT ? "object type" : "interface");
		}
	}
}

static void
link_roots(struct graphql_schema *schema, json_t *errors)
{
	static const char *const usual[] = { "Query", "Mutation", "Subscription" };
	const bool named = schema->root_names[GRAPHQL_QUERY] != NULL;

	for (size_t i = 0; i < COUNT(usual); i++) {
		const char *name = named ? schema->root_names[i] : usual[i];

		if (name == NULL)
			continue;
		const struct graphql_type *root = graphql_find_type(schema, name);

		schema->roots[i] = root;
		if (root != NULL ? root->kind != TYPE_OBJECT : named || i == GRAPHQL_QUERY)
			graphql_report(errors, (struct graphql_place){ 0 },
			    "the root %s must be an object type", name);
	}
}

static void
check_fields(
    struct graphql_validator *validator, const struct graphql_field *fields, const char *location)
{
	for (const struct graphql_field *field = fields; field != NULL; field = field->next) {
		graphql_validate_directives(validator, field->directives, location);
		if (field->fallback != NULL)
			graphql_validate_value(validator, field->fallback, field->type, false);
		check_fields(validator, field->arguments, "ARGUMENT_DEFINITION");
	}
}

static bool
implements_field(const struct graphql_field *field, const struct graphql_field *promised)
{
	const struct graphql_field *each;

	if (field == NULL || !graphql_accepts(promised->type, field->type))
		return false;
	for (each = promised->arguments; each != NULL; each = each->next) {
		const struct graphql_field *own = graphql_find_field(field->arguments, each->name);

		if (own == NULL || !graphql_accepts(own->type, each->type) ||
		    !graphql_accepts(each->type, own->type))
			return false;
	}
	for (each = field->arguments; each != NULL; each = each->next) {
		if (each->type->required && each->fallback == NULL &&
		    graphql_find_field(promised->arguments, each->name) == NULL)
			return false;
	}
	return true;
}

/* A field also takes from the interface what it does not say itself. */
static void
implement(const struct graphql_type *type, const struct graphql_type *interface, json_t *errors)
{
	for (const struct graphql_reference *each = interface->related; each != NULL;
	     each = each->next) {
		if (each->type == type || !graphql_covers(each->type, type))
			graphql_report(errors, type->place, "%s implements %s, which needs %s too",
			    type->name, interface->name, each->name);
	}
	for (const struct graphql_field *each = interface->fields; each != NULL;
	     each = each->next) {
		struct graphql_field *field = graphql_find_field(type->fields, each->name);

		if (!implements_field(field, each)) {
			graphql_report(errors, type->place, "%s does not implement %s.%s",
			    type->name, interface->name, each->name);
			continue;
		}
		if (field->description == NULL)
			field->description = each->description;
		if (field->resolver == NULL) {
			field->resolver = each->resolver;
			field->settings = each->settings;
		}
	}
}

static void
check_type(struct graphql_validator *validator, const struct graphql_type *type)
{
	static const char *const field_locations[TYPE_DIRECTIVE + 1] = {
		[TYPE_OBJECT] = "FIELD_DEFINITION",
		[TYPE_INTERFACE] = "FIELD_DEFINITION",
		[TYPE_ENUM] = "ENUM_VALUE",
		[TYPE_INPUT_OBJECT] = "INPUT_FIELD_DEFINITION",
		[TYPE_DIRECTIVE] = "ARGUMENT_DEFINITION",
	};

	graphql_validate_directives(validator, type->directives, type_locations[type->kind]);
	check_fields(validator, type->fields, field_locations[type->kind]);
	if (type->kind != TYPE_OBJECT && type->kind != TYPE_INTERFACE)
		return;
	for (const struct graphql_reference *each = type->related; each != NULL; each = each->next)
		implement(type, each->type, validator->errors);
}

static bool
is_named(const struct graphql_type *type, const struct graphql_field *field, const char *name)
{
	const size_t length = strlen(type->name);

	return strncmp(name, type->name, length) == 0 && name[length] == '.' &&
	    graphql_same(name + length + 1, field->name);
}

static void
bind_resolver(
    struct graphql_schema *schema, const struct graphql_resolver *resolver, json_t *errors)
{
	bool bound = false;

	for (const struct graphql_type *type = schema->types; type != NULL; type = type->next) {
		for (struct graphql_field *field = type->fields; field != NULL;
		     field = field->next) {
			const struct graphql_directive *directive =
			    graphql_find_directive(field->directives, resolver->name);

			if (directive == NULL && !is_named(type, field, resolver->name))
				continue;
			json_t *settings = graphql_members_json(
			    directive != NULL ? directive->arguments : NULL, NULL);

			document_append(schema->held, settings);
			field->resolver = resolver;
			field->settings = settings;
			bound = true;
		}
	}
	struct graphql_type *directive = graphql_find_type(schema, resolver->name);

	/* How a field is resolved is no business of a client's. */
	if (directive != NULL)
		directive->hidden = true;
	if (!bound)
		graphql_report(errors, (struct graphql_place){ 0 }, "the resolver %s has no field",
		    resolver->name);
}

static void
complete(struct graphql_schema *schema, const struct graphql_resolver *resolvers, json_t *errors)
{
	struct graphql_validator validator = {
		.schema = schema, .arena = &schema->arena, .errors = errors
	};

	graphql_find_type(schema, "__Meta")->hidden = true;
	link_roots(schema, errors);
	for (struct graphql_type *type = schema->types; type != NULL; type = type->next)
		link_type(schema, type, errors);
	if (json_array_size(errors) > 0)
		return;
	for (size_t i = 0; graphql_builtin_resolvers[i].name != NULL; i++)
		bind_resolver(schema, &graphql_builtin_resolvers[i], errors);
	for (size_t i = 0; resolvers[i].name != NULL; i++)
		bind_resolver(schema, &resolvers[i], errors);
	for (const struct graphql_type *type = schema->types; type != NULL; type = type->next)
		check_type(&validator, type);
}

struct graphql_schema *
graphql_schema_read(struct slice text, const struct graphql_resolver *resolvers, json_t *errors)
{
	struct arena arena = { 0 };
	struct graphql_schema *schema = GRAPHQL_NEW(&arena, graphql_schema);

	schema->arena = arena;
	schema->held = document_built(json_array());
	if (graphql_parse_schema(schema, slice_of(graphql_builtin_types), errors) &&
	    graphql_parse_schema(schema, text, errors))
		complete(schema, resolvers, errors);
	if (json_array_size(errors) > 0) {
		graphql_schema_free(schema);
		return NULL;
	}
	graphql_describe(schema);
	return schema;
}

void
graphql_schema_free(struct graphql_schema *schema)
{
	const char *name;
	json_t *type;

	if (schema == NULL)
		return;
	struct arena arena = schema->arena;

	/* The descriptions refer to one another in circles. */
	json_object_foreach (schema->described_types, name, type) {
		json_object_clear(type);
	}
	json_decref(schema->described_types);
	json_decref(schema->described);
	json_decref(schema->held);
	hash_free(&schema->index, NULL);
	arena_free(&arena);
}
