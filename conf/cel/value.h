/*
 * CEL's values, and the run in which they are made. A value never changes, and borrows what it
 * points to: from the run, the program or the host. A string from the host need not be UTF-8.
 */
#ifndef CONF_CEL_VALUE_H
#define CONF_CEL_VALUE_H

#include "conf/yaml/arena.h"
#include "privsep/slice.h"

#define CEL_COST_DEFAULT 10000000             /* about one for each operation */
#define CEL_MEMORY_DEFAULT ((size_t)64 << 20) /* bytes */
#define CEL_RUN_DEPTH_MAX 1000                /* of operations, variables and values, together */
#define CEL_MESSAGE_SIZE 256
#define CEL_SECOND INT64_C(1000000000) /* in nanoseconds */

enum cel_kind {
	CEL_NULL,
	CEL_BOOL,
	CEL_INT,
	CEL_UINT,
	CEL_DOUBLE,
	CEL_STRING,
	CEL_BYTES,
	CEL_LIST,
	CEL_MAP,
	CEL_TIMESTAMP,
	CEL_DURATION,
	CEL_TYPE,
	CEL_OPTIONAL,
	CEL_OBJECT,
	CEL_ERROR,
	CEL_DYN,      /* only of types */
	CEL_PARAMETER /* the same */
};

struct cel_value {
	enum cel_kind kind;
	union {
		bool boolean;
		int64_t integer; /* an int, or a duration's nanoseconds */
		uint64_t natural;
		double real;
		struct slice text; /* a string, bytes, or a type's name */
		struct {
			const struct cel_value *items;
			size_t count;
		} list;
		const struct cel_map *map;
		struct {
			int64_t seconds;
			int32_t nanoseconds; /* never negative */
		} time;
		const struct cel_value *optional; /* NULL for none */
		struct {
			const struct cel_class *class;
			const void *data;
		} object;
		struct {
			const char *message;
			uint32_t line, column; /* 0 until the evaluator has seen it */
		} error;
	};
};

struct cel_entry {
	struct cel_value key, value;
};

struct cel_map {
	const struct cel_entry *entries; /* as they were given */
	size_t count;
	const struct cel_entry *const *sorted;
};

/*
 * The memory and the budget that some evaluations share. A zeroed run is ready, with the default
 * limits. Once it has halted, every evaluation in it fails with that cause.
 */
struct cel_run {
	void *context; /* the host's, for its callbacks */
	uint64_t cost_max;
	size_t memory_max;

	struct arena arena;
	uint64_t cost;
	size_t memory;
	uint32_t depth;
	const char *halted;
	struct cel_memo *memos; /* the variables that have been read */
};

struct cel_field {
	const char *name, *type;
};

/* A type of the host's or of a library's. One with no fields is opaque. */
struct cel_class {
	const char *name; /* as type() gives it, and as signatures spell it */
	const struct cel_field *fields;
	size_t field_count;
	/* Returns what has() says. A read gives *value either way; it starts as an error. */
	bool (*get)(struct cel_run *run, const void *data, size_t field, struct cel_value *value);
	/* Charges for its work. Without it, an object equals only itself. */
	bool (*equal)(struct cel_run *run, const void *one, const void *other);
	/* A string, for "novactl cel" to print. May be NULL. */
	struct cel_value (*show)(struct cel_run *run, const void *data);
};

/* Frees the run's values and forgets its variables and its cost. It is then ready again. */
void cel_run_free(struct cel_run *run);

/*
 * These halt the run at a limit, and return false or NULL. The caller then returns at once, with
 * any value: the evaluator puts the cause in its place.
 */
bool cel_charge(struct cel_run *run, uint64_t cost);
bool cel_charge_bytes(struct cel_run *run, size_t count); /* for reading or copying so many */
void *cel_allocate(struct cel_run *run, size_t count, size_t size); /* zeroed, and charged */
/* For memory that is taken elsewhere, and soon given back. */
bool cel_has_room(struct cel_run *run, size_t count, size_t size);
/* Around each level of a recursion. Leave only what was entered. */
bool cel_enter(struct cel_run *run);
void cel_leave(struct cel_run *run);

