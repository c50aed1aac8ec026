#include "conf/cel/ext/ext.h"
#include "conf/cel/ext/internal.h"

static struct cel_value
bind_name(const struct cel_call *call)
{
	return cel_apply(call, 2, &call->arguments[1]);
}

static struct cel_value
unmarshal(const struct cel_call *call)
{
	return cel_parse_json(call->run, call->arguments[0].text);
}

/* An error in the bound value counts only where the name is used. */
static const struct cel_overload bindings[] = {
	CEL_OVERLOAD("cel.bind(@A, A, {B}) B", bind_name, .lenient = true),
};
static const struct cel_library bindings_library = { LIBRARY(bindings) };

static const struct cel_overload json[] = {
	CEL_OVERLOAD("json.unmarshal(string) dyn", unmarshal),
};
const struct cel_library cel_json_library = { LIBRARY(json) };

void
cel_add_extensions(struct cel_environment *environment)
{
	static const struct cel_library *const libraries[] = { &bindings_library,
		&cel_strings_library, &cel_printf_library, &cel_lists_library, &cel_math_library,
		&cel_encoders_library, &cel_regex_library, &cel_network_library, &cel_url_library,
		&cel_quantity_library, &cel_semver_library, &cel_formats_library };

	for (size_t i = 0; i < COUNT(libraries); i++)
		cel_add_library(environment, libraries[i]);
}
