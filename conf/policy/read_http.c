/* A rule's "http", and the patterns that it shares with certificates' names. */
#include "conf/policy/path.h"
#include "conf/policy/reader.h"

#define METHOD_SIZE 64

static const char *const standard_methods[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE",
	"OPTIONS", "TRACE", "TRACK", "CONNECT", "QUERY" };

size_t
read_choices(struct reader *reader, const struct node *list)
{
	if (list != NULL && field_count(list) == 0)
		field_error(&reader->scope, list,
		    "can never match: %s is empty; leave it out to match all", list->key);
	return field_count(list);
}

void
reader_add_pattern(struct reader *reader, struct patterns *patterns, struct slice text)
{
	text.data = arena_text(&reader->policy->arena, text);
	ARENA_APPEND(&reader->policy->arena, patterns->items, patterns->count, text);
}

bool
read_pattern(struct reader *reader, const struct node *node)
{
	const char *text = field_text(&reader->scope, node, PATH_PATTERN_SIZE);

	if (text == NULL)
		return false;
	for (const char *stars = text; (stars = strstr(stars, "**")) != NULL; stars += 2) {
		if ((stars > text && stars[-1] != '/') || (stars[2] != '\0' && stars[2] != '/')) {
			field_error(&reader->scope, node,
			    "\"%.200s\": ** must be a whole segment, as in /a/** or /a/**/*.js",
			    text);
			return false;
		}
	}
	return true;
}

/* Returns whether it is "*", which stands for every method. */
static bool
read_method(struct reader *reader, const struct node *node, struct rule *rule)
{
	const char *text = field_text(&reader->scope, node, METHOD_SIZE);
	char method[METHOD_SIZE] = "";
	struct nearest nearest = { .wanted = method };

	if (text == NULL || strcmp(text, "*") == 0)
		return text != NULL;
	for (size_t i = 0; text[i] != '\0'; i++)
		method[i] =
		    (char)(text[i] >= 'a' && text[i] <= 'z' ? text[i] - 'a' + 'A' : text[i]);
	for (size_t i = 0; i < COUNT(standard_methods); i++)
		nearest_offer(&nearest, standard_methods[i]);
	/* Extension methods are welcome, but one letter away from a standard method is a slip. */
	if (nearest.best != NULL && nearest.distance == 1)
		field_error(&reader->scope, node, "unknown method \"%s\"%s", text,
		    nearest_advice(&nearest));
	else if (strcmp(method, "ANY") == 0 || strcmp(method, "ALL") == 0)
		field_error(&reader->scope, node,
		    "\"%s\" is not a method; leave methods out to match all", text);
	else if (!word_made_of(method, WORD_TOKEN) || strpbrk(method, "*|") != NULL)
		field_error(&reader->scope, node,
		    "\"%s\" is not a method; write a list, such as [GET, POST]", text);
	reader_add_pattern(reader, &rule->methods, slice_of(method));
	return false;
}

bool
policy_method_listable(const char *method)
{
	struct nearest nearest = { .wanted = method };

	for (size_t i = 0; i < COUNT(standard_methods); i++) {
		if (strcmp(method, standard_methods[i]) == 0)
			return true;
	}
	for (size_t i = 0; i < COUNT(standard_methods); i++)
		nearest_offer(&nearest, standard_methods[i]);
	return word_made_of(method, WORD_TOKEN) && strpbrk(method, WORD_LOWER "*|") == NULL &&
	    strlen(method) < METHOD_SIZE && strcmp(method, "ANY") != 0 &&
	    strcmp(method, "ALL") != 0 && (nearest.best == NULL || nearest.distance > 1);
}

/* Clients escape spaces and all that is not ASCII, so the pattern is kept in that form too. */
static void
add_escaped_path(struct reader *reader, const struct node *node, struct rule *rule)
{
	struct buffer escaped = { 0 };

	for (const uint8_t *byte = (const uint8_t *)node->text; *byte != 0; byte++) {
		if (*byte > ' ' && *byte < 0x7f)
			buffer_append(&escaped, byte, 1);
		else
			buffer_printf(&escaped, "%%%02X", *byte);
	}
	if (buffer_length(&escaped) >= PATH_PATTERN_SIZE)
		field_error(&reader->scope, node, "escaped, the path is longer than %d bytes",
		    PATH_PATTERN_SIZE - 1);
	else if (buffer_length(&escaped) > strlen(node->text))
		reader_add_pattern(reader, &rule->paths, buffer_slice(&escaped));
	buffer_free(&escaped);
}

static bool
has_dot_segment(struct slice path)
{
	char room[PATH_PATTERN_SIZE];

	return path_read(path, READ_DOTS | READ_ESCAPED_DOTS, room).length != path.length;
}

static void
read_path(struct reader *reader, const struct node *written, struct rule *rule)
{
	struct node rooted = *written;
	const struct node *node = &rooted;
	char room[PATH_PATTERN_SIZE + 1] = "/";
	const char *fault = NULL;

	if (!read_pattern(reader, written))
		return;
	/* "Any depth" takes in the root. */
	if (strncmp(written->text, "**", 2) == 0) {
		memcpy(room + 1, written->text, strlen(written->text));
		rooted.text = room;
	}
	const struct slice path = slice_of(node->text);

	if (path.data[0] != '/')
		fault = "does not start with a slash; \"/**\" is every path";
	else if (path.length >= PATH_PATTERN_SIZE)
		fault = "is too long";
	else if (strpbrk(path.data, "?#") != NULL)
		fault = "has a query or a fragment, and those are not matched";
	else if (strchr(" \t\r\n", path.data[path.length - 1]) != NULL)
		fault = "ends in white space; remove it, or write %20";
	else if (!rule->deny && has_dot_segment(path))
		fault = "has a dot segment; write the path that it leads to";
	if (fault != NULL) {
		field_error(&reader->scope, node, "can never match: the path \"%.200s\" %s",
		    path.data, fault);
		return;
	}
	if (strstr(path.data, "/{") != NULL)
		field_warning(
		    &reader->scope, node, "braces match only themselves; * is any one segment");
	reader_add_pattern(reader, &rule->paths, path);
	add_escaped_path(reader, node, rule);
}

void
read_http(struct reader *reader, const struct node *http, struct rule *rule)
{
	const struct node *methods = field_find(http, "methods"),
	                  *paths = field_find(http, "paths");
	bool any_method = false;

	rule->http = field_map(&reader->scope, http, WORDS("methods", "paths"));
	for (size_t i = 0, count = read_choices(reader, methods); i < count; i++)
		any_method |= read_method(reader, field_item(methods, i), rule);
	if (any_method)
		rule->methods.count = 0;
	for (size_t i = 0, count = read_choices(reader, paths); i < count; i++)
		read_path(reader, field_item(paths, i), rule);
}
