/* A tenant's file, through every step of apply and of delete, on a database in memory. */
#include "conf/director/child/child.h"
#include "conf/director/model/document.h"
#include "conf/director/model/model.h"
#include "conf/director/model/namespace.h"
#include "regress/fuzz/fuzz.h"

static const char founding[] =
    "- { kind: Organization, metadata: { name: acme }, spec: { owner: owen } }\n"
    "- { kind: Organization, metadata: { name: globex } }\n"
    "- { kind: Project, metadata: { name: prod, namespace: acme } }\n"
    "- { kind: Project, metadata: { name: prod, namespace: globex } }\n"
    "- { kind: IPAMPool, metadata: { name: public }, spec: { cidr: 203.0.113.0/29 } }\n"
    "- { kind: Quota, metadata: { name: q, namespace: acme }, spec: { limits: { vms: 9 } } }\n";

static struct caller *tenant;

static json_t *
files_of(struct slice text)
{
	return json_pack("[{ss ss%}]", "name", "f", "text", text.data, text.length);
}

static void
start(void)
{
	struct model_call call = { .caller = &caller_system };
	struct report report = { 0 };
	json_t *files = files_of(slice_of(founding));

	REQUIRE(director_config_read(&director.config, "/d.yaml", SLICE(""), &report) == 0);
	REQUIRE(store_open(":memory:", 1000, &director.store, &call.message) == 0);
	REQUIRE(store_migrate(director.store) == 0);
	call.store = director.store;
	json_decref(model_apply(&call, files, &(struct model_order){ 0 }));
	REQUIRE(call.refusal == REFUSAL_NONE && caller_load(call.store, "owen", &tenant) == 0);
	json_decref(files);
}

/* It is done within the tenant's organisation, or refused as the tenant's fault, with a cause. */
static void
check(struct model_call *call, json_t *task)
{
	const json_t *result;
	size_t index;

	REQUIRE((task == NULL) == (call->refusal != REFUSAL_NONE));
	REQUIRE(task != NULL ||
	    (call->refusal <= REFUSAL_QUOTA_EXCEEDED && buffer_length(&call->message) > 0));
	json_array_foreach (json_object_get(task, "results"), index, result) {
		REQUIRE(namespace_within(document_text(result, "namespace"), "acme"));
	}
	json_decref(task);
	model_call_end(call);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *files = files_of((struct slice){ (const char *)data, size });

	if (files == NULL)
		return 0;
	if (tenant == NULL)
		start();
	struct model_call call = { .store = director.store, .caller = tenant };

	REQUIRE(store_begin(call.store) == 0);
	check(&call, model_apply(&call, files, &(struct model_order){ 0 }));
	check(&call, model_delete_documents(&call, files, &(struct model_order){ .force = true }));
	store_rollback(call.store);
	json_decref(files);
	return 0;
}
