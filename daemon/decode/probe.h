/* The kinds of perf event that mmapd opens, and what it takes to read each one's records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum probe {
	PROBE_SIDE_BAND, /* MMAP2, COMM, FORK and EXIT. */
	PROBE_LOCK,	 /* A thread has taken an address space's write lock. */
	PROBE_SHARING_TASK,
	PROBE_MUNMAP,
	PROBE_MUNMAP_FAILED,
	PROBE_MREMAP,
	PROBE_MREMAP_DONE,
	PROBE_BRK,
	PROBE_BRK_DONE,
	PROBE_MMAP_FIXED,
	PROBE_MADVISE,
	PROBE_SHMDT,
	PROBE_IO_DESTROY,
	/* From here on they carry a stack, and go to the rings that are shed first. */
	PROBE_CLOCK,
	PROBE_FAULT, /* Any architecture's, but it cannot tell a write from a read. */
	PROBE_USER_FAULT,
	PROBE_KERNEL_FAULT,
	PROBE_MMAP_STACK,
	PROBE_MREMAP_STACK,
	PROBE_BRK_STACK,
	PROBE_SHMAT_STACK,
	PROBE_COUNT,
};

#define PROBE_BIT(probe) (UINT32_C(1) << (probe))
#define PROBE_RANGE(first, last) (PROBE_BIT((last) + 1) - PROBE_BIT(first))

#define PROBES_UNMAPS PROBE_RANGE(PROBE_LOCK, PROBE_IO_DESTROY)
#define PROBES_FAULT_CODES PROBE_RANGE(PROBE_USER_FAULT, PROBE_KERNEL_FAULT)
#define PROBES_MAP_STACKS PROBE_RANGE(PROBE_MMAP_STACK, PROBE_SHMAT_STACK)

#define PROBE_FIELDS_MAX 5

struct probe_kind {
	const char *tracepoint; /* NULL for a software event. */
	const char *filter;
	const char *fields[PROBE_FIELDS_MAX];
	bool optional; /* A kernel can be built without its system call. */
};

extern const struct probe_kind probe_kinds[PROBE_COUNT];

static inline bool probe_has_stack(enum probe probe)
{
	return probe >= PROBE_CLOCK;
}

/* Where this kernel puts a probe's fields in the raw data of its tracepoint. */
struct layout {
	uint32_t id; /* 0 if the kernel lacks the tracepoint. */
	uint8_t n_fields;
	struct {
		uint16_t offset, size;
	} fields[PROBE_FIELDS_MAX];
};

/* Reads tracefs' format file. -ENODATA: it lacks a field. */
int layout_parse(enum probe probe, const char *format, size_t size, struct layout *ret);

/* One open event. Every record names its source, or that from which the task inherited it. */
struct source {
	uint64_t id, sample_type, period;
	struct layout layout;
	uint8_t probe, n_registers;
	int fd, cpu;
	uint32_t generation;
	uint64_t lost;	    /* As last read. */
	uint64_t closed_at; /* 0 while it is open. */
};
