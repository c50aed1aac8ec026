/* What the director and the operator are told of this host's VPCs. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/vpc/metadata.h"
#include "proxy/engine/vpc/overlay_vpc.h"

/* A report must fit in a frame. */
#define REFUSED_LISTED 64
#define PORTS_BYTES (SESSION_UP_MAX / 2)
#define PORT_BYTES 64 /* beside its name */

static const char *const phases[] = { "Pending", "Ready", "Degraded" };

/* Helpers' words may quote another program's, and may have been cut within a character. */
static json_t *
pack_words(const char *words)
{
	char text[SESSION_TEXT_SIZE];

	snprintf(text, sizeof(text), "%s", words);
	for (char *byte = text; *byte != '\0'; byte++) {
		if (*byte < ' ' || *byte > '~')
			*byte = '?';
	}
	return json_string(text);
}

static bool
has_had_round(const struct vpc *vpc)
{
	return vpc->wanted != NULL && vpc->wanted == vpc->found.edition;
}

/* NULL if the object stands, and "" if it is too early to say. */
static const char *
fault_of(const struct vpc *vpc, size_t index)
{
	const struct host_object *object = &vpc->wanted->objects.objects[index];

	if (object->refusal != NULL)
		return object->refusal;
	if (!has_had_round(vpc))
		return "";
	if (vpc->found.states[index].why != NULL)
		return vpc->found.states[index].why;
	if (vpc->found.fault[0] != '\0')
		return index == 0 ? vpc->found.fault : "";
	return object->kind == HOST_LEASE ? vpc->lease_fault : NULL;
}

/* The message names the first object that does not stand. */
static void
judge(struct vpc *vpc)
{
	const size_t count = has_had_round(vpc) ? vpc->wanted->objects.count : 0;

	vpc->phase = count > 0 ? VPC_READY : VPC_PENDING;
	vpc->message[0] = '\0';
	if (vpc->refusal[0] != '\0') {
		vpc->phase = VPC_DEGRADED;
		snprintf(vpc->message, sizeof(vpc->message), "%s %s: %s",
		    host_kind_name(HOST_NETWORK), vpc->name, vpc->refusal);
	}
	for (size_t i = 0; i < count && vpc->phase != VPC_DEGRADED; i++) {
		const struct host_object *object = &vpc->wanted->objects.objects[i];
		const char *why = fault_of(vpc, i);

		if (why != NULL)
			vpc->phase = why[0] != '\0' ? VPC_DEGRADED : VPC_PENDING;
		if (why != NULL && why[0] != '\0')
			snprintf(vpc->message, sizeof(vpc->message), "%s %s: %s",
			    host_kind_name(object->kind), object->name, why);
	}
}

static json_t *
pack_cookie(uint64_t cookie)
{
	return json_sprintf("0x%" PRIx64, cookie);
}

static json_t *
pack_refusal(enum host_kind kind, const char *name, const char *why)
{
	return json_pack(
	    "{s:s, s:s, s:o}", "kind", host_kind_name(kind), "name", name, "why", pack_words(why));
}

static json_t *
pack_report(const struct vpc *vpc, uint64_t revision)
{
	const size_t count = has_had_round(vpc) ? vpc->wanted->objects.count : 0;
	json_t *refused = json_array(), *ports = json_object();
	size_t bytes = 0;

	if (vpc->refusal[0] != '\0')
		json_array_append_new(refused, pack_refusal(HOST_NETWORK, vpc->name, vpc->refusal));
	for (size_t i = 0; i < count; i++) {
		const struct host_object *object = &vpc->wanted->objects.objects[i];
		const struct object_state *state = &vpc->found.states[i];
		const char *why = fault_of(vpc, i);

		if (why != NULL && why[0] != '\0' && json_array_size(refused) < REFUSED_LISTED)
			json_array_append_new(
			    refused, pack_refusal(object->kind, object->name, why));
		if (object->kind == HOST_PORT && state->cookie != 0 &&
		    (bytes += strlen(object->name) + PORT_BYTES) <= PORTS_BYTES)
			json_object_set_new(ports, object->name,
			    json_pack("{s:o, s:I}", "cookie", pack_cookie(state->cookie), "flows",
			        (json_int_t)state->flows));
	}
	return json_pack("{s:I, s:I, s:I, s:I, s:o, s:o}", "revision", (json_int_t)revision,
	    "flows", (json_int_t)vpc->found.summary.flows, "added", (json_int_t)vpc->added,
	    "removed", (json_int_t)vpc->removed, "refused", refused, "ports", ports);
}

