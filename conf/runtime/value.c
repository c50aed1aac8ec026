#include <limits.h>
#include <stdio.h>

#include "conf/runtime/model.h"
#include "conf/runtime/value.h"
#include "conf/yaml/mark.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

static bool
has(struct slice text, char byte)
{
	return memchr(text.data, byte, text.length) != NULL;
}

/* Cuts it off, if it is there. */
static bool
take_end(struct slice *text, struct slice end)
{
	if (text->length < end.length ||
	    !slice_equal(slice_after(*text, text->length - end.length), end))
		return false;
	text->length -= end.length;
	return true;
}

static bool
take_start(struct slice *text, struct slice start)
{
	if (text->length < start.length ||
	    !slice_equal_folded((struct slice){ text->data, start.length }, start))
		return false;
	*text = slice_after(*text, start.length);
	return true;
}

struct slice
runtime_trim(struct slice text)
{
	const struct slice space = SLICE(" \t\r\n");

	text = mark_skip(text);
	while (text.length > 0 && has(space, text.data[0]))
		text = slice_after(text, 1);
	while (text.length > 0 && has(space, text.data[text.length - 1]))
		text.length--;
	return text;
}

bool
runtime_is_all(struct slice text)
{
	return slice_equal(runtime_trim(text), SLICE("*"));
}

struct slice
runtime_name_before(const char *name, const char *suffix)
{
	struct slice text = slice_of(name);

	return take_end(&text, slice_of(suffix)) ? text : SLICE("");
}

static const char *
parse_command(struct slice text, struct runtime_value *value, char *room)
{
	if (has(text, ' '))
		return "has a space; a command is matched by its name alone, never by its "
		       "arguments";
	if (text.length > RUNTIME_COMMAND_MAX)
		return "is longer than the 255 bytes of a file's name";
	if (slice_equal(text, SLICE(".")) || slice_equal(text, SLICE("..")))
		return "is not a command's name";
	value->match = MATCH_COMMAND;
	*(char *)mempcpy(room, text.data, text.length) = '\0';
	return NULL;
}

static const char *
parse_path(enum behavior behavior, struct slice text, struct runtime_value *value, char *room)
{
	const bool absolute = text.data[0] == '/', bare = !has(text, '/');
	size_t length = 0;

	if (take_end(&text, SLICE("/**")) || take_end(&text, SLICE("/*")) ||
	    take_end(&text, SLICE("/")) || take_end(&text, SLICE("/.")))
		value->match = MATCH_TREE;
	if (has(text, '*'))
		return "has a wildcard, which can only end a folder, as in /etc/ssh/*";
	if (bare && behavior == BEHAVIOR_EXEC)
		return parse_command(text, value, room);
	if (!absolute)
		return "is not an absolute path";
	while (take_start(&text, SLICE("/"))) {
		const char *slash = memchr(text.data, '/', text.length);
		const struct slice step = { text.data,
			slash != NULL ? (size_t)(slash - text.data) : text.length };

		text = slice_after(text, step.length);
		if (slice_equal(step, SLICE("..")))
			return "has \"..\"; write the path that it leads to";
		if (step.length == 0 || slice_equal(step, SLICE(".")))
			continue;
		if (step.length > NAME_MAX || length + 1 + step.length > OBSERVATION_TARGET_MAX)
			return "is longer than a path can be: 4095 bytes, and 255 between slashes";
		room[length++] = '/';
		memcpy(room + length, step.data, step.length);
		length += step.length;
	}
	if (length == 0)
		room[length++] = '/';
	room[length] = '\0';
	return NULL;
}

static const char *
check_destination(const char *name)
{
	const struct slice service = runtime_name_before(name, RUNTIME_CLUSTER_SUFFIX);
	size_t dots = 0;

	for (size_t i = 0; i < service.length; i++)
		dots += service.data[i] == '.';
	if (strchr(name, '.') == NULL)
		return "is a single label; write a name in full, and a workload as "
		       "NAME.TENANT.nova";
	if (runtime_name_before(name, ".svc").length > 0 ||
	    (runtime_name_before(name, ".cluster.local").length > 0 && (dots < 1 || dots > 3)))
		return "is not a Service's name; write NAME.NAMESPACE" RUNTIME_CLUSTER_SUFFIX;
	return NULL;
}

