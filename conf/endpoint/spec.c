#include <errno.h>
#include <stdio.h>

#include "conf/endpoint/spec.h"
#include "conf/policy/policy.h"
#include "privsep/slice.h"

void
spec_put(struct message *message, const struct endpoint_spec *spec)
{
	message_put_string(message, spec->workload);
	message_put_string(message, spec->tenant);
	message_put_string(message, spec->spiffe_id);
	message_put_string(message, spec->pod);
	message_put_number(message, spec->has_generation);
	message_put_number(message, spec->generation);
	message_put_number(message, spec->has_address);
	message_put_address(message, &spec->address);
	message_put_number(message, spec->cid);
	message_put_string(message, spec->path);
	message_put_number(message, spec->isolation);
	message_put_number(message, spec->state);
	message_put_number(message, spec->port_count);
	for (const struct spec_port *port = spec->ports; port < spec->ports + spec->port_count;
	     port++) {
		message_put_string(message, port->name);
		message_put_number(message, port->port);
		message_put_number(message, port->target_port);
		message_put_number(message, port->mode);
		message_put_number(message, port->protocol);
	}
	/* Only where it is used, since the engine may be of a version that lacks it. */
	if (spec->cgroup[0] != '\0')
		message_put_string(message, spec->cgroup);
}

int
spec_get(struct message *message, struct endpoint_spec *spec)
{
	*spec = (struct endpoint_spec){ 0 };
	message_get_string(message, spec->workload, sizeof(spec->workload));
	message_get_string(message, spec->tenant, sizeof(spec->tenant));
	message_get_string(message, spec->spiffe_id, sizeof(spec->spiffe_id));
	message_get_string(message, spec->pod, sizeof(spec->pod));
	message_get_bool(message, &spec->has_generation);
	message_get_u64(message, &spec->generation);
	message_get_bool(message, &spec->has_address);
	message_get_address(message, &spec->address);
	message_get_u32(message, &spec->cid);
	message_get_string(message, spec->path, sizeof(spec->path));
	message_get_u32(message, &spec->isolation);
	message_get_u32(message, &spec->state);
	if (message_get_u32(message, &spec->port_count) != 0 || spec->port_count > SPEC_PORTS_MAX ||
	    spec->isolation > SPEC_DEDICATED || spec->state > SPEC_DRAINING)
		return -EBADMSG;
	for (struct spec_port *port = spec->ports; port < spec->ports + spec->port_count; port++) {
		message_get_string(message, port->name, sizeof(port->name));
		message_get_u16(message, &port->port);
		message_get_u16(message, &port->target_port);
		message_get_u32(message, &port->mode);
		if (message_get_u32(message, &port->protocol) != 0 || port->mode > MODE_TCP + 1 ||
		    port->protocol > PROTOCOL_HTTP2 + 1)
			return -EBADMSG;
	}
	if (message->fields > 0)
		return message_get_string(message, spec->cgroup, sizeof(spec->cgroup));
	return 0;
}

/* Leaves out empty names and ".". Returns NULL, or what is wrong. */
static const char *
spell(const char *folder, const char *given, char *path, size_t size, const char *too_long)
{
	struct slice name;
	size_t length = (size_t)snprintf(path, size, "%s", given[0] == '/' ? "" : folder);

	for (const char *step = given; length < size; step += name.length + 1) {
		name = (struct slice){ step, strcspn(step, "/") };
		if (slice_equal(name, SLICE("..")))
			return "cannot hold \"..\"";
		if (name.length > 0 && !slice_equal(name, SLICE(".")))
			length += (size_t)snprintf(
			    path + length, size - length, "/%.*s", (int)name.length, name.data);
		if (step[name.length] == '\0')
			break;
	}
	if (length >= size)
		return too_long;
	for (size_t i = 0; i < length; i++) {
		if ((uint8_t)path[i] < ' ' || (uint8_t)path[i] > '~')
			return "may hold only printable ASCII";
	}
	return NULL;
}

const char *
spec_resolve_cgroup(const char *given, char path[SPEC_CGROUP_SIZE])
{
	/* As a line of /proc/PID/cgroup has it. */
	static const char unified[] = "0::/";

	if (strncmp(given, unified, strlen(unified)) == 0)
		given += strlen(unified);
	const char *fault = spell("", given, path, SPEC_CGROUP_SIZE, "is longer than 1023 bytes");

	if (fault == NULL && path[0] == '\0')
		return "is the root, which holds every process";
	return fault;
}

const char *
spec_resolve_path(const char *folder, const char *given, char path[SOCKET_PATH_SIZE])
{
	const struct slice suffix = SLICE(SOCKET_EGRESS_SUFFIX);
	const size_t prefix = strlen(folder);
	const char *slash = strrchr(given, '/');
	const struct slice name = slice_of(slash != NULL ? slash + 1 : given);
	const char *fault =
	    spell(folder, given, path, SOCKET_PATH_SIZE, "is longer than 255 bytes");

	if (fault != NULL)
		return fault;
	if (strncmp(path, folder, prefix) != 0 || path[prefix] != '/')
		return "is not beneath vsock_dir";
	if (name.length == 0 || slice_equal(name, SLICE(".")))
		return "names a folder, not the VMM's socket";
	if (name.length > SOCKET_NAME_MAX)
		return "ends in a name of more than 102 bytes, which no socket can have";
	/* It would be another pod's way out, and calls to this pod would leave as that one. */
	if (name.length >= suffix.length &&
	    slice_equal(slice_after(name, name.length - suffix.length), suffix))
		return "is where a VMM calls out to; leave off " SOCKET_EGRESS_SUFFIX;
	return NULL;
}
