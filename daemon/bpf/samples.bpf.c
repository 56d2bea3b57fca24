/*
 * The programs that the broker attaches to its sampling events. They run before perf writes the
 * sample, which it does only if they return 1.
 *
 * perf copies a fixed amount of each stack. Where the stack is deeper, the rest goes ahead of the
 * sample, in the same ring. So a shallow stack costs no more than it has to.
 */
#include "bpf/capture.h"
#include "bpf/goroutines.h"
#include "bpf/page-tables.h"
#include "bpf/scope.h"
#include "bpf/stack-pages.h"

/* Of a stack whose end is not known, such as a coroutine's. */
#define UNBOUNDED_SIZE (48 * 1024)
#define STACK_SIZE_MAX (64 * 1024 * 1024)

/* What a page counts against a CPU's time, in nanoseconds: it reads at most 64 MiB a second. */
#define PAGE_PRICE 61000
#define BURST_STACKS 2

/* Of the stack that a Go thread has come from. */
#define OTHER_STACK_PAGES 6

struct page_sender {
	struct raw_stack_page page;
	__u64 paid_at;
};

SINGLETON_PER_CPU(page_senders, struct page_sender);

/* For a process that is not recorded, it spares a CPU's sampling event the copying of the stack. */
static __always_inline int pass_stranger(void)
{
	return SETTING(scope) != SCOPE_LINEAGE;
}

SEC("perf_event")
int on_fault_sample(void *context)
{
	if (!is_recorded(bpf_get_current_task_btf()))
		return pass_stranger();
#ifndef __TARGET_ARCH_x86 /* There, faults.bpf.c takes the place of perf's event. */
	/* It has the registers, the period and the address. */
	const __u64 *sample = context;
	struct raw_access access = { .header.kind = RAW_ACCESS,
				     .address = sample[RAW_REGISTER_COUNT + 1] };
	__u64 pc = sample[RAW_PC];

	access.is_fetch = pc == access.address;
	access.page = page_at(bpf_get_current_task_btf(), access.address);
	if ((__s64)pc < 0) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		bpf_probe_read_kernel(&access.instruction, sizeof(__u32), (void *)pc);
	else
		read_user(&access.instruction, sizeof(__u32), pc);
	send(context, &page_output, &access.header, sizeof(access));
	send_captures(context, &page_output);
#endif
	return 1;
}

static __always_inline __u64 nearer_end(__u64 sp, __u64 end, __u64 candidate)
{
	return candidate >= sp && candidate < end ? candidate : end;
}

/*
 * The main thread's stack ends where the kernel started it. A C library keeps a thread's descriptor
 * at the end of its stack.
 */
static __always_inline __u64 find_stack_end(struct task_struct *task, __u64 sp)
{
	__u64 end = nearer_end(sp, ~0ULL, task->mm->start_stack);

	end = nearer_end(sp, end, (__u64)BPF_CORE_READ(task, clear_child_tid));
	return nearer_end(sp, end, thread_pointer(task));
}

static __always_inline void send_pages(struct stack_copier *copier, struct page_sender *sender,
				       __u64 start, __u64 n)
{
	sender->page.address = start & -(__u64)RAW_STACK_PAGE_SIZE;
	sender->paid_at += PAGE_PRICE * bpf_loop(n, send_stack_page, copier, 0);
}

/* Sends the stack from @start to @end, which is far away if it is not known. */
static __always_inline void send_stack(void *context, struct page_sender *sender, __u64 start,
				       __u64 end, __u64 pages)
{
	struct stack_copier copier = { context, &page_output, &sender->page, end };

	if (end < start)
		return;
	if (end - start > STACK_SIZE_MAX) {
		copier.end = start + UNBOUNDED_SIZE;
		copier.stops_at_hole = true;
	}
	/* What does not fit often has a huge frame in the middle, and needs only its two ends. */
	if ((copier.end - start) / RAW_STACK_PAGE_SIZE + 2 > pages) {
		pages /= 2;
		send_pages(&copier, sender, start, pages);
		start = copier.end - (pages - 1) * RAW_STACK_PAGE_SIZE;
		if (start < sender->page.address)
			start = sender->page.address;
	}
	send_pages(&copier, sender, start, pages);
}

static __always_inline __u64 user_register(struct task_struct *task, unsigned position)
{
	__u64 value = 0;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)bpf_task_pt_regs(task) + position);
	return value;
}

static __always_inline void send_rest_of_stack(void *context, struct task_struct *task)
{
	struct page_sender *sender = SINGLETON_VALUE(page_senders);
	__u64 pages = SETTING(sample_pages), sp = user_register(task, RAW_SP),
	      now = bpf_ktime_get_ns();
	__u64 end = find_stack_end(task, sp), other = 0, other_end = 0;
	struct goroutine goroutine = { 0 };

	if (!sender || !sp || pages <= OTHER_STACK_PAGES ||
	    sender->paid_at > now + BURST_STACKS * pages * PAGE_PRICE)
		return;
	if (sender->paid_at < now)
		sender->paid_at = now;
	if (find_running_goroutine(user_register(task, RAW_GOROUTINE), sp, &goroutine)) {
		end = goroutine.stack_end;
		other = find_calling_frame(&goroutine, user_register(task, RAW_FRAME_POINTER));
		other_end = find_stack_end(task, other);
	} else if (find_waiting_goroutine(task, sp, &goroutine)) {
		other = goroutine.saved_sp;
		other_end = goroutine.stack_end;
	}
	sender->page.header =
		(struct raw_header){ .kind = RAW_SAMPLED_PAGE, .flags = RAW_FIRST_PAGE };
	send_stack(context, sender, sp + SETTING(copied_size), end, pages - OTHER_STACK_PAGES);
	if (other)
		send_stack(context, sender, other, other_end, OTHER_STACK_PAGES);
}

SEC("perf_event")
int on_clock_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_recorded(task))
		return pass_stranger();
	if (!(task->flags & PF_KTHREAD) && task->mm) {
		send_rest_of_stack(context, task);
		send_captures(context, &page_output);
	}
	return 1;
}
