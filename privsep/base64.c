#include <errno.h>
#include <string.h>

#include "privsep/base64.h"

#define COMMON_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const char alphabet[] = COMMON_DIGITS "+/";
static const char url_alphabet[] = COMMON_DIGITS "-_";

static void
encode(struct buffer *text, struct slice bytes, const char *digits, bool padded)
{
	for (size_t start = 0; start < bytes.length; start += 3) {
		const size_t count = bytes.length - start < 3 ? bytes.length - start : 3;
		char group[4] = { '=', '=', '=', '=' };
		uint32_t bits = 0;

		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)(uint8_t)bytes.data[start + i] << (16 - 8 * i);
		for (size_t i = 0; i <= count; i++)
			group[i] = digits[(bits >> (18 - 6 * i)) & 63];
		buffer_append(text, group, padded ? sizeof(group) : count + 1);
	}
}

void
base64_encode(struct buffer *text, struct slice bytes)
{
	encode(text, bytes, alphabet, true);
}

void
base64_encode_url(struct buffer *text, struct slice bytes)
{
	encode(text, bytes, url_alphabet, false);
}

static int
decode(struct buffer *bytes, struct slice text, const char *digits)
{
	uint32_t bits = 0, held = 0;

	if (text.length % 4 == 1)
		return -EINVAL;
	for (size_t i = 0; i < text.length; i++) {
		const char *digit = memchr(digits, text.data[i], 64);

		if (digit == NULL)
			return -EINVAL;
		bits = (bits & 0xff) << 6 | (uint32_t)(digit - digits);
		held += 6;
		if (held >= 8) {
			held -= 8;
			buffer_append(bytes, &(uint8_t){ (uint8_t)(bits >> held) }, 1);
		}
	}
	return bytes->failed ? -ENOMEM : 0;
}

int
base64_decode(struct buffer *bytes, struct slice text)
{
	for (int i = 0; i < 2 && text.length > 0 && text.data[text.length - 1] == '='; i++)
		text.length--;
	return decode(bytes, text, alphabet);
}

int
base64_decode_url(struct buffer *bytes, struct slice text)
{
	return decode(bytes, text, url_alphabet);
}
