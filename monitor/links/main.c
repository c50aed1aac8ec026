#include <libgen.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/links/device.h"
#include "monitor/links/ruleset.h"
#include "monitor/links/space.h"
#include "privsep/file.h"
#include "privsep/hash.h"
#include "privsep/log.h"

/* The last three are for the children, which give up root themselves. */
#define CAPABILITIES \
	(HELPER_KEEP(CAP_NET_ADMIN) | HELPER_KEEP(CAP_SYS_ADMIN) | HELPER_KEEP(CAP_NET_RAW) | \
	    HELPER_KEEP(CAP_SETUID) | HELPER_KEEP(CAP_SETGID) | HELPER_KEEP(CAP_SETPCAP))
#define SEAL_PRIORITY (-500) /* ahead of reassembly and conntrack */

struct links links;

static char folder[PATH_MAX], host_rules[SPACE_PATH_SIZE];
static bool verbose;

/* What the present request leaves standing. */
static const struct overlay_record *users[SPACE_COUNT]; /* the first record that needs each */
static struct hash taps;
static bool kept[OVERLAY_VNIS_MAX];

int
links_refuse(int error, const char *format, ...)
{
	va_list arguments;

	if (links.fault.error != 0)
		return error;
	links.fault.error = (uint32_t)-error;
	va_start(arguments, format);
	vsnprintf(links.fault.why, sizeof(links.fault.why), format, arguments);
	va_end(arguments);
	return error;
}

int
links_fail(int error, const char *format, ...)
{
	char what[sizeof(links.fault.why) - 48];
	va_list arguments;

	if (error == 0)
		return 0;
	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	return links_refuse(error, "cannot %s: %s", what, strerror(-error));
}

int
links_changed(int error, const char *verb, const char *name)
{
	if (error != 0)
		return links_fail(error, "%s %s", verb, name);
	log_debug("had to %s %s", verb, name);
	links.repaired++;
	return 0;
}

void
links_report(const struct overlay_record *record)
{
	links.fault.index = (uint32_t)(record - links.plan.records);
	if (links.fault.error != 0)
		buffer_append(&links.results, &links.fault, sizeof(links.fault));
	links.fault = (struct overlay_result){ 0 };
}

/* Ends a request. */
static int
answer(int result, struct buffer *fault)
{
	if (result < 0)
		buffer_printf(fault, "%s", links.fault.why);
	overlay_plan_free(&links.plan);
	buffer_free(&links.results);
	links = (struct links){ 0 };
	return result;
}

/*
 * With the netdev datapath, the host's own stack gets a copy of every frame that the switch does.
 */
static int
seal_host(void)
{
	ruleset_begin(true);
	ruleset_chain("seal", "filter", NF_INET_PRE_ROUTING, SEAL_PRIORITY, NF_ACCEPT);
	ruleset_match_meta(NFT_META_IIFGROUP, &(uint32_t){ DEVICE_GROUP }, sizeof(uint32_t));
	ruleset_verdict(NF_DROP);
	return ruleset_settle(host_rules, NULL);
}

static bool
plan_wants_space(enum space kind, uint32_t vni)
{
	return vni != links.vni || users[kind] != NULL;
}

static bool
plan_wants_device(const struct device *device)
{
	char name[OVERLAY_NAME_SIZE];

	if (device->vni != links.vni)
		return true;
	if (device->origin != ORIGIN_CABLE)
		return hash_get(&taps, device->name, strlen(device->name)) != NULL;
	for (enum cable cable = 0; cable < CABLE_COUNT; cable++) {
		device_cable_name(name, cable, links.vni);
		if (strcmp(name, device->name) == 0)
			return users[cable == CABLE_UPLINK ? SPACE_ROUTER : (enum space)cable] !=
			    NULL;
	}
	return false;
}

static int
read_plan(void)
{
	const struct overlay_record *network = &links.plan.records[0];

	links.vni = network->network.vni;
	links.mtu = network->network.mtu;
	links.range = network->network.range;
	memset(users, 0, sizeof(users));
	hash_free(&taps, NULL);
	RECORDS_FOREACH (port, OVERLAY_PORT) {
		const size_t length = strlen(port->port.tap);
		const enum space kind = length > 0 ? SPACE_METADATA : SPACE_PODS;

		if (users[kind] == NULL)
			users[kind] = port;
		if (length > 0 && hash_put(&taps, port->port.tap, length, &taps) != 0)
			return links_fail(-ENOMEM, "read the plan");
	}
	RECORDS_FOREACH (router, OVERLAY_ROUTER) {
		if (router_check(router) == 0)
			users[SPACE_ROUTER] = router;
		links_report(router);
	}
	return 0;
}

static void
settle_space(enum space kind)
{
	const int space = space_make(kind);

	if (space < 0)
		return;
	space_enter(space);
	const int error = device_settle_loopback();
	if (error == 0 && kind == SPACE_ROUTER)
		router_settle(space, users[kind]);
	else if (error == 0)
		service_settle(space, kind);
	space_enter(SPACE_HOST);
	close(space);
}

