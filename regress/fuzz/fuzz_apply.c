/* A tenant's file, through every step of apply and of delete, on a database in memory. */
#include "conf/director/model/document.h"
#include "conf/director/model/namespace.h"
#include "regress/fuzz/tenancy.h"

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
		tenancy_start();
	struct model_call call = { .store = director.store, .caller = tenant };

	REQUIRE(store_begin(call.store) == 0);
	/* Only an operator's file gets as far as the readers of the cluster's kinds. */
	if (memmem(data, size, "IPAMPool", 8) != NULL ||
	    memmem(data, size, "PortSecurity", 12) != NULL) {
		struct model_call trial = { .store = director.store, .caller = &caller_system };

		json_decref(model_apply(&trial, files, &(struct model_order){ .dry_run = true }));
		REQUIRE(trial.refusal != REFUSAL_INTERNAL);
		model_call_end(&trial);
	}
	check(&call, model_apply(&call, files, &(struct model_order){ 0 }));
	check(&call, model_delete_documents(&call, files, &(struct model_order){ .force = true }));
	store_rollback(call.store);
	json_decref(files);
	return 0;
}
