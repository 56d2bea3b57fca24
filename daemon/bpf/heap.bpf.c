/*
 * For --heap: uprobes on malloc and its relatives. They are attached to single processes, so they
 * need not ask who is recorded.
 *
 * The bytes that each call site allocates are cut into periods, and one byte of each period is
 * drawn. The block that has it is sampled. That has no bias, and a site that leaks steadily is
 * estimated to within one period, however much other sites allocate and free.
 */
#include "bpf/capture.h"

char heap_license[] SEC("license") = "Dual MIT/GPL";

#define CALL_SITES 65536
#define LIVE_BLOCKS_MAX (256 * 1024)
#define COST_REPORT_STEP 1000000

/* An allocator's own frames take less of the stack than this. */
#define NESTING_SIZE_MAX 4096

/* No exception can pass a return probe, and such a size is likely to throw one. */
#define NEW_SIZE_MAX (1ULL << 30)

/* A program's context is the kernel's struct pt_regs. */
#ifdef __TARGET_ARCH_x86
#define ARGUMENT(registers, n) (registers)[14 - (n)] /* di, si, dx. */
#define RESULT(registers) (registers)[10]
#define CALL_SIZE 8
#else
#define ARGUMENT(registers, n) (registers)[n]
#define RESULT(registers) (registers)[0]
#define LINK_REGISTER 30
#define CALL_SIZE 0
#endif

SINGLETON(heap_period, __u64);

struct call_site {
	__u32 position, drawn; /* Within the period. The second counts from 1, and is 0 at first. */
};

/* By a hash. Sites that share an entry, or race for one, only make the estimate less exact. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, CALL_SITES);
	__type(key, __u32);
	__type(value, struct call_site);
} call_sites SEC(".maps");

struct block_key {
	__u64 follower, address;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, LIVE_BLOCKS_MAX);
	__type(key, struct block_key);
	__type(value, __u8);
} live_blocks SEC(".maps");

/* A thread's last call for memory. The functions call each other, and the outermost counts. */
struct heap_call {
	union heap_cookie cookie;
	__u64 sp, caller, size, weight;
	__u64 result_address; /* For posix_memalign. */
	bool awaits_return;
	struct raw_probe_cost cost;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct heap_call);
} heap_calls SEC(".maps");

