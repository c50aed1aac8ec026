#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "conf/findings/layout.h"
#include "conf/findings/write.h"
#include "conf/runtime/set.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define SOURCE "nova-runtime"

const struct finding_keys finding_keys[FINDING_TEXTS] = {
	[FINDING_POLICY] = { "policy", NULL },
	[FINDING_NODE] = { "node", "node" },
	[FINDING_TENANT] = { "tenant", NULL },
	[FINDING_WORKLOAD] = { "workload", "workload" },
	[FINDING_POD] = { "pod", NULL },
	[FINDING_UID] = { "uid", NULL },
	[FINDING_TARGET] = { "target", "target" },
	[FINDING_HOST] = { "host", "destHost" },
	[FINDING_ADDRESS] = { "address", "destIP" },
	[FINDING_TRANSPORT] = { "transport", "transport" },
	[FINDING_COMMAND] = { "command", "comm" },
	[FINDING_ARGUMENTS] = { "arguments", "argv" },
};

const char *
finding_format_time(uint64_t time_ms, char text[FINDING_TIME_SIZE])
{
	const time_t seconds = (time_t)(time_ms / 1000);
	struct tm parts = { 0 };

	gmtime_r(&seconds, &parts);
	const size_t length = strftime(text, FINDING_TIME_SIZE - 5, "%Y-%m-%dT%H:%M:%S", &parts);

	snprintf(text + length, FINDING_TIME_SIZE - length, ".%03uZ", (unsigned)(time_ms % 1000));
	return text;
}

static void
put_field(struct buffer *text, const char *key, const char *value)
{
	buffer_printf(text, ",\"%s\":", key);
	text_append_json(text, slice_of(value));
}

static void
put_time(struct buffer *text, const char *key, uint64_t time_ms)
{
	char formatted[FINDING_TIME_SIZE];

	put_field(text, key, finding_format_time(time_ms, formatted));
}

static void
put_message(struct buffer *text, const struct finding *finding)
{
	struct buffer message = { 0 };

	finding_describe(finding, &message);
	buffer_printf(text, ",\"message\":");
	text_append_json(text, buffer_slice(&message));
	text->failed |= message.failed;
	buffer_free(&message);
}

static void
put_texts(struct buffer *text, const struct finding *finding, bool properties)
{
	for (enum finding_text which = 0; which < FINDING_TEXTS; which++) {
		const char *key =
		    properties ? finding_keys[which].property : finding_keys[which].line;

		if (key != NULL && finding_text(finding, which)[0] != '\0')
			put_field(text, key, finding_text(finding, which));
	}
}

static const char *
boolean(bool value)
{
	return value ? "true" : "false";
}

void
finding_write_line(struct buffer *text, const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);

	buffer_printf(text, "{\"fingerprint\":\"%s\",\"count\":%" PRIu64,
	    finding_fingerprint(finding), facts->count);
	put_time(text, "first_time", facts->first_ms);
	put_time(text, "last_time", facts->last_ms);
	put_field(text, "behavior", runtime_behavior_name(facts->behavior));
	put_field(text, "verdict", finding_verdict(finding));
	buffer_printf(text, ",\"enforced\":%s,\"inexact\":%s", boolean(facts->enforced),
	    boolean(facts->inexact));
	put_texts(text, finding, false);
	if (facts->port != 0)
		buffer_printf(text, ",\"port\":%u", facts->port);
	if (facts->pid != 0)
		buffer_printf(text, ",\"pid\":%u", facts->pid);
	put_message(text, finding);
	buffer_printf(text, "}");
}

/* The text in the letters that a file's name may have. */
static const char *
plain(const struct finding *finding, enum finding_text which, char *name, size_t size)
{
	snprintf(name, size, "%s", finding_text(finding, which));
	for (char *byte = name; *byte != '\0'; byte++) {
		*byte = slice_fold(*byte);
		if ((*byte < 'a' || *byte > 'z') && (*byte < '0' || *byte > '9') &&
		    (*byte != '.' || byte == name))
			*byte = '-';
	}
	return name;
}

const char *
finding_report_name(const struct finding *finding, char name[REPORT_NAME_SIZE])
{
	char tenant[TENANT_SIZE], pod[NAME_SIZE], uid[TEXT_NUMBER_SIZE];

	snprintf(name, REPORT_NAME_SIZE, "%s_%s_%s" REPORT_SUFFIX,
	    plain(finding, FINDING_TENANT, tenant, sizeof(tenant)),
	    plain(finding, FINDING_POD, pod, sizeof(pod)),
	    plain(finding, FINDING_UID, uid, sizeof(uid)));
	return name;
}

