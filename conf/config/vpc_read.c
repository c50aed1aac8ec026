#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "conf/config/network_read.h"
#include "conf/config/vpc_read.h"
#include "conf/yaml/word.h"

#define CHECK_DEFAULT_MS 5000
#define CHECK_LEAST_MS 50
#define TAP_PREFIX_SIZE 8 /* leaves eight letters of a device's name */
#define LINK_LOCAL 0xa9fe /* the first half of such an address */

static const struct overlay_settings defaults = {
	.metadata = 0xa9fea9fe,
	.vni_start = 10000,
	.vni_end = 42767,
	.tap_prefix = "tap",
	.run_dir = "/run/openvswitch",
};

/* An IPv6 address reads as 0. */
static bool
read_number(const struct scope *scope, const struct node *node, uint32_t *number)
{
	struct address address;

	if (!field_address(scope, node, &address))
		return false;
	memcpy(number, address.bytes + 12, sizeof(*number));
	*number = address_is_ipv4(&address) ? ntohl(*number) : 0;
	return true;
}

static void
read_addresses(const struct scope *scope, const struct node *map, struct overlay_settings *settings)
{
	const struct node *underlay = field_given(map, "underlay"),
	                  *metadata = field_given(map, "metadata");

	if (underlay == NULL)
		field_error(scope, map,
		    "vpc needs underlay: the address at which the other hosts reach this one");
	if (read_number(scope, underlay, &settings->underlay)) {
		const uint32_t first = settings->underlay >> 24;

		if (first == 0 || first == IN_LOOPBACKNET || first >= 224)
			field_error(scope, underlay,
			    "underlay must be a unicast IPv4 address, and not loopback");
	}
	if (read_number(scope, metadata, &settings->metadata) &&
	    settings->metadata >> 16 != LINK_LOCAL)
		field_error(scope, metadata, "metadata must be in 169.254.0.0/16");
}

static void
read_range(const struct scope *scope, const struct node *map, struct overlay_settings *settings)
{
	const struct node *start = field_given(map, "vni_start"),
	                  *end = field_given(map, "vni_end");

	if (field_number(scope, start, 1, OVERLAY_VNI_MAX, &settings->vni_start))
		settings->vni_end =
		    MIN(settings->vni_start + OVERLAY_VNIS_MAX - 1, OVERLAY_VNI_MAX);
	field_number(scope, end, 1, OVERLAY_VNI_MAX, &settings->vni_end);
	if (settings->vni_end < settings->vni_start)
		field_error(scope, end, "vni_end is below vni_start, %u", settings->vni_start);
	else if (settings->vni_end - settings->vni_start >= OVERLAY_VNIS_MAX)
		field_error(scope, end, "from vni_start to vni_end there may be at most %d VNIs",
		    OVERLAY_VNIS_MAX);
}

/* The rest of the array is zeroed, since config_keep_fixed() compares all of it. */
static void
read_name(const struct scope *scope, const struct node *node, size_t size, char *name)
{
	const char *text = field_text(scope, node, size);

	if (text == NULL)
		return;
	if (!word_made_of(text, SWITCH_NAME_LETTERS) || strchr("-.", text[0]) != NULL)
		field_error(scope, node,
		    "%s may hold only letters, digits, \"_\", and after the first \".\" and \"-\"",
		    node->key);
	strncpy(name, text, OVERLAY_NAME_SIZE - 1);
}

/* Could a name that starts with the one also start with the other? */
static bool
overlap(const char *one, const char *other)
{
	return strncmp(one, other, MIN(strlen(one), strlen(other))) == 0;
}

/* Whatever has the prefix can be made a tenant's port, so nothing else may have it. */
static void
read_names(const struct scope *scope, const struct node *map, struct overlay_settings *settings)
{
	const struct node *prefix = field_given(map, "tap_prefix"),
	                  *bridge = field_given(map, "uplink_bridge");

	read_name(scope, prefix, TAP_PREFIX_SIZE, settings->tap_prefix);
	read_name(scope, bridge, OVERLAY_NAME_SIZE, settings->uplink_bridge);
	for (const char *const *own = WORDS("br-vpc", "nvx", "nvr", "nvu", "nvp", "nvm");
	     *own != NULL; own++) {
		if (overlap(settings->tap_prefix, *own)) {
			field_error(scope, prefix,
			    "tap_prefix would cover novad's own devices, whose names start \"%s\"",
			    *own);
			break;
		}
	}
	for (const char *const *taken = WORDS("br-vpc", settings->tap_prefix); *taken != NULL;
	     taken++) {
		if (strncmp(settings->uplink_bridge, *taken, strlen(*taken)) == 0)
			field_error(scope, bridge,
			    "uplink_bridge cannot start with \"%s\": such names are the VPCs'",
			    *taken);
	}
}

void
config_read_vpc(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	const struct node *map = field_find(root, "vpc");
	struct overlay_settings *settings = &config->vpc;

	if (map == NULL)
		return;
	if (map->kind != NODE_MAP) {
		field_error(scope, map, "vpc needs a mapping, such as { underlay: 192.0.2.11 }");
		return;
	}
	field_map(scope, map,
	    WORDS("underlay", "uplink_bridge", "datapath", "run_dir", "tap_prefix", "vni_start",
	        "vni_end", "metadata", "check"));
	if (config->bundle.source != SOURCE_DIRECTOR)
		field_error(scope, map, "vpc needs director, which says what VPCs this node has");
	*settings = defaults;
	read_addresses(scope, map, settings);
	read_range(scope, map, settings);
	read_names(scope, map, settings);
	settings->userspace =
	    field_choice(scope, field_given(map, "datapath"), WORDS("system", "netdev"), 0);
	config_read_switch_dir(scope, field_given(map, "run_dir"), folder, settings->run_dir);
	config->vpc_check = CHECK_DEFAULT_MS;
	field_duration(scope, field_given(map, "check"), CHECK_LEAST_MS, &config->vpc_check);
}
