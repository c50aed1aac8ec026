#include <errno.h>

#include "privsep/bounds.h"

#define FIELD(name) offsetof(struct bounds, name), sizeof(((struct bounds *)NULL)->name)

enum type {
	PATH,
	PATH_OR_NONE,
	TEXT,
	BYTES,
	U32,
	U16,
	FLAG,
	ADDRESS,
	PREFIX
};

static const struct field {
	enum type type;
	size_t offset, size;
} fields[] = {
	{ PATH, FIELD(policy) },
	{ PATH, FIELD(secrets_dir) },
	{ PATH, FIELD(state_dir) },
	{ PATH, FIELD(run_dir) },
	{ PATH, FIELD(audit_log) },
	{ PATH, FIELD(upstream_ca) },
	{ TEXT, FIELD(control_group) },
	{ U32, FIELD(workers) },
	{ U32, FIELD(uid_first) },
	{ U32, FIELD(uid_count) },
	{ ADDRESS, FIELD(metrics_address) },
	{ U16, FIELD(metrics_port) },
	{ FLAG, FIELD(has_network) },
	{ PREFIX, FIELD(subnet) },
	{ PATH_OR_NONE, FIELD(vsock_dir) },
	{ PATH_OR_NONE, FIELD(endpoint_stream) },
	{ PATH_OR_NONE, FIELD(spire_socket) },
	{ BYTES, FIELD(ovs) },
	{ PATH_OR_NONE, FIELD(profiles_dir) },
	{ U32, FIELD(hooks) },
	{ PATH_OR_NONE, FIELD(cgroup_root) },
	{ PATH_OR_NONE, FIELD(director_ca) },
	{ PATH_OR_NONE, FIELD(images_dir) },
	{ TEXT, FIELD(node) },
	{ FLAG, FIELD(host_image) },
	{ FLAG, FIELD(placed_namespace) },
	{ BYTES, FIELD(vpc) },
};

void
bounds_put(struct message *message, const struct bounds *bounds)
{
	for (const struct field *field = fields; field < fields + COUNT(fields); field++) {
		const void *value = (const char *)bounds + field->offset;

		if (field->type == U32)
			message_put_number(message, *(const uint32_t *)value);
		else if (field->type == U16)
			message_put_number(message, *(const uint16_t *)value);
		else if (field->type == FLAG)
			message_put_number(message, *(const bool *)value);
		else if (field->type == ADDRESS)
			message_put_address(message, value);
		else if (field->type == PREFIX)
			message_put_prefix(message, value);
		else if (field->type == BYTES)
			message_put_bytes(message, value, field->size);
		else
			message_put_string(message, value);
	}
}

int
bounds_get(struct message *message, struct bounds *bounds)
{
	bool absolute = true;

	*bounds = (struct bounds){ .version = BOUNDS_VERSION };
	for (const struct field *field = fields;
	     field < fields + COUNT(fields) && message->fields > 0; field++) {
		char *text = (char *)bounds + field->offset;
		void *value = text;

		if (field->type == U32)
			message_get_u32(message, value);
		else if (field->type == U16)
			message_get_u16(message, value);
		else if (field->type == FLAG)
			message_get_bool(message, value);
		else if (field->type == ADDRESS)
			message_get_address(message, value);
		else if (field->type == PREFIX)
			message_get_prefix(message, value);
		else if (field->type == BYTES)
			message_get_exact(message, value, field->size);
		else
			message_get_string(message, text, field->size);
		if (field->type == PATH || (field->type == PATH_OR_NONE && text[0] != '\0'))
			absolute &= text[0] == '/';
	}
	return absolute ? 0 : -ERANGE;
}
