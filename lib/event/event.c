#include "event/event.h"

#include <stdio.h>
#include <string.h>

#define TYPE_NAME(type, name, ...) name,
#define NAME_IN(names, number) ((number) < ARRAY_SIZE(names) ? (names)[number] : "unknown")

const char *event_type_name(unsigned type)
{
	static const char *const names[] = { EVENT_TYPES(TYPE_NAME) };

	return NAME_IN(names, type);
}

struct stack *event_stack(const struct event *event)
{
	switch (event->type) {
	case EVENT_MAP:
		return event->map.stack;
	case EVENT_SAMPLE:
		return event->sample.stack;
	case EVENT_FAULT:
		return event->fault.stack;
	case EVENT_SIGNAL:
		return event->signal.stack;
	case EVENT_REFUSAL:
		return event->refusal.stack;
	case EVENT_ALLOCATION:
		return event->allocation.stack;
	default:
		return NULL;
	}
}

const char *call_name(unsigned call)
{
	static const char *const names[CALL_COUNT] = {
		[CALL_UNKNOWN] = "unknown", [CALL_MMAP] = "mmap",
		[CALL_MUNMAP] = "munmap",   [CALL_MPROTECT] = "mprotect",
		[CALL_MREMAP] = "mremap",   [CALL_BRK] = "brk",
		[CALL_SHMAT] = "shmat",	    [CALL_SHMDT] = "shmdt",
		[CALL_EXEC] = "exec",	    [CALL_STACK] = "stack",
		[CALL_FORK] = "fork",	    [CALL_IO_DESTROY] = "io_destroy",
	};

	return NAME_IN(names, call);
}

const char *fork_kind_name(unsigned kind)
{
	static const char *const names[FORK_KIND_COUNT] = {
		[FORK_THREAD] = "thread",
		[FORK_COPY] = "process",
		[FORK_SHARE] = "shared",
		[FORK_FOUND] = "found",
	};

	return NAME_IN(names, kind);
}

const char *exit_kind_name(unsigned kind)
{
	static const char *const names[EXIT_KIND_COUNT] = {
		[EXIT_SEEN] = "exited",
		[EXIT_MISSED] = "missed",
		[EXIT_DETACHED] = "detached",
	};

	return NAME_IN(names, kind);
}

const char *fault_kind_name(unsigned kind)
{
	static const char *const names[FAULT_KIND_COUNT] = {
		[FAULT_OTHER] = "other",
		[FAULT_FIRST_TOUCH] = "first-touch",
		[FAULT_FILE_READ] = "file-read",
		[FAULT_COPY_ON_WRITE] = "copy-on-write",
		[FAULT_SHARED_WRITE] = "shared-write",
	};

	return NAME_IN(names, kind);
}

const char *gap_cause_name(unsigned cause)
{
	static const char *const names[GAP_CAUSE_COUNT] = {
		[GAP_OVERFLOW] = "overflow", [GAP_LATE] = "late",
		[GAP_SHED] = "shed",	     [GAP_THROTTLED] = "throttled",
		[GAP_RESTART] = "restart",   [GAP_DISK] = "disk",
		[GAP_DAMAGE] = "damage",     [GAP_VACUUMED] = "vacuumed",
		[GAP_HOTPLUG] = "hotplug",   [GAP_LOST_SIGHT] = "lost-sight",
		[GAP_UNTRACED] = "untraced", [GAP_LOG_END] = "log-end",
	};

	return NAME_IN(names, cause);
}

const char *signal_reason_name(unsigned reason)
{
	static const char *const names[REASON_COUNT] = {
		[REASON_UNKNOWN] = "unknown",
		[REASON_SENT] = "sent",
		[REASON_KERNEL] = "kernel",
		[REASON_FAULT] = "fault",
		[REASON_NULL_POINTER] = "null-pointer",
		[REASON_STACK_OVERFLOW] = "stack-overflow",
		[REASON_TRUNCATED_FILE] = "truncated-file",
		[REASON_ABORT] = "abort",
		[REASON_CGROUP_OOM] = "cgroup-oom",
		[REASON_HOST_OOM] = "host-oom",
	};

	return NAME_IN(names, reason);
}

