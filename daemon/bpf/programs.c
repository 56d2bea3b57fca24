/*
 * Before Linux 6.14 the lock's tracepoint builds a cgroup path each time, under a global lock, and
 * on 6.1 it fires for every page fault on the host. There, fentry programs on the semaphore's own
 * functions stand in for it. But the kernel skips a program while another run of it is preempted
 * on the same CPU, and it never preempts a tracepoint's on those versions. So a kernel that
 * preempts itself keeps the tracepoint.
 */
#include "bpf/programs.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "bpf/names.skel.h"
#include "sandbox/sandbox.h"

#define LEARN_TRIES_MAX 8
#define COUNT_TRIES_MAX 64

enum variant {
	ALWAYS,
	WITH_TRACEPOINT,
	WITH_FENTRY,
	SPARE, /* See spares.h. */
};

static const struct {
	enum hook_group group;
	enum variant variant;
} hooks[PROGRAM_COUNT] = {
	[PROGRAM_NEW_TASK] = { HOOKS_TASKS },
	[PROGRAM_SPARE_NEW_TASK] = { HOOKS_TASKS, SPARE },
	[PROGRAM_CGROUP_MOVE] = { HOOKS_TASKS },
	[PROGRAM_ROOM_FOUND] = { HOOKS_CHANGES },
	[PROGRAM_SPARE_ROOM_FOUND] = { HOOKS_CHANGES, SPARE },
	[PROGRAM_RELEASE] = { HOOKS_CHANGES, WITH_TRACEPOINT },
	[PROGRAM_SPARE_RELEASE] = { HOOKS_CHANGES, SPARE },
	[PROGRAM_UP_WRITE] = { HOOKS_CHANGES, WITH_FENTRY },
	[PROGRAM_DOWNGRADE] = { HOOKS_CHANGES, WITH_FENTRY },
	[PROGRAM_SIGNAL] = { HOOKS_TASKS },
	[PROGRAM_TASK_EXIT] = { HOOKS_TASKS },
	[PROGRAM_SPARE_TASK_EXIT] = { HOOKS_TASKS, SPARE },
	[PROGRAM_EXEC] = { HOOKS_RUNTIMES },
	[PROGRAM_LOCKING] = { HOOKS_CALL_STACKS },
	[PROGRAM_USER_FAULT] = { HOOKS_FAULTS },
	[PROGRAM_KERNEL_FAULT] = { HOOKS_FAULTS },
};

struct programs {
	struct loaded_programs loaded;
	struct names_skeleton *names; /* May be NULL. */
	uint32_t loaded_groups;
	uint64_t cgroup_id;
	_Atomic int64_t lost_runs; /* As last counted. */

	pthread_mutex_t lock; /* Guards the rest. */
	int link_fds[PROGRAM_COUNT];
	uint32_t groups, scope;
	bool sends_pages;
	enum lock_hook lock_hook;
};

static bool kernel_preempts_itself(void)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct utsname system = { 0 };

	uname(&system);
	read_file_at(AT_FDCWD, "/proc/cmdline", 64 * KIB, &text);

	const char *arguments = buffer_string(&text) ?: "";
	return strstr(arguments, "preempt=full") || strstr(arguments, "preempt=lazy") ||
	       strstr(system.version, " PREEMPT ") || strstr(system.version, " PREEMPT_RT ");
}

/* While it is off, a program can be attached with fentry, but never runs. */
static bool function_tracer_is_on(void)
{
	int64_t enabled = 0;

	read_number("/proc/sys/kernel/ftrace_enabled", &enabled);
	return enabled;
}

/* Returns 1 if the lock's tracepoint is slow, 0 or a negative errno. */
static int load_and_locate(bool with_fentry, struct loaded_programs *ret)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	int r = load_programs(with_fentry, ret);
	if (r < 0)
		return r;
	r = bpf_prog_test_run_opts(ret->programs[PROGRAM_LOCATE_SELF], &run);
	if (r < 0)
		unload_programs(ret);
	return r < 0 ? r : run.retval != 0;
}

static int load(struct programs *programs)
{
	struct loaded_programs faster;

	int r = load_and_locate(false, &programs->loaded);
	if (r < 0)
		return r;
	programs->lock_hook = r ? LOCK_HOOK_SLOW_TRACEPOINT : LOCK_HOOK_TRACEPOINT;
	if (r && !kernel_preempts_itself() && function_tracer_is_on() &&
	    load_and_locate(true, &faster) >= 0) {
		unload_programs(&programs->loaded);
		programs->loaded = faster;
		programs->lock_hook = LOCK_HOOK_FENTRY;
	}
	for (enum program_id each = 0; each < PROGRAM_COUNT; each++) {
		programs->link_fds[each] = -1;
		if (programs->loaded.programs[each])
			programs->loaded_groups |= hooks[each].group;
	}
	return 0;
}

