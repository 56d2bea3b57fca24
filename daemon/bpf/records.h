/*
 * What the BPF programs write, and the settings that they read. Both compilers see this file.
 *
 * A record is the raw part of a perf sample. perf puts a 32-bit size before the data, so each
 * struct starts with that size, and the programs send what follows it. A record is cut off after
 * the last field that its kind uses.
 */
#pragma once

#include <linux/types.h>

enum raw_kind {
	/* struct raw_change: a thread is about to release its address space's write lock. */
	RAW_OTHER,	/* The call has an MMAP2 record, or is expected to remove nothing. */
	RAW_EXEC,	/* One step of the ELF loader. */
	RAW_MAP_FIXED,	/* start, size. */
	RAW_MUNMAP,	/* start, size. Without spans, the whole range is gone. */
	RAW_MREMAP,	/* See enum mremap_argument. */
	RAW_BRK,	/* The break afterwards. */
	RAW_SHMDT,	/* address. */
	RAW_IO_DESTROY, /* address. */
	RAW_FORK_COPY,	/* fork has copied the address space. */
	/* struct raw_change, before a birth: the holes of a child that did not get every page. */
	RAW_FORK_HOLES,
	/* struct raw_task. */
	RAW_BIRTH,
	RAW_CGROUP_MOVE,
	/* struct raw_stack_reason, in a sample that has a stack. */
	RAW_CALL_STACK,
	RAW_FAULT,
};

enum raw_flag {
	RAW_TOTAL_IS_EARLIER = 1, /* @total_pages does not yet show this removal. */
	RAW_SPANS_CUT = 2,	  /* There were more spans than fit. */
	RAW_RECORDED = 4,	  /* The process is among those being recorded. */
	RAW_SHARES_MEMORY = 8,	  /* The child runs in its parent's address space. */
	RAW_HAS_CGROUP = 16,
	RAW_IN_OTHER_ROOT = 32, /* The task's root directory is not mmapd's. */
};

struct raw_header {
	__u32 size;
	__u8 kind, flags;
	__u16 n_spans;
};

enum span_flag {
	SPAN_PERMS = 15, /* As in an event. */
	SPAN_MAPPED = 16,
};

/* A part of one VMA, or of one hole, as it was under the lock. */
struct raw_span {
	__u64 start, end;
	__u64 offset; /* Of @start in the file; 0 without one. */
	__u32 inode;  /* Its low half. Only good for comparing with other spans. */
	__u32 flags;
};

#define RAW_SPANS_MAX 64

enum mremap_argument {
	MREMAP_FROM,
	MREMAP_OLD_SIZE,
	MREMAP_NEW_SIZE,
	MREMAP_FLAGS,
	/* The range in which the pages are if they have moved. Empty if they cannot have. */
	MREMAP_WINDOW,
	MREMAP_WINDOW_SIZE,
	RAW_ARGUMENTS_MAX,
};

struct raw_change {
	struct raw_header header;
	__u64 total_pages; /* mm->total_vm. */
	__u64 arguments[RAW_ARGUMENTS_MAX];
	struct raw_span spans[RAW_SPANS_MAX];
};

/* Ids are those of mmapd's PID namespace, and 0 for a task outside it. */
struct raw_task {
	struct raw_header header;
	__u64 time;  /* CLOCK_MONOTONIC. */
	__u64 start; /* CLOCK_BOOTTIME. */
	__u64 total_pages;
	__u32 pid, inner_pid, parent_pid, parent_tid;
	/*
	 * The cgroup, from the root of mmapd's cgroup namespace: so many steps up, and then down by
	 * the names that follow this struct. Those come leaf first, and each ends in a NUL.
	 */
	__u32 cgroup_steps_up, cgroup_names_size;
};

#define RAW_CGROUP_NAMES_MAX 4096

/* Births for which a ring has no room wait in the kernel, up to this many. */
#define LOST_BIRTHS_MAX 8192

/* What the page tables held for a faulting address. */
enum raw_page {
	RAW_PAGE_UNKNOWN,
	RAW_PAGE_ZERO, /* The kernel's shared page of zeros. */
	RAW_PAGE_DATA,
	RAW_PAGE_AWAY, /* It has contents, but is swapped out or is being moved. */
};

struct raw_stack_reason {
	struct raw_header header;
	__u64 address, period; /* A fault's, as are the rest. */
	__u32 error_code, page;
};

/* Which processes are recorded. Those outside mmapd's PID namespace never are. */
enum recording_scope {
	SCOPE_LINEAGE, /* The enrolled ones, and whatever they start. */
	SCOPE_CGROUP,
	SCOPE_ALL,
};

struct hook_settings {
	__u64 scope, cgroup_id;
	__u64 no_children; /* For SCOPE_LINEAGE. */
	__u64 page_size;
	__u64 call_stack_size; /* An mmap of fewer bytes gets no stack. */
	__u64 fault_period;
};
