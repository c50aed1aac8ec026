#include <stdlib.h>

#include <jansson.h>

#include "conf/http/syntax.h"
#include "proxy/protocol/aws_key.h"

static const struct {
	const char *name;
	enum aws_part part;
} names[] = {
	{ "aws_access_key_id", AWS_KEY_ID },
	{ "aws_secret_access_key", AWS_SECRET },
	{ "aws_session_token", AWS_TOKEN },
	{ "AccessKeyId", AWS_KEY_ID },
	{ "SecretAccessKey", AWS_SECRET },
	{ "SessionToken", AWS_TOKEN },
	{ "Token", AWS_TOKEN },
};

static struct slice
trim(struct slice text)
{
	while (text.length > 0 && strchr(" \t\r\n", text.data[0]) != NULL)
		text = slice_after(text, 1);
	while (text.length > 0 && strchr(" \t\r\n", text.data[text.length - 1]) != NULL)
		text.length--;
	return text;
}

/* A setting that is no part of a key, such as a region, is passed over. */
static const char *
take(struct aws_key *key, struct slice name, struct slice value)
{
	for (size_t i = 0; i < COUNT(names) && value.length > 0; i++) {
		char **part = &key->parts[names[i].part];

		if (!slice_equal_folded(name, slice_of(names[i].name)))
			continue;
		if (*part != NULL)
			return "a part of the key is given twice";
		if (!syntax_all(value, names[i].part == AWS_KEY_ID ? SYNTAX_TOKEN : SYNTAX_TEXT))
			return "a part of the key has a character that it cannot have";
		*part = strndup(value.data, value.length);
		if (*part == NULL)
			return "out of memory";
	}
	return NULL;
}

static const char *
read_json(struct slice text, struct aws_key *key)
{
	json_t *root = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
	json_t *object = json_object_get(root, "Credentials"), *value;
	const char *fault = root == NULL ? "it is not valid JSON" : NULL, *name;

	if (object == NULL)
		object = json_object_get(root, "AccessKey");
	if (object == NULL)
		object = root;
	json_object_foreach (object, name, value) {
		if (fault == NULL && json_is_string(value))
			fault = take(key, slice_of(name), trim(slice_of(json_string_value(value))));
	}
	json_decref(root);
	return fault;
}

static bool
is_default(struct slice section)
{
	return slice_equal_folded(section, SLICE("[default]"));
}

static const char *
read_setting(struct slice line, struct aws_key *key)
{
	struct slice name;

	if (syntax_starts_with(line, SLICE("export ")))
		line = slice_after(line, strlen("export "));
	syntax_cut(&line, '=', &name);
	line = trim(line);
	if (line.length >= 2 && (line.data[0] == '"' || line.data[0] == '\'') &&
	    line.data[line.length - 1] == line.data[0])
		line = (struct slice){ line.data + 1, line.length - 2 };
	return take(key, trim(name), line);
}

/* A comment needs no care, since its name is none that take() knows. */
static const char *
read_profiles(struct slice text, struct aws_key *key)
{
	const char *fault = NULL;
	size_t sections = 0;
	bool has_default = false, wanted = true;
	struct slice line;

	for (struct slice rest = text; rest.length > 0;) {
		syntax_cut(&rest, '\n', &line);
		sections += syntax_starts_with(trim(line), SLICE("["));
		has_default |= is_default(trim(line));
	}
	if (sections > 1 && !has_default)
		return "it has several profiles, and none is [default]";
	while (text.length > 0 && fault == NULL) {
		syntax_cut(&text, '\n', &line);
		line = trim(line);
		if (syntax_starts_with(line, SLICE("[")))
			wanted = sections == 1 || is_default(line);
		else if (wanted)
			fault = read_setting(line, key);
	}
	return fault;
}

const char *
aws_key_parse(struct slice text, struct aws_key *key)
{
	*key = (struct aws_key){ 0 };
	text = trim(text);

	const char *fault =
	    syntax_starts_with(text, SLICE("{")) ? read_json(text, key) : read_profiles(text, key);
	if (fault == NULL && key->parts[AWS_KEY_ID] == NULL)
		fault = "it has no aws_access_key_id or AccessKeyId";
	if (fault == NULL && key->parts[AWS_SECRET] == NULL)
		fault = "it has no aws_secret_access_key or SecretAccessKey";
	if (fault != NULL)
		aws_key_free(key);
	return fault;
}

void
aws_key_free(struct aws_key *key)
{
	for (size_t i = 0; i < AWS_PARTS; i++) {
		if (key->parts[i] != NULL)
			explicit_bzero(key->parts[i], strlen(key->parts[i]));
		free(key->parts[i]);
		key->parts[i] = NULL;
	}
}
