/*
 * Pods in other people's VMs and cgroups, as "novactl endpoint apply" and the stream declare them.
 * The policy is the authority: a declaration may repeat it, or serve fewer ports, and no more.
 */
#ifndef PROXY_ENGINE_PODS_APPLY_H
#define PROXY_ENGINE_PODS_APPLY_H

#include "conf/endpoint/spec.h"
#include "proxy/engine/pods/pod.h"

#define APPLY_REASON_SIZE 1024

enum apply_source {
	APPLY_FROM_FILE,
	APPLY_FROM_SNAPSHOT,
	APPLY_FROM_DELTA, /* which may have been overtaken by the pod's removal */
};

enum apply_outcome {
	APPLY_CREATED,
	APPLY_REPLACED, /* by a newer generation */
	APPLY_CHANGED,
	APPLY_UNCHANGED,
	APPLY_STALE, /* this one and the next have changed nothing, and have a reason */
	APPLY_REFUSED,
};

struct apply_result {
	enum apply_outcome outcome;
	struct pod *pod; /* or NULL, on a failure or a check */
	enum spec_field field;
	uint32_t port; /* the index of the one at fault */
	char reason[APPLY_REASON_SIZE];
};

/* Says whether apply_endpoint() would take it, and changes nothing. */
bool apply_check(
    const struct endpoint_spec *spec, enum apply_source source, struct apply_result *result);
bool apply_endpoint(
    const struct endpoint_spec *spec, enum apply_source source, struct apply_result *result);
/* For the stream's pods alone. A generation of 0 stands for any. */
void apply_removal(const char *name, uint64_t generation, struct apply_result *result);
/* Fills in a refusal, and returns false. */
bool apply_refuse(struct apply_result *result, enum spec_field field, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
