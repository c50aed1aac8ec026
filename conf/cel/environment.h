/* What an environment declares, as the compiler looks it up. Private to conf/cel. */
#ifndef CONF_CEL_ENVIRONMENT_H
#define CONF_CEL_ENVIRONMENT_H

#include "conf/cel/function.h"

enum cel_role {
	CEL_ROLE_VALUE,
	CEL_ROLE_NAME, /* @T */
	CEL_ROLE_BODY, /* {T} */
};

struct cel_parameter {
	enum cel_role role;
	const struct cel_type *type;
};

struct cel_signature {
	const struct cel_overload *overload;
	const struct cel_parameter *parameters;
	size_t count;
	const struct cel_type *result;
	bool method, variadic;
	struct cel_signature *next; /* of the same name, in the same environment */
};

struct cel_variable {
	const struct cel_type *type;
	cel_reader *read;
	const void *data;
};

struct cel_declared_class {
	struct cel_type type;
	const struct cel_type **fields;
};

enum cel_table {
	CEL_FUNCTIONS,
	CEL_VARIABLES,
	CEL_CLASSES,
	CEL_TABLES
};

struct cel_environment {
	const struct cel_environment *parent;
	struct arena arena;
	struct hash tables[CEL_TABLES];
};

/* The nearest declaration: a cel_signature, a cel_variable or a cel_declared_class. Or NULL. */
const void *cel_look_up(
    const struct cel_environment *environment, enum cel_table table, struct slice name);
/* The index of a class's field, or its count of fields. */
size_t cel_field_index(const struct cel_class *class, struct slice name);

static inline const struct cel_parameter *
cel_parameter(const struct cel_signature *signature, size_t argument)
{
	return &signature
	            ->parameters[argument < signature->count ? argument : signature->count - 1];
}

#endif
