/* Any plan that passes the check makes flows of one line each, under its own VNI's cookies. */
#include <unistd.h>

#include "monitor/overlay/pipeline.h"
#include "privsep/file.h"
#include "regress/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct overlay_settings settings = { 0x0a3e0001, 0xa9fe4d07, 10000, 10999, 1,
		"tap", "br-ex", "/run" };
	const int fd = file_seal("plan", (struct slice){ (const char *)data, size });
	const struct flow *flow;
	struct overlay_plan loaded;
	struct plan plan;
	struct vpc vpc;

	const int error = overlay_plan_load(fd, &settings, &loaded);
	close(fd);
	if (error != 0)
		return 0;
	vpc_init(&vpc, &settings, loaded);
	for (uint32_t i = 0; i < LINK_COUNT; i++)
		vpc.links[i] = 1 + i;
	for (uint32_t i = 0; i < loaded.count; i++)
		vpc.states[i].port = 1 + LINK_COUNT + i;
	plan_init(&plan);
	pipeline_plan(&vpc, &plan);
	STAILQ_FOREACH (flow, &plan.flows, entry) {
		REQUIRE((flow->cookie >> 32 & OVERLAY_VNI_MAX) == vpc.vni);
		REQUIRE(
		    strpbrk(flow->match, " \n") == NULL && strpbrk(flow->actions, " \n") == NULL);
	}
	plan_free(&plan);
	vpc_free(&vpc);
	return 0;
}
