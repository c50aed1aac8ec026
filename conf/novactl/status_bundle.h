/* The part of "novactl status" that is about a node's policy bundle. */
#ifndef CONF_NOVACTL_STATUS_BUNDLE_H
#define CONF_NOVACTL_STATUS_BUNDLE_H

#include <limits.h>

#include "conf/bundle/stamp.h"
#include "privsep/message.h"

struct bundle_status {
	char source[PATH_MAX]; /* empty if the node takes no bundles */
	struct bundle_stamp stamp;
	bool listed, kept;
	char refusal[1024], fetch_failure[1024];
};

/* Reads CONTROL_BUNDLE. */
int status_bundle_take(struct message *reply, struct bundle_status *status);
/* A member, with a comma before it; and whole lines. Each adds nothing if there is no source. */
void status_bundle_json(struct buffer *text, const struct bundle_status *status);
void status_bundle_text(struct buffer *text, const struct bundle_status *status);

#endif
