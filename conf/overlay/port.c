/* A PortSecurity. Each of its rules becomes a record for each other end and range of ports. */
#include <netinet/in.h>

#include "conf/overlay/intake.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

static const struct direction {
	const char *rules, *ranges, *set, *fallback;
	uint32_t flag;
} directions[] = {
	{ "ingress", "from", "fromSet", "defaultIngress", OVERLAY_PORT_INGRESS },
	{ "egress", "to", "toSet", "defaultEgress", OVERLAY_PORT_EGRESS },
};

static uint8_t
read_protocol(struct intake *intake, const json_t *rule)
{
	static const struct {
		const char *name;
		uint8_t number;
	} protocols[] = { { "tcp", IPPROTO_TCP }, { "udp", IPPROTO_UDP }, { "icmp", IPPROTO_ICMP },
		{ "any", 0 } };
	const char *name = intake_text(intake, intake_find(rule, "proto"), "proto", NAME_SIZE);

	for (size_t i = 0; i < COUNT(protocols); i++) {
		if (strcmp(name, protocols[i].name) == 0)
			return protocols[i].number;
	}
	intake_fail(intake, "proto: \"%s\" is not tcp, udp, icmp or any", name);
	return 0;
}

static void
read_ports(struct intake *intake, const json_t *value, struct overlay_record *record)
{
	uint64_t first = 0, last = 0;

	if (json_is_string(value)) {
		const char *text = intake_text(intake, value, "a port", NAME_SIZE);
		const char *dash = strchrnul(text, '-');

		if (word_number((struct slice){ text, (size_t)(dash - text) }, &first) != 0 ||
		    word_number(slice_of(*dash != '\0' ? dash + 1 : text), &last) != 0 ||
		    first == 0 || first > last || last > UINT16_MAX)
			intake_fail(intake, "ports: \"%s\" is no range within 1-65535", text);
	} else {
		first = last = intake_number(intake, value, "a port", 1, UINT16_MAX);
	}
	if (record->rule.protocol != IPPROTO_TCP && record->rule.protocol != IPPROTO_UDP)
		intake_fail(intake, "only tcp and udp have ports");
	record->rule.first = (uint16_t)first;
	record->rule.last = (uint16_t)last;
}

static void
add_rules(struct intake *intake, const struct overlay_record *model, const json_t *ports)
{
	for (size_t i = 0; intake->why[0] == '\0' && (i == 0 || i < json_array_size(ports)); i++) {
		struct overlay_record *record = intake_add(intake, OVERLAY_PORT_RULE);

		record->rule.egress = model->rule.egress;
		record->rule.protocol = model->rule.protocol;
		record->rule.set = model->rule.set;
		record->rule.range = model->rule.range;
		if (json_array_size(ports) > 0)
			read_ports(intake, json_array_get(ports, i), record);
	}
}

static void
read_rule(struct intake *intake, json_t *rule, const struct direction *direction)
{
	const json_t *ports = intake_list(intake, rule, "ports");
	const json_t *ranges = intake_list(intake, rule, direction->ranges);
	const json_t *set = intake_find(rule, direction->set);
	struct overlay_record model = { .kind = OVERLAY_PORT_RULE };

	intake_keys(intake, rule, "a rule",
	    INTAKE_KEYS("proto", "ports", direction->ranges, direction->set));
	model.rule.egress = direction->flag == OVERLAY_PORT_EGRESS;
	model.rule.protocol = read_protocol(intake, rule);
	if (ports != NULL && json_array_size(ports) == 0)
		intake_fail(intake, "ports is empty; a rule for every port leaves it out");
	if (ranges == NULL && set == NULL)
		intake_fail(intake, "a rule needs %s or %s", direction->ranges, direction->set);
	if (set != NULL) {
		model.rule.set = intake_number(intake, set, direction->set, 1, UINT32_MAX);
		add_rules(intake, &model, ports);
		model.rule.set = 0;
	}
	for (size_t i = 0; i < json_array_size(ranges); i++) {
		model.rule.range =
		    intake_range(intake, json_array_get(ranges, i), direction->ranges);
		add_rules(intake, &model, ports);
	}
}

