/* The files that a policy names, which lie beside it. */
#include <errno.h>
#include <limits.h>

#include "conf/policy/reader.h"

#define INLINE_SIZE ((size_t)1 << 20)

static const char *
take_inline(struct reader *reader, const struct node *node, struct buffer *contents)
{
	if (strpbrk(node->text, "{\n") == NULL)
		field_error(&reader->scope, node,
		    "a director reads no files; give the text itself, after \"%s: |\"", node->key);
	else if (strstr(node->text, "PRIVATE KEY-----") != NULL)
		field_error(
		    &reader->scope, node, "%s holds a private key; leave that out", node->key);
	else if (buffer_append_slice(contents, slice_of(node->text)) == 0)
		return node->key;
	return NULL;
}

const char *
reader_load(
    struct reader *reader, const struct node *node, const char *suffixes, struct buffer *contents)
{
	const bool inline_text = reader->source->read_file == NULL;
	const char *name = field_text(&reader->scope, node, inline_text ? INLINE_SIZE : PATH_MAX);
	struct buffer joined = { 0 };

	if (name == NULL)
		return NULL;
	if (inline_text)
		return take_inline(reader, node, contents);
	const char *slash = name[0] == '/' ? NULL : strrchr(node->place.file, '/');

	buffer_printf(&joined, "%.*s%s", slash ? (int)(slash + 1 - node->place.file) : 0,
	    node->place.file, name);
	const char *path = arena_text(reader->scratch, buffer_slice(&joined));
	const int error = reader->source->read_file(reader->source->context, path, contents);

	buffer_free(&joined);
	if (error == -EXDEV)
		field_error(&reader->scope, node,
		    "novad does not read %s; put it beside the policy or the config", path);
	else if (error == -EMEDIUMTYPE)
		field_error(&reader->scope, node,
		    "novad does not read %s; give it a name that ends in %s", path, suffixes);
	else if (error != 0)
		field_error(
		    &reader->scope, node, "cannot read %s: %s", path, strerrordesc_np(-error));
	return error == 0 ? path : NULL;
}

struct slice
reader_keep_bytes(struct reader *reader, struct slice bytes)
{
	return (struct slice){ arena_text(&reader->policy->arena, bytes), bytes.length };
}

struct policy_url
read_url(struct reader *reader, const struct node *node, const char *advice)
{
	struct url url;

	if (!url_read(&reader->scope, node, "https", advice, &url))
		return (struct policy_url){ 0 };
	return (struct policy_url){ reader_keep(reader, node->text), reader_keep(reader, url.host),
		url.port };
}
