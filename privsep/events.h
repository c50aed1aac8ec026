/*
 * What a guest's init tells the observer, on POD_EVENT_PORT: a stream of frames, one way.
 *
 * The init connects when it first has something to say, and again if the connection ends; each
 * connection starts at a frame. When the pod ends it shuts down for writing, and waits a moment for
 * the observer to close, which says that all has been read. The guest may be hostile.
 */
#ifndef PRIVSEP_EVENTS_H
#define PRIVSEP_EVENTS_H

#include "bpfprog/observation.h"
#include "privsep/buffer.h"

#define EVENTS_VERSION 1
#define EVENTS_HEAD_SIZE 4 /* the version, the type, and 16 bits for the length of the rest */
#define EVENTS_FRAME_MAX \
	(EVENTS_HEAD_SIZE + sizeof(struct observation) + OBSERVATION_TARGET_MAX + \
	    OBSERVATION_DETAIL_MAX + OBSERVATION_ALIASES_MAX)

/* Both ends run on one machine, so numbers are in its byte order. */
enum events_type {
	EVENTS_OBSERVED = 1, /* a record of the guest's ring, as it is */
	EVENTS_LOST,         /* a byte for the probe, one for the loss, and a count in 32 bits */
};

struct events_frame {
	enum events_type type;
	/* An open or an exec, with no pod, port or address. The slices are within the stream. */
	struct observation observation;
	struct slice target, detail, aliases;
	/* Of PROBE_HOOKS or PROBE_TRACER: how many more were lost, at least one. */
	enum probe probe;
	enum loss loss;
	uint32_t count;
};

/* Returns the length of the stream's first frame, 0 if it is not whole yet, or -EBADMSG. */
int32_t events_parse(struct slice stream, struct events_frame *frame);
/* Gives -EBADMSG, and appends nothing, for a record that events_parse() would refuse. */
int events_put_record(struct buffer *stream, struct slice record);
int events_put_loss(struct buffer *stream, enum probe probe, enum loss loss, uint32_t count);

#endif
