#include <stdio.h>
#include <string.h>

#include "conf/image/fault.h"
#include "conf/image/index.h"
#include "conf/image/manifest.h"
#include "conf/image/protocol.h"
#include "conf/yaml/mark.h"
#include "privsep/slice.h"

static uint32_t documents_read;

static int
load(struct descriptor *file, json_t **document)
{
	const char *title = file->digest[0] != '\0' ? file->digest : file->name;
	struct buffer contents = { 0 };
	json_error_t problem;

	*document = NULL;
	if (++documents_read > MANIFEST_DOCUMENTS_MAX)
		return FAULT("over %d indexes lie on the way to the image", MANIFEST_DOCUMENTS_MAX);
	int error = source_read(file, &contents);
	struct slice text = buffer_slice(&contents);

	text = mark_skip(text);
	if (error == 0)
		*document = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, &problem);
	if (error == 0 && *document == NULL)
		error = FAULT("%s:%d:%d: %s", title, problem.line, problem.column, problem.text);
	buffer_free(&contents);
	return error;
}

static int
read_descriptor(const json_t *object, const char *place, struct descriptor *file)
{
	const char *digest = document_text(object, "digest");
	const json_t *size = json_object_get(object, "size");

	if (!digest_is_valid(digest))
		return FAULT("%s: \"%.150s\" is not a digest: expected sha256: or sha512:, and "
		             "lower-case hexadecimal",
		    place, digest);
	if (!json_is_integer(size) || json_integer_value(size) < 0)
		return FAULT("%s: the size of %s must be a whole number", place, digest);
	snprintf(file->digest, sizeof(file->digest), "%s", digest);
	snprintf(file->name, sizeof(file->name), "blobs/%.*s/%s", DIGEST_PREFIX_LENGTH - 1, digest,
	    digest + DIGEST_PREFIX_LENGTH);
	file->size = json_integer_value(size);
	return 0;
}

/* Docker takes one string for a list of one. */
static int
read_texts(const json_t *config, const char *key, json_t **texts)
{
	json_t *value = json_object_get(json_object_get(config, "config"), key);

	if (value == NULL || json_is_null(value))
		return 0;
	*texts = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
	if (json_array_size(*texts) > UNPACK_TEXTS_MAX)
		return FAULT("the config's %s has over %d items", key, UNPACK_TEXTS_MAX);
	for (size_t i = 0; i < json_array_size(*texts); i++) {
		const json_t *text = json_array_get(*texts, i);

		if (!json_is_string(text) || json_string_length(text) >= UNPACK_TEXT_SIZE)
			return FAULT("the config's %s must hold strings, each under 64 KiB", key);
	}
	return 0;
}

static int
read_config(struct manifest *manifest, const json_t *config, const char *place)
{
	const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");

	if (!json_is_object(json_object_get(config, "rootfs")))
		return FAULT("config %s has no rootfs, so this is not an image to run", place);
	if (!index_runs_here(config))
		return FAULT("the image is for %.32s/%.32s, and this node is " INDEX_PLATFORM,
		    document_text(config, "os"), document_text(config, "architecture"));
	if (json_array_size(diff_ids) != manifest->layer_count)
		return FAULT("config %s has %zu digests in diff_ids, for %zu layers", place,
		    json_array_size(diff_ids), manifest->layer_count);
	for (size_t i = 0; i < manifest->layer_count; i++) {
		const char *diff_id = json_string_value(json_array_get(diff_ids, i));

		if (!digest_is_valid(diff_id))
			return FAULT(
			    "config %s: item %zu of diff_ids is not a digest", place, i + 1);
		snprintf(manifest->layers[i].diff_id, DIGEST_SIZE, "%s", diff_id);
	}
	if (read_texts(config, "Env", &manifest->variables) != 0 ||
	    read_texts(config, "Entrypoint", &manifest->entrypoint) != 0 ||
	    read_texts(config, "Cmd", &manifest->command) != 0)
		return -EINVAL;
	return read_texts(config, "WorkingDir", &manifest->workdir);
}

static int
load_config(struct manifest *manifest, struct descriptor *file)
{
	json_t *config;
	int error = load(file, &config);

	if (error == 0)
		error = read_config(manifest, config, file->digest);
	json_decref(config);
	return error;
}

static int
count_layers(struct manifest *manifest, const json_t *layers)
{
	if (json_array_size(layers) > MANIFEST_LAYERS_MAX)
		return FAULT("the image has over %d layers", MANIFEST_LAYERS_MAX);
	manifest->layer_count = json_array_size(layers);
	return 0;
}

static int
read_manifest(struct manifest *manifest, const json_t *document)
{
	const json_t *layers = json_object_get(document, "layers");
	struct descriptor config;

	if (json_object_get(document, "config") == NULL)
		return FAULT("%s is neither an index nor an image's manifest", manifest->digest);
	int error = count_layers(manifest, layers);
	for (size_t i = 0; error == 0 && i < manifest->layer_count; i++) {
		const json_t *layer = json_array_get(layers, i);
		const char *type = document_text(layer, "mediaType");

		error = read_descriptor(layer, manifest->digest, &manifest->layers[i].file);
		if (error == 0 && type[0] != '\0' &&
		    (strstr(type, ".tar") == NULL || strstr(type, "encrypted") != NULL))
			error = FAULT("layer %s is of type %.100s, which cannot be unpacked",
			    manifest->layers[i].file.digest, type);
	}
	if (error == 0)
		error =
		    read_descriptor(json_object_get(document, "config"), manifest->digest, &config);
	return error != 0 ? error : load_config(manifest, &config);
}

