#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "privsep/log.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/agree.h"
#include "proxy/engine/pods/former.h"
#include "proxy/engine/pods/pool.h"
#include "proxy/engine/pods/vmm.h"
#include "proxy/engine/publish.h"

/* What a declaration comes to, once it has been checked. */
struct plan {
	const struct endpoint_spec *spec;
	enum apply_source source;
	const struct policy_workload *workload;
	struct endpoint wanted; /* with no name or address, if these are still to be chosen */
	struct cgroup cgroup;
	struct pod *old; /* the pod of that name, or NULL */
	bool fresh;      /* it needs a new pod, in the place of any old one */
};

static const char *const owners[] = {
	[ORIGIN_RUN] = "novactl run",
	[ORIGIN_APPLY] = "novactl endpoint apply",
	[ORIGIN_STREAM] = "the endpoint stream",
};

bool
apply_refuse(struct apply_result *result, enum spec_field field, const char *format, ...)
{
	va_list arguments;

	result->outcome = APPLY_REFUSED;
	result->field = field;
	va_start(arguments, format);
	vsnprintf(result->reason, sizeof(result->reason), format, arguments);
	va_end(arguments);
	return false;
}

static bool
refuse_with(struct apply_result *result, enum spec_field field, struct buffer *why)
{
	apply_refuse(result, field, "%.*s", (int)buffer_length(why), buffer_slice(why).data);
	buffer_free(why);
	return false;
}

static bool
refuse_stale(struct apply_result *result, const char *name, uint64_t given, const char *tense,
    uint64_t known)
{
	apply_refuse(result, SPEC_GENERATION,
	    "generation %" PRIu64 " is stale: pod %s %s at generation %" PRIu64, given, name, tense,
	    known);
	result->outcome = APPLY_STALE;
	return false;
}

static bool
has_place(const struct endpoint *endpoint)
{
	return endpoint->cid != 0 || endpoint->vsock_path[0] != '\0';
}

static bool
wants_cgroup(const struct plan *plan)
{
	return plan->spec->cgroup[0] != '\0';
}

static enum spec_field
place_field(const struct plan *plan)
{
	if (wants_cgroup(plan))
		return SPEC_CGROUP;
	return plan->spec->cid != 0 ? SPEC_CID : SPEC_PATH;
}

static struct pod *
find_at_place(const struct plan *plan)
{
	const struct endpoint *wanted = &plan->wanted;
	struct pod *pod;

	if (wants_cgroup(plan))
		return cgroup_find_pod(plan->cgroup.path);
	if (wanted->vsock_path[0] == '\0')
		return pod_find_cid(wanted->cid);
	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (strcmp(pod->endpoint.vsock_path, wanted->vsock_path) == 0)
			break;
	}
	return pod;
}

static struct pod *
find_at_address(const struct endpoint_spec *spec)
{
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (spec->has_address && spec->cgroup[0] == '\0' && pod->endpoint.network == 0 &&
		    address_equal(&pod->endpoint.address, &spec->address))
			break;
	}
	return pod;
}

static bool
runs(const struct pod *pod, const struct policy_workload *workload)
{
	return pod != NULL && pod_workload(pod) == workload;
}

static bool
plan_place(struct plan *plan, struct apply_result *result)
{
	const struct endpoint_spec *spec = plan->spec;
	struct buffer why = { 0 };

	if (wants_cgroup(plan) && (spec->cid != 0 || spec->path[0] != '\0'))
		return apply_refuse(
		    result, SPEC_CGROUP, "give just one of cgroup, vsock_cid and vsock_path");
	if (wants_cgroup(plan) && !cgroup_resolve(spec->cgroup, &plan->cgroup, &why))
		return refuse_with(result, SPEC_CGROUP, &why);
	if (spec->cid != 0 && spec->path[0] != '\0')
		return apply_refuse(result, SPEC_PATH, "give vsock_cid or vsock_path, not both");
	if (spec->cid != 0 && (spec->cid < ENDPOINT_CID_FIRST || spec->cid == UINT32_MAX))
		return apply_refuse(result, SPEC_CID,
		    "vsock_cid %u is reserved; a guest's is from %d to %u", spec->cid,
		    ENDPOINT_CID_FIRST, UINT32_MAX - 1);
	plan->wanted.cid = spec->cid;
	if (spec->path[0] != '\0' && !vmm_resolve(spec->path, plan->wanted.vsock_path, &why))
		return refuse_with(result, SPEC_PATH, &why);
	return true;
}

