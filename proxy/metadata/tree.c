/*
 * The tree is never stored. A walk passes every leaf, and keeps the one, or the names, asked for.
 */
#include <stdarg.h>
#include <stdio.h>

#include "conf/http/syntax.h"
#include "privsep/text.h"
#include "proxy/metadata/tree.h"

#define PATH_SIZE 128 /* more than any leaf's */
#define KEYS "meta-data/public-keys/"
#define VERSIONS "1.0\n2009-04-04\n2016-09-02\n2018-09-24\n2021-03-23\nlatest"

#define QUAD "%u.%u.%u.%u"
#define QUAD_OF(address) \
	(address) >> 24, (address) >> 16 & 0xff, (address) >> 8 & 0xff, (address)&0xff

struct walk {
	char wanted[PATH_SIZE]; /* each segment ends with a slash */
	char folder[PATH_SIZE]; /* of the leaves that are passing */
	char listed[PATH_SIZE]; /* the last name in the listing */
	struct buffer *body;
	bool found;
};

static void
list(struct walk *walk, struct slice name)
{
	if (slice_equal(name, slice_of(walk->listed)))
		return;
	snprintf(walk->listed, sizeof(walk->listed), "%.*s", (int)name.length, name.data);
	if (walk->found)
		buffer_append(walk->body, "\n", 1);
	/* Clients expect "0=NAME" here, and fetch 0/openssh-key. */
	if (strcmp(walk->wanted, KEYS) == 0)
		buffer_printf(walk->body, "%.*s=key-%.*s", (int)name.length - 1, name.data,
		    (int)name.length - 1, name.data);
	else
		buffer_append_slice(walk->body, name);
	walk->found = true;
}

/* Returns whether this is the leaf that was asked for. The caller then appends its value. */
static bool
visit(struct walk *walk, const char *name)
{
	char path[2 * PATH_SIZE];
	const size_t asked = strlen(walk->wanted);

	snprintf(path, sizeof(path), "%s%s/", walk->folder, name);
	if (strncmp(path, walk->wanted, asked) != 0)
		return false;
	const char *rest = path + asked;
	if (*rest == '\0') {
		walk->found = true;
		return true;
	}
	const size_t length = strcspn(rest, "/");
	list(walk, (struct slice){ rest, rest[length + 1] != '\0' ? length + 1 : length });
	return false;
}

PRINTF_LIKE(2, 3)
static void
enter(struct walk *walk, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(walk->folder, sizeof(walk->folder), format, arguments);
	va_end(arguments);
}

/* An empty value has no leaf. */
static void
leaf(struct walk *walk, const char *name, struct slice value)
{
	if (value.length > 0 && visit(walk, name))
		buffer_append_slice(walk->body, value);
}

static void
leaf_address(struct walk *walk, const char *name, uint32_t address)
{
	if (visit(walk, name))
		buffer_printf(walk->body, QUAD, QUAD_OF(address));
}

static void
leaf_range(struct walk *walk, const char *name, struct overlay_range range)
{
	if (visit(walk, name))
		buffer_printf(walk->body, QUAD "/%u", QUAD_OF(range.address), range.length);
}

static void
walk_identity(struct walk *walk, const struct roster_instance *instance)
{
	enter(walk, "dynamic/instance-identity/");
	if (!visit(walk, "document"))
		return;
	buffer_printf(walk->body, "{\"version\": \"2017-09-30\", \"instanceId\": ");
	text_append_json(walk->body, instance->id);
	if (instance->zone.length > 0) {
		buffer_printf(walk->body, ", \"availabilityZone\": ");
		text_append_json(walk->body, instance->zone);
	}
	buffer_printf(walk->body, ", \"privateIp\": \"" QUAD "\"}", QUAD_OF(instance->address));
}

static void
walk_interface(struct walk *walk, const struct roster_network *network,
    const struct roster_instance *instance, const char *mac)
{
	enter(walk, "meta-data/network/interfaces/macs/%s/", mac);
	leaf(walk, "device-number", SLICE("0"));
	leaf(walk, "local-hostname", instance->hostname);
	leaf_address(walk, "local-ipv4s", instance->address);
	leaf(walk, "mac", slice_of(mac));
	leaf_range(walk, "subnet-ipv4-cidr-block", instance->subnet);
	if (visit(walk, "vpc-id"))
		buffer_printf(walk->body, "vpc-%u", network->vni);
	leaf_range(walk, "vpc-ipv4-cidr-block", network->range);
	leaf_range(walk, "vpc-ipv4-cidr-blocks", network->range);
}

static void
walk_keys(struct walk *walk, struct slice keys)
{
	for (uint32_t number = 0; keys.length > 0;) {
		struct slice key;

		syntax_cut(&keys, '\n', &key);
		if (key.length > 0 && key.data[key.length - 1] == '\r')
			key.length--;
		key = syntax_trim(key);
		if (key.length > 0) {
			enter(walk, KEYS "%u/", number++);
			leaf(walk, "openssh-key", key);
		}
	}
}

static void
walk_all(
    struct walk *walk, const struct roster_network *network, const struct roster_instance *instance)
{
	const uint8_t *byte = instance->mac;
	char mac[3 * ROSTER_MAC_SIZE];

	snprintf(mac, sizeof(mac), "%02x:%02x:%02x:%02x:%02x:%02x", byte[0], byte[1], byte[2],
	    byte[3], byte[4], byte[5]);
	leaf(walk, "user-data", instance->user_data);
	walk_identity(walk, instance);
	enter(walk, "meta-data/");
	leaf(walk, "hostname", instance->hostname);
	leaf(walk, "instance-id", instance->id);
	leaf(walk, "local-hostname", instance->hostname);
	leaf_address(walk, "local-ipv4", instance->address);
	leaf(walk, "mac", slice_of(mac));
	walk_interface(walk, network, instance, mac);
	enter(walk, "meta-data/placement/");
	leaf(walk, "availability-zone", instance->zone);
	walk_keys(walk, instance->keys);
}

static bool
is_version(struct slice word)
{
	static const char date[] = "0000-00-00";

	if (word.length != strlen(date))
		return slice_equal(word, SLICE("latest")) || slice_equal(word, SLICE("1.0"));
	for (size_t i = 0; i < word.length; i++) {
		if ((word.data[i] >= '0' && word.data[i] <= '9' ? '0' : word.data[i]) != date[i])
			return false;
	}
	return true;
}

/* Empty segments are skipped. The result is empty at the end of the path. */
static struct slice
next_segment(struct slice *path)
{
	struct slice segment = SLICE("");

	while (path->length > 0 && segment.length == 0)
		syntax_cut(path, '/', &segment);
	return segment;
}

enum tree_kind
tree_read(const struct roster_network *network, const struct roster_instance *instance,
    struct slice path, struct buffer *body)
{
	struct walk walk = { .body = body };
	struct slice segment = next_segment(&path);
	size_t length = 0;

	if (segment.length == 0) {
		buffer_append_slice(body, SLICE(VERSIONS));
		return TREE_TEXT;
	}
	if (!is_version(segment))
		return TREE_MISSING;
	while ((segment = next_segment(&path)).length > 0) {
		if (length + segment.length + 1 >= sizeof(walk.wanted))
			return TREE_MISSING;
		memcpy(walk.wanted + length, segment.data, segment.length);
		length += segment.length;
		walk.wanted[length++] = '/';
	}
	walk_all(&walk, network, instance);
	if (!walk.found)
		return TREE_MISSING;
	return strcmp(walk.wanted, "user-data/") == 0 ? TREE_BYTES : TREE_TEXT;
}
