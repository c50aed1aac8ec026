/* Each step may rely on those before it. Only the archive and the token are read unproven. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conf/bundle/bundle.h"
#include "conf/bundle/layout.h"
#include "conf/bundle/tarball.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SIGNATURES_MAX 16384

_Static_assert(STAMP_DIGEST_SIZE == SIGN_DIGEST_SIZE && STAMP_SIGNER_SIZE == SIGN_ID_SIZE,
    "a stamp holds what signing gives");

struct reading {
	struct slice archive;
	const struct bundle_demand *demand;
	struct bundle *bundle;
	struct buffer unpacked, payload;
	struct tarball_file files[FILE_COUNT];
	char digests[FILE_SIGNATURES][SIGN_DIGEST_SIZE];
	json_t *signatures, *claims, *manifest, *data;
};

static enum bundle_result refuse(const struct reading *reading, enum bundle_result result,
    const char *format, ...) PRINTF_LIKE(3, 4);

static enum bundle_result
refuse(const struct reading *reading, enum bundle_result result, const char *format, ...)
{
	char *why = reading->bundle->why;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why, BUNDLE_WHY_SIZE, format, arguments);
	va_end(arguments);
	why[strcspn(why, "\n")] = '\0';
	for (; *why != '\0'; why++) {
		if (*why < ' ' || *why > '~')
			*why = '?';
	}
	return result;
}

static json_t *
parse(struct slice text)
{
	return json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL);
}

static enum bundle_result
unpack(struct reading *reading)
{
	enum bundle_result result = BUNDLE_GOOD;
	struct buffer why = { 0 };

	if (reading->archive.length > BUNDLE_FILE_MAX)
		return refuse(
		    reading, BUNDLE_MALFORMED, "it is larger than %zu MiB", BUNDLE_FILE_MAX >> 20);
	if (tarball_read(reading->archive, reading->files, FILE_COUNT, &reading->unpacked, &why) !=
	    0)
		result = refuse(reading, BUNDLE_MALFORMED, "%s", buffer_slice(&why).data);
	buffer_free(&why);
	for (size_t i = 0; result == BUNDLE_GOOD && i < FILE_SIGNATURES; i++) {
		const struct tarball_file *file = &reading->files[i];

		if (file->contents.data == NULL)
			return refuse(reading, BUNDLE_MALFORMED, "it lacks %s", file->name);
		sign_digest(file->contents, reading->digests[i]);
	}
	sign_digest((struct slice){ (const char *)reading->digests, sizeof(reading->digests) },
	    reading->bundle->stamp.digest);
	return result;
}

static enum bundle_result
check_signature(struct reading *reading)
{
	const struct slice text = reading->files[FILE_SIGNATURES].contents;
	const struct sign_keys *keys = reading->demand->keys;
	const struct sign_key *signer = NULL;
	const char *token;

	if (text.data == NULL)
		return refuse(reading, BUNDLE_FORGED, "it has no signature");
	reading->signatures = text.length <= SIGNATURES_MAX ? parse(text) : NULL;
	if (json_unpack(reading->signatures, "{s:[s!]!}", "signatures", &token) != 0)
		return refuse(
		    reading, BUNDLE_FORGED, ".signatures.json does not hold just one signature");
	const char *fault = keys != NULL
	    ? sign_verify(keys, slice_of(token), &reading->payload, &signer)
	    : sign_peek(slice_of(token), &reading->payload);
	if (fault != NULL)
		return refuse(reading, BUNDLE_FORGED, "bad signature: %s", fault);
	if (signer != NULL)
		memcpy(reading->bundle->stamp.signer, signer->id, SIGN_ID_SIZE);
	return BUNDLE_GOOD;
}

static const char *
signed_digest(json_t *list, const char *wanted)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *name, *digest, *algorithm;

		if (json_unpack(json_array_get(list, i), "{s:s, s:s, s:s}", "name", &name, "hash",
		        &digest, "algorithm", &algorithm) == 0 &&
		    strcmp(name, wanted) == 0 && strcmp(algorithm, LAYOUT_HASH) == 0)
			return digest;
	}
	return NULL;
}

static enum bundle_result
check_files(struct reading *reading)
{
	reading->claims = parse(buffer_slice(&reading->payload));
	json_t *list = json_object_get(reading->claims, "files");

	for (size_t i = 0; i < FILE_SIGNATURES; i++) {
		const char *name = reading->files[i].name, *digest = signed_digest(list, name);

		if (digest == NULL)
			return refuse(
			    reading, BUNDLE_FORGED, "its signature does not cover %s", name);
		if (strcmp(digest, reading->digests[i]) != 0)
			return refuse(
			    reading, BUNDLE_FORGED, "%s does not match its signature", name);
	}
	if (json_array_size(list) != FILE_SIGNATURES)
		return refuse(reading, BUNDLE_FORGED, "its signature covers files that it lacks");
	return BUNDLE_GOOD;
}

static enum bundle_result
read_manifest(struct reading *reading)
{
	struct bundle *bundle = reading->bundle;
	const char *revision, *node = "";
	json_int_t version;
	json_t *ours;

	reading->manifest = parse(reading->files[FILE_MANIFEST].contents);
	if (json_unpack(reading->manifest, "{s:{s:o}}", "metadata", DATA_ROOT, &ours) != 0 ||
	    json_unpack(ours, "{s:I}", "version", &version) != 0)
		return refuse(reading, BUNDLE_INVALID, "novactl policy compile did not make it");
	if (version != LAYOUT_VERSION)
		return refuse(reading, BUNDLE_INVALID,
		    "its format is version %" JSON_INTEGER_FORMAT ", and only %d is known here",
		    version, LAYOUT_VERSION);
	if (json_unpack(ours, "{s:I, s?s!}", "version", &version, "node", &node) != 0 ||
	    strlen(node) >= sizeof(bundle->node) ||
	    json_unpack(reading->manifest, "{s:s}", "revision", &revision) != 0 ||
	    word_number(slice_of(revision), &bundle->stamp.revision) != 0 ||
	    bundle->stamp.revision == 0 || bundle->stamp.revision > STAMP_REVISION_MAX)
		return refuse(reading, BUNDLE_INVALID, ".manifest has no sound node and revision");
	snprintf(bundle->node, sizeof(bundle->node), "%s", node);
	return BUNDLE_GOOD;
}

static enum bundle_result
check_place(struct reading *reading)
{
	const char *ours = reading->demand->node, *theirs = reading->bundle->node;

	if (ours == NULL || theirs[0] == '\0' ||
	    slice_equal_folded(slice_of(ours), slice_of(theirs)))
		return BUNDLE_GOOD;
	return refuse(
	    reading, BUNDLE_MISPLACED, "it is for the node %s, and this is %s", theirs, ours);
}

static enum bundle_result
check_revision(struct reading *reading)
{
	const struct bundle_stamp *newest = reading->demand->newest;
	const struct bundle_stamp *stamp = &reading->bundle->stamp;

	if (newest == NULL || stamp->revision > newest->revision)
		return BUNDLE_GOOD;
	if (stamp->revision < newest->revision)
		return refuse(reading, BUNDLE_OLDER,
		    "its revision, %" PRIu64 ", is older than %" PRIu64
		    "; to go back, compile the old policy with a higher --revision",
		    stamp->revision, newest->revision);
	if (strcmp(stamp->digest, newest->digest) != 0)
		return refuse(reading, BUNDLE_CONFLICTING,
		    "revision %" PRIu64 " had other contents; compile it with a higher --revision",
		    stamp->revision);
	return BUNDLE_GOOD;
}

static enum bundle_result
read_policy(struct reading *reading)
{
	struct bundle *bundle = reading->bundle;
	const char *domain = reading->demand->trust_domain;
	struct report report = { 0 };

	if ((reading->data = parse(reading->files[FILE_DATA].contents)) == NULL)
		return refuse(reading, BUNDLE_INVALID, "data.json is not JSON");
	const int error = data_read(reading->data, &bundle->policy, &report);
	const struct slice lines = buffer_slice(&report.lines);

	if (error != 0)
		refuse(reading, BUNDLE_INVALID, "%.*s", (int)lines.length, lines.data);
	report_free(&report);
	if (error != 0)
		return BUNDLE_INVALID;
	snprintf(bundle->trust_domain, sizeof(bundle->trust_domain), "%s",
	    data_trust_domain(reading->data));
	if (domain != NULL && strcmp(domain, bundle->trust_domain) != 0)
		return refuse(reading, BUNDLE_MISPLACED,
		    "it is for the trust domain %s; compile it with --trust-domain %s",
		    bundle->trust_domain, domain);
	return BUNDLE_GOOD;
}

enum bundle_result
bundle_read(struct slice archive, const struct bundle_demand *demand, struct bundle *bundle)
{
	static enum bundle_result (*const steps[])(struct reading *) = { unpack, check_signature,
		check_files, read_manifest, check_place, check_revision, read_policy };
	struct reading reading = {
		.archive = archive, .demand = demand, .bundle = bundle, .files = LAYOUT_FILES
	};
	enum bundle_result result = BUNDLE_GOOD;

	*bundle = (struct bundle){ 0 };
	for (size_t i = 0; i < COUNT(steps) && result == BUNDLE_GOOD; i++)
		result = steps[i](&reading);
	if (result != BUNDLE_GOOD) {
		policy_free(bundle->policy);
		bundle->policy = NULL;
	}
	json_decref(reading.signatures);
	json_decref(reading.claims);
	json_decref(reading.manifest);
	json_decref(reading.data);
	buffer_free(&reading.unpacked);
	buffer_free(&reading.payload);
	return result;
}
