/*
 * Reads a process's page tables. An entry holds a physical address, which the kernel sees at a
 * fixed distance, in its direct map. No helper tells that distance, or the number of levels, so
 * the first fault searches for the only two that make sense.
 */
#pragma once

#include "bpf/capture-draft.h"
#include "bpf/scope.h"

#define ENTRY_PRESENT 0x1
#define LEVELS_MAX 5

#ifdef __TARGET_ARCH_x86
#define ENTRY_SPECIAL 0x200
#define ENTRY_IS_LEAF(entry) ((entry)&0x80)
/* The higher bits can belong to memory encryption. */
#define ENTRY_FRAME 0x3ffffffff000ULL
#else
#define ENTRY_SPECIAL (1ULL << 56)
#define ENTRY_IS_LEAF(entry) (!((entry)&0x2))
#define ENTRY_FRAME 0x3fffffffff000ULL
#endif

struct paging {
	__u64 direct_map;
	__u64 limit;  /* Of the direct map. A device's registers may lie beyond it. */
	__u32 levels; /* 0 if they are not known. */
	__u32 page_shift;
	__u64 was_sought;
};

SINGLETON(paging, struct paging);

struct leaf_entry {
	__u64 entry;
	__u64 size; /* Of the memory that it stands for. */
};

static __always_inline __u64 direct_word(const struct paging *paging, __u64 address)
{
	__u64 word = 0;

	if (address < paging->limit) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline struct leaf_entry find_leaf(const struct paging *paging, __u64 table,
						   __u64 address)
{
	__u64 level_bits = paging->page_shift - 3, index_mask = (1ULL << level_bits) - 1;
	struct leaf_entry leaf = { 0 };

	for (__u32 level = LEVELS_MAX; level > 0; level--) {
		__u64 shift = paging->page_shift + level_bits * (level - 1);

		if (level > paging->levels)
			continue;
		leaf.entry = direct_word(paging,
					 table + sizeof(__u64) * (address >> shift & index_mask));
		leaf.size = 1ULL << shift;
		if (!(leaf.entry & ENTRY_PRESENT) || ENTRY_IS_LEAF(leaf.entry))
			break;
		table = paging->direct_map + (leaf.entry & ENTRY_FRAME);
	}
	return leaf;
}

static __always_inline __u64 physical_address(struct leaf_entry leaf, __u64 address)
{
	return (leaf.entry & ENTRY_FRAME) + (address & (leaf.size - 1));
}

struct paging_search {
	struct paging guess;
	__u64 table;
	__u64 pc, code; /* aarch64 only. */
	bool is_found;
};

#ifdef __TARGET_ARCH_x86

#define ENTRY_USER 0x4
/* Present, writable, accessed, dirty and not executable, as the direct map is. */
#define ENTRY_KERNEL_DATA 0x8000000000000063ULL
#define GIB_SHIFT 30
#define PAGING_GUESSES (2 * 65536)

static __always_inline bool begin_search(struct paging_search *search, struct task_struct *task)
{
	search->guess.limit = ~0ULL;
	return true;
}

/* The distance is a multiple of 1 GiB, and the right one makes the tables translate themselves. */
static __always_inline bool try_guess(struct paging_search *search, __u32 step)
{
	struct paging *guess = &search->guess;
	__u64 table = search->table;

	guess->direct_map = ((table >> GIB_SHIFT) - step / 2) << GIB_SHIFT;
	guess->levels = LEVELS_MAX - 1 + step % 2;

	/* A wrong guess reads any data at all, and a small number must not pass for an entry. */
	struct leaf_entry leaf = find_leaf(guess, table, table);
	return (leaf.entry & (ENTRY_KERNEL_DATA | ENTRY_USER)) == ENTRY_KERNEL_DATA &&
	       physical_address(leaf, table) == table - guess->direct_map;
}

#else

#define DIRECT_MAP_ALIGNMENT (512ULL << 20)
#define LEVELS_MIN 2
#define LEVEL_CHOICES (LEVELS_MAX - LEVELS_MIN + 1)
#define PAGING_GUESSES (LEVEL_CHOICES * 2 * 32768)

static __always_inline bool begin_search(struct paging_search *search, struct task_struct *task)
{
	__u64 below = ~search->table;

	/* The direct map is the lower half of the kernel's addresses, however many those are. */
	for (int shift = 1; shift < 64; shift *= 2)
		below |= below >> shift;
	search->guess.limit = ~(below >> 1);

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	bpf_probe_read_kernel(&search->pc, sizeof(__u64), (__u64 *)bpf_task_pt_regs(task) + RAW_PC);
	search->pc &= -sizeof(search->code);
	search->code = user_word(search->pc);
	return search->code;
}

/*
 * These tables lack the kernel's half, so the right guess is the one that leads to the thread's
 * code. Memory can start anywhere, so guesses spread from where two tables would be neighbours.
 */
static __always_inline bool try_guess(struct paging_search *search, __u32 step)
{
	struct paging *guess = &search->guess;
	__u64 turn = step / LEVEL_CHOICES, away = turn % 2 ? turn / 2 + 1 : -(turn / 2);
	__u64 level_bits = guess->page_shift - 3;

	guess->levels = LEVELS_MIN + step % LEVEL_CHOICES;

	__u64 index = search->pc >> (guess->page_shift + level_bits * (guess->levels - 1));
	__u64 top =
		index >> level_bits ? 0 : direct_word(guess, search->table + sizeof(__u64) * index);
	if (!(top & ENTRY_PRESENT))
		return false;
	guess->direct_map = ((search->table - (top & ENTRY_FRAME)) & -DIRECT_MAP_ALIGNMENT) +
			    away * DIRECT_MAP_ALIGNMENT;

	struct leaf_entry leaf = find_leaf(guess, search->table, search->pc);
	return (leaf.entry & ENTRY_PRESENT) &&
	       direct_word(guess, guess->direct_map + physical_address(leaf, search->pc)) ==
		       search->code;
}

#endif

static long try_paging(__u64 step, struct paging_search *search)
{
	search->is_found = try_guess(search, (__u32)step);
	return search->is_found;
}

static __always_inline void seek_paging(struct paging *known, struct task_struct *task, __u64 table)
{
	__u64 page_size = SETTING(page_size);
	struct paging_search search = {
		.guess.page_shift = page_size == 4096	 ? 12
				    : page_size == 16384 ? 14
							 : 16,
		.table = table,
	};

	if (!begin_search(&search, task))
		return;
	bpf_loop(PAGING_GUESSES, try_paging, &search, 0);
	if (search.is_found)
		*known = search.guess;
	known->was_sought = true;
}

static __always_inline enum raw_page page_at(struct task_struct *task, __u64 address)
{
	__u64 table = (__u64)BPF_CORE_READ(task, mm, pgd);
	struct paging *known = SINGLETON_VALUE(paging);

	if (!known || !table)
		return RAW_PAGE_UNKNOWN;
	if (!known->was_sought)
		seek_paging(known, task, table);

	struct leaf_entry leaf = find_leaf(known, table, address);
	if (!(leaf.entry & ENTRY_PRESENT))
		return leaf.entry ? RAW_PAGE_AWAY : RAW_PAGE_UNKNOWN;
	if (leaf.entry & ENTRY_SPECIAL)
		return RAW_PAGE_ZERO;
	/* Older kernels do not mark their huge page of zeros. */
	return leaf.size == 1ULL << known->page_shift ? RAW_PAGE_DATA : RAW_PAGE_UNKNOWN;
}
