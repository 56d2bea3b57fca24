/*
 * --heap: keeps probes on the allocators of every recorded process, and logs since when.
 *
 * Probes stay through an exec, but no child inherits them, and a library cannot be probed before it
 * is known. So forks and mappings are acted on as soon as they are drained, long before their turn.
 * What a process allocates in the milliseconds until then is missed, and its heap event says so.
 *
 * It belongs to the main thread. Functions return 0 or -ENOMEM, and do nothing while it is off.
 */
#pragma once

#include "heap/attacher.h"
#include "util/settings.h"

/* With more processes than this, further ones are not followed. */
#define HEAP_FOLLOWERS_MAX 1024

/* It starts zeroed but for the first two, which it borrows. */
struct heap_followers {
	struct file_cache *cache;
	struct broker_channel *channel; /* The main thread's. */

	uint64_t period;
	double cost_limit;
	struct attacher attacher;
	struct idmap by_pid, by_number; /* The second also has those that are being detached. */
	uint16_t last_number;
	size_t n_attaching;

	bool is_calibrated, has_told_start, has_told_share, has_warned;
	uint64_t time, calls; /* What the probes have cost all processes. */
};

/* After the workers have stopped. */
void heap_followers_done(struct heap_followers *heaps);

/* Starts or stops following the processes of @model. Its events go to @sink, at @time. */
int heap_followers_configure(struct heap_followers *heaps, const struct settings *settings,
			     const struct model *model, uint64_t time, struct event_sink sink);

/* COMMAND, while it is held. It borrows @argv and @directory, which is the current one. */
int heap_followers_expect_command(struct heap_followers *heaps, uint32_t pid, char *const *argv,
				  const char *directory);
int heap_followers_expect_child(struct heap_followers *heaps, uint32_t parent_pid, uint32_t pid,
				uint64_t time);
int heap_followers_take_mapping(struct heap_followers *heaps, const struct mapped_file *mapped);

void heap_followers_take_cost(struct heap_followers *heaps, uint32_t pid,
			      const struct raw_probe_cost *cost);

/* Before @event is logged, and after the model has it. */
int heap_followers_precede(struct heap_followers *heaps, const struct model *model,
			   const struct event *event, struct event_sink sink);
int heap_followers_observe(struct heap_followers *heaps, const struct model *model,
			   const struct event *event);

int heap_followers_step(struct heap_followers *heaps, const struct model *model, uint64_t time,
			struct event_sink sink);

/* Says what it has cost in all. */
void heap_followers_sum_up(const struct heap_followers *heaps);
