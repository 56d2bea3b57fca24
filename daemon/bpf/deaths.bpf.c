/*
 * How processes end: the signals that may be fatal, a crashing thread's stack, and the exit status.
 *
 * Signals are seen where they are generated. That is in the sender, or for a fault in the thread
 * that took it, and the number is still the real one: at delivery, most fatal signals are SIGKILL.
 * A fault that has a handler sends nothing, since some runtimes take thousands a second. Its
 * registers stay with the thread, in case the handler gives up.
 */
#include "bpf/capture.h"
#include "bpf/spares.h"
#include "bpf/stack-pages.h"

#define SIGHUP 1
#define SIGINT 2
#define SIGQUIT 3
#define SIGILL 4
#define SIGTRAP 5
#define SIGABRT 6
#define SIGBUS 7
#define SIGFPE 8
#define SIGKILL 9
#define SIGSEGV 11
#define SIGTERM 15
#define SIGCHLD 17
#define SIGURG 23
#define SIGWINCH 28
#define SIGSYS 31
#define SIGNAL_COUNT 64

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define CRASH_SIGNALS                                                                          \
	(SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS))
/* A handler for one of these often cleans up, and then raises it again. */
#define ENDING_SIGNALS                                                                   \
	(CRASH_SIGNALS | SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | \
	 SIGNAL_BIT(SIGTERM))
/* From SIGCHLD to SIGURG, they stop or continue a process, or do nothing. */
#define HARMLESS_SIGNALS ((2 * SIGNAL_BIT(SIGURG) - SIGNAL_BIT(SIGCHLD)) | SIGNAL_BIT(SIGWINCH))

#define SI_USER 0
#define SI_KERNEL 0x80
#define SI_QUEUE (-1)
#define SI_TKILL (-6)
#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1
#define TRACE_SIGNAL_DELIVERED 0
#define TRACE_SIGNAL_LOSE_INFO 4

#define MEMORY_CGROUP_DEPTH_MAX 32

/* A handler runs below the saved registers, of which the FPU's alone take this much. */
#define SIGNAL_FRAME_MIN 512

/* The start of siginfo_t, which is part of the kernel's interface. */
struct signal_details {
	int number, error, code;
	__u64 address;
};

struct handled_signals {
	struct raw_context contexts[RAW_HANDLED_MAX];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct handled_signals);
} handled_signals SEC(".maps");

struct crash_draft {
	struct raw_crash crash;
	struct raw_stack_page page;
};

SINGLETON_PER_CPU(crash_drafts, struct crash_draft);

static __always_inline void describe_memory(struct raw_memory *memory, struct mm_struct *mm)
{
	struct mm_struct___per_cpu *newer = (void *)mm;
	struct mm_struct___atomic *older = (void *)mm;

	if (!mm)
		return;
	memory->peak_pages = BPF_CORE_READ(mm, hiwater_rss);
	if (bpf_core_field_exists(older->rss_stat)) {
		bpf_core_read(memory->pages, sizeof(memory->pages), &older->rss_stat);
		return;
	}
	memory->pages[0] = BPF_CORE_READ(newer, rss_stat[0].count);
	memory->pages[1] = BPF_CORE_READ(newer, rss_stat[1].count);
	memory->pages[2] = BPF_CORE_READ(newer, rss_stat[2].count);
	memory->pages[3] = BPF_CORE_READ(newer, rss_stat[3].count);
}

/* It is the same for both versions of cgroups. */
static __always_inline void describe_memory_cgroup(struct raw_signal *record,
						   struct task_struct *task)
{
	struct css_set *cgroups = BPF_CORE_READ(task, cgroups);
	struct mem_cgroup *cgroup = NULL;

	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return;
	bpf_probe_read_kernel(&cgroup, sizeof(void *),
			      (void *)cgroups + bpf_core_field_offset(struct css_set, subsys) +
				      sizeof(void *) * bpf_core_enum_value(enum cgroup_subsys_id,
									   memory_cgrp_id));

	struct page_counter *counter =
		(void *)cgroup + bpf_core_field_offset(struct mem_cgroup, memory);
	for (int depth = 0; cgroup && counter && depth < MEMORY_CGROUP_DEPTH_MAX; depth++) {
		__s64 limit = BPF_CORE_READ(counter, max),
		      used = BPF_CORE_READ(counter, usage.counter);

		if (depth == 0 || limit - used < (__s64)(record->cgroup_limit_pages -
							 record->cgroup_used_pages)) {
			record->cgroup_limit_pages = limit;
			record->cgroup_used_pages = used;
		}
		counter = BPF_CORE_READ(counter, parent);
	}
}

