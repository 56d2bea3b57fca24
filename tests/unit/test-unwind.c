/*
 * Whole walks. The first test steps through a real process on x86-64; the others make up samples.
 * This file stands in for daemon/objects, and loads each table at once.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#include "base/io.h"
#include "symbols/elf-open.h"
#include "unit.h"
#include "unwind/table.h"
#include "unwind/unwind.h"

struct world {
	struct pool *pool;
	struct memory memory;
	struct idmap tables; /* By inode. */
	bool loading;
};

static struct unwind_table *lend_table(void *context, struct file *file, bool *ret_pending)
{
	const struct world *world = context;

	*ret_pending = world->loading;
	return world->loading ? NULL : idmap_get(&world->tables, file->id.inode);
}

static const struct elf_member *lend_member(void *context _unused_,
					    const struct process *process _unused_,
					    const struct mapping *mapping _unused_,
					    bool *ret_pending)
{
	*ret_pending = false;
	return NULL;
}

static struct frame kernel_frame(void *context _unused_, uint64_t address)
{
	return (struct frame){ NULL, address, FRAME_KERNEL };
}

static void world_done(struct world *world)
{
	struct unwind_table *table;

	IDMAP_FOREACH(&world->tables, table)
		unwind_table_free(table);
	idmap_done(&world->tables);
	space_done(&world->memory.space);
	pool_release(world->pool);
}

#define WORLD(name) _cleanup_(world_done) struct world name = { .pool = pool_new() }
#define STACK(name) _cleanup_(stack_unrefp) struct stack *name

static void map(struct world *world, struct mapping mapping, const char *path, uint64_t inode)
{
	_cleanup_(file_unrefp) struct file *file =
		path ? pool_file(world->pool, path, strlen(path),
				 (struct file_id){ .inode = inode, .version = 1 })
		     : NULL;

	mapping.file = file;
	ck_assert_int_eq(space_map(&world->memory.space, &mapping, false), 0);
}

static void load_table(struct world *world, const struct mapping *mapping, const char *path,
		       uint64_t inode)
{
	_cleanup_close_ int fd = inode ? open(path, O_RDONLY) : memfd_create("vdso", 0);
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	struct unwind_table *table;

	if (idmap_get(&world->tables, inode))
		return;
	if (!inode)
		write_all(fd, (void *)mapping->start, mapping->end - mapping->start);
	ck_assert_int_eq(elf_file_open(fd, &file), 0);
	ck_assert_int_eq(unwind_table_load(&file, &(struct debug_file){ 0 }, &table), 0);
	idmap_put(&world->tables, inode, table);
}

static void map_own_code(struct world *world)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4400], perms[5], path[4097];

	while (fgets(line, sizeof(line), maps)) {
		struct mapping mapping = { .perms = PERM_EXEC };
		uint64_t inode;

		if (sscanf(line,
			   "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %4096[^\n]",
			   &mapping.start, &mapping.end, perms, &mapping.offset, &inode,
			   path) != 6 ||
		    perms[2] != 'x' || (!inode && strcmp(path, "[vdso]") != 0))
			continue;
		map(world, mapping, path, inode);
		load_table(world, &mapping, path, inode);
	}
	fclose(maps);
}

static struct stack *walk(struct world *world, const struct raw_stack *raw)
{
	struct process process = { .memory = &world->memory };
	struct stack *stack = NULL;

	if (unwind((struct code_source){ lend_table, lend_member, kernel_frame, world },
		   world->pool, &process, raw, false, &stack) != 0)
		abort();
	return stack;
}

static bool frame_is_at(struct world *world, const struct frame *frame, uint64_t address)
{
	const struct mapping *mapping = space_find(&world->memory.space, address);

	return mapping && frame->file == mapping->file &&
	       frame->address == mapping->offset + (address - mapping->start);
}

#ifdef __x86_64__

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void handle(int number)
{
	char text[64];

	snprintf(text, sizeof(text), "%d %g", number, strtod("2.5", NULL));
}

