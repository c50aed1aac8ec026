/*
 * Matching. PCRE2 backtracks, so its callouts do two things: they charge the run, and once a search
 * grows long they cut off each path that reaches a state from which the search has already failed.
 */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdlib.h>

#include "conf/cel/pattern.h"
#include "privsep/log.h"

#define COMPILE_COST 100
#define SEARCH_COST 10
#define SCAN_BYTES 16
#define STATES_MAX ((size_t)1 << 27) /* that a search remembers, one in each bit */
#define BACKTRACKING_KIB 32768
#define SUBSTITUTE '\x1a' /* is matched in place of a byte that is not UTF-8 */

struct cel_pattern {
	pcre2_code *code, *later_code; /* for a text's first match, and for the others */
	uint32_t groups;
	uint64_t step_cost;
	uint64_t scan_cost; /* of passing over SCAN_BYTES */
	uint32_t *joins;    /* by their ends in the translation, numbered from 1 */
	uint32_t join_count;
};

struct attempt {
	struct cel_run *run;
	const struct cel_pattern *pattern;
	size_t position, steps;
	size_t states;
	uint8_t *seen;
};

static void *
allocate(size_t size, void *run)
{
	return cel_allocate(run, size, 1);
}

static void
release(void *memory, void *run)
{
}

static bool
number_joins(struct cel_run *run, struct cel_pattern *pattern, struct slice text)
{
	const size_t length = strlen(CEL_JOIN);

	if ((pattern->joins = cel_allocate(run, text.length + 1, sizeof(uint32_t))) == NULL)
		return false;
	for (size_t end = length; end <= text.length; end++) {
		if (memcmp(text.data + end - length, CEL_JOIN, length) == 0)
			pattern->joins[end] = ++pattern->join_count;
	}
	return true;
}

/*
 * Before each search PCRE2 looks for a first and a last byte that a match needs. For a letter in
 * either case it may read all the text for the one that is absent, with no callout to charge.
 */
static bool
may_seek_both_cases(const pcre2_code *code, const struct cel_translation *translation)
{
	static const uint32_t ends[] = { PCRE2_INFO_FIRSTCODEUNIT, PCRE2_INFO_LASTCODEUNIT };
	const struct slice text = cel_built_text(&translation->text);

	for (size_t i = 0; i < COUNT(ends); i++) {
		uint32_t byte = 0;

		pcre2_pattern_info(code, ends[i], &byte);
		if (isalpha((uint8_t)byte) &&
		    (translation->caseless ||
		        (memchr(text.data, tolower((uint8_t)byte), text.length) != NULL &&
		            memchr(text.data, toupper((uint8_t)byte), text.length) != NULL)))
			return true;
	}
	return false;
}

/* Returns PCRE2's error, or 0. */
static int
compile(struct cel_run *run, struct cel_pattern *pattern, const struct cel_translation *translation)
{
	const uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX;
	const struct slice text = cel_built_text(&translation->text);
	pcre2_general_context *memory = pcre2_general_context_create(allocate, release, run);
	pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
	PCRE2_SIZE offset;
	int fault;

	if (context == NULL || !number_joins(run, pattern, text))
		return PCRE2_ERROR_NOMEMORY;
	pcre2_set_newline(context, PCRE2_NEWLINE_LF);
	pattern->code =
	    pcre2_compile((PCRE2_SPTR)text.data, text.length, options, &fault, &offset, context);
	pattern->later_code = pattern->code;
	if (pattern->code != NULL && may_seek_both_cases(pattern->code, translation))
		pattern->later_code = pcre2_compile((PCRE2_SPTR)text.data, text.length,
		    options | PCRE2_NO_START_OPTIMIZE, &fault, &offset, context);
	if (pattern->later_code == NULL)
		return fault;
	return pcre2_pattern_info(pattern->code, PCRE2_INFO_CAPTURECOUNT, &pattern->groups);
}

const struct cel_pattern *
cel_pattern_compile(struct cel_run *run, struct slice source, struct cel_value *error)
{
	struct cel_translation translation = { 0 };
	PCRE2_UCHAR text[CEL_MESSAGE_SIZE];

	if (source.length > CEL_PATTERN_MAX) {
		*error = cel_fail(
		    run, "a pattern is longer than the limit of %d bytes", CEL_PATTERN_MAX);
		return NULL;
	}
	cel_charge(run, COMPILE_COST + 4 * source.length);

	const char *why = cel_pattern_translate(run, source, &translation);
	struct cel_pattern *pattern = cel_allocate(run, 1, sizeof(*pattern));
	if (why == NULL && pattern != NULL) {
		const int fault = compile(run, pattern, &translation);

		pattern->scan_cost = 2 + translation.listed;
		/* A step may try any part of the pattern, and may copy every group's place. */
		pattern->step_cost =
		    1 + (source.length + translation.repeats * (1 + translation.listed)) / 32;
		if (fault == 0)
			return pattern;
		pcre2_get_error_message(fault, text, sizeof(text));
		why = (const char *)text;
	}
	*error = why == NULL
	    ? cel_halted(run)
	    : cel_fail(run, "the pattern \"%.*s\" is not valid: %s", CEL_EXCERPT(source), why);
	return NULL;
}

