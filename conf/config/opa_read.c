#include <stdio.h>

#include "conf/config/opa_read.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define DATA_API "/v1/data/"
#define TIMEOUT_MS 2000
#define TIMEOUT_LEAST_MS 10

static void
read_url(const struct scope *scope, const struct node *node, struct config_opa *opa)
{
	struct url url;

	if (!url_read(scope, node, "http", "the agent is asked with none", &url))
		return;
	const char *host = strcmp(url.host, "localhost") == 0 ? "127.0.0.1" : url.host;
	const bool bare = url.rest[0] == '\0' || strcmp(url.rest, "/") == 0;

	if (!url_host_is_loopback(host) || address_parse(slice_of(host), &opa->socket.address) != 0)
		field_error(
		    scope, node, "the agent must be on loopback, as in http://127.0.0.1:8181");
	else if (!bare &&
	    (strncmp(url.rest, DATA_API, strlen(DATA_API)) != 0 ||
	        url.rest[strspn(url.rest, WORD_ALPHANUMERIC "/_-")] != '\0'))
		field_error(scope, node,
		    "url takes no path, or that of a decision, such as " DATA_API
		    "nova/authz/allow");
	else if (strlen(url.rest) >= sizeof(opa->path))
		field_error(
		    scope, node, "the path is longer than %zu bytes", sizeof(opa->path) - 1);
	else if (!bare)
		snprintf(opa->path, sizeof(opa->path), "%s", url.rest);
	opa->socket.port = url.port;
}

void
config_read_opa(const struct scope *scope, const struct node *map, struct config_opa *opa)
{
	if (map != NULL && map->kind == NODE_SCALAR) {
		field_error(
		    scope, map, "opa needs a mapping, such as { url: \"http://127.0.0.1:8181\" }");
		return;
	}
	if (!field_map(scope, map, WORDS("url", "timeout")))
		return;
	*opa = (struct config_opa){ .path = DATA_API "nova/authz/allow", .timeout = TIMEOUT_MS };
	read_url(scope, field_require(scope, map, "url"), opa);
	field_duration(scope, field_find(map, "timeout"), TIMEOUT_LEAST_MS, &opa->timeout);
}