static __always_inline struct heap_call *own_call(void)
{
	return bpf_task_storage_get(&heap_calls, bpf_get_current_task_btf(), NULL,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline __u64 return_address(const __u64 *registers)
{
#if CALL_SIZE
	return user_word(registers[RAW_SP]);
#else
	return registers[LINK_REGISTER];
#endif
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	return (hash + value) * 0x9e3779b97f4a7c15;
}

/* The bytes that the call's block stands for; mostly 0. */
static __always_inline __u64 draw(const struct heap_call *call)
{
	const __u64 *setting = SINGLETON_VALUE(heap_period);
	__u64 period = setting ? *setting : 0, size = call->size, magnitude = size;

	/* Callers of a wrapper such as operator new differ only in their depth and their sizes. */
#pragma unroll
	for (int shift = 1; shift < 32; shift *= 2)
		magnitude |= magnitude >> shift;
	__u32 index = (mix(mix(mix(0, call->caller), call->sp), magnitude) >> 32) % CALL_SITES;
	struct call_site *site = bpf_map_lookup_elem(&call_sites, &index);

	if (size >= period || !site)
		return size;

	__u64 start = site->position % period, end = start + size;
	__u64 drawn = site->drawn ?: bpf_get_prandom_u32() % period + 1;
	__u64 weight = start < drawn && drawn <= end ? period : 0;
	if (end >= period) {
		end -= period;
		drawn = bpf_get_prandom_u32() % period + 1;
		weight += drawn <= end ? period : 0;
	}
	*site = (struct call_site){ end, drawn };
	return weight;
}

/* Before the call, since another thread may be given the address as soon as it is free. */
static __always_inline void release(__u64 *registers, union heap_cookie cookie)
{
	const struct block_key key = { cookie.follower, ARGUMENT(registers, 0) };
	struct raw_free record = { { .kind = RAW_FREE }, key.address };

	if (bpf_map_lookup_elem(&live_blocks, &key) && bpf_map_delete_elem(&live_blocks, &key) == 0)
		send(registers, &change_output, &record.header, sizeof(record));
}

static __always_inline bool is_nested(const struct heap_call *outer, union heap_cookie cookie,
				      __u64 sp, __u64 size)
{
	if (outer->sp - sp >= NESTING_SIZE_MAX || outer->cookie.number == cookie.number)
		return false;
	if (outer->awaits_return)
		return true;
	/* An operator new, or a preloaded malloc, passes the call on and has not returned. */
	return outer->size == size &&
	       (outer->cookie.function == HEAP_NEW || outer->cookie.file != cookie.file) &&
	       (!CALL_SIZE || user_word(outer->sp) == outer->caller);
}

/* Returns whether the call's return is wanted. */
static __always_inline bool enter(__u64 *registers)
{
	const union heap_cookie cookie = { .number = bpf_get_attach_cookie(registers) };
	const __u64 arguments[] = { ARGUMENT(registers, 0), ARGUMENT(registers, 1),
				    ARGUMENT(registers, 2) };
	struct heap_call *call = own_call();
	__u64 size = arguments[0];

	if (!call)
		return false;
	call->cost.calls++;
	call->cost.time += cookie.cost;
	if (call->cost.time >= COST_REPORT_STEP) {
		call->cost.header.kind = RAW_PROBE_COST;
		send(registers, &change_output, &call->cost.header, sizeof(call->cost));
		call->cost.time = call->cost.calls = 0;
	}

	if (cookie.function == HEAP_FREE || cookie.function == HEAP_REALLOC)
		release(registers, cookie);
	if (cookie.function == HEAP_FREE || (cookie.function == HEAP_NEW && size >= NEW_SIZE_MAX))
		return false;
	if (cookie.function == HEAP_CALLOC)
		size *= arguments[1];
	else if (cookie.function == HEAP_REALLOC || cookie.function == HEAP_MEMALIGN)
		size = arguments[1];
	else if (cookie.function == HEAP_POSIX_MEMALIGN)
		size = arguments[2];
	if (is_nested(call, cookie, registers[RAW_SP], size))
		return false;

	call->cookie = cookie;
	call->sp = registers[RAW_SP];
	call->size = size;
	call->caller = return_address(registers);
	call->weight = draw(call);
	call->result_address = cookie.function == HEAP_POSIX_MEMALIGN ? arguments[0] : 0;
	/* The others may call malloc, so their ends have to be known. */
	call->awaits_return = call->weight || cookie.function > HEAP_NEW;
	return call->awaits_return;
}

/* The registers are the caller's by now, so the stack starts there. */
static __always_inline void leave(__u64 *registers)
{
	const union heap_cookie cookie = { .number = bpf_get_attach_cookie(registers) };
	struct heap_call *call = own_call();

	if (!call)
		return;
	call->cost.time += cookie.return_cost;
	if (!call->awaits_return || registers[RAW_SP] < call->sp + CALL_SIZE)
		return;
	call->awaits_return = false;
	call->sp = 0;

	struct raw_allocation record = {
		{ .kind = RAW_ALLOCATION }, RESULT(registers), call->size, call->weight
	};
	if (call->result_address)
		record.address = (__u32)record.address ? 0 : user_word(call->result_address);
	if (!record.weight || !record.address)
		return;

	const struct block_key key = { cookie.follower, record.address };
	if (bpf_map_update_elem(&live_blocks, &key, &(__u8){ 0 }, BPF_ANY) < 0)
		record.header.flags = RAW_UNTRACKED;
	send_captures(registers, &page_output);
	send(registers, &stack_output, &record.header, sizeof(record));
}

SEC("uprobe")
int on_entry(__u64 *registers)
{
	enter(registers);
	return 0;
}

SEC("uprobe")
int on_return(__u64 *registers)
{
	leave(registers);
	return 0;
}

/* A session runs one program for both, and returning 1 from the entry spares the return. */
SEC("uprobe")
int on_session(__u64 *registers)
{
	if (registers[RAW_PC] == bpf_get_func_ip(registers))
		return !enter(registers);
	leave(registers);
	return 0;
}

static long forget_block(void *map, const struct block_key *key, void *value, const __u64 *follower)
{
	if (key->follower == *follower)
		bpf_map_delete_elem(map, key);
	return 0;
}

/* Takes a follower, whose probes are gone. */
SEC("raw_tp/unattached")
int forget_blocks(struct bpf_raw_tracepoint_args *context)
{
	__u64 follower = context->args[0];

	bpf_for_each_map_elem(&live_blocks, forget_block, &follower, 0);
	return 0;
}
