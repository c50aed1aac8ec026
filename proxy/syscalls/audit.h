/*
 * Denials, on their way to the audit log. Each pod has a share of bytes. What it sends beyond that
 * is added up for each call, and written later as one line with a count.
 */
#ifndef PROXY_SYSCALLS_AUDIT_H
#define PROXY_SYSCALLS_AUDIT_H

#include "privsep/link.h"
#include "proxy/syscalls/line.h"

struct pod;

/* A zeroed share is whole. */
struct audit_share {
	uint64_t paid_until;   /* when the bytes written so far will have been earned */
	struct tally *tallies; /* by call, or NULL while none has anything */
	struct event *timer;
	uint32_t turn;
	bool complained;
};

int audit_handle_log(struct link *link, struct message *notice);
/* Fills in the line's time and pod. Its cause and reason must be fixed words. */
void audit_denial(struct pod *pod, struct line *line);
/* Says, once for a pod, that its shim broke the protocol. */
void audit_complain(struct pod *pod);
/* Writes all that was put off. */
void audit_release(struct pod *pod);

#endif
