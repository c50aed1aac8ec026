/* Compiles one VPC, and makes its router's claim and its directives agree with the result. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/director/compile/atlas.h"
#include "conf/director/network/network.h"
#include "conf/director/network/range.h"
#include "conf/director/place/pod.h"
#include "conf/director/signer/signer.h"

#define HEADING_MAX 256
#define OBJECTS_MAX (STATEMENT_ANNEX_MAX - HEADING_MAX)
#define DIRECTIVE_NAME_SIZE 16

/* The first is kept. */
#define NOTE_FAULT(vpc, ...) \
	((vpc)->fault[0] == '\0' ? snprintf((vpc)->fault, sizeof((vpc)->fault), __VA_ARGS__) : 0)

static void
note_port(struct atlas_vpc *vpc, const struct layout_port *port)
{
	const struct layout_node *node = hash_get(&atlas.nodes, port->node, strlen(port->node));

	atlas_use(vpc, port->owner->kind, port->owner->name);
	atlas_use(vpc, KIND_NODE, port->node);
	if (port->tap != NULL)
		atlas_use(vpc, ATLAS_TAP, port->tap);
	else
		atlas_use(vpc, KIND_WORKLOAD, pod_workload_name(port->owner->spec));
	for (size_t i = 0; i < json_array_size(port->groups); i++)
		atlas_use(
		    vpc, KIND_SECURITY_GROUP, json_string_value(json_array_get(port->groups, i)));
	if (port->override != NULL)
		atlas_use(vpc, KIND_PORT_SECURITY, port->override->name);
	if (port->override != NULL && port->host != NULL)
		json_object_set_new(vpc->overridden, port->override->name,
		    document_built(json_pack("[ss]", port->node, port->name)));
	if (port->host == NULL && node != NULL && node->described)
		NOTE_FAULT(vpc, ATLAS_NO_VPC, node->name, port->name);
}

static void
note_uses(struct atlas_vpc *vpc, const struct layout *layout)
{
	const struct layout_sources *sources = layout->sources;

	for (size_t i = 0; i < layout->port_count; i++)
		note_port(vpc, &layout->ports[i]);
	for (size_t i = 0; i < sources->subnets.count; i++) {
		if (strcmp(document_text(sources->subnets.items[i].spec, "vpc"), vpc->name) == 0)
			atlas_use(vpc, KIND_SUBNET, sources->subnets.items[i].name);
	}
	for (size_t i = 0; i < sources->floating.count; i++) {
		if (layout_attached(layout, &sources->floating.items[i]) != NULL)
			atlas_use(vpc, KIND_FLOATING_IP, sources->floating.items[i].name);
	}
}

/*
 * The address that the router has, or else a new one, and its pool. Gives -ENOENT if there is no
 * pool, and -ENOSPC.
 */
static int
hold_address(struct store *store, const struct network_holder *holder, struct store_object *pool,
    struct network_claim *claim)
{
	char owner[STORE_OWNER_SIZE];
	struct store_list held;

	snprintf(owner, sizeof(owner), "%s/%s/%s", holder->kind, holder->namespace, holder->name);
	int error = store_list(store,
	    &(struct store_filter){ .kind = KIND_ALLOCATION, .namespace = "", .owner = owner },
	    &held);

	if (error == 0 && held.count > 0) {
		snprintf(claim->address, sizeof(claim->address), "%s",
		    document_text(held.items[0].spec, "address"));
		error = store_get(
		    store, KIND_POOL, "", document_text(held.items[0].spec, "pool"), pool);
	} else if (error == 0 && (error = network_public_pool(store, pool)) == 0) {
		error = network_claim_public(store, holder, pool, claim);
	}
	store_list_free(&held);
	return error;
}

static int
open_router(struct store *store, struct atlas_vpc *vpc, const struct network_holder *holder,
    const struct layout_node *gateway, struct layout_router *router)
{
	struct store_object pool = { 0 };
	struct network_claim claim;
	const int error = hold_address(store, holder, &pool, &claim);

	if (error == 0) {
		router->host = gateway;
		snprintf(router->address, sizeof(router->address), "%.15s/%" PRIu32, claim.address,
		    range_at(pool.spec, "cidr").length);
		snprintf(router->next_hop, sizeof(router->next_hop), "%s",
		    document_text(pool.spec, "gateway"));
		atlas_use(vpc, KIND_POOL, pool.name);
		atlas_use(vpc, KIND_NODE, gateway->name);
	} else if (error == -ENOSPC) {
		NOTE_FAULT(vpc,
		    "host %s cannot have VPCRouter " NETWORK_ROUTER_NAME
		    ": the pool %.63s has no free address",
		    gateway->name, vpc->vni, pool.name);
	}
	store_object_free(&pool);
	return error == -ENOENT || error == -ENOSPC ? 0 : error;
}

