/* A DHCPLease. */
#include "conf/overlay/intake.h"
#include "privsep/slice.h"

#define SSH_KEY_SIZE 16384

void
intake_index_plan(struct intake *intake)
{
	const struct host_objects *objects = intake->objects;

	for (size_t i = 0; i < objects->record_count; i++) {
		const struct overlay_record *record = &objects->records[i];

		if (record->kind == OVERLAY_PORT && record->port.tap[0] != '\0')
			arena_index(&intake->ports, &record->port.address,
			    sizeof(record->port.address), record);
		else if (record->kind == OVERLAY_SEGMENT)
			arena_index(&intake->segments, &record->segment.range,
			    sizeof(record->segment.range), record);
	}
}

static void
find_segment(struct intake *intake, struct host_lease *lease)
{
	const struct host_objects *objects = intake->objects;

	for (uint32_t length = 32; length > 0; length--) {
		const struct overlay_range range = { lease->address & overlay_mask(length),
			length };
		const struct overlay_record *record =
		    hash_get(&intake->segments, &range, sizeof(range));

		if (record == NULL)
			continue;
		lease->subnet = range;
		lease->gateway = record->segment.gateway;
		lease->dhcp =
		    host_objects_owner(objects, (size_t)(record - objects->records))->dhcp;
		return;
	}
	intake_fail(intake, "no NetworkSegment has its address");
}

static const char *
keep_text(struct intake *intake, const json_t *value, const char *what, size_t size)
{
	return value == NULL
	    ? ""
	    : arena_text(&intake->objects->arena, slice_of(intake_text(intake, value, what, size)));
}

void
intake_lease(struct intake *intake, json_t *spec)
{
	struct host_objects *objects = intake->objects;
	const json_t *keys = intake_list(intake, spec, "sshKeys");
	const json_t *data = intake_find(spec, "userData");
	struct host_lease lease = { .ssh_key_count = json_array_size(keys),
		.user_data = SLICE("") };

	intake_keys(intake, spec, "spec",
	    INTAKE_KEYS("address", "mac", "hostname", "instanceId", "sshKeys", "userData", "zone"));
	lease.address = intake_address(intake, intake_find(spec, "address"), "address");
	intake_mac(intake, intake_find(spec, "mac"), "mac", lease.mac);
	lease.hostname = keep_text(intake, intake_find(spec, "hostname"), "hostname", HOST_SIZE);
	lease.instance_id =
	    keep_text(intake, intake_find(spec, "instanceId"), "instanceId", HOST_SIZE);
	lease.zone = keep_text(intake, intake_find(spec, "zone"), "zone", HOST_SIZE);
	lease.ssh_keys =
	    arena_array(&objects->arena, lease.ssh_key_count, sizeof(lease.ssh_keys[0]));
	for (size_t i = 0; i < lease.ssh_key_count; i++)
		lease.ssh_keys[i] =
		    keep_text(intake, json_array_get(keys, i), "a key", SSH_KEY_SIZE);
	if (json_is_string(data)) {
		lease.user_data =
		    (struct slice){ json_string_value(data), json_string_length(data) };
		lease.user_data.data = arena_text(&objects->arena, lease.user_data);
	} else if (data != NULL) {
		intake_fail(intake, "userData must be text");
	}
	find_segment(intake, &lease);
	/* Each port has one lease at most. */
	if (hash_remove(&intake->ports, &lease.address, sizeof(lease.address)) == NULL)
		intake_fail(intake, "no VM's port on this host is left for its address");
	if (intake->why[0] == '\0')
		ARENA_APPEND(&objects->arena, objects->leases, objects->lease_count, lease);
}