int programs_load(int cgroup_fd, struct programs **ret, struct mmapd_error *err)
{
	struct stat cgroup = { 0 };

	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_set(
			err, EPERM,
			"BPF takes CAP_BPF and CAP_PERFMON; run as root or as mmapd.service");
	if (access(KERNEL_BTF_PATH, F_OK) < 0)
		return error_set(err, errno,
				 "the kernel has no BTF in " KERNEL_BTF_PATH
				 "; use Linux 6.1 or later "
				 "with CONFIG_DEBUG_INFO_BTF, and mount /sys");
	if (cgroup_fd >= 0 && fstat(cgroup_fd, &cgroup) < 0)
		return error_set(err, errno, "cannot identify the cgroup: %m");

	_cleanup_free_ struct programs *programs = malloc(sizeof(*programs));
	if (!programs)
		return error_no_memory(err);
	*programs =
		(struct programs){ .cgroup_id = cgroup.st_ino, .lock = PTHREAD_MUTEX_INITIALIZER };

	int r = load(programs);
	if (r == -EPERM || r == -ENOSYS)
		return error_set(
			err, r,
			"the kernel refuses to load BPF programs: %m; let the seccomp profile "
			"or security module allow bpf(), outside any user namespace");
	if (r < 0)
		return error_set(
			err, r,
			"cannot load the BPF programs: %m; they need Linux 6.1 or later, with "
			"CONFIG_BPF_EVENTS and CONFIG_CGROUPS");
	libbpf_set_print(NULL);
	programs->names = names_skeleton__open_and_load();
	*ret = take_ptr(&programs);
	return 0;
}

void programs_describe(struct programs *programs, struct hook_status *ret)
{
	pthread_mutex_lock(&programs->lock);
	*ret = (struct hook_status){ programs->loaded_groups, programs->lock_hook };
	pthread_mutex_unlock(&programs->lock);
}

static bool is_wanted(const struct programs *programs, enum program_id id)
{
	bool has_fentry = programs->lock_hook == LOCK_HOOK_FENTRY;
	const bool suits[] = {
		[ALWAYS] = true,
		[WITH_TRACEPOINT] = !has_fentry,
		[WITH_FENTRY] = has_fentry,
		[SPARE] = programs->lock_hook == LOCK_HOOK_TRACEPOINT,
	};

	return (hooks[id].group & programs->groups) && suits[hooks[id].variant];
}

static int update_links(struct programs *programs)
{
	for (enum program_id i = PROGRAM_COUNT; i-- > 0;)
		if (!is_wanted(programs, i))
			closep(&programs->link_fds[i]);
	for (enum program_id i = 0; i < PROGRAM_COUNT; i++) {
		int *link = &programs->link_fds[i];

		if (*link < 0 && is_wanted(programs, i) &&
		    (*link = bpf_raw_tracepoint_open(NULL, programs->loaded.programs[i])) < 0)
			return *link;
	}
	return 0;
}

/* By default the kernel refuses only a mapping that is larger than memory and swap together. */
#define OVERCOMMIT_SIZE (64 * MIB)
#define OVERCOMMIT_NEVER 2

int programs_follow(struct programs *programs, const struct hook_plan *plan)
{
	int64_t max_map_count = INT32_MAX, overcommit = 0;

	read_number("/proc/sys/vm/max_map_count", &max_map_count);
	read_number("/proc/sys/vm/overcommit_memory", &overcommit);

	const struct hook_settings settings = {
		.scope = plan->scope,
		.cgroup_id = programs->cgroup_id,
		.no_children = plan->no_children,
		.page_size = (uint64_t)getpagesize(),
		.call_stack_size = plan->call_stack_size,
		.fault_period = plan->fault_period,
		.max_map_count = (uint64_t)max_map_count,
		.overcommit_size = overcommit == OVERCOMMIT_NEVER ? 0 : OVERCOMMIT_SIZE,
		.crash_pages = MIN(plan->crash_pages, RAW_STACK_PAGES_MAX),
		.copied_size = plan->copied_size,
		.sample_pages = MIN(plan->sample_pages, RAW_STACK_PAGES_MAX),
	};

	if (plan->groups & ~programs->loaded_groups)
		return -EOPNOTSUPP;

	int r = bpf_map_update_elem(programs->loaded.settings, &(uint32_t){ 0 }, &settings,
				    BPF_ANY);
	if (r < 0)
		return r;

	pthread_mutex_lock(&programs->lock);
	programs->groups = plan->groups;
	programs->scope = plan->scope;
	programs->sends_pages = plan->sample_pages;
	r = update_links(programs);
	/* fentry can be refused, as for a function that cannot be traced. */
	if (r < 0 && programs->lock_hook == LOCK_HOOK_FENTRY) {
		programs->lock_hook = LOCK_HOOK_SLOW_TRACEPOINT;
		r = update_links(programs);
	}
	pthread_mutex_unlock(&programs->lock);
	return r;
}

const struct shared_maps *programs_shared_maps(const struct programs *programs)
{
	return &programs->loaded.shared;
}