/* Returns whether it changed. Either may be NULL. */
static bool
replace_text(char **kept, const char *text)
{
	if (*kept == NULL || text == NULL ? *kept == text : strcmp(*kept, text) == 0)
		return false;
	free(*kept);
	*kept = text != NULL ? strdup(text) : NULL;
	engine_require(text != NULL && *kept == NULL ? -ENOMEM : 0);
	return true;
}

static void
tell(struct vpc *vpc)
{
	struct directive *directive = directives_find(DIRECTIVE_NETWORK, vpc->name);

	judge(vpc);
	vpc->told = true;
	if (vpc->phase == VPC_PENDING)
		return;
	const bool ready = vpc->phase == VPC_READY;

	if (replace_text(&vpc->logged, vpc->message))
		(ready ? log_info : log_warn)(
		    "%s is %s%s%s", vpc->name, phases[vpc->phase], ready ? "" : ": ", vpc->message);
	if (directive == NULL)
		return;
	directive_report(directive, pack_report(vpc, directive->revision));
	directive_answer(directive, ready ? OUTCOME_APPLIED : OUTCOME_FAILED, vpc->message);
}

void
overlays_answer(void)
{
	static uint64_t pruned;
	struct directive *directive = NULL;
	struct vpc *vpc;

	TAILQ_FOREACH (vpc, &overlays.all, entry) {
		if (replace_text(&vpc->lease_fault, metadata_fault(vpc->vni)) || !vpc->told)
			tell(vpc);
	}
	if (overlays.pruned != overlays.removals || pruned == overlays.pruned)
		return;
	pruned = overlays.pruned;
	while ((directive = directives_next(DIRECTIVE_NETWORK, directive)) != NULL) {
		if (directive->withdrawn)
			directive_answer(directive, OUTCOME_REMOVED, NULL);
	}
}

static json_t *
pack_object(const struct vpc *vpc, size_t index)
{
	const struct host_objects *objects = &vpc->wanted->objects;
	const struct host_object *object = &objects->objects[index];
	const char *why = fault_of(vpc, index);
	const enum vpc_phase phase = why == NULL ? VPC_READY
	    : why[0] == '\0'                     ? VPC_PENDING
	                                         : VPC_DEGRADED;
	json_t *row = json_pack("{s:s, s:s, s:s, s:o}", "kind", host_kind_name(object->kind),
	    "name", object->name, "phase", phases[phase], "message",
	    pack_words(why != NULL ? why : ""));
	char text[ADDRESS_TEXT_SIZE];

	if (object->kind != HOST_PORT || object->count == 0)
		return row;
	const struct overlay_record *record = &objects->records[object->first];
	const struct address address = overlays_address(record->port.address);

	json_object_set_new(row, "address", json_string(address_format(&address, text)));
	json_object_set_new(row, object->pod != NULL ? "pod" : "tap",
	    json_string(object->pod != NULL ? object->pod : record->port.tap));
	json_object_set_new(
	    row, "blocked", json_boolean(record->port.flags & OVERLAY_PORT_BLOCKED));
	if (has_had_round(vpc) && vpc->found.states[index].cookie != 0) {
		json_object_set_new(row, "cookie", pack_cookie(vpc->found.states[index].cookie));
		json_object_set_new(row, "flows", json_integer(vpc->found.states[index].flows));
	}
	return row;
}

