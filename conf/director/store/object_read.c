/* Getting and listing objects. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/director/store/driver.h"
#include "privsep/log.h"

#define SELECT_OBJECTS \
	"SELECT kind, namespace, name, owner, uid, generation, revision, created, updated," \
	" labels, annotations, spec, status FROM objects"
#define FILTER_VALUES 12

struct query {
	struct buffer sql;
	struct store_value values[FILTER_VALUES];
	size_t count;
	char first[STORE_NAMESPACE_SIZE + 1], last[STORE_NAMESPACE_SIZE + 1];
};

int
store_object_init(
    struct store_object *object, const char *kind, const char *namespace, const char *name)
{
	struct store_object made = { 0 };
	const bool fits = strlen(kind) < sizeof(made.kind) &&
	    strlen(namespace) < sizeof(made.namespace) && strlen(name) < sizeof(made.name);

	if (fits) {
		snprintf(made.kind, sizeof(made.kind), "%s", kind);
		snprintf(made.namespace, sizeof(made.namespace), "%s", namespace);
		snprintf(made.name, sizeof(made.name), "%s", name);
		made.labels = json_object();
		made.annotations = json_object();
		made.spec = json_object();
		made.status = json_object();
	}
	*object = made;
	return fits ? 0 : -ENAMETOOLONG;
}

void
store_object_free(struct store_object *object)
{
	json_decref(object->labels);
	json_decref(object->annotations);
	json_decref(object->spec);
	json_decref(object->status);
	*object = (struct store_object){ 0 };
}

static int
read_object(const struct store_rows *rows, size_t row, struct store_object *object)
{
	json_t **const parts[] = { &object->labels, &object->annotations, &object->spec,
		&object->status };

	snprintf(object->kind, sizeof(object->kind), "%s", store_rows_text(rows, row, 0));
	snprintf(object->namespace, sizeof(object->namespace), "%s", store_rows_text(rows, row, 1));
	snprintf(object->name, sizeof(object->name), "%s", store_rows_text(rows, row, 2));
	snprintf(object->owner, sizeof(object->owner), "%s", store_rows_text(rows, row, 3));
	snprintf(object->uid, sizeof(object->uid), "%s", store_rows_text(rows, row, 4));
	object->generation = store_rows_number(rows, row, 5);
	object->revision = store_rows_number(rows, row, 6);
	object->created = store_rows_number(rows, row, 7);
	object->updated = store_rows_number(rows, row, 8);
	for (size_t i = 0; i < COUNT(parts); i++) {
		const struct slice text = store_rows_bytes(rows, row, 9 + i);

		*parts[i] =
		    json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
		if (*parts[i] == NULL) {
			log_warn("the stored %s \"%s\" in \"%s\" is damaged", object->kind,
			    object->name, object->namespace);
			store_object_free(object);
			return -EIO;
		}
	}
	return 0;
}

static int
get_one(struct store *store, const char *sql, const struct store_value *values,
    struct store_object *object)
{
	struct store_rows rows;
	int error = store_run(store, &rows, sql, values);

	/* Only now, since the names may have been its own. */
	*object = (struct store_object){ 0 };
	if (error == -EINVAL || (error == 0 && rows.count == 0))
		error = -ENOENT;
	else if (error == 0)
		error = read_object(&rows, 0, object);
	store_rows_free(&rows);
	return error;
}

int
store_get(struct store *store, const char *kind, const char *namespace, const char *name,
    struct store_object *object)
{
	const struct store_value values[] = { STORE_TEXT(kind), STORE_TEXT(namespace),
		STORE_TEXT(name), STORE_END };

	return get_one(
	    store, SELECT_OBJECTS " WHERE kind = ? AND namespace = ? AND name = ?", values, object);
}

int
store_get_uid(struct store *store, const char *uid, struct store_object *object)
{
	const struct store_value values[] = { STORE_TEXT(uid), STORE_END };

	return get_one(store, SELECT_OBJECTS " WHERE uid = ?", values, object);
}

static void
narrow(struct query *query, const char *sql, const char *text)
{
	if (text == NULL)
		return;
	buffer_printf(&query->sql, "%s", sql);
	query->values[query->count++] = STORE_TEXT(text);
}

static void
start_query(struct query *query, const char *select, const struct store_filter *filter)
{
	const char *namespace = filter->namespace;

	buffer_printf(&query->sql, "%s WHERE 1 = 1", select);
	narrow(query, " AND kind = ?", filter->kind);
	narrow(query, " AND name = ?", filter->name);
	narrow(query, " AND owner = ?", filter->owner);
	if (namespace == NULL || !filter->beneath || strlen(namespace) >= STORE_NAMESPACE_SIZE) {
		narrow(query, " AND namespace = ?", namespace);
	} else if (namespace[0] != '\0') {
		/* One range, for the index, less such as "org-2". After "/" comes "0". */
		snprintf(query->first, sizeof(query->first), "%s/", namespace);
		snprintf(query->last, sizeof(query->last), "%s0", namespace);
		narrow(query, " AND namespace >= ?", namespace);
		narrow(query, " AND namespace < ?", query->last);
		narrow(query, " AND (namespace = ?", namespace);
		narrow(query, " OR namespace >= ?)", query->first);
	}
	if (filter->after_namespace != NULL && filter->after_name != NULL) {
		narrow(query, " AND (namespace, name) > (?", filter->after_namespace);
		narrow(query, ", ?)", filter->after_name);
	}
}

static int
run_query(struct store *store, struct query *query, struct store_rows *rows)
{
	if (query->sql.failed)
		log_fatal("out of memory");

	const int error = store_run(store, rows, query->sql.storage, query->values);
	buffer_free(&query->sql);
	return error;
}

int
store_list(struct store *store, const struct store_filter *filter, struct store_list *list)
{
	struct query query = { 0 };
	struct store_rows rows;

	start_query(&query, SELECT_OBJECTS, filter);
	buffer_printf(
	    &query.sql, " ORDER BY kind, namespace, name%s", filter->limit > 0 ? " LIMIT ?" : "");
	if (filter->limit > 0)
		query.values[query.count++] = STORE_NUMBER(filter->limit);

	int error = run_query(store, &query, &rows);
	*list = (struct store_list){ 0 };
	if (rows.count > 0 && (list->items = calloc(rows.count, sizeof(*list->items))) == NULL)
		log_fatal("out of memory");
	for (; list->count < rows.count && error == 0; list->count++)
		error = read_object(&rows, list->count, &list->items[list->count]);
	if (error != 0)
		store_list_free(list);
	store_rows_free(&rows);
	return error;
}

void
store_list_free(struct store_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		store_object_free(&list->items[i]);
	free(list->items);
	*list = (struct store_list){ 0 };
}

int64_t
store_count(struct store *store, const struct store_filter *filter)
{
	struct query query = { 0 };
	struct store_rows rows;

	start_query(&query, "SELECT COUNT(*) FROM objects", filter);

	const int error = run_query(store, &query, &rows);
	const int64_t count = error != 0 ? error : store_rows_number(&rows, 0, 0);
	store_rows_free(&rows);
	return count;
}