static const char *
parse_destination(struct slice text, struct runtime_value *value, char *room)
{
	struct prefix prefix;
	const int error = prefix_parse(text, &prefix);

	if (error == 0 || error == -EDOM) {
		value->match = MATCH_PREFIX;
		value->prefix = prefix;
		prefix_narrow(&value->prefix, prefix.bits);
		return NULL;
	}
	if (has(text, '*'))
		return "has a wildcard; name each host, or report names with a dns behavior";
	if (word_host(text, room) != 0)
		return has(text, ':') && has(text, '.')
		    ? "is not an address, a CIDR or a host name; leave out any scheme and port"
		    : "is not an address, a CIDR or a host name";
	value->match = MATCH_NAME;
	return check_destination(room);
}

static const char *
parse_question(struct slice text, struct runtime_value *value, char *room)
{
	struct prefix prefix;

	if (prefix_parse(text, &prefix) != -EINVAL)
		return "is an address, and dns takes names; use a network behavior";
	value->match = take_start(&text, SLICE("*.")) ? MATCH_BENEATH : MATCH_NAME;
	if (has(text, '*'))
		return "has a wildcard that is not its whole first label, as in *.example.com";
	return word_host(text, room) != 0 ? "is not a host name" : NULL;
}

static const char *
parse_protocol(struct slice text, struct runtime_value *value, char *room)
{
	value->match = MATCH_CLASS;
	if (take_start(&text, SLICE("tls/"))) {
		if (text.length == 0 || text.length > RUNTIME_ALPN_MAX || has(text, '*') ||
		    has(text, ' '))
			return "needs an ALPN name of 1 to 32 bytes, with no space or wildcard";
		value->flow_class = FLOW_TLS;
		*(char *)mempcpy(room, text.data, text.length) = '\0';
		return NULL;
	}
	for (value->flow_class = FLOW_SSH; value->flow_class < FLOW_CLASSES; value->flow_class++) {
		if (slice_equal_folded(text, slice_of(runtime_class_name(value->flow_class))))
			return NULL;
	}
	if (slice_equal_folded(text, slice_of(runtime_class_name(FLOW_UNCLASSIFIED))))
		return "is only a word of findings; \"*\" covers such traffic";
	return "is not a protocol; choose from ssh, tls, tls/ALPN, dns, http/1.1, http/2, quic";
}

const char *
runtime_value_parse(enum behavior behavior, struct slice text, struct runtime_value *value,
    char room[RUNTIME_VALUE_SIZE])
{
	*value = (struct runtime_value){ .match = MATCH_PATH, .text = room };
	room[0] = '\0';
	text = runtime_trim(text);
	if (text.length == 0)
		return "is empty";
	for (size_t i = 0; i < text.length; i++) {
		if ((uint8_t)text.data[i] < ' ' || text.data[i] == 0x7f)
			return "has a control character, such as a line's end";
	}
	switch (behavior) {
	case BEHAVIOR_NETWORK:
		return parse_destination(text, value, room);
	case BEHAVIOR_PROTOCOL:
		return parse_protocol(text, value, room);
	case BEHAVIOR_DNS:
		return parse_question(text, value, room);
	default:
		return parse_path(behavior, text, value, room);
	}
}

const char *
runtime_value_format(const struct runtime_value *value, char text[RUNTIME_VALUE_SIZE])
{
	const char *before = "", *after = "";

	if (value->match == MATCH_PREFIX)
		return value->prefix.bits == 128 ? address_format(&value->prefix.address, text)
		                                 : prefix_format(&value->prefix, text);
	if (value->match == MATCH_CLASS)
		before = value->text[0] != '\0' ? "tls/" : runtime_class_name(value->flow_class);
	else if (value->match == MATCH_BENEATH)
		before = "*.";
	else if (value->match == MATCH_TREE && value->text[1] != '\0')
		after = "/";
	snprintf(text, RUNTIME_VALUE_SIZE, "%s%s%s", before, value->text, after);
	return text;
}
