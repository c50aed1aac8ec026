/* The inside of a program, for this folder alone. */
#ifndef CONF_RUNTIME_PROGRAM_H
#define CONF_RUNTIME_PROGRAM_H

#include "conf/cel/cel.h"
#include "conf/runtime/evaluate.h"
#include "conf/runtime/model.h"
#include "conf/runtime/spec.h"

/* What a rule's expression is, and what it last gave. */
struct computed {
	struct cel_program *program; /* NULL if the rule has none */
	uint64_t fingerprint; /* of its behavior, its side, its text and its policy's variables */
	struct buffer texts;  /* each ended by a NUL */
	bool known;           /* the texts are from some evaluation that succeeded */
	bool fresh;           /* from the last */
	char failure[CEL_MESSAGE_SIZE]; /* why not; "" if it only waits */
};

/* One RuntimePolicy. */
struct unit {
	const struct policy_object *object;
	struct spec spec;
	struct runtime_facts facts;
	uint8_t *selected; /* a bit for each workload */
	struct cel_environment *environment;
	struct cel_program **variables; /* beside the spec's */
	struct computed *computed;      /* beside its rules */

	struct arena results; /* of the last evaluation: the faults, and the values of these */
	struct runtime_policy policy;
};

struct runtime_program {
	struct arena arena;
	const struct policy *policy;
	struct cel_environment *environment, *filtering; /* each NULL until it is needed */
	struct unit *units;
	size_t count;
};

/* One evaluation of one policy: the context of its runs. */
struct evaluation {
	const struct runtime_program *program;
	const struct runtime_fetcher *fetcher;
	size_t index;
	uint64_t cost; /* so far */
	struct arena arena;
	struct reply *replies;
	size_t reply_count;

	/* Of the expression in hand. */
	bool fetched, waiting;
	uint32_t refusal; /* the status of a reply that was no success, or 0 */
};

/* program.c */

/* evaluate.c */

/* Makes its values and its faults afresh, from its literals and what was computed. */
void unit_settle(const struct runtime_program *program, struct unit *unit);

/* expression.c */

void expressions_compile(struct runtime_program *program, struct unit *unit);
void expressions_free(struct runtime_program *program);
/* Appends each string that it gives, and a NUL. If it cannot, says why and returns false. */
bool expression_run(struct evaluation *evaluation, const struct cel_program *expression,
    struct buffer *texts, char why[CEL_MESSAGE_SIZE]);

/* library.c */

extern const struct cel_library runtime_library;

/* filter.c */

/* It has "event", and nothing that reads beyond it. */
struct cel_environment *filter_environment(void);

#endif
