/*
 * The signed spec: all that a director may ask a node's root to run. It names no path, address or
 * device of the host. See nova-placement(7).
 *
 * A pod's directive has the pod's name. Its body is this JSON, as a STATEMENT_POD.
 */
#ifndef CONF_PLACED_SPEC_H
#define CONF_PLACED_SPEC_H

#include <jansson.h>

#include "privsep/buffer.h"
#include "privsep/place.h"

#define PLACED_TEXT_MAX 32768 /* of a workload's command, variables and folder, as JSON */
#define PLACED_CPUS_MAX 64
#define PLACED_MEMORY_MIN 128 /* MiB */
#define PLACED_MEMORY_MAX (1 << 20)
#define PLACED_SECONDS_MAX 3600
#define PLACED_IMAGE_SIZE 272 /* NAME[:TAG][@DIGEST] */

/* Its texts belong to "document". */
struct placed_spec {
	json_t *document;
	const char *node, *pod, *uid, *tenant, *workload;
	const char *image;
	const char *entrypoint, *workdir; /* or NULL, for the image's */
	json_t *command;                  /* an array of texts, or NULL */
	json_t *variables;                /* an object of texts, or NULL */
	uint32_t cpus, memory;            /* the second in MiB */
	uint32_t grace;                   /* seconds from SIGTERM to SIGKILL */
	uint32_t patience;                /* seconds from its start to READY */
	bool needs_profile;
	bool needs_vm; /* even on a node that allows namespace sandboxes */
	bool fenced;   /* it runs only while the node has a lease */
};

/* Returns NULL, or what is wrong. On success, free the spec. */
const char *placed_spec_read(struct slice json, struct placed_spec *spec);
/* Appends the JSON. It does not look at "document". */
int placed_spec_write(const struct placed_spec *spec, struct buffer *json);
void placed_spec_free(struct placed_spec *spec);

/* An image's name as a tenant writes it, taken apart. */
struct placed_image {
	char name[NAME_SIZE];
	const char *suffix; /* [:TAG][@DIGEST], within the text */
	const char *digest; /* within the text, or NULL */
};

/* Returns NULL, or what is wrong. */
const char *placed_image_parse(const char *text, struct placed_image *image);
/* Absolute, with no empty or dot names. */
bool placed_is_folder(const char *path);
bool placed_is_variable(const char *name);
/* The organisation of "project.org", within that text. */
const char *placed_organization(const char *tenant);

#endif
