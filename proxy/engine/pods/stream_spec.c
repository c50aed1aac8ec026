#include <stdio.h>

#include "conf/policy/policy.h"
#include "privsep/slice.h"
#include "proxy/engine/pods/stream_spec.h"

#define COPY(to, from) ((size_t)snprintf(to, sizeof(to), "%s", from) < sizeof(to))

static const char *
read_port(const Port *given, struct spec_port *port)
{
	static const enum port_mode modes[] = { MODE_MTLS, MODE_TLS, MODE_TCP };
	static const enum port_protocol protocols[] = { PROTOCOL_TCP, PROTOCOL_HTTP,
		PROTOCOL_GRPC };

	if (!COPY(port->name, given->name))
		return "a port's name is longer than 63 bytes";
	if (given->port > UINT16_MAX || given->target_port > UINT16_MAX)
		return "a port's number is over 65535";
	if (given->port == 0 && given->name[0] == '\0')
		return "a port needs \"name\" or \"port\"";
	if ((uint32_t)given->mode >= COUNT(modes) || (uint32_t)given->protocol >= COUNT(protocols))
		return "a port has an unknown mode or protocol";
	port->port = (uint16_t)given->port;
	port->target_port = (uint16_t)given->target_port;
	port->mode = modes[given->mode] + 1;
	/* RAW is also what an agent sends that leaves it out. */
	port->protocol = given->protocol != PORT__PROTO__RAW ? protocols[given->protocol] + 1 : 0;
	return NULL;
}

const char *
stream_spec_read(const Endpoint *endpoint, struct endpoint_spec *spec)
{
	static const enum spec_state states[] = { SPEC_PENDING, SPEC_READY, SPEC_DRAINING };
	const struct slice isolation = slice_of(endpoint->isolation);
	const char *fault = NULL;

	*spec = (struct endpoint_spec){ .has_generation = true,
		.generation = endpoint->generation,
		.has_address = endpoint->workload_ip[0] != '\0',
		.cid = endpoint->vsock_cid };
	if (endpoint->pod_uid[0] == '\0' || !COPY(spec->pod, endpoint->pod_uid))
		return "pod_uid takes 1 to 63 bytes";
	if (!COPY(spec->workload, endpoint->workload_id) ||
	    !COPY(spec->spiffe_id, endpoint->spiffe_id))
		return "workload_id or spiffe_id is longer than 511 bytes";
	if (!COPY(spec->path, endpoint->vsock_path))
		return "vsock_path is longer than 255 bytes";
	if (!COPY(spec->cgroup, endpoint->cgroup))
		return "cgroup is longer than 1023 bytes";
	if (spec->has_address &&
	    address_parse(slice_of(endpoint->workload_ip), &spec->address) != 0)
		return "workload_ip is not an address";
	if (slice_equal_folded(isolation, SLICE("shared")))
		spec->isolation = SPEC_SHARED;
	else if (slice_equal_folded(isolation, SLICE("dedicated")))
		spec->isolation = SPEC_DEDICATED;
	else if (isolation.length > 0)
		return "isolation must be shared or dedicated";
	if ((uint32_t)endpoint->state >= COUNT(states))
		return "its state is unknown";
	spec->state = states[endpoint->state];
	if (endpoint->n_ports > SPEC_PORTS_MAX)
		return "it has more than 64 ports";
	for (; fault == NULL && spec->port_count < endpoint->n_ports; spec->port_count++)
		fault =
		    read_port(endpoint->ports[spec->port_count], &spec->ports[spec->port_count]);
	return fault;
}
