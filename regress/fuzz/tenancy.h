/* A director's model on a database in memory. The tenant owns acme, and has no part in globex. */
#ifndef REGRESS_FUZZ_TENANCY_H
#define REGRESS_FUZZ_TENANCY_H

#include "conf/director/child/child.h"
#include "conf/director/model/model.h"
#include "regress/fuzz/fuzz.h"

#define TENANCY_SECRET "zq7xw3kv" /* a name that only globex knows */

static const char founding[] =
    "- { kind: Organization, metadata: { name: acme }, spec: { owner: owen } }\n"
    "- { kind: Organization, metadata: { name: globex } }\n"
    "- { kind: Project, metadata: { name: prod, namespace: acme } }\n"
    "- { kind: Project, metadata: { name: prod, namespace: globex } }\n"
    "- { kind: Project, metadata: { name: " TENANCY_SECRET ", namespace: globex } }\n"
    "- { kind: IPAMPool, metadata: { name: public }, spec: { cidr: 203.0.113.0/29 } }\n"
    "- { kind: Quota, metadata: { name: q, namespace: acme }, spec: { limits: { vms: 9 } } }\n";

static struct caller *tenant;

static inline json_t *
files_of(struct slice text)
{
	return json_pack("[{ss ss%}]", "name", "f", "text", text.data, text.length);
}

static inline void
tenancy_start(void)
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

#endif
