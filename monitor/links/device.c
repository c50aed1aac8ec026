#include "monitor/links/kernel.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "monitor/links/device.h"
#include "monitor/links/space.h"

#define MARK "nova-vpc "
#define DOOMED_GROUP (DEVICE_GROUP + 1) /* a group is removed in the time that one device takes */
#define UPLINK_MTU 1500

static const char *const origins[] = { "", "cable", "made", "adopted", "spare" };

static void
write_mark(char alias[DEVICE_ALIAS_SIZE], uint32_t vni, enum origin origin)
{
	snprintf(alias, DEVICE_ALIAS_SIZE, MARK "%u %s", vni, origins[origin]);
}

void
device_cable_name(char name[OVERLAY_NAME_SIZE], enum cable cable, uint32_t vni)
{
	snprintf(name, OVERLAY_NAME_SIZE,
	    cable == CABLE_ROUTER         ? OVERLAY_VETH_ROUTER
	        : cable == CABLE_PODS     ? OVERLAY_VETH_PODS
	        : cable == CABLE_METADATA ? OVERLAY_VETH_METADATA
	                                  : OVERLAY_VETH_UPLINK,
	    vni);
}

/* A veth is born with its group but without its alias, so for one the group and the name do too. */
static void
read_mark(struct device *device)
{
	const uint32_t named =
	    (uint32_t)strtoul(device->name + strcspn(device->name, "0123456789"), NULL, 10);
	const uint32_t marked = (uint32_t)strtoul(device->alias + strlen(MARK), NULL, 10);
	char text[DEVICE_ALIAS_SIZE];

	for (enum origin origin = ORIGIN_CABLE; origin <= ORIGIN_SPARE; origin++) {
		write_mark(text, marked, origin);
		if (strcmp(text, device->alias) == 0) {
			device->vni = marked;
			device->origin = origin;
			return;
		}
	}
	for (enum cable cable = 0; device->group == DEVICE_GROUP && cable < CABLE_COUNT; cable++) {
		device_cable_name(text, cable, named);
		if (strcmp(text, device->name) == 0) {
			device->vni = named;
			device->origin = ORIGIN_CABLE;
		}
	}
}

static void
read_device(const struct nlmsghdr *reply, struct device *device)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(reply);
	const size_t fixed = sizeof(*link);
	const struct nlattr *info = kernel_find(reply, fixed, IFLA_LINKINFO);

	*device = (struct device){ .index = (uint32_t)link->ifi_index,
		.flags = link->ifi_flags,
		.ethernet = link->ifi_type == ARPHRD_ETHER };
	kernel_copy(kernel_find(reply, fixed, IFLA_IFNAME), device->name, sizeof(device->name) - 1);
	kernel_copy(kernel_find(reply, fixed, IFLA_IFALIAS), device->alias, DEVICE_ALIAS_SIZE - 1);
	kernel_copy(kernel_find(reply, fixed, IFLA_LINK), &device->peer, sizeof(device->peer));
	kernel_copy(kernel_find(reply, fixed, IFLA_MTU), &device->mtu, sizeof(device->mtu));
	kernel_copy(kernel_find(reply, fixed, IFLA_GROUP), &device->group, sizeof(device->group));
	kernel_copy(kernel_find(reply, fixed, IFLA_ADDRESS), device->mac, sizeof(device->mac));
	kernel_copy(kernel_find(reply, fixed, IFLA_CARRIER), &device->carrier, 1);
	kernel_copy(
	    kernel_find_nested(info, IFLA_INFO_KIND), device->kind, sizeof(device->kind) - 1);
	kernel_copy(kernel_find_nested(info, IFLA_INFO_SLAVE_KIND), device->master_kind,
	    sizeof(device->master_kind) - 1);
	read_mark(device);
}

static struct nlmsghdr *
begin(uint16_t type, uint16_t flags, uint32_t index)
{
	const struct ifinfomsg link = { .ifi_index = (int)index };

	return kernel_begin(type, flags, &link, sizeof(link));
}