/* With no name given, it is the workload's pod at that place or address, if there is one. */
static bool
plan_name(struct plan *plan, struct apply_result *result)
{
	static const char *const keys[] = { SPEC_KEYS };
	const struct endpoint_spec *spec = plan->spec;
	struct pod *there = find_at_place(plan);
	struct buffer why = { 0 };

	if (spec->pod[0] != '\0' && !pod_check_name(spec->pod, &why))
		return refuse_with(result, SPEC_POD, &why);
	if (spec->pod[0] != '\0')
		plan->old = pod_find_name(spec->pod);
	else if (runs(there, plan->workload))
		plan->old = there;
	else if (runs(find_at_address(spec), plan->workload))
		plan->old = find_at_address(spec);
	else if (!has_place(&plan->wanted) && !wants_cgroup(plan) && !spec->has_address)
		return apply_refuse(result, SPEC_WHOLE,
		    "give vsock_cid or vsock_path, or cgroup; or pod_uid, if the place comes "
		    "later");
	memcpy(
	    plan->wanted.pod, plan->old != NULL ? plan->old->endpoint.pod : spec->pod, NAME_SIZE);

	if (there != NULL && there != plan->old)
		return apply_refuse(result, place_field(plan),
		    "pod %s already has this %s; remove that pod first", there->endpoint.pod,
		    keys[place_field(plan)]);
	if (plan->old != NULL && !plan->old->endpoint.leaving && !runs(plan->old, plan->workload))
		return apply_refuse(result, SPEC_WORKLOAD,
		    "pod %s runs %s.%s; remove it first, or choose another pod_uid", spec->pod,
		    plan->old->endpoint.workload, plan->old->endpoint.tenant);
	return true;
}

static bool
plan_generation(struct plan *plan, struct apply_result *result)
{
	const struct endpoint_spec *spec = plan->spec;
	const struct pod *old = plan->old;
	const bool lives = old != NULL && !old->endpoint.leaving;
	const char *name = plan->wanted.pod;
	const uint64_t known = old != NULL ? old->endpoint.generation : former_generation(name);
	const uint64_t given = spec->has_generation ? spec->generation : known + (lives ? 0 : 1);

	if (given > SPEC_GENERATION_MAX)
		return apply_refuse(result, SPEC_GENERATION, "generation must be at most %" PRIu64,
		    SPEC_GENERATION_MAX);
	if (given < known ||
	    (given == known && known != 0 && !lives && plan->source == APPLY_FROM_DELTA))
		return refuse_stale(result, name, given, lives ? "is" : "was removed", known);
	plan->wanted.generation = given;
	plan->fresh = !lives || given > known;
	return true;
}

/* Does it make a pod by cgroup, or leave one so? */
static bool
is_cgroup(const struct plan *plan)
{
	return wants_cgroup(plan) ||
	    (!plan->fresh && !has_place(&plan->wanted) && endpoint_is_cgroup(&plan->old->endpoint));
}

static bool
plan_cgroup(struct plan *plan, struct apply_result *result)
{
	if (!wants_cgroup(plan) && plan->old != NULL)
		plan->cgroup = plan->old->cgroup;
	if (plan->spec->has_address)
		plan->cgroup.address = plan->spec->address;
	else if (plan->old != NULL)
		plan->cgroup.address = plan->old->cgroup.address;
	const struct pod *nested = cgroup_find_nested(plan->cgroup.path, plan->old);

	if (nested == NULL)
		return true;
	return apply_refuse(result, SPEC_CGROUP,
	    "pod %s has the cgroup %.512s, and one pod cannot be inside another",
	    nested->endpoint.pod, nested->cgroup.path);
}

