#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <jansson.h>

#include "conf/findings/layout.h"
#include "conf/findings/read.h"
#include "conf/runtime/set.h"
#include "conf/yaml/mark.h"
#include "privsep/slice.h"

struct reading {
	struct findings_reader *reader;
	size_t line, item;
	const char *bad_key; /* the first that was missing or wrong */
};

static void
blame(struct reading *reading, const char *key)
{
	if (reading->bad_key == NULL)
		reading->bad_key = key;
}

static struct slice
get_text(struct reading *reading, const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	if (json_is_string(value))
		return (struct slice){ json_string_value(value), json_string_length(value) };
	if (value != NULL)
		blame(reading, key);
	return SLICE("");
}

/* A report's properties are all strings. What is absent is 0. */
static uint64_t
get_number(struct reading *reading, const json_t *object, const char *key, uint64_t most)
{
	const json_t *value = json_object_get(object, key);
	const char *digits = json_string_value(value);
	uint64_t number = value != NULL ? UINT64_MAX : 0;

	if (json_is_integer(value))
		number = (uint64_t)json_integer_value(value);
	else if (digits != NULL && digits[0] != '\0' &&
	    digits[strspn(digits, "0123456789")] == '\0')
		number = strtoull(digits, NULL, 10);
	if (number > most)
		blame(reading, key);
	return number;
}

static bool
get_flag(struct reading *reading, const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	if (value == NULL || json_is_boolean(value))
		return json_is_true(value);
	const struct slice text = get_text(reading, object, key);

	if (!slice_equal(text, SLICE("true")) && !slice_equal(text, SLICE("false")))
		blame(reading, key);
	return slice_equal(text, SLICE("true"));
}

static uint64_t
get_time(struct reading *reading, const json_t *object, const char *key)
{
	struct tm parts = { 0 };
	const char *rest =
	    strptime(get_text(reading, object, key).data, "%Y-%m-%dT%H:%M:%S", &parts);
	const time_t seconds = rest != NULL ? timegm(&parts) : -1;
	uint64_t time_ms = (uint64_t)seconds * 1000;

	if (seconds >= 0 && *rest == '.') {
		for (uint64_t unit = 100; *++rest >= '0' && *rest <= '9'; unit /= 10)
			time_ms += unit * (uint64_t)(*rest - '0');
	}
	if (seconds < 0 || strcmp(rest, "Z") != 0)
		blame(reading, key);
	return time_ms;
}

static struct finding_facts
get_facts(struct reading *reading, const json_t *object, bool is_result)
{
	const struct slice behavior = get_text(reading, object, "behavior");
	struct finding_facts facts = { 0 };

	while (facts.behavior < BEHAVIORS &&
	    !slice_equal(behavior, slice_of(runtime_behavior_name(facts.behavior))))
		facts.behavior++;
	if (facts.behavior == BEHAVIORS)
		blame(reading, "behavior");
	if ((facts.count = get_number(reading, object, "count", FINDING_COUNT_MAX)) == 0)
		blame(reading, "count");
	facts.first_ms = get_time(reading, object, is_result ? "firstTimestamp" : "first_time");
	facts.last_ms = get_time(reading, object, is_result ? "lastTimestamp" : "last_time");
	facts.pid = (uint32_t)get_number(reading, object, "pid", UINT32_MAX);
	facts.port =
	    (uint16_t)get_number(reading, object, is_result ? "destPort" : "port", UINT16_MAX);
	facts.enforced = get_flag(reading, object, "enforced");
	facts.inexact = get_flag(reading, object, "inexact");
	return facts;
}

static int
refuse(const struct reading *reading)
{
	snprintf(reading->reader->why, FINDINGS_WHY_SIZE,
	    "line %zu, finding %zu: \"%s\" is missing or invalid", reading->line, reading->item,
	    reading->bad_key);
	return -EBADMSG;
}