int programs_open_alarm(const struct programs *programs)
{
	int fd = fcntl(programs->loaded.alarm, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

int programs_learn_runtime(struct programs *programs, int file_fd,
			   const struct raw_runtime *runtime)
{
	/* The page is never touched, so the file may shrink. */
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file_fd, 0);
	if (page == MAP_FAILED)
		return -errno;

	const uint64_t arguments[] = { (uintptr_t)page, (uintptr_t)runtime };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int r = 0;

	for (int tries = 0; r == 0 && !run.retval && tries < LEARN_TRIES_MAX; tries++)
		r = bpf_prog_test_run_opts(programs->loaded.programs[PROGRAM_LEARN_RUNTIME], &run);
	munmap(page, 1);
	return r < 0 || run.retval ? r : -EBUSY;
}

int programs_set_output(struct programs *programs, enum hook_output output, int cpu, int event_fd)
{
	const struct shared_maps *maps = &programs->loaded.shared;
	const int outputs[OUTPUT_COUNT] = { maps->change_output, maps->stack_output,
					    maps->page_output };

	return bpf_map_update_elem(outputs[output], &cpu, &event_fd, BPF_ANY);
}

int programs_filter_samples(struct programs *programs, int event_fd, bool is_clock)
{
	int filter =
		programs->loaded.programs[is_clock ? PROGRAM_CLOCK_SAMPLE : PROGRAM_FAULT_SAMPLE];

	pthread_mutex_lock(&programs->lock);
	bool has_work = (programs->groups & HOOKS_TASKS) &&
			(programs->scope == SCOPE_LINEAGE || (is_clock && programs->sends_pages) ||
			 (programs->groups & HOOKS_RUNTIMES));
	pthread_mutex_unlock(&programs->lock);
	return has_work && ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, filter) < 0 ? -errno : 0;
}

int programs_name_address(struct programs *programs, uint64_t address, char text[RAW_SYMBOL_SIZE])
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

	if (!programs->names)
		return -EOPNOTSUPP;
	pthread_mutex_lock(&programs->lock);
	int r = bpf_prog_test_run_opts(bpf_program__fd(programs->names->progs.name_address), &run);
	memcpy(text, programs->names->bss->symbol_text, RAW_SYMBOL_SIZE);
	pthread_mutex_unlock(&programs->lock);
	return r;
}

int programs_enrol(struct programs *programs, uint32_t pid, bool enrolled)
{
	const uint64_t arguments[] = { pid, enrolled };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(programs->loaded.programs[PROGRAM_ENROL], &run);
}

bool programs_is_enrolled(struct programs *programs, uint32_t pid)
{
	uint32_t index = pid / 64;
	uint64_t word = 0;

	bpf_map_lookup_elem(programs->loaded.enrolled, &index, &word);
	return word >> pid % 64 & 1;
}

/* A stack's copy faults within the program for faults, which is skipped then and loses nothing. */
static int read_lost_runs(struct programs *programs, int64_t *ret, bool *fentry_was_skipped)
{
	uint64_t made_up = 0, skipped = 0;

	/* First, so that a run in between cannot hide a loss. */
	int r = bpf_map_lookup_elem(programs->loaded.spare_runs, &(uint32_t){ 0 }, &made_up);

	for (enum program_id i = 0; r == 0 && i < PROGRAM_COUNT; i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (!programs->loaded.programs[i] || hooks[i].variant == SPARE ||
		    !(hooks[i].group & (HOOKS_TASKS | HOOKS_CHANGES)))
			continue;
		r = bpf_obj_get_info_by_fd(programs->loaded.programs[i], &info, &size);
		skipped += info.recursion_misses;
		*fentry_was_skipped |= hooks[i].variant == WITH_FENTRY && info.recursion_misses;
	}
	*ret = (int64_t)(skipped - made_up);
	return r;
}

int programs_count_lost_runs(struct programs *programs, int64_t *ret)
{
	bool fentry_was_skipped = false;
	int64_t least = INT64_MAX;
	int r = 0;

	/* A run that a spare is about to make up for looks lost, for a moment. */
	for (int tries = 0; least > programs->lost_runs && tries < COUNT_TRIES_MAX; tries++) {
		int64_t lost;

		r = read_lost_runs(programs, &lost, &fentry_was_skipped);
		if (r < 0)
			return r;
		least = MIN(least, lost);
	}

	/* So the kernel preempts itself after all. The caller's gap covers the change of hooks. */
	pthread_mutex_lock(&programs->lock);
	if (fentry_was_skipped && programs->lock_hook == LOCK_HOOK_FENTRY) {
		programs->lock_hook = LOCK_HOOK_SLOW_TRACEPOINT;
		r = update_links(programs);
	}
	pthread_mutex_unlock(&programs->lock);
	programs->lost_runs = least;
	*ret = least;
	return r;
}

int programs_take_lost_birth(struct programs *programs, struct raw_task *ret)
{
	return bpf_map_lookup_and_delete_elem(programs->loaded.lost_births, NULL, ret);
}