/* An error, which || and && may absorb. */
struct cel_value cel_fail(struct cel_run *run, const char *format, ...) PRINTF_LIKE(2, 3);
/* An error that nothing absorbs: it halts the run. */
struct cel_value cel_halt(struct cel_run *run, const char *format, ...) PRINTF_LIKE(2, 3);
/* The error of a run that has halted. */
#define cel_halted(run) CEL_VALUE(CEL_ERROR, .error = { .message = (run)->halted })
/* cel_fail() with these words, and then the value. */
struct cel_value cel_fail_with(struct cel_run *run, const char *words, struct cel_value value);
/* For "%.*s" in those: the start of a text that may be long. */
#define CEL_EXCERPT(slice) (int)((slice).length < 64 ? (slice).length : 64), (slice).data

#define CEL_VALUE(which, ...) ((struct cel_value){ .kind = (which), __VA_ARGS__ })
#define cel_null() CEL_VALUE(CEL_NULL, .integer = 0)
#define cel_bool(value) CEL_VALUE(CEL_BOOL, .boolean = (value))
#define cel_int(value) CEL_VALUE(CEL_INT, .integer = (value))
#define cel_uint(value) CEL_VALUE(CEL_UINT, .natural = (value))
#define cel_double(value) CEL_VALUE(CEL_DOUBLE, .real = (value))
#define cel_string(slice) CEL_VALUE(CEL_STRING, .text = (slice))
#define cel_bytes(slice) CEL_VALUE(CEL_BYTES, .text = (slice))
#define cel_list(items, count) CEL_VALUE(CEL_LIST, .list = { (items), (count) })
#define cel_duration(nanoseconds) CEL_VALUE(CEL_DURATION, .integer = (nanoseconds))
#define cel_none() CEL_VALUE(CEL_OPTIONAL, .optional = NULL)
#define cel_object(class, data) CEL_VALUE(CEL_OBJECT, .object = { (class), (data) })

/* Each of these may return an error instead. */
struct cel_value cel_copy_string(struct cel_run *run, struct slice text);
struct cel_value cel_some(struct cel_run *run, struct cel_value value);
/* Of the years 1 to 9999. The nanoseconds may be negative, or more than a second. */
struct cel_value cel_timestamp(struct cel_run *run, int64_t seconds, int64_t nanoseconds);
/* Borrows the entries. Keys are bool, int, uint or string, and none may repeat. */
struct cel_value cel_map(struct cel_run *run, const struct cel_entry *entries, size_t count);
/* What the function that is named for this kind gives, as int() is. */
struct cel_value cel_convert(struct cel_run *run, struct cel_value value, enum cel_kind kind);
/* What string() gives. */
struct cel_value cel_to_string(struct cel_run *run, struct cel_value value);

/* A string, bytes or a list in the making. Zero it first. Adding fails only by halting the run. */
struct cel_builder {
	void *data;
	size_t count, room;
};

bool cel_add_text(struct cel_run *run, struct cel_builder *builder, struct slice text);
bool cel_add_character(struct cel_run *run, struct cel_builder *builder, uint32_t character);
bool cel_add_item(struct cel_run *run, struct cel_builder *builder, struct cel_value item);
bool cel_add_entry(struct cel_run *run, struct cel_builder *builder, struct cel_entry entry);
struct slice cel_built_text(const struct cel_builder *builder);
#define cel_built_list(builder) cel_list((builder)->data, (builder)->count)
#define cel_built_map(run, builder) cel_map(run, (builder)->data, (builder)->count)

enum cel_order {
	CEL_LESS = -1,
	CEL_SAME,
	CEL_MORE,
	CEL_UNORDERED,   /* one is NaN */
	CEL_INCOMPARABLE /* their types have no order between them */
};

/* These three charge for their work. Numbers compare by value, whatever their types. */
bool cel_equal(struct cel_run *run, struct cel_value one, struct cel_value other);
enum cel_order cel_compare(struct cel_run *run, struct cel_value one, struct cel_value other);
/* NULL if the key is not there. */
const struct cel_value *cel_find(
    struct cel_run *run, const struct cel_map *map, struct cel_value key);

/* The int or uint that a double equals, if there is one. Any other value is returned as it is. */
struct cel_value cel_exact_whole(struct cel_value value);
/* As type() gives it. */
const char *cel_type_of(struct cel_value value);
/* The length of the first character of a text that is not empty. A byte outside UTF-8 is one. */
size_t cel_character_length(struct slice text);
size_t cel_count_characters(struct slice text);
bool cel_is_utf8(struct slice text);

#endif
