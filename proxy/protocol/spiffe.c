#include <errno.h>
#include <stdio.h>

#include "conf/http/syntax.h"
#include "proxy/protocol/spiffe.h"

#define SCHEME "spiffe://"

static bool
is_name(struct slice text, bool upper_case)
{
	for (size_t i = 0; i < text.length; i++) {
		const char byte = text.data[i];

		if ((byte != '.' && !syntax_is(byte, SYNTAX_LABEL)) ||
		    (!upper_case && byte != slice_fold(byte)))
			return false;
	}
	return text.length > 0;
}

int
spiffe_parse(struct slice text, struct spiffe_id *id)
{
	struct slice domain, segment;

	*id = (struct spiffe_id){ SLICE(""), SLICE("") };
	if (text.length > SPIFFE_ID_MAX || !syntax_starts_with(text, SLICE(SCHEME)))
		return -EINVAL;
	text = slice_after(text, strlen(SCHEME));

	struct slice rest = text;
	bool more = syntax_cut(&rest, '/', &domain);

	if (domain.length >= HOST_SIZE || !is_name(domain, false))
		return -EINVAL;
	while (more) {
		more = syntax_cut(&rest, '/', &segment);
		if (!is_name(segment, true) || slice_equal(segment, SLICE(".")) ||
		    slice_equal(segment, SLICE("..")))
			return -EINVAL;
	}
	*id = (struct spiffe_id){ domain, slice_after(text, domain.length) };
	return 0;
}

/* Takes "/KEY/VALUE" from a valid path, if the value and its NUL would fit in "size". */
static bool
take_pair(struct slice *path, struct slice key, size_t size, struct slice *value)
{
	if (!syntax_starts_with(*path, key))
		return false;

	struct slice rest = slice_after(*path, key.length);
	syntax_cut(&rest, '/', value);
	*path = slice_after(*path, key.length + value->length);
	return value->length < size;
}

int
spiffe_parse_workload(
    struct slice text, const char *domain, char tenant[TENANT_SIZE], char name[NAME_SIZE])
{
	struct slice tenant_text, name_text;
	struct spiffe_id id;

	tenant[0] = name[0] = '\0';
	if (spiffe_parse(text, &id) != 0 || !slice_equal(id.domain, slice_of(domain)) ||
	    !take_pair(&id.path, SLICE("/t/"), TENANT_SIZE, &tenant_text) ||
	    !take_pair(&id.path, SLICE("/w/"), NAME_SIZE, &name_text) || id.path.length > 0)
		return -EINVAL;
	*(char *)mempcpy(tenant, tenant_text.data, tenant_text.length) = '\0';
	*(char *)mempcpy(name, name_text.data, name_text.length) = '\0';
	return 0;
}

const char *
spiffe_format_workload(
    const char *domain, const char *tenant, const char *name, char text[SPIFFE_OWN_SIZE])
{
	snprintf(text, SPIFFE_OWN_SIZE, SCHEME "%s/t/%s/w/%s", domain, tenant, name);
	return text;
}

const char *
spiffe_format_external(const char *domain, const char *name, char text[SPIFFE_OWN_SIZE])
{
	snprintf(text, SPIFFE_OWN_SIZE, SCHEME "%s/external/%s", domain, name);
	return text;
}
