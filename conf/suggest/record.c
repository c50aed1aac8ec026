/* A line of the audit log: is it a denial that a rule could answer, and of what call? */
#include <stdarg.h>
#include <stdio.h>

#include "conf/policy/model.h"
#include "conf/suggest/suggester.h"
#include "conf/yaml/json.h"
#include "conf/yaml/mark.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define DAMAGED_SHOWN_MAX 10
#define WARNING_SIZE 1024
#define STATUS_DENIED 403

struct suggester *
suggest_new(const struct policy *policy, const char *trust_domain, struct report *report)
{
	struct arena arena = { 0 };
	struct suggester *suggester = arena_array(&arena, 1, sizeof(*suggester));

	*suggester = (struct suggester){
		.policy = policy, .trust_domain = trust_domain, .report = report, .arena = arena
	};
	return suggester;
}

void
suggest_free(struct suggester *suggester)
{
	struct arena arena = suggester->arena;

	HASH_FOREACH (entry, &suggester->pairs)
		hash_free(&((struct pair *)entry->value)->requests, NULL);
	hash_free(&suggester->pairs, NULL);
	hash_free(&suggester->warned, NULL);
	arena_free(&arena);
}

const struct suggest_counts *
suggest_counts(const struct suggester *suggester)
{
	return &suggester->counts;
}

void
record_leave_out(struct suggester *suggester, const struct record *record, const char *format, ...)
{
	const char *caller = record->peer[0] != '\0' ? record->peer : record->source;
	char cause[WARNING_SIZE / 2], text[WARNING_SIZE];
	va_list arguments;

	suggester->counts.left_out++;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	snprintf(text, sizeof(text), "no rule for %.63s %s %.300s: %s", record->workload,
	    record->ingress ? "from" : "to", record->ingress ? caller : record->dest, cause);
	if (suggester->warned.count > REPORT_LINES_MAX ||
	    hash_get(&suggester->warned, text, strlen(text)) != NULL)
		return;
	arena_index(&suggester->warned, text, strlen(text), suggester);
	report_warning(suggester->report, record->place, "%s", text);
}

/* Text with a NUL in it must not pass for what comes before that. */
static const char *
text_in(const json_t *line, const char *key)
{
	const struct slice text = document_slice(line, key);

	return strlen(text.data) == text.length ? text.data : "?";
}

/* HOST, HOST:PORT, or an IPv6 address, which has brackets if it has a port. */
static bool
read_destination(struct record *record)
{
	struct slice host = slice_of(record->dest);
	const char *colon = strrchr(record->dest, ':');
	uint64_t port = 0;

	if (colon != NULL && address_parse(host, &record->address) != 0) {
		if (word_number(slice_of(colon + 1), &port) != 0 || port == 0 || port > UINT16_MAX)
			return false;
		host.length = (size_t)(colon - host.data);
	}
	if (host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']')
		host = (struct slice){ host.data + 1, host.length - 2 };
	record->port = (uint16_t)port;
	record->is_address = address_parse(host, &record->address) == 0;
	if (record->is_address)
		address_format(&record->address, record->host);
	return record->is_address || word_host(host, record->host) == 0;
}

static bool
read_protocol(struct record *record, const char *protocol)
{
	if (protocol[0] == '\0' && record->port == 0 && record->request.method.length > 0)
		record->port = PORT_HTTPS;
	if (protocol[0] == '\0' && record->port == 0)
		protocol = record->is_address ? "icmp" : "dns";
	record->lookup = strcmp(protocol, "dns") == 0;
	if (strcmp(protocol, "udp") == 0)
		record->transport = TRANSPORT_UDP;
	else if (strcmp(protocol, "icmp") == 0)
		record->transport = TRANSPORT_ICMP;
	else if (!record->lookup && protocol[0] != '\0' && strcmp(protocol, "tcp") != 0)
		return false;
	if (!record->lookup && record->transport == TRANSPORT_TCP)
		return record->port != 0;
	record->has_request = false;
	return !record->ingress && (record->port != 0) == (record->transport == TRANSPORT_UDP);
}

static void
read_request(struct record *record, const json_t *line)
{
	const struct slice method = document_slice(line, "method");
	struct slice path = document_slice(line, "path");
	const char *query = memchr(path.data, '?', path.length);

	if (query != NULL)
		path.length = (size_t)(query - path.data);
	record->request = (struct policy_request){ method, path };
	record->has_request =
	    (path.length > 0 || method.length > 0) && !slice_equal(method, SLICE("CONNECT"));
	record->truncated = json_is_true(json_object_get(line, "truncated"));
}

