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
	RAW_EXEC,	/* One step of the ELF loader. The peak of the programs before, in pages. */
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
	RAW_ALLOCATION, /* struct raw_allocation, in such a sample too. */
	/* Notices, which tell of no change to the mappings. Each has a struct of its name. */
	RAW_REQUEST,
	RAW_SIGNAL,
	RAW_STACK_PAGE,
	RAW_SAMPLED_PAGE, /* A struct raw_stack_page too. */
	RAW_CRASH,
	RAW_STATUS,
	RAW_FREE,
	RAW_PROBE_COST,
	RAW_CAPTURE, /* See captures.h. */
	RAW_ACCESS,
	RAW_KIND_COUNT,
};

#define RAW_FIRST_NOTICE RAW_REQUEST

enum raw_flag {
	RAW_TOTAL_IS_EARLIER = 1, /* @total_pages does not yet show this removal. */
	RAW_SPANS_CUT = 2,	  /* There were more spans than fit. */
	RAW_RECORDED = 4,	  /* The process is among those being recorded. */
	RAW_SHARES_MEMORY = 8,	  /* The child runs in its parent's address space. */
	RAW_HAS_CGROUP = 16,
	RAW_IN_OTHER_ROOT = 32, /* The task's root directory is not mmapd's. */
	RAW_OOM_VICTIM = 64,
	RAW_UNTRACKED = 128, /* There was no room to watch for this block's free. */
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

/* Goes ahead of perf's sample of a fault, on aarch64. */
struct raw_access {
	struct raw_header header;
	__u64 address;
	__u32 instruction, is_fetch; /* If it is the instruction that is missing, that is 0. */
	__u64 page;		     /* An enum raw_page. */
};

struct raw_allocation {
	struct raw_header header;
	__u64 address, size, weight;
};

struct raw_free {
	struct raw_header header;
	__u64 address;
};

/* What the heap's probes have cost a thread since its last such record. */
struct raw_probe_cost {
	struct raw_header header;
	__u64 time, calls;
};

enum raw_call {
	RAW_CALL_MMAP,
	RAW_CALL_MREMAP,
	RAW_CALL_BRK,
};

/* In the order of enum limit. */
enum raw_limit {
	RAW_LIMIT_UNKNOWN,
	RAW_LIMIT_ADDRESS_SPACE,
	RAW_LIMIT_DATA,
	RAW_LIMIT_MAP_COUNT,
};

/* A call for more memory that may have been refused. It comes before that call's change. */
struct raw_request {
	struct raw_header header;
	__u64 total_pages, address, size;
	__u64 limit_value;
	__u32 call, limit; /* The limit that it has met, if it was refused. */
};

/* In the kernel's order. */
enum raw_counter {
	RAW_FILE_PAGES,
	RAW_ANONYMOUS_PAGES,
	RAW_SWAPPED_PAGES,
	RAW_SHARED_PAGES,
	RAW_COUNTER_COUNT,
};

/* All zero if the task has no address space any more. */
struct raw_memory {
	__s64 pages[RAW_COUNTER_COUNT];
	__u64 peak_pages; /* As of the last time that some were given back. */
};

/* A signal that may end the process @pid, other than in a crash. */
struct raw_signal {
	struct raw_header header;
	__u32 pid, number;
	__u32 is_from_process, sender_pid;
	char sender_comm[16];
	/* The rest is for a SIGKILL from the kernel. The cgroup is the one with the least room. */
	struct raw_memory memory;
	__u64 cgroup_limit_pages, cgroup_used_pages;
};

#define RAW_STACK_PAGE_SIZE 4096
#define RAW_STACK_PAGES_MAX 64
#define RAW_FIRST_PAGE 1 /* A flag in the header of a sample's. */
#define RAW_SYMBOL_SIZE 256

/* Part of the stack of the thread whose crash or sample comes next. */
struct raw_stack_page {
	struct raw_header header;
	__u64 address;
	__u8 bytes[RAW_STACK_PAGE_SIZE];
};

/* Positions in the kernel's struct pt_regs. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define RAW_GOROUTINE 1
#define RAW_FRAME_POINTER 4
#define RAW_PC 16
#define RAW_SP 19
#define RAW_REGISTER_COUNT 21
#else
#define RAW_GOROUTINE 28
#define RAW_FRAME_POINTER 29
#define RAW_SP 31
#define RAW_PC 32
#define RAW_REGISTER_COUNT 34
#endif

/* A thread as it got a signal of its own making. */
struct raw_context {
	__u64 time, address;
	__s32 number, code; /* The signal, or 0 for no context; and its si_code. */
	__u64 registers[RAW_REGISTER_COUNT];
};

#define RAW_HANDLED_MAX 8

/* A signal's frame lies within this much below the stack that it interrupts, even with AMX. */
#define RAW_SIGNAL_FRAME_MAX 16384

struct raw_crash {
	struct raw_header header;
	struct raw_context fatal;
	/* Signals whose handlers may not have returned, outermost first. */
	struct raw_context handled[RAW_HANDLED_MAX];
};

/* The last thread of a process is exiting. */
struct raw_status {
	struct raw_header header;
	__u64 status;
	__u64 life_peak_pages; /* It takes in the programs before an exec. */
	struct raw_memory memory;
};

/* What a probed function does with its arguments. */
enum heap_function {
	HEAP_FREE,
	HEAP_MALLOC,
	HEAP_NEW,
	HEAP_CALLOC,
	HEAP_REALLOC,
	HEAP_MEMALIGN,
	HEAP_POSIX_MEMALIGN,
};

/* What a probe tells its program. */
union heap_cookie {
	struct {
		__u8 function : 4, file : 4;
		__u8 site;		 /* Within the file. */
		__u16 cost, return_cost; /* Nanoseconds. */
		__u16 follower;
	};
	__u64 number;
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
	__u64 max_map_count;
	__u64 overcommit_size; /* Below this, the host refuses no mapping for lack of memory. */
	__u64 crash_pages;     /* How many pages of a stack a crash may copy. */
	__u64 copied_size,
		sample_pages; /* What perf copies for a sample, and how many may follow. */
};
