/* Open vSwitch and the devices about it, for "network.ovs" and for "vpc". */
#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include "conf/novactl/doctor/doctor.h"

static bool
check_tools(enum weight weight)
{
	static const char *const folders[] = { "/usr/bin", "/bin", "/usr/local/bin", NULL };
	static const char *const tools[] = { "ovs-vsctl", "ovs-ofctl", "ovs-appctl" };

	for (size_t i = 0; i < COUNT(tools); i++) {
		if (host_find(folders, tools[i]) == NULL) {
			doctor_lack(weight, "ovs",
			    doctor_text("there is no %s, for network.ovs and vpc", tools[i]),
			    "apt-get install openvswitch-switch");
			return false;
		}
	}
	doctor_pass("ovs", "its tools are installed");
	return true;
}

/* Its socket has its pid in the name, and one that was killed leaves that behind. */
static int
knock_on_vswitchd(const char *folder)
{
	glob_t found = { 0 };
	int error = -ENOENT;

	glob(doctor_text("%s/ovs-vswitchd.*.ctl", folder), 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && error != 0; i++)
		error = host_knock(found.gl_pathv[i]);
	globfree(&found);
	return error;
}

/* The bridges end with NULL. */
static void
check_running(const char *check, const char *folder, const char *const *bridges, const char *page)
{
	const char *daemon = "ovsdb-server";
	int error = host_knock(doctor_text("%s/db.sock", folder));

	if (error == 0) {
		daemon = "ovs-vswitchd";
		error = knock_on_vswitchd(folder);
	}
	if (error != 0) {
		const bool barred = error == -EACCES && geteuid() != 0;

		doctor_lack(barred ? WEIGHT_WARNING : WEIGHT_MISSING, check,
		    doctor_text("cannot reach %s in %s: %s", daemon, folder, strerror(-error)),
		    barred ? AS_ROOT : "systemctl start openvswitch-switch");
		return;
	}
	for (; *bridges != NULL; bridges++) {
		if (access(doctor_text("%s/%s.mgmt", folder, *bridges), F_OK) != 0) {
			doctor_lack(WEIGHT_MISSING, check,
			    doctor_text("the switch has no bridge %s", *bridges),
			    doctor_text("make it and its ports, as %s shows", page));
			return;
		}
	}
	doctor_pass(check, doctor_text("it runs, in %s", folder));
}

static void
check_network(const struct switch_settings *ovs)
{
	const char *const bridges[] = { ovs->names[SWITCH_VPC_BRIDGE],
		ovs->names[SWITCH_WORKLOAD_BRIDGE], NULL };
	const char *interface = ovs->names[SWITCH_INTERFACE];

	check_running("switch", ovs->run_dir, bridges, "nova-network(7)");
	if (if_nametoindex(interface) != 0)
		doctor_pass("interface", interface);
	else
		doctor_lack(WEIGHT_MISSING, "interface",
		    doctor_text("there is no %s, which network.ovs.interface names", interface),
		    "make it and its routes, as nova-network(7) shows");
}

static void
check_underlay(uint32_t underlay)
{
	const struct in_addr wanted = { htonl(underlay) };
	const char *holder = NULL;
	struct ifaddrs *all = NULL;
	char text[INET_ADDRSTRLEN];

	inet_ntop(AF_INET, &wanted, text, sizeof(text));
	getifaddrs(&all);
	for (const struct ifaddrs *each = all; each != NULL; each = each->ifa_next) {
		const struct sockaddr_in *address = (const void *)each->ifa_addr;

		if (address != NULL && address->sin_family == AF_INET &&
		    address->sin_addr.s_addr == wanted.s_addr)
			holder = doctor_text("%s is on %s", text, each->ifa_name);
	}
	freeifaddrs(all);
	if (holder != NULL)
		doctor_pass("underlay", holder);
	else
		doctor_lack(WEIGHT_MISSING, "underlay", doctor_text("no interface has %s", text),
		    "set vpc.underlay to the address at which the other hosts reach this one");
}

static void
check_vpc(const struct overlay_settings *vpc)
{
	static const struct kernel_feature devices[] = { { "VETH", "veth" }, { "TUN", "tun" },
		{ 0 } };
	static const struct kernel_feature router[] = { { "NF_TABLES", "nf_tables" },
		{ "NFT_CT", "nft_ct" }, { "NFT_NAT", "nft_nat" }, { 0 } };
	const bool gateway = vpc->uplink_bridge[0] != '\0';
	const char *const bridges[] = { gateway ? vpc->uplink_bridge : NULL, NULL };

	check_running("vpc-switch", vpc->run_dir, bridges, "the guide vpc.md");
	if (!vpc->userspace && host_kernel_has("OPENVSWITCH", "openvswitch") == HOST_NO)
		doctor_lack(WEIGHT_MISSING, "datapath", "the kernel has no module for Open vSwitch",
		    "boot one that has, such as Debian's, or set vpc.datapath to netdev");
	check_underlay(vpc->underlay);
	check_features(WEIGHT_MISSING, "vpc-devices", "VPCs' veths and TAPs", devices);
	if (gateway)
		check_features(WEIGHT_MISSING, "vpc-router", "a gateway's NAT", router);
}

void
check_switch(const struct patient *patient)
{
	const struct config *config = &patient->config;
	const bool network = config->ovs.run_dir[0] != '\0', vpc = config->vpc.underlay != 0;

	if (!check_tools(network || vpc ? WEIGHT_MISSING : WEIGHT_UNUSED))
		return;
	if (network)
		check_network(&config->ovs);
	if (vpc)
		check_vpc(&config->vpc);
}
