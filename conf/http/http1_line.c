/* Request lines and status lines. Exactly one space parts their words. */
#include "conf/http/http1_internal.h"

#define VERSION_LENGTH (sizeof("HTTP/1.1") - 1)

static const struct {
	const char *prefix;
	enum http_scheme scheme;
} schemes[] = {
	{ "http://", SCHEME_HTTP },
	{ "https://", SCHEME_HTTPS },
};

static int
read_version(struct slice text, struct http_head *head, struct http1_fault *fault)
{
	if (text.length != VERSION_LENGTH || !syntax_starts_with(text, SLICE("HTTP/")) ||
	    !syntax_is(text.data[5], SYNTAX_DIGIT) || text.data[6] != '.' ||
	    !syntax_is(text.data[7], SYNTAX_DIGIT))
		return http1_refuse(fault, 400, "the HTTP version is malformed");
	if (text.data[5] != '1')
		return http1_refuse(fault, 505, "only HTTP/1.0 and HTTP/1.1 are spoken here");
	head->minor = text.data[7] == '0' ? 0 : 1;
	return 0;
}

static void
read_path(struct slice text, struct http_head *head)
{
	const char *mark = memchr(text.data, '?', text.length);
	const size_t length = mark != NULL ? (size_t)(mark - text.data) : text.length;

	head->path = length > 0 ? (struct slice){ text.data, length } : SLICE("/");
	head->query = slice_after(text, length);
}

static int
read_url(struct slice target, struct http_head *head, struct http1_fault *fault)
{
	struct authority authority;
	size_t length = 0;

	for (size_t i = 0; i < COUNT(schemes) && head->scheme == SCHEME_NONE; i++) {
		const struct slice prefix = slice_of(schemes[i].prefix);

		if (target.length >= prefix.length &&
		    slice_equal_folded((struct slice){ target.data, prefix.length }, prefix)) {
			head->scheme = schemes[i].scheme;
			target = slice_after(target, prefix.length);
		}
	}
	if (head->scheme == SCHEME_NONE)
		return http1_refuse(fault, 400, "the target is not a path or an http or https URL");
	while (length < target.length && target.data[length] != '/' && target.data[length] != '?')
		length++;
	head->authority = (struct slice){ target.data, length };
	if (authority_parse(head->authority, &authority) != 0)
		return http1_refuse(fault, 400, "the URL's authority is not HOST or HOST:PORT");
	read_path(slice_after(target, length), head);
	return 0;
}

static int
read_target(struct slice target, struct http_head *head, struct http1_fault *fault)
{
	if (slice_equal(head->method, SLICE("CONNECT"))) {
		struct authority authority;

		if (authority_parse(target, &authority) != 0 || authority.port == 0)
			return http1_refuse(fault, 400, "the target of CONNECT is not HOST:PORT");
		head->authority = target;
	} else if (target.data[0] == '/') {
		read_path(target, head);
	} else if (slice_equal(target, SLICE("*"))) {
		if (!slice_equal(head->method, SLICE("OPTIONS")))
			return http1_refuse(fault, 400, "only OPTIONS may have the target *");
		head->path = target;
	} else {
		return read_url(target, head, fault);
	}
	return 0;
}

/* Takes a word of that class and the space after it. */
static bool
take_word(struct slice *line, enum syntax_class class, struct slice *word)
{
	*word = (struct slice){ line->data, syntax_span(*line, class) };
	if (word->length == 0 || word->length == line->length || line->data[word->length] != ' ')
		return false;
	*line = slice_after(*line, word->length + 1);
	return true;
}

int
http1_request_line(struct slice line, struct http_head *head, struct http1_fault *fault)
{
	struct slice target;

	if (!take_word(&line, SYNTAX_TOKEN, &head->method))
		return http1_refuse(fault, 400, "the request line does not start with a method");
	if (!take_word(&line, SYNTAX_TARGET, &target))
		return http1_refuse(fault, 400,
		    "the target is missing, holds a fragment or a control, or has no version after "
		    "it");
	if (read_version(line, head, fault) != 0)
		return -1;
	return read_target(target, head, fault);
}

int
http1_status_line(struct slice line, struct http_head *head, struct http1_fault *fault)
{
	struct slice version, code;
	uint64_t status;

	syntax_cut(&line, ' ', &version);
	syntax_cut(&line, ' ', &code);
	if (read_version(version, head, fault) != 0)
		return -1;
	if (code.length != 3 || syntax_number(code, 999, &status) != 0 || status < 100)
		return http1_refuse(fault, 400, "the status is not a number from 100 to 999");
	if (!syntax_all(line, SYNTAX_TEXT))
		return http1_refuse(fault, 400, "the reason phrase holds a control character");
	head->status = (uint16_t)status;
	head->phrase = line;
	return 0;
}
