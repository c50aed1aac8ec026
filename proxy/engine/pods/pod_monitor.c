#include <errno.h>

#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod_monitor.h"

int
pod_monitor_open(const struct endpoint *endpoint)
{
	const struct address key = address_key(endpoint->network, &endpoint->address);
	struct message request;

	if (endpoint_is_cgroup(endpoint))
		return 0;
	const int error =
	    endpoint_is_on_subnet(endpoint) ? network_add_route(&endpoint->address) : 0;

	if (error != 0)
		return error;
	message_start(&request, REQUEST_POD_OPEN);
	message_put_number(&request, endpoint->id);
	message_put_address(&request, &key);
	message_put_number(&request, endpoint->worker);
	return child_call(&request, NULL);
}

int
pod_monitor_listen(struct pod *pod, bool listening)
{
	const struct policy_workload *workload = listening ? pod_workload(pod) : NULL;
	const size_t count = workload != NULL ? workload->port_count : 0;
	struct message request;

	if (endpoint_is_cgroup(&pod->endpoint))
		return 0;
	if (count > POD_PORTS_MAX)
		return -E2BIG;
	message_start(&request, REQUEST_POD_PORTS);
	message_put_number(&request, pod->endpoint.id);
	for (size_t i = 0; i < count; i++) {
		if (endpoint_serves_port(&pod->endpoint, workload->ports[i].port))
			message_put_number(&request, workload->ports[i].port);
	}
	pod->listening = listening;
	return child_call(&request, NULL);
}

void
pod_monitor_close(const struct pod *pod)
{
	struct message request;

	vmm_release(pod);
	message_start(&request, REQUEST_POD_CLOSE);
	message_put_number(&request, pod->endpoint.id);
	child_call(&request, NULL);
	if (pod->endpoint.worker > engine.ruleset->config.workers)
		publish_drop_worker(pod->endpoint.worker);
}