static int
read_finding(struct reading *reading, const json_t *object, bool is_result)
{
	const json_t *fields = is_result ? json_object_get(object, "properties") : object;
	const json_t *pod = json_array_get(json_object_get(object, "resources"), 0);
	struct finding_draft draft = { .facts = get_facts(reading, fields, is_result) };

	reading->item++;
	for (enum finding_text which = 0; which < FINDING_TEXTS; which++) {
		const char *key =
		    is_result ? finding_keys[which].property : finding_keys[which].line;

		if (key != NULL)
			draft.texts[which] = get_text(reading, fields, key);
	}
	if (is_result) {
		draft.texts[FINDING_POLICY] = get_text(reading, object, "policy");
		draft.texts[FINDING_TENANT] = get_text(reading, pod, "namespace");
		draft.texts[FINDING_POD] = get_text(reading, pod, "name");
		draft.texts[FINDING_UID] = get_text(reading, pod, "uid");
	}
	if (reading->bad_key != NULL)
		return refuse(reading);
	struct finding *finding = finding_make(&draft);

	return finding != NULL ? reading->reader->take(finding, reading->reader->context) : -ENOMEM;
}

static int
read_report(struct reading *reading, const json_t *report)
{
	const json_t *notes = json_object_get(json_object_get(report, "metadata"), "annotations");
	const json_t *results = json_object_get(report, "results");
	int error = 0;

	if (!slice_equal(get_text(reading, report, "apiVersion"), SLICE(REPORT_API)) ||
	    !slice_equal(get_text(reading, notes, REPORT_FORMAT_KEY), SLICE(REPORT_FORMAT))) {
		snprintf(reading->reader->why, FINDINGS_WHY_SIZE,
		    "line %zu: this is not a report with " REPORT_FORMAT_KEY " " REPORT_FORMAT,
		    reading->line);
		return -EPROTONOSUPPORT;
	}
	reading->reader->dropped +=
	    get_number(reading, notes, REPORT_DROPPED_KEY, FINDING_COUNT_MAX);
	if (!json_is_array(results))
		blame(reading, "results");
	if (reading->bad_key != NULL)
		return refuse(reading);
	for (size_t i = 0; i < json_array_size(results) && error == 0; i++)
		error = read_finding(reading, json_array_get(results, i), true);
	return error;
}

static int
read_object(struct reading *reading, const json_t *object)
{
	return json_object_get(object, "apiVersion") != NULL ? read_report(reading, object)
	                                                     : read_finding(reading, object, false);
}

static int
read_value(struct reading *reading, const json_t *value)
{
	int error = json_is_array(value) ? 0 : read_object(reading, value);

	for (size_t i = 0; i < json_array_size(value) && error == 0; i++)
		error = read_object(reading, json_array_get(value, i));
	return error;
}

int
findings_read(struct slice text, struct findings_reader *reader)
{
	struct reading reading = { .reader = reader, .line = 1 };
	size_t consumed = text.length - mark_skip(text).length;
	int error = 0;

	for (size_t at = 0; at < text.length && error == 0; at++) {
		json_error_t failure;

		reading.line += text.data[at] == '\n';
		if (at < consumed || isspace((uint8_t)text.data[at]))
			continue;
		json_t *value =
		    json_loadb(text.data + at, text.length - at, JSON_DISABLE_EOF_CHECK, &failure);

		if (value == NULL) {
			/* The library's own words quote the input. */
			snprintf(reader->why, FINDINGS_WHY_SIZE, "line %zu: this is not JSON",
			    reading.line + (size_t)(failure.line > 0 ? failure.line - 1 : 0));
			return json_error_code(&failure) == json_error_out_of_memory ? -ENOMEM
			                                                             : -EBADMSG;
		}
		consumed = at + (size_t)failure.position;
		reading.item = 0;
		error = read_value(&reading, value);
		json_decref(value);
	}
	return error;
}
