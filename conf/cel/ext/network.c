/* IP addresses and CIDRs. Each is held as a prefix, with the bits past its length kept. */
#include <errno.h>
#include <stdio.h>

#include "conf/cel/ext/internal.h"
#include "privsep/address.h"

#define TEXT_COST 10 /* of reading or writing an address */

enum scope {
	UNSPECIFIED,
	LOOPBACK,
	LINK_LOCAL_MULTICAST,
	LINK_LOCAL_UNICAST,
	GLOBAL_UNICAST,
	OTHER_SCOPE,
};

static bool
equal(struct cel_run *run, const void *one, const void *other)
{
	const struct prefix *first = one, *second = other;

	return first->bits == second->bits && address_equal(&first->address, &second->address);
}

static uint8_t
length_of(const struct prefix *prefix)
{
	return (uint8_t)(prefix->bits - (address_is_ipv4(&prefix->address) ? 96 : 0));
}

/* As RFC 5952 has it. */
static const char *
format_address(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
	const uint8_t *last = address->bytes + 12;

	/* The C library would write ::102:304 as ::1.2.3.4. */
	if (strchr(address_format(address, text), '.') != NULL && text[0] == ':')
		snprintf(text, ADDRESS_TEXT_SIZE, "::%x:%x", last[0] << 8 | last[1],
		    last[2] << 8 | last[3]);
	return text;
}

static struct cel_value
show_ip(struct cel_run *run, const void *data)
{
	const struct prefix *prefix = data;
	char text[ADDRESS_TEXT_SIZE];

	cel_charge(run, TEXT_COST);
	return cel_copy_string(run, slice_of(format_address(&prefix->address, text)));
}

static struct cel_value
show_cidr(struct cel_run *run, const void *data)
{
	const struct prefix *prefix = data;
	char address[ADDRESS_TEXT_SIZE], text[ADDRESS_TEXT_SIZE + 4];

	cel_charge(run, TEXT_COST);
	snprintf(text, sizeof(text), "%s/%u", format_address(&prefix->address, address),
	    length_of(prefix));
	return cel_copy_string(run, slice_of(text));
}

static const struct cel_class ip_class = { .name = "net.IP", .equal = equal, .show = show_ip };
static const struct cel_class cidr_class = {
	.name = "net.CIDR", .equal = equal, .show = show_cidr
};

/* These two return the fault, or NULL. */
static const char *
parse_ip(struct slice text, struct prefix *prefix)
{
	prefix->bits = 128;
	if (address_parse(text, &prefix->address) != 0)
		return "write four numbers with dots, or IPv6 with no brackets or zone";
	if (address_is_ipv4(&prefix->address) && memchr(text.data, ':', text.length) != NULL &&
	    memchr(text.data, '.', text.length) != NULL)
		return "write an IPv4 address without ::ffff:";
	return NULL;
}

static const char *
parse_cidr(struct slice text, struct prefix *prefix)
{
	struct slice address = text;

	if (text.length >= ADDRESS_TEXT_SIZE)
		return "it is too long";
	const struct slice length = cel_cut(&address, '/');
	const char *fault = parse_ip(address, prefix);

	if (fault != NULL)
		return fault;
	if (length.length == 0 || (length.length > 1 && length.data[0] == '0') ||
	    prefix_parse(text, prefix) == -EINVAL ||
	    (address_is_ipv4(&prefix->address) && prefix->bits < 96))
		return "it needs a slash and a length, of at most 32 for IPv4 or 128 for IPv6";
	return NULL;
}

/* Argument 0 as an object of that class. */
static struct cel_value
parse(const struct cel_call *call, const struct cel_class *class)
{
	struct prefix prefix = { 0 };
	const char *fault =
	    (class == &ip_class ? parse_ip : parse_cidr)(call->arguments[0].text, &prefix);

	cel_charge(call->run, TEXT_COST);
	if (fault != NULL || call->variant == PARSE_TEST)
		return cel_refusal(call, class == &ip_class ? "an IP address" : "a CIDR", fault);
	return cel_new_object(call->run, class, &prefix, sizeof(prefix));
}

static struct cel_value
make_ip(const struct cel_call *call)
{
	return parse(call, &ip_class);
}

static struct cel_value
make_cidr(const struct cel_call *call)
{
	return parse(call, &cidr_class);
}

static const struct prefix *
receiver(const struct cel_call *call)
{
	return call->arguments[0].object.data;
}

static struct cel_value
to_string(const struct cel_call *call)
{
	return call->arguments[0].object.class->show(call->run, receiver(call));
}

static struct cel_value
is_canonical(const struct cel_call *call)
{
	const struct cel_value ip = make_ip(call);
	char text[ADDRESS_TEXT_SIZE];

	if (ip.kind != CEL_OBJECT)
		return ip;
	const struct prefix *prefix = ip.object.data;

	format_address(&prefix->address, text);
	return cel_bool(slice_equal(slice_of(text), call->arguments[0].text));
}

static struct cel_value
family(const struct cel_call *call)
{
	return cel_int(address_is_ipv4(&receiver(call)->address) ? 4 : 6);
}

