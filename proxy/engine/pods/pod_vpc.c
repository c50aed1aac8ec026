#include "proxy/engine/pods/pod_vpc.h"
#include "proxy/engine/vpc/overlay.h"

/* An address that was given out again may still be held by a pod that is leaving. */
static bool
is_held(uint32_t network, const struct address *address)
{
	const struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.network == network &&
		    address_equal(&pod->endpoint.address, address))
			return true;
	}
	return false;
}

static bool
find_address(uint32_t network, const char *name, struct address *address)
{
	return overlays_pod_address(network, name, address) && !is_held(network, address);
}

bool
pod_vpc_choose(
    const struct policy_workload *workload, struct endpoint *endpoint, struct buffer *why)
{
	endpoint->network = workload->network;
	if (find_address(endpoint->network, endpoint->pod, &endpoint->address))
		return true;
	buffer_printf(why,
	    "%s is in vpc-%u, which has no free port for pod %s on this node; "
	    "only the director can give it one",
	    workload->name, workload->network, endpoint->pod);
	return false;
}

bool
pod_vpc_has_room(const struct policy_workload *workload, const char *name)
{
	return find_address(workload->network, name, &(struct address){ 0 });
}

void
pod_vpc_explain(const struct pod *pod, struct buffer *why)
{
	const struct endpoint *endpoint = &pod->endpoint;
	struct address address;

	if (!overlays_pod_address(endpoint->network, endpoint->pod, &address) ||
	    !address_equal(&address, &endpoint->address))
		buffer_printf(why, "its port does not stand: see novactl networks");
}
