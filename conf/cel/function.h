/*
 * How a library or a host adds functions, macros and types to CEL. An overload is a signature and
 * a C function; the checker and the evaluator both choose by the signature.
 *
 *	"math.abs(int) int"                     a function, whose name may have dots
 *	"string.split(string) list(string)"     a method: the receiver is argument 0
 *	"list(A).slice(int, int) list(A)"       a capital letter is a type parameter
 *	"net.IP.family() int"                   a method of a class
 *	"math.least(dyn, dyn...) dyn"           the last parameter, once or more
 *	"list(A).sortBy(@A, {B}) list(A)"       a macro
 *
 * In a macro, @T is a name that the caller chooses for a variable of type T, and {T} an expression
 * that sees those names and is evaluated only by cel_apply(). Both have a place among the
 * arguments, which holds null. Overloads with one name and count must agree on those places.
 *
 * A function is called only with arguments of the kinds and classes that it declares. The items of
 * a list or a map may be of any kind, whatever the signature says. The first overload that fits is
 * called. Where a prefix names a type, "::" makes a function of it: "ip::isCanonical(string) bool".
 *
 * A call costs 1. A function charges for any work that grows with its input, before doing it.
 */
#ifndef CONF_CEL_FUNCTION_H
#define CONF_CEL_FUNCTION_H

#include "conf/cel/cel.h"

#define CEL_NAMES_MAX 2 /* that one macro binds */

struct cel_call {
	struct cel_run *run;
	const struct cel_value *arguments;
	size_t count;
	int variant;                       /* the overload's */
	const struct cel_pattern *pattern; /* if the overload has one */

	const struct cel_node *node; /* the evaluator's own */
	const struct cel_scope *scope;
};

typedef struct cel_value cel_function(const struct cel_call *call);

struct cel_overload {
	const char *signature;
	cel_function *function;
	int variant;     /* lets one C function serve several overloads */
	uint8_t pattern; /* if not 0, this argument is a regular expression, to be compiled */
	bool lenient;    /* an argument whose type is a parameter may be an error */
};

/* A row of a table of overloads: the signature, the function, and any other fields by name. */
#define CEL_OVERLOAD(text, ...) \
	{ \
		.signature = (text), .function = __VA_ARGS__ \
	}

struct cel_library {
	const struct cel_overload *overloads;
	size_t overload_count;
	const struct cel_class *const *classes;
	size_t class_count;
};

/* Evaluates a macro's {T} argument, with a value for each of its @T names in order. */
struct cel_value cel_apply(
    const struct cel_call *call, size_t argument, const struct cel_value *names);
/* The error for arguments that no overload takes, such as a list with the wrong items. */
struct cel_value cel_no_overload(const struct cel_call *call);

/* A search of one text for a pattern's matches, none overlapping. Set just the first two fields. */
struct cel_search {
	const struct cel_pattern *pattern;
	struct slice text; /* an empty one may be replaced by another */
	/* After a match: the whole, then each group. An unused group's data is NULL. */
	struct slice *groups;

	const char *subject;
	size_t offset;
};

/* Finds the next match. Returns false if there is none, or if the run has halted. */
bool cel_search_next(struct cel_run *run, struct cel_search *search);
/* Not counting the whole. */
size_t cel_pattern_groups(const struct cel_pattern *pattern);

#endif
