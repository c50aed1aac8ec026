/*
 * The records that processes send one another. The input's first line names one, and the rest are
 * edits to a good one, as in fields.h. What a reader takes, its writer can say again.
 */
#include "conf/endpoint/spec.h"
#include "conf/placed/state.h"
#include "privsep/bounds.h"
#include "proxy/child/catalog.h"
#include "proxy/child/table.h"
#include "proxy/metadata/roster.h"
#include "regress/fuzz/fields.h"
#include "regress/fuzz/fuzz.h"

/* Each reads "from" and writes what it read, or with NULL writes a good one. */

static int
pass_bounds(struct message *from, struct message *to)
{
	struct bounds bounds = { BOUNDS_VERSION, "/p", "/s", "/t", "/r", "/a", "/u", .workers = 2 };

	if (from != NULL && (bounds_get(from, &bounds) != 0 || bounds.upstream_ca[0] == '\0'))
		return -EBADMSG;
	REQUIRE(bounds.state_dir[0] == '/' && bounds.run_dir[0] == '/');
	bounds_put(to, &bounds);
	return 0;
}

static int
pass_catalog(struct message *from, struct message *to)
{
	const struct catalog_entry *chosen;
	struct catalog catalog;
	struct buffer why = { 0 };

	if (from == NULL) {
		catalog_put(to, &(struct catalog_entry){ "x.yaml", "t", "x", "host", "", 1, "a" });
		catalog_put(
		    to, &(struct catalog_entry){ "x.2.yaml", "t", "x", "host", "", 2, "b" });
		return 0;
	}
	const int error = catalog_get(from, &catalog);

	if (catalog_choose(&catalog, (struct catalog_key){ "t", "x", "host" }, &chosen, &why) == 0)
		REQUIRE(chosen->fault[0] == '\0' && strcmp(chosen->workload, "x") == 0);
	for (size_t i = 0; i < catalog.count; i++)
		catalog_put(to, &catalog.entries[i]);
	catalog_free(&catalog);
	buffer_free(&why);
	return error;
}

static int
pass_endpoint(struct message *from, struct message *to)
{
	struct endpoint endpoint = { 1, 0, 1, "p", "t", "x", .ports = { 80 }, .port_count = 1 };

	if (from != NULL && endpoint_get(from, &endpoint) != 0)
		return -EBADMSG;
	REQUIRE(endpoint.id != 0 && endpoint.state <= ENDPOINT_DRAINING);
	REQUIRE(endpoint.port_count <= ENDPOINT_PORTS_MAX);
	endpoint_put(to, &endpoint);
	return 0;
}

static int
pass_placed(struct message *from, struct message *to)
{
	struct placed_state state = { "p", PLACED_FAILED, PLACED_EXITED, 1, 1 }, again = state;

	if (from != NULL && placed_state_get(from, &state) != 0)
		return -EBADMSG;
	json_t *report = placed_state_report(&state);

	REQUIRE(placed_state_read(report, &again) && again.phase == state.phase);
	REQUIRE(again.reason == state.reason && placed_reason_text(state.reason) != NULL);
	json_decref(report);
	placed_state_put(to, &state);
	return 0;
}

static int
pass_roster(struct message *from, struct message *to)
{
	struct roster_network network = { .vni = 10000, .mtu = 1450, .dns_count = 2 };
	struct roster_instance instance = { .address = 0x0a000005,
		.id = SLICE("i"),
		.hostname = SLICE("h"),
		.zone = SLICE("z"),
		.user_data = SLICE("u"),
		.keys = SLICE("k\n") };

	if (from != NULL) {
		roster_get_network(from, &network);
		roster_get_instance(from, &instance);
		if (from->failed)
			return -EBADMSG;
	}
	REQUIRE(network.dns_count <= ROSTER_DNS_MAX);
	roster_put_network(to, &network);
	roster_put_instance(to, &instance);
	return 0;
}

static int
pass_spec(struct message *from, struct message *to)
{
	struct endpoint_spec spec = { "x", "t", .ports = { { "p", 80, 80 } }, .port_count = 1 };

	if (from != NULL && spec_get(from, &spec) != 0)
		return -EBADMSG;
	REQUIRE(spec.port_count <= SPEC_PORTS_MAX);
	spec_put(to, &spec);
	return 0;
}

static const struct record {
	const char *name;
	int (*pass)(struct message *from, struct message *to);
} records[] = {
	{ "bounds", pass_bounds },
	{ "catalog", pass_catalog },
	{ "endpoint", pass_endpoint },
	{ "placed", pass_placed },
	{ "roster", pass_roster },
	{ "spec", pass_spec },
};

static bool
takes(const struct record *record, struct message *from, struct message *to)
{
	message_start(to, 1);
	const bool taken = record->pass(from, to) == 0 && (from == NULL || message_end(from) == 0);

	fields_deliver(to);
	return taken;
}

static void
check(const struct record *record, struct slice script)
{
	struct message good, edited, first, second;

	REQUIRE(takes(record, NULL, &good));
	fields_edit(&good, script, &edited);
	if (takes(record, &edited, &first)) {
		REQUIRE(takes(record, &first, &second));
		REQUIRE(slice_equal(buffer_slice(&first.bytes), buffer_slice(&second.bytes)));
		message_free(&second);
	} else {
		REQUIRE(script.length > 0);
	}
	message_free(&good);
	message_free(&edited);
	message_free(&first);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = { (const char *)data, size };
	const struct slice name = fields_cut(&script, '\n');

	for (size_t i = 0; i < COUNT(records); i++) {
		if (slice_equal(name, slice_of(records[i].name)))
			check(&records[i], script);
	}
	return 0;
}
