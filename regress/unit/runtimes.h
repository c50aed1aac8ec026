/* Runtime policies from text, and questions about them in a policy's own words. */
#ifndef REGRESS_UNIT_RUNTIMES_H
#define REGRESS_UNIT_RUNTIMES_H

#include "conf/runtime/evaluate.h"
#include "conf/runtime/value.h"
#include "regress/unit/policies.h"

#define WORKLOADS \
	"workloads:\n" \
	"- { name: x, tenant: t, labels: { team: shop, tier: web } }\n" \
	"- { name: db, tenant: t, labels: { tier: data }, ip: 10.64.0.9, addresses: " \
	"['2001:db8::9'] }\n" \
	"- { name: y, tenant: u.org, labels: { team: lab } }\n"
#define OBJECT(kind, name, rest) "---\n{ kind: " kind ", metadata: { name: " name " }, " rest " }\n"
#define POLICY(name, spec) OBJECT("RuntimePolicy", name, "spec: { " spec " }")
#define ENFORCE(name, list) POLICY(name, "mode: enforce, podSelector: {}, behaviors: [" list "]")
#define MONITOR(name, list) POLICY(name, "behaviors: [" list "]")

struct loaded {
	struct policy *policy;
	struct runtime_program *program;
	struct runtime_set *set;
};

/* Takes the set afresh, as a worker gets it. */
static inline void
publish(struct loaded *loaded)
{
	struct runtime_set *set = runtime_program_set(loaded->program);
	struct message message;

	runtime_set_free(loaded->set);
	message_start(&message, 1);
	runtime_set_put(&message, set);
	runtime_set_free(set);
	ck_assert_int_eq(message_finish(&message), 0);
	ck_assert_int_eq(message_open(&message), 0);
	ck_assert_int_eq(runtime_set_get(&message, loaded->policy, &loaded->set), 0);
	ck_assert_int_eq(message_end(&message), 0);
	message_free(&message);
}

static inline struct loaded
load_after(const char *text, const struct runtime_set *earlier)
{
	struct loaded loaded = { .policy = load_policy(text) };
	struct report report = { 0 };
	const int error = runtime_compile(loaded.policy, earlier, &loaded.program, &report);

	ck_assert_msg(error == 0, "%.900s", buffer_slice(&report.lines).data);
	runtime_evaluate_all(loaded.program, NULL);
	publish(&loaded);
	return loaded;
}

static inline struct loaded
load(const char *text)
{
	return load_after(text, NULL);
}

static inline void
unload(struct loaded *loaded)
{
	runtime_set_free(loaded->set);
	runtime_program_free(loaded->program);
	policy_free(loaded->policy);
}

/* The marks of an act of the first workload, spelt as a value. */
static inline uint32_t
marks_of(const struct loaded *loaded, enum behavior behavior, const char *text)
{
	const struct runtime_rules *rules =
	    runtime_rules_for(loaded->set, policy_workload(loaded->policy, 0));
	char room[RUNTIME_VALUE_SIZE];
	struct runtime_value value;

	ck_assert_pstr_eq(runtime_value_parse(behavior, slice_of(text), &value, room), NULL);
	const struct runtime_act act = { .behavior = behavior,
		.text = slice_of(value.text),
		.address = value.match == MATCH_PREFIX ? &value.prefix.address : NULL,
		.flow_class = value.flow_class };

	ck_assert_ptr_nonnull(rules);
	const uint32_t marks = runtime_marks(rules, &act);

	ck_assert_int_eq(runtime_denier(rules, &act) != NULL, marks_deny(marks));
	return marks;
}

static inline bool
denies(const struct loaded *loaded, enum behavior behavior, const char *text)
{
	return marks_deny(marks_of(loaded, behavior, text));
}

/* It has just one error, which holds this text. */
static inline void
assert_refused(const char *text, const char *wanted)
{
	struct report report = { 0 };
	struct policy *policy = try_policy(text, &report);
	struct runtime_program *program;

	if (policy != NULL)
		ck_assert_int_eq(runtime_compile(policy, NULL, &program, &report), -EINVAL);
	const char *lines = buffer_slice(&report.lines).data;

	ck_assert_msg(report.errors == 1 && strstr(lines, wanted) != NULL, "no \"%s\" in: %.900s",
	    wanted, lines);
	report_free(&report);
	policy_free(policy);
}

#endif
