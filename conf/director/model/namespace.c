#include <stdio.h>

#include "conf/director/model/namespace.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

/* One label, or two with that separator between them. */
static bool
is_labels(const char *text, const char *separator)
{
	const struct slice first = { text, strcspn(text, separator) };

	return word_is_label(first) &&
	    (text[first.length] == '\0' || word_is_label(slice_of(text + first.length + 1)));
}

bool
namespace_is_valid(const char *namespace)
{
	return namespace[0] == '\0' || is_labels(namespace, "/");
}

enum level
namespace_level(const char *namespace)
{
	if (namespace[0] == '\0')
		return LEVEL_CLUSTER;
	return strchr(namespace, '/') == NULL ? LEVEL_ORGANIZATION : LEVEL_PROJECT;
}

bool
namespace_within(const char *namespace, const char *outer)
{
	const size_t length = strlen(outer);

	return length == 0 ||
	    (strncmp(namespace, outer, length) == 0 &&
	        (namespace[length] == '\0' || namespace[length] == '/'));
}

char *
namespace_organization(const char *namespace, char organization[NAMESPACE_SIZE])
{
	snprintf(organization, NAMESPACE_SIZE, "%.*s", (int)strcspn(namespace, "/"), namespace);
	return organization;
}

char *
namespace_parent(const char *namespace, char parent[NAMESPACE_SIZE])
{
	return namespace_organization(
	    namespace_level(namespace) == LEVEL_PROJECT ? namespace : "", parent);
}

char *
namespace_tenant(const char *namespace, char tenant[TENANT_SIZE])
{
	const char *slash = strchr(namespace, '/');

	if (slash == NULL)
		return namespace_organization(namespace, tenant);
	snprintf(tenant, TENANT_SIZE, "%s.%.*s", slash + 1, (int)(slash - namespace), namespace);
	return tenant;
}

bool
namespace_of_tenant(const char *tenant, const char *organization, char namespace[NAMESPACE_SIZE])
{
	const size_t length = strcspn(tenant, ".");

	if (tenant[length] == '.')
		organization = tenant + length + 1;
	if (!is_labels(tenant, ".") || organization == NULL ||
	    !word_is_label(slice_of(organization)))
		return false;
	snprintf(namespace, NAMESPACE_SIZE, "%s/%.*s", organization, (int)length, tenant);
	return true;
}