/* Gives -ENODEV, and notes nothing. */
static int
device_get(const char *name, struct device *device)
{
	struct nlmsghdr *request = begin(RTM_GETLINK, 0, 0);
	struct buffer replies = { 0 };

	*device = (struct device){ 0 };
	mnl_attr_put_strz(request, IFLA_IFNAME, name);
	const int error = kernel_ask(NETLINK_ROUTE, request, &replies);
	MESSAGES_FOREACH (reply, &replies)
		read_device(reply, device);
	buffer_free(&replies);
	return error;
}

/* Asks for just what differs. "device" is then as wanted. */
static int
change(struct device *device, const struct device *wanted)
{
	struct nlmsghdr *request = begin(RTM_SETLINK, 0, device->index);
	struct ifinfomsg *link = mnl_nlmsg_get_payload(request);
	const uint32_t empty = request->nlmsg_len;

	link->ifi_change = device->flags ^ wanted->flags;
	link->ifi_flags = wanted->flags & link->ifi_change;
	if (device->group != wanted->group)
		mnl_attr_put_u32(request, IFLA_GROUP, wanted->group);
	if (device->mtu != wanted->mtu)
		mnl_attr_put_u32(request, IFLA_MTU, wanted->mtu);
	if (strcmp(device->alias, wanted->alias) != 0)
		mnl_attr_put(request, IFLA_IFALIAS, strlen(wanted->alias), wanted->alias);
	if (memcmp(device->mac, wanted->mac, sizeof(device->mac)) != 0)
		mnl_attr_put(request, IFLA_ADDRESS, sizeof(wanted->mac), wanted->mac);
	if (link->ifi_change == 0 && request->nlmsg_len == empty)
		return 0;
	*device = *wanted;
	return links_changed(kernel_ask(NETLINK_ROUTE, request, NULL), "set up", device->name);
}

int
device_set_alias(const struct device *device, const char *alias)
{
	struct nlmsghdr *request = begin(RTM_SETLINK, 0, device->index);

	mnl_attr_put(request, IFLA_IFALIAS, strlen(alias), alias);
	return links_fail(kernel_ask(NETLINK_ROUTE, request, NULL), "mark %s", device->name);
}

/*
 * The netdev datapath forwards a frame as it reads it, with any checksum still unfinished. The
 * kernel's hands it so to the guest, where a DHCP client with a packet socket may take it for bad.
 */
static int
settle_checksums(const char *name, enum cable cable)
{
	const uint32_t wanted = !helper.bounds.vpc.userspace && cable != CABLE_METADATA;
	struct ethtool_value offload = { .cmd = ETHTOOL_GTXCSUM };

	if (kernel_ioctl(SIOCETHTOOL, name, &offload) == 0 && offload.data == wanted)
		return 0;
	offload = (struct ethtool_value){ ETHTOOL_STXCSUM, wanted };
	return links_changed(
	    kernel_ioctl(SIOCETHTOOL, name, &offload), "set the checksum offload of", name);
}

/* It comes up last. IPv6 goes after the MTU, which can bring it back. */
static int
raise_device(struct device *device, struct device *wanted)
{
	char path[64];

	snprintf(path, sizeof(path), "ipv6/conf/%s/disable_ipv6", device->name);
	int error = change(device, wanted);
	if (error == 0)
		error = kernel_set(&(struct sysctl){ path, "1" }, 1);
	wanted->flags |= IFF_UP;
	return error != 0 ? error : change(device, wanted);
}

static int
seal(struct device *device, enum origin origin, uint32_t mtu)
{
	struct device wanted = *device;

	wanted.group = DEVICE_GROUP;
	wanted.flags |= IFF_NOARP;
	wanted.mtu = mtu;
	write_mark(wanted.alias, links.vni, origin);
	return raise_device(device, &wanted);
}

int
device_settle_loopback(void)
{
	struct device device;
	const int error = links_fail(device_get("lo", &device), "find lo");
	struct device wanted = device;

	return error != 0 ? error : raise_device(&device, &wanted);
}

static int
remove_device(const struct device *device)
{
	const int error = kernel_ask(NETLINK_ROUTE, begin(RTM_DELLINK, 0, device->index), NULL);

	return error == -ENODEV ? 0 : links_changed(error, "remove", device->name);
}

