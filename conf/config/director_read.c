#include <stdio.h>
#include <stdlib.h>

#include "conf/config/bundle_read.h"
#include "conf/config/director_read.h"
#include "conf/config/vm_read.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"

#define CPUS_MAX 65536
#define PODS_DEFAULT 256
#define PODS_MOST 4096
#define VM_OVERHEAD_DEFAULT 192
#define LABEL_LETTERS WORD_ALPHANUMERIC "./-_"
#define RETRY_DEFAULT_MS 5000
#define RETRY_LEAST_MS 10
#define TOKEN_ADVICE "put the join token in " CONFIG_DIRECTOR_FOLDER "/token in secrets_dir"

static void
read_server(const struct scope *scope, const struct node *item, struct config_director *director)
{
	struct config_feed *server = &director->servers[director->server_count];
	struct url url;

	if (!url_read(scope, item, "https", TOKEN_ADVICE, &url))
		return;
	/* The URL that novactl is given may be pasted here. */
	if (url.rest[0] != '\0' && strcmp(url.rest, "/") != 0 &&
	    strcmp(url.rest, "/graphql") != 0) {
		field_error(scope, item, "a director's url has no path: https://HOST:PORT");
		return;
	}
	snprintf(server->host, sizeof(server->host), "%s",
	    strcmp(url.host, "localhost") == 0 ? "127.0.0.1" : url.host);
	server->port = url.port;
	director->server_count++;
}

static void
read_servers(const struct scope *scope, const struct node *map, struct config_director *director)
{
	const struct node *list = field_given(map, "url");

	if (field_count(list) == 0 || field_count(list) > CONFIG_DIRECTORS_MAX) {
		field_error(scope, list != NULL ? list : map,
		    "director needs url: from 1 to %d, such as https://director.example.com:7443",
		    CONFIG_DIRECTORS_MAX);
		return;
	}
	for (size_t i = 0; i < field_count(list); i++)
		read_server(scope, field_item(list, i), director);
}

static void
read_path(const struct scope *scope, const struct node *node, const char *folder,
    char path[CONFIG_PATH_SIZE])
{
	char *joined = config_read_path(scope, node, folder);

	if (joined != NULL)
		snprintf(path, CONFIG_PATH_SIZE, "%s", joined);
	free(joined);
}

static void
read_labels(const struct scope *scope, const struct node *map, struct config_director *director)
{
	if (!field_map(scope, map, NULL))
		return;
	if (map->count > CONFIG_LABELS_MAX)
		field_error(scope, map, "labels has more than %d entries", CONFIG_LABELS_MAX);
	for (size_t i = 0; i < map->count && i < CONFIG_LABELS_MAX; i++) {
		const struct node *entry = &map->items[i];
		struct config_label *label = &director->labels[director->label_count++];
		const char *value = field_text(scope, entry, NAME_SIZE);

		if (value == NULL)
			continue;
		if (strlen(entry->key) >= NAME_SIZE || !word_made_of(entry->key, LABEL_LETTERS) ||
		    !word_made_of(value, LABEL_LETTERS))
			field_error(scope, entry,
			    "a label's key and value are each up to %d letters, digits and "
			    "\"./-_\"",
			    NAME_SIZE - 1);
		snprintf(label->key, sizeof(label->key), "%s", entry->key);
		snprintf(label->value, sizeof(label->value), "%s", value);
	}
}

static void
read_memory(const struct scope *scope, const struct node *node, uint32_t *mebibytes)
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text != NULL && config_parse_memory(text, mebibytes) != 0)
		field_error(
		    scope, node, "%s needs " VM_MEMORY_ADVICE ", not \"%s\"", node->key, text);
}

static void
read_room(const struct scope *scope, const struct node *map, struct config_director *director)
{
	read_memory(scope, field_given(map, "memory"), &director->memory);
	director->vm_overhead = VM_OVERHEAD_DEFAULT;
	read_memory(scope, field_given(map, "vm_overhead"), &director->vm_overhead);
	field_number(scope, field_given(map, "cpus"), 1, CPUS_MAX, &director->cpus);
	director->pods = PODS_DEFAULT;
	field_number(scope, field_given(map, "pods"), 0, PODS_MOST, &director->pods);
}

static void
refuse_rivals(const struct scope *scope, const struct node *root, struct config *config)
{
	const struct node *profiles = field_given(root, "profiles");

	for (const char *const *key = WORDS("policy", "bundle"); *key != NULL; key++) {
		if (field_given(root, *key) != NULL)
			field_error(scope, field_given(root, *key),
			    "the director gives the policy, so remove %s or director", *key);
	}
	if (field_given(root, "ca") != NULL)
		field_error(scope, field_given(root, "ca"),
		    "the director signs for pods, so remove ca or director");
	if (!field_map(scope, profiles, WORDS("require", "dir", "keys", "security_keys")))
		return;
	field_flag(scope, field_given(profiles, "require"), &config->profiles.require);
	for (const char *const *key = WORDS("dir", "keys", "security_keys"); *key != NULL; key++) {
		if (field_given(profiles, *key) != NULL)
			field_error(scope, field_given(profiles, *key),
			    "the director gives the profiles, so remove %s", *key);
	}
}

void
config_read_director(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	/* Left empty, it is an error: the node must not fall back to its own files unasked. */
	const struct node *map = field_find(root, "director");
	struct config_director *director = &config->director;

	if (map == NULL)
		return;
	if (map->kind != NODE_MAP) {
		field_error(scope, map,
		    "director needs a mapping, such as "
		    "{ url: \"https://director.example.com:7443\", ca: director.crt }");
		return;
	}
	if (field_find(map, "token") != NULL)
		field_error(
		    scope, field_find(map, "token"), "token cannot stand here; " TOKEN_ADVICE);
	else
		field_map(scope, map,
		    WORDS("url", "ca", "images", "host_image", "sandbox", "labels", "cpus",
		        "memory", "pods", "vm_overhead", "retry"));
	refuse_rivals(scope, root, config);
	config->bundle.source = SOURCE_DIRECTOR;
	config->profiles.enabled = true;
	read_servers(scope, map, director);
	if (field_given(map, "ca") == NULL)
		field_error(scope, map,
		    "director needs ca: a copy of ca.crt from the director's state_dir");
	read_path(scope, field_given(map, "ca"), folder, director->ca);
	if (field_given(map, "images") != NULL)
		read_path(scope, field_given(map, "images"), folder, director->images);
	else
		snprintf(director->images, sizeof(director->images), "%s/images",
		    strcmp(folder, "/") != 0 ? folder : "");
	field_flag(scope, field_given(map, "host_image"), &director->host_image);
	director->sandbox =
	    field_choice(scope, field_given(map, "sandbox"), WORDS("vm", "namespace"), SANDBOX_VM);
	read_labels(scope, field_given(map, "labels"), director);
	read_room(scope, map, director);
	director->retry = RETRY_DEFAULT_MS;
	field_duration(scope, field_given(map, "retry"), RETRY_LEAST_MS, &director->retry);
}
