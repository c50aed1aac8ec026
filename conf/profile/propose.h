/*
 * Proposals: what a recording saw, or what the audit log says was refused, added to a profile.
 * Both are the word of a hostile app. Nothing here does I/O.
 */
#ifndef CONF_PROFILE_PROPOSE_H
#define CONF_PROFILE_PROPOSE_H

#include <jansson.h>

#include "conf/profile/profile.h"

#define PROPOSAL_NOTES_MAX 1000

/* Zeroed but for the profile, which it changes. */
struct proposal {
	struct profile *profile;
	bool takes_risks;    /* from a recording too */
	size_t changes;      /* so far */
	bool overflowed;     /* the profile had no room for something */
	struct buffer notes; /* lines for the reviewer, each once. Their paths are escaped */
	struct hash noted;
};

/* Takes a frame of a recording. */
void propose_from_event(struct proposal *proposal, const struct syscall_event *event);
/* Returns 1 for a denial of this workload and image, 0 for any other line, or -EINVAL. */
int propose_from_line(struct proposal *proposal, const json_t *line);
/* Appends the profile, with no approval if it has changed. */
void propose_write(struct proposal *proposal, struct buffer *text);
void propose_free(struct proposal *proposal);

#endif
