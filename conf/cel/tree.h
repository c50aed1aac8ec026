/*
 * A program is a tree. The parser makes it, the resolver ties its names to declarations, the
 * checker narrows its calls, and the evaluator walks it. Private to conf/cel.
 */
#ifndef CONF_CEL_TREE_H
#define CONF_CEL_TREE_H

#include "conf/cel/environment.h"
#include "conf/cel/lex.h"

enum cel_node_kind {
	CEL_NODE_LITERAL,
	CEL_NODE_NAME, /* once resolved, only where a macro declares one */
	CEL_NODE_LOCAL,
	CEL_NODE_VARIABLE,
	CEL_NODE_SELECT,
	CEL_NODE_HAS,
	CEL_NODE_CALL, /* an operator is a function with a name such as _+_ */
	CEL_NODE_AND,  /* of two or more */
	CEL_NODE_OR,
	CEL_NODE_CHOICE,
	CEL_NODE_LIST,
	CEL_NODE_MAP, /* keys and values alternate */
};

struct cel_node {
	enum cel_node_kind kind;
	struct cel_place place;
	uint32_t height;
	struct cel_node **children;
	size_t count;
	struct slice name; /* or the field's, or the function's */
	bool rooted;       /* a name after a dot, which no macro's name hides */
	bool quoted;       /* a field in backquotes, which is no part of a longer name */
	bool optional;     /* a.?b */
	bool omissible;    /* [?a], or the value in {?a: b} */
	bool method;
	bool constant; /* the value is known */

	union {
		struct cel_value value;
		const struct cel_variable *variable;
		struct {
			uint32_t scopes_up, index;
		} local;
		struct {
			const struct cel_signature **candidates;
			size_t count;
			const struct cel_pattern *pattern; /* if it is a literal, */
			size_t pattern_argument;           /* and where */
		} call;
	};
};

struct cel_program {
	struct cel_run store; /* holds the tree, its constants and its types */
	struct cel_node *root;
	const struct cel_type *type;
};

struct cel_compiler {
	const struct cel_environment *environment;
	struct cel_run *store;
	struct cel_error *error;
	bool checked, failed;
};

/* Keeps the first error. Returns false. */
bool cel_refuse(struct cel_compiler *compiler, struct cel_place place, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For a message: 'operator "+"', 'method "split"' or 'function "size"'. Returns "text". */
const char *cel_describe_call(const struct cel_node *call, char text[CEL_TYPE_SIZE]);

/* Each gives NULL or false once it has refused. The tree borrows the source, ended by NUL. */
struct cel_node *cel_parse(struct cel_compiler *compiler, struct slice source);
bool cel_resolve(struct cel_compiler *compiler, struct cel_node *root);
const struct cel_type *cel_check(struct cel_compiler *compiler, struct cel_node *root);

#endif
