/* What every program needs: variables, and the way out to the rings. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpf/records.h"

/* In maps, since Debian 12's bpftool and libbpf disagree on how to load a global variable. */
#define SINGLETON_OF_TYPE(map_type, name, value_type) \
	struct {                                      \
		__uint(type, map_type);               \
		__uint(max_entries, 1);               \
		__type(key, __u32);                   \
		__type(value, value_type);            \
	} name SEC(".maps")

#define SINGLETON(name, value_type) SINGLETON_OF_TYPE(BPF_MAP_TYPE_ARRAY, name, value_type)
#define SINGLETON_PER_CPU(name, value_type) \
	SINGLETON_OF_TYPE(BPF_MAP_TYPE_PERCPU_ARRAY, name, value_type)

#define SINGLETON_VALUE(name) ((__typeof__(name.value))bpf_map_lookup_elem(&name, &(__u32){ 0 }))

#define SINGLETON_FIELD(name, field)                                   \
	({                                                             \
		__typeof__(name.value) value_ = SINGLETON_VALUE(name); \
		value_ ? value_->field : 0;                            \
	})

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1); /* The loader makes that one for each CPU. */
	__type(key, __u32);
	__type(value, __u32);
} change_output SEC(".maps"), stack_output SEC(".maps"), page_output SEC(".maps");

/* @size counts from the start of the header. Returns a negative errno if the ring is full. */
static __always_inline long send(void *context, void *output, struct raw_header *record, __u64 size)
{
	return bpf_perf_event_output(context, output, BPF_F_CURRENT_CPU, &record->kind,
				     size - sizeof(record->size));
}
