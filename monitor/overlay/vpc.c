#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "monitor/overlay/vpc.h"
#include "monitor/switch/plan.h"
#include "privsep/file.h"
#include "privsep/log.h"

void
vpc_init(struct vpc *vpc, const struct overlay_settings *settings, struct overlay_plan plan)
{
	const uint32_t vni = plan.records[0].network.vni;

	*vpc = (struct vpc){ .settings = settings, .plan = plan, .vni = vni };
	/* The upper half of the zones, in which no two VNIs of one range meet. */
	vpc->zone = (uint16_t)(OVERLAY_VNIS_MAX + vni % OVERLAY_VNIS_MAX);
	snprintf(vpc->bridge, sizeof(vpc->bridge), OVERLAY_BRIDGE, vni & OVERLAY_VNI_MAX);
	if ((vpc->states = calloc(plan.count, sizeof(*vpc->states))) == NULL)
		log_fatal("out of memory");
}

struct overlay_result *
vpc_result(struct vpc *vpc, size_t index)
{
	struct vpc_state *state = &vpc->states[index];

	if (state->result == NULL && (state->result = calloc(1, sizeof(*state->result))) == NULL)
		log_fatal("out of memory");
	state->result->index = (uint32_t)index;
	return state->result;
}

void
vpc_fault(struct vpc *vpc, size_t index, int error, const char *format, ...)
{
	struct overlay_result *result = vpc_result(vpc, index);
	va_list arguments;

	if (result->error != 0)
		return;
	result->error = (uint32_t)error;
	va_start(arguments, format);
	vsnprintf(result->why, sizeof(result->why), format, arguments);
	va_end(arguments);
}

int
vpc_report(const struct vpc *vpc)
{
	struct buffer report = { 0 };

	buffer_append(&report, &vpc->summary, sizeof(vpc->summary));
	for (size_t i = 0; i < vpc->plan.count; i++) {
		if (vpc->states[i].result != NULL)
			buffer_append(
			    &report, vpc->states[i].result, sizeof(struct overlay_result));
	}
	const int fd = report.failed ? -ENOMEM : file_seal("nova-overlay", buffer_slice(&report));
	buffer_free(&report);
	return fd;
}

void
vpc_free(struct vpc *vpc)
{
	for (size_t i = 0; i < vpc->plan.count; i++)
		free(vpc->states[i].result);
	free(vpc->states);
	overlay_plan_free(&vpc->plan);
}

struct vpc_text
vpc_format_address(uint32_t address)
{
	struct vpc_text made;

	snprintf(made.text, sizeof(made.text), "%u.%u.%u.%u", address >> 24, address >> 16 & 0xff,
	    address >> 8 & 0xff, address & 0xff);
	return made;
}

struct vpc_text
vpc_format_mac(const uint8_t mac[6])
{
	struct vpc_text made = { "" };

	plan_format_mac(mac, made.text);
	return made;
}
