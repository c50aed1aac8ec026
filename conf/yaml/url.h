/* A URL in an operator's file, for a server that the supervisor itself calls. */
#ifndef CONF_YAML_URL_H
#define CONF_YAML_URL_H

#include "conf/yaml/field.h"

#define URL_SIZE 2048

struct url {
	char host[HOST_SIZE]; /* lower case, no final dot, no brackets */
	uint16_t port;
	const char *rest; /* the path and the query, or ""; it lives as long as the tree */
};

/*
 * A getter, as in field.h, for "http" or "https". No fault repeats the text, which may hold a
 * password; the advice says where one belongs.
 */
bool url_read(const struct scope *scope, const struct node *node, const char *scheme,
    const char *advice, struct url *url);
/* The same for an http or https URL from elsewhere. Returns what is wrong with it, or NULL. */
const char *url_parse(const char *text, struct url *url);
/* HOST or HOST:PORT, with the port to assume. Gives -ERANGE for a bad port. */
int url_parse_authority(struct slice text, uint64_t port, struct url *url);
/* Only an address can be: a name server has no say. */
bool url_host_is_loopback(const char *host);

#endif
