/*
 * UDP flows: one for each socket of the app and place that it sends to. The supervisor ends them.
 */
#ifndef RELAY_UDP_H
#define RELAY_UDP_H

#include "relay/packet.h"

void udp_send(const struct packet *datagram);

#endif
