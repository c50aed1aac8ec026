/* Absolute URLs and absolute paths, read as Go's net/url reads them. */
#include <stdio.h>

#include "conf/cel/ext/internal.h"

#define URL_MAX 16384 /* bytes */
#define UNRESERVED LOWER UPPER DIGITS "-._~"
#define DELIMITERS "!$&'()*+,;="

enum part {
	SCHEME,
	HOST,
	HOSTNAME,
	PORT,
	PATH,
	QUERY,
	AFTER_SCHEME,
	PARTS
};

struct parts {
	struct slice of[PARTS];
};

static bool
is_in(char byte, const char *set)
{
	return byte != '\0' && strchr(set, byte) != NULL;
}

/* The byte that "%XX" at the start of the text stands for, or -1. */
static int
escaped_byte(struct slice text)
{
	static const char digits[] = DIGITS "abcdef";
	int byte = 0;

	for (size_t i = 1; i < 3; i++) {
		if (i >= text.length || !is_in(slice_fold(text.data[i]), digits))
			return -1;
		byte = byte * 16 + (int)(strchr(digits, slice_fold(text.data[i])) - digits);
	}
	return byte;
}

static bool
has_good_escapes(struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] == '%' && escaped_byte(slice_after(text, i)) < 0)
			return false;
	}
	return true;
}

/* Its escapes must be good. */
static struct slice
unescape(struct cel_run *run, struct slice text, char plus)
{
	char *bytes = cel_allocate(run, text.length, 1);
	size_t length = 0;

	if (bytes == NULL)
		return SLICE("");
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] == '%') {
			bytes[length++] = (char)escaped_byte(slice_after(text, i));
			i += 2;
		} else {
			bytes[length++] = (char)(text.data[i] == '+' ? plus : text.data[i]);
		}
	}
	return (struct slice){ bytes, length };
}

/* Only what is not ASCII may be escaped, and the % before a zone. */
static bool
is_host(struct slice host)
{
	for (size_t i = 0; i < host.length; i++) {
		const int byte = host.data[i] == '%' ? escaped_byte(slice_after(host, i))
		                                     : (uint8_t)host.data[i];

		if (byte < 0x80 &&
		    (host.data[i] == '%' ? byte != '%'
		                         : !is_in(host.data[i], UNRESERVED DELIMITERS ":<>\"")))
			return false;
	}
	return true;
}

static const char *
parse_authority(struct slice host, struct parts *parts)
{
	const char *at = memrchr(host.data, '@', host.length);

	if (at != NULL) {
		const struct slice user = { host.data, (size_t)(at - host.data) };

		if (cel_span(user, UNRESERVED DELIMITERS ":%@") < user.length ||
		    !has_good_escapes(user))
			return "its user or password has a character that must be escaped";
		host = slice_after(host, user.length + 1);
	}
	struct slice name = host, port = SLICE("");

	if (cel_skip(&name, '[')) {
		port = cel_cut(&name, ']');
		if (port.data == NULL)
			return "its host lacks a ]";
	} else {
		const char *colon = memrchr(host.data, ':', host.length);

		if (colon != NULL) {
			name.length = (size_t)(colon - host.data);
			port = slice_after(host, name.length);
		}
	}
	if (port.length > 0 && (!cel_skip(&port, ':') || cel_span(port, DIGITS) < port.length))
		return "its port is not a number";
	parts->of[HOST] = host;
	parts->of[HOSTNAME] = name;
	parts->of[PORT] = port;
	return is_host(name) ? NULL : "its host has a character that no host may have";
}

static const char *
parse(struct slice text, struct parts *parts)
{
	for (size_t i = 0; i < PARTS; i++)
		parts->of[i] = SLICE("");
	if (text.length == 0 || text.length > URL_MAX)
		return "it must have from 1 to 16384 bytes";
	for (size_t i = 0; i < text.length; i++) {
		if ((uint8_t)text.data[i] < ' ' || text.data[i] == 0x7f)
			return "it has a control character";
	}
	const struct slice scheme = { text.data, cel_span(text, LOWER UPPER DIGITS "+-.") };

	if (text.data[0] != '/') {
		text = slice_after(text, scheme.length);
		if (cel_span(scheme, LOWER UPPER) == 0 || !cel_skip(&text, ':'))
			return "it starts with neither a scheme nor a slash";
		parts->of[SCHEME] = scheme;
	}
	parts->of[AFTER_SCHEME] = text;
	if (!has_good_escapes(cel_cut(&text, '#')))
		return "a % in its fragment is not followed by two hexadecimal digits";
	parts->of[QUERY] = cel_cut(&text, '?');
	const size_t slashes = cel_span(text, "/");

	/* As in "mailto:someone", there is then no host and no path. */
	if (slashes == 0)
		return NULL;
	if (slashes == 2 || (slashes > 2 && scheme.length > 0)) {
		struct slice authority = slice_after(text, 2);

		cel_cut(&authority, '/');
		text = slice_after(text, 2 + authority.length);
		const char *fault = parse_authority(authority, parts);

		if (fault != NULL)
			return fault;
	}
	parts->of[PATH] = text;
	if (!has_good_escapes(text))
		return "a % in its path is not followed by two hexadecimal digits";
	return NULL;
}

const char *
cel_url_fault(struct slice text)
{
	return parse(text, &(struct parts){ 0 });
}

