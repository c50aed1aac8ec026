#include <arpa/inet.h>
#include <string.h>

#include "privsep/address.h"

bool
address_is_ipv4(const struct address *address)
{
	static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

	return memcmp(address->bytes, mapped, sizeof(mapped)) == 0;
}

bool
address_equal(const struct address *one, const struct address *other)
{
	return memcmp(one->bytes, other->bytes, sizeof(one->bytes)) == 0;
}

const char *
address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
	if (address_is_ipv4(address))
		return inet_ntop(AF_INET, address->bytes + 12, text, ADDRESS_TEXT_SIZE);
	return inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
}

socklen_t
address_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *storage)
{
	struct sockaddr_in four = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

	if (address_is_ipv4(address)) {
		memcpy(&four.sin_addr, address->bytes + 12, 4);
		memcpy(storage, &four, sizeof(four));
		return sizeof(four);
	}
	memcpy(&six.sin6_addr, address->bytes, 16);
	memcpy(storage, &six, sizeof(six));
	return sizeof(six);
}

bool
prefix_contains(const struct prefix *prefix, const struct address *address)
{
	const size_t whole = prefix->bits / 8;
	const int rest = prefix->bits % 8;

	if (address_is_ipv4(&prefix->address) != address_is_ipv4(address) ||
	    memcmp(prefix->address.bytes, address->bytes, whole) != 0)
		return false;
	return rest == 0 ||
	    (prefix->address.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

uint32_t
address_from_key(const struct address *key, struct address *address)
{
	uint32_t network;

	memcpy(&network, key->bytes, sizeof(network));
	*address = *key;
	memset(address->bytes, 0, sizeof(network));
	return network;
}
