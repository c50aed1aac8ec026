/* A host's objects for a VPC. Whatever is read must be a plan that the root helpers take. */
#include "conf/overlay/objects.h"
#include "regress/fuzz/fuzz.h"

static const struct overlay_settings settings = { .underlay = 0x0a3e0001,
	.metadata = 0xa9fe4d07,
	.vni_start = 10000,
	.vni_end = 42767,
	.tap_prefix = "tap",
	.uplink_bridge = "br-ex",
	.run_dir = "/run/openvswitch" };

static void
check(const struct host_objects *objects)
{
	const struct overlay_plan plan = { objects->records, objects->record_count };
	size_t index, next = 0;

	REQUIRE(overlay_plan_check(&plan, &settings, &index) == 0);
	REQUIRE(plan.records[0].network.vni == objects->vni);
	for (size_t i = 0; i < objects->count; i++) {
		const struct host_object *object = &objects->objects[i];

		REQUIRE(object->first == next);
		REQUIRE((object->count == 0) ==
		    (object->refusal != NULL || object->kind == HOST_LEASE));
		for (; next < object->first + object->count; next++)
			REQUIRE(host_objects_owner(objects, next) == object);
	}
	REQUIRE(next == plan.count);
	for (size_t i = 0; i < objects->lease_count; i++)
		REQUIRE(overlay_contains(objects->leases[i].subnet, objects->leases[i].address));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct host_objects objects;
	char fault[OBJECTS_FAULT_SIZE];
	const int error = host_objects_read(
	    (struct slice){ (const char *)data, size }, &settings, &objects, fault);

	REQUIRE((error == 0) == (fault[0] == '\0'));
	if (error == 0)
		check(&objects);
	host_objects_free(&objects);
	return 0;
}
