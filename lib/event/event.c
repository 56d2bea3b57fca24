#include "event/event.h"

#include "base/macro.h"

#define TYPE_NAME(type, name, ...) name,
#define NAME_IN(names, number) ((number) < ARRAY_SIZE(names) ? (names)[number] : "unknown")

const char *event_type_name(unsigned type)
{
	static const char *const names[] = { EVENT_TYPES(TYPE_NAME) };

	return NAME_IN(names, type);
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

const char *perms_name(unsigned perms)
{
	static const char names[16][5] = {
		"---p", "r--p", "-w-p", "rw-p", "--xp", "r-xp", "-wxp", "rwxp",
		"---s", "r--s", "-w-s", "rw-s", "--xs", "r-xs", "-wxs", "rwxs",
	};

	return names[perms & 15];
}
