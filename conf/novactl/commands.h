/* The commands that ask the daemon something, and what they share. Each returns the exit status. */
#ifndef CONF_NOVACTL_COMMANDS_H
#define CONF_NOVACTL_COMMANDS_H

#include <limits.h>

#include "conf/novactl/command.h"
#include "conf/novactl/novactl.h"
#include "conf/novactl/status_bundle.h"
#include "conf/novactl/status_runtime.h"

struct node_status {
	char version[NAME_SIZE], node[HOST_SIZE], trust_domain[HOST_SIZE], audit_log[PATH_MAX];
	char unready[HOST_SIZE]; /* why, or empty */
	char fetcher[NAME_SIZE];
	uint32_t workers, workloads, rules, pending, ready, draining;
	uint32_t learning; /* workloads */
	char learners[CONTROL_LEARNERS_NAMED][HOST_SIZE];
	struct bundle_status bundle;
	bool has_director, connected;
	char director[HOST_SIZE + 8], director_failure[1024];
	bool has_vpcs;
	uint32_t vpcs_pending, vpcs_ready, vpcs_degraded;
	char vpcs_fault[1024];
	bool has_profiles, requires_profiles;
	uint32_t profiles_approved, profiles_refused;
	struct runtime_status *runtime; /* NULL if that part is not wanted */
};

int command_status(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_upgrade(int argc, char **argv);
int command_endpoints(int argc, char **argv);
int command_networks(int argc, char **argv);
int command_endpoint(int argc, char **argv);
int command_apply(const char *path);
/* Prints the answer to CONTROL_ENDPOINT_VARIABLES or CONTROL_ENDPOINT_AUTHORITY. */
int command_pod_detail(enum control type, const char *pod);
int command_drain_or_remove(int argc, char **argv);
int command_findings(int argc, char **argv);
int command_log(int argc, char **argv);
int command_image(int argc, char **argv);
int command_policy_compile(int argc, char **argv);
int command_policy_diff(int argc, char **argv);
int command_policy_verify(int argc, char **argv);
int command_profile(int argc, char **argv);
int command_cel(int argc, char **argv);
int command_ca(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_logs(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_wait(int argc, char **argv);
int command_port_forward(int argc, char **argv);

/* novactl_request() on a connection of its own. Says why on any failure. */
int command_ask(
    struct message *request, int (*each)(struct message *reply, void *context), void *context);
int command_fetch_status(struct node_status *status);
/* Names the workload of the pod with this address. If there is none, leaves both alone. */
int command_find_pod(uint32_t network, const struct address *address, char tenant[TENANT_SIZE],
    char name[NAME_SIZE]);

#endif
