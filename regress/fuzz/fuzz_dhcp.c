/* A reply is well formed, and never gives any address but the port's own. */
#include <arpa/inet.h>

#include "proxy/metadata/dhcp.h"
#include "regress/fuzz/fuzz.h"
#include "regress/unit/instances.h"

#define YOURS_AT 16
#define MAC_AT 28
#define OPTIONS_AT 240

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct roster_instance instance = sample_instance();
	struct dhcp_reply reply;
	uint32_t yours;
	size_t at = OPTIONS_AT;

	if (!dhcp_answer(
	        &sample_network, &instance, (struct slice){ (const char *)data, size }, &reply))
		return 0;
	REQUIRE(reply.length <= DHCP_REPLY_MAX);
	REQUIRE(memcmp(data + MAC_AT, instance.mac, sizeof(instance.mac)) == 0);
	memcpy(&yours, reply.bytes + YOURS_AT, sizeof(yours));
	REQUIRE(yours == 0 || ntohl(yours) == instance.address);
	while (at + 1 < reply.length && reply.bytes[at] != 255)
		at += 2 + (size_t)reply.bytes[at + 1];
	REQUIRE(at < reply.length && reply.bytes[at] == 255);
	/* Two servers could not keep each other busy. */
	const struct dhcp_reply first = reply;
	REQUIRE(!dhcp_answer(&sample_network, &instance,
	    (struct slice){ (const char *)first.bytes, first.length }, &reply));
	return 0;
}
