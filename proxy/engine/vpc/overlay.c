#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/session/trust.h"
#include "conf/yaml/word.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director_policy.h"
#include "proxy/engine/vpc/overlay_vpc.h"

#define LARGE_BYTES ((size_t)1 << 20) /* parsing it takes a dozen times as much */

struct overlays overlays = { .all = TAILQ_HEAD_INITIALIZER(overlays.all) };

/* For each VNI of the range, the least that is taken. It outlasts the VPC, against replays. */
static uint64_t *revisions;

struct edition *
edition_hold(struct edition *edition)
{
	edition->holders++;
	return edition;
}

void
edition_release(struct edition *edition)
{
	if (edition == NULL || --edition->holders > 0)
		return;
	host_objects_free(&edition->objects);
	free(edition);
}

void
finding_free(struct finding *finding)
{
	edition_release(finding->edition);
	arena_free(&finding->arena);
	*finding = (struct finding){ 0 };
}

struct vpc *
overlays_get(uint32_t vni)
{
	return hash_get(&overlays.by_vni, &vni, sizeof(vni));
}

/* Gives 0 for any other name, so that a VPC has only one. */
static uint32_t
vni_of(const char *name)
{
	const struct slice start = SLICE("vpc-");
	uint64_t vni;

	if (strncmp(name, start.data, start.length) != 0 || name[start.length] == '0' ||
	    word_number(slice_of(name + start.length), &vni) != 0 || vni > OVERLAY_VNI_MAX)
		return 0;
	return (uint32_t)vni;
}

/* NULL if the table is full. */
static struct vpc *
enter(uint32_t vni)
{
	struct vpc *vpc = overlays_get(vni);

	if (vpc != NULL || overlays.by_vni.count == OVERLAY_VPCS_MAX)
		return vpc;
	vpc = engine_allocate(sizeof(*vpc));
	vpc->vni = vni;
	snprintf(vpc->name, sizeof(vpc->name), OVERLAY_DIRECTIVE, vni);
	engine_require(hash_put(&overlays.by_vni, &vni, sizeof(vni), vpc));
	TAILQ_INSERT_TAIL(&overlays.all, vpc, entry);
	return vpc;
}

/* Its VNI must be in the range, as is that of any whose objects could be read. */
static uint64_t *
least_revision(const struct vpc *vpc)
{
	return &revisions[vpc->vni - engine.ruleset->config.vpc.vni_start];
}

static void
forget(struct vpc *vpc)
{
	if (vpc->wanted != NULL)
		(*least_revision(vpc))++;
	log_info("%s leaves this host", vpc->name);
	hash_remove(&overlays.by_vni, &vpc->vni, sizeof(vpc->vni));
	TAILQ_REMOVE(&overlays.all, vpc, entry);
	edition_release(vpc->wanted);
	edition_release(vpc->linked);
	finding_free(&vpc->found);
	free(vpc->lease_fault);
	free(vpc->logged);
	free(vpc);
}

/* Are the objects, which are signed, for here and now? If not, the VPC is left with a refusal. */
static bool
is_meant(struct vpc *vpc, const struct host_objects *objects)
{
	const struct config *config = &engine.ruleset->config;
	char node[HOST_SIZE], why[OBJECTS_FAULT_SIZE];

	if (objects->vni != vpc->vni ||
	    strcmp(objects->node, config_fleet_name(config, engine.host, node)) != 0)
		snprintf(why, sizeof(why), "its objects are those of VNI %u on the node %s",
		    objects->vni, objects->node);
	else if (objects->revision < *least_revision(vpc))
		snprintf(why, sizeof(why),
		    "revision %" PRIu64 OUTCOME_TOO_OLD "%" PRIu64
		    ", the least that this host takes",
		    objects->revision, *least_revision(vpc));
	else
		return true;
	if (vpc->refusal[0] == '\0')
		memcpy(vpc->refusal, why, sizeof(why));
	return false;
}

static void
note_change(struct vpc *vpc, uint64_t revision)
{
	*least_revision(vpc) = revision;
	if (!vpc->changed)
		vpc->changed_at = clock_ms();
	vpc->changed = true;
	vpc->retried = false;
}

/* A suspension must land, though it came in a list that cannot. No later engine may undo it. */
static void
block_ports(struct vpc *vpc, uint64_t revision)
{
	const struct host_objects *objects = &vpc->wanted->objects;

	for (size_t i = 0; i < objects->record_count; i++) {
		if (objects->records[i].kind == OVERLAY_PORT)
			objects->records[i].port.flags |= OVERLAY_PORT_BLOCKED;
	}
	directive_keep(directives_find(DIRECTIVE_NETWORK, vpc->name), SLICE(""));
	note_change(vpc, revision);
}

/* After a refusal, the VPC keeps the objects that it had. */
static bool
offer(struct vpc *vpc, struct slice statement)
{
	struct edition *edition = edition_hold(engine_allocate(sizeof(*edition)));
	struct host_objects *objects = &edition->objects;
	struct buffer text = { 0 };
	const char *fault = director_policy_verify(STATEMENT_NETWORK, statement, &text);

	if (fault != NULL) {
		snprintf(
		    vpc->refusal, sizeof(vpc->refusal), "its objects are not believed: %s", fault);
	} else if (host_objects_read(buffer_slice(&text), &engine.ruleset->config.vpc, objects,
	               vpc->refusal) != 0) {
		if (objects->blocks && vpc->wanted != NULL && is_meant(vpc, objects))
			block_ports(vpc, objects->revision);
	} else if (is_meant(vpc, objects)) {
		edition_release(vpc->wanted);
		vpc->wanted = edition_hold(edition);
		note_change(vpc, objects->revision);
	}
	buffer_free(&text);
	edition_release(edition);
	if (statement.length > LARGE_BYTES)
		child_shed_memory();
	return vpc->refusal[0] == '\0';
}

