/* "novactl placed": the warden of a pod that a director placed here. See privsep/place.h. */
#ifndef CONF_NOVACTL_PLACED_PLACED_H
#define CONF_NOVACTL_PLACED_PLACED_H

#include "conf/placed/spec.h"
#include "privsep/bounds.h"

/* What root has been shown to be the director's wish. */
struct warrant {
	struct bounds bounds;
	struct buffer authority; /* the director's ca.crt */
	struct placed_spec spec;
};

/* In a warden or its holder; otherwise NULL. */
const struct warrant *placed_warrant(void);

int command_placed(int argc, char **argv);

#endif
