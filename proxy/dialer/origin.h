/*
 * Who made each connection to a tls or tcp port on this node, where no certificate says so.
 *
 * Any local user can bind a workload's address. So a record holds the dialled socket itself: while
 * that is connected, no other can have its addresses and ports.
 */
#ifndef PROXY_DIALER_ORIGIN_H
#define PROXY_DIALER_ORIGIN_H

#include "proxy/dialer/dial.h"

struct origin_key {
	struct address source, destination; /* each an address_key() */
	uint16_t source_port, destination_port;
};

/* Names a record that may have gone since. A zeroed receipt names none. */
struct origin_receipt {
	struct origin_key key;
	uint64_t serial;
};

/* Call straight after connect(2). The record lasts until claimed, or for the handshake timeout. */
int origin_record(const struct dial *dial, int fd, const struct endpoint *callee, uint16_t port,
    struct origin_receipt *receipt);
void origin_forget(const struct origin_receipt *receipt);
/* PEER_IDENTIFY, from a worker and from another generation's dialer. */
int origin_handle_identify(struct link *link, struct message *request);
int origin_handle_sibling(struct link *link, struct message *request);
int origin_send_answer(struct link *link, uint64_t tag, uint32_t id);

#endif
