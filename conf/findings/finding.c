#include <stdio.h>
#include <stdlib.h>

#include <openssl/sha.h>

#include "conf/findings/finding.h"
#include "conf/findings/secrets.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define CUT_MARKER "..."

struct finding {
	struct finding_facts facts;
	size_t size;
	uint32_t starts[FINDING_TEXTS];
	char fingerprint[FINDING_FINGERPRINT_LENGTH + 1];
	char texts[];
};

/* Not the controls, nor the characters that break lines, reverse the text or cannot be seen. */
static bool
is_printable(uint32_t character)
{
	static const uint32_t ranges[][2] = { { 0, 0x1f }, { 0x7f, 0x9f }, { 0xad, 0xad },
		{ 0x61c, 0x61c }, { 0x180e, 0x180e }, { 0x200b, 0x200f }, { 0x2028, 0x202e },
		{ 0x2060, 0x206f }, { 0xfeff, 0xfeff }, { 0xfff9, 0xfffb }, { 0xe0000, 0xe0fff } };

	for (size_t i = 0; i < COUNT(ranges) && character >= ranges[i][0]; i++) {
		if (character <= ranges[i][1])
			return false;
	}
	return true;
}

/* The one point of redaction. Appends what may be shown of the text, and a NUL. */
static void
redact(struct buffer *shown, struct slice text, struct slice secret, bool is_list)
{
	static bool hidden[FINDING_TEXT_MAX];
	const size_t limit =
	    buffer_length(shown) + FINDING_TEXT_MAX - sizeof(SECRETS_MARKER) - sizeof(CUT_MARKER);
	size_t at = 0;

	text.length = text.length < FINDING_TEXT_MAX ? text.length : FINDING_TEXT_MAX;
	memset(hidden, 0, text.length);
	secrets_find(text, secret, hidden);
	if (is_list && text.length > 0 && text.data[text.length - 1] == '\0')
		text.length--;
	for (size_t length; at < text.length && buffer_length(shown) < limit; at += length) {
		uint32_t character;

		length = text_decode(slice_after(text, at), &character);
		if (hidden[at]) {
			for (length = 1; at + length < text.length && hidden[at + length];)
				length++;
			buffer_append_slice(shown, SLICE(SECRETS_MARKER));
		} else if (is_printable(character)) {
			buffer_append(shown, text.data + at, length);
		} else if (length = 1, is_list && text.data[at] == '\0') {
			buffer_append(shown, " ", 1);
		} else {
			buffer_printf(shown, "\\x%02x", (uint8_t)text.data[at]);
		}
	}
	if (at < text.length)
		buffer_append_slice(shown, SLICE(CUT_MARKER));
	buffer_append(shown, "", 1);
}