/* Lazy binding, PLTs, a callback, the vDSO, a signal, and hand-written code in libc. */
static __attribute__((noinline)) void be_stepped_through(void)
{
	char words[3][8] = { "c", "a", "b" };
	struct timespec now;

	__asm__ volatile("int3");
	qsort(words, ARRAY_SIZE(words), sizeof(words[0]), compare);
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	raise(SIGUSR1);
	__asm__ volatile("int3");
}

/* The calls that were seen to happen and have not returned. */
struct shadow {
	struct {
		uint64_t address, slot;
	} calls[256];
	size_t n;
};

static void shadow_push(struct shadow *shadow, uint64_t address, uint64_t slot)
{
	shadow->calls[shadow->n].address = address;
	shadow->calls[shadow->n++].slot = slot;
}

static void shadow_step(struct shadow *shadow, const struct user_regs_struct *before,
			const struct user_regs_struct *after, uint64_t top, bool signalled)
{
	if (signalled) {
		shadow_push(shadow, before->rip, before->rsp - 1);
		shadow_push(shadow, top, after->rsp);
	} else if (after->rsp == before->rsp - 8 && top - before->rip <= 15 && top != after->rip) {
		shadow_push(shadow, top - 1, after->rsp);
	}
	while (shadow->n > 0 && shadow->calls[shadow->n - 1].slot < after->rsp)
		shadow->n--;
}

static struct stack *sample(struct world *world, pid_t child, const struct user_regs_struct *r,
			    uint64_t *ret_top)
{
	static uint64_t words[8192];
	const uint64_t registers[] = { r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi,
				       r->rbp, r->rsp, r->rip, r->r8,  r->r9,  r->r10,
				       r->r11, r->r12, r->r13, r->r14, r->r15 };
	ssize_t size = process_vm_readv(child, &(struct iovec){ words, sizeof(words) }, 1,
					&(struct iovec){ (void *)r->rsp, sizeof(words) }, 1, 0);

	*ret_top = words[0];
	return walk(world, &(struct raw_stack){ .abi = PERF_SAMPLE_REGS_ABI_64,
						.registers = registers,
						.bytes = (uint8_t *)words,
						.size = (size_t)MAX(size, 0) });
}

START_TEST(every_instruction_has_the_callers_that_were_seen_to_call)
{
	WORLD(world);
	struct user_regs_struct before = { 0 }, after;
	struct shadow shadow = { 0 };
	size_t base = 0, steps = 0, in_vdso = 0, signals = 0;
	int status, pending = 0;

	map_own_code(&world);
	pid_t child = fork();
	if (child == 0) {
		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle }, NULL);
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		be_stepped_through();
		_exit(0);
	}
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status) &&
	       ptrace(PTRACE_GETREGS, child, NULL, &after) == 0) {
		uint64_t top;
		STACK(stack) = sample(&world, child, &after, &top);

		if (steps++ == 0)
			base = stack->depth;
		shadow_step(&shadow, &before, &after, top, pending);
		bool right = !stack->truncated && stack->depth == base + shadow.n &&
			     frame_is_at(&world, &stack->frames[0], after.rip);
		for (size_t i = 0; right && i < shadow.n; i++)
			right = frame_is_at(&world, &stack->frames[shadow.n - i],
					    shadow.calls[i].address);
		if (!right)
			ck_abort_msg("wrong at %s+%#" PRIx64 ": %zu frames, not %zu",
				     stack->frames[0].file->path->bytes, stack->frames[0].address,
				     stack->depth, base + shadow.n);

		in_vdso += file_is_named(stack->frames[0].file, "[vdso]");
		if (shadow.n == 0 && *(uint8_t *)after.rip == 0xcc)
			break;
		pending = WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0;
		signals += pending != 0;
		before = after;
		ptrace(PTRACE_SINGLESTEP, child, NULL, (void *)(uintptr_t)pending);
	}
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	ck_assert_uint_gt(steps, 1000);
	ck_assert_uint_gt(in_vdso, 0);
	ck_assert_uint_eq(signals, 1);
}
END_TEST

