/* Births, and moves between cgroups. Who is recorded is decided here, at the fork. */
#include "bpf/spans.h"
#include "bpf/spares.h"

#define HIERARCHIES_MAX 32
#define CGROUP_NAME_MAX 256

/* The births for which a ring had no room, until the broker fetches them. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, LOST_BIRTHS_MAX);
	__type(value, struct raw_task);
} lost_births SEC(".maps");

struct task_draft {
	struct cgroup *cgroup, *root; /* Both climb until they meet. */
	struct raw_task record;
	char names[RAW_CGROUP_NAMES_MAX + CGROUP_NAME_MAX];
};

/* One for each program. */
enum task_draft_owner {
	TASK_DRAFT_BIRTH,
	TASK_DRAFT_SPARE_BIRTH,
	TASK_DRAFT_MOVE,
	TASK_DRAFT_OWNER_COUNT,
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, TASK_DRAFT_OWNER_COUNT);
	__type(key, __u32);
	__type(value, struct task_draft);
} task_drafts SEC(".maps");

static __always_inline struct cgroup *systemd_cgroup(struct css_set *cgroups)
{
	struct list_head *head = __builtin_preserve_access_index(&cgroups->cgrp_links),
			 *link = head;

	for (int i = 0; i < HIERARCHIES_MAX; i++) {
		if (bpf_probe_read_kernel(&link, sizeof(link), link) < 0 || link == head)
			break;

		struct cgrp_cset_link *entry =
			(void *)link - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(entry, cgrp);
		struct cgroup_root *hierarchy = BPF_CORE_READ(cgroup, root);
		__u64 name = 0;

		bpf_core_read(&name, sizeof(name), &hierarchy->name);
		if (name == 0x646d6574737973) /* "systemd" */
			return cgroup;
	}
	return NULL;
}

static long climb(__u64 step, struct task_draft **pointer)
{
	struct task_draft *draft = *pointer;
	struct cgroup *cgroup = draft->cgroup, *root = draft->root;
	__u64 size = draft->record.cgroup_names_size;

	barrier_var(size);
	if (cgroup == root || size >= RAW_CGROUP_NAMES_MAX)
		return 1;
	if (BPF_CORE_READ(root, level) > BPF_CORE_READ(cgroup, level)) {
		draft->root = BPF_CORE_READ(root, self.parent, cgroup);
		draft->record.cgroup_steps_up++;
		return 0;
	}
	long length = bpf_probe_read_kernel_str(&draft->names[size], CGROUP_NAME_MAX,
						BPF_CORE_READ(cgroup, kn, name));
	if (length < 0)
		return 1;
	draft->record.cgroup_names_size += length;
	draft->cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	return 0;
}

/* As mmapd reads /proc/PID/cgroup: the unified path, unless that is "/" and systemd has one. */
static __always_inline void describe_cgroup(struct task_draft *draft, struct task_struct *task)
{
	struct css_set *cgroups = BPF_CORE_READ(task, cgroups), *roots = VIEWPOINT(root_cgroups);

	draft->cgroup = BPF_CORE_READ(cgroups, dfl_cgrp);
	draft->root = BPF_CORE_READ(roots, dfl_cgrp);
	if (draft->cgroup == draft->root) {
		draft->cgroup = systemd_cgroup(cgroups);
		draft->root = draft->cgroup ? systemd_cgroup(roots) : NULL;
	}
	bpf_loop(RAW_CGROUP_NAMES_MAX, climb, &draft, 0);
	if (draft->cgroup == draft->root)
		draft->record.header.flags |= RAW_HAS_CGROUP;
}

