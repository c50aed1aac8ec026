/* Parsed documents and schemas, for this folder alone. Lists are linked in the order written. */
#ifndef CONF_GRAPHQL_TREE_H
#define CONF_GRAPHQL_TREE_H

#include <string.h>

#include "conf/graphql/graphql.h"
#include "conf/yaml/arena.h"
#include "conf/yaml/json.h"

#define GRAPHQL_MESSAGE_SIZE 512
#define GRAPHQL_NEW(arena, type) ((struct type *)arena_array(arena, 1, sizeof(struct type)))

/* A line of 0 is no place. Columns count characters. */
struct graphql_place {
	uint32_t line, column;
};

enum graphql_value_kind {
	VALUE_NULL,
	VALUE_INT,
	VALUE_FLOAT,
	VALUE_STRING,
	VALUE_BOOLEAN,
	VALUE_ENUM,
	VALUE_VARIABLE,
	VALUE_LIST,
	VALUE_OBJECT,
};

struct graphql_value {
	enum graphql_value_kind kind;
	struct graphql_place place, name_place;
	const char *name; /* as an argument, or a member of an object */
	const char *text; /* with escapes resolved; a variable's name */
	bool identifier;  /* validation found it to be an ID, which keeps every digit */
	struct graphql_value *first, *next;
};

/* A use of a type: a list if it has an element, and else by name. */
struct graphql_reference {
	struct graphql_place place;
	const char *name;
	const struct graphql_type *type; /* the name's, once linked; NULL if there is none */
	bool required;
	struct graphql_reference *element, *next;
};

struct graphql_directive {
	struct graphql_place place;
	const char *name; /* with its "@" */
	struct graphql_value *arguments;
	struct graphql_directive *next;
};

/* A field, an argument, a member of an input object, an enum's value or a variable. */
struct graphql_field {
	struct graphql_place place;
	const char *name, *description;
	struct graphql_reference *type;
	struct graphql_value *fallback;
	struct graphql_directive *directives;
	const struct graphql_resolver *resolver;
	const json_t *settings;
	bool used; /* of a variable */
	struct graphql_field *arguments, *next;
};

enum graphql_type_kind {
	TYPE_SCALAR,
	TYPE_OBJECT,
	TYPE_INTERFACE,
	TYPE_UNION,
	TYPE_ENUM,
	TYPE_INPUT_OBJECT,
	TYPE_DIRECTIVE, /* its name begins with "@", and its fields are its arguments */
};

struct graphql_type {
	enum graphql_type_kind kind;
	struct graphql_place place;
	const char *name, *description;
	struct graphql_field *fields;
	/* The interfaces that it implements, a union's members, or a directive's locations. */
	struct graphql_reference *related;
	struct graphql_directive *directives;
	bool repeatable;
	bool hidden; /* from introspection */
	struct graphql_type *next;
};

struct graphql_schema {
	struct arena arena;
	const char *description;
	struct graphql_type *types;
	struct hash index; /* of the types */
	const char *root_names[GRAPHQL_SUBSCRIPTION + 1];
	const struct graphql_type *roots[GRAPHQL_SUBSCRIPTION + 1];
	json_t *held;                        /* what the fields' settings borrow */
	json_t *described, *described_types; /* the __Schema, and each __Type by name */
};

enum graphql_selection_kind {
	SELECTION_FIELD,
	SELECTION_SPREAD,
	SELECTION_INLINE,
};

struct graphql_selection {
	enum graphql_selection_kind kind;
	struct graphql_place place;
	const char *key, *name; /* the key is the alias, or else the name */
	struct graphql_value *arguments;
	struct graphql_directive *directives;
	struct graphql_reference *condition;
	struct graphql_selection *first, *next;
	/* From validation. */
	struct graphql_definition *fragment;
	const struct graphql_type *parent;
	const struct graphql_field *field;
};

/* A fragment if it has a condition, and else an operation. */
struct graphql_definition {
	enum graphql_root root;
	struct graphql_place place;
	const char *name;
	struct graphql_field *variables;
	struct graphql_reference *condition;
	struct graphql_directive *directives;
	struct graphql_selection *first;
	bool open, used;
	uint32_t visit; /* the last walk that entered it */
	struct graphql_definition *next;
};

/* The selections that share a key in the response. */
struct graphql_group {
	const struct graphql_selection **selections;
	size_t count;
	/* From execution. */
	const struct graphql_field *field;
	json_t *arguments, *error;
	struct graphql_plan *plans; /* of its value, one for each type that was met */
	struct graphql_group *next;
};

struct graphql_plan {
	const struct graphql_type *type;
	struct graphql_group *groups;
	struct graphql_plan *next;
};

