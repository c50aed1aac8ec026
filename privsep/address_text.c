#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "privsep/address.h"

static const struct address ipv4_zero = { { [10] = 0xff, [11] = 0xff } };

int
address_parse(struct slice text, struct address *address)
{
	char copy[INET6_ADDRSTRLEN];

	*address = ipv4_zero;
	if (text.length == 0 || text.length >= sizeof(copy) ||
	    memchr(text.data, 0, text.length) != NULL)
		return -EINVAL;
	memcpy(copy, text.data, text.length);
	copy[text.length] = '\0';
	if (inet_pton(AF_INET, copy, address->bytes + 12) == 1 ||
	    inet_pton(AF_INET6, copy, address->bytes) == 1)
		return 0;
	return -EINVAL;
}

int
address_from_socket(const struct sockaddr_storage *storage, struct address *address, uint16_t *port)
{
	struct sockaddr_in four;
	struct sockaddr_in6 six;

	*address = ipv4_zero;
	*port = 0;
	if (storage->ss_family == AF_INET) {
		memcpy(&four, storage, sizeof(four));
		memcpy(address->bytes + 12, &four.sin_addr, 4);
		*port = ntohs(four.sin_port);
	} else if (storage->ss_family == AF_INET6) {
		memcpy(&six, storage, sizeof(six));
		memcpy(address->bytes, &six.sin6_addr, 16);
		*port = ntohs(six.sin6_port);
	} else {
		return -EAFNOSUPPORT;
	}
	return 0;
}

const char *
address_format_port(const struct address *address, uint16_t port, char text[ADDRESS_TEXT_SIZE])
{
	char bare[ADDRESS_TEXT_SIZE];

	snprintf(text, ADDRESS_TEXT_SIZE, address_is_ipv4(address) ? "%.45s:%u" : "[%.45s]:%u",
	    address_format(address, bare), port);
	return text;
}

int
prefix_parse(struct slice text, struct prefix *prefix)
{
	const char *slash = text.length > 0 ? memchr(text.data, '/', text.length) : NULL;
	const struct slice host = { text.data, slash ? (size_t)(slash - text.data) : text.length };
	uint32_t bits = 0;

	prefix->bits = 128;
	if (address_parse(host, &prefix->address) != 0)
		return -EINVAL;
	if (slash == NULL)
		return 0;
	if (text.length - host.length < 2 || text.length - host.length > 4)
		return -EINVAL;
	for (size_t i = host.length + 1; i < text.length; i++) {
		if (text.data[i] < '0' || text.data[i] > '9')
			return -EINVAL;
		bits = bits * 10 + (uint32_t)(text.data[i] - '0');
	}
	if (memchr(host.data, ':', host.length) == NULL)
		bits += 96;
	if (bits > 128)
		return -EINVAL;
	prefix->bits = (uint8_t)bits;
	for (uint32_t bit = bits; bit < 128; bit++) {
		if (prefix->address.bytes[bit / 8] & (0x80 >> (bit % 8)))
			return -EDOM;
	}
	return 0;
}

const char *
prefix_format(const struct prefix *prefix, char text[ADDRESS_TEXT_SIZE])
{
	char bare[ADDRESS_TEXT_SIZE];

	snprintf(text, ADDRESS_TEXT_SIZE, "%.45s/%d", address_format(&prefix->address, bare),
	    prefix->bits - (address_is_ipv4(&prefix->address) ? 96 : 0));
	return text;
}

struct address
address_key(uint32_t network, const struct address *address)
{
	struct address key = *address;

	if (network != 0)
		memcpy(key.bytes, &network, sizeof(network));
	return key;
}
