#include <stdarg.h>
#include <stdio.h>

#include "conf/director/network/review.h"

#define NOTE_SIZE 640

static const struct {
	const struct kind *kind;
	void (*check)(struct review *review, struct edit *edit);
} phases[] = {
	{ &kind_pool, pool_review },
	{ &kind_vpc, vpc_review },
	{ &kind_subnet, subnet_review },
	{ &kind_security_group, group_review },
	{ &kind_machine, group_review_machine },
	{ &kind_machine, interface_reserve },
	{ &kind_machine, interface_complete },
	{ &kind_machine, port_review_machine },
	{ &kind_floating_ip, floating_review },
	{ &kind_port_security, port_review },
};

void *
review_note(struct review *review, const void *value, const char *format, ...)
{
	char key[NOTE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(key, sizeof(key), format, arguments);
	va_end(arguments);
	void *before = hash_get(&review->known, key, strlen(key));

	if (before == NULL && value != NULL)
		arena_index(&review->known, key, strlen(key), value);
	return before;
}

bool
review_changes(const struct batch *batch, const char *kind, const char *namespace, const char *name)
{
	const struct edit *edit = batch_find(batch, kind, namespace, name);

	return edit != NULL && edit->outcome != EDIT_UNCHANGED;
}

/* Makes the head of a list, which is no object, or finds it. */
static struct entry *
head_of(struct review *review, const char *what, const char *namespace, const char *key)
{
	struct entry *head = review_recall(review, "%s %s %s", what, namespace, key);

	if (head == NULL) {
		head = arena_array(&review->batch->arena, 1, sizeof(*head));
		review_note(review, head, "%s %s %s", what, namespace, key);
	}
	return head;
}

static struct entry *
push(struct review *review, struct entry *head, struct entry entry)
{
	entry.next = head->next;
	head->next = arena_array(&review->batch->arena, 1, sizeof(entry));
	*head->next = entry;
	return head->next;
}

static void
add(struct review *review, const char *kind, const char *namespace, const char *uid,
    struct entry entry)
{
	const struct entry *added = push(review, head_of(review, "list", namespace, kind), entry);

	review_note(review, added, "object %s %s %s", kind, namespace, entry.name);
	if (uid[0] != '\0')
		review_note(review, added, "uid %s %s %s", kind, namespace, uid);
	if (strcmp(kind, KIND_SUBNET) == 0)
		push(review,
		    head_of(review, "subnets", namespace, document_text(entry.spec, "vpc")), entry);
}

static void
load(struct review *review, const char *kind, const char *namespace)
{
	struct batch *batch = review->batch;
	struct store_list list = { 0 };

	if (review->error == 0)
		review->error = store_list(batch->call->store,
		    &(struct store_filter){ .kind = kind, .namespace = namespace }, &list);
	for (size_t i = batch->count; i-- > 0;) {
		const struct edit *edit = batch->edits[i];

		if (edit->spec != NULL && edit->outcome != EDIT_UNCHANGED &&
		    strcmp(edit->kind->name, kind) == 0 && strcmp(edit->namespace, namespace) == 0)
			add(review, kind, namespace, edit->uid,
			    (struct entry){ edit->name, edit->spec, edit->old_status, edit, NULL });
	}
	for (size_t i = list.count; i-- > 0;) {
		const struct store_object *item = &list.items[i];

		if (review_changes(batch, kind, namespace, item->name))
			continue;
		json_array_append_new(
		    review->kept, document_built(json_pack("[OO]", item->spec, item->status)));
		add(review, kind, namespace, item->uid,
		    (struct entry){ arena_text(&batch->arena, slice_of(item->name)), item->spec,
		        item->status, NULL, NULL });
	}
	store_list_free(&list);
}

const struct entry *
review_list(struct review *review, const char *kind, const char *namespace)
{
	if (review_once(review, "loaded %s %s", kind, namespace))
		load(review, kind, namespace);
	return head_of(review, "list", namespace, kind)->next;
}

static void
push_qualified(struct review *review, struct entry *head, const char *namespace, struct entry entry)
{
	char name[STORE_OWNER_SIZE];

	snprintf(name, sizeof(name), "%s/%s", namespace, entry.name);
	entry.name = arena_text(&review->batch->arena, slice_of(name));
	push(review, head, entry);
}

const struct entry *
review_everywhere(struct review *review, const char *kind)
{
	const struct batch *batch = review->batch;
	struct entry *head = head_of(review, "everywhere", "", kind);
	struct store_list list = { 0 };

	if (review->error != 0 || !review_once(review, "loaded everywhere %s", kind))
		return head->next;
	review->error =
	    store_list(batch->call->store, &(struct store_filter){ .kind = kind }, &list);
	for (size_t i = 0; i < list.count; i++) {
		const struct store_object *item = &list.items[i];

		if (review_changes(batch, kind, item->namespace, item->name))
			continue;
		json_array_append_new(
		    review->kept, document_built(json_pack("[OO]", item->spec, item->status)));
		push_qualified(review, head, item->namespace,
		    (struct entry){ item->name, item->spec, item->status, NULL, NULL });
	}
	store_list_free(&list);
	for (size_t i = 0; i < batch->count; i++) {
		const struct edit *edit = batch->edits[i];

		if (edit->spec != NULL && edit->outcome != EDIT_UNCHANGED &&
		    strcmp(edit->kind->name, kind) == 0)
			push_qualified(review, head, edit->namespace,
			    (struct entry){ edit->name, edit->spec, edit->old_status, edit, NULL });
	}
	return head->next;
}

const struct entry *
review_find(struct review *review, const char *kind, const char *namespace, const char *name)
{
	review_list(review, kind, namespace);
	const struct entry *found = review_recall(review, "uid %s %s %s", kind, namespace, name);

	return found != NULL ? found
	                     : review_recall(review, "object %s %s %s", kind, namespace, name);
}

const struct entry *
review_require(struct review *review, const struct edit *edit, const char *kind, const char *name)
{
	review_list(review, kind, edit->namespace);
	const struct entry *found =
	    review_recall(review, "object %s %s %s", kind, edit->namespace, name);

	if (found == NULL)
		batch_refuse(review->batch, edit, REFUSAL_INVALID, "%s has no %s \"%s\"",
		    edit->namespace, kind, name);
	return found;
}

const struct entry *
review_subnets(struct review *review, const char *namespace, const char *vpc)
{
	review_list(review, KIND_SUBNET, namespace);
	return head_of(review, "subnets", namespace, vpc)->next;
}

const json_t *
review_status(const struct entry *entry)
{
	return entry->edit != NULL && entry->edit->status != NULL ? entry->edit->status
	                                                          : entry->status;
}

void
review_fixed(struct review *review, const struct edit *edit, const char *key)
{
	const char *before = document_text(edit->old_spec, key);

	if (edit->outcome == EDIT_UPDATED && !values_is(edit->spec, key, before))
		batch_refuse(review->batch, edit, REFUSAL_FAILED_PRECONDITION,
		    "its %s is %s, and cannot change; make another %s", key, before,
		    edit->kind->name);
}

struct stock *
review_stock(struct review *review, const char *namespace, const char *pool, const json_t *spec)
{
	struct stock *stock = review_recall(review, "stock %s %s", namespace, pool);

	if (stock != NULL)
		return stock;
	stock = arena_array(&review->batch->arena, 1, sizeof(*stock));
	if (review->error == 0)
		review->error = stock_load(
		    stock, review->batch->call->store, namespace, pool, range_at(spec, "cidr"));
	review_note(review, stock, "stock %s %s", namespace, pool);
	return stock;
}

int
review_network(struct batch *batch)
{
	struct review review = { .batch = batch, .kept = document_built(json_array()) };

	for (size_t phase = 0; phase < COUNT(phases); phase++) {
		for (size_t i = 0; review.error == 0 && i < batch->count; i++) {
			struct edit *edit = batch->edits[i];

			if (edit->kind == phases[phase].kind && edit->outcome != EDIT_UNCHANGED &&
			    (review.error = batch_check_time(batch)) == 0)
				phases[phase].check(&review, edit);
		}
	}
	hash_free(&review.known, NULL);
	json_decref(review.kept);
	return review.error;
}
