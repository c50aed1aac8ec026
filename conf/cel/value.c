/* Runs and their limits, and the making of values. */
#include <stdarg.h>
#include <stdio.h>

#include "conf/cel/type.h"
#include "privsep/text.h"

#define BYTES_PER_COST 16
#define FAILURE_COST 10
#define FIRST_SECOND INT64_C(-62135596800) /* of the year 1 */
#define LAST_SECOND INT64_C(253402300799)  /* of 9999 */

void
cel_run_free(struct cel_run *run)
{
	arena_free(&run->arena);
	run->cost = 0;
	run->memory = 0;
	run->depth = 0;
	run->halted = NULL;
	run->memos = NULL;
}

bool
cel_charge(struct cel_run *run, uint64_t cost)
{
	const uint64_t most = run->cost_max != 0 ? run->cost_max : CEL_COST_DEFAULT;

	if (__builtin_add_overflow(run->cost, cost, &run->cost))
		run->cost = UINT64_MAX;
	if (run->cost > most)
		cel_halt(run, "the expression costs more than the limit of %ju", (uintmax_t)most);
	return run->halted == NULL;
}

bool
cel_charge_bytes(struct cel_run *run, size_t count)
{
	return cel_charge(run, count / BYTES_PER_COST);
}

bool
cel_has_room(struct cel_run *run, size_t count, size_t size)
{
	const size_t most = run->memory_max != 0 ? run->memory_max : CEL_MEMORY_DEFAULT;
	size_t total;

	if (__builtin_mul_overflow(count, size, &total) ||
	    __builtin_add_overflow(total, run->memory, &total) || total > most)
		cel_halt(run, "the expression needs more memory than the limit of %zu bytes", most);
	return run->halted == NULL;
}

void *
cel_allocate(struct cel_run *run, size_t count, size_t size)
{
	if (!cel_has_room(run, count, size) || !cel_charge_bytes(run, count * size))
		return NULL;
	run->memory += (count * size + 7) & ~(size_t)7;
	return arena_array(&run->arena, count, size);
}

bool
cel_enter(struct cel_run *run)
{
	if (run->depth >= CEL_RUN_DEPTH_MAX)
		cel_halt(
		    run, "values or variables nest deeper than the limit of %d", CEL_RUN_DEPTH_MAX);
	if (run->halted != NULL)
		return false;
	run->depth++;
	return true;
}

void
cel_leave(struct cel_run *run)
{
	run->depth--;
}

struct cel_value
cel_fail(struct cel_run *run, const char *format, ...)
{
	char text[CEL_MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	const size_t size = strlen(text) + 1;
	char *message = cel_charge(run, FAILURE_COST) ? cel_allocate(run, size, 1) : NULL;
	if (message == NULL)
		return cel_halted(run);
	return CEL_VALUE(CEL_ERROR, .error = { .message = memcpy(message, text, size) });
}

struct cel_value
cel_halt(struct cel_run *run, const char *format, ...)
{
	char text[CEL_MESSAGE_SIZE];
	va_list arguments;

	if (run->halted == NULL) {
		va_start(arguments, format);
		vsnprintf(text, sizeof(text), format, arguments);
		va_end(arguments);
		run->halted = arena_text(&run->arena, slice_of(text));
	}
	return cel_halted(run);
}

struct cel_value
cel_copy_string(struct cel_run *run, struct slice text)
{
	if (text.length == 0)
		return cel_string(SLICE(""));

	char *copy = cel_allocate(run, text.length, 1);
	if (copy == NULL)
		return cel_halted(run);
	text.data = memcpy(copy, text.data, text.length);
	return cel_string(text);
}

struct cel_value
cel_some(struct cel_run *run, struct cel_value value)
{
	if (value.kind == CEL_ERROR)
		return value;

	struct cel_value *copy = cel_allocate(run, 1, sizeof(*copy));
	if (copy == NULL)
		return cel_halted(run);
	*copy = value;
	return CEL_VALUE(CEL_OPTIONAL, .optional = copy);
}

struct cel_value
cel_timestamp(struct cel_run *run, int64_t seconds, int64_t nanoseconds)
{
	const int64_t rest = nanoseconds % CEL_SECOND;
	const int64_t carried = nanoseconds / CEL_SECOND - (rest < 0);

	if (__builtin_add_overflow(seconds, carried, &seconds) || seconds < FIRST_SECOND ||
	    seconds > LAST_SECOND)
		return cel_fail(run, "the timestamp is outside the years 1 to 9999");
	return CEL_VALUE(
	    CEL_TIMESTAMP, .time = { seconds, (int32_t)(rest < 0 ? rest + CEL_SECOND : rest) });
}

static bool
add(struct cel_run *run, struct cel_builder *builder, const void *data, size_t count, size_t size)
{
	if (count == 0)
		return run->halted == NULL;
	if (count > builder->room - builder->count) {
		const size_t doubled = builder->room == 0 ? 8 : 2 * builder->room;
		const size_t needed = builder->count + count;
		const size_t room = needed > doubled ? needed : doubled;
		void *larger = cel_allocate(run, room, size);

		if (larger == NULL)
			return false;
		if (builder->count > 0)
			memcpy(larger, builder->data, builder->count * size);
		builder->data = larger;
		builder->room = room;
	}
	memcpy((char *)builder->data + builder->count * size, data, count * size);
	builder->count += count;
	return run->halted == NULL;
}

bool
cel_add_text(struct cel_run *run, struct cel_builder *builder, struct slice text)
{
	return add(run, builder, text.data, text.length, 1);
}

bool
cel_add_character(struct cel_run *run, struct cel_builder *builder, uint32_t character)
{
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	const size_t more =
	    (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	uint8_t bytes[4];

	for (size_t i = more; i > 0; i--, character >>= 6)
		bytes[i] = (uint8_t)(0x80 | (character & 0x3f));
	bytes[0] = (uint8_t)(leads[more] | character);
	return add(run, builder, bytes, more + 1, 1);
}

bool
cel_add_item(struct cel_run *run, struct cel_builder *builder, struct cel_value item)
{
	return add(run, builder, &item, 1, sizeof(item));
}

bool
cel_add_entry(struct cel_run *run, struct cel_builder *builder, struct cel_entry entry)
{
	return add(run, builder, &entry, 1, sizeof(entry));
}

struct slice
cel_built_text(const struct cel_builder *builder)
{
	return builder->count > 0 ? (struct slice){ builder->data, builder->count } : SLICE("");
}

const char *
cel_type_of(struct cel_value value)
{
	return value.kind == CEL_OBJECT ? value.object.class->name : cel_kind_name(value.kind);
}

/* 0 if the text does not start with UTF-8. */
static size_t
valid_length(struct slice text)
{
	uint32_t character;

	return (uint8_t)text.data[0] < 0x80 ? 1 : text_decode(text, &character);
}

size_t
cel_character_length(struct slice text)
{
	const size_t length = valid_length(text);

	return length > 0 ? length : 1;
}

size_t
cel_count_characters(struct slice text)
{
	size_t count = 0;

	for (; text.length > 0; count++)
		text = slice_after(text, cel_character_length(text));
	return count;
}

bool
cel_is_utf8(struct slice text)
{
	while (text.length > 0) {
		const size_t length = valid_length(text);

		if (length == 0)
			return false;
		text = slice_after(text, length);
	}
	return true;
}
