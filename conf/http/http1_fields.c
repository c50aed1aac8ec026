/* Field lines, of heads and of trailers: their syntax, their kinds, and what the known ones say. */
#include "conf/http/http1_internal.h"

/* clang-format off */
#define NAME(literal) { literal, sizeof(literal) - 1 }
/* clang-format on */
#define EVERY_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

struct reading {
	struct http_head *head;
	struct http1_summary *summary;
	struct http1_fault *fault;
	struct slice *options; /* room for HTTP1_OPTIONS_MAX */
	size_t option_count;
};

/* Takes the next element of a comma-separated list, and says whether another follows. */
static bool
take_element(struct slice *list, struct slice *element)
{
	const bool more = syntax_cut(list, ',', element);

	*element = syntax_trim(*element);
	return more;
}

static bool
list_has(struct slice list, struct slice wanted)
{
	struct slice element;

	while (list.length > 0) {
		take_element(&list, &element);
		if (slice_equal_folded(element, wanted))
			return true;
	}
	return false;
}

static int
read_host(struct reading *reading, struct http_field *field)
{
	reading->summary->host = field->value;
	reading->summary->host_count++;
	return 0;
}

static int
read_length(struct reading *reading, struct http_field *field)
{
	uint64_t length;

	if (syntax_number(field->value, HTTP1_LENGTH_MAX, &length) != 0)
		return http1_refuse(reading->fault, 400, "Content-Length is not one plain number");
	if (reading->summary->length_count++ > 0) {
		if (length != reading->head->content_length)
			return http1_refuse(reading->fault, 400, "Content-Length fields disagree");
		field->kind = FIELD_HOP;
	}
	reading->head->has_length = true;
	reading->head->content_length = length;
	return 0;
}

static int
read_codings(struct reading *reading, struct http_field *field)
{
	struct http1_summary *summary = reading->summary;
	struct slice list = field->value, coding;
	const char *after = list.data + list.length; /* blanks, then the line's CR */
	bool more;

	/* To llhttp, and so to Node.js, "chunked" with a tab after it is some other coding. */
	while (*after == ' ')
		after++;
	if (*after == '\t')
		return http1_refuse(reading->fault, 400, "a tab follows the transfer coding");
	do {
		more = take_element(&list, &coding);
		/* Lists may have gaps, but servers disagree on whether "chunked," is chunked. */
		if (coding.length == 0)
			return http1_refuse(reading->fault, 400, "a transfer coding is empty");
		summary->chunked_last = slice_equal_folded(coding, SLICE("chunked"));
		summary->chunked_count += summary->chunked_last;
		summary->coding_count++;
	} while (more);
	return 0;
}

static int
read_connection(struct reading *reading, struct http_field *field)
{
	struct slice list = field->value, option;

	while (list.length > 0) {
		take_element(&list, &option);
		if (slice_equal_folded(option, SLICE("keep-alive"))) {
			reading->summary->keep_alive = true;
		} else if (slice_equal_folded(option, SLICE("upgrade"))) {
			reading->summary->upgrading = true;
		} else if (option.length > 0) {
			if (reading->option_count == HTTP1_OPTIONS_MAX)
				return http1_refuse(
				    reading->fault, 400, "Connection names over 64 fields");
			reading->summary->close |= slice_equal_folded(option, SLICE("close"));
			reading->options[reading->option_count++] = option;
		}
	}
	return 0;
}

static int
read_upgrade(struct reading *reading, struct http_field *field)
{
	if (reading->summary->upgrade.length == 0)
		reading->summary->upgrade = field->value;
	return 0;
}

static int
read_expect(struct reading *reading, struct http_field *field)
{
	reading->head->expects_continue |= list_has(field->value, SLICE("100-continue"));
	return 0;
}

static int
read_te(struct reading *reading, struct http_field *field)
{
	reading->head->accepts_trailers |= list_has(field->value, SLICE("trailers"));
	return 0;
}

static const struct known_field {
	struct slice name;
	enum http_field_kind kind;
	int (*read)(struct reading *reading, struct http_field *field);
} known_fields[] = {
	{ NAME("host"), FIELD_HOST, read_host },
	{ NAME("content-length"), FIELD_CONTENT_LENGTH, read_length },
	{ NAME("connection"), FIELD_HOP, read_connection },
	{ NAME("authorization"), FIELD_AUTHORIZATION, NULL },
	{ NAME("transfer-encoding"), FIELD_HOP, read_codings },
	{ NAME("expect"), FIELD_OTHER, read_expect },
	{ NAME("keep-alive"), FIELD_HOP, NULL },
	{ NAME("te"), FIELD_HOP, read_te },
	{ NAME("upgrade"), FIELD_HOP, read_upgrade },
	{ NAME("proxy-connection"), FIELD_HOP, NULL },
	{ NAME("proxy-authorization"), FIELD_HOP, NULL },
	{ NAME("proxy-authenticate"), FIELD_HOP, NULL },
};