static __always_inline void send_signal(void *context, struct task_struct *target,
					const struct signal_details *details)
{
	struct raw_signal record = {
		.header.kind = RAW_SIGNAL,
		.pid = process_id(target),
		.number = details->number,
		.is_from_process = details->code == SI_USER || details->code == SI_QUEUE ||
				   details->code == SI_TKILL,
	};

	if (record.is_from_process) {
		record.sender_pid = process_id(bpf_get_current_task_btf());
		bpf_get_current_comm(record.sender_comm, sizeof(record.sender_comm));
	} else if (record.number == SIGKILL) {
		describe_memory(&record.memory, BPF_CORE_READ(target, mm));
		describe_memory_cgroup(&record, target);
	}
	send(context, &change_output, &record.header, sizeof(record));
}

static __always_inline bool is_on_signal_stack(struct task_struct *task, __u64 sp)
{
	return sp - task->sas_ss_sp < task->sas_ss_size;
}

static __always_inline bool may_enclose(struct task_struct *task, const struct raw_context *outer,
					__u64 sp)
{
	__u64 outer_sp = outer->registers[RAW_SP];

	if (is_on_signal_stack(task, sp) != is_on_signal_stack(task, outer_sp))
		return outer->number && is_on_signal_stack(task, sp);
	return outer->number && outer_sp > sp + SIGNAL_FRAME_MIN;
}

static __always_inline void copy_contexts(struct raw_context *to, const struct raw_context *from,
					  int n)
{
	bpf_probe_read_kernel(to, n * sizeof(*to), from);
}

/* A crash handler can take further faults on purpose, so the earlier ones are kept too. */
static __always_inline void remember(struct task_struct *task, const struct raw_context *fresh)
{
	struct handled_signals *handled =
		bpf_task_storage_get(&handled_signals, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	bool is_placed = false;

	if (!handled)
		return;
#pragma unroll
	for (int i = 0; i < RAW_HANDLED_MAX; i++) {
		if (is_placed) {
			handled->contexts[i].number = 0;
		} else if (!may_enclose(task, &handled->contexts[i], fresh->registers[RAW_SP])) {
			copy_contexts(&handled->contexts[i], fresh, 1);
			is_placed = true;
		}
	}
	if (is_placed)
		return;
#pragma unroll
	for (int i = 0; i < RAW_HANDLED_MAX; i++)
		copy_contexts(&handled->contexts[i],
			      i + 1 < RAW_HANDLED_MAX ? &handled->contexts[i + 1] : fresh, 1);
}

/* Above the main thread's stack lie the arguments and the environment. */
static __always_inline void send_crash_stack(void *context, struct task_struct *task,
					     struct raw_stack_page *page, __u64 sp, __u64 end)
{
	__u64 start_stack = task->mm->start_stack;
	struct stack_copier copier = { context, &change_output, page,
				       sp <= start_stack && start_stack < end ? start_stack : end };

	page->header = (struct raw_header){ .kind = RAW_STACK_PAGE };
	page->address = sp & -(__u64)RAW_STACK_PAGE_SIZE;
	bpf_loop(SETTING(crash_pages), send_stack_page, &copier, 0);
}

static __always_inline void send_crash(void *context, struct task_struct *task,
				       struct crash_draft *draft)
{
	const struct handled_signals *handled =
		bpf_task_storage_get(&handled_signals, task, NULL, 0);
	__u64 sp = draft->crash.fatal.registers[RAW_SP], interrupted_sp = 0;
	__u64 copy_end = sp + (SETTING(crash_pages) - 1) * RAW_STACK_PAGE_SIZE;
	bool has_switched = is_on_signal_stack(task, sp);

	if (handled)
		copy_contexts(draft->crash.handled, handled->contexts, RAW_HANDLED_MAX);
#pragma unroll
	for (int i = 0; i < RAW_HANDLED_MAX; i++) {
		struct raw_context *each = &draft->crash.handled[i];

		if (!handled)
			each->number = 0;
		if (each->number && !is_on_signal_stack(task, each->registers[RAW_SP]) &&
		    (has_switched || each->registers[RAW_SP] > copy_end))
			interrupted_sp = each->registers[RAW_SP];
	}
	send_crash_stack(context, task, &draft->page, sp,
			 has_switched ? task->sas_ss_sp + task->sas_ss_size : ~0ULL);
	/* The handler runs on a stack of its own, or has used more of this one than is copied. */
	if (interrupted_sp)
		send_crash_stack(context, task, &draft->page,
				 interrupted_sp - (has_switched ? 0 : RAW_SIGNAL_FRAME_MAX), ~0ULL);
	send_captures(context, &change_output);
	draft->crash.header = (struct raw_header){ .kind = RAW_CRASH };
	send(context, &change_output, &draft->crash.header, sizeof(draft->crash));
}

static __always_inline void take_own_signal(void *context, const struct signal_details *details,
					    bool is_handled)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct crash_draft *draft = SINGLETON_VALUE(crash_drafts);

	/* A debugger's breakpoint. */
	if (!draft || (details->number == SIGTRAP && task->ptrace))
		return;

	struct raw_context *fresh = &draft->crash.fatal;
	fresh->time = bpf_ktime_get_ns();
	fresh->number = details->number;
	fresh->code = details->code;
	fresh->address = details->code > 0 ? details->address : 0;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bpf_probe_read_kernel(fresh->registers, sizeof(fresh->registers),
			      (void *)bpf_task_pt_regs(task));
	if (is_handled)
		remember(task, fresh);
	else
		send_crash(context, task, draft);
}

