#include <strings.h>

#include "conf/director/hub/directive.h"
#include "conf/director/ledger/ledger.h"
#include "conf/director/model/kind.h"
#include "conf/director/network/network.h"
#include "conf/director/place/place.h"
#include "conf/director/policy/policy.h"

const struct kind *const kinds[] = {
	&kind_organization,
	&kind_project,
	&kind_quota,
	&kind_role_binding,
	&kind_node,
	&kind_pod,
	&kind_usage,

	/* Policy. */
	&kind_workload,
	&kind_rule,
	&kind_credential,
	&kind_authority,
	&kind_runtime_policy,
	&kind_config_map,
	&kind_service,
	&kind_profile,
	&kind_change,

	/* VPCs. */
	&kind_vpc,
	&kind_subnet,
	&kind_security_group,
	&kind_machine,
	&kind_floating_ip,
	&kind_pool,
	&kind_allocation,
	&kind_vni,
	&kind_port_security,

	&kind_task,
	&kind_record,
	NULL,
};

const struct kind *
kind_find(const char *word)
{
	for (const struct kind *const *kind = kinds; *kind != NULL; kind++) {
		const char *const *alias = (*kind)->aliases;

		while (alias != NULL && *alias != NULL && strcasecmp(*alias, word) != 0)
			alias++;
		if (strcasecmp((*kind)->name, word) == 0 ||
		    strcasecmp((*kind)->plural, word) == 0 || (alias != NULL && *alias != NULL))
			return *kind;
	}
	return NULL;
}
