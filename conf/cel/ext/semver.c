/* Semantic Versioning 2.0.0. */
#include <inttypes.h>
#include <stdio.h>

#include "conf/cel/ext/internal.h"

#define TEXT_MAX 256 /* bytes */

enum {
	MAJOR,
	MINOR,
	PATCH,
	NUMBERS
};

struct version {
	int64_t numbers[NUMBERS];
	struct slice prerelease, build; /* the data is NULL for none */
};

static bool
is_number(struct slice text)
{
	return text.length > 0 && cel_span(text, DIGITS) == text.length;
}

static bool
is_padded(struct slice text)
{
	return is_number(text) && text.length > 1 && text.data[0] == '0';
}

static bool
are_identifiers(struct slice rest, bool may_pad)
{
	while (rest.data != NULL) {
		struct slice word = rest;

		rest = cel_cut(&word, '.');
		if (word.length == 0 || cel_span(word, LOWER UPPER DIGITS "-") < word.length ||
		    (!may_pad && is_padded(word)))
			return false;
	}
	return true;
}

static bool
read_number(struct slice word, int64_t *number)
{
	for (size_t i = 0; i < word.length; i++) {
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, word.data[i] - '0', number))
			return false;
	}
	return is_number(word);
}

/* A loose one may start with v, pad its numbers with zeros, or be just one or two numbers. */
static const char *
parse(struct slice text, bool loose, struct version *version)
{
	static const char shape[] = "write MAJOR.MINOR.PATCH, as in 1.20.3";
	size_t count = 0;

	*version = (struct version){ 0 };
	if (text.length > TEXT_MAX)
		return "it is over 256 bytes long";
	if (loose)
		cel_skip(&text, 'v');
	version->build = cel_cut(&text, '+');
	version->prerelease = cel_cut(&text, '-');
	do {
		struct slice word = text;

		text = cel_cut(&word, '.');
		if (count == NUMBERS || !read_number(word, &version->numbers[count++]))
			return shape;
		if (!loose && is_padded(word))
			return "a number starts with 0";
	} while (text.data != NULL);
	if (count < NUMBERS &&
	    (!loose || version->build.data != NULL || version->prerelease.data != NULL))
		return shape;
	if (!are_identifiers(version->prerelease, false) || !are_identifiers(version->build, true))
		return "what follows - or + must be words of letters, digits and -, between dots";
	return NULL;
}

/* Numbers come first, by value; then words, in the order of ASCII. */
static int
compare_identifiers(struct slice one, struct slice other)
{
	const int longer = (int)one.length - (int)other.length;

	if (is_number(one) != is_number(other))
		return is_number(one) ? -1 : 1;
	if (is_number(one) && longer != 0)
		return longer;
	const int order = memcmp(one.data, other.data, longer < 0 ? one.length : other.length);

	return order != 0 ? order : longer;
}

static int
compare_versions(const struct version *one, const struct version *other)
{
	struct slice left = one->prerelease, right = other->prerelease;

	for (size_t i = 0; i < NUMBERS; i++) {
		if (one->numbers[i] != other->numbers[i])
			return one->numbers[i] < other->numbers[i] ? -1 : 1;
	}
	if (left.data == NULL || right.data == NULL)
		return (left.data == NULL) - (right.data == NULL);
	while (left.data != NULL && right.data != NULL) {
		struct slice first = left, second = right;

		left = cel_cut(&first, '.');
		right = cel_cut(&second, '.');
		const int order = compare_identifiers(first, second);

		if (order != 0)
			return order;
	}
	return (left.data != NULL) - (right.data != NULL);
}

static bool
equal(struct cel_run *run, const void *one, const void *other)
{
	const struct version *first = one, *second = other;

	return memcmp(first->numbers, second->numbers, sizeof(first->numbers)) == 0 &&
	    slice_equal(first->prerelease, second->prerelease);
}

static struct cel_value
show(struct cel_run *run, const void *data)
{
	const struct version *version = data;
	struct cel_builder text = { 0 };
	char numbers[64];

	snprintf(numbers, sizeof(numbers), "%" PRId64 ".%" PRId64 ".%" PRId64,
	    version->numbers[MAJOR], version->numbers[MINOR], version->numbers[PATCH]);
	cel_add_text(run, &text, slice_of(numbers));
	if (version->prerelease.data != NULL && cel_add_character(run, &text, '-'))
		cel_add_text(run, &text, version->prerelease);
	if (version->build.data != NULL && cel_add_character(run, &text, '+'))
		cel_add_text(run, &text, version->build);
	return cel_string(cel_built_text(&text));
}

static const struct cel_class class = { .name = "kubernetes.Semver", .equal = equal, .show = show };

static struct cel_value
make(const struct cel_call *call)
{
	const struct slice text = call->arguments[0].text;
	struct version version;

	if (!cel_charge(call->run, text.length))
		return HALTED;
	const char *fault = parse(text, call->count > 1 && call->arguments[1].boolean, &version);

	if (fault != NULL || call->variant == PARSE_TEST)
		return cel_refusal(call, "a semantic version", fault);
	return cel_new_object(call->run, &class, &version, sizeof(version));
}

static struct cel_value
get(const struct cel_call *call)
{
	const struct version *version = call->arguments[0].object.data;

	return cel_int(version->numbers[call->variant]);
}

static struct cel_value
compare(const struct cel_call *call)
{
	const struct version *one = call->arguments[0].object.data;
	const struct version *other = call->arguments[1].object.data;

	cel_charge(call->run, one->prerelease.length + other->prerelease.length);
	return cel_ordering(call, compare_versions(one, other));
}

#define SEMVER "kubernetes.Semver"

static const struct cel_overload overloads[] = {
	CEL_OVERLOAD("semver(string) " SEMVER, make),
	CEL_OVERLOAD("semver(string, bool) " SEMVER, make),
	CEL_OVERLOAD("isSemver(string) bool", make, .variant = PARSE_TEST),
	CEL_OVERLOAD("isSemver(string, bool) bool", make, .variant = PARSE_TEST),
	CEL_OVERLOAD(SEMVER ".major() int", get, .variant = MAJOR),
	CEL_OVERLOAD(SEMVER ".minor() int", get, .variant = MINOR),
	CEL_OVERLOAD(SEMVER ".patch() int", get, .variant = PATCH),
	CEL_OVERLOAD(SEMVER ".compareTo(" SEMVER ") int", compare, .variant = ORDER_COMPARE),
	CEL_OVERLOAD(SEMVER ".isLessThan(" SEMVER ") bool", compare, .variant = ORDER_IS_LESS),
	CEL_OVERLOAD(
	    SEMVER ".isGreaterThan(" SEMVER ") bool", compare, .variant = ORDER_IS_GREATER),
};

static const struct cel_class *const classes[] = { &class };

const struct cel_library cel_semver_library = { LIBRARY(overloads), CLASSES(classes) };
