/*
 * Starting and attending the pods that a director has placed on this node.
 *
 * nova-place runs "novactl placed POD", the pod's warden, with the descriptors below. It holds a
 * lock on run_dir/placed/POD from then until the pod's end, so there is never a second one.
 */
#ifndef PRIVSEP_PLACE_H
#define PRIVSEP_PLACE_H

#include "privsep/clock.h"

#define PLACE_FOLDER "placed"
#define PLACE_FD_DIRECTIVE 3 /* a sealed PLACE_START: the trust and pod directives, unchecked */
#define PLACE_FD_BOUNDS 4
#define PLACE_FD_LOCK 5

/* Beneath the folder of images: ORGANIZATION/NAME. */
#define PLACE_ORGANIZATIONS "orgs"
#define PLACE_ARCHIVE_SUFFIX ".tar" /* is no part of an image's name */
#define PLACE_IMAGES_MAX 1000
#define PLACE_IMAGES_SIZE 65536 /* of their names */
#define PLACE_IMAGE_HOST "host" /* the node's own system folders */

#define PLACE_QEMU "qemu-system-x86_64"
#define PLACE_WORDS_SIZE 600

/* Engine to HELPER_PLACE. */
enum place_request {
	PLACE_START = 700, /* pod, descriptor: its directive -> EBUSY if it has a warden */
	PLACE_CHECK,       /* pod -> EBUSY if it has a warden */
	PLACE_OFFER, /* -> images, a line each; ENOPKG if the node's sandbox is not installed */
};

/* On the channel that a warden passes with CONTROL_PLACED_ATTEND. Numbers never change. */
enum warden_message {
	/*
	 * -> tenant, workload, whether it is fenced, its seconds to become READY, whether a holder
	 * runs, words for the log, its placed_state. With no holder, it also voids the last permit.
	 */
	WARDEN_STATE = 710,
	WARDEN_PERMIT,  /* <- whether it may start a holder; its lease's end, or 0 */
	WARDEN_STOP,    /* <- */
	WARDEN_CONSOLE, /* <- a descriptor, for the frames of conf/console/frame.h */
};

/* The clock for leases. Unlike clock_ms(), it runs on while the machine is suspended. */
static inline uint64_t
place_clock_ms(void)
{
	return clock_read_ms(CLOCK_BOOTTIME);
}

#endif
