/*
 * A spec is stored, shown to every viewer and sent to nodes, so it must hold no secret. What a
 * finding would redact is refused here, less what only refers to a secret or is too plain for one.
 */
#include "conf/findings/secrets.h"
#include "conf/director/place/template.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SECRET_LEAST 6 /* bytes, where no variable's name tells */
#define ADVICE "keep it in a Credential, or if it is none, list %.64s in notSecret"

static bool
is_reference(struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (strchr("$`({[", text.data[i]) != NULL)
			return true;
	}
	return text.data[0] == '/';
}

/* The text may be changed. A NUL in it ends an argument. Returns where one starts, or -1. */
static int64_t
find_secret(char *text, size_t length, struct arena *arena)
{
	const char *key = memmem(text, length, "PRIVATE KEY-----", strlen("PRIVATE KEY-----"));
	bool *hidden = arena_array(arena, length + 1, sizeof(*hidden));

	if (key != NULL)
		return key - text;
	/* A URL's query is then judged by its names, and not hidden whole. */
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '?' || text[i] == '&' || text[i] == '#')
			text[i] = ' ';
	}
	secrets_find((struct slice){ text, length }, SLICE(""), hidden);
	for (size_t start = 0, end = 0; start < length; start = ++end) {
		while (hidden[end])
			end++;
		const struct slice run = { text + start, end - start };
		const bool is_user = text[end] == '@' &&
		    memchr(run.data, ':', run.length) == NULL && start > 0 &&
		    text[start - 1] == '/';

		if (run.length >= SECRET_LEAST && !is_user && !is_reference(run))
			return (int64_t)start;
	}
	return -1;
}

static bool
name_tells(const char *name, struct arena *arena)
{
	const size_t length = strlen(name);
	char *text = arena_array(arena, length + 3, 1);
	bool *hidden = arena_array(arena, length + 2, sizeof(*hidden));

	memcpy(mempcpy(text, name, length), "=x", 3);
	secrets_find(slice_of(text), SLICE(""), hidden);
	return hidden[length + 1];
}

static bool
is_plain(const char *name, const char *value)
{
	/* A count, such as MAX_TOKENS. */
	if (strcasestr(name, "tokens") != NULL && word_made_of(value, WORD_DIGITS))
		return true;
	for (const char *const *word =
	         WORDS("", "0", "1", "true", "false", "yes", "no", "on", "off", "none");
	     *word != NULL; word++) {
		if (slice_equal_folded(slice_of(*word), slice_of(value)))
			return true;
	}
	return value[0] == '/';
}

static bool
is_excused(const struct node *spec, const char *name)
{
	const struct node *list = field_find(spec, "notSecret");

	for (size_t i = 0; i < field_count(list); i++) {
		if (strcmp(field_item(list, i)->text, name) == 0)
			return true;
	}
	return false;
}

static void
check_variables(const struct scope *scope, const struct node *spec, struct arena *arena)
{
	const struct node *env = field_find(spec, "env"), *value;

	for (size_t i = 0; env != NULL && i < env->count; i++) {
		const char *name = template_variable(env, i, &value);

		if (value == NULL || is_excused(spec, name))
			continue;
		const struct slice text = slice_of(value->text);

		if ((name_tells(name, arena) && !is_plain(name, value->text)) ||
		    find_secret(arena_text(arena, text), text.length, arena) >= 0)
			field_error(scope, value, "the value of %.64s looks like a secret; " ADVICE,
			    name, name);
	}
}

static void
check_command(const struct scope *scope, const struct node *command, struct arena *arena)
{
	struct buffer line = { 0 };

	for (size_t i = 0; i < field_count(command); i++)
		buffer_append(
		    &line, field_item(command, i)->text, strlen(field_item(command, i)->text) + 1);
	int64_t place =
	    find_secret(arena_text(arena, buffer_slice(&line)), buffer_length(&line), arena);

	for (size_t i = 0; place >= 0 && i < field_count(command); i++) {
		place -= (int64_t)strlen(field_item(command, i)->text) + 1;
		if (place < 0)
			field_error(scope, field_item(command, i),
			    "this argument seems to hold a secret; " ADVICE, "command");
	}
	buffer_free(&line);
}

void
template_refuse_secrets(const struct scope *scope, const struct node *spec)
{
	const struct node *excused = field_find(spec, "notSecret");
	struct arena arena = { 0 };

	if (field_count(excused) > TEMPLATE_EXCUSED_MAX) {
		field_error(
		    scope, excused, "notSecret has more than %d names", TEMPLATE_EXCUSED_MAX);
		return;
	}
	for (size_t i = 0; i < field_count(excused); i++)
		field_text(scope, field_item(excused, i), HOST_SIZE);
	check_variables(scope, spec, &arena);
	if (!is_excused(spec, "command"))
		check_command(scope, field_find(spec, "command"), &arena);
	arena_free(&arena);
}
