/* Failing, formatting and lists of texts, for all of "novactl run". */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conf/novactl/run/plan.h"
#include "privsep/log.h"

void
run_fail(const char *format, ...)
{
	char text[1000];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	terminal_restore();
	log_info("%s", text);
	cgroup_remove();
	holder_close(EXIT_LAUNCH_FAILED);
	_exit(EXIT_LAUNCH_FAILED);
}

char *
run_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		run_fail("out of memory");
	return text;
}

void
texts_add(struct texts *texts, char *text)
{
	char **items = reallocarray(texts->items, texts->count + 1, sizeof(*items));

	if (items == NULL)
		run_fail("out of memory");
	items[texts->count++] = text;
	texts->items = items;
}

void
texts_free(struct texts *texts)
{
	for (size_t i = 0; i < texts->count; i++)
		free(texts->items[i]);
	free(texts->items);
	*texts = (struct texts){ 0 };
}

void
variables_set(struct texts *variables, char *text)
{
	const size_t length = strcspn(text, "=") + 1;

	for (size_t i = 0; i < variables->count; i++) {
		if (strncmp(variables->items[i], text, length) == 0) {
			free(variables->items[i]);
			variables->items[i] = text;
			return;
		}
	}
	texts_add(variables, text);
}

void
texts_put(struct message *message, char *const *texts, size_t count)
{
	message_put_number(message, count);
	for (size_t i = 0; i < count; i++)
		message_put_string(message, texts[i]);
}

bool
variables_add_option(struct texts *variables, const char *text)
{
	const char *inherited = getenv(text);

	if (text[0] == '\0' || text[0] == '=')
		return false;
	if (strchr(text, '=') != NULL)
		texts_add(variables, run_format("%s", text));
	else if (inherited != NULL)
		texts_add(variables, run_format("%s=%s", text, inherited));
	return true;
}
