/*
 * From the RuntimePolicy objects that a policy carries to a runtime_set. This side needs CEL. It
 * does no I/O and never waits: whoever calls it fetches URLs, and keeps the time.
 */
#ifndef CONF_RUNTIME_EVALUATE_H
#define CONF_RUNTIME_EVALUATE_H

#include "conf/runtime/set.h"
#include "conf/yaml/report.h"

#define RUNTIME_FAULTS_MAX 100               /* listed for one policy; the rest are only counted */
#define RUNTIME_URLS_MAX 32                  /* different URLs in one evaluation of one policy */
#define RUNTIME_COST_MAX UINT64_C(40000000)  /* of all its expressions, in one evaluation */
#define RUNTIME_TEXTS_MAX ((size_t)16 << 20) /* bytes that one expression gives */

struct runtime_program;

enum runtime_fetched {
	RUNTIME_FETCHED,
	RUNTIME_NOT_YET, /* evaluate the policy again once it has come */
	RUNTIME_UNFETCHED,
};

/* What it points to need last only until the next call. */
struct runtime_response {
	uint32_t status;
	struct slice body;
	const char *why; /* with RUNTIME_UNFETCHED; it must not repeat the URL's query */
};

struct runtime_fetcher {
	/* For http.get in the policy of this index. The URL is unchecked, but has no NUL. */
	enum runtime_fetched (*get)(
	    void *context, size_t index, const char *url, struct runtime_response *response);
	void *context;
};

enum runtime_fault_kind {
	RUNTIME_REJECTED,   /* a computed value cannot be enforced; the others hold */
	RUNTIME_FAILED,     /* an expression gave an error */
	RUNTIME_UNRESOLVED, /* a Service is neither an object nor a workload */
	RUNTIME_FAULT_KINDS,
};

struct runtime_fault {
	enum runtime_fault_kind kind;
	enum behavior behavior;
	const char *field; /* such as spec.behaviors[0].network.deny.expression */
	/* One line of printable ASCII, without the field: the value if there is one, and why. */
	const char *text;
	struct place place;
};

/* Of one policy's last evaluation. It changes, and its faults are freed, with the next. */
struct runtime_facts {
	const char *name;
	bool enforce;
	uint32_t behaviors;
	uint64_t interval_ms; /* 0: it is evaluated only when it is loaded */
	size_t workloads;     /* that it selects */
	bool waiting;         /* some URL was RUNTIME_NOT_YET */
	uint32_t closed; /* behaviors denied by default, as a deny expression never had values */
	const struct runtime_fault *faults;
	size_t fault_count;
	size_t totals[BEHAVIORS][RUNTIME_FAULT_KINDS]; /* listed or not */
};

/*
 * The program is NULL if there is no RuntimePolicy. The policy must outlive it. The earlier set may
 * be NULL, and is not kept: an expression that it too had starts from its last good values.
 */
int runtime_compile(const struct policy *policy, const struct runtime_set *earlier,
    struct runtime_program **program, struct report *report);
/* Only reports the faults of its objects. For policy_source.review. */
void runtime_review(const struct policy *policy, struct report *report);
void runtime_program_free(struct runtime_program *program); /* takes NULL */
/* Returns NULL past the last, or if the program is. They are numbered as in the set. */
const struct runtime_facts *runtime_program_facts(
    const struct runtime_program *program, size_t index);

/*
 * Each returns whether a set made now would differ from one made before. An expression that fails
 * or waits keeps its last good values, except that an allow which fails with no call of http.get
 * has none. With no fetcher, every URL is RUNTIME_NOT_YET.
 */
bool runtime_evaluate(
    struct runtime_program *program, size_t index, const struct runtime_fetcher *fetcher);
bool runtime_evaluate_all(struct runtime_program *program, const struct runtime_fetcher *fetcher);
/* As last evaluated; NULL if the program is. The caller frees it. It may outlive the program. */
struct runtime_set *runtime_program_set(const struct runtime_program *program);

#endif
