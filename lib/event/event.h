/*
 * Events: the ordered facts that the daemon writes and every reader replays. The kernel's quirks
 * have been dealt with before an event is made. An event borrows what it points to.
 *
 * The numbers of the enumerations, the order of the types and the order of their fields are part
 * of the log format: add at the end.
 */
#pragma once

#include "base/format.h"
#include "base/macro.h"
#include "event/pod.h"

/*
 * Every type of event, with its name in output and its fields. A field is a kind from
 * event/fields.h, a member of struct event, and its key in JSON or NULL. The log codes these fields
 * and mmapctl prints them with no further code, and an older reader skips what it does not know.
 *
 * Members that are not listed belong to the type's packed part: see log/encode.c. Those parts are
 * what makes the common events small, and they cannot be skipped, so they never change.
 */
/* clang-format off */
#define EVENT_TYPES(TYPE)                                                                  \
	TYPE(MAP, "map")                                                                   \
	TYPE(UNMAP, "unmap")                                                               \
	TYPE(MOVE, "move", FIELD(FLAG, move.keeps_source, "keeps_source"))                 \
	TYPE(FORK, "fork")                                                                 \
	TYPE(EXEC, "exec", FIELD(TEXT, comm, NULL))                                        \
	TYPE(EXIT, "exit",                                                                 \
	     CHOICE(exit.kind, "kind", exit_kind_name, EXIT_KIND_COUNT, EXIT_MISSED),      \
	     FIELD(FLAG, exit.has_status, NULL),                                           \
	     FIELD(NUMBER, exit.status, NULL))                                             \
	TYPE(COMM, "comm", FIELD(TEXT, comm, NULL))                                        \
	TYPE(CGROUP, "cgroup",                                                             \
	     FIELD(TEXT, cgroup.path, "cgroup"),                                           \
	     FIELD(NUMBER, cgroup.inner_pid, NULL),                                        \
	     FIELD(TEXT, cgroup.pod.namespace_name, "namespace"),                          \
	     FIELD(TEXT, cgroup.pod.name, "pod"),                                          \
	     FIELD(TEXT, cgroup.pod.container, "container_name"))                          \
	TYPE(SAMPLE, "sample")                                                             \
	TYPE(FAULT, "fault")                                                               \
	TYPE(USAGE, "usage",                                                               \
	     FIELD(BYTES, usage.resident_bytes, NULL),                                     \
	     FIELD(BYTES, usage.file_bytes, NULL),                                         \
	     FIELD(BYTES, usage.shared_bytes, NULL),                                       \
	     FIELD(BYTES, usage.swap_bytes, NULL),                                         \
	     FIELD(BYTES, usage.peak_bytes, NULL),                                         \
	     FIELD(FLAG, usage.is_final, "final"))                                         \
	TYPE(OBJECT, "object")                                                             \
	TYPE(JIT, "jit",                                                                   \
	     FIELD(TEXT, jit.name, "name"),                                                \
	     FIELD(FLAG, jit.replaces, NULL),                                              \
	     FIELD(FLAG, jit.is_from_dump, NULL))                                          \
	TYPE(RECORDING, "recording")                                                       \
	TYPE(CLOCK, "clock",                                                               \
	     FIELD(NUMBER, clock.realtime, NULL),                                          \
	     FIELD(TIME, clock.boottime, NULL),                                            \
	     FIELD(NUMBER, clock.kernel_log_offset, NULL))                                 \
	TYPE(GAP, "gap",                                                                   \
	     FIELD(TIME, gap.since, NULL),                                                 \
	     FIELD(TIME, gap.until, NULL),                                                 \
	     FIELD(NUMBER, gap.lost, NULL),                                                \
	     CHOICE(gap.cause, NULL, gap_cause_name, GAP_CAUSE_COUNT, GAP_CAUSE_COUNT),    \
	     FIELD(FLAG, gap.samples_only, NULL))                                          \
	TYPE(SNAPSHOT, "snapshot", FIELD(FLAG, snapshot_exact, "exact"))                   \
	TYPE(LIMITS, "limits",                                                             \
	     FIELD(BYTES, limits.cgroup_bytes, "cgroup_limit_bytes"),                      \
	     FIELD(BYTES, limits.others_bytes, "others_bytes"),                            \
	     FIELD(BYTES, limits.address_space_bytes, "address_space_limit_bytes"))        \
	TYPE(SIGNAL, "signal",                                                             \
	     FIELD(NUMBER, signal.number, NULL),                                           \
	     CHOICE(signal.reason, "reason", signal_reason_name, REASON_COUNT,             \
		    REASON_UNKNOWN),                                                       \
	     FIELD(TIME, signal.since, "since"),                                           \
	     FIELD(NUMBER, signal.fault_number, NULL),                                     \
	     FIELD(FLAG, signal.has_address, NULL),                                        \
	     FIELD(ADDRESS, signal.address, NULL),                                         \
	     FIELD(STACK, signal.stack, "leaf"),                                           \
	     FIELD(NUMBER, signal.sender_pid, NULL),                                       \
	     FIELD(TEXT, signal.sender_comm, "sender_comm"))                               \
	TYPE(REFUSAL, "refusal",                                                           \
	     CHOICE(refusal.call, "call", call_name, CALL_COUNT, CALL_UNKNOWN),            \
	     FIELD(BYTES, refusal.bytes, "bytes"),                                         \
	     CHOICE(refusal.limit, "limit", limit_name, LIMIT_COUNT, LIMIT_UNKNOWN),       \
	     FIELD(NUMBER, refusal.limit_value, "limit_value"),                            \
	     FIELD(STACK, refusal.stack, "leaf"))                                          \
	TYPE(HEAP, "heap",                                                                 \
	     CHOICE(heap.state, "state", heap_state_name, HEAP_STATE_COUNT, HEAP_STOPPED), \
	     FIELD(BYTES, heap.period, "period"),                                          \
	     FIELD(TIME, heap.missed_since, "missed_since"),                               \
	     FIELD(TIME, heap.missed_until, "missed_until"))                               \
	TYPE(ALLOCATION, "allocation",                                                     \
	     FIELD(ADDRESS, allocation.address, "address"),                                \
	     FIELD(BYTES, allocation.bytes, "bytes"),                                      \
	     FIELD(BYTES, allocation.weight, "weight"),                                    \
	     FIELD(STACK, allocation.stack, "leaf"))                                       \
	TYPE(FREE, "free", FIELD(ADDRESS, allocation.address, "address"))                  \
	TYPE(RUNTIME, "runtime",                                                           \
	     CHOICE(runtime.language, "runtime", language_name, LANGUAGE_COUNT,            \
		    LANGUAGE_COUNT),                                                       \
	     FIELD(TEXT, runtime.version, "version"),                                      \
	     CHOICE(runtime.state, "state", runtime_state_name, RUNTIME_STATE_COUNT,       \
		    RUNTIME_STATE_COUNT))

