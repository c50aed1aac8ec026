#include <stdio.h>
#include <string.h>

#include "conf/image/fault.h"
#include "conf/image/index.h"
#include "privsep/buffer.h"

#define LISTED_MAX 500 /* bytes of names in one error */

/* From worst to best. */
enum fit {
	FIT_NONE,
	FIT_VARIANT, /* it needs more than the architecture's baseline */
	FIT_UNSAID,
	FIT_EXACT,
};

static bool
is_unsaid_or(const json_t *object, const char *key, const char *value)
{
	return document_text(object, key)[0] == '\0' ||
	    strcmp(document_text(object, key), value) == 0;
}

bool
index_runs_here(const json_t *platform)
{
	return is_unsaid_or(platform, "os", "linux") &&
	    is_unsaid_or(platform, "architecture", INDEX_ARCHITECTURE);
}

/* The fullest comes first. Any may be "", and NULL follows the last. */
static const char *
name_at(const json_t *entry, size_t place)
{
	static const char *const keys[] = { "io.containerd.image.name",
		"org.opencontainers.image.ref.name" };
	const json_t *tags = json_object_get(entry, "RepoTags");

	if (json_array_size(tags) > 0)
		return json_string_value(json_array_get(tags, place));
	return place < COUNT(keys)
	    ? document_text(json_object_get(entry, "annotations"), keys[place])
	    : NULL;
}

static const char *
name_of(const json_t *entry)
{
	const char *name;

	for (size_t i = 0; (name = name_at(entry, i)) != NULL; i++) {
		if (name[0] != '\0')
			return name;
	}
	return "";
}

bool
index_has_tag(const json_t *entry, const char *tag)
{
	const size_t length = strlen(tag);
	const char *name;

	for (size_t i = 0; length > 0 && (name = name_at(entry, i)) != NULL; i++) {
		const char *end = strlen(name) >= length ? name + strlen(name) - length : NULL;

		if (end != NULL && strcmp(end, tag) == 0 &&
		    (end == name || end[-1] == ':' || end[-1] == '/'))
			return true;
	}
	return length == 0;
}

void
index_saved_digest(const json_t *entry, char digest[DIGEST_SIZE])
{
	const char *name = document_text(entry, "Config");

	while (strpbrk(name, "/:") != NULL)
		name = strpbrk(name, "/:") + 1;
	snprintf(digest, DIGEST_SIZE, "sha256:%.*s", (int)strcspn(name, "."), name);
	if (!digest_is_valid(digest))
		digest[0] = '\0';
}

static enum fit
judge(const json_t *entry)
{
	const json_t *platform = json_object_get(entry, "platform");
	const json_t *notes = json_object_get(entry, "annotations");

	/* Signatures and attestations lie beside the images that they speak of. */
	if (!index_runs_here(platform) ||
	    !is_unsaid_or(entry, "artifactType", "application/vnd.oci.image.config.v1+json") ||
	    json_object_get(notes, "io.containerd.manifest.subject") != NULL)
		return FIT_NONE;
	if (!json_is_object(platform))
		return FIT_UNSAID;
	return is_unsaid_or(platform, "variant", INDEX_VARIANT) ? FIT_EXACT : FIT_VARIANT;
}

static bool
are_rivals(const json_t *one, const json_t *other)
{
	if (strcmp(document_text(one, "digest"), document_text(other, "digest")) == 0 &&
	    strcmp(document_text(one, "Config"), document_text(other, "Config")) == 0)
		return false;
	return strcmp(name_of(one), name_of(other)) != 0 ||
	    (judge(one) == FIT_UNSAID && judge(other) == FIT_UNSAID);
}

static const json_t *
find_best(const json_t *entries, const char *tag, bool *ambiguous)
{
	const json_t *best = NULL, *entry;
	size_t i;

	*ambiguous = false;
	json_array_foreach (entries, i, entry) {
		if (!index_has_tag(entry, tag) || judge(entry) == FIT_NONE)
			continue;
		*ambiguous |= best != NULL && are_rivals(best, entry);
		if (best == NULL || judge(entry) > judge(best))
			best = entry;
	}
	return best;
}

static void
list_entries(const json_t *entries, struct buffer *list)
{
	const json_t *entry;
	size_t i;

	buffer_printf(list, "%s", json_array_size(entries) == 0 ? "nothing" : "");
	for (i = 0; buffer_length(list) < LISTED_MAX && (entry = json_array_get(entries, i)); i++) {
		const json_t *platform = json_object_get(entry, "platform");
		const char *name = name_of(entry);

		buffer_printf(list, "%s%.150s", i > 0 ? ", " : "",
		    name[0] != '\0' ? name
		                    : document_text(entry,
		                          json_object_get(entry, "Config") ? "Config" : "digest"));
		if (platform != NULL)
			buffer_printf(list, " (%.32s/%.32s)", document_text(platform, "os"),
			    document_text(platform, "architecture"));
	}
	if (i < json_array_size(entries))
		buffer_printf(list, ", and %zu more", json_array_size(entries) - i);
}

const json_t *
index_choose(const json_t *entries, const char *tag)
{
	struct buffer list = { 0 };
	bool ambiguous, still;
	const json_t *best = find_best(entries, tag, &ambiguous);

	if (best != NULL && !ambiguous)
		return best;
	best = tag[0] == '\0' ? find_best(entries, "latest", &still) : NULL;
	if (best != NULL && !still)
		return best;
	list_entries(entries, &list);
	const char *names = list.failed ? "" : buffer_slice(&list).data;

	if (ambiguous)
		fault_record("several images fit; choose with :TAG or @DIGEST among %s", names);
	else
		fault_record("there is no image for " INDEX_PLATFORM "%s%.128s; there is %s",
		    tag[0] != '\0' ? " with the tag " : "", tag, names);
	buffer_free(&list);
	return NULL;
}
