/* What keeps a network object from being deleted, or its range from changing. */
#include "conf/director/network/review.h"
#include "conf/director/place/pod.h"

struct user {
	const char *namespace, *kind, *name;
};

static void
note(struct review *review, const struct user *user, const char *kind, const json_t *name)
{
	if (json_is_string(name))
		review_note(
		    review, user, "user %s %s %s", kind, user->namespace, json_string_value(name));
}

static void
note_attachment(struct review *review, const struct user *user, const json_t *vpc)
{
	const json_t *groups = json_object_get(vpc, "securityGroups");

	note(review, user, KIND_VPC, json_object_get(vpc, "name"));
	note(review, user, KIND_SUBNET, json_object_get(vpc, "subnet"));
	for (size_t i = 0; i < json_array_size(groups); i++)
		note(review, user, KIND_SECURITY_GROUP, json_array_get(groups, i));
}

/* A spec of any kind: each has only some of these keys. */
static void
note_spec(struct review *review, const struct user *user, const json_t *spec)
{
	const json_t *interfaces = json_object_get(spec, "networkInterfaces");

	note(review, user, KIND_VPC, json_object_get(spec, "vpc"));
	note_attachment(review, user, json_object_get(spec, "vpc"));
	for (size_t i = 0; i < json_array_size(interfaces); i++)
		note_attachment(
		    review, user, json_object_get(json_array_get(interfaces, i), "vpc"));
	for (const char *const *way = WORDS("ingress", "egress"); *way != NULL; way++) {
		const json_t *rules = json_object_get(spec, *way);

		for (size_t i = 0; i < json_array_size(rules); i++) {
			const json_t *rule = json_array_get(rules, i);

			note(review, user, KIND_SECURITY_GROUP, json_object_get(rule, "fromGroup"));
			note(review, user, KIND_SECURITY_GROUP, json_object_get(rule, "toGroup"));
		}
	}
}

/* A Pod's groups are those of its Workload, for as long as that stays in the Pod's VPC. */
static bool
follows_workload(struct review *review, const char *namespace, const json_t *pod)
{
	const struct entry *workload =
	    review_find(review, KIND_WORKLOAD, namespace, pod_workload_name(pod));

	return workload != NULL &&
	    values_is(json_object_get(workload->spec, "vpc"), "name",
	        document_text(json_object_get(pod, "vpc"), "name"));
}

static void
find_users(struct review *review, const char *namespace)
{
	for (const char *const *kind =
	         WORDS(KIND_SUBNET, KIND_SECURITY_GROUP, KIND_MACHINE, KIND_WORKLOAD, KIND_POD);
	     *kind != NULL; kind++) {
		for (const struct entry *each = review_list(review, *kind, namespace); each != NULL;
		     each = each->next) {
			struct user *user = arena_array(&review->batch->arena, 1, sizeof(*user));

			*user = (struct user){ namespace, *kind, each->name };
			if (strcmp(*kind, KIND_POD) != 0 ||
			    !follows_workload(review, namespace, each->spec))
				note_spec(review, user, each->spec);
		}
	}
}

static const char *
way_out(const char *kind)
{
	return strcmp(kind, KIND_POD) == 0 ? "its Workload must go first, and the pod end"
	                                   : "change or delete that first";
}

void
use_refuse_named(struct review *review, const struct edit *edit)
{
	if (review_once(review, "users %s", edit->namespace))
		find_users(review, edit->namespace);
	const struct user *user =
	    review_recall(review, "user %s %s %s", edit->kind->name, edit->namespace, edit->name);

	if (user != NULL)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the %s \"%s\" still uses it; %s", user->kind, user->name, way_out(user->kind));
}

/* Returns whether it refused. A Pod that is deleted is only told to end, and frees nothing yet. */
static bool
refuse_address(struct review *review, const struct edit *edit, const char *pool, uint32_t address)
{
	char name[STORE_NAME_SIZE];
	struct store_object held;

	review->error = store_get(review->batch->call->store, KIND_ALLOCATION, edit->namespace,
	    claim_name(pool, address, name), &held);
	const json_t *holder = json_object_get(held.spec, "holder");
	const char *kind = document_text(holder, "kind"), *who = document_text(holder, "name");
	const char *where = document_text(holder, "namespace");
	const struct edit *own = batch_find(review->batch, kind, where, who);
	const bool stays =
	    own == NULL || own->outcome != EDIT_DELETED || strcmp(kind, KIND_POD) == 0;

	if (stays)
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "the %s \"%s\" of %s still holds %s%s; %s", kind, who, where,
		    document_text(held.spec, "address"),
		    edit->spec != NULL ? ", which this would take away" : "", way_out(kind));
	store_object_free(&held);
	return stays;
}

void
use_refuse_held(struct review *review, const struct edit *edit, const char *pool)
{
	const struct range old = range_at(edit->old_spec, "cidr");
	struct stock stock;

	if (edit->old_spec == NULL || review->error != 0)
		return;
	review->error = stock_load(&stock, review->batch->call->store, edit->namespace, pool, old);
	for (uint32_t address = stock_next_taken(&stock, old.first);
	     address != 0 && review->error == 0; address = stock_next_taken(&stock, address)) {
		if ((edit->spec == NULL || !claim_is_offered(edit->spec, address)) &&
		    refuse_address(review, edit, pool, address))
			return;
	}
}