static enum scope
scope_of_ipv4(const uint8_t bytes[4])
{
	if (memcmp(bytes, "\0\0\0\0", 4) == 0)
		return UNSPECIFIED;
	if (bytes[0] == 127)
		return LOOPBACK;
	if (bytes[0] == 169 && bytes[1] == 254)
		return LINK_LOCAL_UNICAST;
	if (bytes[0] == 224 && bytes[1] == 0 && bytes[2] == 0)
		return LINK_LOCAL_MULTICAST;
	if (bytes[0] >> 4 == 0xe || memcmp(bytes, "\xff\xff\xff\xff", 4) == 0)
		return OTHER_SCOPE;
	return GLOBAL_UNICAST;
}

static enum scope
scope_of_ipv6(const uint8_t bytes[16])
{
	static const uint8_t zeros[15];

	if (memcmp(bytes, zeros, sizeof(zeros)) == 0 && bytes[15] <= 1)
		return bytes[15] == 0 ? UNSPECIFIED : LOOPBACK;
	if (bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80)
		return LINK_LOCAL_UNICAST;
	if (bytes[0] == 0xff)
		return (bytes[1] & 0x0f) == 2 ? LINK_LOCAL_MULTICAST : OTHER_SCOPE;
	return GLOBAL_UNICAST;
}

static struct cel_value
has_scope(const struct cel_call *call)
{
	const struct address *address = &receiver(call)->address;
	const enum scope scope = address_is_ipv4(address) ? scope_of_ipv4(address->bytes + 12)
	                                                  : scope_of_ipv6(address->bytes);

	return cel_bool(scope == (enum scope)call->variant);
}

static struct prefix
mask(struct prefix prefix)
{
	for (uint32_t bit = prefix.bits; bit < 128; bit++)
		prefix.address.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	return prefix;
}

/* Whether argument 1, an object of that class or its text, lies within the receiver. */
static struct cel_value
contains(const struct cel_call *call, const struct cel_class *class)
{
	const struct prefix outer = mask(*receiver(call));
	struct cel_value other = call->arguments[1];

	if (other.kind == CEL_STRING)
		other = parse(&(struct cel_call){ .run = call->run, .arguments = &other }, class);
	if (other.kind != CEL_OBJECT)
		return other;
	const struct prefix *inner = other.object.data;

	return cel_bool(inner->bits >= outer.bits && prefix_contains(&outer, &inner->address));
}

static struct cel_value
contains_ip(const struct cel_call *call)
{
	return contains(call, &ip_class);
}

static struct cel_value
contains_cidr(const struct cel_call *call)
{
	return contains(call, &cidr_class);
}

static struct cel_value
address_of(const struct cel_call *call)
{
	const struct prefix ip = { receiver(call)->address, 128 };

	return cel_new_object(call->run, &ip_class, &ip, sizeof(ip));
}

static struct cel_value
masked(const struct cel_call *call)
{
	const struct prefix prefix = mask(*receiver(call));

	return cel_new_object(call->run, &cidr_class, &prefix, sizeof(prefix));
}

static struct cel_value
prefix_length(const struct cel_call *call)
{
	return cel_int(length_of(receiver(call)));
}

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("ip(string) net.IP", make_ip),
	CEL_OVERLOAD("isIP(string) bool", make_ip, .variant = PARSE_TEST),
	CEL_OVERLOAD("ip.isCanonical(string) bool", is_canonical),
	CEL_OVERLOAD("string(net.IP) string", to_string),
	CEL_OVERLOAD("net.IP.family() int", family),
	CEL_OVERLOAD("net.IP.isUnspecified() bool", has_scope, .variant = UNSPECIFIED),
	CEL_OVERLOAD("net.IP.isLoopback() bool", has_scope, .variant = LOOPBACK),
	CEL_OVERLOAD(
	    "net.IP.isLinkLocalMulticast() bool", has_scope, .variant = LINK_LOCAL_MULTICAST),
	CEL_OVERLOAD("net.IP.isLinkLocalUnicast() bool", has_scope, .variant = LINK_LOCAL_UNICAST),
	CEL_OVERLOAD("net.IP.isGlobalUnicast() bool", has_scope, .variant = GLOBAL_UNICAST),
	CEL_OVERLOAD("cidr(string) net.CIDR", make_cidr),
	CEL_OVERLOAD("isCIDR(string) bool", make_cidr, .variant = PARSE_TEST),
	CEL_OVERLOAD("string(net.CIDR) string", to_string),
	CEL_OVERLOAD("net.CIDR.containsIP(net.IP) bool", contains_ip),
	CEL_OVERLOAD("net.CIDR.containsIP(string) bool", contains_ip),
	CEL_OVERLOAD("net.CIDR.containsCIDR(net.CIDR) bool", contains_cidr),
	CEL_OVERLOAD("net.CIDR.containsCIDR(string) bool", contains_cidr),
	CEL_OVERLOAD("net.CIDR.ip() net.IP", address_of),
	CEL_OVERLOAD("net.CIDR.masked() net.CIDR", masked),
	CEL_OVERLOAD("net.CIDR.prefixLength() int", prefix_length),
};

static const struct cel_class *const classes[] = { &ip_class, &cidr_class };

const struct cel_library cel_network_library = { LIBRARY(overloads), CLASSES(classes) };
