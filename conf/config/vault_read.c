#include <stdio.h>
#include <strings.h>

#include "conf/config/vault_read.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SECOND UINT64_C(1000)
#define REFRESH_LEAST_MS 100
#define TOKEN_ADVICE "the token is the file " CONFIG_VAULT_FOLDER "/token in secrets_dir"
#define SECRET_ID_ADVICE \
	"give role_id; the secret id is the file " CONFIG_VAULT_FOLDER "/secret_id in secrets_dir"

static void
read_url(const struct scope *scope, const struct node *node, struct config_vault *vault)
{
	const bool plain = node != NULL && strncasecmp(node->text, "http://", 7) == 0;
	struct url url;

	if (!url_read(scope, node, plain ? "http" : "https", TOKEN_ADVICE, &url))
		return;
	const bool local = strcmp(url.host, "localhost") == 0;
	const bool ipv6 = strchr(url.host, ':') != NULL;

	/* No name server has a say in where a token goes unencrypted. */
	snprintf(vault->host, sizeof(vault->host), "%s", plain && local ? "127.0.0.1" : url.host);
	vault->port = url.port;
	snprintf(vault->url, sizeof(vault->url), "%s://%s%s%s:%u", plain ? "http" : "https",
	    ipv6 ? "[" : "", url.host, ipv6 ? "]" : "", url.port);
	if (plain && !url_host_is_loopback(vault->host))
		field_error(scope, node, "url must start with https://, unless it is on loopback");
	else if (url.rest[0] != '\0' && strcmp(url.rest, "/") != 0)
		field_error(
		    scope, node, "url takes no path; write https://HOST:8200, and set mount");
}

/* Vault's own tools print these with a final slash. One with no default may be empty. */
static void
read_steps(const struct scope *scope, const struct node *node, char steps[CONFIG_VAULT_NAME_SIZE])
{
	if (node == NULL ||
	    (node->kind == NODE_SCALAR && node->text[0] == '\0' && steps[0] == '\0'))
		return;
	const char *text = field_text(scope, node, CONFIG_VAULT_NAME_SIZE);

	if (text == NULL)
		return;
	const bool required = steps[0] != '\0';
	text += text[0] == '/';
	size_t length = strlen(text);
	length -= length > 0 && text[length - 1] == '/';
	snprintf(steps, CONFIG_VAULT_NAME_SIZE, "%.*s", (int)length, text);
	if ((required || length > 0) && !word_is_steps(steps))
		field_error(scope, node, "%s takes " WORD_STEPS_ADVICE, node->key);
}

static void
read_role(const struct scope *scope, const struct node *map, struct config_vault *vault)
{
	const struct node *role = field_given(map, "role_id"),
	                  *mount = field_given(map, "approle_mount");
	const char *text = field_text(scope, role, sizeof(vault->role_id));

	if (text != NULL && !word_made_of(text, WORD_TOKEN "/:@="))
		field_error(scope, role, "role_id takes one word, with no quote or backslash");
	else if (text != NULL)
		snprintf(vault->role_id, sizeof(vault->role_id), "%s", text);
	read_steps(scope, mount, vault->approle_mount);
	if (mount != NULL && role == NULL)
		field_error(scope, mount, "approle_mount needs role_id");
}

static void
read_roots(const struct scope *scope, const struct node *node, const char *folder,
    struct config_vault *vault)
{
	const char *name = field_text(scope, node, sizeof(vault->ca));

	if (name != NULL &&
	    (size_t)snprintf(vault->ca, sizeof(vault->ca), "%s%s%s", name[0] == '/' ? "" : folder,
	        name[0] == '/' ? "" : "/", name) >= sizeof(vault->ca))
		field_error(
		    scope, node, "the path of ca is longer than %d bytes", CONFIG_PATH_SIZE - 1);
}

/* Returns whether there was any. No fault repeats a value. */
static bool
refuse_secrets(const struct scope *scope, const struct node *map)
{
	bool found = false;

	for (const char *const *key = WORDS("token", "token_file", "secret_id", "secret_id_file");
	     *key != NULL; key++) {
		const struct node *node = field_find(map, *key);

		if (node != NULL)
			field_error(scope, node, "%s cannot stand here; %s", *key,
			    (*key)[0] == 't' ? TOKEN_ADVICE : SECRET_ID_ADVICE);
		found |= node != NULL;
	}
	return found;
}

void
config_read_vault(const struct scope *scope, const struct node *map, const char *folder,
    struct config_vault *vault)
{
	const char *const *keys = WORDS("url", "mount", "prefix", "namespace", "role_id",
	    "approle_mount", "refresh", "max_stale", "ca");

	if (map != NULL && map->kind == NODE_SCALAR) {
		field_error(scope, map,
		    "vault needs a mapping, such as { url: \"https://vault.example:8200\" }");
		return;
	}
	if (!field_map(scope, map, refuse_secrets(scope, map) ? NULL : keys))
		return;
	*vault = (struct config_vault){ .mount = "secret",
		.approle_mount = "approle",
		.refresh = 30 * SECOND,
		.max_stale = 3600 * SECOND };
	read_url(scope, field_require(scope, map, "url"), vault);
	read_steps(scope, field_given(map, "mount"), vault->mount);
	if (field_given(map, "prefix") == NULL)
		snprintf(vault->prefix, sizeof(vault->prefix), "nova");
	read_steps(scope, field_given(map, "prefix"), vault->prefix);
	read_steps(scope, field_given(map, "namespace"), vault->namespace);
	read_role(scope, map, vault);
	field_duration(scope, field_given(map, "refresh"), REFRESH_LEAST_MS, &vault->refresh);
	field_duration(scope, field_given(map, "max_stale"), SECOND, &vault->max_stale);
	read_roots(scope, field_given(map, "ca"), folder, vault);
}
