/*
 * The kind Quota. Usage is summed from the specs whenever it is needed, so no crash can leave it
 * wrong; and a check holds until its commit, since writers take turns.
 */
#include <inttypes.h>

#include "conf/director/child/child.h"
#include "conf/director/model/steps.h"
#include "conf/director/network/network.h"

static const char *const meters[METERS + 1] = {
	[METER_VCPU] = "vcpu",
	[METER_MEMORY_MIB] = "memoryMiB",
	[METER_DISK_GIB] = "diskGiB",
	[METER_VMS] = "vms",
	[METER_VPCS] = "vpcs",
	[METER_FLOATING_IPS] = "floatingIps",
	[METER_SNAPSHOTS] = "snapshots",
};

/* What a batch does to one namespace. */
struct account {
	struct batch *batch;
	const char *namespace;
	uint64_t taken[METERS], given_back[METERS];
	const struct edit *taker[METERS]; /* the last that wants more */
	uint64_t used[METERS];            /* before the batch, once it is known */
	bool known;
	bool stated[METERS]; /* by a Quota of its own, if only as 0 */
};

static int
sum_usage(struct store *store, const char *namespace, uint64_t used[METERS])
{
	for (const struct kind *const *kind = kinds; *kind != NULL; kind++) {
		const struct store_filter filter = {
			.kind = (*kind)->name, .namespace = namespace, .beneath = true
		};
		struct store_list list = { 0 };
		const int error = (*kind)->usage != NULL ? store_list(store, &filter, &list) : 0;

		if (error != 0)
			return error;
		for (size_t i = 0; i < list.count; i++)
			(*kind)->usage(list.items[i].spec, list.items[i].status, used);
		store_list_free(&list);
	}
	return 0;
}

static uint64_t
limit_of(const json_t *limits, size_t meter)
{
	return (uint64_t)json_integer_value(json_object_get(limits, meters[meter]));
}

int
quota_describe(struct store *store, const char *namespace, const json_t *limits, json_t *status)
{
	uint64_t used[METERS] = { 0 };
	const int error = sum_usage(store, namespace, used);

	if (error != 0)
		return error;
	json_t *shown = document_built(json_object());

	for (size_t i = 0; i < METERS; i++) {
		if (i == METER_VCPU || i == METER_MEMORY_MIB || i == METER_VMS || used[i] > 0 ||
		    limit_of(limits, i) > 0)
			json_object_set_new(shown, meters[i], json_integer((json_int_t)used[i]));
	}
	return json_object_set_new(status, "used", shown) == 0 ? 0 : -ENOMEM;
}

/* Only what grows is refused, so a tenant whose quota was lowered can still work down to it. */
static int
check_quota(void *context, const struct batch_object *quota)
{
	struct account *account = context;

	if (strcmp(quota->namespace, account->namespace) != 0)
		return 0;
	for (size_t i = 0; i < METERS; i++) {
		const uint64_t limit = limit_of(json_object_get(quota->spec, "limits"), i);

		account->stated[i] |=
		    json_object_get(json_object_get(quota->spec, "limits"), meters[i]) != NULL;
		if (limit == 0 || account->taken[i] <= account->given_back[i])
			continue;
		const uint64_t more = account->taken[i] - account->given_back[i];
		const int error = account->known
		    ? 0
		    : sum_usage(account->batch->call->store, account->namespace, account->used);

		if (error != 0)
			return error;
		account->known = true;
		if (account->used[i] + more > limit)
			batch_refuse(account->batch, account->taker[i], REFUSAL_QUOTA_EXCEEDED,
			    "the quota \"%s\" of %s allows %" PRIu64 " %s: %" PRIu64
			    " in use, and this needs %" PRIu64 " more",
			    quota->name, account->namespace, limit, meters[i], account->used[i],
			    more);
	}
	return 0;
}

/*
 * VNIs and public addresses are everyone's, so they have a limit where no Quota states one. It is
 * the organisation's, whose admin can make any number of projects.
 */
