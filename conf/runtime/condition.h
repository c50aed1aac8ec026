/* The conditions in a runtime policy's status, which a node reports and a director folds. */
#ifndef CONF_RUNTIME_CONDITION_H
#define CONF_RUNTIME_CONDITION_H

enum condition_type {
	APPLIED,
	TARGETS_VALID,
	OPEN_RULES_VALID,
	EXEC_RULES_VALID,
	ENFORCEMENT_AVAILABLE,
	OBSERVATION_AVAILABLE,
	EVENT_SOURCES_AVAILABLE,
	PODS_MATCHED,
	CONDITION_TYPES,
};

static inline const char *
condition_name(enum condition_type type)
{
	static const char *const names[CONDITION_TYPES] = { "Applied", "TargetsValid",
		"OpenRulesValid", "ExecRulesValid", "EnforcementAvailable", "ObservationAvailable",
		"EventSourcesAvailable", "PodsMatched" };

	return names[type];
}

#endif
