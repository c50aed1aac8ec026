/*
 * The table of kinds: all that the model knows of each. A kind's owner defines its struct, and adds
 * a line to kind.c. Every hook may be NULL. One that returns a negative errno undoes everything.
 *
 * An apply or a delete is a batch of edits (batch.h). It goes through these steps in one write
 * transaction, and nothing is written before the last:
 *
 *	scope, suspension, read, generations, admit or release, review, quota, hold, write
 */
#ifndef CONF_DIRECTOR_MODEL_KIND_H
#define CONF_DIRECTOR_MODEL_KIND_H

#include "conf/director/model/batch.h"

/* What a Quota limits. */
enum quota_meter {
	METER_VCPU,
	METER_MEMORY_MIB,
	METER_DISK_GIB,
	METER_VMS,
	METER_VPCS,
	METER_FLOATING_IPS,
	METER_SNAPSHOTS,
	METERS,
};

struct kind_column {
	const char *title, *path;
};

/* One edit of a task that has been written, as a hook is asked about it. */
struct task_step {
	const struct kind *kind;
	const char *namespace, *name;
	int64_t generation;
	int64_t revision; /* of the store: what was built from this one or a later has the edit */
	bool removed;
};

/* It starts as done. */
struct task_progress {
	uint32_t percent;  /* less than 100 keeps the task running */
	bool failed;       /* ends it */
	char message[256]; /* why either; that of "progress" gets the object's name before it */
};

enum kind_naming {
	NAMING_LABEL,     /* one DNS label */
	NAMING_SUBDOMAIN, /* as Kubernetes names most things */
	NAMING_FREE,      /* any printable text, which "read" may narrow */
};

struct kind {
	const char *name, *plural;  /* "RoleBinding", "rolebindings" */
	const char *const *aliases; /* ends in NULL, as the columns end in a zeroed one */
	const struct kind_column *columns;
	uint32_t levels; /* where it may live */
	uint32_t home;   /* where a document with no namespace goes, if to only one of those */
	uint32_t
	    writers; /* any of these rights may apply and delete it; 0: the director makes it */
	uint32_t deleters; /* and these may delete it too */
	enum kind_naming naming;
	bool flat; /* its spec's keys stand at the top of a document, as a ConfigMap's "data" */
	bool transient; /* it never keeps its project from being deleted, and goes with it */
	bool anchored;  /* it always does, even against "force" */
	bool lingers;   /* it neither does that nor goes with it: its maker removes it in time */

	/*
	 * Checks edit->node alone, and sets edit->spec; and edit->owner, if it has one. It must
	 * accept what it gives. Faults go to the scope. Without it, any mapping is kept as it is.
	 */
	void (*read)(struct batch *batch, struct edit *edit, const struct scope *scope);
	/* Check an edit that changes something against the rest, and batch_refuse() it. */
	int (*admit)(struct batch *batch, struct edit *edit);
	int (*release)(struct batch *batch, struct edit *edit); /* a deletion */
	/*
	 * These two are called once for a batch that changes this kind, however many kinds share
	 * the function. The first checks it whole. The second may batch_hold() it, and is called
	 * for a dry run too, where what it writes is undone.
	 */
	int (*review)(struct batch *batch);
	int (*hold)(struct batch *batch);
	/* After the edit has been written or removed, in its transaction. */
	int (*written)(struct batch *batch, const struct edit *edit);

	/* Adds what an object takes of a quota. The status may be NULL. */
	void (*usage)(const json_t *spec, const json_t *status, uint64_t amounts[METERS]);
	/* Adds to a document's stored "status", as the caller reads it. */
	int (*derive)(struct model_call *call, json_t *document);
	/* Reads the kind's own table, if it has one, keyed by "namespace" and "name". */
	const char *table;
	int (*fetch)(struct store *store, struct store_object *object);

	/*
	 * Asked by the controller until a task ends, also of edits that changed nothing. The first
	 * is asked once for each namespace, however many edits and kinds share the function: is
	 * that revision in force on the nodes? The second is asked of each edit: do its pods run?
	 */
	int (*delivered)(
	    struct store *store, const struct task_step *step, struct task_progress *progress);
	int (*progress)(
	    struct store *store, const struct task_step *step, struct task_progress *progress);
};

/* Ends in NULL. */
extern const struct kind *const kinds[];
extern const struct kind kind_organization, kind_project, kind_quota, kind_role_binding, kind_task,
    kind_record;

/* By its name, plural or alias, in any case; or NULL. */
const struct kind *kind_find(const char *word);

#endif