static __always_inline bool has_handler(struct task_struct *task, __u64 number)
{
	void *actions = (void *)BPF_CORE_READ(task, sighand) +
			bpf_core_field_offset(struct sighand_struct, action);
	__u64 handler = 0;

	bpf_probe_read_kernel(&handler, sizeof(handler),
			      actions + (number - 1) * bpf_core_type_size(struct k_sigaction));
	return handler;
}

SEC("tp_btf/signal_generate")
int on_signal(__u64 *context)
{
	struct task_struct *target = (void *)context[2];
	struct signal_details details = { 0 };
	__u64 number = (__u32)context[0], info = 0;
	int result = (int)context[4];

	if (number - 1 >= SIGNAL_COUNT || (SIGNAL_BIT(number) & HARMLESS_SIGNALS) ||
	    (result != TRACE_SIGNAL_DELIVERED && result != TRACE_SIGNAL_LOSE_INFO))
		return 0;

	bool is_handled = has_handler(target, number);
	if ((is_handled && !(SIGNAL_BIT(number) & ENDING_SIGNALS)) || !is_recorded(target))
		return 0;

	/* Read as a number: the verifier believes that this pointer cannot be 0. */
	bpf_probe_read_kernel(&info, sizeof(info), &context[1]);
	if (info > SEND_SIG_PRIV)
		bpf_probe_read_kernel(&details, sizeof(details),
				      (void *)info); /* NOLINT(*-to-ptr) */
	else
		details.code = info == SEND_SIG_NOINFO ? SI_USER : SI_KERNEL;
	details.number = (int)number;

	if ((SIGNAL_BIT(number) & CRASH_SIGNALS) &&
	    target->tgid == bpf_get_current_task_btf()->tgid)
		take_own_signal(context, &details, is_handled);
	else
		send_signal(context, target, &details);
	return 0;
}

/* On older kernels, such as 6.12, the address space has gone by now. */
static __always_inline void take_task_exit(__u64 *context, bool is_spare)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct signal_struct *group = task->signal;
	struct mm_struct *mm = task->mm;

	if (group->live.counter != 0 || !is_recorded(task))
		return;

	/* A last check of the size. */
	struct {
		struct raw_header header;
		__u64 total_pages;
	} size = { { .kind = RAW_OTHER }, mm->total_vm };
	if (mm && mm->mm_users.counter == 1)
		send(context, &change_output, &size.header, sizeof(size));

	struct raw_status record = {
		.header = { .kind = RAW_STATUS,
			    .flags = BPF_CORE_READ(group, oom_mm) ? RAW_OOM_VICTIM : 0 },
		.status = group->flags & SIGNAL_GROUP_EXIT
				  ? BPF_CORE_READ(group, group_exit_code)
				  : BPF_CORE_READ(task, group_leader, exit_code),
		.life_peak_pages = group->maxrss,
	};
	describe_memory(&record.memory, BPF_CORE_READ(task, mm));
	send(context, &change_output, &record.header, sizeof(record));
}

SPARED_PROGRAMS("sched_process_exit", task_exit, SPARED_TASK_EXIT)
