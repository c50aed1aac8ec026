#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/session/trust.h"
#include "conf/yaml/word.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/engine/director_policy.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/overlay_vpc.h"

struct overlays overlays = { .all = TAILQ_HEAD_INITIALIZER(overlays.all) };

/* For each VNI of the range, the newest revision taken. It outlasts the VPC, against replays. */
static uint64_t *newest;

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

/* Gives 0 for any other name. */
static uint32_t
vni_of(const char *name)
{
	const struct slice start = SLICE("vpc-");
	uint64_t vni;

	if (strncmp(name, start.data, start.length) != 0 ||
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

static void
forget(struct vpc *vpc)
{
	log_info("%s leaves this host", vpc->name);
	hash_remove(&overlays.by_vni, &vpc->vni, sizeof(vpc->vni));
	TAILQ_REMOVE(&overlays.all, vpc, entry);
	edition_release(vpc->wanted);
	edition_release(vpc->linked);
	finding_free(&vpc->found);
	free(vpc->lease_fault);
	free(vpc->logged);
	free(vpc);
	overlays.serial++;
}

/* Leaves a refusal if the objects, though signed, are not for here and now. */
static void
check_address(struct vpc *vpc, const struct host_objects *objects)
{
	const struct config *config = &engine.ruleset->config;
	const uint64_t last = newest[objects->vni - config->vpc.vni_start];
	char node[HOST_SIZE];

	if (objects->vni != vpc->vni ||
	    strcmp(objects->node, config_fleet_name(config, engine.host, node)) != 0)
		snprintf(vpc->refusal, sizeof(vpc->refusal),
		    "its objects are those of VNI %u on the node %s", objects->vni, objects->node);
	else if (objects->revision < last)
		snprintf(vpc->refusal, sizeof(vpc->refusal),
		    "revision %" PRIu64 OUTCOME_TOO_OLD "%" PRIu64 ", which this host has had",
		    objects->revision, last);
}

/* After a refusal, the VPC keeps the objects that it had. */
static bool
offer(struct vpc *vpc, struct slice statement)
{
	const struct overlay_settings *settings = &engine.ruleset->config.vpc;
	struct edition *edition = edition_hold(engine_allocate(sizeof(*edition)));
	struct buffer text = { 0 };
	const char *fault = director_policy_verify(STATEMENT_NETWORK, statement, &text);

	if (fault != NULL)
		snprintf(
		    vpc->refusal, sizeof(vpc->refusal), "its objects are not believed: %s", fault);
	else if (host_objects_read(
	             buffer_slice(&text), settings, &edition->objects, vpc->refusal) == 0)
		check_address(vpc, &edition->objects);
	buffer_free(&text);
	if (vpc->refusal[0] != '\0') {
		edition_release(edition);
		return false;
	}
	newest[vpc->vni - settings->vni_start] = edition->objects.revision;
	edition_release(vpc->wanted);
	vpc->wanted = edition;
	if (!vpc->changed)
		vpc->changed_at = clock_ms();
	vpc->changed = true;
	vpc->retried = false;
	return true;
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
	newest = engine_allocate(OVERLAY_VNIS_MAX * sizeof(newest[0]));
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
	} else if (offer(vpc, body) && directive_keep(directive, body) < 0) {
		/* The next engine must not go back to the older one. */
		directive_keep(directive, SLICE(""));
		log_warn("%s is too large to keep in state_dir; after a restart, it is not "
		         "repaired until there is a director",
		    vpc->name);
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
	overlays.serial++;
}

void
overlays_review(void)
{
	if (overlays_are_configured())
		overlay_rounds_review();
}

uint64_t
overlays_serial(void)
{
	return overlays.serial;
}

bool
overlays_are_known(void)
{
	return overlays.known || !overlays_are_configured();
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
