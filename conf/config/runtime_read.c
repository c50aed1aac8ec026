#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/config/runtime_read.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

static bool
climbs(const char *path)
{
	const size_t length = strlen(path);

	return strstr(path, "/../") != NULL ||
	    (length >= 3 && strcmp(path + length - 3, "/..") == 0);
}

static int
read_cgroup_root(const struct scope *scope, const struct node *node, char root[CONFIG_PATH_SIZE])
{
	const char *text = field_text(scope, node, CONFIG_PATH_SIZE);

	if (text == NULL)
		return 0;
	if (text[0] != '/' || climbs(text) || word_has_control(text)) {
		field_error(scope, node,
		    "cgroup_root needs an absolute path with no \"..\", "
		    "such as /sys/fs/cgroup/system.slice");
		return 0;
	}
	char *path = config_join_path("", text);
	if (path == NULL)
		return -ENOMEM;
	memcpy(root, path, strlen(path) + 1);
	free(path);
	return 0;
}

static void
read_feed(const struct scope *scope, const struct node *node, struct config_feed *feed)
{
	const char *text = field_text(scope, node, URL_SIZE);
	struct url url;

	if (text == NULL)
		return;
	const int error = url_parse_authority(slice_of(text), 0, &url);

	/* No fault repeats the text, which may be a URL with a password. */
	if (strpbrk(text, "/@") != NULL)
		field_error(scope, node,
		    "fetch takes HOST or HOST:PORT, with no scheme, user, path or prefix length");
	else if (strchr(text, '*') != NULL)
		field_error(scope, node, "fetch takes no wildcard; name each host");
	else if (error == -ERANGE)
		field_error(scope, node, "a port in fetch must be from 1 to %d", UINT16_MAX);
	else if (error != 0)
		field_error(scope, node,
		    "fetch needs a host name or an address, such as feeds.example.com:8443 "
		    "or \"[2001:db8::1]\"");
	else {
		memcpy(feed->host, url.host, strlen(url.host) + 1);
		feed->port = url.port;
	}
}

static int
read_feeds(const struct scope *scope, const struct node *list, struct config_runtime *runtime)
{
	const size_t count = field_count(list);

	if (count > CONFIG_FEEDS_MAX)
		field_error(scope, list, "fetch may name at most %d hosts", CONFIG_FEEDS_MAX);
	if (count == 0 || count > CONFIG_FEEDS_MAX)
		return 0;
	if ((runtime->feeds = calloc(count, sizeof(*runtime->feeds))) == NULL)
		return -ENOMEM;
	runtime->feed_count = (uint32_t)count;
	for (size_t i = 0; i < count; i++)
		read_feed(scope, field_item(list, i), &runtime->feeds[i]);
	return 0;
}

static void
read_target(const struct scope *scope, const struct node *node, struct config_push *push)
{
	const char *text = field_text(scope, node, URL_SIZE);
	struct url url;

	if (text == NULL)
		return;
	if (strpbrk(text, "/@*") != NULL || url_parse_authority(slice_of(text), 0, &url) != 0 ||
	    url.port == 0) {
		field_error(scope, node,
		    "target takes HOST:PORT with no scheme, such as collector.example.com:9443");
		return;
	}
	memcpy(push->host, url.host, strlen(url.host) + 1);
	push->port = url.port;
}

static void
read_push(const struct scope *scope, const struct node *map, struct config_push *push)
{
	static const char *const keys[PUSH_FILES] = { "ca", "certificate", "key" };
	static const char *const defaults[PUSH_FILES] = { "ca.crt", "tls.crt", "tls.key" };

	if (!field_map(scope, map, WORDS("target", "ca", "certificate", "key")))
		return;
	read_target(scope, field_require(scope, map, "target"), push);
	for (size_t i = 0; i < PUSH_FILES; i++) {
		const struct node *node = field_given(map, keys[i]);
		const char *name = field_text(scope, node, CONFIG_PUSH_NAME_SIZE);

		if (name != NULL &&
		    (name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL ||
		        word_has_control(name)))
			field_error(scope, node,
			    "%s takes the name of a file in " CONFIG_PUSH_FOLDER
			    " in secrets_dir, such as %s",
			    keys[i], defaults[i]);
		snprintf(
		    push->files[i], CONFIG_PUSH_NAME_SIZE, "%s", name != NULL ? name : defaults[i]);
	}
}

int
config_read_runtime(
    const struct scope *scope, const struct node *map, struct config_runtime *runtime)
{
	if (!field_map(scope, map, WORDS("hooks", "cgroup_root", "fetch", "push")))
		return 0;
	runtime->hooks = field_choice(scope, field_given(map, "hooks"),
	    WORDS("auto", "lsm", "fmod_ret", "none"), CONFIG_HOOKS_AUTO);
	if (read_cgroup_root(scope, field_given(map, "cgroup_root"), runtime->cgroup_root) != 0)
		return -ENOMEM;
	read_push(scope, field_given(map, "push"), &runtime->push);
	return read_feeds(scope, field_given(map, "fetch"), runtime);
}
