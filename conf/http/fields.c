#include "conf/http/fields.h"
#include "privsep/slice.h"

const struct http_field *
fields_find(const struct http_head *head, struct slice name)
{
	for (size_t i = 0; i < head->field_count; i++) {
		if (slice_equal_folded(head->fields[i].name, name))
			return &head->fields[i];
	}
	return NULL;
}

void
fields_drop(struct http_head *head, struct slice name)
{
	size_t kept = 0;

	for (size_t i = 0; i < head->field_count; i++) {
		if (!slice_equal_folded(head->fields[i].name, name))
			head->fields[kept++] = head->fields[i];
	}
	head->field_count = kept;
}

void
fields_set(struct http_head *head, struct slice name, struct slice value)
{
	fields_drop(head, name);
	head->fields[head->field_count++] = (struct http_field){ name, value,
		slice_equal_folded(name, SLICE("authorization")) ? FIELD_AUTHORIZATION
		                                                 : FIELD_OTHER };
}