#endif

#define CODE UINT64_C(0x100000)
#define SP UINT64_C(0x7000000)
#define KERNEL UINT64_C(0xffffffff81000000)

struct made_up {
	uint64_t registers[REGISTERS_MAX + 1];
	struct raw_stack raw;
};

static void make_up(struct made_up *sample, uint64_t pc, uint64_t frame_pointer,
		    const uint64_t *words, size_t size)
{
	*sample = (struct made_up){ .raw = { .abi = PERF_SAMPLE_REGS_ABI_64,
					     .registers = sample->registers,
					     .bytes = (const uint8_t *)words,
					     .size = size } };
	sample->registers[architecture.sample_pc] = pc;
	sample->registers[architecture.sample_position[architecture.stack_pointer]] = SP;
	sample->registers[architecture.sample_position[architecture.frame_pointer]] = frame_pointer;
}

static void map_code(struct world *world, const char *path, unsigned perms)
{
	map(world, (struct mapping){ CODE, CODE + MIB, .perms = PERM_EXEC | perms }, path, 7);
}

static void check_addresses(const struct stack *stack, const uint64_t *addresses, size_t n)
{
	ck_assert_uint_eq(stack->depth, n);
	for (size_t i = 0; i < n; i++)
		ck_assert_uint_eq(stack->frames[i].address, addresses[i]);
}

#define CHECK_ADDRESSES(stack, ...) \
	check_addresses(stack, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

START_TEST(frame_pointers_lead_to_the_frame_that_cleared_its_own)
{
	WORLD(world);
	const uint64_t words[] = { SP + 16, CODE + 11, 0, CODE + 21 };
	struct made_up sample;

	map_code(&world, "/bin/without-tables", 0);
	make_up(&sample, CODE + 1, SP, words, sizeof(words));
	STACK(stack) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(stack, 1, 10, 20);
	ck_assert(!stack->truncated);

	/* In a leaf, a zero may be any number. */
	make_up(&sample, CODE + 1, 0, words, sizeof(words));
	STACK(leaf) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(leaf, 1);
	ck_assert(leaf->truncated);
}
END_TEST

START_TEST(a_looping_stack_ends_after_one_round)
{
	WORLD(world);
	const uint64_t words[] = { SP + 16, CODE + 11, SP, CODE + 21 };
	const uint64_t chain[] = { PERF_CONTEXT_USER, CODE + 1,	 CODE + 11,
				   CODE + 21,	      CODE + 11, CODE + 21 };
	struct made_up sample;

	map_code(&world, NULL, 0);
	make_up(&sample, CODE + 1, SP, words, sizeof(words));
	sample.raw.callchain = chain;
	sample.raw.callchain_size = ARRAY_SIZE(chain);
	STACK(stack) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(stack, CODE + 1, CODE + 10, CODE + 20);
	ck_assert(stack->truncated);
}
END_TEST

START_TEST(the_kernels_chain_goes_on_where_the_copy_ends)
{
	WORLD(world);
	const uint64_t words[] = { SP + 4096, CODE + 11 };
	const uint64_t chain[] = {
		PERF_CONTEXT_KERNEL, KERNEL + 5, KERNEL + 9, PERF_CONTEXT_USER, CODE + 1, CODE + 11,
		CODE + 21,	     CODE + 31,	 0x1234,     CODE + 41
	};
	struct made_up sample;

	map_code(&world, NULL, 0);
	make_up(&sample, CODE + 1, SP, words, sizeof(words));
	sample.raw.callchain = chain;
	sample.raw.callchain_size = ARRAY_SIZE(chain);
	STACK(stack) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(stack, KERNEL + 5, KERNEL + 8, CODE + 1, CODE + 10, CODE + 20, CODE + 30,
			0);
	ck_assert(frame_is_label(&stack->frames[6], TOO_DEEP_LABEL));
	ck_assert_int_eq(stack->frames[1].kind, FRAME_KERNEL);
	ck_assert(stack->truncated);
}
END_TEST

START_TEST(a_32_bit_stack_is_not_read_as_64_bit_words)
{
	WORLD(world);
	const uint64_t words[] = { 0, CODE + 11 };
	struct made_up sample;

	map_code(&world, "/bin/i386", 0);
	make_up(&sample, CODE + 1, SP, words, sizeof(words));
	sample.raw.abi = PERF_SAMPLE_REGS_ABI_32;
	STACK(stack) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(stack, 1);
	ck_assert(stack->truncated);
}
END_TEST

START_TEST(only_a_kernel_thread_is_whole_without_user_frames)
{
	WORLD(world);
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, KERNEL };
	const struct raw_stack raw = { .callchain = chain, .callchain_size = ARRAY_SIZE(chain) };

	STACK(thread) = walk(&world, &raw);
	ck_assert(!thread->truncated);
	map_code(&world, NULL, 0);
	STACK(exiting) = walk(&world, &raw);
	CHECK_ADDRESSES(exiting, KERNEL);
	ck_assert(exiting->truncated);
}
END_TEST