/* With the known fields, those that would do harm if a server merged trailers into the head. */
static const char *const head_only_names[] = { "trailer", "content-encoding", "content-range",
	"content-type", "range", "cache-control", "max-forwards", "location", "forwarded",
	"x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "www-authenticate", "cookie",
	"set-cookie" };

static const struct known_field *
find_known(struct slice name)
{
	for (size_t i = 0; i < COUNT(known_fields); i++) {
		if (slice_equal_folded(name, known_fields[i].name))
			return &known_fields[i];
	}
	return NULL;
}

static bool
is_head_only(struct slice name)
{
	for (size_t i = 0; i < COUNT(head_only_names); i++) {
		if (slice_equal_folded(name, slice_of(head_only_names[i])))
			return true;
	}
	return find_known(name) != NULL;
}

/* CGI and its heirs turn every mark in a name into "_", so any of them stands for a dash. */
static bool
is_peer(struct slice name)
{
	static const struct slice peer = NAME("x-nova-peer");

	if (name.length != peer.length)
		return false;
	for (size_t i = 0; i < peer.length; i++) {
		const char byte = name.data[i];

		if ((syntax_is(byte, SYNTAX_ALPHANUMERIC) ? slice_fold(byte) : '-') != peer.data[i])
			return false;
	}
	return true;
}

/* As syntax_span() for SYNTAX_TEXT, but eight bytes at a time until one is below " " or is DEL. */
static size_t
span_text(struct slice text)
{
	size_t length = 0;

	for (uint64_t word; length + sizeof(word) <= text.length; length += sizeof(word)) {
		memcpy(&word, text.data + length, sizeof(word));
		const uint64_t borrows =
		    (word - EVERY_BYTE(' ')) | ((word ^ EVERY_BYTE(0x7f)) - EVERY_BYTE(1));
		if ((borrows & ~word & EVERY_BYTE(0x80)) != 0)
			break;
	}
	return length + syntax_span(slice_after(text, length), SYNTAX_TEXT);
}

static int
take_field(struct slice *lines, struct http_field *field, struct http1_fault *fault)
{
	const struct slice name = { lines->data, syntax_span(*lines, SYNTAX_TOKEN) };
	struct slice rest = slice_after(*lines, name.length);

	if (name.length == 0 || !syntax_starts_with(rest, SLICE(":"))) {
		if (name.length == 0 && syntax_span(rest, SYNTAX_BLANK) > 0)
			return http1_refuse(fault, 400, "a field is folded over lines");
		return http1_refuse(fault, 400, "a field does not start with a name and a colon");
	}
	rest = slice_after(rest, 1);

	const struct slice value = { rest.data, span_text(rest) };
	rest = slice_after(rest, value.length);
	if (!syntax_starts_with(rest, CRLF))
		return http1_refuse(fault, 400, "a field's value holds a control character");
	*field = (struct http_field){ name, syntax_trim(value),
		is_peer(name) ? FIELD_PEER : FIELD_OTHER };
	*lines = slice_after(rest, CRLF.length);
	return 0;
}

static int
take_fields(struct slice lines, struct http_head *head, struct http1_fault *fault)
{
	for (; !slice_equal(lines, CRLF); head->field_count++) {
		if (head->field_count == HTTP_FIELDS_MAX)
			return http1_refuse(fault, 431, "the message has over 1024 fields");
		if (take_field(&lines, &head->fields[head->field_count], fault) != 0)
			return -1;
	}
	return 0;
}

/* A sender may not name away the fields that frame and route its message, or ours. */
static void
mark_named_fields(struct http_head *head, struct slice option)
{
	for (size_t i = 0; i < head->field_count; i++) {
		struct http_field *field = &head->fields[i];

		if ((field->kind == FIELD_OTHER || field->kind == FIELD_AUTHORIZATION) &&
		    slice_equal_folded(field->name, option))
			field->kind = FIELD_HOP;
	}
}

int
http1_fields(struct slice lines, struct http_head *head, struct http1_summary *summary,
    struct http1_fault *fault)
{
	*summary = (struct http1_summary){ .host = SLICE(""), .upgrade = SLICE("") };

	struct slice options[HTTP1_OPTIONS_MAX];
	struct reading reading = { head, summary, fault, options, 0 };

	if (take_fields(lines, head, fault) != 0)
		return -1;
	for (size_t i = 0; i < head->field_count; i++) {
		struct http_field *field = &head->fields[i];
		const struct known_field *known = find_known(field->name);

		if (known == NULL)
			continue;
		field->kind = known->kind;
		if (known->read != NULL && known->read(&reading, field) != 0)
			return -1;
	}
	for (size_t i = 0; i < reading.option_count; i++)
		mark_named_fields(head, options[i]);
	return 0;
}

int
http1_parse_trailers(struct slice bytes, struct http_head *head, struct http1_fault *fault)
{
	http1_clear(head);
	if (bytes.length > 0 && take_fields(bytes, head, fault) != 0)
		return -1;
	for (size_t i = 0; i < head->field_count; i++) {
		if (is_head_only(head->fields[i].name))
			head->fields[i].kind = FIELD_HOP;
	}
	return 0;
}