static bool
equal(struct cel_run *run, const void *one, const void *other)
{
	const struct parts *first = one, *second = other;

	return cel_equal(run, cel_string(first->of[SCHEME]), cel_string(second->of[SCHEME])) &&
	    cel_equal(
	        run, cel_string(first->of[AFTER_SCHEME]), cel_string(second->of[AFTER_SCHEME]));
}

static struct cel_value
show(struct cel_run *run, const void *data)
{
	const struct parts *parts = data;
	struct cel_builder text = { 0 };

	if (parts->of[SCHEME].length > 0 && cel_add_text(run, &text, parts->of[SCHEME]))
		cel_add_character(run, &text, ':');
	cel_add_text(run, &text, parts->of[AFTER_SCHEME]);
	return cel_string(cel_built_text(&text));
}

static const struct cel_class class = { .name = "kubernetes.URL", .equal = equal, .show = show };

static struct cel_value
make(const struct cel_call *call)
{
	struct cel_builder scheme = { 0 };
	struct parts parts;

	if (!cel_charge(call->run, call->arguments[0].text.length))
		return HALTED;
	const char *fault = parse(call->arguments[0].text, &parts);

	if (call->variant == PARSE_TEST)
		return cel_bool(fault == NULL);
	/* The text may hold a password, so it is not repeated. */
	if (fault != NULL)
		return cel_fail(call->run, "the text is not a URL: %s", fault);
	for (size_t i = 0; i < parts.of[SCHEME].length; i++)
		cel_add_character(
		    call->run, &scheme, (uint32_t)slice_fold(parts.of[SCHEME].data[i]));
	parts.of[SCHEME] = cel_built_text(&scheme);
	return cel_new_object(call->run, &class, &parts, sizeof(parts));
}

/* The receiver's part, charged for. */
static struct slice
part_of(const struct cel_call *call)
{
	const struct parts *parts = call->arguments[0].object.data;

	cel_charge(call->run, parts->of[call->variant].length);
	return parts->of[call->variant];
}

static struct cel_value
get(const struct cel_call *call)
{
	return cel_string(unescape(call->run, part_of(call), '+'));
}

/* A path that needs no more escapes stays as it was written. */
static struct cel_value
get_escaped_path(const struct cel_call *call)
{
	struct slice path = part_of(call);
	struct cel_builder escaped = { 0 };

	if (cel_span(path, UNRESERVED DELIMITERS "/:@[]%") == path.length)
		return cel_string(path);
	path = unescape(call->run, path, '+');
	for (size_t i = 0; i < path.length; i++) {
		char text[4] = { path.data[i] };

		if (!is_in(text[0], UNRESERVED "$&+,/:;=@"))
			snprintf(text, sizeof(text), "%%%02X", (uint8_t)path.data[i]);
		cel_add_text(call->run, &escaped, slice_of(text));
	}
	return cel_string(cel_built_text(&escaped));
}

/* A map of each key to a list of the values that have it. */
static struct cel_value
group(struct cel_run *run, struct cel_value keys, const struct cel_value *values)
{
	const struct cel_index index = cel_index_of(run, keys);
	struct cel_builder entries = { 0 };

	for (size_t i = 0; index.order != NULL && i < index.count && run->halted == NULL;) {
		const struct cel_value key = index.items[index.order[i]];
		struct cel_builder list = { 0 };

		for (; i < index.count && slice_equal(index.items[index.order[i]].text, key.text);
		     i++)
			cel_add_item(run, &list, values[index.order[i]]);
		cel_add_entry(run, &entries, (struct cel_entry){ key, cel_built_list(&list) });
	}
	return cel_built_map(run, &entries);
}

/* A pair with a semicolon or a bad escape is left out. */
static struct cel_value
get_query(const struct cel_call *call)
{
	struct cel_run *run = call->run;
	struct cel_builder keys = { 0 }, values = { 0 };

	for (struct slice rest = part_of(call); rest.length > 0;) {
		struct slice key = rest;

		rest = cel_cut(&key, '&');
		if (key.length == 0 || memchr(key.data, ';', key.length) != NULL ||
		    !has_good_escapes(key))
			continue;
		const struct slice value = cel_cut(&key, '=');

		if (!cel_add_item(run, &keys, cel_string(unescape(run, key, ' '))) ||
		    !cel_add_item(run, &values, cel_string(unescape(run, value, ' '))))
			return HALTED;
	}
	if (values.data == NULL)
		return cel_map(run, NULL, 0);
	return group(run, cel_built_list(&keys), values.data);
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("url(string) kubernetes.URL", make),
	CEL_OVERLOAD("isURL(string) bool", make, .variant = PARSE_TEST),
	CEL_OVERLOAD("kubernetes.URL.getScheme() string", get, .variant = SCHEME),
	CEL_OVERLOAD("kubernetes.URL.getHost() string", get, .variant = HOST),
	CEL_OVERLOAD("kubernetes.URL.getHostname() string", get, .variant = HOSTNAME),
	CEL_OVERLOAD("kubernetes.URL.getPort() string", get, .variant = PORT),
	CEL_OVERLOAD("kubernetes.URL.getEscapedPath() string", get_escaped_path, .variant = PATH),
	CEL_OVERLOAD(
	    "kubernetes.URL.getQuery() map(string, list(string))", get_query, .variant = QUERY),
};

static const struct cel_class *const classes[] = { &class };

const struct cel_library cel_url_library = { LIBRARY(overloads), CLASSES(classes) };
