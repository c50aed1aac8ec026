#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include <seccomp.h>

#include "conf/profile/rule.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define CONDITION_SIZE 128
#define DECIMAL_MAX 255 /* larger values are mostly flags, and read better in hexadecimal */

static const char *const comparisons[] = { [SYSCALL_EQ] = "==",
	[SYSCALL_NE] = "!=",
	[SYSCALL_LT] = "<",
	[SYSCALL_LE] = "<=",
	[SYSCALL_GT] = ">",
	[SYSCALL_GE] = ">=" };

static const struct {
	const char *name;
	uint64_t value;
} families[] = { { "AF_UNIX", AF_UNIX }, { "AF_INET", AF_INET }, { "AF_INET6", AF_INET6 },
	{ "AF_NETLINK", AF_NETLINK }, { "AF_PACKET", AF_PACKET }, { "AF_ALG", AF_ALG },
	{ "AF_VSOCK", AF_VSOCK } };

const char *
rule_call_name(int32_t number, char name[RULE_NAME_SIZE])
{
	char *found = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

	snprintf(name, RULE_NAME_SIZE, "%s", found != NULL ? found : "");
	free(found);
	return name;
}

bool
rule_call_number(const char *name, int32_t *number)
{
	char folded[RULE_NAME_SIZE] = "";

	if (strlen(name) >= sizeof(folded))
		return false;
	for (size_t i = 0; name[i] != '\0'; i++)
		folded[i] = slice_fold(name[i]);
	*number = seccomp_syscall_resolve_name(folded);
	return *number != __NR_SCMP_ERROR;
}

bool
rule_parse_value(const char *text, uint64_t *value)
{
	const bool hexadecimal = text[0] == '0' && slice_fold(text[1]) == 'x';

	/* A leading zero is octal to some readers and decimal to others. */
	if (hexadecimal ? !word_made_of(text + 2, WORD_DIGITS "abcdefABCDEF")
	                : !word_made_of(text, WORD_DIGITS) || (text[0] == '0' && text[1] != '\0'))
		return false;
	errno = 0;
	*value = strtoull(text, NULL, hexadecimal ? 16 : 10);
	return errno == 0;
}

bool
rule_read_call(const struct scope *scope, const struct node *node, int32_t *number)
{
	struct nearest nearest = { .wanted = field_text(scope, node, RULE_NAME_SIZE) };
	char names[SYSCALL_NUMBER_LAST + 1][RULE_NAME_SIZE];

	if (nearest.wanted == NULL)
		return false;
	if (rule_call_number(nearest.wanted, number))
		return true;
	for (int32_t i = 0; i <= SYSCALL_NUMBER_LAST && scope->report->errors < 100; i++)
		nearest_offer(&nearest, rule_call_name(i, names[i]));
	field_error(
	    scope, node, "unknown system call \"%s\"%s", nearest.wanted, nearest_advice(&nearest));
	return false;
}

bool
rule_read_error(const struct scope *scope, const struct node *node, uint32_t *error)
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text == NULL)
		return false;
	if (word_made_of(text, WORD_DIGITS))
		return field_number(scope, node, 1, SYSCALL_ERROR_MAX, error);
	for (int number = 1; number <= EHWPOISON; number++) {
		const char *name = strerrorname_np(number);

		if (name != NULL && slice_equal_folded(slice_of(name), slice_of(text))) {
			*error = (uint32_t)number;
			return true;
		}
	}
	field_error(scope, node, "%s must be a name such as EPERM, or a number, not \"%s\"",
	    node->key, text);
	return false;
}

/* Takes the next run of these characters, and the spaces after it. */
static const char *
take(const char **rest, const char *characters, char word[CONDITION_SIZE])
{
	const size_t length = strspn(*rest, characters);

	snprintf(word, CONDITION_SIZE, "%.*s", (int)length, *rest);
	*rest += length + strspn(*rest + length, " \t");
	return word;
}

static bool
take_value(const char **rest, uint64_t *value)
{
	char word[CONDITION_SIZE];

	take(rest, WORD_ALPHANUMERIC "_", word);
	for (size_t i = 0; i < COUNT(families); i++) {
		*value = families[i].value;
		if (slice_equal_folded(slice_of(word), slice_of(families[i].name)))
			return true;
	}
	return rule_parse_value(word, value);
}

static bool
parse_condition(const char *rest, struct syscall_condition *condition)
{
	char word[CONDITION_SIZE];
	size_t comparison = 0;

	rest += strspn(rest, " \t");
	take(&rest, WORD_ALPHANUMERIC, word);
	if (strlen(word) != 4 || !slice_equal_folded((struct slice){ word, 3 }, SLICE("arg")) ||
	    word[3] < '0' || word[3] >= '0' + SYSCALL_ARGUMENTS)
		return false;
	condition->argument = (uint32_t)(word[3] - '0');
	condition->mask = UINT64_MAX;
	if (*rest == '&' &&
	    (strlen(take(&rest, "&", word)) != 1 || !take_value(&rest, &condition->mask)))
		return false;
	take(&rest, "=!<>", word);
	while (comparison < COUNT(comparisons) && strcmp(word, comparisons[comparison]) != 0)
		comparison++;
	condition->comparison = (enum syscall_comparison)comparison;
	return comparison < COUNT(comparisons) && take_value(&rest, &condition->value) &&
	    *rest == '\0';
}

