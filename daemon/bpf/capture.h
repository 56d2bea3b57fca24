/*
 * Sends the frames of a thread's language runtimes, ahead of its stack.
 *
 * User space tells which files are runtimes, and the programs find those among a process's mappings
 * themselves. So a process is read from its first instruction, however briefly it lives.
 */
#pragma once

#include "bpf/maple.h"
#include "bpf/python.h"
#include "bpf/v8.h"

#define RUNTIME_FILES_MAX 2048

/* From the top, where the first libraries are. That is some thousands of VMAs. */
#define SEARCH_STEPS_MAX 16384

/* A process whose code keeps changing spends at most one part in so many on searches. */
#define SEARCH_TIME_DIVISOR 200

/* One program can interrupt another. A third would go without. */
#define CAPTURE_DRAFTS 2

#define VM_EXEC 4

struct inode_key {
	__u32 device, generation;
	__u64 inode, size;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, RUNTIME_FILES_MAX);
	__type(key, struct inode_key);
	__type(value, struct raw_runtime);
} runtime_files SEC(".maps");

struct runtime_news {
	__u64 changes; /* To the files above. */
	__u64 page_size;
};

SINGLETON(runtime_news, struct runtime_news);

/* A process's runtimes by kind, and what has to stay the same for that to hold. */
struct found_runtimes {
	__u64 exec_id, code_pages, changes, next_search;
	struct found_runtime {
		struct inode_key key;
		__u64 bias;
	} each[CAPTURE_KIND_COUNT];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct found_runtimes);
} found_runtimes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, CAPTURE_DRAFTS);
	__type(key, __u32);
	__type(value, struct capture_draft);
} capture_drafts SEC(".maps");

struct runtime_search {
	struct maple_slot slot;
	__u64 root, address, page_size;
	bool is_at_program;
	struct found_runtime each[CAPTURE_KIND_COUNT];
};

static __always_inline struct inode_key key_of_file(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	return (struct inode_key){ BPF_CORE_READ(inode, i_sb, s_dev),
				   BPF_CORE_READ(inode, i_generation), BPF_CORE_READ(inode, i_ino),
				   BPF_CORE_READ(inode, i_size) };
}

static __always_inline void note_vma(struct runtime_search *search, struct vm_area_struct *vma)
{
	struct file *file =
		BPF_CORE_READ(vma, vm_flags) & VM_EXEC ? BPF_CORE_READ(vma, vm_file) : NULL;
	if (!file)
		return;

	struct inode_key key = key_of_file(file);
	const struct raw_runtime *runtime = bpf_map_lookup_elem(&runtime_files, &key);
	__u64 kind = runtime ? runtime->kind : CAPTURE_NONE;

	barrier_var(kind);
	/* Of two copies, the program's own counts, or else the highest. runtimes.c agrees. */
	if (!runtime || kind >= CAPTURE_KIND_COUNT || search->each[kind].key.size)
		return;

	/* A runtime may map a part of its code a second time. That lacks the start of it. */
	__u64 distance = runtime->code_offset - BPF_CORE_READ(vma, vm_pgoff) * search->page_size;
	if (distance <= search->slot.max - search->slot.min)
		search->each[kind] = (struct found_runtime){ key, search->slot.min + distance -
									  runtime->code_address };
}

/* It holds no lock. A node that is being replaced can mislead it, until the next search. */
static long search_step(__u64 step, struct capture_draft **pointer)
{
	struct runtime_search *search = (void *)(*pointer)->scratch;
	long r = maple_descend(&search->slot, search->address);

	if (r <= 0)
		return r < 0;
	if (search->slot.content)
		note_vma(search, (void *)search->slot.content); /* NOLINT(*-no-int-to-ptr) */
	if (!search->is_at_program && search->slot.min == 0)
		return 1;
	search->address = search->is_at_program ? ~0ULL : search->slot.min - 1;
	search->is_at_program = false;
	search->slot = maple_root(search->root);
	return 0;
}

static __always_inline void search_runtimes(struct capture_draft *draft, struct task_struct *task,
					    const struct runtime_news *news,
					    struct found_runtimes *found)
{
	struct runtime_search *search = (void *)draft->scratch;
	struct mm_struct *mm = task->mm;
	__u64 began = bpf_ktime_get_ns(), changes = news->changes, code_pages = mm->exec_vm;

	if (found->exec_id == task->self_exec_id && found->changes == changes &&
	    (found->code_pages == code_pages || began < found->next_search))
		return;
	/* Not by a compound literal, which would take the little stack that a program has. */
	__builtin_memset(search->each, 0, sizeof(search->each));
	search->root = (__u64)mm->mm_mt.ma_root;
	search->slot = maple_root(search->root);
	search->address = mm->start_code;
	search->page_size = news->page_size;
	search->is_at_program = true;
	bpf_loop(SEARCH_STEPS_MAX, search_step, &draft, 0);
	__builtin_memcpy(found->each, search->each, sizeof(found->each));
	found->exec_id = task->self_exec_id;
	found->code_pages = code_pages;
	found->changes = changes;
	found->next_search = began + (bpf_ktime_get_ns() - began) * SEARCH_TIME_DIVISOR;
}

static __always_inline struct capture_draft *take_draft(__u32 index)
{
	struct capture_draft *draft = bpf_map_lookup_elem(&capture_drafts, &index);

	return draft && __sync_val_compare_and_swap(&draft->is_taken, 0, 1) == 0 ? draft : NULL;
}

static __always_inline bool begin_capture(struct capture_draft *draft,
					  const struct found_runtimes *found,
					  enum capture_kind kind)
{
	const struct raw_runtime *runtime =
		found->each[kind].key.size
			? bpf_map_lookup_elem(&runtime_files, &found->each[kind].key)
			: NULL;

	draft->record.size = 0;
	if (!runtime)
		return false;
	draft->runtime = *runtime;
	draft->bias = found->each[kind].bias;
	draft->record.kind = kind;
	return true;
}

static __always_inline void send_capture(void *context, void *output, struct capture_draft *draft)
{
	__u64 size = draft->record.size;

	draft->record.header = (struct raw_header){ .kind = RAW_CAPTURE };
	draft->record.sp = draft->registers[RAW_SP];
	draft->record.pc = draft->registers[RAW_PC];
	if (size == 0)
		return;
	barrier_var(size);
	if (size <= RAW_CAPTURE_MAX)
		send(context, output, &draft->record.header,
		     offsetof(struct raw_capture, bytes) + size);
}

/* @output shares its ring with the stack that comes next. */
static __always_inline void send_captures(void *context, void *output)
{
	const struct runtime_news *news = SINGLETON_VALUE(runtime_news);
	struct task_struct *task = bpf_get_current_task_btf();

	if (!news || !news->changes || !task->mm)
		return;

	struct found_runtimes *found = bpf_task_storage_get(&found_runtimes, task->group_leader,
							    NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct capture_draft *draft = found ? take_draft(0) ?: take_draft(1) : NULL;
	if (!draft)
		return;

	search_runtimes(draft, task, news, found);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bpf_probe_read_kernel(draft->registers, sizeof(draft->registers),
			      (void *)bpf_task_pt_regs(task));
	if (begin_capture(draft, found, CAPTURE_PYTHON)) {
		capture_python(draft, task);
		send_capture(context, output, draft);
	}
	if (begin_capture(draft, found, CAPTURE_NODE)) {
		capture_node(draft);
		send_capture(context, output, draft);
	}
	draft->is_taken = 0;
}