static int
make_veth(const char *name, int space, const char *inside)
{
	struct nlmsghdr *request = begin(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0);

	mnl_attr_put_strz(request, IFLA_IFNAME, name);
	mnl_attr_put_u32(request, IFLA_GROUP, DEVICE_GROUP);
	struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);
	mnl_attr_put_strz(request, IFLA_INFO_KIND, "veth");
	struct nlattr *data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
	struct nlattr *peer = mnl_attr_nest_start(request, VETH_INFO_PEER);
	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(request, IFLA_IFNAME, inside);
	mnl_attr_put_u32(request, IFLA_NET_NS_FD, (uint32_t)space);
	mnl_attr_nest_end(request, peer);
	mnl_attr_nest_end(request, data);
	mnl_attr_nest_end(request, info);
	return links_changed(kernel_ask(NETLINK_ROUTE, request, NULL), "make", name);
}

/* On the host. Ends that do not belong together are both replaced. */
static int
settle_host_end(int space, enum cable cable, const char *far_name, const struct device *far)
{
	char name[OVERLAY_NAME_SIZE];
	struct device near;

	device_cable_name(name, cable, links.vni);
	int error = device_get(name, &near);
	if (error != 0 && error != -ENODEV)
		return links_fail(error, "find %s", name);
	if (error == 0 && (near.origin != ORIGIN_CABLE || near.vni != links.vni))
		return links_refuse(-EEXIST, "the host has a device %s that is not ours", name);
	if (error != 0 || far->index == 0 || near.peer != far->index || far->peer != near.index) {
		error = near.index != 0 ? remove_device(&near) : 0;
		space_enter(space);
		if (error == 0 && far->index != 0)
			error = remove_device(far);
		space_enter(SPACE_HOST);
		if (error == 0)
			error = make_veth(name, space, far_name);
		if (error == 0)
			error = links_fail(device_get(name, &near), "find %s", name);
	}
	if (error == 0)
		error = settle_checksums(name, cable);
	return error != 0
	    ? error
	    : seal(&near, ORIGIN_CABLE, cable == CABLE_UPLINK ? UPLINK_MTU : links.mtu);
}

int
device_settle_cable(int space, enum cable cable, const uint8_t mac[6], struct device *inside)
{
	const char *name = cable == CABLE_UPLINK ? OVERLAY_OUTSIDE : OVERLAY_INSIDE;
	int error = device_get(name, inside);

	if (error != 0 && error != -ENODEV)
		return links_fail(error, "find %s", name);
	space_enter(SPACE_HOST);
	error = settle_host_end(space, cable, name, inside);
	space_enter(space);
	if (error == 0)
		error = links_fail(device_get(name, inside), "find %s", name);
	if (error == 0)
		error = settle_checksums(name, cable);
	struct device wanted = *inside;
	wanted.mtu = cable == CABLE_UPLINK ? UPLINK_MTU : links.mtu;
	wanted.flags &= ~(uint32_t)IFF_NOARP;
	if (cable == CABLE_PODS || cable == CABLE_METADATA)
		wanted.flags |= IFF_NOARP;
	memcpy(wanted.mac, mac, sizeof(wanted.mac));
	return error != 0 ? error : raise_device(inside, &wanted);
}

/* It lasts only once it has its mark. Without an owner, any user could open it. */
static int
make_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL) };
	const int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct device device;

	if (fd < 0)
		return links_fail(-errno, "open /dev/net/tun");
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	int error = ioctl(fd, TUNSETIFF, &request) == 0 && ioctl(fd, TUNSETOWNER, 0) == 0
	    ? device_get(name, &device)
	    : -errno;
	if (error == 0)
		error = seal(&device, ORIGIN_MADE, links.mtu);
	if (error == 0)
		error = or_errno(ioctl(fd, TUNSETPERSIST, 1));
	close(fd);
	return links_changed(error, "make", name);
}

static bool
is_in_range(const struct device *device)
{
	return device->origin != ORIGIN_NONE && device->vni >= helper.bounds.vpc.vni_start &&
	    device->vni <= helper.bounds.vpc.vni_end;
}

