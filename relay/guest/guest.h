/*
 * The init of a microVM. It readies the machine, runs nova-launch in it, and bridges the launch
 * channel to the host. A failure is said on the console, and ends the machine.
 */
#ifndef RELAY_GUEST_GUEST_H
#define RELAY_GUEST_GUEST_H

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "privsep/channel.h"
#include "privsep/log.h"

#define GUEST_HIERARCHY "/cgroup"
#define GUEST_CGROUP GUEST_HIERARCHY "/pod"

#define REQUIRE(done, format, ...) \
	do { \
		if (!(done)) \
			log_fatal("cannot " format ": %s", ##__VA_ARGS__, strerror(errno)); \
	} while (0)

/* boot.c */
/* Mounts, loads the modules and sets limits. Returns the serial port that leads to nova-vmm. */
int boot_machine(void);

/* runtime.c */
void runtime_make_cgroup(void);
/* Deals with a message from the host, if it is a change of runtime plan. */
bool runtime_take(struct message *message);
struct pollfd runtime_prepare(void);
/* Returns whether the pod's status must wait, since the observer may not have heard all. */
bool runtime_advance(int events, bool pod_has_ended);

#endif
