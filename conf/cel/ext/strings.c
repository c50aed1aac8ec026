/* Strings. An index counts characters, from 0. */
#include <inttypes.h>

#include "conf/cel/ext/internal.h"
#include "privsep/text.h"

enum {
	TO_LOWER,
	TO_UPPER
};

static bool
charge_texts(const struct cel_call *call)
{
	for (size_t i = 0; i < call->count; i++) {
		if (call->arguments[i].kind == CEL_STRING &&
		    !cel_charge_bytes(call->run, call->arguments[i].text.length))
			return false;
	}
	return true;
}

/* Where in argument 0 the character of that index starts. The end has an index too. */
static bool
find_offset(const struct cel_call *call, int64_t index, size_t *offset)
{
	const struct slice text = call->arguments[0].text;

	for (*offset = 0; index > 0 && *offset < text.length; index--)
		*offset += cel_character_length(slice_after(text, *offset));
	return index == 0;
}

static struct cel_value
out_of_range(const struct cel_call *call, int64_t index)
{
	return cel_fail(call->run, "index %" PRId64 " is outside a string of %zu characters", index,
	    cel_count_characters(call->arguments[0].text));
}

/* The offset of the first match, or SIZE_MAX. */
static size_t
search(struct slice text, struct slice sought)
{
	if (sought.length == 0)
		return 0;
	if (sought.length > text.length)
		return SIZE_MAX;
	const char *found = memmem(text.data, text.length, sought.data, sought.length);

	return found == NULL ? SIZE_MAX : (size_t)(found - text.data);
}

static struct cel_value
index_at(struct slice text, size_t offset)
{
	return cel_int((int64_t)cel_count_characters((struct slice){ text.data, offset }));
}

static struct cel_value
char_at(const struct cel_call *call)
{
	size_t offset;

	if (!charge_texts(call))
		return HALTED;
	if (!find_offset(call, call->arguments[1].integer, &offset))
		return out_of_range(call, call->arguments[1].integer);
	struct slice rest = slice_after(call->arguments[0].text, offset);

	if (rest.length > 0)
		rest.length = cel_character_length(rest);
	return cel_string(rest);
}

static struct cel_value
index_of(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text;
	size_t start = 0;

	if (!charge_texts(call))
		return HALTED;
	if (call->count > 2 && !find_offset(call, call->arguments[2].integer, &start))
		return out_of_range(call, call->arguments[2].integer);
	const size_t found = search(slice_after(text, start), call->arguments[1].text);

	return found == SIZE_MAX ? cel_int(-1) : index_at(text, start + found);
}

static struct slice
backwards(struct cel_run *run, struct slice text)
{
	char *bytes = cel_allocate(run, text.length, 1);

	if (bytes == NULL)
		return SLICE("");
	for (size_t i = 0; i < text.length; i++)
		bytes[i] = text.data[text.length - 1 - i];
	return (struct slice){ bytes, text.length };
}

static struct cel_value
last_index_of(const struct cel_call *call)
{
	struct slice text = call->arguments[0].text;
	const struct slice sought = call->arguments[1].text;
	size_t start = text.length;

	if (!charge_texts(call))
		return HALTED;
	if (call->count > 2 && !find_offset(call, call->arguments[2].integer, &start))
		return out_of_range(call, call->arguments[2].integer);
	if (start + sought.length < text.length)
		text.length = start + sought.length;
	/* Trying each place from the end would take quadratic time. */
	const size_t found = search(backwards(call->run, text), backwards(call->run, sought));

	if (call->run->halted != NULL)
		return HALTED;
	return found == SIZE_MAX ? cel_int(-1)
	                         : index_at(text, text.length - found - sought.length);
}

static struct cel_value
change_case(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text;
	const char first = call->variant == TO_LOWER ? 'A' : 'a';
	char *changed = cel_allocate(call->run, text.length, 1);

	if (changed == NULL)
		return HALTED;
	for (size_t i = 0; i < text.length; i++) {
		const char byte = text.data[i];

		changed[i] = (char)(byte >= first && byte < first + 26 ? byte ^ 0x20 : byte);
	}
	return cel_string(((struct slice){ changed, text.length }));
}

static struct cel_value
replace(const struct cel_call *call)
{
	struct slice rest = call->arguments[0].text;
	const struct slice old = call->arguments[1].text;
	const uint64_t most = call->count > 3 ? (uint64_t)call->arguments[3].integer : UINT64_MAX;
	struct cel_builder result = { 0 };

	if (!charge_texts(call))
		return HALTED;
	for (uint64_t done = 0; done < most && cel_charge(call->run, 1); done++) {
		size_t found = search(rest, old);

		/* The empty string stands before each character, and at the end. */
		if (old.length == 0 && done > 0)
			found = rest.length == 0 ? SIZE_MAX : cel_character_length(rest);
		if (found == SIZE_MAX)
			break;
		cel_add_text(call->run, &result, (struct slice){ rest.data, found });
		cel_add_text(call->run, &result, call->arguments[2].text);
		rest = slice_after(rest, found + old.length);
	}
	cel_add_text(call->run, &result, rest);
	return cel_string(cel_built_text(&result));
}

