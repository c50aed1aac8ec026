/*
 * Veths and TAPs. One of ours on the host is in DEVICE_GROUP, from which the host takes nothing,
 * and its alias is a mark: "nova-vpc VNI ORIGIN".
 */
#ifndef MONITOR_LINKS_DEVICE_H
#define MONITOR_LINKS_DEVICE_H

#include "monitor/links/links.h"

#define DEVICE_GROUP 0x6e6f7661 /* "nova" */
#define DEVICE_ALIAS_SIZE 48

enum origin {
	ORIGIN_NONE,    /* it is not ours */
	ORIGIN_CABLE,   /* a veth to one of our namespaces */
	ORIGIN_MADE,    /* a TAP */
	ORIGIN_ADOPTED, /* a TAP that someone else made, and that is never removed */
	ORIGIN_SPARE,   /* a TAP that we made and no port names, but that a guest has open */
};

enum cable {
	CABLE_ROUTER,
	CABLE_PODS,
	CABLE_METADATA,
	CABLE_UPLINK,
	CABLE_COUNT
};

struct device {
	char name[OVERLAY_NAME_SIZE], kind[16], master_kind[16], alias[DEVICE_ALIAS_SIZE];
	uint32_t index, peer, flags, mtu, group;
	uint8_t mac[6], carrier;
	bool ethernet;
	uint32_t vni; /* these two are read from the mark */
	enum origin origin;
};

int device_set_alias(const struct device *device, const char *alias);
void device_cable_name(char name[OVERLAY_NAME_SIZE], enum cable cable, uint32_t vni);
/* From within that namespace, joins it to the host. "inside" gets its end. */
int device_settle_cable(int space, enum cable cable, const uint8_t mac[6], struct device *inside);
int device_settle_loopback(void);
int device_settle_tap(const char *name);
/*
 * Removes, or gives back, the devices of our VNI range that are not wanted. "others" gets the
 * number left in DEVICE_GROUP, of any range. Without it, an earlier listing may do.
 */
int device_prune(bool (*is_wanted)(const struct device *device), size_t *others);

#endif
