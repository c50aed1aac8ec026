/* Which rules hold in this pod, and the filters that are made of them. */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "relay/shim/confine.h"

/* clang-format off */
#define IS(argument, value) { argument, SYSCALL_EQ, UINT64_MAX, value }
/* clang-format on */

struct confinement confinement = { .folder = -1, .cgroup = -1, .record = -1 };

static struct table {
	struct syscall_rule rules[SYSCALL_TABLE_MAX];
	size_t count;
} guards, risks;
static struct filter filter;

static uint32_t
or_eperm(uint32_t error)
{
	return error != 0 ? error : EPERM;
}

struct verdict
confine_judge(const struct syscall_call *call)
{
	const struct syscall_plan *plan = &confinement.plan;
	const struct syscall_rule *rule = syscall_rules_find(guards.rules, guards.count, call);

	if (rule != NULL)
		return (struct verdict){ SYSCALL_DENY, SYSCALL_BY_GUARD, rule->error };
	if (!confinement.has_plan) {
		rule = syscall_rules_find(risks.rules, risks.count, call);
		return (struct verdict){ rule != NULL ? SYSCALL_DENY : SYSCALL_ALLOW,
			SYSCALL_BY_BASELINE, EPERM };
	}
	rule = syscall_rules_find(plan->rules, plan->rule_count, call);
	return (struct verdict){ rule != NULL ? rule->tier : SYSCALL_DENY, SYSCALL_BY_PLAN,
		or_eperm(rule != NULL ? rule->error : plan->error) };
}

/* What the rules do not allow gets that result. SECCOMP_RET_ERRNO takes each rule's errno. */
static void
add_rules(const struct syscall_rule *rules, size_t count, uint32_t refusal)
{
	for (const struct syscall_rule *rule = rules; rule < rules + count; rule++) {
		if (rule->tier == SYSCALL_ALLOW)
			filter_add(&filter, rule, SECCOMP_RET_ALLOW);
		else if (refusal == SECCOMP_RET_ERRNO)
			filter_add(&filter, rule, SECCOMP_RET_ERRNO | rule->error);
		else
			filter_add(&filter, rule, refusal);
	}
}

