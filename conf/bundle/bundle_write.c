/* From a policy to a signed bundle. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/bundle/bundle.h"
#include "conf/bundle/layout.h"
#include "conf/bundle/tarball.h"
#include "privsep/slice.h"

#define ESCAPE_LENGTH 6 /* \uXXXX */

/*
 * OPA hashes a JSON file as Go would write it again: sorted, with no spaces, with escapes in lower
 * case, and with U+2028 and U+2029 escaped. Written so, the file has that hash as it stands, and a
 * node can check it without parsing it.
 */
static int
append_canonical(struct buffer *text, const json_t *tree)
{
	char *dump = tree != NULL ? json_dumps(tree, JSON_COMPACT | JSON_SORT_KEYS) : NULL;

	if (dump == NULL)
		return -ENOMEM;
	for (char *next = dump; *next != '\0';) {
		size_t length = 1 + strcspn(next + 1, "\\\xe2");

		if (strncmp(next, "\xe2\x80\xa8", 3) == 0 ||
		    strncmp(next, "\xe2\x80\xa9", 3) == 0) {
			buffer_printf(text, "\\u202%c", next[2] == '\xa8' ? '8' : '9');
			next += 3;
			continue;
		}
		if (next[0] == '\\') {
			length = next[1] == 'u' ? ESCAPE_LENGTH : 2;
			for (size_t i = 2; i < length; i++)
				next[i] = slice_fold(next[i]);
		}
		buffer_append(text, next, length);
		next += length;
	}
	free(dump);
	return text->failed ? -ENOMEM : 0;
}

static int
write_manifest(const struct bundle_order *order, struct buffer *text)
{
	char revision[32];

	snprintf(revision, sizeof(revision), "%" PRIu64, order->revision);
	json_t *manifest =
	    json_pack("{s:s, s:[s], s:{s:{s:i, s:s*}}}", "revision", revision, "roots", DATA_ROOT,
	        "metadata", DATA_ROOT, "version", LAYOUT_VERSION, "node", order->selection.node);
	const int error = append_canonical(text, manifest);

	json_decref(manifest);
	return error;
}

static int
write_signatures(
    const struct bundle_order *order, const struct tarball_file *files, struct buffer *text)
{
	struct buffer payload = { 0 };

	buffer_printf(&payload, "{\"files\":[");
	for (size_t i = 0; i < FILE_SIGNATURES; i++) {
		char digest[SIGN_DIGEST_SIZE];

		sign_digest(files[i].contents, digest);
		buffer_printf(&payload,
		    "%s{\"name\":\"%s\",\"hash\":\"%s\",\"algorithm\":\"" LAYOUT_HASH "\"}",
		    i > 0 ? "," : "", files[i].name, digest);
	}
	int error = buffer_printf(&payload, "]}");

	buffer_printf(text, "{\"signatures\":[\"");
	if (error == 0)
		error =
		    sign_token(order->key, order->key_id != NULL ? order->key_id : order->key->id,
		        buffer_slice(&payload), text);
	buffer_free(&payload);
	return error != 0 ? error : buffer_printf(text, "\"]}\n");
}

int
bundle_write_data(const json_t *data, const struct bundle_order *order, struct buffer *archive)
{
	struct tarball_file files[FILE_COUNT] = LAYOUT_FILES;
	struct buffer manifest = { 0 }, rego = { 0 }, text = { 0 }, signatures = { 0 };
	int error;

	if ((error = write_manifest(order, &manifest)) != 0 ||
	    (error = data_append_rego(&rego)) != 0 || (error = append_canonical(&text, data)) != 0)
		goto done;
	files[FILE_MANIFEST].contents = buffer_slice(&manifest);
	files[FILE_REGO].contents = buffer_slice(&rego);
	files[FILE_DATA].contents = buffer_slice(&text);
	if ((error = write_signatures(order, files, &signatures)) != 0)
		goto done;
	files[FILE_SIGNATURES].contents = buffer_slice(&signatures);
	error = tarball_write(files, COUNT(files), archive);
done:
	buffer_free(&manifest);
	buffer_free(&rego);
	buffer_free(&text);
	buffer_free(&signatures);
	return error == 0 && buffer_length(archive) > BUNDLE_FILE_MAX ? -EFBIG : error;
}

int
bundle_write(const struct policy *policy, const struct bundle_order *order, struct buffer *archive,
    struct report *report)
{
	const struct place nowhere = { 0 };
	json_t *data = NULL;

	if (order->revision == 0 || order->revision > STAMP_REVISION_MAX) {
		report_error(
		    report, nowhere, "a revision is from 1 to %" PRIu64, STAMP_REVISION_MAX);
		return -ERANGE;
	}
	int error = data_write(policy, &order->selection, &data, report);
	if (error != 0)
		return error;
	error = bundle_write_data(data, order, archive);
	json_decref(data);
	if (error == -EFBIG)
		report_error(report, nowhere,
		    "a bundle is at most %zu MiB, and %zu MiB unpacked; select fewer workloads",
		    BUNDLE_FILE_MAX >> 20, TARBALL_UNPACKED_MAX >> 20);
	else if (error != 0)
		report_error(report, nowhere, "cannot make the bundle: %s", strerror(-error));
	return error;
}
