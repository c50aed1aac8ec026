/* Reads the caps on what a pod may use. */
#include <stdlib.h>

#include "conf/policy/caps.h"
#include "conf/yaml/field.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define COUNT_MAX 1000000
#define BANDWIDTH_MIN 1e3
#define BANDWIDTH_MAX 1e12

/* Bytes a second in one such unit, or 0. "Mb" is left out, since people mean either by it. */
static double
weigh_unit(const char *unit)
{
	static const struct {
		const char *name;
		double bytes;
	} units[] = { { "B", 1 }, { "B/s", 1 }, { "bit", 0.125 }, { "bit/s", 0.125 },
		{ "bps", 0.125 } };
	static const char prefixes[] = "kmg";
	const char *prefix = unit[0] != '\0' ? strchr(prefixes, slice_fold(unit[0])) : NULL;
	double scale = 1;

	for (const char *each = prefixes; prefix != NULL && each <= prefix; each++)
		scale *= unit[1] == 'i' ? 1024 : 1000;
	if (prefix != NULL)
		unit += unit[1] == 'i' ? 2 : 1;
	for (size_t i = 0; i < COUNT(units); i++) {
		if (strcmp(unit, units[i].name) == 0)
			return scale * units[i].bytes;
	}
	return 0;
}

static void
read_bandwidth(const struct scope *scope, const struct node *node, uint64_t *bandwidth)
{
	const char *text = field_text(scope, node, NAME_SIZE);
	char *unit;

	if (text == NULL)
		return;
	const double number = strtod(text, &unit);
	const bool plain = unit == text + strspn(text, WORD_DIGITS ".");
	const double rate = number * weigh_unit(unit + strspn(unit, " "));

	if (strcmp(text, "unlimited") == 0)
		*bandwidth = CAPS_UNLIMITED;
	else if (plain && rate >= BANDWIDTH_MIN && rate <= BANDWIDTH_MAX)
		*bandwidth = (uint64_t)rate;
	else
		field_error(scope, node,
		    "bandwidth must be unlimited, or from 1kB/s to 1000GB/s with its unit, such as "
		    "10MB/s or 80Mbit/s, not \"%s\"",
		    text);
}

void
caps_read(const struct scope *scope, const struct node *map, struct caps *caps)
{
	field_number(scope, field_find(map, "connections"), 1, COUNT_MAX, &caps->connections);
	field_number(scope, field_find(map, "handshakes"), 1, COUNT_MAX, &caps->handshakes);
	read_bandwidth(scope, field_find(map, "bandwidth"), &caps->bandwidth);
}
