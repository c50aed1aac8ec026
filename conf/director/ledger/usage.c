/* The kind Usage: a row of the ledger, as of now. */
#include <sys/param.h>

#include "conf/director/ledger/ledger.h"

static void
describe(const struct store_rows *rows, int64_t now, struct store_object *object)
{
	static const char *const rates[LEDGER_METERS] = { "vms", "vcpu", "memoryMiB" };
	static const char *const totals[LEDGER_METERS] = { "vmSeconds", "vcpuSeconds",
		"memoryMiBSeconds" };
	const int64_t start = store_rows_number(rows, 0, 1) * LEDGER_DAY_MS;
	const int64_t open = MIN(now, start + LEDGER_DAY_MS) - store_rows_number(rows, 0, 2);
	json_t *current = document_built(json_object());
	char date[LEDGER_DATE_SIZE];

	json_object_set_new(object->spec, "project", json_string(store_rows_text(rows, 0, 0)));
	json_object_set_new(
	    object->spec, "date", json_string(ledger_date(start / LEDGER_DAY_MS, date)));
	for (size_t i = 0; i < LEDGER_METERS; i++) {
		const int64_t rate = store_rows_number(rows, 0, 3 + i);
		const int64_t total = store_rows_number(rows, 0, 3 + LEDGER_METERS + i);

		json_object_set_new(
		    object->status, totals[i], json_integer((total + rate * MAX(open, 0)) / 1000));
		json_object_set_new(current, rates[i], json_integer(rate));
	}
	json_object_set_new(object->status, "current", current);
	object->created = start;
	object->generation = 1;
}

/* A deleted project's rows are the operators', even before they have been moved. */
static int
fetch_usage(struct store *store, struct store_object *object)
{
	struct store_rows rows;
	int error = store_query(store, &rows,
	    "SELECT origin, day, since, pods, vcpu, memory, pod_ms, vcpu_ms, memory_ms FROM ledger"
	    " WHERE namespace = ? AND name = ?"
	    " AND (namespace = '' OR EXISTS (SELECT 1 FROM objects WHERE uid = ledger.project))",
	    STORE_TEXT(object->namespace), STORE_TEXT(object->name));

	if (error == 0 && rows.count == 0)
		error = -ENOENT;
	if (error == 0)
		describe(&rows, store_now(store), object);
	store_rows_free(&rows);
	return error;
}

const struct kind kind_usage = {
	.name = "Usage",
	.plural = "usages",
	.columns =
	    (const struct kind_column[]){
	        { "VM-SECONDS", "status.vmSeconds" },
	        { "VCPU-SECONDS", "status.vcpuSeconds" },
	        { "MIB-SECONDS", "status.memoryMiBSeconds" },
	        { 0 },
	    },
	.levels = LEVEL_PROJECT | LEVEL_CLUSTER,
	.naming = NAMING_FREE,
	.table = "ledger",
	.fetch = fetch_usage,
};