size_t
cel_pattern_groups(const struct cel_pattern *pattern)
{
	return pattern->groups;
}

static bool
charge_scan(struct cel_run *run, const struct cel_pattern *pattern, size_t length)
{
	return cel_charge(run, length * pattern->scan_cost / SCAN_BYTES);
}

/* Returns 0 to go on, and 1 to backtrack. */
static int
step(pcre2_callout_block *block, void *data)
{
	struct attempt *attempt = data;
	const size_t here = block->current_position, last = attempt->position;
	const struct cel_pattern *pattern = attempt->pattern;
	const uint32_t join = pattern->joins[block->pattern_position];

	if (!charge_scan(attempt->run, pattern, here > last ? here - last : 0) ||
	    !cel_charge(attempt->run, pattern->step_cost))
		return PCRE2_ERROR_CALLOUT;
	attempt->position = here;
	/* By now the steps have paid for the table. Without one, the cost is still bounded. */
	if (attempt->steps++ == 64 + attempt->states / 512 && attempt->states <= STATES_MAX)
		attempt->seen = calloc(attempt->states / 8 + 1, 1);
	if (attempt->seen == NULL || join == 0)
		return 0;

	const size_t state = here * pattern->join_count + join - 1;
	const uint8_t bit = (uint8_t)(1 << (state % 8));
	if (attempt->seen[state / 8] & bit)
		return 1;
	attempt->seen[state / 8] |= bit;
	return 0;
}

/* The text as UTF-8 of the same length. NULL if the run has halted. */
static const char *
make_subject(struct cel_run *run, const struct cel_pattern *pattern, struct slice text)
{
	/* A step is charged once it is over, and one may pass over the whole text. */
	if (!charge_scan(run, pattern, text.length))
		return NULL;
	if (cel_is_utf8(text))
		return text.data;

	char *copy = cel_allocate(run, text.length, 1);
	if (copy == NULL)
		return NULL;
	memcpy(copy, text.data, text.length);
	for (size_t i = 0, length; i < text.length; i += length) {
		length = cel_character_length(slice_after(text, i));
		if (length == 1 && (uint8_t)copy[i] >= 0x80)
			copy[i] = SUBSTITUTE;
	}
	return copy;
}

static bool
keep_groups(struct cel_run *run, struct cel_search *search, const PCRE2_SIZE *places)
{
	const size_t count = (size_t)search->pattern->groups + 1;

	if (search->groups == NULL &&
	    (search->groups = cel_allocate(run, count, sizeof(struct slice))) == NULL)
		return false;
	for (size_t i = 0; i < count; i++, places += 2) {
		const bool used = places[0] != PCRE2_UNSET;

		search->groups[i].data = used ? search->text.data + places[0] : NULL;
		search->groups[i].length = used ? places[1] - places[0] : 0;
	}
	return true;
}

static bool
match(struct cel_run *run, struct cel_search *search)
{
	const struct cel_pattern *pattern = search->pattern;
	struct attempt attempt = { run, pattern, .position = search->offset,
		.states = (search->text.length + 1) * pattern->join_count };
	pcre2_match_context *context = pcre2_match_context_create(NULL);
	pcre2_match_data *data = pcre2_match_data_create(pattern->groups + 1, NULL);

	if (context == NULL || data == NULL)
		log_fatal("out of memory");
	pcre2_set_callout(context, step, &attempt);
	pcre2_set_heap_limit(context, BACKTRACKING_KIB);
	pcre2_set_match_limit(context, UINT32_MAX);

	const pcre2_code *code = search->offset == 0 ? pattern->code : pattern->later_code;
	const int result = pcre2_match(code, (PCRE2_SPTR)search->subject, search->text.length,
	    search->offset, PCRE2_NO_UTF_CHECK, data, context);
	const bool found = result > 0 && keep_groups(run, search, pcre2_get_ovector_pointer(data));
	if (result < 0 && result != PCRE2_ERROR_NOMATCH)
		cel_halt(
		    run, "a pattern needs more memory than the limit of %d KiB", BACKTRACKING_KIB);
	free(attempt.seen);
	pcre2_match_data_free(data);
	pcre2_match_context_free(context);
	return found;
}

/* As in RE2, an empty match counts only if it does not touch the one before. */
bool
cel_search_next(struct cel_run *run, struct cel_search *search)
{
	const struct slice *groups = search->groups;
	const char *last_end = groups != NULL ? groups[0].data + groups[0].length : NULL;

	if (search->text.length == 0)
		search->text = SLICE("");
	if (search->subject == NULL &&
	    (search->subject = make_subject(run, search->pattern, search->text)) == NULL)
		return false;
	while (search->offset <= search->text.length && cel_charge(run, SEARCH_COST) &&
	    match(run, search)) {
		const struct slice whole = search->groups[0];

		search->offset = (size_t)(whole.data - search->text.data) + whole.length;
		if (whole.length > 0)
			return true;

		const struct slice rest = slice_after(search->text, search->offset);
		search->offset += rest.length > 0 ? cel_character_length(rest) : 1;
		if (whole.data != last_end)
			return true;
	}
	return false;
}