static bool
plan_address(struct plan *plan, struct apply_result *result)
{
	const struct endpoint_spec *spec = plan->spec;
	const bool had_one = plan->old != NULL && !endpoint_is_cgroup(&plan->old->endpoint);
	const struct address *own = had_one ? &plan->old->endpoint.address : NULL;
	const struct address *fixed = plan->workload->ip;
	const struct address *address = spec->has_address ? &spec->address : fixed;
	char text[ADDRESS_TEXT_SIZE];
	struct buffer why = { 0 };

	if (!plan->fresh && had_one && spec->has_address && !address_equal(&spec->address, own))
		return apply_refuse(result, SPEC_ADDRESS,
		    "pod %s has the address %s; only a newer generation can have another",
		    plan->wanted.pod, address_format(own, text));
	if (!plan->fresh || (address == NULL && runs(plan->old, plan->workload)))
		address = own;
	if (address == NULL)
		return true;
	plan->wanted.address = *address;
	if (!plan->fresh)
		return true;
	if (fixed != NULL && !address_equal(address, fixed))
		return apply_refuse(result, SPEC_ADDRESS, "the policy gives %s the ip %s",
		    plan->workload->name, address_format(fixed, text));
	if (!pool_admits(plan->workload, &plan->wanted, own, &why))
		return refuse_with(result, SPEC_ADDRESS, &why);
	return true;
}

static bool
serves_the_same(const struct plan *plan)
{
	for (size_t i = 0; plan->wanted.port_count > 0 && i < plan->workload->port_count; i++) {
		const uint16_t port = plan->workload->ports[i].port;

		if (endpoint_serves_port(&plan->wanted, port) !=
		    endpoint_serves_port(&plan->old->endpoint, port))
			return false;
	}
	return true;
}

/* Within a generation a pod can gain its place, and change its ports and its state. */
static bool
plan_change(const struct plan *plan, struct apply_result *result)
{
	const struct endpoint *wanted = &plan->wanted, *present = &plan->old->endpoint;
	const uint32_t state = plan->spec->state;
	const bool moves =
	    (has_place(wanted) || wants_cgroup(plan)) && find_at_place(plan) != plan->old;
	const bool draining = present->state == ENDPOINT_DRAINING;

	if (moves && (has_place(present) || endpoint_is_cgroup(present) || wants_cgroup(plan)))
		return apply_refuse(result, place_field(plan),
		    "pod %s is at another place; only a newer generation can move", present->pod);
	if (draining && (state == SPEC_PENDING || state == SPEC_READY))
		return apply_refuse(result, SPEC_STATE,
		    "pod %s is DRAINING; only a newer generation can serve again", present->pod);
	const bool changes = draining ? moves
	                              : moves || state == SPEC_DRAINING || !serves_the_same(plan) ||
	        plan->old->held != (state == SPEC_PENDING);
	const bool renews = plan->cgroup.id != plan->old->cgroup.id ||
	    !address_equal(&plan->cgroup.address, &plan->old->cgroup.address);
	result->outcome = changes || renews ? APPLY_CHANGED : APPLY_UNCHANGED;
	return true;
}

static bool
make_plan(struct plan *plan, struct apply_result *result)
{
	*result = (struct apply_result){ .field = SPEC_WHOLE };
	plan->wanted.origin = plan->source == APPLY_FROM_FILE ? ORIGIN_APPLY : ORIGIN_STREAM;
	if (engine.stop != 0)
		return apply_refuse(result, SPEC_WHOLE, "the node is stopping");
	plan->workload = agree_workload(plan->spec, result);
	if (plan->workload != NULL && plan->workload->network != 0)
		return apply_refuse(result, SPEC_WORKLOAD,
		    "%s is in a VPC, so only the director can give it a pod", plan->workload->name);
	if (plan->workload == NULL || !plan_place(plan, result) || !plan_name(plan, result) ||
	    !plan_generation(plan, result))
		return false;
	const bool cgroup = is_cgroup(plan);
	const struct pod *staying = plan->fresh || cgroup ? NULL : plan->old;
	if (!(cgroup ? plan_cgroup : plan_address)(plan, result) ||
	    !agree_ports(plan->spec, plan->workload, &plan->wanted, result) ||
	    !agree_isolation(plan->spec, plan->workload, staying, result))
		return false;
	result->outcome = plan->old != NULL ? APPLY_REPLACED : APPLY_CREATED;
	if (plan->old != NULL && !plan->fresh && !plan_change(plan, result))
		return false;
	/* A listing of the whole node may be applied again, as long as it is left alone. */
	if (plan->old != NULL && plan->old->endpoint.origin != plan->wanted.origin &&
	    (result->outcome != APPLY_UNCHANGED || plan->source != APPLY_FROM_FILE))
		return apply_refuse(result, SPEC_POD, "pod %s belongs to %s", plan->wanted.pod,
		    owners[plan->old->endpoint.origin]);
	return true;
}