#define EVENT_TYPE_ENUMERATOR(type, ...) EVENT_##type,
#define EVENT_TYPE_PLUS_ONE(...) + 1 /* NOLINT(bugprone-macro-parentheses) */

/* A switch on it without a default fails to compile until it has every type. */
enum __attribute__((packed)) event_type {
	EVENT_TYPES(EVENT_TYPE_ENUMERATOR)
};
/* clang-format on */

#define EVENT_TYPE_COUNT (0 EVENT_TYPES(EVENT_TYPE_PLUS_ONE))
_Static_assert(EVENT_TYPE_COUNT <= 32, "sets of types are 32-bit masks");

/* What changed an address space. */
enum call {
	CALL_UNKNOWN, /* Seen in /proc only. */
	CALL_MMAP,
	CALL_MUNMAP,
	CALL_MPROTECT,
	CALL_MREMAP,
	CALL_BRK,
	CALL_SHMAT,
	CALL_SHMDT,
	CALL_EXEC,
	CALL_STACK, /* The stack grew. */
	CALL_FORK,  /* A MADV_DONTFORK range was left out of the child. */
	CALL_IO_DESTROY,
	CALL_COUNT,
};

enum {
	PERM_READ = 1,
	PERM_WRITE = 2,
	PERM_EXEC = 4,
	PERM_SHARED = 8,
};

enum {
	/* The kernel made one line of /proc/PID/maps of this and the neighbour on that side. */
	MAP_JOINS_BELOW = 1,
	MAP_JOINS_ABOVE = 2,
	/* The pages are right, but a gap or polling leaves open whether this call made them all. */
	MAP_UNCERTAIN = 4,
};

