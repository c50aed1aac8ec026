/*
 * What bpfprog/hooks.c reads of an act: its file's path, and its arguments.
 *
 * Whatever a loop changes is kept in the scratch, since kernels before 6.7 verify one turn of it
 * alone, and take what is on the stack after that turn for a constant.
 */
#ifndef BPFPROG_NAMES_H
#define BPFPROG_NAMES_H

#include <linux/bpf.h>
#include <linux/magic.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpfprog/hooks.h"
#include "bpfprog/kernel.h"

#define PATH_SIZE (OBSERVATION_TARGET_MAX + 1)
#define PATH_MASK (PATH_SIZE - 1)
#define STEP_MASK 0xff /* of one name's length */
#define DELETED " (deleted)"
#define DELETED_LENGTH (sizeof(DELETED) - 1)
#define X86_EXECVE 59
#define X86_EXECVEAT 322

/* Shows the verifier a bound that the compiler would otherwise reason away. */
#define MASKED(value, mask) \
	({ \
		__u64 masked = (value); \
		barrier_var(masked); \
		masked &(mask); \
	})

struct scratch {
	__u64 taken;
	struct dentry *dentry, *root;
	struct vfsmount *mount, *root_mount;
	const char *const *arguments;
	__u32 at, done;
	struct observation record;
	char text[3 * PATH_SIZE + 2 * (STEP_MASK + 1)]; /* as far as any masked offset reaches */
};

struct turn {
	struct scratch *scratch;
};

static __always_inline struct mount *
mount_of(struct vfsmount *inner)
{
	return (void *)((char *)inner - bpf_core_field_offset(struct mount, mnt));
}

/*
 * overlayfs opens the file beneath as well, with its own credentials: under the same name, or on a
 * mount that is in no namespace. The pod's own open has been judged by then.
 */
static __always_inline bool
is_overlays_own(struct file *file)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct vfsmount *inner = BPF_CORE_READ(file, f_path.mnt);
	const struct mount *mount = mount_of(inner);

	if (task->cred == task->real_cred)
		return false;
	return BPF_CORE_READ(file, f_inode) != BPF_CORE_READ(file, f_path.dentry, d_inode) ||
	    ((long)BPF_CORE_READ(mount, mnt_ns) == KERNEL_MNT_NS_INTERNAL &&
	        (BPF_CORE_READ(inner, mnt_flags) & KERNEL_MNT_INTERNAL) == 0);
}

/* Returns the length of the path, which is the text, or 0. A deleted file keeps the one it had. */
static __always_inline __u32
name_opened(struct scratch *scratch, struct file *file)
{
	const long size = bpf_d_path(&file->f_path, scratch->text, PATH_SIZE);
	const struct dentry *dentry = file->f_path.dentry;

	if (size <= 1)
		return 0;
	const __u32 length = size - 1;

	if (dentry->d_hash.pprev != NULL || dentry->d_parent == dentry || length <= DELETED_LENGTH)
		return length;
	/* It may have been deleted only just now. */
	const char *end = scratch->text + MASKED(length - DELETED_LENGTH, PATH_MASK);

	for (__u32 i = 0; i < DELETED_LENGTH; i++) {
		if (end[i] != DELETED[i])
			return length;
	}
	return length - DELETED_LENGTH;
}

/* This process's number in the procfs that holds the file, or 0. */
static __always_inline __u32
own_number(struct file *file)
{
	const struct super_block *system = file->f_inode->i_sb;
	const struct proc_fs_info *info = BPF_CORE_READ(system, s_fs_info);
	const struct pid_namespace *space = BPF_CORE_READ(info, pid_ns);
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	const __u64 level = BPF_CORE_READ(space, level);

	if (system->s_magic != PROC_SUPER_MAGIC || level > BPF_CORE_READ(pid, level))
		return 0;
	const struct upid *number = (const void *)((const char *)pid +
	    bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid));

	return BPF_CORE_READ(number, ns) == space ? BPF_CORE_READ(number, nr) : 0;
}

/* Respells the process's own folder in /proc as /proc/self. Returns the new length, or 0. */
static __always_inline __u32
name_self(struct scratch *scratch, struct file *file, __u32 length)
{
	char *text = scratch->text;
	__u32 number = 0, at = sizeof("/proc/") - 1;

	if (text[1] != 'p' || text[2] != 'r' || text[3] != 'o' || text[4] != 'c' || text[5] != '/')
		return 0;
	for (; at < sizeof("/proc/4194304") && text[at] >= '0' && text[at] <= '9'; at++)
		number = number * 10 + (text[at] - '0');
	if (number == 0 || length < at || length > STEP_MASK || number != own_number(file))
		return 0;
	const __u64 rest = MASKED(length - at, STEP_MASK);

	bpf_probe_read_kernel(text + PATH_SIZE, rest, text + at);
	__builtin_memcpy(text, "/proc/self", sizeof("/proc/self") - 1);
	bpf_probe_read_kernel(text + sizeof("/proc/self") - 1, rest, text + PATH_SIZE);
	return sizeof("/proc/self") - 1 + rest;
}

