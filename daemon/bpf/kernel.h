/*
 * The fields of the kernel's types that the programs read. libbpf finds their offsets by name as it
 * loads. After three underscores, a type's name goes on with a label for one of its forms.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_KTHREAD 0x00200000
#define CLONE_THREAD 0x00010000
#define MAP_FIXED 0x10
#define MAP_SHARED 1
#define MAP_ANONYMOUS 0x20
#define MAP_HUGETLB 0x40000
#define MAP_FIXED_NOREPLACE 0x100000
#define PROT_WRITE 2
#define RLIMIT_DATA 2
#define RLIMIT_AS 9
#define SIGNAL_GROUP_EXIT 4
#define MREMAP_FIXED 2
#define MREMAP_DONTUNMAP 4
#define VM_ACCESS_FLAGS 7
#define VM_MAYSHARE 0x80
#define ERRNO_MAX 4095
#define PID_MAX_LIMIT (4 * 1024 * 1024)

/* These two are read whole, so their layout has to be the kernel's. */
struct upid {
	int nr;
	void *ns;
};

struct list_head {
	struct list_head *next, *prev;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

struct maple_tree {
	void *ma_root;
};

struct rw_semaphore {
	int unused;
};

struct mm_struct {
	struct maple_tree mm_mt;
	struct rw_semaphore mmap_lock;
	atomic_t mm_users;
	int map_count;
	unsigned long total_vm, data_vm, exec_vm, hiwater_rss, brk, start_code, start_stack;
	struct file *exe_file;
	void *pgd;
};

struct percpu_counter {
	__s64 count;
};

/* From Linux 6.2 on. */
struct mm_struct___per_cpu {
	struct percpu_counter rss_stat[4];
};

/* An array of four longs. */
struct mm_rss_stat {
	int unused;
};

struct mm_struct___atomic {
	struct mm_rss_stat rss_stat;
};

struct rlimit {
	unsigned long rlim_cur;
};

struct signal_struct {
	atomic_t live;
	unsigned int flags;
	int group_exit_code;
	unsigned long maxrss;
	struct rlimit rlim[16];
	struct mm_struct *oom_mm;
};

/* It starts with the handler. */
struct k_sigaction {
	int unused;
};

struct sighand_struct {
	struct k_sigaction action[64];
};

typedef struct {
	__s64 counter;
} atomic_long_t;

struct page_counter {
	atomic_long_t usage;
	unsigned long max;
	struct page_counter *parent;
};

/* It starts with its cgroup_subsys_state. */
struct mem_cgroup {
	struct page_counter memory;
};

enum cgroup_subsys_id {
	memory_cgrp_id,
};

struct super_block {
	__u32 s_dev;
};

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	long long i_size;
	__u32 i_generation;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct inode *f_inode;
	struct path f_path;
};

struct vm_area_struct {
	unsigned long vm_start, vm_flags, vm_pgoff;
	struct file *vm_file;
};

struct vm_unmapped_area_info {
	unsigned long length;
};

/* From Linux 6.14 on. Until then, the lock's tracepoints pass a path before "write". */
struct trace_event_raw_mmap_lock {
	__u64 memcg_id;
};

struct pid {
	unsigned int level;
	struct upid numbers[];
};

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	char name[64];
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct cgroup_namespace {
	struct css_set *root_cset;
};

struct nsproxy {
	struct cgroup_namespace *cgroup_ns;
};

struct fs_struct {
	struct path root;
};

struct thread_info {
	unsigned long flags;
	__u32 status; /* x86 only. */
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} uw;
#endif
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	unsigned int in_execve : 1;
	unsigned int ptrace;
	int pid, tgid, pagefault_disabled, exit_code;
	unsigned long sas_ss_sp, sas_ss_size, nvcsw;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
	__u64 start_boottime, self_exec_id;
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct css_set *cgroups;
	struct nsproxy *nsproxy;
	struct fs_struct *fs;
	int *clear_child_tid;
	struct thread_struct thread;
};

struct pt_regs___x86 {
	unsigned long ax, bx, cx, dx, si, di, r8, r10, orig_ax;
};

struct pt_regs___arm64 {
	__u64 regs[31], orig_x0;
	__s32 syscallno;
};

#pragma clang attribute pop

static __always_inline bool lock_tracepoints_pass_a_path(void)
{
	return !bpf_core_field_exists(struct trace_event_raw_mmap_lock, memcg_id);
}

/* Whether a program sets its first thread pointer without telling the kernel. */
#ifdef __TARGET_ARCH_x86
#define THREAD_POINTER_LAGS false
#else
#define THREAD_POINTER_LAGS true
#endif

/* As of the thread's start, or of its last switch. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}
