/* What the libraries share among themselves. */
#ifndef CONF_CEL_EXT_INTERNAL_H
#define CONF_CEL_EXT_INTERNAL_H

#include "conf/cel/function.h"

#define LIBRARY(table) .overloads = (table), .overload_count = COUNT(table)
#define CLASSES(table) .classes = (table), .class_count = COUNT(table)

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* What a function returns once the run has halted. */
#define HALTED cel_null()

extern const struct cel_library cel_strings_library, cel_printf_library, cel_lists_library,
    cel_math_library, cel_encoders_library, cel_regex_library, cel_network_library, cel_url_library,
    cel_quantity_library, cel_semver_library, cel_formats_library;

/* The variants of a parser: "isIP" tests what "ip" makes. */
enum {
	PARSE_MAKE,
	PARSE_TEST
};
/* The variants of a comparison of two objects. */
enum {
	ORDER_COMPARE,
	ORDER_IS_LESS,
	ORDER_IS_GREATER
};

/* An object that holds a copy of the data. */
struct cel_value cel_new_object(
    struct cel_run *run, const struct cel_class *class, const void *data, size_t size);
/* A parser's answer to argument 0, which is not "what" if there is a fault. */
struct cel_value cel_refusal(const struct cel_call *call, const char *what, const char *fault);
/* A comparison's answer, from a number whose sign is the order. */
struct cel_value cel_ordering(const struct cel_call *call, int order);

/* How many of the first bytes are in the set. */
size_t cel_span(struct slice text, const char *set);
/* Drops the first byte, if it is that one. */
bool cel_skip(struct slice *text, char byte);
/* Cuts the text at the first such byte. Gives what follows, with NULL data if there is none. */
struct slice cel_cut(struct slice *text, char byte);

/* Finds a list's items by value: in logarithmic time, if they are of one kind that has an order. */
struct cel_index {
	const struct cel_value *items;
	size_t count;
	const size_t *order; /* the items' places, in a stable sort; NULL if there is no order */
};

struct cel_index cel_index_of(struct cel_run *run, struct cel_value list);
/* The place of the first item that is equal, or the count. */
size_t cel_index_find(struct cel_run *run, const struct cel_index *index, struct cel_value item);

/* Returns why the text is not an absolute URL or path, or NULL. */
const char *cel_url_fault(struct slice text);
/* Gives bytes, or an error. */
struct cel_value cel_decode_base64(struct cel_run *run, struct slice text);

#endif