static int
load(uint32_t flags)
{
	const struct sock_fprog program = { (uint16_t)filter.length, filter.code };

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static int
load_silent_baseline(void)
{
	filter_begin(&filter);
	add_rules(guards.rules, guards.count, SECCOMP_RET_ERRNO);
	add_rules(risks.rules, risks.count, SECCOMP_RET_ERRNO);
	filter_end(&filter, SECCOMP_RET_ALLOW);
	return load(0);
}

/*
 * The app inherits the shim's filter, and the strictest result wins. So this one refuses with
 * SECCOMP_RET_TRACE, which fails where there is no tracer and yet yields to a notification.
 */
static int
load_own(void)
{
	const struct syscall_plan *plan = &confinement.plan;
	const struct syscall_rule vsock = { SYS_socket, SYSCALL_ALLOW, 0, 1, { IS(0, AF_VSOCK) } };

	filter_begin(&filter);
	filter_add(&filter, &(struct syscall_rule){ .number = SYS_seccomp }, SECCOMP_RET_ALLOW);
	if (confinement.folder < 0)
		filter_add(&filter, &vsock, SECCOMP_RET_ALLOW);
	if (confinement.cgroup >= 0)
		filter_add(
		    &filter, &(struct syscall_rule){ .number = SYS_clone3 }, SECCOMP_RET_ALLOW);
	if (confinement.record >= 0)
		filter_add(
		    &filter, &(struct syscall_rule){ .number = SYS_ptrace }, SECCOMP_RET_ALLOW);
	add_rules(guards.rules, guards.count, SECCOMP_RET_TRACE);
	for (uint32_t i = 0; i < plan->rule_count; i++) {
		if (plan->rules[i].tier == SYSCALL_ALLOW && syscall_rule_risk(&plan->rules[i]))
			filter_add(&filter, &plan->rules[i], SECCOMP_RET_ALLOW);
	}
	add_rules(risks.rules, risks.count, SECCOMP_RET_TRACE);
	errno = -filter_end(&filter, SECCOMP_RET_ALLOW);
	return errno == 0 ? load(0) : -1;
}

/*
 * A signal can fail a notified call with EINTR, which few programs expect of fork or pipe. A traced
 * call is spared that. Tracing begins at the first exec, so the prctl before it is notified.
 */
static void
add_recording(void)
{
	static const struct syscall_rule notified[] = {
		{ .number = SYS_execve },
		{ .number = SYS_execveat },
		{ SYS_prctl, SYSCALL_NOTIFY, 0, 2, { IS(0, PR_SET_DUMPABLE), IS(1, 1) } },
	};
	struct table core;

	core.count = syscall_core(core.rules);
	add_rules(notified, COUNT(notified), SECCOMP_RET_USER_NOTIF);
	add_rules(core.rules, core.count, SECCOMP_RET_USER_NOTIF);
}

/* Until the shim has the listener nobody can answer, so the key lets one sendmsg(2) through. */
static int
compile_for_app(const uint64_t *key)
{
	struct syscall_rule handover = { SYS_sendmsg, SYSCALL_ALLOW, 0, 1, { IS(3, *key) } };

	filter_begin(&filter);
	filter_add(&filter, &handover, SECCOMP_RET_ALLOW);
	explicit_bzero(&handover, sizeof(handover));
	add_rules(guards.rules, guards.count, SECCOMP_RET_USER_NOTIF);
	if (confinement.has_plan) {
		add_rules(
		    confinement.plan.rules, confinement.plan.rule_count, SECCOMP_RET_USER_NOTIF);
		return filter_end(&filter, SECCOMP_RET_USER_NOTIF);
	}
	add_rules(risks.rules, risks.count, SECCOMP_RET_USER_NOTIF);
	if (confinement.record < 0)
		return filter_end(&filter, SECCOMP_RET_ALLOW);
	add_recording();
	return filter_end(&filter, SECCOMP_RET_TRACE);
}

void
confine_start(void)
{
	guards.count = syscall_guards(confinement.writes_volume, guards.rules);
	risks.count = syscall_risks(risks.rules);
	if (!confinement.supervised) {
		errno = ENOTCONN;
		REQUIRE(!confinement.has_plan && confinement.record < 0, "supervise system calls");
		REQUIRE(load_silent_baseline() == 0, "load the seccomp filter");
		return;
	}
	if (compile_for_app(&(uint64_t){ 0 }) != 0)
		log_fatal("the profile's rules do not fit in a seccomp filter of %d instructions: "
		          "give them fewer conditions",
		    BPF_MAXINSNS);
	REQUIRE(confinement.record < 0 || fcntl(confinement.record, F_SETFL, 0) == 0, "record");
	paths_prepare(&confinement.plan);
	notify_start();
	REQUIRE(load_own() == 0, "load the seccomp filter");
}

static int
send_listener(int report, int listener, const uint64_t *key)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct iovec byte = { &(char){ 0 }, 1 };
	const struct msghdr header = { .msg_iov = &byte,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &listener, sizeof(listener));
	return syscall(SYS_sendmsg, report, &header, MSG_NOSIGNAL, *key) == 1 ? 0 : -1;
}

int
confine_command(int report)
{
	const bool is_baseline = !confinement.has_plan && confinement.record < 0;
	uint64_t key;

	if (!confinement.supervised)
		return 0;
	if (getrandom(&key, sizeof(key), 0) != sizeof(key) || compile_for_app(&key) != 0)
		return -1;
	int listener =
	    load(SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	if (listener < 0 && errno == EINVAL) /* before Linux 5.19 */
		listener = load(SECCOMP_FILTER_FLAG_NEW_LISTENER);
	/* A process has one listener at most, and a container around the node may have taken it. */
	if (listener < 0 && errno == EBUSY && is_baseline)
		return load_silent_baseline();
	if (listener < 0 || send_listener(report, listener, &key) != 0 || close(listener) != 0)
		return -1;
	explicit_bzero(&key, sizeof(key));
	explicit_bzero(filter.code, filter.length * sizeof(filter.code[0]));
	/*
	 * For the shim to read what the exec names. The listener and the key must be gone first.
	 */
	return is_baseline ? 0 : prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}
