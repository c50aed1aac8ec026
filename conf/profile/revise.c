/* Approving a file again: which revision comes next, and keeping the text that people wrote. */
#include <sys/param.h>

#include "conf/profile/profile.h"
#include "privsep/slice.h"

static bool
same_meaning(const struct profile *one, const struct profile *other)
{
	char digests[2][SIGN_DIGEST_SIZE];

	profile_digest(one, digests[0]);
	profile_digest(other, digests[1]);
	return strcmp(digests[0], digests[1]) == 0;
}

bool
profile_is_claimed(const struct profile *profile, enum profile_role role)
{
	struct profile_claim claim;

	for (size_t i = 0; i < profile->signature_count; i++) {
		if (profile_read_claim(profile, i, &claim) == 0 && claim.current &&
		    claim.role == role)
			return true;
	}
	return false;
}

bool
profile_is_signed(const struct profile *profile)
{
	return profile_is_claimed(profile, PROFILE_OWNER) ||
	    profile_is_claimed(profile, PROFILE_SECURITY);
}

static void
adopt_signatures(struct profile *profile, const struct profile *other)
{
	if (profile->revision != other->revision || !profile_is_signed(profile))
		profile->signature_count = 0;
	profile->revision = other->revision;
	for (size_t i = 0; i < other->signature_count; i++) {
		size_t at = 0;

		while (at < profile->signature_count &&
		    strcmp(profile->signatures[at], other->signatures[i]) != 0)
			at++;
		if (at == profile->signature_count && at < PROFILE_SIGNATURES_MAX)
			profile->signatures[profile->signature_count++] =
			    arena_text(&profile->arena, slice_of(other->signatures[i]));
	}
}

int
profile_revise(struct profile *profile, const struct profile *replaced, uint32_t wanted)
{
	const bool joins = replaced->revision >= profile->revision && profile_is_signed(replaced) &&
	    same_meaning(profile, replaced);
	const uint32_t last = MAX(profile->revision, replaced->revision);

	if (joins)
		adopt_signatures(profile, replaced);
	if (profile_is_signed(profile) && (joins || profile->revision > replaced->revision) &&
	    (wanted == 0 || wanted == last))
		return 0;
	if (last == UINT32_MAX || (wanted != 0 && wanted <= last))
		return -ERANGE;
	profile->revision = wanted != 0 ? wanted : last + 1;
	profile->signature_count = 0;
	return 0;
}

static struct slice
take_line(struct slice *text)
{
	const char *end = memchr(text->data, '\n', text->length);
	const struct slice line = { text->data,
		end != NULL ? (size_t)(end - text->data) + 1 : text->length };

	*text = slice_after(*text, line.length);
	return line;
}

static void
replace_approval(const struct profile *profile, struct slice rest, struct buffer *text)
{
	static const char key[] = "approval:";
	const char *newline = memmem(rest.data, rest.length, "\r\n", 2) != NULL ? "\r\n" : "\n";
	bool inside = false, ended = true;

	while (rest.length > 0) {
		const struct slice line = take_line(&rest);
		const bool blank = line.data[0] == '\r' || line.data[0] == '\n';

		if (line.data[0] != ' ' && line.data[0] != '#' && !blank)
			inside =
			    line.length >= strlen(key) && memcmp(line.data, key, strlen(key)) == 0;
		if (!inside || line.data[0] == '#' || blank) {
			buffer_append_slice(text, line);
			ended = line.data[line.length - 1] == '\n';
		}
	}
	buffer_printf(text, "%s", ended ? "" : newline);
	profile_write_approval(profile, text, newline);
}

void
profile_rewrite(const struct profile *profile, struct slice original, struct buffer *text)
{
	struct profile again = { 0 };
	struct report report = { 0 };
	struct buffer edited = { 0 };

	replace_approval(profile, original, &edited);
	if (profile_read(&again, NULL, buffer_slice(&edited), &report) == 0 &&
	    again.revision == profile->revision &&
	    again.signature_count == profile->signature_count && same_meaning(profile, &again))
		buffer_append_slice(text, buffer_slice(&edited));
	else
		profile_write(profile, text);
	buffer_free(&edited);
	report_free(&report);
	profile_free(&again);
}
