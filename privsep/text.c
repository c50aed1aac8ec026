#include <string.h>

#include "privsep/text.h"

struct slice
text_format_number(uint64_t value, char digits[TEXT_NUMBER_SIZE])
{
	size_t start = TEXT_NUMBER_SIZE;

	do {
		digits[--start] = (char)('0' + value % 10);
		value /= 10;
	} while (value > 0);
	return (struct slice){ digits + start, TEXT_NUMBER_SIZE - start };
}

void
text_append_number(struct buffer *buffer, uint64_t value)
{
	char digits[TEXT_NUMBER_SIZE];

	buffer_append_slice(buffer, text_format_number(value, digits));
}

size_t
text_decode(struct slice text, uint32_t *character)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text.data;

	*character = text.length > 0 && bytes[0] < 0x80 ? bytes[0] : 0;
	if (text.length == 0 || bytes[0] < 0x80)
		return text.length > 0;
	const size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t point = bytes[0] & (0x7fU >> length);

	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.length)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3fU);
	}
	if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	*character = point;
	return length;
}

/* U+0080 to U+009F, which some terminals obey. */
static bool
is_high_control(const uint8_t *bytes, size_t left)
{
	return left >= 2 && bytes[0] == 0xc2 && bytes[1] >= 0x80 && bytes[1] <= 0x9f;
}

void
text_append_json(struct buffer *buffer, struct slice text)
{
	static const char hex[] = "0123456789abcdef";
	const uint8_t *bytes = (const uint8_t *)text.data;
	char *room = buffer_reserve(buffer, text.length * 6 + 2);
	char *out = room;

	if (room == NULL)
		return;
	*out++ = '"';
	for (size_t i = 0; i < text.length; i++) {
		const uint8_t byte = bytes[i];

		if (byte >= ' ' && byte < 0x7f) {
			if (byte == '"' || byte == '\\')
				*out++ = '\\';
			*out++ = (char)byte;
		} else if (byte < 0x80 || is_high_control(bytes + i, text.length - i)) {
			i += byte >= 0x80;
			out = mempcpy(out, "\\u00", 4);
			*out++ = hex[bytes[i] >> 4];
			*out++ = hex[bytes[i] & 15];
		} else {
			const struct slice rest = { text.data + i, text.length - i };
			const size_t length = text_decode(rest, &(uint32_t){ 0 });

			out = length > 0 ? mempcpy(out, bytes + i, length)
			                 : mempcpy(out, "\\ufffd", 6);
			i += length > 0 ? length - 1 : 0;
		}
	}
	*out++ = '"';
	buffer_commit(buffer, (size_t)(out - room));
}