struct graphql_request {
	struct arena arena;
	const struct graphql_schema *schema;
	struct graphql_definition *definitions;
	const struct graphql_definition *operation;
	struct graphql_plan *plan;
	json_t *variables;
	json_t *held; /* what the groups borrow */
	uint32_t visits;
	uint64_t work; /* of validating, and then of planning; bounded like the cost */
};

extern const char *const graphql_root_words[GRAPHQL_SUBSCRIPTION + 1];

/* error.c */

/* Takes the value. */
void graphql_set(json_t *object, const char *key, json_t *value);
void graphql_locate(json_t *error, struct graphql_place place);
/* Takes the error, and drops it if it is a repeat or one too many. */
void graphql_add_error(json_t *errors, json_t *error);
void graphql_report(json_t *errors, struct graphql_place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* parse.c and parse_schema.c */

bool graphql_parse_request(struct graphql_request *request, struct slice text, json_t *errors);
bool graphql_parse_schema(struct graphql_schema *schema, struct slice text, json_t *errors);

/* type.c */

struct graphql_type *graphql_find_type(const struct graphql_schema *schema, const char *name);
struct graphql_field *graphql_find_field(const struct graphql_field *fields, const char *name);
/* With those that introspection adds. */
const struct graphql_field *graphql_select_field(
    const struct graphql_schema *schema, const struct graphql_type *type, const char *name);
struct graphql_value *graphql_find_value(const struct graphql_value *values, const char *name);
const struct graphql_directive *graphql_find_directive(
    const struct graphql_directive *directives, const char *name);
/* Finds the type that is named within the reference, or reports that there is none. */
const struct graphql_type *graphql_link(
    const struct graphql_schema *schema, struct graphql_reference *reference, json_t *errors);
const struct graphql_type *graphql_named(const struct graphql_reference *reference);
bool graphql_is_composite(const struct graphql_type *type);
bool graphql_is_input(const struct graphql_type *type);
/* Is every value of the inner type also one of the outer? */
bool graphql_covers(const struct graphql_type *outer, const struct graphql_type *inner);
bool graphql_accepts(const struct graphql_reference *outer, const struct graphql_reference *inner);
/* As it is written, such as "[Int!]". */
const char *graphql_spell(struct arena *arena, const struct graphql_reference *reference);
/* ' (did you mean "name"?)', or "". */
const char *graphql_advise(
    struct arena *arena, const struct graphql_field *fields, const char *name);

/* validate.c, validate_value.c and validate_merge.c */

struct graphql_validator {
	const struct graphql_schema *schema;
	struct arena *arena;
	json_t *errors;
	struct hash variables; /* of the operation in hand */
};

bool graphql_validate(struct graphql_request *request, json_t *errors);
void graphql_validate_value(struct graphql_validator *validator, struct graphql_value *value,
    const struct graphql_reference *type, bool has_fallback);
/* Arguments, or the members of an input object. */
void graphql_validate_members(struct graphql_validator *validator, struct graphql_value *values,
    const struct graphql_field *fields, const char *owner, struct graphql_place place);
void graphql_validate_directives(struct graphql_validator *validator,
    const struct graphql_directive *directives, const char *location);
void graphql_validate_merging(
    struct graphql_request *request, const struct graphql_definition *operation, json_t *errors);

/* request.c */

/* How an object of that type answers these selections. */
struct graphql_plan *graphql_plan(struct graphql_request *request,
    const struct graphql_selection *const *parents, size_t count, const struct graphql_type *type);

/* collect.c */

/*
 * Groups the fields beneath these selections by key. With a type, it takes only those that apply to
 * it and are not skipped. Without, it takes all.
 */
struct graphql_group *graphql_collect(struct graphql_request *request,
    const struct graphql_selection *const *parents, size_t count, const struct graphql_type *type);

/* coerce.c */

/* The members as a JSON object, less those whose variable is absent. */
json_t *graphql_members_json(const struct graphql_value *values, const json_t *variables);
/*
 * Coerces arguments or variables. Returns NULL, with an error, if one does not fit. Adds to the
 * work, and fails once that passes the greatest cost.
 */
json_t *graphql_coerce(const struct graphql_field *fields, const json_t *given, bool variables,
    uint64_t *work, json_t **error);
/* A scalar or an enum, by the rules for input, which serve for output too. NULL if it is unfit. */
json_t *graphql_coerce_leaf(const struct graphql_type *type, json_t *value);

/* introspect.c */

extern const char graphql_builtin_types[];
extern const struct graphql_resolver graphql_builtin_resolvers[];

void graphql_describe(struct graphql_schema *schema);

static inline bool
graphql_same(const char *one, const char *other)
{
	return strcmp(one, other) == 0;
}

#endif