static int
check_default(const struct hash *accounts, const struct account *project, enum quota_meter meter,
    const char *kind, uint32_t limit)
{
	char name[NAMESPACE_SIZE];

	namespace_organization(project->namespace, name);
	const struct account *whole = hash_get(accounts, name, strlen(name));

	if (limit == 0 || whole == project || project->taker[meter] == NULL ||
	    project->stated[meter] || whole->stated[meter])
		return 0;
	const int64_t used = store_count(project->batch->call->store,
	    &(struct store_filter){ .kind = kind, .namespace = name, .beneath = true });

	if (used < 0 || (uint64_t)used + whole->taken[meter] <= limit + whole->given_back[meter])
		return used < 0 ? (int)used : 0;
	return batch_refuse(project->batch, project->taker[meter], REFUSAL_QUOTA_EXCEEDED,
	    "%s may have %" PRIu32 " %s until an operator gives it a Quota for them", name, limit,
	    meters[meter]);
}

static void
charge(struct batch *batch, struct hash *accounts, const char *namespace, const struct edit *edit)
{
	struct account *account = hash_get(accounts, namespace, strlen(namespace));
	uint64_t after[METERS] = { 0 }, before[METERS] = { 0 };

	if (account == NULL) {
		account = arena_array(&batch->arena, 1, sizeof(*account));
		account->batch = batch;
		account->namespace = arena_text(&batch->arena, slice_of(namespace));
		arena_index(accounts, namespace, strlen(namespace), account);
	}
	if (edit->spec != NULL)
		edit->kind->usage(
		    edit->spec, edit->status != NULL ? edit->status : edit->old_status, after);
	if (edit->old_spec != NULL)
		edit->kind->usage(edit->old_spec, edit->old_status, before);
	for (size_t i = 0; i < METERS; i++) {
		account->taken[i] += after[i];
		account->given_back[i] += before[i];
		if (after[i] > before[i])
			account->taker[i] = edit;
	}
}

int
quota_check(struct batch *batch)
{
	char organization[NAMESPACE_SIZE];
	struct hash accounts = { 0 };
	int error = 0;

	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->kind->usage == NULL || edit->outcome == EDIT_UNCHANGED)
			continue;
		charge(batch, &accounts, edit->namespace, edit);
		if (namespace_level(edit->namespace) == LEVEL_PROJECT)
			charge(batch, &accounts,
			    namespace_organization(edit->namespace, organization), edit);
	}
	HASH_FOREACH (entry, &accounts) {
		struct account *account = entry->value;

		if (error == 0)
			error = batch_list(
			    batch, kind_quota.name, account->namespace, check_quota, account);
	}
	HASH_FOREACH (entry, &accounts) {
		if (error == 0)
			error = check_default(&accounts, entry->value, METER_VPCS, KIND_VPC,
			    director.config.limits_vpcs);
		if (error == 0)
			error = check_default(&accounts, entry->value, METER_FLOATING_IPS,
			    KIND_FLOATING_IP, director.config.limits_floating_ips);
	}
	hash_free(&accounts, NULL);
	return error;
}

static void
read_quota(struct batch *batch, struct edit *edit, const struct scope *scope)
{
	json_t *limits = document_built(json_object());
	uint32_t amount;

	edit->spec = document_built(json_pack("{so}", "limits", limits));
	if (!field_map(scope, edit->node, WORDS("limits")))
		return;
	const struct node *written = field_require(scope, edit->node, "limits");

	field_map(scope, written, meters);
	for (size_t i = 0; i < METERS; i++) {
		if (field_number(scope, field_find(written, meters[i]), 0, INT32_MAX, &amount))
			json_object_set_new(limits, meters[i], json_integer(amount));
	}
}

static int
derive_quota(struct model_call *call, json_t *document)
{
	return quota_describe(call->store,
	    document_text(json_object_get(document, "metadata"), "namespace"),
	    json_object_get(json_object_get(document, "spec"), "limits"),
	    json_object_get(document, "status"));
}

const struct kind kind_quota = {
	.name = "Quota",
	.plural = "quotas",
	.columns = (const struct kind_column[]){ { "LIMITS", "spec.limits" },
	    { "USED", "status.used" }, { 0 } },
	.levels = LEVEL_ORGANIZATION | LEVEL_PROJECT,
	.writers = RIGHT_OPERATE,
	.naming = NAMING_SUBDOMAIN,
	.read = read_quota,
	.derive = derive_quota,
};
