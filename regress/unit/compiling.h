/* The compiler's reconciler on tenants.h's store, with the real signer, and hosts that are rows. */
#ifndef REGRESS_UNIT_COMPILING_H
#define REGRESS_UNIT_COMPILING_H

#include "conf/director/compile/compile.h"
#include "conf/director/controller/controller.h"
#include "conf/director/hub/directive.h"
#include "conf/director/network/network.h"
#include "regress/unit/signers.h"
#include "regress/unit/tenants.h"

#define TEXT(...) json_string_value(keep(json_sprintf(__VA_ARGS__)))

static struct director_trust trust;
static int64_t cursor; /* the controller's; -1 for one that has just been elected */

static inline void
compile(void)
{
	struct store_changes changes;
	struct controller_turn turn;

	do {
		const int error = store_changes(store, cursor, &changes);

		turn = (struct controller_turn){ .store = store,
			.everything = error == -ESTALE,
			.changes = changes.items,
			.change_count = changes.count,
			.again_ms = 1000 };
		ck_assert_int_eq(compile_reconcile(&turn), 0);
		cursor = changes.revision;
		store_changes_free(&changes);
	} while (turn.again_ms == 0 || cursor != store_revision(store));
}

/* Neither this controller nor a new one finds anything to write. */
static inline void
assert_settled(void)
{
	const int64_t before = store_revision(store);

	compile();
	cursor = -1;
	compile();
	ck_assert_int_eq(store_revision(store), before);
}

/* Takes the spec and the status; for NULL, each stays as it is. */
static inline void
put_object(const struct network_holder *which, const char *owner, json_t *spec, json_t *status)
{
	struct store_object object;

	if (store_get(store, which->kind, which->namespace, which->name, &object) != 0)
		store_object_init(&object, which->kind, which->namespace, which->name);
	snprintf(object.owner, sizeof(object.owner), "%s", owner);
	json_object_update_new(object.spec, spec);
	json_object_update_new(object.status, status);
	ck_assert_int_eq(store_put(store, &object), 0);
	store_object_free(&object);
}

static inline void
update_node(const char *name, json_t *status)
{
	put_object(&(struct network_holder){ KIND_NODE, "", name }, "", NULL, status);
}

/* "n7" has the underlay address 192.0.2.7. */
static inline void
join(const char *name, bool gateway)
{
	update_node(name,
	    json_pack("{ss sb s[s] s{ss sb}}", "subnet", "127.77.0.0/16", "connected", true,
	        "capabilities", CAPABILITY_VPC, "vpc", "underlay", TEXT("192.0.2.%s", name + 1),
	        "gateway", gateway));
}

/* As placement makes one. Takes the list of groups. */
static inline void
put_pod(const char *namespace, const char *name, const char *vpc, const char *node, json_t *groups)
{
	const struct network_holder holder = { "Pod", namespace, name };
	struct network_claim claim;

	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_eq(network_claim_private(store, &holder, vpc, NULL, &claim), 0);
	put_object(&holder, node,
	    json_pack("{ss s{ss si ss ss ss so}}", "workload", "api", "vpc", "name", vpc, "vni",
	        (int)claim.vni, "subnet", claim.subnet, "address", claim.address, "mac", claim.mac,
	        "securityGroups", groups),
	    NULL);
	ck_assert_int_eq(store_commit(store), 0);
}

/* What that host is told, once its signature is checked; or NULL. */
static inline json_t *
told(const char *node, uint32_t vni)
{
	struct buffer body = { 0 };
	struct store_rows rows;
	json_t *json = NULL;

	ck_assert_int_eq(store_query(store, &rows,
	                     "SELECT body FROM directive_bodies WHERE node = ? AND name = ?",
	                     STORE_TEXT(node), STORE_TEXT(TEXT("vpc-%u", vni))),
	    0);
	if (rows.count > 0) {
		ck_assert_ptr_null(director_trust_verify(
		    &trust, STATEMENT_NETWORK, store_rows_bytes(&rows, 0, 0), &body));
		json = keep(json_loadb(buffer_slice(&body).data, buffer_length(&body), 0, NULL));
		ck_assert_ptr_nonnull(json);
	}
	store_rows_free(&rows);
	buffer_free(&body);
	return json;
}

/* The spec of the first object of that kind in which the key has that text, or any for NULL. */
static inline json_t *
find_spec(const json_t *body, const char *kind, const char *key, const char *text)
{
	const json_t *objects = json_object_get(body, "objects");

	for (size_t i = 0; i < json_array_size(objects); i++) {
		json_t *spec = json_object_get(json_array_get(objects, i), "spec");

		if (strcmp(at(json_array_get(objects, i), "kind"), kind) == 0 &&
		    (key == NULL || strcmp(at(spec, key), text) == 0))
			return spec;
	}
	return NULL;
}

/* The host applies all that it has been told; or, with a cause, refuses it. */
static inline void
answer(const char *node, const char *cause, const char *report)
{
	ck_assert_int_eq(store_begin(store), 0);
	ck_assert_int_ge(store_execute(store,
	                     "UPDATE directives SET answered = ?, why = ?, report = ?,"
	                     " applied = CASE WHEN ? = '' THEN revision ELSE applied END,"
	                     " state = CASE WHEN state >= ? THEN ? ELSE ? END WHERE node = ?",
	                     STORE_NUMBER(store_next_revision(store)), STORE_TEXT(cause),
	                     STORE_TEXT(report), STORE_TEXT(cause),
	                     STORE_NUMBER(DIRECTIVE_WITHDRAWING), STORE_NUMBER(DIRECTIVE_REMOVED),
	                     STORE_NUMBER(cause[0] != '\0' ? DIRECTIVE_FAILED : DIRECTIVE_APPLIED),
	                     STORE_TEXT(node)),
	    0);
	ck_assert_int_eq(store_commit(store), 0);
	compile();
}

static inline void
compiling_start(void)
{
	tenants_start();
	signers_start(DIRECTOR_CONTROLLER);
	ck_assert_ptr_null(
	    director_trust_read(buffer_slice(&signers.root), signer_trust(), &trust));
	cursor = -1;
	compile();
}

static inline void
compiling_stop(void)
{
	director_trust_free(&trust);
	signers_stop();
	tenants_stop();
}

#endif
