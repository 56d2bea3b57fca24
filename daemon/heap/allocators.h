/* Finds malloc and its relatives in an ELF file, and the place for a probe in each. */
#pragma once

#include "bpf/hooks.h"
#include "symbols/elf-file.h"

/* In nanoseconds, for each time that a probe fires. */
struct probe_costs {
	uint16_t emulated, stepped, of_return;
	bool spares_returns; /* Then most calls of malloc have no return probe. */
};

/*
 * Fills in the offsets, and the functions and costs of the cookies. There are none for a file that
 * lacks either a way to allocate or a way to free. Returns 0 or -ENOMEM.
 */
int allocator_find_sites(const struct elf_file *file, const struct probe_costs *costs,
			 struct heap_sites *ret);

/* What the probes add to one malloc and its free, in nanoseconds. */
uint64_t allocator_pair_cost(const struct heap_sites *sites, const struct probe_costs *costs);
