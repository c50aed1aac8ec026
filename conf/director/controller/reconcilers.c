/* The controller's reconcilers, in the order that they run. */
#include "conf/director/compile/compile.h"
#include "conf/director/controller/controller.h"
#include "conf/director/hub/directive.h"
#include "conf/director/ledger/ledger.h"
#include "conf/director/model/upkeep.h"
#include "conf/director/place/place.h"
#include "conf/director/policy/policy.h"
#include "conf/director/publish/publish.h"

const struct reconciler controller_reconcilers[] = {
	/* Nodes. */
	{ "nodes", presence_reconcile },

	/* Placement, before the bundles that depend on it. */
	{ "placement", place_reconcile },
	{ "ledger", ledger_reconcile },

	/* VPCs, whose members include the pods just placed. */
	{ "networks", compile_reconcile },

	/* Policy. */
	{ "changes", change_reconcile },
	{ "publishing", publish_reconcile },

	/* Tasks, which wait for all of the above, and housekeeping. */
	{ "tasks", model_reconcile },
	{ "pruning", model_prune },

	{ NULL, NULL },
};