/* From an entry of the index at "place", through any further indexes, to this platform's image. */
static int
descend(struct manifest *manifest, const json_t *entry, const char *place)
{
	struct descriptor file;
	json_t *document = NULL;
	int error = read_descriptor(entry, place, &file);

	if (error == 0)
		error = load(&file, &document);
	const json_t *entries = json_object_get(document, "manifests");

	if (error == 0 && entries != NULL) {
		entry = index_choose(entries, "");
		error = entry != NULL ? descend(manifest, entry, file.digest) : -EINVAL;
	} else if (error == 0) {
		memcpy(manifest->digest, file.digest, DIGEST_SIZE);
		error = read_manifest(manifest, document);
	}
	json_decref(document);
	return error;
}

/* Gives -ENOENT, with no fault, if no entry with that tag leads to that digest. */
static int
search(struct manifest *manifest, const json_t *entries, const char *tag, const char *digest,
    const char *place)
{
	const json_t *entry;
	int error = -ENOENT;
	size_t i;

	json_array_foreach (entries, i, entry) {
		if (index_has_tag(entry, tag) &&
		    strcmp(document_text(entry, "digest"), digest) == 0)
			return descend(manifest, entry, place);
	}
	for (i = 0; error == -ENOENT && (entry = json_array_get(entries, i)) != NULL; i++) {
		const char *type = document_text(entry, "mediaType");
		struct descriptor file;
		json_t *document;

		if (!index_has_tag(entry, tag) ||
		    (strstr(type, ".index.") == NULL && strstr(type, ".list.") == NULL))
			continue;
		if (read_descriptor(entry, place, &file) != 0 || load(&file, &document) != 0)
			return -EINVAL;
		error = search(
		    manifest, json_object_get(document, "manifests"), "", digest, file.digest);
		json_decref(document);
	}
	return error;
}

static int
name_file(const json_t *name, struct descriptor *file)
{
	if (!json_is_string(name) || json_string_length(name) >= sizeof(file->name))
		return FAULT("manifest.json: Config and Layers must name files");
	*file = (struct descriptor){ .size = -1 };
	snprintf(file->name, sizeof(file->name), "%s", json_string_value(name));
	return 0;
}

/* Such an archive has no manifest. It promises the config's digest by the name of its file. */
static int
read_saved(struct manifest *manifest, const json_t *entry, const char *digest)
{
	const json_t *layers = json_object_get(entry, "Layers");
	struct descriptor config;
	int error = count_layers(manifest, layers);

	for (size_t i = 0; error == 0 && i < manifest->layer_count; i++)
		error = name_file(json_array_get(layers, i), &manifest->layers[i].file);
	if (error != 0 || name_file(json_object_get(entry, "Config"), &config) != 0)
		return -EINVAL;
	index_saved_digest(entry, config.digest);
	if (digest[0] != '\0' && strcmp(digest, config.digest) != 0)
		return -ENOENT;
	error = load_config(manifest, &config);
	memcpy(manifest->digest, config.digest, DIGEST_SIZE);
	return error;
}

static int
choose(struct manifest *manifest, const json_t *entries, bool saved, const char *tag,
    const char *digest)
{
	const json_t *entry;
	int error = -ENOENT;

	if (digest[0] == '\0') {
		entry = index_choose(entries, tag);
		if (entry == NULL)
			return -EINVAL;
		return saved ? read_saved(manifest, entry, "")
		             : descend(manifest, entry, "index.json");
	}
	if (!saved)
		return search(manifest, entries, tag, digest, "index.json");
	for (size_t i = 0; error == -ENOENT && (entry = json_array_get(entries, i)) != NULL; i++)
		error = index_has_tag(entry, tag) ? read_saved(manifest, entry, digest) : -ENOENT;
	return error;
}

int
manifest_load(struct manifest *manifest, const char *tag, const char *digest)
{
	const bool saved = !source_has("index.json") && source_has("manifest.json");
	struct descriptor file = { .size = -1 };
	json_t *document;

	*manifest = (struct manifest){ 0 };
	documents_read = 0;
	snprintf(file.name, sizeof(file.name), "%s", saved ? "manifest.json" : "index.json");
	int error = load(&file, &document);
	const json_t *entries = saved ? document : json_object_get(document, "manifests");

	if (error == 0 && json_array_size(entries) == 0)
		error = FAULT("%s lists no image", file.name);
	if (error == 0)
		error = choose(manifest, entries, saved, tag, digest);
	if (error == -ENOENT)
		error = FAULT("no image here has the digest %s%s%.128s", digest,
		    tag[0] != '\0' ? " and the tag " : "", tag);
	json_decref(document);
	return error;
}

void
manifest_free(struct manifest *manifest)
{
	json_decref(manifest->variables);
	json_decref(manifest->entrypoint);
	json_decref(manifest->command);
	json_decref(manifest->workdir);
}
