/* The running half of a Workload's spec: what each of its pods is made from. No I/O. */
#ifndef CONF_DIRECTOR_PLACE_TEMPLATE_H
#define CONF_DIRECTOR_PLACE_TEMPLATE_H

#include "conf/placed/spec.h"
#include "conf/yaml/field.h"

#define TEMPLATE_KEYS \
	"image", "entrypoint", "command", "env", "workdir", "replicas", "size", "sandbox", \
	    "fencing", "nodeSelector", "requireProfile", "startTimeout", "stopTimeout", \
	    "notSecret"

#define TEMPLATE_REPLICAS_MAX 1000
#define TEMPLATE_EXCUSED_MAX 256
#define TEMPLATE_DIGEST_SIZE 17

struct pod_template {
	/* All but the names and the document. With no image, the workload is policy alone. */
	struct placed_spec run;
	uint32_t replicas;
	json_t *selector;         /* labels that a node must have */
	json_t *nodes;            /* the names of those that it may run on; empty for any */
	const char *vpc, *subnet; /* either may be NULL */
	bool has_ip;
	struct address ip;
	char digest[TEMPLATE_DIGEST_SIZE]; /* differs whenever its pods must be replaced */
	struct arena arena;
};

/* Faults go to the scope. Whatever the result, free it afterwards; it borrows nothing. */
void template_read(const struct scope *scope, const struct node *spec, struct pod_template *into);
/* From a spec as stored. Returns false if that has a fault. */
bool template_load(const json_t *spec, struct pod_template *into);
void template_free(struct pod_template *pod_template);

/* secrets.c. Reports each value that looks like a secret, and quotes none. */
void template_refuse_secrets(const struct scope *scope, const struct node *spec);

/* An entry of "env", which is a mapping or a list of { name, value }. The value may be NULL. */
const char *template_variable(const struct node *env, size_t index, const struct node **value);

#endif
