#include <errno.h>
#include <stdlib.h>

#include "conf/config/dns_read.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define DNS_PORT 53

int
config_parse_socket(struct slice text, uint16_t fallback, struct config_socket *socket)
{
	const char *colon = memrchr(text.data, ':', text.length);
	struct slice host = text;
	uint64_t port = fallback;

	if (address_parse(text, &socket->address) != 0) {
		if (colon != NULL && text.data[text.length - 1] != ']') {
			host.length = (size_t)(colon - text.data);
			if (word_number(slice_after(text, host.length + 1), &port) != 0)
				return -EINVAL;
		}
		if (host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']')
			host = (struct slice){ host.data + 1, host.length - 2 };
		else if (memchr(host.data, ':', host.length) != NULL)
			return -EINVAL;
	}
	if (slice_equal(host, SLICE("localhost")))
		host = SLICE("127.0.0.1");
	socket->port = (uint16_t)port;
	return port == 0 || port > UINT16_MAX ? -EINVAL : address_parse(host, &socket->address);
}

void
config_read_socket(const struct scope *scope, const struct node *node, uint16_t fallback,
    struct config_socket *socket)
{
	const char *text = field_text(scope, node, HOST_SIZE);

	if (text != NULL && config_parse_socket(slice_of(text), fallback, socket) != 0)
		field_error(scope, node, "%s needs an IP address%s, not \"%.64s\"", node->key,
		    fallback != 0 ? ", such as 192.0.2.1, 192.0.2.1:53 or \"[::1]:53\""
		                  : " and a port, such as 127.0.0.1:9464 or \"[::1]:9464\"",
		    text);
}

static void
read_host(
    const struct scope *scope, const struct node *entry, struct hash *seen, struct config *config)
{
	const struct node at_key = { .place = entry->key_place };
	struct config_host host = { 0 };

	if (word_host(slice_of(entry->key), host.name) != 0)
		field_error(scope, &at_key, "\"%.64s\" is not a host name", entry->key);
	else if (hash_get(seen, host.name, strlen(host.name)) != NULL)
		field_error(scope, &at_key, "duplicate host %s; give it one list", host.name);
	else if (field_count(entry) == 0)
		field_error(scope, entry, "%s needs an address, or a list of them", host.name);
	arena_index(seen, host.name, strlen(host.name), entry);
	for (size_t i = 0; i < field_count(entry); i++) {
		if (field_address(scope, field_item(entry, i), &host.address))
			config->hosts[config->host_count++] = host;
	}
}

static int
read_hosts(const struct scope *scope, const struct node *hosts, struct config *config)
{
	struct hash seen = { 0 };
	size_t total = 0;

	if (!field_map(scope, hosts, NULL))
		return 0;
	for (size_t i = 0; i < hosts->count; i++)
		total += field_count(&hosts->items[i]);
	if (total > CONFIG_HOSTS_MAX) {
		field_error(scope, hosts, "hosts has more than %d addresses", CONFIG_HOSTS_MAX);
		return 0;
	}
	if ((config->hosts = calloc(total + 1, sizeof(*config->hosts))) == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < hosts->count; i++)
		read_host(scope, &hosts->items[i], &seen, config);
	hash_free(&seen, NULL);
	return 0;
}

int
config_read_dns(const struct scope *scope, const struct node *dns, struct config *config)
{
	const struct node *servers = field_given(dns, "servers");

	field_map(scope, dns, WORDS("servers", "hosts"));
	if (field_count(servers) > CONFIG_SERVERS_MAX)
		field_error(scope, servers, "servers has more than %d entries", CONFIG_SERVERS_MAX);
	for (size_t i = 0; i < field_count(servers) && i < CONFIG_SERVERS_MAX; i++)
		config_read_socket(scope, field_item(servers, i), DNS_PORT,
		    &config->servers[config->server_count++]);
	config->servers_given = config->server_count > 0;
	return read_hosts(scope, field_given(dns, "hosts"), config);
}

/* Takes the next word of a line, up to any comment. */
static struct slice
next_word(struct slice *line)
{
	struct slice word;

	while (line->length > 0 && (line->data[0] == ' ' || line->data[0] == '\t'))
		*line = slice_after(*line, 1);
	for (word = (struct slice){ line->data, 0 }; word.length < line->length; word.length++) {
		if (strchr(" \t\r#;", word.data[word.length]) != NULL)
			break;
	}
	*line = slice_after(*line, word.length);
	return word;
}

void
config_read_resolvers(struct config *config, struct slice text)
{
	struct config_socket server = { .port = DNS_PORT };

	if (config->servers_given)
		return;
	config->server_count = 0;
	while (text.length > 0 && config->server_count < CONFIG_SERVERS_MAX) {
		const char *end = memchr(text.data, '\n', text.length);
		struct slice line = { text.data, end ? (size_t)(end - text.data) : text.length };

		text = slice_after(text, line.length + (end != NULL));
		if (slice_equal(next_word(&line), SLICE("nameserver")) &&
		    address_parse(next_word(&line), &server.address) == 0)
			config->servers[config->server_count++] = server;
	}
	/* As the C library does. */
	if (config->server_count == 0 && address_parse(SLICE("127.0.0.1"), &server.address) == 0)
		config->servers[config->server_count++] = server;
}
