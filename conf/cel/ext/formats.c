/* Kubernetes' named formats, against which a string is validated. */
#include "conf/cel/ext/internal.h"
#include "conf/cel/standard.h"

#define LABEL_MAX 63
#define SUBDOMAIN_MAX 253

struct format {
	const char *name;
	bool (*accepts)(struct cel_run *run, struct slice text);
	bool is_prefix; /* of a name: it may end in a hyphen */
	const char *rule;
};

static bool
is_word(struct slice text, const char *ends, const char *inside)
{
	return text.length > 0 && cel_span(text, inside) == text.length &&
	    cel_span(text, ends) > 0 && cel_span(slice_after(text, text.length - 1), ends) > 0;
}

static bool
is_label(struct cel_run *run, struct slice text)
{
	return text.length <= LABEL_MAX && is_word(text, LOWER DIGITS, LOWER DIGITS "-");
}

static bool
is_lettered_label(struct cel_run *run, struct slice text)
{
	return is_label(run, text) && cel_span(text, LOWER) > 0;
}

static bool
is_subdomain(struct cel_run *run, struct slice text)
{
	if (text.length > SUBDOMAIN_MAX)
		return false;
	do {
		struct slice label = text;

		text = cel_cut(&label, '.');
		if (!is_word(label, LOWER DIGITS, LOWER DIGITS "-"))
			return false;
	} while (text.data != NULL);
	return true;
}

static bool
is_label_value(struct cel_run *run, struct slice text)
{
	return text.length == 0 ||
	    (text.length <= LABEL_MAX &&
	        is_word(text, LOWER UPPER DIGITS, LOWER UPPER DIGITS "-_."));
}

static bool
is_qualified_name(struct cel_run *run, struct slice text)
{
	struct slice name = cel_cut(&text, '/');

	if (name.data == NULL)
		name = text;
	else if (!is_subdomain(run, text))
		return false;
	return name.length > 0 && is_label_value(run, name);
}

static bool
is_uri(struct cel_run *run, struct slice text)
{
	return cel_url_fault(text) == NULL;
}

static bool
is_uuid(struct cel_run *run, struct slice text)
{
	static const size_t groups[] = { 8, 4, 4, 4, 12 };

	for (size_t i = 0; i < COUNT(groups); i++) {
		if (i > 0)
			cel_skip(&text, '-');
		if (cel_span(text, DIGITS "abcdefABCDEF") < groups[i])
			return false;
		text = slice_after(text, groups[i]);
	}
	return text.length == 0;
}

static bool
is_base64(struct cel_run *run, struct slice text)
{
	return text.length > 0 && text.length % 4 == 0 &&
	    cel_span(text, LOWER UPPER DIGITS "+/=") == text.length &&
	    cel_decode_base64(run, text).kind == CEL_BYTES;
}

static bool
is_date(struct cel_run *run, struct slice text)
{
	int64_t days;

	return cel_scan_date(&text, &days) && text.length == 0;
}

static bool
is_date_and_time(struct cel_run *run, struct slice text)
{
	int64_t seconds, nanoseconds;

	return cel_read_timestamp(text, &seconds, &nanoseconds);
}

#define LABEL_RULE "must be 1 to 63 of a-z, 0-9 and -, with no - at an end"
#define SUBDOMAIN_RULE "must be at most 253 of a-z, 0-9, - and dots, with no - at a label's end"
#define VALUE_RULE "at most 63 letters, digits, -, _ and dots, with a letter or digit at each end"

/* In the order of the overloads' variants. */
static const struct format formats[] = {
	{ "dns1123Label", is_label, false, LABEL_RULE },
	{ "dns1123LabelPrefix", is_label, true, LABEL_RULE },
	{ "dns1035Label", is_lettered_label, false, LABEL_RULE ", and start with a letter" },
	{ "dns1035LabelPrefix", is_lettered_label, true, LABEL_RULE ", and start with a letter" },
	{ "dns1123Subdomain", is_subdomain, false, SUBDOMAIN_RULE },
	{ "dns1123SubdomainPrefix", is_subdomain, true, SUBDOMAIN_RULE },
	{ "qualifiedName", is_qualified_name, false,
	    "must be an optional subdomain and /, then " VALUE_RULE },
	{ "labelValue", is_label_value, false, "must be " VALUE_RULE },
	{ "uri", is_uri, false, "must be an absolute URL or an absolute path" },
	{ "uuid", is_uuid, false, "must be a UUID" },
	{ "byte", is_base64, false, "must be base64, with its padding" },
	{ "date", is_date, false, "must be a date, as in 2024-12-31" },
	{ "datetime", is_date_and_time, false, "must be a time, as in 2024-12-31T23:59:00Z" },
};

static struct cel_value
show(struct cel_run *run, const void *data)
{
	return cel_string(slice_of(((const struct format *)data)->name));
}

static const struct cel_class class = { .name = "kubernetes.NamedFormat", .show = show };

static struct cel_value
get(const struct cel_call *call)
{
	return cel_object(&class, &formats[call->variant]);
}

static struct cel_value
named(const struct cel_call *call)
{
	for (size_t i = 0; i < COUNT(formats); i++) {
		if (slice_equal(call->arguments[0].text, slice_of(formats[i].name)))
			return cel_some(call->run, cel_object(&class, &formats[i]));
	}
	return cel_none();
}

static struct cel_value
validate(const struct cel_call *call)
{
	const struct format *format = call->arguments[0].object.data;
	struct slice text = call->arguments[1].text;
	struct cel_builder completed = { 0 }, faults = { 0 };

	if (!cel_charge(call->run, text.length))
		return HALTED;
	/* Kubernetes puts a letter in the place of a final hyphen and the byte before it. */
	if (format->is_prefix && text.length > 1 && text.data[text.length - 1] == '-') {
		cel_add_text(call->run, &completed, (struct slice){ text.data, text.length - 2 });
		cel_add_character(call->run, &completed, 'a');
		text = cel_built_text(&completed);
	}
	if (format->accepts(call->run, text))
		return cel_none();
	cel_add_item(call->run, &faults, cel_string(slice_of(format->rule)));
	return cel_some(call->run, cel_built_list(&faults));
}

#define FORMAT "kubernetes.NamedFormat"
#define GETTER(name, place) CEL_OVERLOAD("format." name "() " FORMAT, get, .variant = (place))

static const struct cel_overload overloads[] = {
	GETTER("dns1123Label", 0),
	GETTER("dns1123LabelPrefix", 1),
	GETTER("dns1035Label", 2),
	GETTER("dns1035LabelPrefix", 3),
	GETTER("dns1123Subdomain", 4),
	GETTER("dns1123SubdomainPrefix", 5),
	GETTER("qualifiedName", 6),
	GETTER("labelValue", 7),
	GETTER("uri", 8),
	GETTER("uuid", 9),
	GETTER("byte", 10),
	GETTER("date", 11),
	GETTER("datetime", 12),
	CEL_OVERLOAD("format.named(string) optional(" FORMAT ")", named),
	CEL_OVERLOAD(FORMAT ".validate(string) optional(list(string))", validate),
};

static const struct cel_class *const classes[] = { &class };

const struct cel_library cel_formats_library = { LIBRARY(overloads), CLASSES(classes) };
