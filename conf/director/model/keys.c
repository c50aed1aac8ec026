/* The names of objects, without the objects. */
#include <stdio.h>

#include "conf/director/model/steps.h"

int
keys_list(struct store *store, const struct kind *kind, const struct key_range *range,
    struct store_rows *rows)
{
	char low[NAMESPACE_SIZE + 1], high[NAMESPACE_SIZE + 1];
	struct store_value values[12], *next = values;
	struct buffer sql = { 0 };

	buffer_printf(&sql, "SELECT namespace, name FROM %s WHERE %s",
	    kind->table != NULL ? kind->table : "objects",
	    kind->table != NULL ? "1 = 1" : "kind = ?");
	if (kind->table == NULL)
		*next++ = STORE_TEXT(kind->name);
	if (!range->beneath) {
		buffer_printf(&sql, " AND namespace = ?");
		*next++ = STORE_TEXT(range->namespace);
	} else if (range->namespace[0] != '\0') {
		/* "0" follows "/". The outer bounds are for the index. */
		snprintf(low, sizeof(low), "%s/", range->namespace);
		snprintf(high, sizeof(high), "%s0", range->namespace);
		buffer_printf(&sql,
		    " AND namespace >= ? AND namespace < ? AND (namespace = ? OR namespace > ?)");
		*next++ = STORE_TEXT(range->namespace);
		*next++ = STORE_TEXT(high);
		*next++ = STORE_TEXT(range->namespace);
		*next++ = STORE_TEXT(low);
	}
	if (range->name != NULL) {
		buffer_printf(&sql, " AND name = ?");
		*next++ = STORE_TEXT(range->name);
	}
	if (range->after_name != NULL) {
		buffer_printf(&sql, " AND (namespace, name) > (?, ?)");
		*next++ = STORE_TEXT(range->after_namespace);
		*next++ = STORE_TEXT(range->after_name);
	}
	buffer_printf(&sql, " ORDER BY namespace, name LIMIT ?");
	*next++ = STORE_NUMBER(range->limit > 0 ? range->limit : INT32_MAX);
	*next = STORE_END;
	const int error = store_run(store, rows, buffer_slice(&sql).data, values);

	buffer_free(&sql);
	return error;
}