static struct cel_value
split(const struct cel_call *call)
{
	struct slice rest = call->arguments[0].text;
	const struct slice separator = call->arguments[1].text;
	const uint64_t most = call->count > 2 ? (uint64_t)call->arguments[2].integer : UINT64_MAX;
	struct cel_builder parts = { 0 };

	if (!charge_texts(call) || most == 0 || rest.length + separator.length == 0)
		return cel_list(NULL, 0);
	while (parts.count + 1 < most) {
		const size_t found =
		    separator.length > 0 ? search(rest, separator) : cel_character_length(rest);
		const struct slice part = { rest.data, found };

		if (found >= rest.length || !cel_add_item(call->run, &parts, cel_string(part)))
			break;
		rest = slice_after(rest, found + separator.length);
	}
	cel_add_item(call->run, &parts, cel_string(rest));
	return cel_built_list(&parts);
}

static struct cel_value
substring(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text;
	size_t offsets[] = { 0, text.length };

	if (!charge_texts(call))
		return HALTED;
	for (size_t i = 1; i < call->count && i <= COUNT(offsets); i++) {
		if (!find_offset(call, call->arguments[i].integer, &offsets[i - 1]))
			return out_of_range(call, call->arguments[i].integer);
	}
	if (offsets[0] > offsets[1])
		return cel_fail(call->run, "the substring ends before it starts");
	return cel_string(slice_after((struct slice){ text.data, offsets[1] }, offsets[0]));
}

/* Unicode's White_Space. */
static bool
starts_with_space(struct slice text)
{
	uint32_t code;

	text_decode(text, &code);
	return (code >= '\t' && code <= '\r') || code == ' ' || code == 0x85 || code == 0xa0 ||
	    code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
	    code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

static struct cel_value
trim(const struct cel_call *call)
{
	struct slice text = call->arguments[0].text;
	size_t end = 0;

	if (!charge_texts(call))
		return HALTED;
	while (text.length > 0 && starts_with_space(text))
		text = slice_after(text, cel_character_length(text));
	for (size_t offset = 0; offset < text.length;) {
		const struct slice rest = slice_after(text, offset);

		offset += cel_character_length(rest);
		if (!starts_with_space(rest))
			end = offset;
	}
	text.length = end;
	return cel_string(text);
}

static struct cel_value
join(const struct cel_call *call)
{
	const struct cel_value list = call->arguments[0];
	struct cel_builder result = { 0 };

	for (size_t i = 0; i < list.list.count && cel_charge(call->run, 1); i++) {
		if (list.list.items[i].kind != CEL_STRING)
			return cel_fail(call->run, "join takes strings, but item %zu is of type %s",
			    i, cel_type_of(list.list.items[i]));
		if (i > 0 && call->count > 1)
			cel_add_text(call->run, &result, call->arguments[1].text);
		cel_add_text(call->run, &result, list.list.items[i].text);
	}
	return cel_string(cel_built_text(&result));
}

static struct cel_value
reverse(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text;
	char *reversed = cel_allocate(call->run, text.length, 1);

	if (reversed == NULL)
		return HALTED;
	for (struct slice rest = text; rest.length > 0;) {
		const size_t length = cel_character_length(rest);

		memcpy(reversed + rest.length - length, rest.data, length);
		rest = slice_after(rest, length);
	}
	return cel_string(((struct slice){ reversed, text.length }));
}

static struct cel_value
quote(const struct cel_call *call)
{
	static const char escaped[] = "\a\b\f\n\r\t\v\\\"", letters[] = "abfnrtv\\\"";
	struct slice rest = call->arguments[0].text;
	struct cel_builder result = { 0 };

	cel_add_character(call->run, &result, '"');
	while (rest.length > 0 && cel_charge(call->run, 1)) {
		const char *special = memchr(escaped, rest.data[0], sizeof(escaped) - 1);
		uint32_t character;

		if (text_decode(rest, &character) == 0)
			character = 0xfffd;
		if (special != NULL) {
			cel_add_character(call->run, &result, '\\');
			character = (uint32_t)letters[special - escaped];
		}
		cel_add_character(call->run, &result, character);
		rest = slice_after(rest, cel_character_length(rest));
	}
	cel_add_character(call->run, &result, '"');
	return cel_string(cel_built_text(&result));
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("string.charAt(int) string", char_at),
	CEL_OVERLOAD("string.indexOf(string) int", index_of),
	CEL_OVERLOAD("string.indexOf(string, int) int", index_of),
	CEL_OVERLOAD("string.lastIndexOf(string) int", last_index_of),
	CEL_OVERLOAD("string.lastIndexOf(string, int) int", last_index_of),
	CEL_OVERLOAD("string.lowerAscii() string", change_case, .variant = TO_LOWER),
	CEL_OVERLOAD("string.upperAscii() string", change_case, .variant = TO_UPPER),
	CEL_OVERLOAD("string.replace(string, string) string", replace),
	CEL_OVERLOAD("string.replace(string, string, int) string", replace),
	CEL_OVERLOAD("string.split(string) list(string)", split),
	CEL_OVERLOAD("string.split(string, int) list(string)", split),
	CEL_OVERLOAD("string.substring(int) string", substring),
	CEL_OVERLOAD("string.substring(int, int) string", substring),
	CEL_OVERLOAD("string.trim() string", trim),
	CEL_OVERLOAD("string.reverse() string", reverse),
	CEL_OVERLOAD("list(string).join() string", join),
	CEL_OVERLOAD("list(string).join(string) string", join),
	CEL_OVERLOAD("strings.quote(string) string", quote),
};

const struct cel_library cel_strings_library = { LIBRARY(overloads) };
