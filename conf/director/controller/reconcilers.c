#include "conf/director/controller/controller.h"

const struct reconciler controller_reconcilers[] = {
	/* Nodes. */

	/* Placement, before the bundles that depend on it. */

	/* Policy. */

	/* Tasks, which wait for all of the above, and housekeeping. */

	{ NULL, NULL },
};