/*
 * The policy is asked about each call again, but it cannot know what a name resolved to, nor that
 * the call broke a limit or the protocol. So a line of novad's, which always has "protocol", needs
 * a reason that the policy itself gives for a lack. The words in any other line may be anyone's,
 * and it is taken unless they or its status point elsewhere.
 */
static bool
is_for_lack(const struct record *record, const json_t *line)
{
	static const char *const lacks[] = { REASON_NO_CALLER, REASON_NO_WORKLOAD, REASON_NO_PORT };
	static const char *const others[] = { REASON_DENIED, "guard", "address", "TLS" };
	const json_int_t status = json_integer_value(json_object_get(line, "status"));

	if (record->passed || strncmp(record->reason, REASON_LACK, strlen(REASON_LACK)) == 0)
		return true;
	for (size_t i = 0; i < COUNT(lacks); i++) {
		if (strcmp(record->reason, lacks[i]) == 0)
			return true;
	}
	for (size_t i = 0; i < COUNT(others); i++) {
		if (strstr(record->reason, others[i]) != NULL)
			return false;
	}
	return (json_object_get(line, "protocol") == NULL || record->reason[0] == '\0') &&
	    (status < 400 || status == STATUS_DENIED);
}

static void
take_denial(struct suggester *suggester, const json_t *line, struct record *record)
{
	record->tenant = text_in(line, "tenant");
	record->workload = text_in(line, "workload");
	record->peer = text_in(line, "peer");
	record->source = text_in(line, "src_ip");
	record->dest = text_in(line, "dest");
	record->rule = text_in(line, "rule");
	record->reason = text_in(line, "reason");
	read_request(record, line);
	if (json_object_get(line, "omitted") != NULL) {
		record->dest = "some hosts";
		record_leave_out(suggester, record, "the log only counts those denials");
	} else if (!is_for_lack(record, line)) {
		record_leave_out(suggester, record, "%.250s%s%.127s", record->reason,
		    record->rule[0] != '\0' ? " " : "", record->rule);
	} else if (!read_destination(record) || !read_protocol(record, text_in(line, "protocol"))) {
		record_leave_out(suggester, record, "malformed host, port or protocol");
	} else {
		need_take(suggester, record);
	}
}

/* Also of the marks that make lines into an array, as "novactl log --json" prints them. */
static struct slice
trim(struct slice line)
{
	line = mark_skip(line);
	while (line.length > 0 && ((uint8_t)line.data[0] <= ' ' || line.data[0] == '['))
		line = slice_after(line, 1);
	while (line.length > 0 && strchr(" \t\r\n,]", line.data[line.length - 1]) != NULL)
		line.length--;
	return line;
}

/* Most of a log is such lines, and they need no parsing. */
static bool
is_plainly_allowed(struct slice line)
{
	const struct slice allow = SLICE("\"verdict\":\"allow\""), deny = SLICE("deny\"");

	return memmem(line.data, line.length, allow.data, allow.length) != NULL &&
	    memmem(line.data, line.length, deny.data, deny.length) == NULL;
}

void
suggest_take_line(struct suggester *suggester, struct place place, struct slice line)
{
	const bool fits = line.length <= SUGGEST_LINE_MAX;

	if ((line = trim(line)).length == 0)
		return;
	if (is_plainly_allowed(line)) {
		suggester->counts.records++;
		return;
	}
	json_t *root = fits
	    ? json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL)
	    : NULL;
	const char *verdict = text_in(root, "verdict"), *direction = text_in(root, "direction");
	struct record record = { .place = place,
		.ingress = strcmp(direction, "ingress") == 0,
		.passed = strcmp(verdict, "would_deny") == 0 };
	const bool denied = record.passed || strcmp(verdict, "deny") == 0;
	const bool of_call = record.ingress || strcmp(direction, "egress") == 0;

	if (of_call ? denied || strcmp(verdict, "allow") == 0 : verdict[0] != '\0')
		suggester->counts.records++;
	else if (suggester->counts.damaged++ < DAMAGED_SHOWN_MAX)
		report_warning(suggester->report, place, "not a whole audit record; passed over");
	if (denied && of_call)
		take_denial(suggester, root, &record);
	json_decref(root);
}
