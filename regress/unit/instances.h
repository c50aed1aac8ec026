/* A VPC and one of its VMs, for the tests and the fuzz targets of nova-metadata. */
#ifndef REGRESS_UNIT_INSTANCES_H
#define REGRESS_UNIT_INSTANCES_H

#include "proxy/metadata/roster.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

static const struct roster_network sample_network = { .vni = 10042,
	.mtu = 1450,
	.server = IPV4(169, 254, 77, 7),
	.range = { IPV4(10, 42, 0, 0), 16 },
	.dns = { IPV4(192, 0, 2, 53), IPV4(192, 0, 2, 54) },
	.dns_count = 2 };

static inline struct roster_instance
sample_instance(void)
{
	return (struct roster_instance){ .address = IPV4(10, 42, 1, 10),
		.gateway = IPV4(10, 42, 1, 1),
		.subnet = { IPV4(10, 42, 1, 0), 24 },
		.mac = { 0x52, 0x54, 0, 0xab, 0xcd, 0xef },
		.dhcp = true,
		.id = SLICE("i-web"),
		.hostname = SLICE("web.example"),
		.zone = SLICE("zone-1a"),
		.user_data = SLICE("#!/bin/sh\n"),
		.keys = SLICE("ssh-ed25519 ONE ann \r\n\nssh-ed25519 TWO bob\n") };
}

#endif
