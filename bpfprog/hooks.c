/*
 * Judges opens and execs by the plan of each cgroup that the process is in or beneath. The same two
 * judges are attached either as BPF LSM programs or with fmod_ret, so both ways agree.
 *
 * An exec is told once: by the tracer if it runs as a native program, and otherwise by its judge.
 */
#include <linux/elf-em.h>
#include <linux/errno.h>

#include "bpfprog/names.h"
#include "bpfprog/tell.h"

#define SCRATCHES 8 /* for each CPU: a kernel that preempts can stop a program halfway */
#define LINGER_NS 2000000
#define STEPS_MAX ((OBSERVATION_TARGET_MAX + 2) / HOOKS_STEP + 1)
#define MARKS_REFUSING (MARK_DENY | MARK_CLOSED)
#define MARKS_OBJECTING (MARKS_REFUSING | MARK_REPORT | MARK_WATCHED)

/* The kernel lends its tracing helpers only to programs under a licence that suits its own. */
char licence[] SEC("license") = "Dual BSD/GPL";

struct plan {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(struct hooks_key));
	__uint(value_size, sizeof(union hooks_value));
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, HOOKS_PLANS_MAX);
	__type(key, __u64); /* a cgroup's id */
	__array(values, struct plan);
} plans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCRATCHES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

enum stage {
	STAGE_OPEN,
	STAGE_EXEC,
	STAGE_TRACE,
};

struct act {
	struct file *file;
	__u64 proof;  /* the one that is for these programs */
	__u64 traced; /* the tracer will see it, unless it is denied */
	long result;
};

struct finds {
	__u32 marks;
	const struct hooks_entry *entry; /* the longest that matched the path, or NULL */
};

static __always_inline struct scratch *
take_scratch(void)
{
	for (__u32 i = 0; i < SCRATCHES; i++) {
		const __u32 index = i;
		struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);

		if (scratch != NULL && __sync_lock_test_and_set(&scratch->taken, 1) == 0)
			return scratch;
	}
	return NULL;
}

/* Looks up the text between two offsets. Each key is made in place, over the bytes before it. */
static __noinline const struct hooks_entry *
search(void *plan, struct scratch *scratch, __u32 node, __u32 from, __u32 end)
{
	const struct hooks_entry *found = NULL;

	scratch->at = from;
	for (__u32 i = 0; i < STEPS_MAX; i++) {
		const __u32 at = *(volatile __u32 *)&scratch->at;
		struct hooks_place *place =
		    (void *)(scratch->text + MASKED(at, 2 * PATH_SIZE - 1) - sizeof(*place));
		const struct hooks_place covered = *place;
		const __u32 length = end - at < HOOKS_STEP ? end - at : HOOKS_STEP;

		*place = (struct hooks_place){ 8 * (sizeof(node) + length), node };
		const struct hooks_entry *entry = bpf_map_lookup_elem(plan, place);

		*place = covered;
		if (entry == NULL)
			break;
		found = entry;
		node = entry->next;
		if (node == 0)
			break;
		scratch->at = at + length;
	}
	return found;
}

static __always_inline void
search_path(
    void *plan, struct scratch *scratch, enum hooks_node node, __u32 length, struct finds *finds)
{
	char *end = scratch->text + MASKED(length, PATH_MASK);

	end[0] = '/';
	end[1] = '\0';
	finds->entry = search(plan, scratch, node, 0, length + 2);
	if (finds->entry != NULL)
		finds->marks |= finds->entry->marks;
}

static long
find_slash(__u32 index, const struct turn *turn)
{
	struct scratch *scratch = turn->scratch;

	if (scratch->at == 0 || scratch->text[MASKED(scratch->at - 1, PATH_MASK)] == '/')
		return 1;
	scratch->at--;
	return 0;
}

