/* The byte order mark that some editors put at the start of a file. */
#ifndef CONF_YAML_MARK_H
#define CONF_YAML_MARK_H

#include "privsep/slice.h"

#define MARK_BYTES "\xef\xbb\xbf"

static inline struct slice
mark_skip(struct slice text)
{
	const struct slice mark = SLICE(MARK_BYTES);

	if (text.length >= mark.length && memcmp(text.data, mark.data, mark.length) == 0)
		return slice_after(text, mark.length);
	return text;
}

#endif
