/*
 * The kernel's own structures, with just the fields that we read. libbpf finds where each one is.
 */
#ifndef BPFPROG_KERNEL_H
#define BPFPROG_KERNEL_H

#include <linux/types.h>

#define KERNEL_MNT_INTERNAL 0x4000
#define KERNEL_MNT_NS_INTERNAL (-22L)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
	__u32 len;
	const unsigned char *name;
};

struct hlist_bl_node {
	struct hlist_bl_node **pprev;
};

struct super_block {
	unsigned long s_magic;
	void *s_fs_info;
};

struct inode {
	struct super_block *i_sb;
};

struct dentry {
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
};

struct vfsmount {
	struct dentry *mnt_root;
	int mnt_flags;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct mnt_namespace *mnt_ns;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

struct linux_binprm {
	struct file *file;
	char buf[256];
};

struct fs_struct {
	struct path root;
};

struct mm_struct {
	unsigned long arg_start, arg_end;
};

struct pid_namespace {
	unsigned int level;
};

struct proc_fs_info {
	struct pid_namespace *pid_ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct task_struct {
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	const struct cred *real_cred, *cred;
};

/* As x86-64 has it. */
struct pt_regs {
	unsigned long dx, si, orig_ax;
};

#pragma clang attribute pop

#endif