const char *limit_name(unsigned limit)
{
	static const char *const names[LIMIT_COUNT] = {
		[LIMIT_UNKNOWN] = "unknown",  [LIMIT_ADDRESS_SPACE] = "RLIMIT_AS",
		[LIMIT_DATA] = "RLIMIT_DATA", [LIMIT_MAP_COUNT] = "vm.max_map_count",
		[LIMIT_CGROUP] = "cgroup",
	};

	return NAME_IN(names, limit);
}

const char *heap_state_name(unsigned state)
{
	static const char *const names[HEAP_STATE_COUNT] = {
		[HEAP_UNFOLLOWED] = "unfollowed",
		[HEAP_FOLLOWED] = "followed",
		[HEAP_STOPPED] = "stopped",
		[HEAP_TOO_COSTLY] = "too-costly",
	};

	return NAME_IN(names, state);
}

const char *language_name(unsigned language)
{
	static const char *const names[LANGUAGE_COUNT] = {
		[LANGUAGE_PYTHON] = "python",
		[LANGUAGE_JAVA] = "java",
		[LANGUAGE_NODE] = "node",
	};

	return NAME_IN(names, language);
}

enum language language_named(const char *name, size_t size)
{
	enum language language = 0;

	while (language < LANGUAGE_COUNT && (strlen(language_name(language)) != size ||
					     strncasecmp(name, language_name(language), size) != 0))
		language++;
	return language;
}

const char *runtime_state_name(unsigned state)
{
	static const char *const names[RUNTIME_STATE_COUNT] = {
		[RUNTIME_READ] = "read",
		[RUNTIME_UNKNOWN_VERSION] = "unknown-version",
		[RUNTIME_UNKNOWN_BUILD] = "unknown-build",
		[RUNTIME_OTHER_MACHINE] = "other-architecture",
		[RUNTIME_NO_BPF] = "no-bpf",
		[RUNTIME_TURNED_OFF] = "turned-off",
		[RUNTIME_NO_ACCESS] = "no-access",
		[RUNTIME_STALLED] = "stalled",
		[RUNTIME_TOO_MANY] = "too-many",
		[RUNTIME_GONE] = "gone",
	};

	return NAME_IN(names, state);
}

const char *runtime_state_reason(unsigned state)
{
	static const char *const reasons[RUNTIME_STATE_COUNT] = {
		[RUNTIME_READ] = "",
		[RUNTIME_UNKNOWN_VERSION] = "this version is unknown to mmapd",
		[RUNTIME_UNKNOWN_BUILD] = "this kind of build is unknown to mmapd",
		[RUNTIME_OTHER_MACHINE] = "mmapd reads this runtime on x86-64 only",
		[RUNTIME_NO_BPF] = "that takes BPF; run mmapd as root, without --unmaps=poll",
		[RUNTIME_TURNED_OFF] = "--runtimes leaves it out",
		[RUNTIME_NO_ACCESS] = "mmapd may not read the process's memory; run it as root",
		[RUNTIME_STALLED] = "reading the process's memory took too long, or failed",
		[RUNTIME_TOO_MANY] =
			"mmapd could not start another reader; see the limits in mmapd(8)",
		[RUNTIME_GONE] = "the process ended before mmapd could read the names",
	};

	return NAME_IN(reasons, state);
}

struct formatted signal_name(unsigned number)
{
	const char *abbreviation = sigabbrev_np((int)number);
	struct formatted name;

	if (abbreviation)
		snprintf(name.text, sizeof(name.text), "SIG%s", abbreviation);
	else
		snprintf(name.text, sizeof(name.text), "SIG%u", number);
	return name;
}

const char *perms_name(unsigned perms)
{
	static const char names[16][5] = {
		"---p", "r--p", "-w-p", "rw-p", "--xp", "r-xp", "-wxp", "rwxp",
		"---s", "r--s", "-w-s", "rw-s", "--xs", "r-xs", "-wxs", "rwxs",
	};

	return names[perms & 15];
}