/* Replaces what was in the range; but for CALL_MPROTECT, pages already there keep their birth. */
struct event_map {
	uint64_t start, end;
	uint64_t offset;   /* 0 unless the file is backed. */
	struct file *file; /* NULL for anonymous memory. */
	struct stack
		*stack; /* May be NULL. An mprotect has one only if the pages were PROT_NONE. */
	uint8_t perms, call, flags;
};

struct event_unmap {
	uint64_t start, end; /* From the first byte that was removed to the last. */
	uint64_t bytes;	     /* Less than that where the range had holes; never 0. */
	uint64_t since;	     /* If synthesized, it happened between then and the event. Else 0. */
	uint8_t call;
};

/* mremap. The pages keep their birth. Growing and shrinking are events of their own. */
struct event_move {
	uint64_t start, end, to;
	bool keeps_source;
};

enum fork_kind {
	FORK_THREAD, /* A further thread of the process. */
	FORK_COPY,   /* A process with a copy of the address space of @space_pid. */
	FORK_SHARE,  /* A process in the very address space of @space_pid: vfork, CLONE_VM. */
	FORK_FOUND,  /* A process met in mid-life, whose mappings are yet to be told. */
	FORK_KIND_COUNT,
};

/* The event's pid and tid are the new task's. It inherits its parent's comm, cgroup and pod. */
struct event_fork {
	uint32_t parent_pid, parent_tid, space_pid;
	uint8_t kind;
	uint64_t start; /* A process's start on CLOCK_BOOTTIME, and part of its identity. */
};

enum exit_kind {
	EXIT_SEEN,
	EXIT_MISSED,   /* It was found to be gone. */
	EXIT_DETACHED, /* It is no longer watched, and may live on. */
	EXIT_KIND_COUNT,
};

/* Of one thread. The process ends with its last, and only that exit can have a status. */
struct event_exit {
	uint8_t kind;
	bool has_status;
	uint16_t status; /* As wait(2) gives it. */
};

/* A process's memory as the kernel counts it. What is resident and neither of these is anonymous.
 */
struct event_usage {
	uint64_t resident_bytes; /* 0 if unknown. */
	uint64_t file_bytes, shared_bytes, swap_bytes;
	uint64_t peak_bytes; /* The kernel's high-water mark. If 0, only the first is known. */
	bool is_final;	     /* The peak is that at its exit. */
};

static inline uint64_t usage_anonymous_bytes(const struct event_usage *usage)
{
	return saturating_sub(usage->resident_bytes, usage->file_bytes + usage->shared_bytes);
}

/* What the kernel cannot drop to make room in the cgroup. */
static inline uint64_t usage_held_bytes(const struct event_usage *usage)
{
	return saturating_sub(usage->resident_bytes, usage->file_bytes);
}

/* 0 stands for no limit. A child starts with its parent's. */
struct event_limits {
	uint64_t cgroup_bytes; /* Of the cgroup, its own or one above, that has the least room. */
	uint64_t others_bytes; /* The anonymous and shared memory of others in that cgroup. */
	uint64_t address_space_bytes;
};

enum signal_reason {
	REASON_UNKNOWN,
	REASON_SENT,   /* By a process, which may be the same one. */
	REASON_KERNEL, /* A terminal, a timer, a limit on CPU time and the like. */
	REASON_FAULT,  /* Of an instruction, and none of the following. */
	REASON_NULL_POINTER,
	REASON_STACK_OVERFLOW,
	REASON_TRUNCATED_FILE,
	REASON_ABORT,
	REASON_CGROUP_OOM,
	REASON_HOST_OOM,
	REASON_COUNT,
};

/* The signal that ends a process. In a crash, the event's thread is the one that crashed. */
struct event_signal {
	uint64_t since; /* When it was sent, or when the fault came that led to it. */
	uint64_t address;
	struct stack *stack;	  /* Of a crash; else NULL. */
	struct text *sender_comm; /* For REASON_SENT; else NULL. */
	uint32_t sender_pid;	  /* 0 for one outside the PID namespace. */
	uint8_t number, reason;
	uint8_t fault_number; /* The signal whose handler raised this one, or 0. */
	bool has_address;
};

