/*
 * The recorder's side of the broker: a fixed set of requests to the one process that keeps
 * privilege. A request blocks, so each thread has a channel of its own, and a stalled file system
 * holds up only that channel. Requests return a descriptor, which the caller owns, or 0, or a
 * negative errno; -EPIPE means that the broker is gone.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "bpf/hooks.h"
#include "broker/common.h"

struct broker;
struct broker_channel;

/* Forks the broker. Call it while there is one thread. */
int broker_start(const struct broker_setup *setup, struct broker **ret, struct mmapd_error *err);
void broker_free(struct broker *broker);
DEFINE_CLEANUP(struct broker *, broker_free)

/* For a thread that could not be joined: after broker_free(), its requests fail harmlessly. */
void broker_keep_channels(struct broker *broker);

pid_t broker_pid(const struct broker *broker);

struct broker_channel *broker_channel(struct broker *broker, unsigned id);

/* Becomes readable when the broker has died. The broker keeps it. */
int broker_death_fd(const struct broker *broker);

/* Makes every request, waiting or to come, fail, so that threads can be joined. */
void broker_cancel(struct broker *broker);

/* Returns once the broker has answered. */
int broker_ping(struct broker_channel *channel);

/*
 * A software event. @tid is a thread, BROKER_ALL_TASKS or BROKER_CGROUP_TASKS. A BPF_OUTPUT event
 * becomes that way out of the BPF programs on @cpu which its config1 names.
 */
int broker_open_event(struct broker_channel *channel, const struct perf_event_attr *attr, int tid,
		      int cpu);

int broker_describe_hooks(struct broker_channel *channel, struct hook_status *ret);

/* The next seven fail with -EOPNOTSUPP if no BPF programs are loaded. See bpf/programs.h. */
int broker_set_hooks(struct broker_channel *channel, const struct hook_plan *plan);
int broker_enrol(struct broker_channel *channel, uint32_t pid, bool enrolled);
int broker_open_alarm(struct broker_channel *channel);
int broker_learn_runtime(struct broker_channel *channel, int file_fd,
			 const struct raw_runtime *runtime);

int broker_name_kernel_address(struct broker_channel *channel, uint64_t address,
			       struct buffer *text);

/* Appends, as uint32_t, the processes that are enrolled. */
int broker_list_enrolled(struct broker_channel *channel, struct buffer *pids);

/* Appends the count of skipped runs as a uint64_t, and then each lost birth as a raw_task. */
int broker_collect_losses(struct broker_channel *channel, struct buffer *losses);

/* See bpf/heap-probes.h. -EOPNOTSUPP if those are not loaded. */
int broker_attach_heap(struct broker_channel *channel, uint32_t pid, int file_fd,
		       const struct heap_sites *sites);
int broker_detach_heap(struct broker_channel *channel, uint16_t follower);

/*
 * Returns a socket to a new reader of the memory of @tid, or of none if that is 0. See
 * runtimes/reader-process.h.
 */
int broker_start_reader(struct broker_channel *channel, uint32_t tid, struct reader_order order);

/* Appends a file of the cgroup that /proc/PID/cgroup shows as @path. */
int broker_read_cgroup(struct broker_channel *channel, const char *path, enum cgroup_file file,
		       struct buffer *contents);

/* For each entry whose name has @part, appends that name and a link's target, each with a NUL. */
int broker_list_pod_logs(struct broker_channel *channel, enum pod_logs directory, const char *part,
			 struct buffer *listing);

/* Appends a file of /proc/@pid/task/@tid, or of /proc/@pid if @tid is 0. -ESRCH: it is gone. */
int broker_read_proc(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		     enum proc_file file, struct buffer *contents);

/* Takes what it can use off the front of @text. Returns 0 or a negative errno. */
typedef int text_consumer(void *context, struct buffer *text);

/* The same for a large file: @consume is called as each part arrives. */
int broker_stream_proc(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		       enum proc_file file, text_consumer *consume, void *context);

/* Appends, as uint32_t, the threads of @pid; or if that is 0, all processes. */
int broker_list_tasks(struct broker_channel *channel, uint32_t pid, struct buffer *ids);

/* Returns 1 if the two tasks use one address space, else 0. */
int broker_share_memory(struct broker_channel *channel, uint32_t a, uint32_t b);

int broker_open_host_file(struct broker_channel *channel, enum host_file file);

/* Appends one of at most 1 MiB. */
int broker_read_host_file(struct broker_channel *channel, enum host_file file,
			  struct buffer *contents);

/* Appends the path of a mapped file, with no escapes. */
int broker_read_mapped_path(struct broker_channel *channel, uint32_t tid, uint64_t start,
			    uint64_t end, struct buffer *path);

/* Returns 1 if /proc or an MMAP2 record would give @id for a mapping of the file @fd, else 0. */
int broker_maps_as(struct broker_channel *channel, int fd, struct mapped_id id);

/* inotify_add_watch() for the open file @fd. */
int broker_watch(struct broker_channel *channel, int inotify_fd, int fd, uint32_t mask);

/*
 * The rest open regular files only, for reading; -EBADFD for any other. This one goes through
 * /proc/@tid/map_files. Without the privilege for that it opens the task's executable, which the
 * caller must tell from the file that it wanted.
 */
int broker_open_mapped(struct broker_channel *channel, uint32_t tid, uint64_t start, uint64_t end);

/* An ELF file, by its path inside the root of @tid, or of the broker if that is 0. */
int broker_open_elf(struct broker_channel *channel, uint32_t tid, const char *path);

/*
 * /tmp/perf-@inner_pid.map inside the root of @tid: no link, and that task's or root's. For a task
 * that is gone, @tid 0 looks in the broker's root, and leaves it to the caller to check the owner.
 */
int broker_open_jit_map(struct broker_channel *channel, uint32_t tid, uint32_t inner_pid);
