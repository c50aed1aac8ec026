#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/config/config.h"
#include "conf/director/child/config.h"
#include "conf/director/store/process.h"
#include "conf/yaml/field.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"

#define DEFAULT_PORT 7443
#define DEFAULT_STATE_DIR "/var/lib/nova-director"
#define PATH_ROOM (PATH_MAX - 64) /* leaves room for the names of files in a folder */
#define DATABASE_PATIENCE_MAX 3600000

enum setting_type {
	SETTING_DURATION,
	SETTING_NUMBER,
	SETTING_FLAG,
	SETTING_TEXT,
};

static const struct setting {
	enum setting_type type;
	const char *section, *name;
	size_t offset;
	uint64_t fallback, least, most;
	const char *text;
} settings[] = {
#define SETTING(type, section, name, ...) \
	{ type, #section, #name, offsetof(struct director_config, section##_##name), __VA_ARGS__ },
#define DURATION(section, name, ...) SETTING(SETTING_DURATION, section, name, __VA_ARGS__, 0, NULL)
#define NUMBER(section, name, ...) SETTING(SETTING_NUMBER, section, name, __VA_ARGS__, NULL)
#define FLAG(section, name, ...) SETTING(SETTING_FLAG, section, name, __VA_ARGS__, 0, 0, NULL)
#define TEXT(section, name, ...) SETTING(SETTING_TEXT, section, name, 0, 0, 0, __VA_ARGS__)
#include "conf/director/child/settings.h"
};

static const char *const plain_keys[] = { "listen", "state_dir", "database", "seal", "trust_domain",
	"names" };

static void
check_keys(const struct scope *scope, const struct node *root)
{
	const char *keys[COUNT(plain_keys) + COUNT(settings) + 1] = { NULL };
	size_t count = COUNT(plain_keys);

	memcpy(keys, plain_keys, sizeof(plain_keys));
	for (size_t i = 0; i < COUNT(settings); i++) {
		const char *names[COUNT(settings) + 1] = { NULL };
		size_t found = 0, last = 0;

		for (size_t j = 0; j < COUNT(settings); j++) {
			if (strcmp(settings[j].section, settings[i].section) == 0)
				names[found++] = settings[last = j].name;
		}
		/* Once for each section. */
		if (last == i) {
			keys[count++] = settings[i].section;
			field_map(scope, field_given(root, settings[i].section), names);
		}
	}
	field_map(scope, root, keys);
}

static void
read_settings(const struct scope *scope, const struct node *root, struct director_config *config)
{
	for (const struct setting *each = settings; each < settings + COUNT(settings); each++) {
		const struct node *node = field_given(field_given(root, each->section), each->name);
		void *value = (char *)config + each->offset;

		if (each->type == SETTING_DURATION) {
			*(uint64_t *)value = each->fallback;
			field_duration(scope, node, each->least, value);
		} else if (each->type == SETTING_NUMBER) {
			*(uint32_t *)value = (uint32_t)each->fallback;
			field_number(
			    scope, node, (uint32_t)each->least, (uint32_t)each->most, value);
		} else if (each->type == SETTING_TEXT) {
			const char *text = field_text(scope, node, HOST_SIZE);

			snprintf(value, HOST_SIZE, "%s", text != NULL ? text : each->text);
		} else {
			*(bool *)value = each->fallback != 0;
			field_flag(scope, node, value);
		}
	}
	if (config->timeouts_database > DATABASE_PATIENCE_MAX)
		field_error(scope, field_given(field_given(root, "timeouts"), "database"),
		    "database may be at most 1h");
	if (config->vpc_vni_start > config->vpc_vni_end)
		field_error(scope, field_given(root, "vpc"), "vni_start, %u, is above vni_end, %u",
		    config->vpc_vni_start, config->vpc_vni_end);
	if (config->vpc_public_pool[0] != '\0' && !word_is_label(slice_of(config->vpc_public_pool)))
		field_error(scope, field_given(field_given(root, "vpc"), "public_pool"),
		    "public_pool needs the name of an IPAMPool");
}

static void
read_path(
    const struct scope *scope, const struct node *node, const char *folder, char path[PATH_MAX])
{
	const char *name = field_text(scope, node, PATH_ROOM);

	if (name == NULL)
		return;

	char *joined = config_join_path(folder, name);
	if (joined == NULL)
		log_fatal("out of memory");
	if (strlen(joined) >= PATH_ROOM)
		field_error(scope, node, "the path of %s is longer than %d bytes", node->key,
		    PATH_ROOM - 1);
	else
		snprintf(path, PATH_MAX, "%s", joined);
	free(joined);
}

/* No fault repeats the text, which may hold a password. */
static void
read_database(const struct scope *scope, const struct node *node, struct director_config *config)
{
	const char *url = field_text(scope, node, PATH_MAX);

	if (url == NULL) {
		snprintf(
		    config->database, PATH_MAX, "%.*s/director.db", PATH_ROOM, config->state_dir);
		return;
	}
	if (!store_is_postgres(url)) {
		field_error(scope, node,
		    "database needs a postgresql:// URL; leave it out for SQLite in state_dir");
		return;
	}
	/* Else libpq would take part of the password for the host, and show it in errors. */
	const char *rest = strstr(url, "//") + 2;
	const char *at = memrchr(rest, '@', strcspn(rest, "?"));
	if (at != NULL && rest + strcspn(rest, "/@") != at)
		field_error(scope, node,
		    "in the database's URL, write \"@\" in a name or password as %%40, and \"/\" "
		    "as %%2F");
	snprintf(config->database, PATH_MAX, "%s", url);
	config->postgres = true;
}

static void
read_listen(const struct scope *scope, const struct node *node, struct director_config *config)
{
	const char *text = field_text(scope, node, HOST_SIZE);
	struct config_socket socket = { 0 };

	if (config_parse_socket(
	        slice_of(text != NULL ? text : "127.0.0.1"), DEFAULT_PORT, &socket) != 0)
		field_error(scope, node,
		    "listen needs an IP address and a port, such as 0.0.0.0:7443 or \"[::]:7443\", "
		    "not \"%.64s\"",
		    text);
	config->listen = socket.address;
	config->port = socket.port;
}

static void
read_names(const struct scope *scope, const struct node *list, struct director_config *config)
{
	if (field_count(list) > DIRECTOR_NAMES_MAX) {
		field_error(scope, list, "names may have at most %d entries", DIRECTOR_NAMES_MAX);
		return;
	}
	for (size_t i = 0; i < field_count(list); i++) {
		const char *text = field_text(scope, field_item(list, i), HOST_SIZE);
		char *name = config->names[config->name_count++];
		struct address address;

		if (text == NULL)
			continue;
		if (address_parse(slice_of(text), &address) == 0)
			address_format(&address, name);
		else if (word_host(slice_of(text), name) != 0)
			field_error(scope, field_item(list, i),
			    "\"%.64s\" is not a host name or an IP address", text);
	}
}

static void
read_root(const struct scope *scope, const struct node *root, const char *folder,
    struct director_config *config)
{
	const char *domain = field_text(scope, field_given(root, "trust_domain"), HOST_SIZE);

	check_keys(scope, root);
	read_listen(scope, field_given(root, "listen"), config);
	read_path(scope, field_given(root, "state_dir"), folder, config->state_dir);
	read_path(scope, field_given(root, "seal"), folder, config->seal);
	read_database(scope, field_given(root, "database"), config);
	read_names(scope, field_given(root, "names"), config);
	read_settings(scope, root, config);
	if (domain != NULL && !word_made_of(domain, WORD_LOWER WORD_DIGITS ".-_"))
		field_error(scope, field_given(root, "trust_domain"),
		    "trust_domain may hold only lower-case letters, digits, \".\", \"-\" and "
		    "\"_\"");
	snprintf(
	    config->trust_domain, HOST_SIZE, "%s", domain != NULL ? domain : CONFIG_DEFAULT_DOMAIN);
}

int
director_config_read(
    struct director_config *config, const char *file, struct slice text, struct report *report)
{
	const struct scope scope = { report, NULL, NULL };
	const uint32_t errors = report->errors;
	const struct node *root = NULL;
	struct tree tree = { 0 };
	char path[PATH_MAX];

	*config = (struct director_config){ .state_dir = DEFAULT_STATE_DIR };
	snprintf(path, sizeof(path), "%s", file);
	if (tree_parse(&tree, file, text, report) == 0) {
		for (size_t i = 0; i < tree.count; i++) {
			if (tree.documents[i].kind == NODE_NULL)
				continue;
			if (root != NULL)
				field_error(
				    &scope, &tree.documents[i], "the config is one document");
			else
				root = &tree.documents[i];
		}
		read_root(&scope, root, dirname(path), config);
	}
	tree_free(&tree);
	return report->errors > errors ? -EINVAL : 0;
}

const char *
director_config_fixed_change(const struct director_config *old, const struct director_config *new)
{
	if (!address_equal(&old->listen, &new->listen) || old->port != new->port)
		return "listen";
	if (strcmp(old->state_dir, new->state_dir) != 0)
		return "state_dir";
	if (strcmp(old->database, new->database) != 0)
		return "database";
	if (strcmp(old->seal, new->seal) != 0)
		return "seal";
	if (strcmp(old->trust_domain, new->trust_domain) != 0)
		return "trust_domain";
	if (memcmp(old->names, new->names, sizeof(old->names)) != 0)
		return "names";
	return old->timeouts_database != new->timeouts_database ? "timeouts.database" : NULL;
}