bool
apply_check(const struct endpoint_spec *spec, enum apply_source source, struct apply_result *result)
{
	return make_plan(&(struct plan){ .spec = spec, .source = source }, result);
}

static void
change(struct pod *pod, const struct plan *plan)
{
	struct endpoint *endpoint = &pod->endpoint;

	if (!has_place(endpoint)) {
		endpoint->cid = plan->wanted.cid;
		memcpy(endpoint->vsock_path, plan->wanted.vsock_path, sizeof(endpoint->vsock_path));
	}
	if (endpoint_is_cgroup(endpoint)) {
		pod->cgroup.address = plan->cgroup.address;
		cgroup_note(pod, plan->cgroup.id, plan->cgroup.view);
	}
	if (!plan->fresh && !serves_the_same(plan))
		pod_set_ports(pod, plan->wanted.ports, plan->wanted.port_count);
	if (plan->spec->state == SPEC_DRAINING)
		pod_drain(pod);
	pod_hold(pod, plan->spec->state == SPEC_PENDING);
	vmm_tend(pod);
	if (has_place(endpoint) || endpoint_is_cgroup(endpoint))
		pod_start(pod);
	publish_table();
}

bool
apply_endpoint(
    const struct endpoint_spec *spec, enum apply_source source, struct apply_result *result)
{
	struct plan plan = { .spec = spec, .source = source };
	struct buffer why = { 0 };

	if (!make_plan(&plan, result))
		return false;
	if (plan.fresh && plan.old != NULL)
		pod_remove(plan.old);
	result->pod =
	    plan.fresh ? pod_add(plan.workload, &plan.wanted, &plan.cgroup, &why) : plan.old;
	if (result->pod == NULL)
		return refuse_with(result, SPEC_WHOLE, &why);
	if (plan.fresh)
		log_info("pod %s of %s.%s is at generation %" PRIu64 ", by %s",
		    result->pod->endpoint.pod, plan.workload->name, plan.workload->tenant,
		    plan.wanted.generation, owners[plan.wanted.origin]);
	if (result->outcome != APPLY_UNCHANGED)
		change(result->pod, &plan);
	return true;
}

void
apply_removal(const char *name, uint64_t generation, struct apply_result *result)
{
	struct pod *pod = pod_find_name(name);
	struct buffer why = { 0 };

	*result = (struct apply_result){ .outcome = APPLY_UNCHANGED };
	if (!pod_check_name(name, &why)) {
		refuse_with(result, SPEC_POD, &why);
	} else if (pod != NULL && pod->endpoint.origin != ORIGIN_STREAM) {
		apply_refuse(
		    result, SPEC_POD, "pod %s belongs to %s", name, owners[pod->endpoint.origin]);
	} else if (pod != NULL && generation != 0 && generation < pod->endpoint.generation) {
		refuse_stale(result, name, generation, "is", pod->endpoint.generation);
	} else {
		if (pod != NULL) {
			log_info("removing pod %s, as the endpoint stream asked", name);
			pod_remove(pod);
			result->outcome = APPLY_CHANGED;
		}
		/* The removal may have overtaken the upsert. */
		if (generation > former_generation(name) && generation <= SPEC_GENERATION_MAX) {
			former_note(name, generation);
			publish_table();
		}
	}
}
