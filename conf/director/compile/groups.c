#include <stdlib.h>

#include "conf/director/compile/groups.h"
#include "conf/director/model/document.h"
#include "conf/sign/sign.h"
#include "privsep/log.h"

#define ID_DIGITS 8

static const struct direction {
	const char *name, *fallback, *ranges, *group, *set;
	bool closed; /* by any group, though it has no rules that way */
} directions[] = {
	{ "ingress", "defaultIngress", "from", "fromGroup", "fromSet", true },
	{ "egress", "defaultEgress", "to", "toGroup", "toSet", false },
};

/* It follows from the name, so that no other group's coming or going rewrites a port's flows. */
static uint32_t
choose_id(const char *name, struct hash *taken)
{
	char digest[SIGN_DIGEST_SIZE];

	sign_digest(slice_of(name), digest);
	digest[ID_DIGITS] = '\0';
	uint32_t id = (uint32_t)strtoul(digest, NULL, 16);

	while (id == 0 || hash_get(taken, &id, sizeof(id)) != NULL)
		id++;
	arena_index(taken, &id, sizeof(id), name);
	return id;
}

static const char *
name_at(const json_t *names, size_t index)
{
	const char *name = json_string_value(json_array_get(names, index));

	return name != NULL ? name : "";
}

static void
enrol(struct groups *groups, const struct layout_port *port)
{
	json_t *address = document_built(json_string(port->address));

	for (size_t i = 0; i < json_array_size(port->groups); i++) {
		json_t *set = json_object_get(groups->sets, name_at(port->groups, i));
		json_t *addresses = json_object_get(set, "addresses");

		if (set != NULL &&
		    json_array_get(addresses, json_array_size(addresses) - 1) != address)
			json_array_append(addresses, address);
	}
	json_decref(address);
}

void
groups_start(struct groups *groups, const struct layout *layout)
{
	struct hash taken = { 0 };

	*groups = (struct groups){ &layout->sources->groups, document_built(json_object()),
		document_built(json_object()) };
	for (size_t i = 0; i < groups->list->count; i++) {
		const char *name = groups->list->items[i].name;

		json_object_set_new(groups->sets, name,
		    document_built(json_pack(
		        "{sI s[]}", "id", (json_int_t)choose_id(name, &taken), "addresses")));
	}
	hash_free(&taken, NULL);
	for (size_t i = 0; i < layout->port_count; i++) {
		if (layout->ports[i].host != NULL)
			enrol(groups, &layout->ports[i]);
	}
}

static void
add_rule(json_t *rules, const json_t *rule, const char *key, json_t *other_end)
{
	json_t *ports = json_object_get(rule, "ports");

	json_array_append_new(rules,
	    document_built(json_pack("{ss sO* sO}", "proto", document_text(rule, "proto"), "ports",
	        json_array_size(ports) > 0 ? ports : NULL, key, other_end)));
}

/* A rule that names a group which is gone allows nothing. */
static void
add_rules(const struct groups *groups, const struct direction *way, const json_t *written,
    json_t *rules, json_t *named)
{
	for (size_t i = 0; i < json_array_size(written); i++) {
		const json_t *rule = json_array_get(written, i);
		json_t *ranges = json_object_get(rule, way->ranges);
		const char *group = document_text(rule, way->group);
		json_t *set = json_object_get(groups->sets, group);

		if (json_array_size(ranges) > 0)
			add_rule(rules, rule, way->ranges, ranges);
		if (set != NULL) {
			add_rule(rules, rule, way->set, json_object_get(set, "id"));
			json_object_set(named, group, set);
		}
	}
}

/* Gives { spec, named }. A group that is gone closes both directions, as it may have done. */
static json_t *
make_filter(const struct groups *groups, const json_t *names)
{
	json_t *filter = document_built(json_pack("{s{s{}} s{}}", "spec", "acl", "named"));
	json_t *spec = json_object_get(filter, "spec");

	for (const struct direction *way = directions; way < directions + COUNT(directions);
	     way++) {
		json_t *rules = document_built(json_array());
		bool closed = false;

		for (size_t i = 0; i < json_array_size(names); i++) {
			const struct store_object *group =
			    layout_find(groups->list, name_at(names, i));
			const json_t *written =
			    group != NULL ? json_object_get(group->spec, way->name) : NULL;

			closed |= way->closed || group == NULL || written != NULL;
			add_rules(groups, way, written, rules, json_object_get(filter, "named"));
		}
		json_object_set_new(json_object_get(spec, "acl"), way->name, rules);
		json_object_set_new(
		    spec, way->fallback, document_built(json_string(closed ? "deny" : "allow")));
	}
	return filter;
}

void
groups_apply(struct groups *groups, const struct layout_port *port, json_t *spec, json_t *named)
{
	struct buffer key = { 0 };

	for (size_t i = 0; i < json_array_size(port->groups); i++)
		buffer_printf(&key, "%s ", name_at(port->groups, i));
	if (buffer_append_slice(&key, SLICE(".")) != 0)
		log_fatal("out of memory");
	const struct slice text = buffer_slice(&key);
	json_t *filter = json_object_getn(groups->filters, text.data, text.length);

	if (filter == NULL) {
		filter = make_filter(groups, port->groups);
		if (json_object_setn_new(groups->filters, text.data, text.length, filter) != 0)
			log_fatal("out of memory");
	}
	if (json_object_update(spec, json_object_get(filter, "spec")) != 0 ||
	    json_object_update(named, json_object_get(filter, "named")) != 0)
		log_fatal("out of memory");
	buffer_free(&key);
}

void
groups_free(struct groups *groups)
{
	json_decref(groups->sets);
	json_decref(groups->filters);
}
