/* How the programs come to know a runtime's file. */
#include "bpf/capture.h"
#include "bpf/scope.h"

#define PROGRAMS_SEEN_MAX 1024
#define BROKER_TREE_LEVELS 4

/* Its records say nothing. They only wake the recorder. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* The loader makes that a page. */
} alarm SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, PROGRAMS_SEEN_MAX);
	__type(key, struct inode_key);
	__type(value, __u8);
} programs_seen SEC(".maps");

/*
 * A runtime starts in less time than the recorder may sleep. Names are good enough for this:
 * without the alarm, only the first moment of a file's first process is missed.
 */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct file *file = BPF_CORE_READ(task, mm, exe_file);
	__u32 start = 0;

	bpf_probe_read_kernel(&start, sizeof(start),
			      BPF_CORE_READ(file, f_path.dentry, d_name.name));
	/* "pyth" and "node". */
	if ((start != 0x68747970 && start != 0x65646f6e) || !is_recorded(task))
		return 0;

	struct inode_key key = key_of_file(file);
	if (bpf_map_update_elem(&programs_seen, &key, &(__u8){ 0 }, BPF_NOEXIST) == 0)
		bpf_ringbuf_output(&alarm, &start, sizeof(start), BPF_RB_FORCE_WAKEUP);
	return 0;
}

/*
 * Takes the addresses of a mapping of the file and of a struct raw_runtime, both in the broker. On
 * a stacked file system, only a mapping leads to the inode that other mappings have. Returns
 * whether it has worked, which it may not while another thread maps something.
 */
SEC("raw_tp/unattached")
int learn_runtime(struct bpf_raw_tracepoint_args *context)
{
	struct runtime_news *news = SINGLETON_VALUE(runtime_news);
	struct maple_slot slot = maple_root((__u64)bpf_get_current_task_btf()->mm->mm_mt.ma_root);
	struct raw_runtime runtime;

	for (int level = 0; level < BROKER_TREE_LEVELS; level++)
		if (maple_descend(&slot, context->args[0]))
			break;

	struct vm_area_struct *vma = (void *)slot.content; /* NOLINT(*-no-int-to-ptr) */
	if (!news || BPF_CORE_READ(vma, vm_start) != context->args[0] ||
	    !read_user(&runtime, sizeof(runtime), context->args[1]))
		return false;

	struct inode_key key = key_of_file(BPF_CORE_READ(vma, vm_file));
	bool is_new = !bpf_map_lookup_elem(&runtime_files, &key);
	if (bpf_map_update_elem(&runtime_files, &key, &runtime, BPF_ANY) < 0)
		return false;
	news->page_size = SETTING(page_size);
	if (is_new)
		__sync_fetch_and_add(&news->changes, 1);
	return true;
}
