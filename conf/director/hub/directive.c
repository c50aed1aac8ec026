#include <stdio.h>

#include "conf/director/hub/directive.h"
#include "conf/director/hub/member.h"

#define COLUMNS "node, name, note, why, kind, state, revision, applied, report, answered"
#define COLUMN_ANSWERED 9
#define ONE " WHERE node = ? AND kind = ? AND name = ?"
#define BODY_MAX (SESSION_DOWN_MAX - 1024)

/* 0 if there is none. */
static int
find_revision(struct store *store, const char *node, enum directive_kind kind, const char *name,
    uint64_t *revision)
{
	struct store_rows rows;
	const int error = store_query(store, &rows, "SELECT revision FROM directives" ONE,
	    STORE_TEXT(node), STORE_NUMBER(kind), STORE_TEXT(name));

	*revision = rows.count > 0 ? (uint64_t)store_rows_number(&rows, 0, 0) : 0;
	store_rows_free(&rows);
	return error;
}

static uint64_t
revision_after(struct store *store, uint64_t last)
{
	const uint64_t now = (uint64_t)store_now(store);

	return last < now ? now : last + 1;
}

int
directive_next_revision(struct store *store, const char *node, enum directive_kind kind,
    const char *name, uint64_t *revision)
{
	const int error = find_revision(store, node, kind, name, revision);

	*revision = revision_after(store, *revision);
	return error;
}

static int
write_order(struct store *store, const struct directive_order *order)
{
	char grants[TENANT_SIZE + NAME_SIZE] = "";
	uint64_t last;
	int error = find_revision(store, order->node, order->kind, order->name, &last);

	if (error != 0)
		return error;
	if (order->revision != 0 && order->revision <= last)
		return -ESTALE;
	if (order->tenant != NULL && order->workload != NULL)
		snprintf(grants, sizeof(grants), "%s/%s", order->tenant, order->workload);
	error = store_execute(store,
	    "INSERT INTO directives VALUES (?, ?, ?, ?, ?, 0, ?, 0, 0, ?, ?, '', '')"
	    " ON CONFLICT (node, kind, name) DO UPDATE SET revision = excluded.revision,"
	    " written = excluded.written, state = excluded.state, removed = 0,"
	    " grants = excluded.grants, note = excluded.note, why = '',"
	    " applied = CASE WHEN directives.state < ? THEN directives.applied ELSE 0 END,"
	    " report = CASE WHEN directives.state < ? THEN directives.report ELSE '' END",
	    STORE_TEXT(order->node), STORE_NUMBER(order->kind), STORE_TEXT(order->name),
	    STORE_NUMBER(order->revision != 0 ? order->revision : revision_after(store, last)),
	    STORE_NUMBER(store_next_revision(store)), STORE_NUMBER(DIRECTIVE_PENDING),
	    STORE_TEXT(grants), STORE_TEXT(order->note != NULL ? order->note : ""),
	    STORE_NUMBER(DIRECTIVE_WITHDRAWING), STORE_NUMBER(DIRECTIVE_WITHDRAWING));
	if (error >= 0)
		error = store_execute(store,
		    "INSERT INTO directive_bodies VALUES (?, ?, ?, ?)"
		    " ON CONFLICT (node, kind, name) DO UPDATE SET body = excluded.body",
		    STORE_TEXT(order->node), STORE_NUMBER(order->kind), STORE_TEXT(order->name),
		    STORE_BYTES(order->body.length > 0 ? order->body : SLICE("")));
	return error < 0 ? error : store_signal(store, TOPIC_DIRECTIVES, SLICE(""));
}

int
directive_put(struct store *store, const struct directive_order *order)
{
	if (order->kind <= DIRECTIVE_TRUST || order->kind >= DIRECTIVE_KINDS ||
	    !session_is_directive_name(order->name) || order->revision > INT64_MAX)
		return -EINVAL;
	if (order->body.length > BODY_MAX)
		return -EFBIG;
	const int error = store_begin(store);

	return error != 0 ? error : store_end(store, write_order(store, order));
}

static int
write_withdrawal(struct store *store, const char *node, enum directive_kind kind, const char *name)
{
	uint64_t revision;
	int error = store_execute(store, "DELETE FROM directive_bodies" ONE, STORE_TEXT(node),
	    STORE_NUMBER(kind), STORE_TEXT(name));

	if (error <= 0 ||
	    (error = directive_next_revision(store, node, kind, name, &revision)) != 0)
		return error;
	error = store_execute(store,
	    "UPDATE directives SET revision = ?, written = ?, state = ?, why = ''" ONE,
	    STORE_NUMBER(revision), STORE_NUMBER(store_next_revision(store)),
	    STORE_NUMBER(DIRECTIVE_WITHDRAWING), STORE_TEXT(node), STORE_NUMBER(kind),
	    STORE_TEXT(name));
	return error < 0 ? error : store_signal(store, TOPIC_DIRECTIVES, SLICE(""));
}

int
directive_withdraw(
    struct store *store, const char *node, enum directive_kind kind, const char *name)
{
	const int error = store_begin(store);

	return error != 0 ? error : store_end(store, write_withdrawal(store, node, kind, name));
}

static int
visit_rows(const struct store_rows *rows, directive_visitor *visit, void *context)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < rows->count; i++) {
		const struct directive directive = {
			.node = store_rows_text(rows, i, 0),
			.name = store_rows_text(rows, i, 1),
			.note = store_rows_text(rows, i, 2),
			.why = store_rows_text(rows, i, 3),
			.kind = (enum directive_kind)store_rows_number(rows, i, 4),
			.state = (enum directive_state)store_rows_number(rows, i, 5),
			.revision = (uint64_t)store_rows_number(rows, i, 6),
			.applied = (uint64_t)store_rows_number(rows, i, 7),
			.report = slice_of(store_rows_text(rows, i, 8)),
		};

		result = visit(&directive, context);
	}
	return result;
}

int
directive_each(struct store *store, const char *node, enum directive_kind kind, const char *name,
    directive_visitor *visit, void *context)
{
	struct store_value values[4] = { STORE_END, STORE_END, STORE_END, STORE_END };
	struct store_rows rows;
	size_t count = 0;
	char sql[256];

	if (node != NULL)
		values[count++] = STORE_TEXT(node);
	if (kind != 0)
		values[count++] = STORE_NUMBER(kind);
	if (name != NULL)
		values[count] = STORE_TEXT(name);
	snprintf(sql, sizeof(sql),
	    "SELECT " COLUMNS " FROM directives WHERE 1 = 1%s%s%s ORDER BY node, kind, name",
	    node != NULL ? " AND node = ?" : "", kind != 0 ? " AND kind = ?" : "",
	    name != NULL ? " AND name = ?" : "");
	int result = store_run(store, &rows, sql, values);

	if (result == 0)
		result = visit_rows(&rows, visit, context);
	store_rows_free(&rows);
	return result;
}

int
directive_news(struct store *store, uint64_t *cursor, directive_visitor *visit, void *context)
{
	struct store_rows rows;
	int result = store_query(store, &rows,
	    "SELECT " COLUMNS " FROM directives WHERE answered > ? ORDER BY answered",
	    STORE_NUMBER(*cursor));

	if (result == 0)
		result = visit_rows(&rows, visit, context);
	if (result == 0 && rows.count > 0)
		*cursor = (uint64_t)store_rows_number(&rows, rows.count - 1, COLUMN_ANSWERED);
	store_rows_free(&rows);
	return result;
}