enum limit {
	LIMIT_UNKNOWN,
	LIMIT_ADDRESS_SPACE,
	LIMIT_DATA,
	LIMIT_MAP_COUNT,
	LIMIT_CGROUP,
	LIMIT_COUNT,
};

/* A call that asked for memory and got none. One that repeats within a second is left out. */
struct event_refusal {
	uint64_t bytes;
	uint64_t limit_value; /* In bytes or mappings; 0 if the limit is unknown. */
	struct stack *stack;  /* May be NULL. */
	uint8_t call, limit;
};

enum heap_state {
	HEAP_UNFOLLOWED,
	HEAP_FOLLOWED, /* Told again for each further allocator that it loads. */
	HEAP_STOPPED,
	HEAP_TOO_COSTLY,
	HEAP_STATE_COUNT,
};

/* Whether a process's allocations are sampled. To start again forgets the earlier ones. */
struct event_heap {
	uint64_t period;		     /* One sample for so many bytes. */
	uint64_t missed_since, missed_until; /* While the probes were being attached; or 0. */
	uint8_t state;
};

/* A sampled block from malloc or a relative. A free event has only its address. */
struct event_allocation {
	uint64_t address, bytes;
	uint64_t weight;     /* The bytes that it stands for. */
	struct stack *stack; /* Of malloc's caller. */
};

enum language {
	LANGUAGE_PYTHON,
	LANGUAGE_JAVA,
	LANGUAGE_NODE,
	LANGUAGE_COUNT,
};

/* Whether the frames of a process's language runtime are read, and if not, why. */
enum runtime_state {
	RUNTIME_READ,
	RUNTIME_UNKNOWN_VERSION,
	RUNTIME_UNKNOWN_BUILD, /* Its version is known, but not with these structures. */
	RUNTIME_OTHER_MACHINE, /* It is read on other architectures only. */
	RUNTIME_NO_BPF,
	RUNTIME_TURNED_OFF,
	RUNTIME_NO_ACCESS, /* To the process's memory. */
	RUNTIME_STALLED,   /* Its reader has taken too long, or has died. */
	RUNTIME_TOO_MANY,
	RUNTIME_GONE, /* The process ended before its stacks had their turn. */
	RUNTIME_STATE_COUNT,
};

/* It holds for the address space, and for the copies that forks make of it. */
struct event_runtime {
	struct text *version; /* Empty if it is not known. */
	uint8_t language, state;
};

struct event_cgroup {
	struct text *path;  /* In the unified hierarchy. */
	uint32_t inner_pid; /* Its pid in its own PID namespace; 0 if that is the recorder's. */
	struct pod pod;
};

struct event_sample {
	struct stack *stack;
	uint64_t weight; /* The CPU time that it stands for. */
};

enum fault_kind {
	FAULT_OTHER,
	FAULT_FIRST_TOUCH,
	FAULT_FILE_READ,
	FAULT_COPY_ON_WRITE,
	FAULT_SHARED_WRITE,
	FAULT_KIND_COUNT,
};

struct event_fault {
	struct stack *stack; /* May be NULL. */
	uint64_t address;
	uint64_t weight; /* The number of faults that it stands for. */
	uint8_t kind;
};

struct event_object {
	struct file *file;
	const struct object *object;
};

/* From here on, until another one covers it, this range holds this generated function. */
struct event_jit {
	uint64_t start, end;
	struct text *name;
	bool replaces; /* Other code may have been there, so earlier samples do not get this name.
			*/
	bool is_from_dump; /* It was there at one moment. Other code may be there before or after.
			    */
};

enum unmaps_source {
	UNMAPS_TRACE,
	UNMAPS_POLL,
	UNMAPS_SOURCE_COUNT,
};

#define BOOT_ID_SIZE 16

/* What is recorded from here on. Another boot empties the model. Strings end in a NUL. */
struct recording {
	uint8_t boot[BOOT_ID_SIZE];
	uint64_t id; /* The wall time at which the daemon started; a reload keeps it. */
	char host[65], kernel[65], machine[65], version[32];
	char target[256];	  /* As given: "--all", "--pid 7", "-- make". */
	uint64_t map_stacks_size; /* Mappings from this size on have a stack; 0 for none. */
	uint64_t fault_period;	  /* One fault in this many; 0 for none. */
	uint32_t frequency;	  /* 0 for no samples. */
	uint32_t page_size, cpus, max_map_count;
	uint8_t unmaps;
	bool no_data;
	bool is_format_1; /* Set by the reader. Such a log has no signals, and no exit codes. */
};

