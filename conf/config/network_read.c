#include <stdio.h>
#include <stdlib.h>

#include "conf/config/network_read.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define INTERFACE_SIZE 16

static const char *const keys[] = { SWITCH_KEYS };

static const struct switch_settings defaults = {
	.run_dir = "/run/openvswitch",
	.names = { "br-vpc", "br-wl", "uplink", "patch-wl", "patch-vpc", "sup", "sup" },
	.gateway_mac = { 0x02, 'n', 'o', 'v', 'a', 0x01 },
};

static bool
is_unicast_ipv4(const struct address *address)
{
	const uint8_t *bytes = address->bytes + 12;

	return address_is_ipv4(address) && bytes[0] != 0 && (bytes[0] & 0xf0) != 224;
}

static bool
read_subnet(const struct scope *scope, const struct node *node, struct prefix *subnet)
{
	const uint8_t *bytes = subnet->address.bytes + 12;

	if (!field_prefix(scope, node, subnet))
		return false;
	if (!address_is_ipv4(&subnet->address) || subnet->bits < 96 + 8 || subnet->bits > 96 + 30)
		field_error(scope, node, "subnet must be IPv4, from a /8 to a /30");
	else if (!is_unicast_ipv4(&subnet->address) || (bytes[0] == 169 && bytes[1] == 254))
		field_error(scope, node, "subnet cannot be link-local, multicast or unspecified");
	else
		return true;
	return false;
}

/* The rest of each array is zeroed, since config_keep_fixed() compares all of it. */
static void
read_names(const struct scope *scope, const struct node *map, char names[][NAME_SIZE])
{
	for (size_t i = 0; i < SWITCH_NAME_COUNT; i++) {
		const struct node *node = field_given(map, keys[i]);
		const char *text =
		    field_text(scope, node, i == SWITCH_INTERFACE ? INTERFACE_SIZE : NAME_SIZE);

		if (text != NULL &&
		    (!word_made_of(text, SWITCH_NAME_LETTERS) || strchr("-.", text[0])))
			field_error(scope, node,
			    "%s may hold only letters, digits, \"_\", and after the first \".\" "
			    "and \"-\"",
			    keys[i]);
		if (text == NULL && i == SWITCH_INTERFACE)
			memcpy(names[i], names[SWITCH_PORT], NAME_SIZE);
		else if (text != NULL)
			strncpy(names[i], text, NAME_SIZE - 1);
		for (size_t other = 0; i != SWITCH_INTERFACE && other < i; other++) {
			if (strcmp(names[i], names[other]) == 0)
				field_error(scope, node != NULL ? node : map,
				    "%s and %s are both \"%s\"; each needs a name of its own",
				    keys[other], keys[i], names[i]);
		}
	}
}

static void
read_mac(const struct scope *scope, const struct node *node, uint8_t mac[6])
{
	const char *text = field_text(scope, node, NAME_SIZE);

	if (text == NULL)
		return;
	bool sound = strlen(text) == SWITCH_MAC_SIZE - 1;
	for (size_t i = 0; sound && i < 6; i++, text += 3) {
		sound = strspn(text, WORD_DIGITS "abcdefABCDEF") == 2 &&
		    (i == 5 || text[2] == ':' || text[2] == '-');
		mac[i] = (uint8_t)strtoul(text, NULL, 16);
	}
	if (!sound || (mac[0] & 1) != 0 || memcmp(mac, "\0\0\0\0\0", 6) == 0)
		field_error(
		    scope, node, "gateway_mac needs a unicast address, such as 02:00:00:00:00:01");
}

static void
read_addresses(const struct scope *scope, const struct node *map, struct config *config)
{
	const struct node *gateway = field_given(map, "gateway"),
	                  *address = field_given(map, "address");
	struct switch_settings *settings = &config->ovs;

	settings->gateway = config->subnet.address;
	settings->gateway.bytes[15] |= 1;
	if (field_address(scope, gateway, &settings->gateway) &&
	    !is_unicast_ipv4(&settings->gateway))
		field_error(scope, gateway, "gateway must be a unicast IPv4 address");
	if (field_address(scope, address, &settings->address) &&
	    (!prefix_contains(&config->subnet, &settings->address) ||
	        address_equal(&settings->address, &settings->gateway)))
		field_error(scope, address, "address must be in the subnet, and not the gateway's");
}

void
config_read_switch_dir(const struct scope *scope, const struct node *node, const char *folder,
    char path[SWITCH_PATH_SIZE])
{
	const char *text = field_text(scope, node, SWITCH_PATH_SIZE);

	if (text == NULL)
		return;
	memset(path, 0, SWITCH_PATH_SIZE);
	if (snprintf(path, SWITCH_PATH_SIZE, "%s%s%s", text[0] == '/' ? "" : folder,
	        text[0] == '/' ? "" : "/", text) >= SWITCH_PATH_SIZE)
		field_error(scope, node, "the path of run_dir is longer than %d bytes",
		    SWITCH_PATH_SIZE - 1);
}

void
config_read_network(const struct scope *scope, const struct node *network, const char *folder,
    struct config *config)
{
	/* Here a bare key counts: whoever wrote it expects the switch to guard the node. */
	const struct node *ovs = field_find(network, "ovs");
	bool wanted = ovs != NULL;

	if (!field_map(scope, network, WORDS("subnet", "ovs")))
		return;
	config->has_network = true;
	if (!read_subnet(scope, field_require(scope, network, "subnet"), &config->subnet))
		return;
	if (wanted && ovs->kind == NODE_SCALAR)
		field_flag(scope, ovs, &wanted);
	else
		field_map(
		    scope, ovs, WORDS(SWITCH_KEYS, "gateway", "gateway_mac", "address", "run_dir"));
	if (!wanted)
		return;
	config->ovs = defaults;
	read_names(scope, ovs, config->ovs.names);
	read_addresses(scope, ovs, config);
	read_mac(scope, field_given(ovs, "gateway_mac"), config->ovs.gateway_mac);
	config_read_switch_dir(scope, field_given(ovs, "run_dir"), folder, config->ovs.run_dir);
}