bool
rule_read_condition(
    const struct scope *scope, const struct node *node, struct syscall_condition *condition)
{
	const char *text = field_text(scope, node, CONDITION_SIZE);
	const bool parsed = text != NULL && parse_condition(text, condition);

	if (text != NULL && !parsed)
		field_error(scope, node,
		    "\"%s\" is not a condition, such as \"arg0 == 2\" or \"arg1 & 0xff != 0\"; "
		    "it takes arg0 to arg5, and decimal or hexadecimal numbers",
		    text);
	return parsed;
}

void
rule_append_error(struct buffer *text, uint32_t error)
{
	const char *name = strerrorname_np(error != 0 ? (int)error : EPERM);

	if (name != NULL)
		buffer_printf(text, "%s", name);
	else
		buffer_printf(text, "%u", error);
}

static void
append_value(struct buffer *text, int32_t number, const struct syscall_condition *condition)
{
	const bool family = (number == SCMP_SYS(socket) || number == SCMP_SYS(socketpair)) &&
	    condition->argument == 0 && condition->comparison <= SYSCALL_NE;

	for (size_t i = 0; family && i < COUNT(families); i++) {
		if (condition->value == families[i].value) {
			buffer_printf(text, "%s", families[i].name);
			return;
		}
	}
	buffer_printf(
	    text, condition->value > DECIMAL_MAX ? "0x%" PRIx64 : "%" PRIu64, condition->value);
}

void
rule_append_conditions(struct buffer *text, const struct syscall_rule *rule, const char *joint)
{
	for (uint32_t i = 0; i < rule->condition_count; i++) {
		const struct syscall_condition *condition = &rule->conditions[i];

		buffer_printf(text, "%sarg%u", i > 0 ? joint : "", condition->argument);
		if (condition->mask != UINT64_MAX)
			buffer_printf(text, " & 0x%" PRIx64, condition->mask);
		buffer_printf(text, " %s ", comparisons[condition->comparison]);
		append_value(text, rule->number, condition);
	}
}

void
rule_append(struct buffer *text, const struct syscall_rule *rule)
{
	char name[RULE_NAME_SIZE];

	buffer_printf(text, "%s%s", rule_call_name(rule->number, name),
	    rule->condition_count > 0 ? " if " : "");
	rule_append_conditions(text, rule, " and ");
}

bool
rule_parse_hash(const char *text, uint8_t hash[SYSCALL_HASH_SIZE])
{
	if (strlen(text) != RULE_HASH_DIGITS || !word_made_of(text, WORD_DIGITS "abcdefABCDEF"))
		return false;
	for (size_t i = 0; i < SYSCALL_HASH_SIZE; i++)
		hash[i] =
		    (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	return true;
}

void
rule_append_hash(struct buffer *text, const uint8_t hash[SYSCALL_HASH_SIZE])
{
	for (size_t i = 0; i < SYSCALL_HASH_SIZE; i++)
		buffer_printf(text, "%02x", hash[i]);
}

/* Takes one character. Gives 0 for a NUL, and for what is not UTF-8. */
static uint32_t
take_character(struct slice *text)
{
	uint32_t character;

	*text = slice_after(*text, text_decode(*text, &character));
	return character;
}

bool
rule_path_is_clean(struct slice path)
{
	size_t length = 0, dots = 0; /* of the step */

	if (path.length == 0 || path.length >= SYSCALL_PATH_SIZE || path.data[0] != '/')
		return false;
	if (path.length == 1)
		return true;
	for (path = slice_after(path, 1);;) {
		const bool last = path.length == 0;
		const uint32_t point = last ? '/' : take_character(&path);

		if (point == 0 || (point == '/' && length == dots && dots <= 2))
			return false;
		if (last)
			return true;
		length = point == '/' ? 0 : length + 1;
		dots = point == '/' ? 0 : dots + (point == '.');
	}
}

void
rule_append_path(struct buffer *text, const char *path)
{
	struct slice rest = slice_of(path);

	if (word_made_of(path, WORD_ALPHANUMERIC "/._+@=~-")) {
		buffer_printf(text, "%s", path);
		return;
	}
	buffer_printf(text, "\"");
	for (uint32_t point; rest.length > 0 && (point = take_character(&rest)) != 0;) {
		if (point == '"' || point == '\\')
			buffer_printf(text, "\\%c", (char)point);
		else if (point >= ' ' && point <= '~')
			buffer_printf(text, "%c", (char)point);
		else
			buffer_printf(text, point > UINT16_MAX ? "\\U%08x" : "\\u%04x", point);
	}
	buffer_printf(text, "\"");
}
