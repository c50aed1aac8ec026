/* The status of VPCs, VirtualMachines and operators' PortSecurity, from the hosts' answers. */
#include <stdio.h>

#include "conf/director/compile/atlas.h"
#include "conf/director/network/network.h"

#define COOKIE_SIZE 19

/* From the best to the worst. */
enum phase {
	PHASE_READY,
	PHASE_PENDING,
	PHASE_DEGRADED,
};

static const char *const phase_names[] = { "Ready", "Pending", "Degraded" };

struct verdict {
	enum phase phase;
	char message[ATLAS_MESSAGE_SIZE];
	bool unanswered; /* it is pending only for a host that is at work */
};

#define VERDICT(verdict, worse, ...) \
	((verdict).phase = (worse), snprintf((verdict).message, ATLAS_MESSAGE_SIZE, __VA_ARGS__))

/* Among equals the message decides, so that the order of a hash table never shows. */
static void
take_worse(struct verdict *worst, const struct verdict *other)
{
	if (other->phase > worst->phase ||
	    (other->phase == worst->phase && strcmp(other->message, worst->message) < 0))
		*worst = *other;
}

void
show_refusal(const struct atlas_site *site, char *message, size_t size)
{
	snprintf(message, size, "host %s refused %s", site->node, site->why);
}

static struct verdict
judge_site(const struct atlas_vpc *vpc, const struct atlas_site *site)
{
	struct verdict verdict = { .phase = PHASE_READY };

	if (site->state == DIRECTIVE_FAILED) {
		verdict.phase = PHASE_DEGRADED;
		show_refusal(site, verdict.message, sizeof(verdict.message));
	} else if (site->state == DIRECTIVE_PENDING && !atlas_is_connected(site->node)) {
		VERDICT(verdict, PHASE_DEGRADED,
		    "host %s is unreachable, and lacks the latest OverlayNetwork " LAYOUT_NAME,
		    site->node, vpc->vni);
	} else if (site->state == DIRECTIVE_PENDING) {
		VERDICT(verdict, PHASE_PENDING, "waiting for host %s", site->node);
		verdict.unanswered = true;
	}
	return verdict;
}

/* The report, unless it is about an earlier directive. */
static const json_t *
current_report(const struct atlas_site *site)
{
	const json_int_t revision = json_integer_value(json_object_get(site->report, "revision"));

	return (uint64_t)revision == site->revision ? site->report : NULL;
}

/* Only that port's own trouble counts, and that of what all ports rest on. */
static struct verdict
judge_refusal(const struct atlas_site *site, const char *port)
{
	const json_t *report = current_report(site), *refused = json_object_get(report, "refused");
	struct verdict verdict = { .phase = PHASE_DEGRADED };
	bool stands = json_object_get(json_object_get(report, "ports"), port) != NULL &&
	    json_array_size(refused) > 0;

	for (size_t i = 0; i < json_array_size(refused); i++) {
		const json_t *each = json_array_get(refused, i);
		const char *kind = document_text(each, "kind");

		if (strcmp(document_text(each, "name"), port) == 0) {
			VERDICT(verdict, PHASE_DEGRADED, "host %s refused %.32s %s: %.256s",
			    site->node, kind, port, document_text(each, "why"));
			return verdict;
		}
		stands &= strcmp(kind, "OverlayNetwork") != 0 && strcmp(kind, "AddressSet") != 0;
	}
	if (stands)
		return (struct verdict){ .phase = PHASE_READY };
	show_refusal(site, verdict.message, sizeof(verdict.message));
	return verdict;
}

static struct verdict
judge_port(const struct atlas_vpc *vpc, const char *host, const char *port)
{
	const struct layout_node *node = hash_get(&atlas.nodes, host, strlen(host));
	const struct atlas_site *site = vpc != NULL ? atlas_site(vpc, host) : NULL;
	struct verdict verdict = { .phase = PHASE_PENDING };

	if (host[0] == '\0') {
		VERDICT(verdict, PHASE_PENDING, "waiting for an operator to set spec.node");
	} else if (node == NULL || !node->described) {
		VERDICT(verdict, PHASE_PENDING, "waiting for host %.63s to join", host);
	} else if (node->underlay[0] == '\0') {
		VERDICT(verdict, PHASE_DEGRADED, ATLAS_NO_VPC, node->name, port);
	} else if (vpc != NULL && vpc->withheld) {
		VERDICT(verdict, PHASE_DEGRADED, "%s", vpc->fault);
	} else if (site == NULL || site->state == DIRECTIVE_WITHDRAWING ||
	    vpc->need == NEED_COMPILING) {
		VERDICT(verdict, PHASE_PENDING, "waiting for host %s", node->name);
		verdict.unanswered = true;
	} else {
		verdict = site->state == DIRECTIVE_FAILED ? judge_refusal(site, port)
		                                          : judge_site(vpc, site);
	}
	return verdict;
}