START_TEST(a_memfd_without_a_table_is_generated_code)
{
	WORLD(world);
	struct made_up sample;

	map_code(&world, "/memfd:jit (deleted)", PERM_SHARED);
	make_up(&sample, CODE + 1, 0, NULL, 0);
	STACK(stack) = walk(&world, &sample.raw);
	CHECK_ADDRESSES(stack, CODE + 1);
	ck_assert_int_eq(stack->frames[0].kind, FRAME_ANONYMOUS);
}
END_TEST

START_TEST(a_table_on_its_way_is_waited_for_only_if_allowed)
{
	WORLD(world);
	struct process process = { .memory = &world.memory };
	struct made_up sample;
	STACK(stack) = NULL;

	world.loading = true;
	map_code(&world, "/bin/slow", 0);
	make_up(&sample, CODE + 1, 0, NULL, 0);
	ck_assert_int_eq(
		unwind((struct code_source){ lend_table, lend_member, kernel_frame, &world },
		       world.pool, &process, &sample.raw, true, &stack),
		-EAGAIN);
	ck_assert_int_eq(
		unwind((struct code_source){ lend_table, lend_member, kernel_frame, &world },
		       world.pool, &process, &sample.raw, false, &stack),
		0);
	ck_assert(stack->truncated);
}
END_TEST

START_TEST(a_stack_deeper_than_the_limit_is_cut)
{
	WORLD(world);
	static uint64_t words[4 * STACK_DEPTH_MAX];
	struct made_up sample;

	for (size_t i = 0; i < ARRAY_SIZE(words); i += 2) {
		words[i] = SP + 8 * (i + 2);
		words[i + 1] = CODE + 11;
	}
	map_code(&world, NULL, 0);
	make_up(&sample, CODE + 1, SP, words, sizeof(words));
	STACK(stack) = walk(&world, &sample.raw);
	ck_assert_uint_ge(stack->depth, STACK_DEPTH_MAX - 1);
	ck_assert(frame_is_label(&stack->frames[stack->depth - 1], TOO_DEEP_LABEL));
	ck_assert(stack->truncated);
}
END_TEST

void add_tests(TCase *tests)
{
#ifdef __x86_64__
	tcase_add_test(tests, every_instruction_has_the_callers_that_were_seen_to_call);
#endif
	tcase_add_test(tests, frame_pointers_lead_to_the_frame_that_cleared_its_own);
	tcase_add_test(tests, a_looping_stack_ends_after_one_round);
	tcase_add_test(tests, the_kernels_chain_goes_on_where_the_copy_ends);
	tcase_add_test(tests, a_32_bit_stack_is_not_read_as_64_bit_words);
	tcase_add_test(tests, only_a_kernel_thread_is_whole_without_user_frames);
	tcase_add_test(tests, a_memfd_without_a_table_is_generated_code);
	tcase_add_test(tests, a_table_on_its_way_is_waited_for_only_if_allowed);
	tcase_add_test(tests, a_stack_deeper_than_the_limit_is_cut);
}
