/*
 * nova-overlay keeps each VPC's bridge, ports and flows in Open vSwitch. The engine sends records
 * of numbers; every argument and line of flow text is made here.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/helper/helper.h"
#include "monitor/overlay/pipeline.h"
#include "monitor/overlay/ports.h"
#include "monitor/switch/bridge.h"
#include "monitor/switch/tool.h"
#include "privsep/log.h"

#define TOOL_SECONDS 20
#define CONNECTIONS_MAX 131072 /* that one VPC may have tracked on a host */

/* All VPCs share the tracker's table. A switch that cannot divide it still forwards. */
static void
limit_connections(const struct vpc *vpc)
{
	const char *folder = vpc->settings->run_dir;
	char path[SWITCH_PATH_SIZE + NAME_SIZE], pid[16] = "", limit[NAME_SIZE];
	const char *const arguments[] = { "ovs-appctl", "--target", path, "dpctl/ct-set-limits",
		vpc->settings->userspace ? "netdev@ovs-netdev" : "system@ovs-system", limit, NULL };
	struct buffer fault = { 0 };

	snprintf(path, sizeof(path), "%s/ovs-vswitchd.pid", folder);
	const int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || read(fd, pid, sizeof(pid) - 1) < 0) {
		buffer_printf(&fault, "%s: %s", path, strerror(errno));
	} else {
		snprintf(
		    path, sizeof(path), "%s/ovs-vswitchd.%lu.ctl", folder, strtoul(pid, NULL, 10));
		snprintf(limit, sizeof(limit), "zone=%u,limit=%d", vpc->zone, CONNECTIONS_MAX);
		tool_run(arguments, SLICE(""), NULL, &fault);
	}
	if (buffer_length(&fault) > 0)
		log_warn("cannot limit the connections of %s: %.*s", vpc->bridge,
		    (int)buffer_length(&fault), buffer_slice(&fault).data);
	if (fd >= 0)
		close(fd);
	buffer_free(&fault);
}

static int
program(struct vpc *vpc, struct buffer *fault)
{
	struct plan plan;

	plan_init(&plan);
	pipeline_plan(vpc, &plan);
	const int error = bridge_apply(vpc->settings->run_dir, vpc->bridge, &plan, fault);
	vpc->summary.flows = (uint32_t)plan.by_match.count;
	vpc->summary.added = plan.added;
	vpc->summary.removed = plan.removed;
	/* The bridge is new, or the switch has restarted and forgotten the limit too. */
	if (error == 0 && plan.added == plan.by_match.count)
		limit_connections(vpc);
	plan_free(&plan);
	return error;
}

static int
apply(struct vpc *vpc, struct buffer *fault)
{
	struct database database = { .run_dir = vpc->settings->run_dir, .fault = fault };
	struct buffer later = { 0 };
	int error = ports_apply(vpc, &database);

	/* A port that could not be changed must not keep a revoked rule in force. */
	if (error == 0)
		error = program(vpc, database.error == 0 ? fault : &later);
	if (database.error != 0)
		error = database.error;
	database_free(&database);
	buffer_free(&later);
	return error != 0 ? error : vpc_report(vpc);
}

static int
handle_apply(struct message *request, struct buffer *fault)
{
	struct overlay_plan plan;
	struct vpc vpc;
	int fd, result = message_get_fd(request, &fd);

	if (message_end(request) != 0)
		result = -EBADMSG;
	if (result == 0)
		result = overlay_plan_load(fd, &helper.bounds.vpc, &plan);
	if (fd >= 0)
		close(fd);
	if (result != 0)
		return result == -ERANGE ? OUT_OF_BOUNDS : result;
	vpc_init(&vpc, &helper.bounds.vpc, plan);
	const int lock = result = tool_take_turn(helper.bounds.run_dir, "overlay", fault);
	if (lock >= 0) {
		result = apply(&vpc, fault);
		close(lock);
	}
	vpc_free(&vpc);
	return result;
}

static int
handle_keep(struct message *request, struct buffer *fault)
{
	const struct overlay_settings *settings = &helper.bounds.vpc;
	struct database database = { .run_dir = settings->run_dir, .fault = fault };
	struct hash kept = { 0 };
	int result = overlay_settings_sound(settings) ? 0 : OUT_OF_BOUNDS;

	for (size_t i = 0; result == 0 && request->fields > 0 && i < OVERLAY_VPCS_MAX; i++) {
		const uint32_t vni = message_get_up_to(request, OVERLAY_VNI_MAX);

		result = hash_put(&kept, &vni, sizeof(vni), &kept);
	}
	if (result == 0 && message_end(request) != 0)
		result = -EBADMSG;
	if (result == 0 &&
	    (result = tool_take_turn(helper.bounds.run_dir, "overlay", fault)) >= 0) {
		const int lock = result;

		result = ports_prune(settings, &kept, &database);
		close(lock);
	}
	database_free(&database);
	hash_free(&kept, NULL);
	return result;
}

int
main(int argc, char **argv)
{
	static const struct helper_handler handlers[] = {
		{ OVERLAY_APPLY, FROM_ENGINE, handle_apply },
		{ OVERLAY_KEEP, FROM_ENGINE, handle_keep },
	};

	helper_init("overlay", 0, argc, argv);
	tool_seconds = TOOL_SECONDS;
	return helper_serve(handlers, COUNT(handlers));
}