/* A node's words reach a tenant's terminal. */
static void
set_phase(struct store_object *object, struct verdict *verdict)
{
	for (char *each = verdict->message; *each != '\0'; each++) {
		if (*each < ' ' || *each > '~')
			*each = '?';
	}
	json_object_set_new(
	    object->status, "phase", document_built(json_string(phase_names[verdict->phase])));
	if (verdict->message[0] != '\0')
		json_object_set_new(object->status, "message", document_string(verdict->message));
	else
		json_object_del(object->status, "message");
}

int
show_vpc(struct store *store, const struct atlas_vpc *vpc, struct store_object *object)
{
	struct verdict worst = { .phase = PHASE_READY };

	HASH_FOREACH (entry, &vpc->sites) {
		const struct verdict verdict = judge_site(vpc, entry->value);

		take_worse(&worst, &verdict);
	}
	if (vpc->fault[0] != '\0' && worst.phase != PHASE_DEGRADED)
		VERDICT(worst, PHASE_DEGRADED, "%s", vpc->fault);
	set_phase(object, &worst);
	return store_put(store, object);
}

/* A port that stands stays as it is while its host applies another's change. */
static bool
is_undisturbed(const struct store_object *object, const struct verdict *verdict)
{
	return verdict->unanswered &&
	    json_integer_value(json_object_get(object->status, "observedGeneration")) ==
	    object->generation &&
	    strcmp(document_text(object->status, "phase"), phase_names[PHASE_READY]) == 0;
}

static void
set_verdict(struct store_object *object, struct verdict *verdict)
{
	set_phase(object, verdict);
	json_object_set_new(object->status, "observedGeneration", json_integer(object->generation));
}

int
show_machine(struct store *store, struct store_object *machine)
{
	const json_t *interfaces = json_object_get(machine->status, "interfaces");
	struct verdict worst = { .phase = PHASE_READY };
	char port[LAYOUT_PORT_SIZE];

	for (size_t i = 0; i < json_array_size(interfaces); i++) {
		const struct verdict verdict =
		    judge_port(atlas_find(layout_vni(json_array_get(interfaces, i))),
		        document_text(machine->spec, "node"), layout_port_name(machine, i, port));

		take_worse(&worst, &verdict);
	}
	if (json_array_size(interfaces) == 0 || is_undisturbed(machine, &worst))
		return 0;
	json_t *before = document_built(json_copy(machine->status));

	set_verdict(machine, &worst);
	const bool same = json_equal(before, machine->status);

	json_decref(before);
	return same ? 0 : store_put(store, machine);
}

static void
set_flows(struct store_object *object, const json_t *port)
{
	const char *cookie = document_text(port, "cookie");
	json_t *flows = json_object_get(port, "flows");

	json_object_del(object->status, "cookie");
	json_object_del(object->status, "flows");
	if (json_is_integer(flows) && strlen(cookie) < COOKIE_SIZE &&
	    cookie[strspn(cookie, "0123456789abcdefx")] == '\0')
		json_object_update_new(object->status,
		    document_built(json_pack("{ss sO}", "cookie", cookie, "flows", flows)));
}

/* While its port moves between two VPCs, the one of the lower VNI is shown. */
static int
show_override(struct store *store, struct store_object *object)
{
	const struct atlas_vpc *vpc = NULL;
	const json_t *reported = NULL;
	const char *node = document_text(object->spec, "node");
	struct verdict verdict = { .phase = PHASE_PENDING };

	HASH_FOREACH (entry, &atlas.vpcs) {
		const struct atlas_vpc *each = entry->value;

		if (json_object_get(each->overridden, object->name) != NULL &&
		    (vpc == NULL || each->vni < vpc->vni))
			vpc = each;
	}
	if (vpc == NULL) {
		VERDICT(verdict, PHASE_PENDING, "no VirtualMachine on %.63s has the TAP %.15s",
		    node[0] != '\0' ? node : "a host", document_text(object->spec, "tap"));
	} else {
		const json_t *place = json_object_get(vpc->overridden, object->name);
		const char *host = json_string_value(json_array_get(place, 0));
		const char *port = json_string_value(json_array_get(place, 1));
		const struct atlas_site *site = atlas_site(vpc, host);

		verdict = judge_port(vpc, host, port);
		if (site != NULL)
			reported = json_object_get(json_object_get(site->report, "ports"), port);
	}
	if (is_undisturbed(object, &verdict))
		return 0;
	set_verdict(object, &verdict);
	set_flows(object, reported);
	return store_put(store, object);
}

int
show_overrides(struct store *store)
{
	struct store_list list;
	int error = store_list(store, &(struct store_filter){ .kind = KIND_PORT_SECURITY }, &list);

	for (size_t i = 0; i < list.count && error == 0; i++)
		error = show_override(store, &list.items[i]);
	store_list_free(&list);
	return error;
}