/* These two return the length of the path, or 0 if it cannot be read. */
static __always_inline __u32
search_exec(void *plan, struct scratch *scratch, const struct file *file, struct finds *finds)
{
	const __u32 length = name_executed(scratch, file);
	struct turn turn = { scratch };

	if (length == 0)
		return 0;
	search_path(plan, scratch, NODE_EXEC, length, finds);
	scratch->at = length;
	bpf_loop(PATH_SIZE, find_slash, &turn, 0);
	const struct hooks_entry *command =
	    search(plan, scratch, NODE_COMMAND, scratch->at, length + 2);

	if (command != NULL)
		finds->marks |= command->marks;
	return length;
}

static __always_inline __u32
search_open(void *plan, struct scratch *scratch, struct file *file, struct finds *finds)
{
	const __u32 length = name_opened(scratch, file);
	struct finds own = { 0 };

	if (length == 0)
		return 0;
	search_path(plan, scratch, NODE_OPEN, length, finds);
	const __u32 respelt = name_self(scratch, file, length);

	if (respelt == 0)
		return length;
	/* Values match under either name. It is told by its number only if one objects to that. */
	search_path(plan, scratch, NODE_OPEN, respelt, &own);
	const bool by_number = (finds->marks & ~own.marks & (MARK_DENY | MARK_REPORT)) != 0;

	finds->marks |= own.marks;
	if (by_number)
		return name_opened(scratch, file);
	finds->entry = own.entry;
	return respelt;
}

static __always_inline void
tell_act(enum stage stage, struct hooks_head *head, struct scratch *scratch,
    const struct hooks_entry *entry)
{
	struct observation *record = &scratch->record;

	record->pod = head->pod;
	record->count = 1;
	record->pid = bpf_get_current_pid_tgid() >> 32;
	bpf_get_current_comm(record->command, sizeof(record->command));
	if (stage != STAGE_OPEN &&
	    !(stage == STAGE_EXEC ? read_asked_arguments(scratch)
	                          : read_given_arguments(scratch))) {
		record->flags |= OBSERVATION_CUT;
		tell_loss(PROBE_TRACER, LOSS_UNREADABLE);
	}
	const __u64 used = MASKED(record->target_length + record->detail_length, 2 * PATH_SIZE - 1);

	if (entry != NULL &&
	    bpf_probe_read_kernel(scratch->text + used, MASKED(entry->aliases_length, STEP_MASK),
	        entry->aliases) == 0)
		record->aliases_length = entry->aliases_length;
	tell(stage == STAGE_TRACE ? PROBE_TRACER : PROBE_HOOKS, &head->paid, record,
	    sizeof(*record) + used + MASKED(record->aliases_length, STEP_MASK));
}

/* Returns whether the plan denies it. A path that cannot be read might be any value's. */
static __always_inline bool
judge(enum stage stage, void *plan, struct hooks_head *head, const struct act *act)
{
	const enum behavior behavior = stage == STAGE_OPEN ? BEHAVIOR_OPEN : BEHAVIOR_EXEC;
	struct scratch *scratch = take_scratch();
	struct finds finds = { 0 };
	__u32 length = 0;

	if (scratch != NULL)
		length = stage == STAGE_OPEN ? search_open(plan, scratch, act->file, &finds)
		                             : search_exec(plan, scratch, act->file, &finds);
	if (length == 0 && head->proof == PROOF_NONE) {
		finds.marks = head->any[behavior] & MARKS_OBJECTING;
		tell_loss(stage == STAGE_TRACE ? PROBE_TRACER : PROBE_HOOKS, LOSS_UNREADABLE);
	}
	const __u32 marks = finds.marks | head->whole[behavior];
	const bool denied = stage != STAGE_TRACE && marks_deny(marks);

	if (scratch == NULL)
		return denied;
	if (marks_tell(marks) && head->proof == PROOF_NONE && (denied || !act->traced)) {
		scratch->record = (struct observation){ .target_length = length,
			.behavior = behavior,
			.flags = (denied ? OBSERVATION_DENIED : 0) |
			    (length == 0 ? OBSERVATION_CUT : 0) };
		tell_act(stage, head, scratch, finds.entry);
	}
	barrier();
	scratch->taken = 0;
	return denied;
}

/* A pipe is opened only by way of a descriptor for it, as through /dev/stdout, and has no path. */
static __always_inline bool
is_exempt(struct file *file)
{
	return file->f_inode->i_sb->s_magic == PIPEFS_MAGIC || is_overlays_own(file);
}

