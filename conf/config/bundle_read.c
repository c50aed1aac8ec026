#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "conf/config/bundle_read.h"
#include "conf/yaml/url.h"
#include "privsep/slice.h"

#define SECOND UINT64_C(1000)
#define INTERVAL_LEAST_MS 100
#define WAIT_MOST_MS (3600 * SECOND)
#define TOKEN_ADVICE \
	"set auth: bearer, and put the token in " CONFIG_BUNDLE_FOLDER "/token in secrets_dir"

_Static_assert(CONFIG_BUNDLE_URL_SIZE >= URL_SIZE, "any URL fits");

char *
config_read_path(const struct scope *scope, const struct node *node, const char *folder)
{
	const char *name = field_text(scope, node, CONFIG_PATH_SIZE);

	if (name == NULL)
		return NULL;
	if (strstr(name, "-----") != NULL) {
		field_error(scope, node, "name a file here, and put the PEM text in that");
		return NULL;
	}
	char *path = config_join_path(folder, name);
	if (path != NULL && strlen(path) < CONFIG_PATH_SIZE)
		return path;
	field_error(scope, node, "the path is longer than %d bytes", CONFIG_PATH_SIZE - 1);
	free(path);
	return NULL;
}

static void
read_keys(const struct scope *scope, const struct node *map, const char *folder,
    struct config_bundle *bundle)
{
	const struct node *keys = field_given(map, "keys");

	if (field_count(keys) == 0 || field_count(keys) > CONFIG_BUNDLE_KEYS_MAX) {
		field_error(scope, keys != NULL ? keys : map,
		    "bundle needs keys: from 1 to %d files with the public keys that may sign it",
		    CONFIG_BUNDLE_KEYS_MAX);
		return;
	}
	for (size_t i = 0; i < field_count(keys); i++)
		bundle->keys[i] = config_read_path(scope, field_item(keys, i), folder);
}

/* A bundle is signed, so plain HTTP will do for all but a token. */
static void
read_url(const struct scope *scope, const struct node *map, struct config_bundle *bundle)
{
	const struct node *node = field_given(map, "url");
	const bool plain = node->kind == NODE_SCALAR && strncasecmp(node->text, "http://", 7) == 0;
	struct url url;

	if (!url_read(scope, node, plain ? "http" : "https", TOKEN_ADVICE, &url))
		return;
	snprintf(bundle->url, sizeof(bundle->url), "%s", node->text);
	snprintf(bundle->host, sizeof(bundle->host), "%s",
	    strcmp(url.host, "localhost") == 0 ? "127.0.0.1" : url.host);
	bundle->port = url.port;
	if (plain && bundle->bearer && !url_host_is_loopback(bundle->host))
		field_error(
		    scope, node, "with a token, url must start with https://, or be on loopback");
	if (plain && bundle->ca != NULL)
		field_error(scope, node, "with a ca, url must start with https://");
}

static void
read_server(const struct scope *scope, const struct node *map, const char *folder,
    struct config_bundle *bundle)
{
	bundle->source = SOURCE_BUNDLE_URL;
	bundle->interval = 10 * SECOND;
	bundle->wait = 30 * SECOND;
	bundle->bearer =
	    field_choice(scope, field_given(map, "auth"), WORDS("none", "bearer"), 0) == 1;
	bundle->ca = config_read_path(scope, field_given(map, "ca"), folder);
	read_url(scope, map, bundle);
	field_duration(scope, field_given(map, "interval"), INTERVAL_LEAST_MS, &bundle->interval);
	if (field_duration(scope, field_given(map, "wait"), 0, &bundle->wait) &&
	    (bundle->wait % SECOND != 0 || bundle->wait > WAIT_MOST_MS))
		field_error(scope, field_given(map, "wait"), "wait takes whole seconds, up to 1h");
}

static void
read_file(
    const struct scope *scope, const struct node *map, const char *folder, struct config *config)
{
	char *path = config_read_path(scope, field_given(map, "file"), folder);

	config->bundle.source = SOURCE_BUNDLE_FILE;
	if (path != NULL) {
		free(config->policy);
		config->policy = path;
	}
	for (const char *const *key = WORDS("ca", "auth", "interval", "wait"); *key != NULL;
	     key++) {
		if (field_given(map, *key) != NULL)
			field_error(scope, field_given(map, *key),
			    "%s goes with url; a file is read at each reload", *key);
	}
}

void
config_read_bundle(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	/* Left empty, it is an error: the node must not fall back to unsigned files unasked. */
	const struct node *map = field_find(root, "bundle");

	if (map == NULL)
		return;
	if (map->kind != NODE_MAP) {
		field_error(scope, map,
		    "bundle needs a mapping, such as { file: bundle.tar.gz, keys: [policy.pub] }");
		return;
	}
	if (field_find(map, "token") != NULL)
		field_error(
		    scope, field_find(map, "token"), "token cannot stand here; " TOKEN_ADVICE);
	else
		field_map(
		    scope, map, WORDS("file", "url", "keys", "ca", "auth", "interval", "wait"));
	if (field_given(root, "policy") != NULL)
		field_error(scope, field_given(root, "policy"),
		    "the bundle is the policy, so remove one of them");
	read_keys(scope, map, folder, &config->bundle);
	if ((field_given(map, "file") != NULL) == (field_given(map, "url") != NULL))
		field_error(scope, map, "bundle needs either file or url");
	else if (field_given(map, "url") != NULL)
		read_server(scope, map, folder, &config->bundle);
	else
		read_file(scope, map, folder, config);
}
