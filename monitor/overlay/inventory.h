/* The bridges and ports in the switch's database, read from what ovs-vsctl prints. No I/O. */
#ifndef MONITOR_OVERLAY_INVENTORY_H
#define MONITOR_OVERLAY_INVENTORY_H

#include "privsep/hash.h"

/* Keys of external_ids. The first marks a bridge or port as ours. */
#define INVENTORY_VNI "nova-vni"
#define INVENTORY_DEVICE "nova-ifindex"
#define INVENTORY_ADDRESS "nova-address"

/* The arguments that make ovs-vsctl print the listing. */
#define INVENTORY_QUESTION \
	"--format=csv", "--data=bare", "--no-headings", "--", \
	    "--columns=name,type,options,ofport", "list", "Interface", "--", \
	    "--columns=name,external_ids,_uuid", "list", "Port", "--", \
	    "--columns=name,external_ids,ports,datapath_type,fail_mode,controller,protocols", \
	    "list", "Bridge"

struct inventory_bridge {
	const char *name, *datapath;
	uint32_t vni; /* of our mark, or 0 */
	bool secure;  /* it passes nothing without flows, has no controller, and takes bundles */
};

/* A port, or an interface, or as a rule both. */
struct inventory_port {
	const char *name, *type, *options;
	const struct inventory_bridge *bridge; /* NULL for an interface of a bond */
	uint32_t vni, device, address;         /* of our marks, or 0 */
	uint32_t number;                       /* in OpenFlow, or 0 if it is not attached */
};

/* Each is by name. A zeroed inventory is empty. */
struct inventory {
	struct hash bridges, ports;
	char *text;
};

/* Replaces what the inventory held. Gives -EPROTO for a listing that cannot be read. */
int inventory_read(struct inventory *inventory, struct slice listing);
void inventory_free(struct inventory *inventory);

#endif