static void
put_pod(struct buffer *text, const struct finding *finding)
{
	buffer_printf(text, "{\"apiVersion\":\"v1\",\"kind\":\"Pod\"");
	put_field(text, "namespace", finding_text(finding, FINDING_TENANT));
	put_field(text, "name", finding_text(finding, FINDING_POD));
	put_field(text, "uid", finding_text(finding, FINDING_UID));
	buffer_printf(text, "}");
}

static void
put_properties(struct buffer *text, const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);

	buffer_printf(text, ",\"properties\":{\"fingerprint\":\"%s\",\"count\":\"%" PRIu64 "\"",
	    finding_fingerprint(finding), facts->count);
	put_time(text, "firstTimestamp", facts->first_ms);
	put_time(text, "lastTimestamp", facts->last_ms);
	put_field(text, "behavior", runtime_behavior_name(facts->behavior));
	put_field(text, "enforced", boolean(facts->enforced));
	if (facts->inexact)
		put_field(text, "inexact", "true");
	put_texts(text, finding, true);
	if (facts->behavior == BEHAVIOR_DNS)
		put_field(text, "dnsName", finding_text(finding, FINDING_TARGET));
	if (facts->port != 0)
		buffer_printf(text, ",\"destPort\":\"%u\"", facts->port);
	if (facts->pid != 0)
		buffer_printf(text, ",\"pid\":\"%u\"", facts->pid);
	buffer_printf(text, "}");
}

static void
put_result(struct buffer *text, const struct finding *finding)
{
	const struct finding_facts *facts = finding_facts(finding);

	buffer_printf(text, "{\"source\":\"" SOURCE "\",\"category\":\"Runtime Security\"");
	put_field(text, "policy", finding_text(finding, FINDING_POLICY));
	put_field(text, "rule", runtime_behavior_name(facts->behavior));
	put_field(text, "result", finding_result(finding));
	put_message(text, finding);
	buffer_printf(text,
	    ",\"scored\":true,\"timestamp\":{\"seconds\":%" PRIu64 ",\"nanos\":%" PRIu64
	    "},\"resources\":[",
	    facts->last_ms / 1000, facts->last_ms % 1000 * 1000000);
	put_pod(text, finding);
	buffer_printf(text, "]");
	put_properties(text, finding);
	buffer_printf(text, "}");
}

static void
put_head(struct buffer *text, const struct finding *finding, uint64_t dropped)
{
	char pod[NAME_SIZE], uid[TEXT_NUMBER_SIZE];

	/* Kubernetes refuses a name with a dot beside a hyphen or another dot. */
	plain(finding, FINDING_POD, pod, sizeof(pod));
	for (char *dot = pod; (dot = strchr(dot, '.')) != NULL;)
		*dot = '-';
	buffer_printf(text,
	    "{\"apiVersion\":\"" REPORT_API "\",\"kind\":\"Report\",\"source\":\"" SOURCE "\",\n"
	    "\"metadata\":{\"name\":\"nova-%s-%s\"",
	    pod, plain(finding, FINDING_UID, uid, sizeof(uid)));
	put_field(text, "namespace", finding_text(finding, FINDING_TENANT));
	buffer_printf(text,
	    ",\"labels\":{\"app.kubernetes.io/managed-by\":\"" SOURCE "\"},"
	    "\"annotations\":{\"" REPORT_FORMAT_KEY "\":\"" REPORT_FORMAT "\"");
	if (dropped > 0)
		buffer_printf(text, ",\"" REPORT_DROPPED_KEY "\":\"%" PRIu64 "\"", dropped);
	buffer_printf(text, "}},\n\"scope\":");
	put_pod(text, finding);
}

void
findings_write_report(struct buffer *text, const struct pile *piles, size_t count, uint64_t dropped)
{
	size_t all = 0, warnings = 0;

	for (const struct pile *pile = piles; pile < piles + count; pile++) {
		PILE_FOREACH (entry, pile) {
			if (all == 0)
				put_head(text, entry->finding, dropped);
			buffer_printf(text, "%s", all++ == 0 ? ",\n\"results\":[\n" : ",\n");
			put_result(text, entry->finding);
			warnings += strcmp(finding_result(entry->finding), "warn") == 0;
		}
	}
	buffer_printf(text,
	    "\n],\n\"summary\":{\"pass\":0,\"fail\":%zu,\"warn\":%zu,\"error\":0,\"skip\":0}}\n",
	    all - warnings, warnings);
}