/* What the other clocks showed at the event's time. */
struct event_clock {
	uint64_t realtime, boottime;
	uint64_t kernel_log_offset; /* A stamp of dmesg less the event's time; 0 if unknown. */
};

enum gap_cause {
	GAP_OVERFLOW,	/* A ring was full. */
	GAP_LATE,	/* A record came after its turn. */
	GAP_SHED,	/* Samples were dropped, to keep up with mappings. */
	GAP_THROTTLED,	/* The kernel held samples back. */
	GAP_RESTART,	/* The daemon was not running. */
	GAP_DISK,	/* The log could not be written. */
	GAP_DAMAGE,	/* Made by the reader: part of the log is unreadable. */
	GAP_VACUUMED,	/* Made by the reader: retention removed what it had yet to read. */
	GAP_HOTPLUG,	/* A CPU ran unwatched. */
	GAP_LOST_SIGHT, /* The kernel detached the events, or the process left the cgroup. */
	GAP_UNTRACED,	/* A change that no record describes, such as a failed MAP_FIXED. */
	GAP_LOG_END,	/* Made by the reader: the log stops early, and not by a clean end. */
	GAP_CAUSE_COUNT,
};

/*
 * Something was missed between @since and @until, in the event's process or, if its pid is 0, on
 * the host. Unless only samples were, those address spaces are uncertain until a snapshot event.
 * @since is earlier than the event if the loss was noticed late.
 */
struct event_gap {
	uint64_t since, until;
	uint64_t lost; /* Records, if they could be counted; else 0. */
	uint8_t cause;
	bool samples_only;
};

struct event {
	uint64_t time;	   /* CLOCK_MONOTONIC. It decreases only in a checkpoint or a new boot. */
	uint32_t pid, tid; /* Who did it; both 0 for object, recording, clock and a host's gap. */
	enum event_type type;
	bool synthesized; /* Read from /proc: the time is when it was seen, and tid is pid. */
	union {
		struct event_map map;
		struct event_unmap unmap;
		struct event_move move;
		struct event_fork fork;
		struct text *comm; /* Also for exec, which ends every other thread. */
		struct event_exit exit;
		struct event_cgroup cgroup;
		struct event_sample sample;
		struct event_fault fault;
		struct event_usage usage;
		struct event_object object;
		struct event_jit jit;
		const struct recording *recording;
		struct event_clock clock;
		struct event_gap gap;
		/* The address space was compared with /proc; if true, nothing is left in doubt. */
		bool snapshot_exact;
		struct event_limits limits;
		struct event_signal signal;
		struct event_refusal refusal;
		struct event_heap heap;
		struct event_allocation allocation;
		struct event_runtime runtime;
	};
};

/* The stack of any type of event that has one, or NULL. */
struct stack *event_stack(const struct event *event);

/* Where events go. Returns 0 or a negative errno, which stops the sender. */
struct event_sink {
	int (*take)(void *context, const struct event *event);
	void *context;
};

static inline int event_send(struct event_sink sink, const struct event *event)
{
	return sink.take(sink.context, event);
}

/* The names in output. A number from a newer log is "unknown". */
const char *event_type_name(unsigned type);
const char *call_name(unsigned call);
const char *fork_kind_name(unsigned kind);
const char *exit_kind_name(unsigned kind);
const char *fault_kind_name(unsigned kind);
const char *gap_cause_name(unsigned cause);
const char *signal_reason_name(unsigned reason);
const char *limit_name(unsigned limit);
const char *heap_state_name(unsigned state);
const char *language_name(unsigned language);
const char *runtime_state_name(unsigned state);

/* LANGUAGE_COUNT if none has that name, in any case. */
enum language language_named(const char *name, size_t size);

/* Why a runtime's frames are not read, with the remedy if there is one. */
const char *runtime_state_reason(unsigned state);

/* "SIGSEGV", or "SIG40" for a real-time signal. */
struct formatted signal_name(unsigned number);

/* As in /proc: "r-xp". */
const char *perms_name(unsigned perms);
