#include <sched.h>
#include <sys/sysinfo.h>

#include "conf/director/place/pod.h"
#include "conf/session/session.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director_node.h"
#include "proxy/engine/fleet/placed.h"
#include "proxy/engine/vpc/overlay.h"

static uint32_t machine_cpus, machine_memory;

void
director_node_init(void)
{
	struct sysinfo machine;
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
		machine_cpus = (uint32_t)CPU_COUNT(&cpus);
	if (sysinfo(&machine) == 0)
		machine_memory = (uint32_t)((uint64_t)machine.totalram * machine.mem_unit >> 20);
}

static json_t *
list_capabilities(const struct config *config)
{
	const bool has_vms = config->director.sandbox == SANDBOX_VM;
	json_t *list = json_pack("[s]", has_vms ? CAPABILITY_VM : CAPABILITY_NAMESPACE);

	if (placed_offer()->can_run)
		json_array_append_new(list, json_string(CAPABILITY_RUNTIME));
	if (config->profiles.require)
		json_array_append_new(list, json_string(CAPABILITY_PROFILES_REQUIRED));
	if (overlays_are_configured())
		json_array_append_new(list, json_string(CAPABILITY_VPC));
	return list;
}

static json_t *
list_images(void)
{
	json_t *list = json_array();
	struct slice rest = buffer_slice(&placed_offer()->images);

	while (rest.length > 0 && json_array_size(list) < SESSION_IMAGES_MAX) {
		const char *end = memchr(rest.data, '\n', rest.length);
		const size_t length = end != NULL ? (size_t)(end - rest.data) : rest.length;

		if (length > 0 && length < SESSION_IMAGE_SIZE)
			json_array_append_new(list, json_stringn(rest.data, length));
		rest = slice_after(rest, length + (end != NULL));
	}
	return list;
}

static json_t *
list_labels(const struct config_director *director)
{
	json_t *labels = json_object();

	for (size_t i = 0; i < director->label_count; i++)
		json_object_set_new(
		    labels, director->labels[i].key, json_string(director->labels[i].value));
	return labels;
}

static json_t *
measure_room(const struct config_director *director)
{
	const json_int_t cpus = director->cpus != 0 ? director->cpus : machine_cpus;
	const json_int_t memory = director->memory != 0 ? director->memory : machine_memory;

	return json_pack("{s:I, s:I, s:I}", "cpuMillis", cpus * 1000, "memoryMiB", memory, "pods",
	    (json_int_t)director->pods);
}

static json_t *
describe_vpc(const struct overlay_settings *settings)
{
	const struct address underlay = overlays_address(settings->underlay);
	char text[ADDRESS_TEXT_SIZE];

	return json_pack("{s:s, s:b}", "underlay", address_format(&underlay, text), "gateway",
	    settings->uplink_bridge[0] != '\0');
}

json_t *
director_node_describe(void)
{
	static json_t *description;
	static uint64_t reloads, serial;
	const struct config *config = &engine.ruleset->config;
	const struct config_director *director = &config->director;
	const json_int_t overhead = director->sandbox == SANDBOX_VM ? director->vm_overhead : 0;
	char subnet[ADDRESS_TEXT_SIZE];

	if (description != NULL && reloads == engine.reloads && serial == placed_serial())
		return description;
	reloads = engine.reloads;
	serial = placed_serial();
	json_decref(description);
	description = json_pack("{s:s, s:s, s:s, s:o, s:o, s:{s:I}, s:o, s:o}", "version",
	    NOVA_VERSION, "subnet", prefix_format(&config->subnet, subnet), "identity",
	    config->spire_socket[0] != '\0' ? "spire" : "director", "capabilities",
	    list_capabilities(config), "capacity", measure_room(director), "overhead", "memoryMiB",
	    overhead, "images", list_images(), "labels", list_labels(director));
	engine_require(description != NULL ? 0 : -ENOMEM);
	if (overlays_are_configured())
		json_object_set_new(description, "vpc", describe_vpc(&config->vpc));
	return description;
}
