#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "conf/config/vm_read.h"
#include "conf/yaml/word.h"

#define MEBIBYTE 1048576.0
#define MEMORY_MIN 128
#define MEMORY_MAX 1048576
#define CPUS_MAX 64

/* Digits, with an optional fraction. Returns what follows them, or NULL. */
static const char *
parse_decimal(const char *text, double *value)
{
	const size_t length = strspn(text, WORD_DIGITS ".");
	char *end;

	*value = strtod(text, &end);
	return length > 0 && end == text + length ? end : NULL;
}

static int
round_up(double value, uint32_t least, uint32_t most, uint32_t *result)
{
	if (value <= least - 1 || value > most)
		return -ERANGE;
	*result = (uint32_t)value + ((uint32_t)value < value);
	return 0;
}

int
config_parse_memory(const char *text, uint32_t *mebibytes)
{
	static const char units[] = "bkmgt";
	double size;
	const char *rest = parse_decimal(text, &size);

	if (rest == NULL)
		return -EINVAL;
	rest += strspn(rest, " ");
	if (*rest == '\0')
		return round_up(
		    size > MEMORY_MAX ? size / MEBIBYTE : size, MEMORY_MIN, MEMORY_MAX, mebibytes);
	const char *unit = strchr(units, tolower((unsigned char)*rest++));
	if (unit == NULL ||
	    (*rest != '\0' && strcasecmp(rest, "b") != 0 && strcasecmp(rest, "i") != 0 &&
	        strcasecmp(rest, "ib") != 0))
		return -EINVAL;
	for (; unit > units; unit--)
		size *= 1024;
	return round_up(size / MEBIBYTE, MEMORY_MIN, MEMORY_MAX, mebibytes);
}

int
config_parse_cpus(const char *text, uint32_t *cpus)
{
	double count;
	const char *rest = parse_decimal(text, &count);

	return rest == NULL || *rest != '\0' ? -EINVAL : round_up(count, 1, CPUS_MAX, cpus);
}

void
config_read_vm(const struct scope *scope, const struct node *map, struct config_vm *vm)
{
	const struct node *memory = field_given(map, "memory"), *cpus = field_given(map, "cpus");
	const char *text;

	*vm = (struct config_vm){ .memory = 512, .cpus = 1 };
	field_map(scope, map, WORDS("accel", "vsock", "memory", "cpus"));
	vm->accel =
	    field_choice(scope, field_given(map, "accel"), WORDS("auto", "kvm", "tcg"), ACCEL_AUTO);
	vm->vsock = field_choice(
	    scope, field_given(map, "vsock"), WORDS("auto", "vhost", "hybrid"), VSOCK_AUTO);
	text = field_text(scope, memory, NAME_SIZE);
	if (text != NULL && config_parse_memory(text, &vm->memory) != 0)
		field_error(scope, memory, "memory needs " VM_MEMORY_ADVICE ", not \"%s\"", text);
	text = field_text(scope, cpus, NAME_SIZE);
	if (text != NULL && config_parse_cpus(text, &vm->cpus) != 0)
		field_error(scope, cpus, "cpus needs " VM_CPUS_ADVICE ", not \"%s\"", text);
}