/* One record's fault holds up no other. But no device is made unless the host is sealed. */
static int
apply(void)
{
	int error = read_plan();

	if (error == 0)
		error = seal_host();
	if (error != 0)
		return error;
	device_prune(plan_wants_device, NULL);
	space_prune(plan_wants_space);
	links_report(&links.plan.records[0]);
	for (enum space kind = 0; kind < SPACE_COUNT; kind++) {
		if (users[kind] != NULL) {
			settle_space(kind);
			links_report(users[kind]);
		}
	}
	RECORDS_FOREACH (port, OVERLAY_PORT) {
		if (port->port.tap[0] != '\0')
			device_settle_tap(port->port.tap);
		links_report(port);
	}
	return 0;
}

static int
seal_results(void)
{
	const struct overlay_summary summary = { .repaired = links.repaired };
	struct buffer all = { 0 };

	buffer_append(&all, &summary, sizeof(summary));
	buffer_append_slice(&all, buffer_slice(&links.results));
	const int fd = all.failed || links.results.failed
	    ? -ENOMEM
	    : file_seal("nova-links", buffer_slice(&all));
	buffer_free(&all);
	return fd < 0 ? links_fail(fd, "write the results") : fd;
}

static int
in_turn(int (*work)(void))
{
	const int lock = space_take_turn();

	if (lock < 0)
		return lock;
	const int error = work();
	close(lock);
	return error;
}

static int
handle_apply(struct message *request, struct buffer *fault)
{
	int fd;

	message_get_fd(request, &fd);
	int error = message_end(request) != 0
	    ? -EBADMSG
	    : overlay_plan_load(fd, &helper.bounds.vpc, &links.plan);
	if (fd >= 0)
		close(fd);
	if (error != 0)
		return error == -ERANGE ? OUT_OF_BOUNDS : error;
	error = in_turn(apply);
	return answer(error != 0 ? error : seal_results(), fault);
}

static bool
is_in_range(uint32_t vni)
{
	return vni >= helper.bounds.vpc.vni_start && vni <= helper.bounds.vpc.vni_end;
}

static bool
keeps_space(enum space kind, uint32_t vni)
{
	return kept[vni - helper.bounds.vpc.vni_start];
}

static bool
keeps_device(const struct device *device)
{
	return device->origin != ORIGIN_SPARE && kept[device->vni - helper.bounds.vpc.vni_start];
}

static int
keep(void)
{
	size_t sealed = 0;
	const int error = device_prune(keeps_device, &sealed);
	const int other = space_prune(keeps_space);

	if (error != 0 || other != 0)
		return error != 0 ? error : other;
	/* A VPC that is kept and has no device would only make the table again. */
	if (sealed > 0 || memchr(kept, 1, sizeof(kept)) != NULL)
		return 0;
	return ruleset_remove_from_host(host_rules);
}

static int
handle_keep(struct message *request, struct buffer *fault)
{
	bool within = true;

	memset(kept, 0, sizeof(kept));
	while (request->fields > 0 && !request->failed) {
		const uint32_t vni = message_get_up_to(request, UINT32_MAX);

		within &= is_in_range(vni);
		if (within)
			kept[vni - helper.bounds.vpc.vni_start] = true;
	}
	if (message_end(request) != 0)
		return -EBADMSG;
	return within ? answer(in_turn(keep), fault) : OUT_OF_BOUNDS;
}

static int
handle_start(struct message *request, struct buffer *fault)
{
	const enum space kind = request->type == OVERLAY_OUTLET ? SPACE_PODS : SPACE_METADATA;

	message_get_u32(request, &links.vni);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!is_in_range(links.vni))
		return OUT_OF_BOUNDS;
	return answer(service_start(kind, folder, verbose), fault);
}

int
main(int argc, char **argv)
{
	static const struct helper_handler handlers[] = {
		{ OVERLAY_APPLY, FROM_ENGINE, handle_apply },
		{ OVERLAY_KEEP, FROM_ENGINE, handle_keep },
		{ OVERLAY_METADATA, FROM_ENGINE, handle_start },
		{ OVERLAY_OUTLET, FROM_DIALER, handle_start },
	};
	char self[PATH_MAX];

	helper_init("links", CAPABILITIES, argc, argv);
	/* On a node with no VPCs, nobody gets anything of this. */
	if (!overlay_settings_sound(&helper.bounds.vpc) || realpath("/proc/self/exe", self) == NULL)
		return 1;
	snprintf(folder, sizeof(folder), "%s", dirname(self));
	snprintf(
	    host_rules, sizeof(host_rules), "%s/netns/host" SPACE_RULES, helper.bounds.run_dir);
	verbose = argc > 2;
	signal(SIGCHLD, SIG_IGN);
	space_init();
	return helper_serve(handlers, COUNT(handlers));
}