bool
overlays_are_configured(void)
{
	return engine.ruleset->config.vpc.underlay != 0;
}

void
overlays_start(void)
{
	struct directive *kept = NULL;

	if (!overlays_are_configured())
		return;
	revisions = engine_allocate(OVERLAY_VNIS_MAX * sizeof(revisions[0]));
	while ((kept = directives_next(DIRECTIVE_NETWORK, kept)) != NULL) {
		struct vpc *vpc = vni_of(kept->name) != 0 ? enter(vni_of(kept->name)) : NULL;

		if (vpc != NULL)
			offer(vpc, buffer_slice(&kept->body));
	}
}

bool
overlays_has(const struct session_directive *news)
{
	return news->kind == DIRECTIVE_NETWORK && overlays_are_configured() &&
	    vni_of(news->name) != 0;
}

static void
withdraw(struct directive *directive)
{
	struct vpc *vpc = overlays_get(vni_of(directive->name));

	directive_keep(directive, SLICE(""));
	if (vpc != NULL)
		forget(vpc);
	overlays.removals++;
}

/* Where room is short the largest goes, so that no tenant can crowd out the others. */
static void
keep(struct directive *directive, struct slice body)
{
	while (directive_keep(directive, body) < 0) {
		struct directive *each = NULL, *largest = directive;
		size_t most = body.length;

		while ((each = directives_next(DIRECTIVE_NETWORK, each)) != NULL) {
			if (each != directive && buffer_length(&each->body) > most) {
				most = buffer_length(&each->body);
				largest = each;
			}
		}
		/* Also if it is this one: the next engine must not go back to the older body. */
		directive_keep(largest, SLICE(""));
		log_warn("%s is too large to keep in state_dir; after a restart, it is not "
		         "repaired until there is a director",
		    largest->name);
		if (largest == directive)
			return;
	}
}

void
overlays_take(struct directive *directive, struct slice body)
{
	if (directive->withdrawn) {
		withdraw(directive);
		return;
	}
	struct vpc *vpc = enter(vni_of(directive->name));

	if (vpc == NULL) {
		char why[SESSION_TEXT_SIZE];

		snprintf(why, sizeof(why), "%s %s: this host has %d VPCs, which is the most",
		    host_kind_name(HOST_NETWORK), directive->name, OVERLAY_VPCS_MAX);
		directive_answer(directive, OUTCOME_FAILED, why);
		return;
	}
	vpc->told = false;
	/* Each snapshot repeats what the node has. */
	if (vpc->wanted != NULL && body.length > 0 &&
	    slice_equal(body, buffer_slice(&directive->body))) {
		vpc->refusal[0] = '\0';
	} else if (offer(vpc, body)) {
		keep(directive, body);
	}
}

void
overlays_end_snapshot(void)
{
	for (struct vpc *vpc = TAILQ_FIRST(&overlays.all), *next; vpc != NULL; vpc = next) {
		next = TAILQ_NEXT(vpc, entry);
		if (directives_find(DIRECTIVE_NETWORK, vpc->name) == NULL)
			forget(vpc);
	}
	overlays.known = true;
	overlays.removals++;
}

void
overlays_review(void)
{
	if (overlays_are_configured())
		overlay_rounds_review();
}

const struct host_objects *
overlays_find(uint32_t vni)
{
	const struct vpc *vpc = overlays_get(vni);

	return vpc != NULL && vpc->linked != NULL ? &vpc->linked->objects : NULL;
}

const struct host_objects *
overlays_next(const struct host_objects *last)
{
	const struct vpc *vpc =
	    last != NULL ? TAILQ_NEXT(overlays_get(last->vni), entry) : TAILQ_FIRST(&overlays.all);

	while (vpc != NULL && vpc->linked == NULL)
		vpc = TAILQ_NEXT(vpc, entry);
	return vpc != NULL ? &vpc->linked->objects : NULL;
}

uint64_t
overlays_epoch(uint32_t vni)
{
	const struct vpc *vpc = overlays_get(vni);

	return vpc != NULL ? vpc->epoch : 0;
}

bool
overlays_pod_address(uint32_t vni, const char *pod, struct address *address)
{
	const struct vpc *vpc = overlays_get(vni);

	if (vpc == NULL || vpc->found.edition == NULL || vpc->found.fault[0] != '\0')
		return false;
	const struct host_objects *objects = &vpc->found.edition->objects;
	const struct host_object *port = host_objects_pod(objects, pod);

	/* A fault of the pods' veth is the network's. */
	if (port == NULL || vpc->found.states[0].why != NULL ||
	    vpc->found.states[port - objects->objects].why != NULL)
		return false;
	*address = overlays_address(objects->records[port->first].port.address);
	return true;
}

struct address
overlays_address(uint32_t number)
{
	struct address address = { { [10] = 0xff, 0xff } };

	number = htonl(number);
	memcpy(address.bytes + 12, &number, sizeof(number));
	return address;
}