/* Goes up by one folder or one mount, writing the path backwards in the text's second part. */
static long
climb(__u32 index, const struct turn *turn)
{
	struct scratch *scratch = turn->scratch;
	struct dentry *dentry = scratch->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct vfsmount *inner = scratch->mount;

	scratch->done = dentry == scratch->root && inner == scratch->root_mount;
	if (scratch->done)
		return 1;
	if (dentry == BPF_CORE_READ(inner, mnt_root)) {
		struct mount *mount = mount_of(inner), *above = BPF_CORE_READ(mount, mnt_parent);

		scratch->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		scratch->mount = (void *)((char *)above + bpf_core_field_offset(above->mnt));
		scratch->done = above == mount;
		return above == mount;
	}
	const __u32 length = BPF_CORE_READ(dentry, d_name.len);

	/* A file with no folder, such as a memfd, is named as the kernel names it. */
	if (parent == dentry && index == 0) {
		scratch->at = OBSERVATION_TARGET_MAX - DELETED_LENGTH;
		__builtin_memcpy(
		    scratch->text + PATH_SIZE + OBSERVATION_TARGET_MAX - DELETED_LENGTH, DELETED,
		    DELETED_LENGTH);
	} else if (parent == dentry) {
		return 1;
	}
	if (length > STEP_MASK || length >= scratch->at)
		return 1;
	scratch->at -= length + 1;
	char *place = scratch->text + PATH_SIZE + MASKED(scratch->at, PATH_MASK);

	place[0] = '/';
	if (bpf_probe_read_kernel(
	        place + 1, MASKED(length, STEP_MASK), BPF_CORE_READ(dentry, d_name.name)) != 0)
		return 1;
	scratch->dentry = parent;
	scratch->done = parent == dentry;
	return parent == dentry;
}

/* As name_opened(), for the programs to which the kernel refuses bpf_d_path(). */
static __always_inline __u32
name_executed(struct scratch *scratch, const struct file *file)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct turn turn = { scratch };

	scratch->dentry = BPF_CORE_READ(file, f_path.dentry);
	scratch->mount = BPF_CORE_READ(file, f_path.mnt);
	scratch->root = BPF_CORE_READ(task, fs, root.dentry);
	scratch->root_mount = BPF_CORE_READ(task, fs, root.mnt);
	scratch->at = OBSERVATION_TARGET_MAX;
	bpf_loop(PATH_SIZE, climb, &turn, 0);
	const __u64 at = MASKED(scratch->at, PATH_MASK);
	const __u64 length = MASKED(OBSERVATION_TARGET_MAX - at, PATH_MASK);

	if (!scratch->done ||
	    bpf_probe_read_kernel(scratch->text, length, scratch->text + PATH_SIZE + at) != 0)
		return 0;
	return length;
}

/* Appends one argument to the detail. Sets "done" once all that fit have been read. */
static long
copy_argument(__u32 index, const struct turn *turn)
{
	struct scratch *scratch = turn->scratch;
	struct observation *record = &scratch->record;
	const __u32 used = record->detail_length;
	const char *argument;

	if (bpf_probe_read_user(&argument, sizeof(argument), scratch->arguments + index) != 0)
		return 1;
	if (argument == NULL || used >= OBSERVATION_DETAIL_MAX) {
		record->flags |= argument != NULL ? OBSERVATION_CUT : 0;
		scratch->done = 1;
		return 1;
	}
	/* One byte more than there is room for shows whether it was cut. */
	const __u64 room = MASKED(OBSERVATION_DETAIL_MAX - 1 - used, PATH_MASK) + 1;
	long size = bpf_probe_read_user_str(
	    scratch->text + MASKED(record->target_length + used, 2 * PATH_SIZE - 1), room + 1,
	    argument);

	if (size < 0)
		return 1;
	/* Some kernels do not count the NUL of an empty string. */
	size += size == 0;
	record->flags |= (__u64)size > room ? OBSERVATION_CUT : 0;
	record->detail_length = used + ((__u64)size > room ? room : (__u64)size);
	return 0;
}

/* The arguments of an exec that is under way, from its caller's memory. */
static __always_inline bool
read_asked_arguments(struct scratch *scratch)
{
	const struct pt_regs *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	struct turn turn = { scratch };

	if (!bpf_core_field_exists(registers->orig_ax))
		return false;
	const __u64 call = registers->orig_ax;

	if (call != X86_EXECVE && call != X86_EXECVEAT)
		return false;
	scratch->arguments = (void *)(call == X86_EXECVE ? BPF_CORE_READ(registers, si)
	                                                 : BPF_CORE_READ(registers, dx));
	scratch->done = 0;
	bpf_loop(OBSERVATION_DETAIL_MAX + 1, copy_argument, &turn, 0);
	return scratch->done;
}

/* Those of a program that has not run yet, and so has had no chance to change them. */
static __always_inline bool
read_given_arguments(struct scratch *scratch)
{
	const struct mm_struct *memory = bpf_get_current_task_btf()->mm;
	struct observation *record = &scratch->record;
	__u64 size = memory->arg_end - memory->arg_start;

	if (size > OBSERVATION_DETAIL_MAX) {
		size = OBSERVATION_DETAIL_MAX;
		record->flags |= OBSERVATION_CUT;
	}
	if (bpf_probe_read_user(scratch->text + MASKED(record->target_length, PATH_MASK),
	        MASKED(size, 2 * PATH_SIZE - 1), (const void *)memory->arg_start) != 0)
		return false;
	record->detail_length = size;
	return true;
}

#endif