static json_t *
pack_vpc(struct vpc *vpc)
{
	const struct host_objects none = { 0 };
	const struct host_objects *objects = vpc->wanted != NULL ? &vpc->wanted->objects : &none;
	json_t *list = json_array();

	judge(vpc);
	for (size_t i = 0; i < objects->count; i++)
		json_array_append_new(list, pack_object(vpc, i));
	return json_pack("{s:s, s:I, s:o, s:I, s:s, s:o, s:I, s:I, s:I, s:o}", "name", vpc->name,
	    "vni", (json_int_t)vpc->vni, "bridge", json_sprintf(OVERLAY_BRIDGE, vpc->vni),
	    "revision", (json_int_t)objects->revision, "phase", phases[vpc->phase], "message",
	    pack_words(vpc->message), "flows", (json_int_t)vpc->found.summary.flows, "added",
	    (json_int_t)vpc->added, "removed", (json_int_t)vpc->removed, "objects", list);
}

/* Returns a descriptor, or a negative errno. */
static int
seal_list(void)
{
	json_t *list = json_array();
	struct vpc *vpc;

	TAILQ_FOREACH (vpc, &overlays.all, entry)
		json_array_append_new(list, pack_vpc(vpc));
	char *text = json_dumps(list, JSON_COMPACT);
	const int fd = text != NULL ? file_seal("nova-networks", slice_of(text)) : -ENOMEM;

	free(text);
	json_decref(list);
	return fd;
}

int
overlays_list(struct client *client, struct message *request)
{
	struct message reply;

	/* As with the ruleset, only root may leave descriptors in flight. */
	if (message_end(request) != 0 || (client->access != ACCESS_ROOT && client->has_networks))
		return -EBADMSG;
	if (!overlays_are_configured())
		return client_fail(
		    client, -ENOENT, "this node takes no VPCs: its novad.yaml has no key \"vpc\"");
	client->has_networks = true;
	const int fd = seal_list();
	int error = fd;

	if (fd >= 0) {
		message_start(&reply, CONTROL_NETWORKS);
		message_put_fd(&reply, fd);
		error = link_send(&client->link, &reply);
		close(fd);
	}
	if (error != 0)
		return client_fail(client, error, "cannot list the VPCs: %s", strerror(-error));
	return client_done(client);
}

void
overlays_send_status(struct link *client)
{
	uint32_t counts[VPC_PHASES] = { 0 };
	const char *fault = overlays.prune_fault;
	const struct vpc *vpc;
	struct message reply;

	if (!overlays_are_configured())
		return;
	TAILQ_FOREACH (vpc, &overlays.all, entry) {
		if (counts[vpc->phase]++ == 0 && vpc->phase == VPC_DEGRADED)
			fault = vpc->message;
	}
	message_start(&reply, CONTROL_VPCS);
	for (size_t i = 0; i < VPC_PHASES; i++)
		message_put_number(&reply, counts[i]);
	message_put_string(&reply, fault);
	link_send(client, &reply);
}

static void
render(struct buffer *text, const char *name, const char *type, const char *help, uint64_t value)
{
	metrics_render_head(text, name, type, help);
	buffer_printf(text, "%s %" PRIu64 "\n", name, value);
}

void
overlays_render_metrics(struct buffer *text)
{
	uint32_t counts[VPC_PHASES] = { 0 };
	const struct vpc *vpc;
	uint64_t flows = 0;

	if (!overlays_are_configured())
		return;
	TAILQ_FOREACH (vpc, &overlays.all, entry) {
		counts[vpc->phase]++;
		flows += vpc->found.summary.flows;
	}
	metrics_render_head(text, "nova_vpcs", "gauge", "VPCs on this host.");
	for (size_t i = 0; i < VPC_PHASES; i++)
		buffer_printf(text, "nova_vpcs{phase=\"%s\"} %u\n", phases[i], counts[i]);
	render(text, "nova_vpc_flows", "gauge", "Flows on VPCs' bridges.", flows);
	render(
	    text, "nova_vpc_flows_added_total", "counter", "Flows written.", overlays.flows_added);
	render(text, "nova_vpc_flows_removed_total", "counter", "Flows deleted.",
	    overlays.flows_removed);
	render(text, "nova_vpc_rounds_total", "counter",
	    "Times that a VPC was applied or checked, or leftovers were pruned.", overlays.rounds);
	render(text, "nova_vpc_rounds_failed_total", "counter",
	    "Rounds after which something was not as planned.", overlays.failures);
	render(text, "nova_vpc_repairs_total", "counter", "Checks that found drift, and mended it.",
	    overlays.repairs);
}
