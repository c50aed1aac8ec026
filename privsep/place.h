/*
 * Starting and attending the pods that a director has placed on this node.
 *
 * nova-place runs "novactl placed POD", the pod's warden, with the descriptors below. It holds a
 * lock on run_dir/placed/POD from then until the pod's end, so there is never a second one.
 */
#ifndef PRIVSEP_PLACE_H
#define PRIVSEP_PLACE_H

#include <stdint.h>
#include <time.h>

#define PLACE_FOLDER "placed"
#define PLACE_FD_DIRECTIVE 3 /* sealed, and not yet checked */
#define PLACE_FD_BOUNDS 4
#define PLACE_FD_LOCK 5

/* Beneath the folder of images: ORGANIZATION/NAME. */
#define PLACE_ORGANIZATIONS "orgs"
#define PLACE_ARCHIVE_SUFFIX ".tar" /* is no part of an image's name */
#define PLACE_IMAGES_MAX 32768      /* bytes of names */

/* Engine to HELPER_PLACE. */
enum place_request {
	PLACE_START = 700, /* pod, descriptor: its directive -> EBUSY if it has a warden */
	PLACE_CHECK,       /* pod -> EBUSY if it has a warden */
	PLACE_OFFER,       /* -> images, a line each; ENOPKG if the node's sandbox is not installed */
};

/* On the channel that a warden passes with CONTROL_PLACED_ATTEND. Numbers never change. */
enum warden_message {
	WARDEN_STATE = 710, /* -> whether a holder runs, its placed_state, words for the log */
	WARDEN_PERMIT,      /* <- whether it may start a holder; its lease's end, or 0 */
	WARDEN_STOP,        /* <- */
};

/* The clock for leases. Unlike clock_ms(), it runs on while the machine is suspended. */
static inline uint64_t
place_clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

#endif