/* Public addresses are scarce, so a VPC holds one only while its router stands. */
static int
place_router(struct store *store, struct atlas_vpc *vpc, struct layout *layout, json_t *status)
{
	const struct network_holder holder = { KIND_VPC, vpc->project->namespace, vpc->name };
	const char *pinned = document_text(json_object_get(layout->vpc->spec, "router"), "node");
	const bool wanted = layout->hosted_count > 0;
	const struct layout_node *gateway = wanted ? layout_choose_gateway(layout) : NULL;
	const struct layout_router *router = &layout->router;
	const int error =
	    gateway != NULL ? open_router(store, vpc, &holder, gateway, &layout->router) : 0;

	if (error != 0)
		return error;
	if (router->host != NULL) {
		return json_object_update_new(status,
		    document_built(json_pack("{ss ss#}", "routerNode", router->host->name,
		        "publicAddress", router->address, (int)strcspn(router->address, "/"))));
	}
	if (wanted)
		atlas_use(vpc, ATLAS_ROUTER, "");
	if (wanted && gateway == NULL && pinned[0] != '\0')
		NOTE_FAULT(vpc,
		    "host %s cannot have VPCRouter " NETWORK_ROUTER_NAME
		    ": it is not a gateway that this organisation may use",
		    pinned, vpc->vni);
	json_object_del(status, "routerNode");
	json_object_del(status, "publicAddress");
	return network_release(store, &holder);
}

static int
append_within_limit(const char *text, size_t length, void *output)
{
	if (buffer_length(output) + length > OBJECTS_MAX)
		return -1;
	return buffer_append(output, text, length) == 0 ? 0 : -1;
}

static int
read_back(struct store *store, const char *node, const char *name)
{
	int64_t built = store_revision(store);

	return built < 0 ? (int)built
	                 : directive_each(store, node, DIRECTIVE_NETWORK, name, atlas_take, &built);
}

static int
put_directive(struct store *store, uint32_t vni, struct directive_order order, struct slice objects)
{
	struct buffer body = { 0 }, statement = { 0 };
	int error =
	    directive_next_revision(store, order.node, order.kind, order.name, &order.revision);

	buffer_printf(&body,
	    "{\"version\":%d,\"node\":\"%s\",\"vni\":%" PRIu32 ",\"revision\":%" PRIu64
	    ",\"objects\":",
	    LAYOUT_VERSION, order.node, vni, order.revision);
	buffer_append_slice(&body, objects);
	if (error == 0)
		error = buffer_append_slice(&body, SLICE("}"));
	if (error == 0)
		error = signer_state_annex(STATEMENT_NETWORK, buffer_slice(&body), &statement);
	order.body = buffer_slice(&statement);
	if (error == 0)
		error = directive_put(store, &order);
	buffer_free(&body);
	buffer_free(&statement);
	return error != 0 ? error : read_back(store, order.node, order.name);
}

static int
tell_host(struct store *store, struct atlas_vpc *vpc, const char *name, const char *node,
    const json_t *objects)
{
	const struct atlas_site *site = atlas_site(vpc, node);
	char digest[SIGN_DIGEST_SIZE];
	struct buffer text = { 0 };
	int error = 0;

	if (json_dump_callback(objects, append_within_limit, &text, JSON_COMPACT) != 0) {
		vpc->withheld = true;
		snprintf(vpc->fault, sizeof(vpc->fault),
		    "host %s keeps its last OverlayNetwork %s: the objects exceed %zu MiB; use "
		    "fewer "
		    "rules, or groups in place of ranges",
		    node, name, STATEMENT_ANNEX_MAX >> 20);
		buffer_free(&text);
		return 0;
	}
	sign_digest(buffer_slice(&text), digest);
	if (site == NULL || site->state == DIRECTIVE_WITHDRAWING ||
	    strcmp(site->digest, digest) != 0)
		error = put_directive(store, vpc->vni,
		    (struct directive_order){ node, DIRECTIVE_NETWORK, name, .note = digest },
		    buffer_slice(&text));
	buffer_free(&text);
	return error;
}

/* With NULL, every host is told to remove it. */
static int
tell_hosts(struct store *store, struct atlas_vpc *vpc, json_t *compiled)
{
	char name[DIRECTIVE_NAME_SIZE], former[NAME_SIZE];
	const char *node;
	json_t *objects;
	int error = 0;

	snprintf(name, sizeof(name), LAYOUT_NAME, vpc->vni);
	json_object_foreach (compiled, node, objects) {
		if ((error = tell_host(store, vpc, name, node, objects)) != 0)
			return error;
	}
	HASH_FOREACH (entry, &vpc->sites) {
		const struct atlas_site *site = entry->value;

		if (site->state == DIRECTIVE_WITHDRAWING ||
		    json_object_get(compiled, site->node) != NULL)
			continue;
		memcpy(former, site->node, sizeof(former));
		error = directive_withdraw(store, former, DIRECTIVE_NETWORK, name);
		if (error == 0)
			error = read_back(store, former, name);
		if (error != 0)
			break;
	}
	return error;
}

int
issue_vpc(struct store *store, struct atlas_vpc *vpc, const struct layout_sources *sources,
    struct store_object *object)
{
	struct layout layout;

	atlas.overrides_due |= json_object_size(vpc->overridden) > 0;
	hash_free(&vpc->uses, NULL);
	json_decref(vpc->overridden);
	vpc->overridden = document_built(json_object());
	vpc->fault[0] = '\0';
	vpc->withheld = false;
	atlas_use(vpc, KIND_VPC, vpc->name);
	if (object == NULL)
		return tell_hosts(store, vpc, NULL);
	layout_start(&layout, sources, object);
	note_uses(vpc, &layout);
	int error = place_router(store, vpc, &layout, object->status);

	if (error == 0) {
		json_t *compiled = layout_compile(&layout);

		error = tell_hosts(store, vpc, compiled);
		json_decref(compiled);
	}
	layout_free(&layout);
	return error;
}