int
device_settle_tap(const char *name)
{
	struct device device;
	const int error = device_get(name, &device);

	if (error != 0)
		return error == -ENODEV ? make_tap(name) : links_fail(error, "find %s", name);
	if (!device.ethernet || device.origin == ORIGIN_CABLE || strcmp(device.name, name) != 0 ||
	    (strcmp(device.kind, "tun") != 0 && strcmp(device.kind, "veth") != 0))
		return links_refuse(-EEXIST, "the host's device %s is not a TAP", name);
	if (device.master_kind[0] != '\0' && strcmp(device.master_kind, "openvswitch") != 0)
		return links_refuse(-EBUSY, "%s is a port of another %s", name, device.master_kind);
	if (device.origin == ORIGIN_NONE && kernel_ioctl(SIOCGIFADDR, name, NULL) == 0)
		return links_refuse(-EBUSY, "%s has an address, so the host is using it", name);
	if (device.origin != ORIGIN_NONE && device.vni != links.vni &&
	    !(device.origin == ORIGIN_SPARE && is_in_range(&device)))
		return links_refuse(-EBUSY, "%s belongs to another VPC", name);
	const bool made = device.origin == ORIGIN_MADE || device.origin == ORIGIN_SPARE;
	return seal(&device, made ? ORIGIN_MADE : ORIGIN_ADOPTED, links.mtu);
}

/* One helper may be asked about a thousand VPCs in turn, and need not list the host for each. */
static bool
host_has_changed(void)
{
	static const struct sockaddr_nl news = { .nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK };
	static int fd = -1;

	if (fd >= 0 && recv(fd, &(char){ 0 }, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
		return false;
	if (fd >= 0)
		close(fd);
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (fd >= 0 && bind(fd, (const struct sockaddr *)&news, sizeof(news)) != 0) {
		close(fd);
		fd = -1;
	}
	return true;
}

/* Those that have a mark or our group. */
static int
list(struct buffer *devices)
{
	struct nlmsghdr *request = begin(RTM_GETLINK, NLM_F_DUMP, 0);
	struct buffer replies = { 0 };
	struct device device;

	buffer_free(devices);
	mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	const int error = kernel_ask(NETLINK_ROUTE, request, &replies);
	MESSAGES_FOREACH (reply, &replies) {
		read_device(reply, &device);
		if (device.origin != ORIGIN_NONE || device.group == DEVICE_GROUP)
			buffer_append(devices, &device, sizeof(device));
	}
	buffer_free(&replies);
	return links_fail(devices->failed ? -ENOMEM : error, "list the host's devices");
}

/* It goes down first, so that the host never hears the guest that may still be there. */
static int
release(struct device *device)
{
	struct device wanted = *device;

	wanted.flags &= ~(uint32_t)IFF_UP;
	const int error = change(device, &wanted);
	if (device->origin == ORIGIN_ADOPTED) {
		wanted.group = 0;
		wanted.flags &= ~(uint32_t)IFF_NOARP;
		wanted.alias[0] = '\0';
	} else if (device->origin != ORIGIN_CABLE && device->carrier) {
		write_mark(wanted.alias, device->vni, ORIGIN_SPARE);
	} else {
		wanted.group = DOOMED_GROUP;
	}
	return error != 0 ? error : change(device, &wanted);
}

int
device_prune(bool (*is_wanted)(const struct device *device), size_t *others)
{
	static struct buffer devices;
	static int unlisted;
	size_t left = 0;
	bool doomed = false;

	if (host_has_changed() || unlisted != 0 || others != NULL)
		unlisted = list(&devices);
	int error = unlisted;
	const struct slice all = buffer_slice(&devices);
	for (size_t at = 0; unlisted == 0 && at < all.length; at += sizeof(struct device)) {
		struct device device;

		memcpy(&device, all.data + at, sizeof(device));
		if (is_in_range(&device) && !is_wanted(&device)) {
			const int result = release(&device);

			error = error != 0 ? error : result;
			doomed |= device.group == DOOMED_GROUP;
		}
		left += device.group == DEVICE_GROUP;
	}
	if (others != NULL)
		*others = left;
	if (!doomed)
		return error;
	struct nlmsghdr *request = begin(RTM_DELLINK, 0, 0);
	mnl_attr_put_u32(request, IFLA_GROUP, DOOMED_GROUP);
	const int result = links_fail(kernel_ask(NETLINK_ROUTE, request, NULL), "remove devices");
	return error != 0 ? error : result;
}