static long
linger(__u32 index, const __u64 *until)
{
	return bpf_ktime_get_ns() >= *until;
}

static __always_inline long
at_level(enum stage stage, __u32 level, struct act *act)
{
	const __u64 cgroup = bpf_get_current_ancestor_cgroup_id((int)level);

	if (cgroup == 0)
		return 1;
	void *plan = bpf_map_lookup_elem(&plans, &cgroup);

	if (plan == NULL)
		return 0;
	/* Only the place is read, but the verifier wants a whole key. */
	static const struct hooks_key key = { { 8 * sizeof(__u32), NODE_HEAD }, { 0 } };
	struct hooks_head *head = bpf_map_lookup_elem(plan, &key);

	if (head == NULL || (head->proof != PROOF_NONE && head->proof != act->proof) ||
	    (head->any[stage == STAGE_OPEN ? BEHAVIOR_OPEN : BEHAVIOR_EXEC] & MARKS_OBJECTING) ==
	        0 ||
	    (stage == STAGE_OPEN && is_exempt(act->file)))
		return 0;
	if (!judge(stage, plan, head, act))
		return 0;
	act->result = -EPERM;
	/* This proof is also a race, for which the kernel is given every chance to preempt. */
	if (stage == STAGE_OPEN && head->proof == PROOF_FMOD_RET) {
		__u64 until = bpf_ktime_get_ns() + LINGER_NS;

		bpf_loop(LINGER_NS, linger, &until, 0);
	}
	return 0;
}

static long
open_at_level(__u32 level, struct act *act)
{
	return at_level(STAGE_OPEN, level, act);
}

static long
exec_at_level(__u32 level, struct act *act)
{
	return at_level(STAGE_EXEC, level, act);
}

static long
trace_at_level(__u32 level, struct act *act)
{
	return at_level(STAGE_TRACE, level, act);
}

static __always_inline int
on_open(struct file *file, enum hooks_proof proof)
{
	struct act act = { file, proof, false, 0 };

	bpf_loop(HOOKS_LEVELS_MAX, open_at_level, &act, 0);
	return act.result != 0 ? -EPERM : 0;
}

/* The kernel asks for a script and again for its interpreter, but not for a dynamic linker. */
static __always_inline int
on_exec(struct linux_binprm *program, enum hooks_proof proof)
{
	const __u16 native =
	    bpf_core_field_exists(struct pt_regs, orig_ax) ? EM_X86_64 : EM_AARCH64;
	struct {
		char magic[4], rest[14];
		__u16 machine;
	} start;

	bpf_core_read(&start, sizeof(start), &program->buf);
	const bool elf = start.magic[0] == 0x7f && start.magic[1] == 'E' && start.magic[2] == 'L' &&
	    start.magic[3] == 'F';
	struct act act = { program->file, proof, elf && start.machine == native, 0 };

	bpf_loop(HOOKS_LEVELS_MAX, exec_at_level, &act, 0);
	return act.result != 0 ? -EPERM : 0;
}

SEC("lsm/file_open")
int
lsm_open(struct file **arguments)
{
	return on_open(arguments[0], PROOF_LSM);
}

SEC("lsm/bprm_check_security")
int
lsm_exec(struct linux_binprm **arguments)
{
	return on_exec(arguments[0], PROOF_LSM);
}

SEC("fmod_ret/security_file_open")
int
fmod_ret_open(struct file **arguments)
{
	return on_open(arguments[0], PROOF_FMOD_RET);
}

SEC("fmod_ret/security_bprm_check")
int
fmod_ret_exec(struct linux_binprm **arguments)
{
	return on_exec(arguments[0], PROOF_FMOD_RET);
}

/* Its arguments are the task, its former pid, and the program. */
SEC("tp_btf/sched_process_exec")
int
trace_exec(struct linux_binprm **arguments)
{
	struct act act = { arguments[2]->file, PROOF_NONE, false, 0 };

	bpf_loop(HOOKS_LEVELS_MAX, trace_at_level, &act, 0);
	return 0;
}