/* It covers only redacted texts, so it is no way to test a guess at a secret. */
static bool
take_fingerprint(struct finding *finding)
{
	const struct finding_facts *facts = &finding->facts;
	const uint8_t head[] = { (uint8_t)facts->behavior, facts->enforced, facts->inexact };
	const char *host = finding_text(finding, FINDING_HOST);
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct buffer key = { 0 };

	buffer_append(&key, head, sizeof(head));
	for (enum finding_text which = FINDING_POLICY; which <= FINDING_TARGET; which++)
		buffer_append(
		    &key, finding_text(finding, which), strlen(finding_text(finding, which)) + 1);
	if (facts->behavior == BEHAVIOR_PROTOCOL)
		buffer_append_slice(&key,
		    slice_of(host[0] != '\0' ? host : finding_text(finding, FINDING_ADDRESS)));
	const bool done = !key.failed &&
	    SHA256((const uint8_t *)buffer_slice(&key).data, buffer_length(&key), digest) != NULL;

	for (size_t i = 0; done && i < FINDING_FINGERPRINT_LENGTH; i++)
		finding->fingerprint[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
	buffer_free(&key);
	return done;
}

/* Takes the texts, which are redacted, each with its NUL. */
static struct finding *
assemble(const struct finding_facts *facts, struct buffer *texts)
{
	const size_t size = sizeof(struct finding) + buffer_length(texts);
	struct finding *finding = !texts->failed ? malloc(size) : NULL;

	if (finding != NULL) {
		*finding = (struct finding){ .facts = *facts, .size = size };
		memcpy(finding->texts, buffer_slice(texts).data, buffer_length(texts));
		for (enum finding_text which = 1; which < FINDING_TEXTS; which++)
			finding->starts[which] = finding->starts[which - 1] +
			    (uint32_t)strlen(finding_text(finding, which - 1)) + 1;
	}
	buffer_free(texts);
	if (finding == NULL || take_fingerprint(finding))
		return finding;
	free(finding);
	return NULL;
}

struct finding *
finding_make(const struct finding_draft *draft)
{
	struct finding_facts facts = draft->facts;
	struct buffer texts = { 0 };

	for (enum finding_text which = 0; which < FINDING_TEXTS; which++) {
		const size_t start = buffer_length(&texts);

		redact(&texts, draft->texts[which], draft->secret, which == FINDING_ARGUMENTS);
		if (which == FINDING_TARGET && !texts.failed)
			facts.inexact |= !slice_equal(
			    draft->texts[which], slice_of(buffer_slice(&texts).data + start));
	}
	return assemble(&facts, &texts);
}

struct finding *
finding_for_policy(const struct finding *finding, struct slice policy, bool enforced)
{
	const size_t rest = finding->starts[FINDING_POLICY + 1];
	struct finding_facts facts = finding->facts;
	struct buffer texts = { 0 };

	facts.enforced = enforced;
	redact(&texts, policy, SLICE(""), false);
	buffer_append(&texts, finding->texts + rest, finding->size - sizeof(*finding) - rest);
	return assemble(&facts, &texts);
}

struct finding *
finding_copy(const struct finding *finding)
{
	struct finding *copy = malloc(finding->size);

	return copy != NULL ? memcpy(copy, finding, finding->size) : NULL;
}

void
finding_free(struct finding *finding)
{
	free(finding);
}

const char *
finding_text(const struct finding *finding, enum finding_text which)
{
	return finding->texts + finding->starts[which];
}

const struct finding_facts *
finding_facts(const struct finding *finding)
{
	return &finding->facts;
}

const char *
finding_fingerprint(const struct finding *finding)
{
	return finding->fingerprint;
}

size_t
finding_size(const struct finding *finding)
{
	return finding->size;
}

void
finding_absorb(struct finding *finding, const struct finding *other)
{
	struct finding_facts *facts = &finding->facts;

	facts->count += other->facts.count;
	if (facts->count > FINDING_COUNT_MAX)
		facts->count = FINDING_COUNT_MAX;
	if (other->facts.first_ms < facts->first_ms)
		facts->first_ms = other->facts.first_ms;
	if (other->facts.last_ms > facts->last_ms)
		facts->last_ms = other->facts.last_ms;
}

static bool
is_advisory(const struct finding *finding)
{
	return finding->facts.behavior == BEHAVIOR_DNS && !finding->facts.enforced;
}

const char *
finding_verdict(const struct finding *finding)
{
	if (is_advisory(finding))
		return "unexpected";
	return finding->facts.enforced ? "deny" : "would_deny";
}

const char *
finding_result(const struct finding *finding)
{
	return is_advisory(finding) ? "warn" : "fail";
}

void
finding_describe(const struct finding *finding, struct buffer *text)
{
	static const char *const acts[BEHAVIORS] = { [BEHAVIOR_OPEN] = "opening",
		[BEHAVIOR_EXEC] = "executing",
		[BEHAVIOR_NETWORK] = "connecting to",
		[BEHAVIOR_PROTOCOL] = "the protocol",
		[BEHAVIOR_DNS] = "looking up" };
	const char *policy = finding_text(finding, FINDING_POLICY);
	const char *target = finding_text(finding, FINDING_TARGET);
	const char *outcome = finding->facts.enforced ? "was denied" : "would have been denied";

	buffer_printf(text, "%s %s %s by %s%s", acts[finding->facts.behavior],
	    target[0] != '\0' ? target : "what could not be read",
	    is_advisory(finding) ? "was not expected" : outcome,
	    policy[0] != '\0' ? "policy " : "a policy that is not known", policy);
}
