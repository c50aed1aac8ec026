/*
 * The Common Expression Language: declare what expressions may use, compile them, evaluate them.
 * Nothing here does I/O. See nova-cel(7).
 *
 * Types are declared as text: bool, int, uint, double, string, bytes, null_type, timestamp,
 * duration, type, dyn, list(T), map(K, V), optional(T), or the name of a class that has been added.
 * A malformed declaration is a bug, and ends the process.
 */
#ifndef CONF_CEL_CEL_H
#define CONF_CEL_CEL_H

#include "conf/cel/value.h"

#define CEL_SOURCE_MAX 100000 /* bytes */
#define CEL_DEPTH_MAX 250     /* of an expression's nesting */
#define CEL_TYPE_SIZE 96

struct cel_environment;
struct cel_library; /* see function.h */
struct cel_program;
struct json_t;

struct cel_type {
	enum cel_kind kind;
	const struct cel_type *item; /* of a list or an optional, or a map's values */
	const struct cel_type *key;
	const struct cel_class *class;
	uint32_t parameter;
};

struct cel_error {
	uint32_t line, column;          /* in the expression, from 1; the column in characters */
	char message[CEL_MESSAGE_SIZE]; /* may quote the expression, but nothing else */
};

/* Called at a variable's first use in a run. It may call cel_evaluate() with that run. */
typedef struct cel_value cel_reader(struct cel_run *run, const void *data);

/*
 * With no parent, it has the standard definitions, optionals and comprehensions of two variables.
 * Otherwise it is cheap, and adds to its parent, which must outlive it.
 */
struct cel_environment *cel_environment_new(const struct cel_environment *parent);
void cel_environment_free(struct cel_environment *environment); /* takes NULL */
/* These two borrow. A class comes after those that its fields name. */
void cel_add_library(struct cel_environment *environment, const struct cel_library *library);
void cel_add_class(struct cel_environment *environment, const struct cel_class *class);
const struct cel_type *cel_type(struct cel_environment *environment, const char *text);
/*
 * For programs that are compiled from now on. The name is copied, and may have dots, as
 * "variables.paths" does. The type may be a program's, if that lives as long as it is used.
 */
void cel_add_variable(struct cel_environment *environment, const char *name,
    const struct cel_type *type, cel_reader *read, const void *data);

/* Returns NULL with the first error. The environment must outlive the program. */
struct cel_program *cel_compile(
    const struct cel_environment *environment, struct slice source, struct cel_error *error);
/* The same with no type checker: unknown names and wrong types are errors of evaluation. */
struct cel_program *cel_compile_unchecked(
    const struct cel_environment *environment, struct slice source, struct cel_error *error);
void cel_program_free(struct cel_program *program); /* takes NULL */
const struct cel_type *cel_program_type(const struct cel_program *program);
/* Could a value of this type be one of that? dyn could be anything, so look at the value too. */
bool cel_type_fits(const struct cel_type *type, const struct cel_type *wanted);
/* Returns "text". */
const char *cel_type_format(const struct cel_type *type, char text[CEL_TYPE_SIZE]);

/*
 * The result lasts until the run or the program is freed. A failure is a CEL_ERROR, whose message
 * may quote the data that the expression read.
 */
struct cel_value cel_evaluate(struct cel_run *run, const struct cel_program *program);

/* Every number becomes a double. Returns an error for what is not JSON. */
struct cel_value cel_parse_json(struct cel_run *run, struct slice text);
/* Copies jansson's value. Its integers become ints. */
struct cel_value cel_from_json(struct cel_run *run, const struct json_t *json);

#endif