/* Of a process that is not recorded, it tells the number and nothing else. */
static __always_inline struct task_draft *describe_task(__u32 owner, struct task_struct *task,
							__u32 pid, bool recorded)
{
	enum raw_kind kind = owner == TASK_DRAFT_MOVE ? RAW_CGROUP_MOVE : RAW_BIRTH;
	struct task_draft *draft = bpf_map_lookup_elem(&task_drafts, &owner);
	if (!draft)
		return NULL;

	draft->record = (struct raw_task){
		.header = { .kind = kind, .flags = recorded ? RAW_RECORDED : 0 },
		.time = bpf_ktime_get_ns(),
		.pid = pid,
	};
	if (!recorded)
		return draft;

	struct pid *ids = BPF_CORE_READ(task, thread_pid);
	__u64 level = BPF_CORE_READ(ids, level);
	if (level > VIEWPOINT(pid_level))
		draft->record.inner_pid = id_at_level(ids, level).nr;
	draft->record.start = task->start_boottime;
	describe_cgroup(draft, task);
	return draft;
}

static __always_inline long send_task(void *context, struct task_draft *draft)
{
	__u64 names_size = draft->record.cgroup_names_size;

	barrier_var(names_size);
	if (names_size > sizeof(draft->names))
		return -1;
	return send(context, &change_output, &draft->record.header,
		    sizeof(draft->record) + names_size);
}

/* MADV_DONTFORK has left something out. The child has not run yet, so its tree holds still. */
static __always_inline void send_holes(void *context, enum draft_owner owner, struct mm_struct *mm)
{
	struct draft *draft = draft_begin(owner, RAW_FORK_HOLES, mm);

	if (!draft)
		return;
	draft->only_holes = true;
	draft->ranges[0] = range_of(0, TO_THE_END, ALL_SPANS);
	walk(context, draft);
	draft_send(context, draft, 0);
}

static __always_inline void take_new_task(__u64 *context, bool is_spare)
{
	struct task_struct *parent = bpf_get_current_task_btf();
	struct task_struct *child = (void *)context[0];
	__u32 pid = context[1] & CLONE_THREAD ? 0 : process_id(child);
	if (!pid)
		return;

	bool recorded = !SETTING(no_children) &&
			is_recorded(SETTING(scope) == SCOPE_LINEAGE ? parent : child);
	/* An outsider is worth a record if it takes the number of a process that was recorded. */
	if (!recorded && !is_enrolled(pid))
		return;
	if (SETTING(scope) == SCOPE_LINEAGE)
		set_enrolled(pid, recorded);

	struct task_draft *draft = describe_task(
		is_spare ? TASK_DRAFT_SPARE_BIRTH : TASK_DRAFT_BIRTH, child, pid, recorded);
	if (!draft)
		return;

	struct raw_task *record = &draft->record;
	struct mm_struct *mm = child->mm;
	if (recorded) {
		record->parent_pid = process_id(parent);
		record->parent_tid = visible_id(parent);
	}
	if (recorded && mm && (__u64)mm == (__u64)parent->mm) {
		record->header.flags |= RAW_SHARES_MEMORY;
	} else if (recorded && mm) {
		struct call_notes *notes = notes_of(parent, false);

		record->total_pages = mm->total_vm;
		if (notes && notes->pages_at_copy && notes->pages_at_copy != record->total_pages)
			send_holes(context, is_spare ? DRAFT_SPARE_BIRTH : DRAFT_BIRTH, mm);
		if (notes)
			notes->pages_at_copy = 0;
	}
	if (send_task(context, draft) < 0)
		bpf_map_push_elem(&lost_births, record, 0);
}

SPARED_PROGRAMS("task_newtask", new_task, SPARED_NEW_TASK)

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *context)
{
	struct task_struct *task = (void *)context[2];

	/* A process's cgroup is that of its main thread. */
	__u32 pid = task->pid == task->tgid ? process_id(task) : 0;
	bool recorded = is_recorded(task);
	if (!pid || (!recorded && SETTING(scope) != SCOPE_CGROUP))
		return 0;

	struct task_draft *draft = describe_task(TASK_DRAFT_MOVE, task, pid, recorded);
	if (draft)
		send_task(context, draft);
	return 0;
}
