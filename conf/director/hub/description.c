#include <stdio.h>

#include "conf/director/hub/description.h"
#include "privsep/slice.h"

#define ENTRIES_MAX 64
#define AMOUNT_MAX ((json_int_t)1 << 40) /* so that a whole fleet's add up */
#define IPV4_BITS 96
#define SUBNET_BITS_MIN 8
#define RESERVED_FIRST 240 /* the first byte of reserved addresses, and of broadcast */

static bool
is_plain(const char *text, size_t size)
{
	const size_t length = text != NULL ? strlen(text) : size;

	for (size_t i = 0; length < size && i < length; i++) {
		if (text[i] < ' ' || text[i] > '~')
			return false;
	}
	return length < size;
}

static bool
is_text(json_t *value)
{
	return is_plain(json_string_value(value), SESSION_IMAGE_SIZE);
}

static bool
is_amount(json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0 &&
	    json_integer_value(value) <= AMOUNT_MAX;
}

static bool
is_list_of(json_t *list, size_t most, bool (*fits)(json_t *value))
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (!fits(json_array_get(list, i)))
			return false;
	}
	return json_is_array(list) && json_array_size(list) <= most;
}

static bool
is_map_of(json_t *map, bool (*fits)(json_t *value))
{
	const char *key;
	json_t *value;

	json_object_foreach (map, key, value) {
		if (!is_plain(key, SESSION_IMAGE_SIZE) || !fits(value))
			return false;
	}
	return json_is_object(map) && json_object_size(map) <= ENTRIES_MAX;
}

static bool
is_texts(json_t *value)
{
	return is_map_of(value, is_text);
}

static bool
is_amounts(json_t *value)
{
	return is_map_of(value, is_amount);
}

static bool
is_capabilities(json_t *value)
{
	return is_list_of(value, SESSION_CAPABILITIES_MAX, is_text);
}

static bool
is_image(json_t *value)
{
	return is_text(value) || (is_texts(value) && json_object_get(value, "name") != NULL);
}

static bool
is_images(json_t *value)
{
	return is_list_of(value, SESSION_IMAGES_MAX, is_image);
}

/* Other hosts send their tunnels to it, and compare it as text. */
static bool
is_underlay(const char *text)
{
	struct prefix host = { .bits = IPV4_BITS + 32 };
	char written[ADDRESS_TEXT_SIZE];

	return text != NULL && address_parse(slice_of(text), &host.address) == 0 &&
	    description_subnet_fits(&host) && host.address.bytes[IPV4_BITS / 8] < RESERVED_FIRST &&
	    strcmp(address_format(&host.address, written), text) == 0;
}

static bool
is_vpc(json_t *value)
{
	const json_t *gateway = json_object_get(value, "gateway");

	return is_underlay(json_string_value(json_object_get(value, "underlay"))) &&
	    (gateway == NULL || json_is_boolean(gateway));
}

static const struct {
	const char *key;
	bool (*fits)(json_t *value);
	const char *shape;
} keys[] = {
	{ "version", is_text, "printable ASCII, of at most 255 bytes" },
	{ "subnet", is_text, "text" },
	{ "identity", is_text, "printable ASCII, of at most 255 bytes" },
	{ "capabilities", is_capabilities, "at most 64 short texts" },
	{ "capacity", is_amounts, "at most 64 whole numbers, by name" },
	{ "overhead", is_amounts, "at most 64 whole numbers, by name" },
	{ "images", is_images, "at most 1024 names, in printable ASCII" },
	{ "labels", is_texts, "at most 64 short texts, by name" },
	{ "vpc", is_vpc, "a unicast IPv4 \"underlay\" address, and \"gateway\", true or false" },
};

/* Other nodes dial what it holds, so not "this network", link-local or multicast addresses. */
bool
description_subnet_fits(const struct prefix *subnet)
{
	const uint8_t *quad = subnet->address.bytes + IPV4_BITS / 8;
	struct address link_local;

	address_parse(SLICE("169.254.0.0"), &link_local);
	return address_is_ipv4(&subnet->address) && subnet->bits >= IPV4_BITS + SUBNET_BITS_MIN &&
	    quad[0] != 0 && (quad[0] & 0xf0) != 0xe0 && (quad[0] != 169 || quad[1] != 254) &&
	    !prefix_contains(subnet, &link_local);
}

json_t *
description_read(json_t *said, struct prefix *subnet, char why[SESSION_TEXT_SIZE])
{
	const char *text = json_string_value(json_object_get(said, "subnet"));

	if (text == NULL || prefix_parse(slice_of(text), subnet) != 0 ||
	    !description_subnet_fits(subnet)) {
		snprintf(why, SESSION_TEXT_SIZE,
		    "the node's subnet must be IPv4, /8 or narrower, and not link-local or "
		    "multicast");
		return NULL;
	}
	json_t *kept = json_object();

	for (size_t i = 0; i < COUNT(keys); i++) {
		json_t *value = json_object_get(said, keys[i].key);

		if (value != NULL &&
		    (!keys[i].fits(value) || json_object_set(kept, keys[i].key, value) != 0)) {
			snprintf(why, SESSION_TEXT_SIZE, "the node's \"%s\" must be %s",
			    keys[i].key, keys[i].shape);
			json_decref(kept);
			return NULL;
		}
	}
	const json_t *vpc = json_object_get(kept, "vpc");

	/* A later version may say more there. */
	if (vpc != NULL)
		json_object_set_new(kept, "vpc",
		    json_pack("{sOsb}", "underlay", json_object_get(vpc, "underlay"), "gateway",
		        json_is_true(json_object_get(vpc, "gateway"))));
	return kept;
}

void
description_clear(json_t *status)
{
	for (size_t i = 0; i < COUNT(keys); i++)
		json_object_del(status, keys[i].key);
}
