/*
 * The programs that the broker attaches to its sampling events. They run before perf writes the
 * sample, which it does only if they return 1.
 *
 * perf copies a fixed amount of each stack. Where the stack is deeper, the rest goes ahead of the
 * sample, in the same ring. So a shallow stack costs no more than it has to.
 */
#include "bpf/scope.h"
#include "bpf/stack-pages.h"

/* Of a stack whose end is not known, such as a coroutine's. */
#define UNBOUNDED_SIZE (64 * 1024)
#define STACK_SIZE_MAX (64 * 1024 * 1024)

/* What a page counts against a CPU's time, in nanoseconds: it reads at most 64 MiB a second. */
#define PAGE_PRICE 61000
#define BURST_STACKS 2

struct page_sender {
	struct raw_stack_page page;
	__u64 paid_at;
};

SINGLETON_PER_CPU(page_senders, struct page_sender);

/* Spares a CPU's sampling event the copying of the stacks of processes that are not recorded. */
SEC("perf_event")
int filter_sample(void *context)
{
	return is_recorded(bpf_get_current_task_btf());
}

static __always_inline __u64 nearer_end(__u64 sp, __u64 end, __u64 candidate)
{
	return candidate >= sp && candidate < end ? candidate : end;
}

/*
 * The main thread's stack ends where the kernel started it. A C library keeps a thread's descriptor
 * at the end of its stack. Go keeps a goroutine's, which starts with the bounds, in a register.
 */
static __always_inline __u64 find_stack_end(struct task_struct *task, const __u64 *registers,
					    __u64 sp)
{
	__u64 end = nearer_end(sp, ~0ULL, task->mm->start_stack), goroutine = 0, bounds[2] = { 0 };

	end = nearer_end(sp, end, (__u64)BPF_CORE_READ(task, clear_child_tid));
	end = nearer_end(sp, end, thread_pointer(task));
	bpf_probe_read_kernel(&goroutine, sizeof(goroutine), &registers[RAW_GOROUTINE]);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bpf_probe_read_user(bounds, sizeof(bounds), (void *)goroutine);

	/* Its size is a power of two. */
	__u64 size = bounds[1] - bounds[0];
	return sp - bounds[0] < size && (size & (size - 1)) == 0 ? nearer_end(sp, end, bounds[1])
								 : end;
}

static long send_sampled_page(__u64 step, struct stack_copier *copier)
{
	return send_stack_page(copier, &page_output);
}

static __always_inline void send_pages(struct stack_copier *copier, struct page_sender *sender,
				       __u64 start, __u64 n)
{
	sender->page.address = start & -(__u64)RAW_STACK_PAGE_SIZE;
	sender->paid_at += PAGE_PRICE * bpf_loop(n, send_sampled_page, copier, 0);
}

static __always_inline void send_rest_of_stack(void *context, struct task_struct *task)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const __u64 *registers = (const __u64 *)bpf_task_pt_regs(task);
	struct page_sender *sender = SINGLETON_VALUE(page_senders);
	__u64 pages = SETTING(sample_pages), sp = 0;

	bpf_probe_read_kernel(&sp, sizeof(sp), &registers[RAW_SP]);
	if (!sender || !sp || !pages)
		return;

	__u64 start = sp + SETTING(copied_size), now = bpf_ktime_get_ns();
	struct stack_copier copier = { context, &sender->page,
				       find_stack_end(task, registers, sp) };
	if (copier.end < start || sender->paid_at > now + BURST_STACKS * pages * PAGE_PRICE)
		return;
	if (copier.end - sp > STACK_SIZE_MAX) {
		copier.end = sp + UNBOUNDED_SIZE;
		copier.stops_at_hole = true;
	}
	if (sender->paid_at < now)
		sender->paid_at = now;
	sender->page.header = (struct raw_header){ .kind = RAW_SAMPLED_PAGE };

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

SEC("perf_event")
int on_clock_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_recorded(task))
		return SETTING(scope) != SCOPE_LINEAGE;
	if (!(task->flags & PF_KTHREAD) && task->mm)
		send_rest_of_stack(context, task);
	return 1;
}