/* The plan's check finds too many groups as well, but only in so many ports. */
static void
read_rules(struct intake *intake, const json_t *rules, const struct direction *direction)
{
	struct hash sets = { 0 };

	for (size_t i = 0; i < json_array_size(rules) && intake->why[0] == '\0'; i++) {
		json_t *rule = json_array_get(rules, i);
		const json_int_t set = json_integer_value(intake_find(rule, direction->set));

		read_rule(intake, rule, direction);
		if (set != 0)
			arena_index(&sets, &set, sizeof(set), rule);
		if (sets.count > OVERLAY_PORT_SETS_MAX)
			intake_fail(intake, "its %s rules name more than %d groups",
			    direction->rules, OVERLAY_PORT_SETS_MAX);
	}
	hash_free(&sets, NULL);
}

static uint32_t
read_flags(struct intake *intake, const json_t *spec)
{
	uint32_t flags = intake_flag(intake, spec, "blocked", false) ? OVERLAY_PORT_BLOCKED : 0;

	if (intake_flag(intake, spec, "dhcpClientOnly", true))
		flags |= OVERLAY_PORT_DHCP_CLIENT;
	for (size_t i = 0; i < COUNT(directions); i++) {
		const char *key = directions[i].fallback;
		const char *word = intake_text(intake, intake_find(spec, key), key, NAME_SIZE);

		if (strcmp(word, "deny") == 0)
			flags |= directions[i].flag;
		else if (strcmp(word, "allow") != 0)
			intake_fail(intake, "%s must be allow or deny", key);
	}
	return flags;
}

static void
read_place(struct intake *intake, const json_t *spec, char tap[OVERLAY_NAME_SIZE])
{
	const json_t *device = intake_find(spec, "tap"), *pod = intake_find(spec, "pod");
	const char *prefix = intake->settings->tap_prefix;

	if ((device == NULL) == (pod == NULL)) {
		intake_fail(intake, "it needs either tap or pod");
	} else if (pod != NULL) {
		intake->object->pod = arena_text(
		    &intake->objects->arena, slice_of(intake_text(intake, pod, "pod", NAME_SIZE)));
	} else {
		const char *name = intake_text(intake, device, "tap", OVERLAY_NAME_SIZE);

		if (strncmp(name, prefix, strlen(prefix)) != 0)
			intake_fail(intake,
			    "tap \"%s\" does not start with this host's vpc.tap_prefix, \"%s\"",
			    name, prefix);
		memcpy(tap, name, strlen(name) + 1);
	}
}

void
intake_port(struct intake *intake, json_t *spec)
{
	const json_t *ranges = intake_list(intake, spec, "allowedIps");
	json_t *acl = intake_find(spec, "acl");

	intake_keys(intake, spec, "spec",
	    INTAKE_KEYS("tap", "pod", "address", "allowedMac", "allowedIps", "dhcpClientOnly",
	        "blocked", "defaultIngress", "defaultEgress", "acl"));
	struct overlay_record *port = intake_add(intake, OVERLAY_PORT);
	const uint32_t address = intake_address(intake, intake_find(spec, "address"), "address");

	port->port.address = address;
	port->port.flags = read_flags(intake, spec);
	read_place(intake, spec, port->port.tap);
	intake_mac(intake, intake_find(spec, "allowedMac"), "allowedMac", port->port.mac);
	for (size_t i = 0; i < json_array_size(ranges); i++) {
		const struct overlay_range range =
		    intake_range(intake, json_array_get(ranges, i), "allowedIps");

		if (range.address != address || range.length != 32)
			intake_add(intake, OVERLAY_PORT_RANGE)->range = range;
	}
	if (acl != NULL)
		intake_keys(intake, acl, "acl", INTAKE_KEYS("ingress", "egress"));
	for (size_t i = 0; i < COUNT(directions); i++)
		read_rules(intake, intake_list(intake, acl, directions[i].rules), &directions[i]);
}
