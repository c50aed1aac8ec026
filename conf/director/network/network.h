/*
 * The network kinds, and what the compiler and placement ask of them. See nova-objects(5).
 *
 * A stored spec is checked and canonical: lists are lists, ranges have their length, MACs are in
 * lower case. "?" marks a key that may be absent. After "+" stands what the compiler adds.
 *
 * VPC             spec {cidr, dns, mtu, router?: {zone?, node?}}
 *                 status {vni, bridge, phase} + {phase, message, routerNode, publicAddress}
 * Subnet          spec {vpc, cidr, gateway, dhcp}
 * IPAMPool        spec {cidr, kind, gateway?, exclude?}; a private one has its VPC's name
 * IPAllocation    spec {pool, address, holder: {kind, namespace, name}}
 * FloatingIP      spec {pool, attachTo?: {vm, interface}}
 *                 status {address, phase}, and if attached {vm: NAME, vpc, router, internalIP}
 * SecurityGroup   spec {ingress?, egress?}, of {proto, ports?: [N | "A-B"], and one of from: [CIDR]
 *                 and fromGroup, or of to and toGroup}
 * VirtualMachine  spec {node?, vcpu?, memoryMiB?, diskGiB?, hostname?, sshKeys?, userData?,
 *                 networkInterfaces: [{mac?, tap?, vpc: {name, subnet?, address?,
 *                 securityGroups?}}]}
 *                 status {interfaces: [{vpc, vni, subnet, address, mac, tap, bridge}], phase}
 * PortSecurity    spec {tap, node?, allowedMac, allowedIps, dhcpClientOnly, acl: {ingress,
 *                 egress}, defaultIngress, defaultEgress: "allow" | "deny"}
 *
 * Owners in the store's index: a VirtualMachine's is its node, or ""; a PortSecurity's its TAP; an
 * IPAllocation's "Kind/namespace/name" of its holder, and so an attached FloatingIP's of its VM,
 * and a Subnet's of its VPC.
 */
#ifndef CONF_DIRECTOR_NETWORK_NETWORK_H
#define CONF_DIRECTOR_NETWORK_NETWORK_H

#include "conf/director/model/kind.h"

#define KIND_VPC "VPC"
#define KIND_SUBNET "Subnet"
#define KIND_POOL "IPAMPool"
#define KIND_ALLOCATION "IPAllocation"
#define KIND_FLOATING_IP "FloatingIP"
#define KIND_SECURITY_GROUP "SecurityGroup"
#define KIND_MACHINE "VirtualMachine"
#define KIND_PORT_SECURITY "PortSecurity"
#define KIND_VNI "VNIAllocation" /* the cluster's, named by the number: spec {namespace, vpc} */

#define NETWORK_ROUTER_NAME "vpc-%u-router"
#define NETWORK_MAC_SIZE 18
#define NETWORK_INTERFACES_MAX 8 /* of one VM */

extern const struct kind kind_vpc, kind_subnet, kind_pool, kind_allocation, kind_floating_ip,
    kind_security_group, kind_machine, kind_port_security, kind_vni;

/* claim.c. Call these inside the write transaction that stores the holder. */

struct network_holder {
	const char *kind, *namespace, *name;
};

struct network_claim {
	char address[ADDRESS_TEXT_SIZE];
	/* In a VPC. The MAC follows from the address, and no VM may have it. */
	uint32_t vni;
	char subnet[NAME_SIZE], mac[NETWORK_MAC_SIZE];
};

/*
 * The lowest free address of a subnet, or of any if that is NULL or "", in a VPC of the holder's
 * project. Gives -ENOENT if there is no such VPC or subnet, and -ENOSPC if it is full.
 */
int network_claim_private(struct store *store, const struct network_holder *holder, const char *vpc,
    const char *subnet, struct network_claim *claim);
/* The same of a public pool. What a VPC holds for its router is released with that VPC. */
int network_claim_public(struct store *store, const struct network_holder *holder,
    const struct store_object *pool, struct network_claim *claim);
/* Every address that it holds, which may be none. */
int network_release(struct store *store, const struct network_holder *holder);
/* The routers' pool: vpc.public_pool, or else the first by name. Gives -ENOENT. */
int network_public_pool(struct store *store, struct store_object *pool);

/* attachment.c: the key "vpc" of a Workload, or with "address" too, of a VM's interface. */

/* For a "read" hook. Gives {name, subnet?, address?, securityGroups?}; NULL if absent or wrong. */
json_t *network_read_attachment(const struct scope *scope, const struct node *node, bool addressed);
/*
 * For "admit" or "review": refuses the edit unless all that it names will be there. In turn, a VPC,
 * Subnet or SecurityGroup cannot be deleted while a Workload names it or a Pod has an address in
 * it. A VPC that the batch makes has its edit->status.vni by the time of "review".
 */
int network_check_attachment(struct batch *batch, const struct edit *edit, const json_t *vpc);

#endif
