#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "monitor/overlay/inventory.h"

#define PORT_NUMBER_MAX 0xfeff

/* The tables have no headings: a row is known by how many cells it has. */
enum {
	PORT_CELLS = 3,
	INTERFACE_CELLS = 4,
	BRIDGE_CELLS = 7
};

/* Cuts one row of CSV into cells, in place. Returns how many, or 0 if it is not whole. */
static size_t
cut_row(char **text, char *cells[BRIDGE_CELLS])
{
	char *from = *text, *to = from;
	bool quoted = false;
	size_t count = 1;

	for (cells[0] = to; *from != '\0'; from++) {
		const char letter = *from;

		if (letter == '"' && !(quoted && from[1] == '"')) {
			quoted = !quoted;
		} else if (quoted || (letter != ',' && letter != '\n')) {
			*to++ = letter;
			from += letter == '"';
		} else if (letter == '\n') {
			*to = '\0';
			*text = from + 1;
			return count;
		} else if (count < BRIDGE_CELLS) {
			*to++ = '\0';
			cells[count++] = to;
		} else {
			break;
		}
	}
	return 0;
}

/* The number that ends a word, or 0. */
static uint32_t
read_number(const char *text, uint32_t most)
{
	const size_t digits = strspn(text, "0123456789");
	const unsigned long long number = digits > 0 ? strtoull(text, NULL, 10) : 0;

	return number <= most && strchr(" ", text[digits]) != NULL ? (uint32_t)number : 0;
}

/* The map is "KEY=VALUE KEY=VALUE", and the key comes with its "=". */
static uint32_t
read_mark(const char *map, const char *key)
{
	for (const char *found = map; (found = strstr(found, key)) != NULL; found++) {
		if (found == map || found[-1] == ' ')
			return read_number(found + strlen(key), UINT32_MAX);
	}
	return 0;
}

/* Finds the entry, or makes a zeroed one. */
static void *
enter(struct hash *hash, const char *name, size_t size)
{
	void *entry = hash_get(hash, name, strlen(name));

	if (entry == NULL && (entry = calloc(1, size)) != NULL &&
	    hash_put(hash, name, strlen(name), entry) != 0) {
		free(entry);
		return NULL;
	}
	return entry;
}

static int
read_port(struct inventory *inventory, char *const *cells, size_t count, struct hash *by_id)
{
	struct inventory_port *port = enter(&inventory->ports, cells[0], sizeof(*port));

	if (port == NULL)
		return -ENOMEM;
	if (port->name == NULL)
		*port = (struct inventory_port){ .name = cells[0], .type = "", .options = "" };
	if (count == INTERFACE_CELLS) {
		port->type = strcmp(cells[1], "system") == 0 ? "" : cells[1];
		port->options = cells[2];
		port->number = read_number(cells[3], PORT_NUMBER_MAX);
		return 0;
	}
	port->vni = read_mark(cells[1], INVENTORY_VNI "=");
	port->device = read_mark(cells[1], INVENTORY_DEVICE "=");
	port->address = read_mark(cells[1], INVENTORY_ADDRESS "=");
	return hash_put(by_id, cells[2], strlen(cells[2]), port);
}

static int
read_bridge(struct inventory *inventory, char **cells, const struct hash *by_id)
{
	struct inventory_bridge *bridge = enter(&inventory->bridges, cells[0], sizeof(*bridge));

	if (bridge == NULL)
		return -ENOMEM;
	*bridge = (struct inventory_bridge){
		.name = cells[0],
		.vni = read_mark(cells[1], INVENTORY_VNI "="),
		.datapath = cells[3][0] == '\0' ? "system" : cells[3],
		.secure = strcmp(cells[4], "secure") == 0 && *cells[5] == '\0' && *cells[6] == '\0',
	};
	for (const char *id; (id = strsep(&cells[2], " ")) != NULL;) {
		struct inventory_port *port = hash_get(by_id, id, strlen(id));

		if (port != NULL)
			port->bridge = bridge;
	}
	return 0;
}

int
inventory_read(struct inventory *inventory, struct slice listing)
{
	struct hash by_id = { 0 };
	int error = 0;

	inventory_free(inventory);
	char *text = inventory->text = strndup(listing.data, listing.length);
	if (text == NULL)
		return -ENOMEM;
	while (error == 0 && *(text += strspn(text, "\n")) != '\0') {
		char *cells[BRIDGE_CELLS];
		const size_t count = cut_row(&text, cells);

		if (count == BRIDGE_CELLS)
			error = read_bridge(inventory, cells, &by_id);
		else if (count == PORT_CELLS || count == INTERFACE_CELLS)
			error = read_port(inventory, cells, count, &by_id);
		else
			error = -EPROTO;
	}
	hash_free(&by_id, NULL);
	if (error != 0)
		inventory_free(inventory);
	return error;
}

void
inventory_free(struct inventory *inventory)
{
	hash_free(&inventory->bridges, free);
	hash_free(&inventory->ports, free);
	free(inventory->text);
	inventory->text = NULL;
}
