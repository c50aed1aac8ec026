#include <limits.h>
#include <stdlib.h>

#include "conf/placed/spec.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define DIGEST_START "sha256:"
#define DIGEST_DIGITS 64
#define TAG_MAX 128

const char *
placed_image_parse(const char *text, struct placed_image *image)
{
	const size_t length = strcspn(text, ":@");
	const char *rest = text + length;

	*image = (struct placed_image){ .suffix = rest };
	if (length == 0 || length >= NAME_SIZE || strchr("-._", text[0]) != NULL ||
	    strspn(text, WORD_LOWER WORD_DIGITS "-._") != length)
		return "expected NAME[:TAG][@DIGEST], where NAME is lower-case letters, digits and "
		       "\"-._\"; an image is one that nodes hold, not a path or a registry's";
	memcpy(image->name, text, length);
	if (strcmp(image->name, PLACE_ORGANIZATIONS) == 0)
		return "no image has that name";
	if (strcmp(image->name, PLACE_IMAGE_HOST) == 0 && *rest != '\0')
		return "the image \"host\" has no tag or digest";
	if (*rest == ':') {
		const size_t tag = strspn(++rest, WORD_ALPHANUMERIC "-._");

		rest += tag;
		if (tag == 0 || tag > TAG_MAX || (*rest != '\0' && *rest != '@'))
			return "a tag is 1 to 128 letters, digits and \"-._\"";
	}
	if (*rest == '\0')
		return NULL;
	image->digest = ++rest;
	if (strncmp(rest, DIGEST_START, strlen(DIGEST_START)) != 0 ||
	    strlen(rest) != strlen(DIGEST_START) + DIGEST_DIGITS ||
	    !word_made_of(rest + strlen(DIGEST_START), WORD_DIGITS "abcdef"))
		return "after \"@\", expected sha256: and 64 lower-case hexadecimal digits";
	return NULL;
}

const char *
placed_organization(const char *tenant)
{
	const char *dot = strchr(tenant, '.');

	return dot != NULL ? dot + 1 : "";
}

bool
placed_is_folder(const char *path)
{
	if (path[0] != '/' || strlen(path) >= PATH_MAX)
		return false;
	for (const char *name = path; path[1] != '\0' && *name != '\0';) {
		const size_t length = strcspn(++name, "/");

		if (length <= 2 && strspn(name, ".") == length)
			return false;
		name += length;
	}
	return true;
}

bool
placed_is_variable(const char *name)
{
	return name[0] != '\0' && strchr(name, '=') == NULL && !word_has_control(name);
}

static bool
is_tenant(const char *tenant)
{
	return word_is_label((struct slice){ tenant, strcspn(tenant, ".") }) &&
	    word_is_label(slice_of(placed_organization(tenant)));
}

static bool
are_texts(json_t *command, json_t *variables)
{
	const char *name;
	json_t *value;
	size_t index;

	if ((command != NULL && !json_is_array(command)) ||
	    (variables != NULL && !json_is_object(variables)))
		return false;
	json_array_foreach (command, index, value) {
		if (!json_is_string(value))
			return false;
	}
	json_object_foreach (variables, name, value) {
		if (!json_is_string(value) || !placed_is_variable(name))
			return false;
	}
	return true;
}

static bool
take_number(json_int_t number, uint32_t least, uint32_t most, uint32_t *value)
{
	*value = (uint32_t)number;
	return number >= least && number <= most;
}

/* A key that is not known may be a restriction, so it is a fault. */
static const char *
unpack(struct placed_spec *spec)
{
	json_t *command = NULL, *variables = NULL;
	json_int_t cpus, memory, grace, patience;
	int needs_vm, needs_profile, fenced;
	struct placed_image image;

	if (json_unpack(spec->document,
	        "{ss ss ss ss ss ss s?s s?s s?o s?o sI sI sI sI sb sb sb !}", "node", &spec->node,
	        "pod", &spec->pod, "uid", &spec->uid, "tenant", &spec->tenant, "workload",
	        &spec->workload, "image", &spec->image, "entrypoint", &spec->entrypoint, "workdir",
	        &spec->workdir, "command", &command, "env", &variables, "cpus", &cpus, "memoryMiB",
	        &memory, "graceSeconds", &grace, "startSeconds", &patience, "needsVM", &needs_vm,
	        "needsProfile", &needs_profile, "fenced", &fenced) != 0 ||
	    !are_texts(command, variables))
		return "its keys are not those that this version knows";
	spec->command = command;
	spec->variables = variables;
	spec->needs_vm = needs_vm;
	spec->needs_profile = needs_profile;
	spec->fenced = fenced;
	if (!word_is_label(slice_of(spec->pod)) || !word_is_label(slice_of(spec->workload)) ||
	    !is_tenant(spec->tenant))
		return "a name in it is malformed";
	if (!take_number(cpus, 1, PLACED_CPUS_MAX, &spec->cpus) ||
	    !take_number(memory, PLACED_MEMORY_MIN, PLACED_MEMORY_MAX, &spec->memory) ||
	    !take_number(grace, 0, PLACED_SECONDS_MAX, &spec->grace) ||
	    !take_number(patience, 1, PLACED_SECONDS_MAX, &spec->patience))
		return "a number in it is out of range";
	if (spec->workdir != NULL && !placed_is_folder(spec->workdir))
		return "its workdir is not a plain absolute path";
	return placed_image_parse(spec->image, &image);
}

const char *
placed_spec_read(struct slice json, struct placed_spec *spec)
{
	*spec = (struct placed_spec){
		.document = json_loadb(json.data, json.length, JSON_REJECT_DUPLICATES, NULL),
	};
	const char *fault = spec->document != NULL ? unpack(spec) : "it is not JSON";

	if (fault != NULL)
		placed_spec_free(spec);
	return fault;
}

int
placed_spec_write(const struct placed_spec *spec, struct buffer *json)
{
	json_t *document = json_pack("{ss ss ss ss ss ss ss* ss* sO* sO* sI sI sI sI sb sb sb}",
	    "node", spec->node, "pod", spec->pod, "uid", spec->uid, "tenant", spec->tenant,
	    "workload", spec->workload, "image", spec->image, "entrypoint", spec->entrypoint,
	    "workdir", spec->workdir, "command", spec->command, "env", spec->variables, "cpus",
	    (json_int_t)spec->cpus, "memoryMiB", (json_int_t)spec->memory, "graceSeconds",
	    (json_int_t)spec->grace, "startSeconds", (json_int_t)spec->patience, "needsVM",
	    spec->needs_vm, "needsProfile", spec->needs_profile, "fenced", spec->fenced);
	char *text = document != NULL ? json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
	const int error = text != NULL ? buffer_append_slice(json, slice_of(text)) : -ENOMEM;

	free(text);
	json_decref(document);
	return error;
}

void
placed_spec_free(struct placed_spec *spec)
{
	json_decref(spec->document);
	*spec = (struct placed_spec){ 0 };
}
